"""Exact neighbours at a quarter of the cost: bound every pair of a tile, and measure only those that may be near.

The metric's `Floor` takes one of the processor's quick estimates for each landmark. The pairs that pass are measured
by the metric's own formula, so their distances are those of the tile to the last bit.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import allocating, inline, kernel, read_only
from infoshape_dask.geometry.heaps import Indices, offer
from infoshape_dask.geometry.metrics.panels import PanelMetric, Panels
from infoshape_dask.geometry.metrics.row_major import RowMajor, scratch, to_panel
from infoshape_dask.geometry.simd import (
    TINY,
    WIDTH,
    WINDOW,
    Lanes,
    allow_estimates,
    bits,
    fma,
    load,
    load_window,
    ones_in,
    repeat,
    rough_inverse_root,
    select,
    store,
    zeros,
)

_ROWS_AT_ONCE = 16  # bounded against a panel before those that passed are listed


class Side(NamedTuple):
    """A tile's rows or columns."""

    start: int
    features: Panels
    groups: Indices  # two in the same group are no neighbours
    heaps: tuple[Array, Indices] | None  # of those found so far, unless this side seeks none


def sift(metric: PanelMetric, rows: Side, columns: Side) -> None:
    """Offer the tile's pairs to the heaps of both sides, in place. If these are the same, each pair counts once."""
    floor, (formula, factor), dim = metric.floor, metric.formula(), metric.setting.mean_shape.shape[1]
    assert floor is not None
    assert rows.heaps is not None
    down = read_only(RowMajor.of(rows.features).values)
    across = down if rows is columns else read_only(RowMajor.of(columns.features).values)
    count = len(columns.features)
    heaps = columns.heaps or (np.full((count, 1), -np.inf, np.float32), np.empty((count, 1), np.int64))
    _sifter(formula, dim)(
        (down, rows.start, read_only(rows.groups, np.int64), *rows.heaps),
        (across, columns.start, read_only(columns.groups, np.int64), *heaps),
        read_only(columns.features.values),
        rows is columns,
        np.array([factor, *floor], np.float32),
    )


# Row-major features, start, groups, and the heaps' two arrays.
Packed = tuple[Array, int, Indices, Array, Indices]


@cache
def _sifter(formula: Callable[..., Lanes], dim: int) -> Callable[..., None]:
    @kernel
    def sift(rows: Packed, columns: Packed, panels: Array, diagonal: bool, constants: Array) -> None:
        landmarks = panels.shape[1]
        factor, margin = constants[0], 1 + allow_estimates() + 1e-5 + 4e-7 * landmarks
        # A distance of d is out of reach if the sum is above d * scale + slack.
        bend, scale = np.float32(margin * constants[2]), np.float32(margin / constants[1])
        slack = np.float32(margin * landmarks * (constants[3] + 2 * TINY**0.5))
        down, across, height, width = rows[0], columns[0], len(rows[3]), len(columns[3])
        size, padded = landmarks * dim, down.shape[1]
        tops = _tops(columns)
        row_tops = tops if diagonal else _tops(rows)
        passed, listed = np.empty(_ROWS_AT_ONCE, np.int64), np.zeros((_ROWS_AT_ONCE + 2) * WIDTH, np.int64)
        origin, places = np.zeros_like(panels[:1]), np.arange(WIDTH) * padded
        gaps = scratch(WIDTH * padded).reshape(WIDTH, padded)
        panel = scratch(WIDTH * padded)
        found = scratch(WIDTH)
        waiting = 0
        for left in range(0, width, WIDTH):
            real = (1 << min(width - left, WIDTH)) - 1
            stop = min(left + WIDTH, height) if diagonal else height
            for top in range(0, stop, _ROWS_AT_ONCE):
                batch, reach = min(_ROWS_AT_ONCE, stop - top), load(tops, left)
                for row in range(top, top + batch, 2):
                    bounds = _bounds(down, row * padded, panels, left * size, dim, bend)
                    for next_row in range(2):
                        own = repeat(row_tops, row + next_row)
                        limit = fma(select(own > reach, own, reach), scale, slack)
                        passed[row + next_row - top] = bits(limit > bounds[next_row])
                for row in range(top, top + batch):
                    above = -1 << max(row - left + 1, 0) if diagonal else -1
                    waiting = _list(passed[row - top] & real & above, (row << 32) + left, listed, waiting)
                ending = left + WIDTH >= width and top + batch == stop
                while waiting >= WIDTH or (ending and waiting):
                    first = max(waiting - WIDTH, 0)
                    # The formula needs only the differences, which are measured from a shape of zeros.
                    _differences(down, across, listed, first, waiting, gaps)
                    to_panel(gaps, places, 0, panel)
                    store(found, 0, formula((origin, 0, panel, 0), dim, dim) * factor, WIDTH)
                    _admit(rows, columns, row_tops, tops, listed[first:waiting], found)
                    waiting = first

    return sift


