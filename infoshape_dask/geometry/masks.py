"""The objects in a label image, and their contours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry import polylines
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only

Indices = NDArray[np.intp]

_SHEET_PIXELS = 1 << 16  # traced in one call
_LEVEL = 0.5 - 1e-6  # just under a half, so that pixels which meet at a corner stay joined


@dataclass(frozen=True)
class Pieces:
    """The regions of one value other than 0, joined at edges or corners, in the order of their first pixels."""

    value: NDArray[Any]
    area: Indices
    box: Indices  # (pieces, 4): the first row and column, and those past the last
    centroid: Array  # (pieces, 2): row and column
    runs: Indices  # (runs, 4): the row, the first column, that past the last, and the piece

    @classmethod
    def of(cls, labels: NDArray[Any]) -> Self:
        """From an image (rows, columns) of numbers."""
        flat, width = labels.ravel(), labels.shape[1]
        opens = np.ones(len(flat), bool)
        np.not_equal(flat[1:], flat[:-1], out=opens[1:])
        opens[::width] = True
        starts = np.flatnonzero(opens)
        lengths, values = np.diff(starts, append=len(flat)), flat[starts]
        starts, lengths, values = starts[values != 0], lengths[values != 0], values[values != 0]
        rows, columns = np.divmod(starts, width)
        runs = np.column_stack([rows, columns, columns + lengths, np.arange(len(rows))])
        first, area, box, sums = _join(runs, read_only(values, np.float64))
        return cls(values[first], area, box, sums / area[:, None], runs)

    def contours(self, chosen: Indices) -> Iterator[tuple[Indices, Array, polylines.Bounds]]:
        """The outer contours of the `chosen` pieces, in batches: places in `chosen`, points as x and y, and bounds.

        A call of the tracer costs more than a small object does, so objects of like width share a sheet.
        """
        from contourpy import contour_generator

        heights, widths = (self.box[chosen, 2:] - self.box[chosen, :2] + 1).T
        order = np.argsort(widths, kind="stable")
        runs = self.runs[np.argsort(self.runs[:, 3], kind="stable")]
        bounds = polylines.bounds_of(np.bincount(self.runs[:, 3]))
        sheets = np.cumsum((heights * widths)[order]) // _SHEET_PIXELS + np.log2(widths[order]).astype(int)
        for places in np.split(order, np.flatnonzero(np.diff(sheets)) + 1) if len(order) else ():
            pieces, tops = chosen[places], polylines.bounds_of(heights[places])
            shifts = np.column_stack([tops[:-1], np.zeros_like(places)]) + 1 - self.box[pieces, :2]
            sheet = np.zeros((tops[-1] + 1, widths[places[-1]] + 1))
            _paint(runs, bounds, pieces, shifts, sheet)
            tracer = contour_generator(z=sheet, corner_mask=False, line_type="ChunkCombinedOffset")
            traced: Any = tracer.lines(_LEVEL)
            yield places, *_outermost(traced[0][0], traced[1][0].astype(np.intp), tops, shifts)


@inline
def _root(parents: Indices, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _join(runs: Indices, values: Array) -> tuple[Indices, Indices, Indices, Array]:
    """Give each run its piece, by union-find. Returns each piece's first run, area, box and sums of positions."""
    parents, above = np.arange(len(runs)), 0
    for run in range(len(runs)):
        row, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        while runs[above, 0] < row - 1 or (runs[above, 0] == row - 1 and runs[above, 2] < start):
            above += 1
        other = above
        while runs[other, 0] == row - 1 and runs[other, 1] <= stop:
            if values[other] == values[run]:
                ours, theirs = _root(parents, run), _root(parents, other)
                parents[max(ours, theirs)] = min(ours, theirs)
            other += 1
    first = np.flatnonzero(parents == np.arange(len(runs)))
    area = np.zeros(len(first), np.intp)
    box = np.zeros((len(first), 4), np.intp)
    sums = np.zeros((len(first), 2))
    count = 0
    for run in range(len(runs)):
        row, start, stop, root = runs[run, 0], runs[run, 1], runs[run, 2], _root(parents, run)
        if root == run:
            runs[run, 3], box[count, 0], box[count, 1] = count, row, start
            count += 1
        runs[run, 3] = piece = runs[root, 3]
        box[piece, 1], box[piece, 2], box[piece, 3] = (
            min(box[piece, 1], start),
            row + 1,
            max(box[piece, 3], stop),
        )
        area[piece] += stop - start
        sums[piece, 0] += row * (stop - start)
        sums[piece, 1] += (start + stop - 1) * (stop - start) / 2
    return first, area, box, sums


@kernel
def _paint(runs: Indices, bounds: Indices, pieces: Indices, shifts: Indices, sheet: Array) -> None:
    for at in range(len(pieces)):
        for run in runs[bounds[pieces[at]] : bounds[pieces[at] + 1]]:
            sheet[run[0] + shifts[at, 0], run[1] + shifts[at, 1] : run[2] + shifts[at, 1]] = 1


@kernel
def _outermost(points: Array, offsets: Indices, tops: Indices, shifts: Indices) -> tuple[Array, Indices]:
    """Of each object's contours on a sheet, the one that reaches its first row, back in the image."""
    lines = np.zeros(len(shifts), np.intp)
    for line in range(len(offsets) - 1):
        top = points[offsets[line] : offsets[line + 1], 1].min()
        at = int(np.searchsorted(tops, top)) - 1
        if top < tops[at] + 1:
            lines[at] = line
    kept, bounds = np.empty_like(points), np.zeros(len(lines) + 1, np.intp)
    for at in range(len(lines)):
        line = int(lines[at])
        size = offsets[line + 1] - offsets[line] - 1  # the last point repeats the first
        bounds[at + 1] = bounds[at] + size
        for k in range(size):
            kept[bounds[at] + k, 0] = points[offsets[line] + k, 0] - shifts[at, 1]
            kept[bounds[at] + k, 1] = points[offsets[line] + k, 1] - shifts[at, 0]
    return kept[: bounds[-1]], bounds
