"""Cluster cohorts of landmark shapes under Fisher-Rao and Wasserstein geometry."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from infoshape_dask.analyses import ANALYSES
from infoshape_dask.errors import InfoshapeError as InfoshapeError

__version__ = "0.2.0"

# Imported on first use, so that `infoshape --help` and workers load only what they need.
_HOMES = {name: f"analyses.{package}.{name}" for name, (package, _, _) in ANALYSES.items()} | {
    "Client": "client",
    "ShapeClusterer": "estimator",
    "ShapeClassifier": "estimator",
    "align": "analyses.preparation.align",
    "export": "cohorts.exporting",
    "from_array": "cohorts.arrays",
    "from_outlines": "cohorts.unlabelled",
    "from_point_sets": "cohorts.unlabelled",
    "load": "io.store",
    "metric_tensor": "analyses.deformation.geodesic",
    "newick": "analyses.clustering.hierarchical.hierarchical",
    "read_landmarks": "cohorts.reading",
    "run": "jobs.run",
    "save": "engine.saving",
    "simulate": "cohorts.simulation",
}
__all__ = ["InfoshapeError", "plot", *_HOMES]

if TYPE_CHECKING:  # for editors and type checkers, to which any name left out here is `Any`
    from infoshape_dask import plot as plot
    from infoshape_dask.analyses.clustering.compare import compare as compare
    from infoshape_dask.analyses.clustering.hierarchical.hierarchical import hierarchical as hierarchical
    from infoshape_dask.analyses.clustering.hierarchical.hierarchical import newick as newick
    from infoshape_dask.analyses.clustering.kmeans.kmeans import kmeans as kmeans
    from infoshape_dask.analyses.clustering.kmedoids import kmedoids as kmedoids
    from infoshape_dask.analyses.clustering.predict import predict as predict
    from infoshape_dask.analyses.clustering.student_mixture.classify import classify as classify
    from infoshape_dask.analyses.clustering.student_mixture.cluster import cluster as cluster
    from infoshape_dask.analyses.clustering.validate import validate as validate
    from infoshape_dask.analyses.deformation.bending_energy import bending_energy as bending_energy
    from infoshape_dask.analyses.deformation.evolve import evolve as evolve
    from infoshape_dask.analyses.deformation.geodesic import geodesic as geodesic
    from infoshape_dask.analyses.deformation.geodesic import metric_tensor as metric_tensor
    from infoshape_dask.analyses.deformation.warp import warp as warp
    from infoshape_dask.analyses.distances.distances import distances as distances
    from infoshape_dask.analyses.distances.neighbors import neighbors as neighbors
    from infoshape_dask.analyses.distances.silhouette import silhouette as silhouette
    from infoshape_dask.analyses.preparation.adjust import adjust as adjust
    from infoshape_dask.analyses.preparation.align import align as align
    from infoshape_dask.analyses.preparation.average import average as average
    from infoshape_dask.analyses.preparation.check import check as check
    from infoshape_dask.analyses.statistics.allometry import allometry as allometry
    from infoshape_dask.analyses.statistics.anova import anova as anova
    from infoshape_dask.analyses.statistics.asymmetry import asymmetry as asymmetry
    from infoshape_dask.analyses.statistics.disparity import disparity as disparity
    from infoshape_dask.analyses.statistics.pca import pca as pca
    from infoshape_dask.analyses.statistics.pls import pls as pls
    from infoshape_dask.client import Client as Client
    from infoshape_dask.cohorts.arrays import from_array as from_array
    from infoshape_dask.cohorts.exporting import export as export
    from infoshape_dask.cohorts.reading import read_landmarks as read_landmarks
    from infoshape_dask.cohorts.simulation import simulate as simulate
    from infoshape_dask.cohorts.unlabelled import from_outlines as from_outlines
    from infoshape_dask.cohorts.unlabelled import from_point_sets as from_point_sets
    from infoshape_dask.engine.saving import save as save
    from infoshape_dask.estimator import ShapeClassifier as ShapeClassifier
    from infoshape_dask.estimator import ShapeClusterer as ShapeClusterer
    from infoshape_dask.io.store import load as load
    from infoshape_dask.jobs.run import run as run


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
