"""Principal components: the job's own, or those of the sample where it asked for none."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from infoshape_dask.analyses.statistics.pca import EXPLAINED, LOADING, MEAN, SCORE, VARIANCE
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.report.content import Figure, Section, Step
from infoshape_dask.report.drawing.colours import GREY, INK
from infoshape_dask.report.drawing.marks import Array, Axis, Panel, boxes, counting, on_one_scale
from infoshape_dask.report.figures import charts, shapes
from infoshape_dask.report.figures.sample import Groups, Sample
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import times

_SCREE = 15
_ENDS = 3  # components whose ends are drawn
_DEVIATIONS = 2


def _column(result: xr.Dataset, number: int) -> int:
    if not 0 < number <= result.sizes["component"]:
        raise InfoshapeError(f"the components are numbered from 1 to {result.sizes['component']}")
    return number - 1


def scores(result: xr.Dataset, groups: Groups, ids: Array | None, numbers: Sequence[int] = ()) -> Panel:
    """The specimens of a `pca` result on two components, counted from 1; by default the first."""
    shares = result[EXPLAINED.name].values
    columns = [_column(result, number) for number in numbers or range(1, min(len(shares), 2) + 1)]
    labels = [f"PC{column + 1} ({shares[column]:.0%} of the variance)" for column in columns]
    return charts.ordination(result[SCORE.name].values[:, columns], labels, groups, ids)


def scree(result: xr.Dataset) -> Panel:
    """Each component's share of the variance."""
    percents = 100 * result[EXPLAINED.name].values[:_SCREE]
    numbers = np.arange(1, len(percents) + 1)
    marks = [boxes(numbers - 0.4, numbers + 0.4, 0, percents, GREY)]
    share = Axis("Share of the variance (%)", limits=(0, 1.05 * percents[0]))
    return Panel(marks, counting("Principal component", numbers, _SCREE), share, height=charts.HEIGHT)


def shape_at(result: xr.Dataset, number: int, deviations: float) -> Array:
    """The shape that lies so many standard deviations along a component."""
    column = _column(result, number)
    step = np.sqrt(result[VARIANCE.name].values[column]) * result[LOADING.name].values[column]
    return np.asarray(result[MEAN.name].values + deviations * step)


def end(result: xr.Dataset, views: Views, number: int, deviations: float, factor: float = 1) -> Panel:
    """The grid from the mean shape to one end of a component."""
    title = f"PC{number}, {deviations:+g} standard deviations".replace("-", "−")
    return shapes.deformation(views, shape_at(result, number, deviations), factor, INK, title + times(factor))


def overview(sample: Sample, result: xr.Dataset, groups: Groups) -> Section:
    """The section on the `result` for the sample's rows."""
    count, views = result.sizes["component"], sample.views
    # A clustering's own section has the first two components already.
    planes: Sequence[Sequence[int]] = [(1, 3)] * (count > 2) if len(groups.names) > 1 else [()]
    panels = [*(scores(result, groups, sample.ids, plane) for plane in planes), scree(result)]
    caption = "Each point is a specimen, and near points are similar shapes. " * bool(planes)
    caption += f"The bars show how much of the variation each component holds.{sample.caveat()}"
    numbers = range(1, min(count, _ENDS) + 1)
    factors = {n: shapes.magnification(views, shape_at(result, n, _DEVIATIONS)) for n in numbers}
    ends = [end(result, views, n, side * _DEVIATIONS, factors[n]) for n in numbers for side in (-1, 1)]
    grids = (
        "Each grid bends the mean shape into the shape at one end of an axis. Tails show where landmarks came from. "
        "Small differences are magnified, as the titles say."
    )
    shares = result[EXPLAINED.name].values
    text = f"The first component holds {shares[0]:.0%} of the variation in shape"
    return Section(
        "Principal components",
        [
            Figure("The main axes of variation", caption, panels),
            Figure("The shapes at the ends of each axis", grids, on_one_scale(ends), views.for_panels(2)),
        ],
        "Variation was summarised by the principal components of the aligned coordinates, and differences in shape "
        "were drawn as thin-plate spline grids (Bookstein 1989).",
        text=[f"{text}, and the first three {shares[:3].sum():.0%}." if count > 2 else f"{text}."],
    )


def section(step: Step) -> Section:
    result = step.result.isel(specimen=step.sample.rows, component=slice(_SCREE))
    made = overview(step.sample, result, step.clusters())
    made.text = step.summary
    return made
