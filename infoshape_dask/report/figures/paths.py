"""Shapes that change along a path or in time."""

from collections.abc import Sequence

import numpy as np

from infoshape_dask.report.drawing.colours import BLUE, GREY, ORANGE
from infoshape_dask.report.drawing.marks import Array, Key, Lines, Mark, Panel, shortened
from infoshape_dask.report.figures.views import Views

_MOST_STEPS = 40


def tracks(views: Views, shapes: Array, names: Sequence[str]) -> Panel:
    """The way that each landmark takes through (t, K, d) `shapes`, whose first and last have these `names`."""
    ends = shapes[[0, -1]]
    shapes = shapes[stills(len(shapes), _MOST_STEPS)]
    ways = views.dots(shapes).reshape(len(shapes), -1, 2).swapaxes(0, 1)
    marks: list[Mark] = [Lines(ways, GREY, 1.4), *views.shape(ends[0], BLUE), *views.shape(ends[1], ORANGE)]
    legend = [Key(shortened(names[0]), BLUE), Key(shortened(names[1]), ORANGE), Key("path", GREY, "line")]
    return Panel(
        [*marks, views.labels(ends[0], lines=np.linspace(shapes[:-1], shapes[1:], 3)), *views.titles()],
        legend=legend,
    )


def stills(count: int, most: int = 6) -> Array:
    """Up to `most` evenly spaced positions among `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(most, count)).round().astype(int))
