"""The analyses. Each has one name, in Python, in a job file and on the command line.

In its package, the module of that name holds the function of that name and its `Analysis` class. This table imports
neither, so that listing the commands needs no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from infoshape_dask.analyses.base import Analysis

# name: (package, class, summary)
ANALYSES = {
    "cluster": ("clustering.student_mixture", "Cluster", "Find groups with the recommended method."),
    "kmedoids": ("clustering", "KMedoids", "Find groups around typical specimens, under any metric."),
    "kmeans": ("clustering.kmeans", "KMeans", "Find groups by K-means."),
    "hierarchical": ("clustering.hierarchical", "Hierarchical", "Find groups by agglomerative clustering."),
    "classify": ("clustering.student_mixture", "Classify", "Fit a model to known groups."),
    "predict": ("clustering", "Predict", "Label new specimens with a stored model."),
    "distances": ("distances", "Distances", "Compute the matrix of shape distances."),
    "neighbors": ("distances", "Neighbors", "Find each specimen's nearest neighbours."),
    "pca": ("statistics", "Pca", "Compute principal components."),
    "anova": ("statistics", "Anova", "Test which factors and covariates affect shape."),
    "allometry": ("statistics", "Allometry", "Regress shape on size, and compare the groups' slopes."),
    "disparity": ("statistics", "Disparity", "Compare how much the groups' shapes vary."),
    "asymmetry": ("statistics", "Asymmetry", "Measure asymmetry and digitising error."),
    "pls": ("statistics", "Pls", "Test whether two blocks vary together."),
    "silhouette": ("distances", "Silhouette", "Score how well each specimen fits its group."),
    "validate": ("clustering", "Validate", "Describe a clustering and test its stability."),
    "compare": ("clustering", "Compare", "Score every metric and method against known labels."),
    "check": ("preparation", "Check", "Look for digitising mistakes."),
    "average": ("preparation", "Average", "Average the specimens of each individual or group."),
    "adjust": ("preparation", "Adjust", "Remove the effect of covariates on shape."),
    "geodesic": ("deformation", "Geodesic", "Find the shortest path between two shapes."),
    "evolve": ("deformation", "Evolve", "Interpolate and predict mean shapes in time."),
    "warp": ("deformation", "Warp", "Warp the plane along a geodesic."),
    "bending_energy": ("deformation", "BendingEnergy", "Measure the thin-plate spline's bending energy."),
}


def analysis_module(name: str) -> str:
    """The full name of the module that holds the analysis `name`."""
    return f"{__name__}.{ANALYSES[name][0]}.{name}"


def analysis_class(name: str) -> "type[Analysis]":
    """The class that declares the options of the analysis `name` and runs it."""
    found: type[Analysis] = getattr(import_module(analysis_module(name)), ANALYSES[name][1])
    return found
