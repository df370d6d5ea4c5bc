"""Cluster cohorts of landmark shapes under Fisher-Rao and Wasserstein geometry."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from infoshape_dask.analyses import ANALYSES
from infoshape_dask.errors import InfoshapeError as InfoshapeError

__version__ = "0.1.0"

# Imported on first use, so that `infoshape --help` and workers load only what they need.
_HOMES = {name: f"analyses.{name}" for name in ANALYSES} | {
    "Client": "client",
    "ShapeClusterer": "estimator",
    "ShapeClassifier": "estimator",
    "align": "analyses.align",
    "export": "cohorts.exporting",
    "from_array": "cohorts.arrays",
    "load": "io.store",
    "metric_tensor": "analyses.geodesic",
    "newick": "analyses.hierarchical",
    "read_landmarks": "cohorts.reading",
    "run": "jobs.run",
    "save": "engine.saving",
    "simulate": "cohorts.simulation",
}
__all__ = ["InfoshapeError", "plot", *_HOMES]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "plot":
            return import_module(f"{__name__}.plot")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
