"""Mean shapes in time."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.deformation.evolve import (
    ERROR,
    OBSERVED,
    OBSERVED_GROUP,
    OBSERVED_TIME,
    SMOOTHED,
    STRAIGHT_ERROR,
    changes,
)
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.report.content import Assessment, Figure, Section, Step
from infoshape_dask.report.drawing.colours import BLUE, GREY, INK, ORANGE
from infoshape_dask.report.drawing.marks import Axis, Key, Panel, Points, on_one_scale, shortened
from infoshape_dask.report.figures import charts, paths, shapes
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import distance, number

_MOST_GROUPS = 4
_MOST_OBSERVED = 30  # time points drawn
_TASKS = {"interpolate": "From the times on either side", "predict": "From the two times before"}


def groups_with_paths(result: xr.Dataset) -> list[object]:
    """The groups seen at two times or more; [None] for a result without groups."""
    if "group" not in result.dims:
        return [None]
    names, counts = np.unique(result[OBSERVED_GROUP.name].values, return_counts=True)
    return list(names[counts > 1])


def _of_group(result: xr.Dataset, group: object) -> xr.Dataset:
    if group not in groups_with_paths(result):
        raise InfoshapeError(f"there is no path for the group {group!r}")
    if group is not None:
        result = result.sel(group=group).isel(observed=result[OBSERVED_GROUP.name].values == group)
    return result.sortby("time")


def path(result: xr.Dataset, group: object = None) -> Panel:
    """The way of each landmark of the mean shape, through the observed means."""
    own = _of_group(result, group)
    series, times, observed = (own[name].values for name in (schema.COORDINATES.name, "time", OBSERVED.name))
    views, column = Views(observed.mean(axis=0), own), result.attrs["options"]["time"]
    names = [f"{column} {time:g}" for time in times[[0, -1]]]
    panel = paths.tracks(views, series, names)
    panel.title = "" if group is None else shortened(f"{result.attrs['options']['by']} {group}")
    if own.get(SMOOTHED.name, False):  # the observed means are single specimens, or little more
        return panel
    seen = Points(views.dots(observed[paths.stills(len(observed), _MOST_OBSERVED)]), INK, 3)
    panel.marks, panel.legend = [*panel.marks, seen], [*panel.legend, Key("observed means", INK)]
    return panel


def errors(result: xr.Dataset, task: str) -> Panel:
    """The error at each observed time that is left out, averaged over the groups."""
    times, marks = result[OBSERVED_TIME.name].values, []
    for variable, colour in ((STRAIGHT_ERROR, GREY), (ERROR, BLUE)):
        means = result[variable.name].sel(task=task).to_series().groupby(times).mean()
        marks += charts.curve(means.index.to_numpy(), means.to_numpy(), colour, dashed=colour == GREY)
    legend = [Key("geodesic", BLUE, "line"), Key("straight line", GREY, "line")]
    column = shortened(result.attrs["options"]["time"])
    panel = Panel(marks, Axis(column), Axis("Error"), _TASKS[task], legend, charts.HEIGHT)
    panel.y = Axis("Error", limits=(0, 1.08 * panel.corners()[1, 1]))
    return panel


def _grids(result: xr.Dataset, group: object) -> Figure:
    own, column = _of_group(result, group), result.attrs["options"]["time"]
    series, seen = own[schema.COORDINATES.name].values, own[OBSERVED_TIME.name].values
    smoothed = bool(own.get(SMOOTHED.name, False))
    views = Views(series[0] if smoothed else own[OBSERVED.name].values[0], own)
    shown = paths.stills(len(series))
    factor, panels = shapes.magnification(views, series[shown]), []
    for shape, time in zip(series[shown], own["time"].values[shown], strict=True):
        beyond = not seen.min() <= time <= seen.max()
        title = f"{shortened(column)} {time:.4g}{' (predicted)' * beyond}"
        panels.append(shapes.deformation(views, shape, factor, ORANGE if beyond else INK, title, label=False))
    first = "estimate" if smoothed else "observed mean"
    caption = f"Each grid bends the first {first} into the estimate at that time. {shapes.enlarged(factor)}"
    whose = "" if group is None else f", for {result.attrs['options']['by']} {group}"
    return Figure(f"The estimated shapes{whose}", caption, on_one_scale(panels), views.across)


def section(step: Step) -> Section:
    result, column = step.result, step.options["time"]
    groups = groups_with_paths(result)
    panels = on_one_scale([path(result, group) for group in groups[:_MOST_GROUPS]])
    caption = "Each landmark's way through the estimated mean shapes, true to scale."
    caption += f" These are the first {len(panels)} of {len(groups):,} groups." * (len(groups) > len(panels))
    across = min(len(panels), step.sample.views.across, 2)
    blocks = [Figure(f"How shape changes with {column}", caption, panels, across), _grids(result, groups[0])]
    smoothed = bool(np.any(result.get(SMOOTHED.name, False)))
    tasks = [task for task in _TASKS if not smoothed and result[ERROR.name].sel(task=task).notnull().any()]
    if tasks:
        caption = (
            "Each observed time is left out in turn and estimated from others. The error is the distance from "
            "its true mean shape."
        )
        blocks.append(Figure("How good the estimates are", caption, [errors(result, task) for task in tasks]))
    seen, wanted, checks = result[OBSERVED_TIME.name].values, result["time"].values, []
    if wanted.min() < seen.min() or wanted.max() > seen.max():
        evidence = f"Outside {column} {seen.min():g} to {seen.max():g}, the nearest change is continued."
        if "predict" in tasks:
            error = float(result[ERROR.name].sel(task="predict").mean())
            evidence += f" Predicting one observed time ahead missed by {number(error)} on average."
        checks.append(Assessment("note", "Some shapes are predictions.", evidence))
    method = f"Mean shapes were joined across {column} by geodesics under {distance(step.options)}."
    method += " Where they were mostly sampling error, a penalised spline smoothed them first." * smoothed
    return Section("Shape in time", blocks, method, _headline(step, smoothed), step.summary[1:], checks)


def _headline(step: Step, smoothed: bool) -> str:
    result, column = step.result, step.options["time"]
    if not changes(result):
        return f"No change of shape with {column} stands out from chance."
    times, series = result[OBSERVED_TIME.name].values, result[OBSERVED.name].values
    if smoothed:  # the first and the last observed are two specimens
        times, series = result["time"].values, result[schema.COORDINATES.name].values
        series = np.nanmean(series, axis=0) if "group" in result.dims else series
    if times.min() == times.max():
        return ""
    change = series[times == times.max()].mean(axis=0) - series[times == times.min()].mean(axis=0)
    moved = step.sample.views.greatest(np.linalg.norm(change, axis=1))
    return f"From {column} {times.min():g} to {times.max():g}, the mean shape changes most at {moved}."
