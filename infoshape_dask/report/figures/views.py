"""Laying shapes flat: a 2-D shape as it is, and a 3-D one as three views side by side."""

from copy import copy

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.report.appearance import turn_of
from infoshape_dask.report.drawing.colours import GREY, INK
from infoshape_dask.report.drawing.marks import Array, Lines, Mark, Points, Texts, pairs, segments, shortened
from infoshape_dask.report.figures.wireframes import wireframe
from infoshape_dask.report.wording import listed

_PLANES = {2: [(0, 1)], 3: [(0, 1), (0, 2), (2, 1)]}
MOST_DRAWN = 500  # landmarks of one shape
_MOST_NAMED = 64
_MOST_LINKED = 2_000
_LETTER = 0.0125  # of the page's width
_AROUND = 1.15 * pairs(np.cos(np.arange(12) * np.pi / 6), np.sin(np.arange(12) * np.pi / 6))


class Views:
    """The layout for shapes that lie about the (K, d) `reference`. A `source` dataset names the landmarks.

    Shapes are given in aligned coordinates, and are turned as they are laid flat. `centre` and `sides` are turned.
    """

    def __init__(self, reference: Array, source: xr.Dataset) -> None:
        self.reference, self.planes = reference, np.array(_PLANES[reference.shape[1]])
        self.names, self.turn = schema.landmark_names(source), turn_of(source, reference.shape[1])
        self.links, self.links_note = wireframe(reference, source)
        self.is_outline = bool(source.attrs.get(schema.OUTLINE))
        self.is_numbered = not (self.is_outline or source.attrs.get(schema.POINT_SET))
        low, high = (reference @ self.turn).min(axis=0), (reference @ self.turn).max(axis=0)
        self.extent = float((high - low).max()) or 1.0
        self.centre, self.sides = (low + high) / 2, high - low
        widths = self.sides[self.planes[:, 0]] + 0.36 * self.extent
        self.width = float(widths.sum())
        self._shifts = pairs(np.cumsum(widths) - widths / 2, 0) - self.centre[self.planes]
        self._depth = self.sides[self.planes[:, 1]].max() / 2 + 0.2 * self.extent

    def about(self, reference: Array) -> "Views":
        """This layout and wireframe, with another shape as the one from which differences are drawn."""
        other = copy(self)
        other.reference = reference
        return other

    @property
    def solid(self) -> bool:
        return len(self.planes) > 1

    @property
    def across(self) -> int:
        """How many such panels fit in a row of the page."""
        return 1 if self.solid else 2 if self.sides[0] > 2.2 * self.sides[1] else 3

    def for_panels(self, count: int) -> int:
        """How many of `count` panels to put in a row, so that the rows come out even."""
        return min(self.across, 2 if count in (1, 2, 4) else 3)

    def greatest(self, values: Array) -> str:
        """The landmarks with the three greatest `values`, such as "landmarks 4, 6 and 5"."""
        names = [self.names[at] for at in np.argsort(-values, kind="stable")[:3]]
        return f"landmark{'s' * (len(names) > 1)} {listed(names)}"

    def flat(self, points: Array) -> Array:
        """Points (..., m, d) in each view: (..., views, m, 2)."""
        placed: Array = np.moveaxis((points @ self.turn)[..., self.planes], -2, -3)
        return placed + self._shifts[:, None] if self.solid else placed

    def dots(self, points: Array) -> Array:
        """The landmarks of shapes (..., K, d) in all views, as one list (m, 2)."""
        return self.flat(_some(points)).reshape(-1, 2)

    def ties(self, start: Array, end: Array, colour: str, width: float = 1.0) -> Lines:
        """A line from each landmark of `start` to the same one of the shapes (..., K, d) `end`."""
        return segments(self.flat(_some(start)), self.flat(_some(end)), colour, width)

    def titles(self) -> list[Mark]:
        """What each view looks at."""
        if not self.solid:
            return []
        texts = [f"{schema.AXES[across]} across, {schema.AXES[up]} up" for across, up in self.planes]
        return [Texts(self.dots(self.centre[None] @ self.turn.T) - (0, self._depth), texts, GREY)]

    def shape(self, points: Array, colour: str = INK, size: float = 6.0) -> list[Mark]:
        """One (K, d) shape: its landmarks, joined by the wireframe. An outline is its line."""
        size *= float(np.interp(len(points) * len(self.planes), (30, 200, 1000), (1, 0.65, 0.3)))
        size = 1.5 if self.is_outline else size
        names = (
            [shortened(name) for name in self.names] * len(self.planes) if len(points) <= _MOST_NAMED else []
        )
        links = self.ties(
            points[self.links[:, 0]], points[self.links[:, 1]], colour, 1.6 if self.is_outline else 1.2
        )
        return [links, Points(self.dots(points), colour, size, names=names)]

    def labels(self, points: Array, which: Array | None = None, lines: Array | None = None) -> Texts:
        """Landmarks' names, clear of each other and of the (..., d) points that `lines` pass through.

        Without `which` they are all that find room, in a panel of the page's width.
        """
        across = 1 if which is None else 1.05 * self.across
        letter = _LETTER * across * max(self.width, 2 * self.sides[1] / across)
        some = np.arange(0, len(points), -(-len(points) // _MOST_NAMED)) if which is None else which
        some = some if self.is_numbered or which is not None else some[:: -(-len(some) // 8)]
        obstacles = np.concatenate(
            [points, (points if lines is None else lines).reshape(-1, points.shape[1])]
        )
        places, texts = [], []
        for view, taken in zip(
            self.flat(points), self.flat(obstacles[:: -(-len(obstacles) // _MOST_LINKED)]), strict=True
        ):
            for landmark in some:
                text = shortened(self.names[landmark])
                reach = letter * np.array([0.6 + 0.33 * len(text), 1.0])
                tried = view[landmark] + reach * _AROUND
                room = np.abs((tried[:, None] - taken) / reach).max(axis=2).min(axis=1)
                outward = np.linalg.norm(tried - view.mean(axis=0), axis=1) / self.extent
                best = np.argmax(np.minimum(room, 0.8) + 0.3 * outward)
                if room[best] > (0.65 if which is None else 0.3):
                    places.append(tried[best])
                    texts.append(text)
                    taken = np.concatenate(
                        [taken, tried[best] + reach * [(-0.5, 0), (0.5, 0), (0, -0.4), (0, 0.4)]]
                    )
        return Texts(np.reshape(places, (-1, 2)), texts)


def _some(shapes: Array) -> Array:
    """Every so many landmarks of dense shapes."""
    return shapes[..., :: -(-shapes.shape[-2] // MOST_DRAWN) or 1, :]
