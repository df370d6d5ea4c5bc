"""How two blocks vary together."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.statistics.pls import (
    COLUMN_LOADING,
    CORRELATIONS,
    EXPLAINED,
    FIRST,
    LOADING,
    SCORE,
    P,
)
from infoshape_dask.analyses.statistics.significance import LEVEL
from infoshape_dask.engine.taking import take
from infoshape_dask.report.content import Figure, Section, Step, Table
from infoshape_dask.report.drawing.colours import INK
from infoshape_dask.report.drawing.marks import Array, Axis, Panel, on_one_scale
from infoshape_dask.report.figures import charts, shapes, significance
from infoshape_dask.report.figures.sample import MOST_POINTS, Groups, caveat, thinned
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import listed, times

_DEVIATIONS = 2


def _first_scores(result: xr.Dataset, most: int = MOST_POINTS) -> Array:
    scores = take(result[SCORE.name].data, thinned(result.sizes["specimen"], most))[..., 0]
    return np.asarray(scores[np.isfinite(scores).all(axis=1)])


def block_scores(result: xr.Dataset, most: int = MOST_POINTS) -> list[Panel]:
    """The two blocks' scores on the first component of a `pls`, against each other."""
    xy = _first_scores(result, most)
    across, up = (Axis(f"PLS1 of {name}") for name in result["block"].values)
    return [Panel(list(Groups.one(len(xy)).points(xy, most=most)), across, up, height=300)]


def covarying_shapes(result: xr.Dataset, views: Views | None = None) -> list[Panel]:
    """Grids from the mean shape to both ends of the first component of a `pls`."""
    views, spread = views or significance.views_of(result), _first_scores(result).std(axis=0)
    change = (
        _DEVIATIONS * result[LOADING.name].values[0] * np.where(result[FIRST.name].values, *spread)[:, None]
    )
    factor = shapes.magnification(views, views.reference + change)
    titles = {
        sign: f"PLS1, {mark}{_DEVIATIONS} standard deviations{times(factor)}"
        for sign, mark in ((-1, "−"), (1, "+"))
    }
    return on_one_scale(
        [
            shapes.deformation(views, views.reference + sign * change, factor, INK, title)
            for sign, title in titles.items()
        ]
    )


def section(step: Step) -> Section:
    result, columns, views = step.result, step.options["columns"], step.sample.views
    blocks: list[Figure | Table] = []
    # The component is chosen to make the scores agree, so they do even where it is all noise.
    if result[P.name] <= LEVEL:
        caption = f"Each point is a specimen.{caveat(MOST_POINTS, result.sizes['specimen'])}"
        blocks.append(Figure("The blocks' scores", caption, block_scores(result), 1))
        caption = "Each grid bends the mean shape to one end of the component."
        grids = covarying_shapes(result, views)
        blocks.append(Figure("The shapes that go with them", caption, grids, views.for_panels(2)))
        if columns:
            bars = charts.bars(
                result[COLUMN_LOADING.name].values[0], result["column"].values.tolist(), "Loading on PLS1"
            )
            blocks.append(
                Figure("The columns that go with them", "The columns were standardised.", [bars], 1)
            )
    if not columns:
        parts = significance.marked(views, result[FIRST.name].values, "", ("first block", "second block"))
        blocks.append(Figure("The two blocks", "They are tested with each superimposed alone.", [parts], 1))
    rows = zip(
        *(result[name].values.tolist() for name in ("component", EXPLAINED.name, CORRELATIONS.name)),
        strict=True,
    )
    caption = "The correlations are high even by chance, so go by p."
    blocks.append(
        Table("The components", caption, ["Component", "Share of the squared covariance", "r"], list(rows))
    )
    between = f"shape and the standardised {listed(columns)}" if columns else "two blocks of landmarks"
    method = (
        f"The covariation of {between} was described by two-block partial least squares (Rohlf and Corti 2000), and "
        f"its first correlation was tested by {step.options['permutations']:,} permutations"
        f"{', with each block superimposed alone' * (not columns)}.{significance.on_replicates(result)}"
    )
    return Section("Partial least squares", blocks, method)
