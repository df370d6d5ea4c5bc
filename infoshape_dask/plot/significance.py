"""Figures of the tests of significance."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from infoshape_dask.analyses.preparation.steps.landmarks import Landmarks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.plot.arguments import Group, result_of, styled
from infoshape_dask.plot.scatters import MOST_POINTS
from infoshape_dask.report.drawing.axes import draw
from infoshape_dask.report.drawing.marks import Panel
from infoshape_dask.report.figures import significance
from infoshape_dask.report.sections import allometry as allometry_figures
from infoshape_dask.report.sections import anova as anova_figures
from infoshape_dask.report.sections import asymmetry as asymmetry_figures
from infoshape_dask.report.sections import disparity as disparity_figures
from infoshape_dask.report.sections import pls as pls_figures
from infoshape_dask.report.wording import listed


def _first(panels: list[Panel], ax: Axes | None) -> Axes:
    if not panels:
        raise InfoshapeError("this result has nothing to draw in this figure")
    return draw(panels[0], ax)


def effects(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each term's share of the variation, in `anova`, `allometry` or `asymmetry`."""
    return _first(significance.shares(result_of(result, "anova", "allometry", "asymmetry")), ax)


def landmark_map(
    result: xr.Dataset,
    term: str | None = None,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The landmarks that differ with a `term` of an `anova`: by default, the first that was tested."""
    result = styled(result_of(result, "anova"), links, turn, flip)
    return _first(anova_figures.landmark_maps(result, term), ax)


def adjusted_means(
    result: xr.Dataset,
    term: str | None = None,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The adjusted mean shapes of the groups of a `term` of an `anova`: by default, the first."""
    result = styled(result_of(result, "anova"), links, turn, flip)
    return _first(anova_figures.adjusted_means(result, term), ax)


def allometry(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The regression scores of an `allometry` against size, with each group's line."""
    return _first(allometry_figures.regression_scores(result_of(result, "allometry"), MOST_POINTS), ax)


def shape_at_size(
    result: xr.Dataset,
    group: Group | None = None,
    *,
    size: int = -1,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The grid to a `group`'s shape at one of an `allometry`'s sizes, by its index: by default, the greatest."""
    result = styled(result_of(result, "allometry"), links, turn, flip)
    names = result["group"].values.tolist()
    if not (group is None or str(group) in names) or not -result.sizes["size"] <= size < result.sizes["size"]:
        raise InfoshapeError(f"the groups are {listed(names)}, and there are {result.sizes['size']} sizes")
    chosen = result.isel(group=[0 if group is None else names.index(str(group))], size=np.array([size]))
    return _first(allometry_figures.shapes_at_sizes(chosen), ax)


def disparity(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The groups' Procrustes variances, with their intervals."""
    return _first(disparity_figures.variances(result_of(result, "disparity")), ax)


def directional_asymmetry(
    result: xr.Dataset,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The grid that takes one side of an `asymmetry` to the other."""
    result = styled(result_of(result, "asymmetry"), links, turn, flip)
    return _first(asymmetry_figures.directional_asymmetry(result), ax)


def fluctuating_asymmetry(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The distribution of the individuals' fluctuating asymmetry."""
    return _first(asymmetry_figures.fluctuating_asymmetry(result_of(result, "asymmetry")), ax)


def landmark_errors(
    result: xr.Dataset,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Each landmark's digitising error and fluctuating asymmetry, in an `asymmetry`."""
    result = styled(result_of(result, "asymmetry"), links, turn, flip)
    return _first(asymmetry_figures.landmark_errors(result), ax)


def pls(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The two blocks' first scores in a `pls`, against each other."""
    return _first(pls_figures.block_scores(result_of(result, "pls"), MOST_POINTS), ax)


def pls_shape(
    result: xr.Dataset,
    *,
    positive: bool = True,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The grid to one end of the first component of a `pls`."""
    result = styled(result_of(result, "pls"), links, turn, flip)
    return draw(pls_figures.covarying_shapes(result)[positive], ax)
