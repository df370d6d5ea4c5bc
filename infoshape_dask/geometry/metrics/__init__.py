"""The metrics, by the names that users know. Each is imported only when it is used."""

from collections.abc import Callable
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
    "alpha-divergence": ("alpha_divergence", "AlphaDivergence"),
}


def metric_class(name: str) -> "type[Metric[Any]]":
    module, attribute = METRICS[name]
    found: type[Metric[Any]] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found


def metrics_where(can: "Callable[[type[Metric[Any]]], object]") -> str:
    """The names of the metrics that can do something, for a message."""
    return " or ".join(repr(name) for name in METRICS if can(metric_class(name)))