@allocating
def _tops(side: Packed) -> Array:
    """The farthest neighbour so far of each shape, and of the padding."""
    tops = np.full(len(side[0]), -np.inf, np.float32)
    for row in range(len(side[3])):
        tops[row] = side[3][row, 0]
    return tops


@inline
def _bounds(rows: Array, row: int, panels: Array, panel: int, dim: int, bend: Lanes) -> tuple[Lanes, Lanes]:
    """Of a row and the next, since one sum alone would wait on itself."""
    upper = lower = zeros(rows)
    for first in range(0, panels.shape[1] * dim, dim):
        many = panel + first * WIDTH
        upper = _plus_floor(upper, rows, row + first, panels, many, dim, bend)
        lower = _plus_floor(lower, rows, row + rows.shape[1] + first, panels, many, dim, bend)
    return upper, lower


@inline
def _plus_floor(
    total: Lanes, rows: Array, one: int, panels: Array, many: int, dim: int, bend: Lanes
) -> Lanes:
    # Spelt out, since LLVM does not unroll a loop whose length it learns only by inlining.
    x, y = load(panels, many) - repeat(rows, one), load(panels, many + WIDTH) - repeat(rows, one + 1)
    square = fma(y, y, fma(x, x, TINY))
    if dim == 3:
        z = load(panels, many + 2 * WIDTH) - repeat(rows, one + 2)
        square = fma(z, z, square)
    return fma(square, rough_inverse_root(square) - bend, total)


@inline
def _list(lanes: int, pair: int, listed: Indices, count: int) -> int:
    """Add the pairs in these lanes. The first three are written whether or not they exist, which spares a branch."""
    end: int = count + ones_in(lanes)
    for _ in range(3):
        listed[np.uintp(count)] = pair + trailing_zeros(lanes)
        lanes, count = lanes & (lanes - 1), count + 1
    while lanes:
        listed[np.uintp(count)] = pair + trailing_zeros(lanes)
        lanes, count = lanes & (lanes - 1), count + 1
    return end


@inline
def _differences(down: Array, across: Array, listed: Indices, first: int, stop: int, out: Array) -> None:
    padded = out.shape[1]
    for lane in range(stop - first):
        pair = listed[np.uintp(first + lane)]
        row, column = (pair >> 32) * padded, (pair & 0xFFFFFFFF) * padded
        for at in range(0, padded, WINDOW):
            store(
                out,
                lane * padded + at,
                load_window(across, column + at) - load_window(down, row + at),
                WINDOW,
            )


@inline
def _admit(
    rows: Packed, columns: Packed, row_tops: Array, tops: Array, listed: Indices, found: Array
) -> None:
    near = 0  # a bit for each lane and side
    for lane in range(len(listed)):
        row, column = np.uintp(listed[lane] >> 32), np.uintp(listed[lane] & 0xFFFFFFFF)
        sides = np.int64(found[lane] <= row_tops[row]) | np.int64(found[lane] <= tops[column]) << WIDTH
        near |= sides * (rows[2][row] != columns[2][column]) << lane
    for_rows, for_columns = near & 0xFFFFFFFF, near >> WIDTH & 0xFFFFFFFF
    while for_rows:
        lane, for_rows = trailing_zeros(for_rows), for_rows & (for_rows - 1)
        row, number = np.uintp(listed[lane] >> 32), columns[1] + (listed[lane] & 0xFFFFFFFF)
        row_tops[row] = offer(rows[3], rows[4], row, found[lane], number)
    while for_columns:
        lane, for_columns = trailing_zeros(for_columns), for_columns & (for_columns - 1)
        column, number = np.uintp(listed[lane] & 0xFFFFFFFF), rows[1] + (listed[lane] >> 32)
        tops[column] = offer(columns[3], columns[4], column, found[lane], number)
