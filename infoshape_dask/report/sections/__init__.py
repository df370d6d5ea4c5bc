"""The sections of the page. An analysis's is the function `section` in the module of its name."""

from collections.abc import Callable
from importlib import import_module

from infoshape_dask.analyses.skipping import why_skipped
from infoshape_dask.report.content import Section, Step

# Imported only when a job has that analysis. One that is not listed shows its summary, or what all clusterings do.
SECTIONS = {
    "cluster",
    "kmeans",
    "hierarchical",
    "classify",
    "predict",
    "distances",
    "neighbors",
    "silhouette",
    "validate",
    "compare",
    "check",
    "average",
    "adjust",
    "pca",
    "anova",
    "allometry",
    "disparity",
    "asymmetry",
    "pls",
    "geodesic",
    "evolve",
    "warp",
    "bending_energy",
}


def section_of(step: Step) -> Section:
    """The section on one finished analysis."""
    kind = step.options["analysis"]
    if kind not in SECTIONS or why_skipped(step.result):
        if step.is_clustering:
            return import_module(f"{__name__}.clusters").plain_section(step)  # type: ignore[no-any-return]
        return Section(kind.replace("_", " ").capitalize())
    describe: Callable[[Step], Section] = import_module(f"{__name__}.{kind}").section
    return describe(step)
