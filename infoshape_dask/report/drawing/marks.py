"""What a figure is made of. Positions are in the data's units, and sizes in pixels of the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.report.drawing.colours import INK

Array = NDArray[Any]
Marker = Literal["circle", "triangle", "square", "diamond", "wedge"]

_MARGIN = 0.04  # of the data's range, on each side
_LONGEST_LABEL = 28


@dataclass
class Points:
    xy: Array  # (m, 2)
    colour: str = INK
    size: float = 5.0
    marker: Marker = "circle"
    opacity: float = 1.0
    names: Sequence[str] = ()  # shown under the pointer
    values: Array | None = None  # in matplotlib: these colour the points, on a scale with this name
    scale: str = ""


@dataclass
class Lines:
    """Polylines. Filled, they are also the bars, bands and ellipses."""

    xy: Array  # (lines, vertices, 2)
    colour: str = INK
    width: float = 1.0
    fill: float = 0.0  # the opacity of the inside
    dashed: bool = False


@dataclass
class Texts:
    """Each text is centred on its position."""

    xy: Array  # (m, 2)
    texts: Sequence[str]
    colour: str = INK
    size: float = 11.0


@dataclass
class Raster:
    xy: Array  # (2, 2): the top left corner and the bottom right
    pixels: NDArray[np.uint8]  # (rows, columns, 3)


Mark = Points | Lines | Texts | Raster


@dataclass
class Axis:
    label: str = ""
    ticks: Mapping[float, str] | None = None  # by default at round numbers
    limits: tuple[float, float] | None = None  # by default around the marks


@dataclass
class Key:
    """An entry in the legend."""

    label: str
    colour: str
    marker: Marker | Literal["line"] = "circle"


@dataclass
class Panel:
    """One pair of axes. A shape has no axes to show, and so neither `x` nor `y`."""

    marks: Sequence[Mark]
    x: Axis | None = None
    y: Axis | None = None
    title: str = ""
    legend: Sequence[Key] = ()
    height: float | None = None  # of the plotting area; None puts x and y on one scale
    bounds: Array | None = None  # (2, 2): corners to keep in view, beside the marks

    def corners(self) -> Array:
        """The least and the greatest x and y (2, 2) of all that is drawn."""
        parts = [mark.xy.reshape(-1, 2) for mark in self.marks]
        xy = np.concatenate([*parts, np.empty((0, 2)) if self.bounds is None else self.bounds])
        xy = xy[np.isfinite(xy).all(axis=1)] if len(xy) else xy
        return np.array([xy.min(axis=0), xy.max(axis=0)]) if len(xy) else np.zeros((2, 2))

    def limits(self) -> Array:
        """The x and y (2, 2) at the bottom left and the top right of the plotting area."""
        limits = self.corners()
        spans = limits[1] - limits[0]
        if self.height is None:
            spans[:] = spans.max()
        limits += np.outer([-_MARGIN, _MARGIN], np.where(spans > 0, spans, 1.0))
        for index, axis in enumerate((self.x, self.y)):
            if axis and axis.limits and axis.limits[0] != axis.limits[1]:
                limits[:, index] = axis.limits
        return limits


def on_one_scale(panels: Sequence[Panel]) -> list[Panel]:
    """The panels with the same limits, so that they can be compared by eye."""
    bounds = np.concatenate([panel.corners() for panel in panels])
    return [replace(panel, bounds=bounds) for panel in panels]


def pairs(x: Any, y: Any) -> Array:
    """Positions (..., 2) from x and y that broadcast."""
    return np.stack(np.broadcast_arrays(x, y), axis=-1).astype(float)


def segments(start: Array, end: Array, colour: str, width: float = 1.0, dashed: bool = False) -> Lines:
    """Straight lines between positions (..., 2)."""
    xy = np.stack(np.broadcast_arrays(start, end), axis=-2).reshape(-1, 2, 2)
    return Lines(xy, colour, width, dashed=dashed)


def boxes(left: Any, right: Any, bottom: Any, top: Any, colour: str, fill: float = 1.0) -> Lines:
    """Filled rectangles, from sides that broadcast."""
    sides = np.broadcast_arrays(left, right, bottom, top)
    corners = [pairs(sides[x], sides[y]) for x, y in ((0, 2), (1, 2), (1, 3), (0, 3), (0, 2))]
    return Lines(np.stack(corners, axis=-2).reshape(-1, 5, 2), colour, 0.0, fill)


def categories(label: str, names: Sequence[Any], downward: bool = False) -> Axis:
    """An axis with `names` at 0, 1, 2 and so on."""
    limits = (-0.5, len(names) - 0.5)
    ticks = {float(at): shortened(name) for at, name in enumerate(names)}
    return Axis(label, ticks, (limits[1], limits[0]) if downward else limits)


def counting(label: str, values: Array, most: int = 12) -> Axis:
    """An axis with ticks at some of the whole numbers `values`."""
    return Axis(label, {float(value): f"{value:,}" for value in values[:: -(-len(values) // most) or 1]})


def shortened(name: Any) -> str:
    """A user's label on one line, and short enough for a figure."""
    text = " ".join(str(name).split())
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 9]}…{text[-8:]}"
