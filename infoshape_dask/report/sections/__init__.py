"""The sections of the page. An analysis's is the function `section` in the module that this table names."""

from collections.abc import Callable
from importlib import import_module

from infoshape_dask.report.content import Section, Step

# Imported only when a job has that analysis. One that is not listed shows its summary.
SECTIONS = {
    "cluster": "cluster",
    "kmeans": "kmeans",
    "hierarchical": "hierarchical",
    "classify": "classify",
    "predict": "predict",
    "distances": "distances",
    "neighbors": "neighbors",
    "silhouette": "silhouette",
    "validate": "validate",
    "compare": "compare",
    "check": "check",
    "average": "average",
    "adjust": "adjust",
    "pca": "pca",
    "geodesic": "geodesic",
    "evolve": "evolve",
    "warp": "warp",
    "bending_energy": "bending_energy",
}


def section_of(step: Step) -> Section:
    """The section on one finished analysis."""
    kind = step.options["analysis"]
    if kind not in SECTIONS:
        return Section(kind.replace("_", " ").capitalize())
    describe: Callable[[Step], Section] = import_module(f"{__name__}.{SECTIONS[kind]}").section
    return describe(step)
