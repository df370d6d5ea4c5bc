"""Shapes that change along a path or in time."""

from collections.abc import Sequence

import numpy as np

from infoshape_dask.report.drawing.colours import BLUE, GREY, ORANGE
from infoshape_dask.report.drawing.marks import Array, Key, Lines, Mark, Panel, shortened
from infoshape_dask.report.figures.shapes import farthest
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import listed


def tracks(views: Views, shapes: Array, names: Sequence[str]) -> Panel:
    """The way that each landmark takes through (t, K, d) `shapes`, whose first and last have these `names`."""
    ends = shapes[[0, -1]]
    ways = np.moveaxis(views.flat(shapes), 0, -2).reshape(-1, len(shapes), 2)
    marks: list[Mark] = [Lines(ways, GREY, 1.4), *views.shape(ends[0], BLUE), *views.shape(ends[1], ORANGE)]
    legend = [Key(shortened(names[0]), BLUE), Key(shortened(names[1]), ORANGE), Key("path", GREY, "line")]
    return Panel(
        [*marks, views.labels(ends[0], lines=np.linspace(shapes[:-1], shapes[1:], 3)), *views.titles()],
        legend=legend,
    )


def most_moved(views: Views, start: Array, end: Array) -> str:
    """Such as "landmarks 4, 6 and 5"."""
    return f"landmark{'s' * (len(start) > 1)} {listed(views.names[at] for at in farthest(start, end))}"


def stills(count: int, most: int = 6) -> Array:
    """Up to `most` evenly spaced positions among `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(most, count)).round().astype(int))
