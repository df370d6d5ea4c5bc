"""The warp of the plane between two specimens."""

from dataclasses import replace

import numpy as np
import xarray as xr

from infoshape_dask.analyses.deformation.warp import GRID, JACOBIAN, SOURCE, TARGET, WARPED_GRID
from infoshape_dask.report.content import Assessment, Figure, Section, Step
from infoshape_dask.report.drawing.colours import BLUE, FAINT, INK, ORANGE
from infoshape_dask.report.drawing.marks import (
    Array,
    Key,
    Lines,
    Mark,
    Panel,
    Points,
    on_one_scale,
    segments,
    shortened,
)
from infoshape_dask.report.figures.paths import stills
from infoshape_dask.report.wording import distance

_MOST_LINES = 60
_MOST_VERTICES = 120


def warped(grid: Array, source: Array, target: Array, names: tuple[str, str] = ("start", "end")) -> Panel:
    """A (columns, rows, 2) grid, with the landmarks' moves from `source` to `target`."""
    step = -(-max(grid.shape[:2]) // _MOST_LINES)
    rulings = [
        Lines(lines[::step][:, stills(lines.shape[1], _MOST_VERTICES)], FAINT, 0.9)
        for lines in (grid, grid.swapaxes(0, 1))
    ]
    marks: list[Mark] = [
        *rulings,
        segments(source, target, INK, 1.2),
        Points(source, BLUE),
        Points(target, ORANGE, 5, "square"),
    ]
    return Panel(marks, legend=[Key(shortened(names[0]), BLUE), Key(shortened(names[1]), ORANGE, "square")])


def after(result: xr.Dataset) -> Panel:
    """The warped grid of a job's result."""
    grid, source, target = (result[item.name].values for item in (WARPED_GRID, SOURCE, TARGET))
    return warped(grid, source, target, result.attrs["ends"])


def section(step: Step) -> Section:
    result, (start, end) = step.result, step.result.attrs["ends"]
    source = result[SOURCE.name].values
    before = warped(result[GRID.name].values, source, np.full_like(source, np.nan), (start, end))
    panels = [replace(before, title="Before"), replace(after(result), title="After")]
    least = float(result[JACOBIAN.name].min())
    evidence = f"The least factor by which it scales an area on the grid is {least:.2f}."
    check = Assessment("good", "The warp does not fold the plane.", evidence)
    if least <= 0:
        check = Assessment("caution", "The warp folds the plane.", f"{evidence} Raise smoothness.")
    caption = (
        "A square grid, and where the warp takes it. Lines join each landmark to its target, true to scale."
    )
    return Section(
        "Warp",
        [Figure(f"The plane, from {start} to {end}", caption, on_one_scale(panels))],
        f"The plane was warped from {start} to {end} by the flow of Peter and Rangarajan (2006), along the "
        f"shortest path under {distance(step.options)}"
        + (", with the flow tied to the landmarks." if step.options["landmark_weight"] else "."),
        step.summary[0],
        checks=[check],
    )
