"""Figures with a point for each specimen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.plot.arguments import grouped, result_of
from infoshape_dask.report.drawing.axes import draw
from infoshape_dask.report.drawing.marks import Array, Key, Lines, Mark, Points
from infoshape_dask.report.figures.sample import Groups, caveat, is_measurement, style, taken, thinned
from infoshape_dask.report.figures.shapes import ellipse_outlines
from infoshape_dask.report.figures.wireframes import convex_hull
from infoshape_dask.report.sections import classify as classify_figures
from infoshape_dask.report.sections import pca as pca_figures

Outline = Literal["hull", "ellipse"]

MOST_POINTS = 200_000


@dataclass
class _Whole(Groups):
    """Groups of which every specimen is drawn, each within an outline if one is asked for."""

    outline: Outline | None = None

    def points(
        self, xy: Array, ids: Array | None = None, size: float | None = None, most: int = 0
    ) -> Iterator[Mark]:
        for group in np.unique(self.styles[self.styles >= 0]) if self.outline else ():
            own = xy[(self.styles == group) & np.isfinite(xy).all(axis=1)]
            if len(own) > 2:
                yield Lines(self._around(own)[None], style(group)[0], fill=0.12)
        yield from super().points(xy, ids, size, len(xy))

    def _around(self, xy: Array) -> Array:
        if self.outline == "ellipse":
            return np.asarray(xy.mean(axis=0) + ellipse_outlines(np.cov(xy.T)))
        return xy[convex_hull(xy)]


@dataclass
class _Scale(Groups):
    """One group, coloured by a measurement."""

    values: Array | None = None
    label: str = ""

    def legend(self) -> list[Key]:
        return []

    def points(
        self, xy: Array, ids: Array | None = None, size: float | None = None, most: int = 0
    ) -> Iterator[Mark]:
        (points,) = super().points(xy, ids, size, len(xy))
        assert isinstance(points, Points)
        yield replace(points, values=self.values, scale=self.label, opacity=0.9)


def _colouring(
    labels: Any, rows: Array, count: int, outline: Outline | None, default: Groups | None = None
) -> Groups:
    """How to draw some `rows` of `count` specimens: by groups, or on a scale if `labels` is a measurement."""
    if outline not in (None, "hull", "ellipse"):
        raise InfoshapeError(f"outline is 'hull' or 'ellipse', not {outline!r}")
    if not isinstance(labels, xr.Dataset | None) and is_measurement(values := taken(labels, rows, count)):
        if outline:
            raise InfoshapeError("an outline needs groups, and these labels are a measurement")
        name = str(getattr(labels, "name", None) or "").replace("_", " ")
        return _Scale(np.zeros(len(rows), int), [""], values, name)
    groups = default if labels is None and default else grouped(labels, rows, count)
    return _Whole(groups.codes, groups.names, outline)


def pca(
    result: xr.Dataset,
    labels: Any = None,
    *,
    components: Sequence[int] = (1, 2),
    outline: Outline | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The specimens of a `pca` result on two `components`, coloured by `labels`."""
    count = result_of(result, "pca").sizes["specimen"]
    rows = thinned(count, MOST_POINTS)
    groups = _colouring(labels, rows, count, outline)
    panel = pca_figures.scores(result.isel(specimen=rows), groups, None, components)
    return draw(replace(panel, title=caveat(len(rows), count).strip()), ax)


def variates(
    model: xr.Dataset, labels: Any = None, *, outline: Outline | None = None, ax: Axes | None = None
) -> Axes:
    """The held-out specimens of a `classify` model on its first two canonical variates, by default as known."""
    count = result_of(model, "classify").sizes["specimen"]
    rows = classify_figures.drawn_rows(model, MOST_POINTS)
    groups = _colouring(labels, rows, count, outline, classify_figures.known_groups(model, rows))
    return draw(classify_figures.variates(model, rows, groups), ax)
