"""How shape changes with size."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.statistics.allometry import ANGLE, LENGTH, MEMBER, SCORE, SHAPE, SIZE
from infoshape_dask.analyses.statistics.significance import LEVEL, P
from infoshape_dask.engine.shape_blocks import sample_rows
from infoshape_dask.engine.taking import take
from infoshape_dask.report.content import Figure, Section, Step, Table
from infoshape_dask.report.drawing.marks import Axis, Mark, Panel, on_one_scale, pairs, segments, shortened
from infoshape_dask.report.figures import shapes, significance
from infoshape_dask.report.figures.sample import MOST_POINTS, Groups, caveat, style
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import number, times

_MOST_GROUPS, _MOST_LINES = 3, 20


def regression_scores(result: xr.Dataset, most: int = MOST_POINTS) -> list[Panel]:
    """The specimens' scores in an `allometry` against their size, with each group's line."""
    rows = sample_rows(result[MEMBER.name].data >= 0, most)
    codes, sizes, scores = (take(result[item.name].data, rows) for item in (MEMBER, SIZE, SCORE))
    names = result["group"].values.tolist()
    groups, xy = Groups(codes, names if len(names) > 1 else [""]), pairs(np.log(sizes), scores)
    marks: list[Mark] = list(groups.points(xy, most=most))
    slopes = result[LENGTH.name].values * np.cos(np.radians(result[ANGLE.name].values))
    for group in np.unique(codes[codes < _MOST_LINES]):
        own = xy[codes == group]
        ends = np.array([own[:, 0].min(), own[:, 0].max()])
        line = pairs(ends, own[:, 1].mean() + np.nan_to_num(slopes[group]) * (ends - own[:, 0].mean()))
        marks.append(segments(line[0], line[1], style(group)[0], 1.8))
    ticks = {float(at): number(np.exp(at)) for at in np.linspace(xy[:, 0].min(), xy[:, 0].max(), 5)}
    across = Axis("Centroid size (logarithmic)", ticks)
    return [Panel(marks, across, Axis("Regression score"), legend=groups.legend(), height=300)]


def shapes_at_sizes(result: xr.Dataset, views: Views | None = None) -> list[Panel]:
    """Grids from the mean shape to what an `allometry` expects of its first groups, at its least and greatest size."""
    views, expected = views or significance.views_of(result), result[SHAPE.name].isel(size=[0, -1])
    known = np.flatnonzero(np.isfinite(expected.values).all(axis=(1, 2, 3)))[:_MOST_GROUPS]
    factor, panels = shapes.magnification(views, expected.values[known]), []
    for group in known:
        name = f"{shortened(result['group'].values[group])}, " * (result.sizes["group"] > 1)
        for size, shape in zip(expected["size"].values, expected.values[group], strict=True):
            title = f"{name}size {number(size)}{times(factor)}"
            panels.append(shapes.deformation(views, shape, factor, style(group)[0], title))
    return on_one_scale(panels)


def section(step: Step) -> Section:
    result, by, views = step.result, step.options["by"], step.sample.views
    p, blocks = result[P.name].values, list[Figure | Table]()
    # The scores are taken along the fitted slope, so they rise with size even where it is all noise.
    if p[0] <= LEVEL or (by and p[2] <= LEVEL):
        caption = "Each point is a specimen's shape, measured along the common slope."
        caption += caveat(MOST_POINTS, int((result[MEMBER.name] >= 0).sum()))
        blocks.append(Figure("Shape against size", caption, regression_scores(result), 1))
        caption = "Each grid bends the mean shape into the one that the slope expects."
        caption += " A size may lie outside a group's own range." * bool(by)
        blocks.append(
            Figure("The shapes at both ends", caption, shapes_at_sizes(result, views), views.for_panels(2))
        )
    blocks.append(
        significance.term_table(result, "The interaction tests whether the slopes differ." * bool(by))
    )
    if by:
        rows = list(
            zip(*(result[name].values.tolist() for name in ("group", LENGTH.name, ANGLE.name)), strict=True)
        )
        caption = "The length is the change of shape for a unit of log size. Noise alone makes some angle."
        blocks.append(
            Table("The groups' slopes", caption, ["Group", "Length", "Angle to the common slope (°)"], rows)
        )
    slopes = f", with a slope for each {by}," if by else ""
    method = (
        f"Shape was regressed on log centroid size{slopes} and tested by {significance.randomised(step.options)}. "
        f"Regression scores follow Drake and Klingenberg (2008).{significance.on_replicates(result)}"
    )
    return Section("Allometry", blocks, method, step.summary[0], step.summary[1:])
