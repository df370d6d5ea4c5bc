"""The metrics, by the names that users know. Each is imported only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from infoshape_dask.geometry.metrics.base import Metric

# name: (module, class)
METRICS = {
    "fisher-rao": ("fisher_rao", "FisherRao"),
    "wasserstein": ("wasserstein", "Wasserstein"),
    "procrustes": ("procrustes", "ProcrustesDistance"),
    "mixture": ("mixture", "Mixture"),
    "mixture-bound": ("mixture_bound", "MixtureBound"),
}


def metric_class(name: str) -> "type[Metric[Any]]":
    module, attribute = METRICS[name]
    found: type[Metric[Any]] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found
