"""The analyses. Each has one name, in Python, in a job file and on the command line.

The module of that name holds the function of that name and its `Analysis` class. This table imports
neither, so that listing the commands needs no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from infoshape_dask.analyses.base import Analysis

# name: (class, summary)
ANALYSES = {
    "cluster": ("Cluster", "Find groups with the recommended method."),
    "kmeans": ("KMeans", "Find groups by K-means."),
    "hierarchical": ("Hierarchical", "Find groups by agglomerative clustering."),
    "classify": ("Classify", "Fit a model to known groups."),
    "predict": ("Predict", "Label new specimens with a stored model."),
    "distances": ("Distances", "Compute the matrix of shape distances."),
    "neighbors": ("Neighbors", "Find each specimen's nearest neighbours."),
    "pca": ("Pca", "Compute principal components."),
    "silhouette": ("Silhouette", "Score how well each specimen fits its group."),
    "validate": ("Validate", "Describe a clustering and test its stability."),
    "compare": ("Compare", "Score every metric and method against known labels."),
    "check": ("Check", "Look for digitising mistakes."),
    "average": ("Average", "Average the specimens of each individual or group."),
    "adjust": ("Adjust", "Remove the effect of covariates on shape."),
    "geodesic": ("Geodesic", "Find the shortest path between two shapes."),
    "evolve": ("Evolve", "Interpolate and predict mean shapes in time."),
    "warp": ("Warp", "Warp the plane along a geodesic."),
    "bending_energy": ("BendingEnergy", "Measure the thin-plate spline's bending energy."),
}


def analysis_class(name: str) -> "type[Analysis]":
    """The class that declares the options of the analysis `name` and runs it."""
    found: type[Analysis] = getattr(import_module(f"{__name__}.{name}"), ANALYSES[name][0])
    return found
