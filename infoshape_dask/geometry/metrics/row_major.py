"""Features with each shape's together, from which any 32 shapes are turned into a panel at little cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only
from infoshape_dask.geometry.metrics.panels import PanelMetric, Panels, aligned_empty
from infoshape_dask.geometry.simd import (
    ESTIMATE_ERROR,
    TINY,
    WIDTH,
    WINDOW,
    Lanes,
    allow_estimates,
    prefetch,
    select,
    store,
    transpose,
    zeros,
)

Indices = NDArray[np.intp]
# A shape's nearest centre, its distance to that, and how much farther at least every other centre is.
Standing = tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.float32]]

ROUNDING = np.float32(1e-4)  # of a distance, with room to spare, so that skipping never changes a label
_USEFUL_ERROR = 2e-3  # with more, an estimate settles too few shapes


@dataclass(frozen=True)
class RowMajor:
    """A row of features for each of `count` shapes. Rows and their number are padded to whole vectors."""

    values: Array
    count: int

    @classmethod
    def of(cls, panels: Panels) -> Self:
        size = panels.values.shape[1] * panels.values.shape[2]
        values = aligned_empty((len(panels.values) * WIDTH, -(-size // WINDOW) * WINDOW), panels.values.dtype)
        _unpack(read_only(panels.values), values)
        return cls(values, len(panels))

    def __len__(self) -> int:
        return self.count


@kernel
def _unpack(panels: Array, out: Array) -> None:
    size, padded = panels.shape[1] * panels.shape[2], out.shape[1]
    places = np.minimum(np.arange(padded), size - 1) * WIDTH
    for panel in range(len(panels)):
        for lane in range(0, WIDTH, WINDOW):
            for first in range(0, padded, WINDOW):
                target = (panel * WIDTH + lane) * padded + first
                transpose(panels, panel * size * WIDTH + lane, places, first, out, target, padded)


@inline
def to_panel(values: Array, places: Indices, start: int, panel: Array) -> None:
    """Fill `panel` from the 32 rows of `values` whose offsets are in `places`, from `start`."""
    for first in range(0, values.shape[1], WINDOW):
        for lane in range(0, WIDTH, WINDOW):
            transpose(values, first, places, start + lane, panel, first * WIDTH + lane, WIDTH)


@inline
def scratch(size: int) -> Array:
    """Inside a kernel: `size` numbers that begin on a cache line."""
    memory = np.zeros(size + WINDOW, np.float32)
    skip = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[skip : skip + size]


def nearest_centres(
    metric: PanelMetric, centres: Panels, shapes: RowMajor, before: Standing | None, losses: Array | None
) -> Standing:
    """Each shape's standing, where an incomplete one has -1 and NaN.

    Given that `before`, and the most of its lead that each centre can have lost since, only the shapes whose lead
    is used up are measured (Hamerly 2010). Then no distance is exact.
    """
    count, (landmarks, dim) = len(shapes), metric.setting.mean_shape.shape
    labels, (distances, leads) = np.empty(count, np.int32), np.empty((2, count), np.float32)

    values, width = (
        (read_only(centres.values), len(centres), read_only(shapes.values)),
        centres.values.shape[2],
    )

    def measure(rows: Indices, formula: Callable[..., Lanes], factor: float, error: float) -> Indices:
        return _assigner(formula, dim, width)(*values, rows, factor, error, labels, distances, leads)

    if before is None or losses is None:
        doubtful = np.arange(count)
    else:
        labels[:], distances[:] = before[:2]
        doubtful = _in_doubt(labels, read_only(before[2]), read_only(losses), leads)
        if ESTIMATE_ERROR < _USEFUL_ERROR and (quick := metric.estimate()):
            error = quick.error + ESTIMATE_ERROR + 2e-7 * landmarks
            doubtful = measure(doubtful, quick.formula, quick.factor, error)
    measure(doubtful, *metric.formula(), 0.0)
    return labels, distances, leads


@kernel
def _in_doubt(labels: NDArray[np.int32], before: Array, losses: Array, leads: Array) -> Indices:
    rows, count = np.empty(len(labels), np.intp), np.uintp(0)
    for row in range(len(labels)):
        leads[row] = lead = before[row] - losses[np.uintp(max(labels[row], 0))]
        rows[count] = row
        count += np.uintp(lead <= 0)  # not a branch, which could not be predicted
    return rows[:count]


@cache
def _assigner(formula: Callable[..., Lanes], dim: int, width: int) -> Callable[..., Indices]:
    @kernel
    def assign(
        centres: Array,
        count: int,
        shapes: Array,
        rows: Indices,
        factor: float,
        error: float,
        labels: NDArray[np.int32],
        distances: Array,
        leads: Array,
    ) -> Indices:
        """Measure the `rows`, and return those, in their place, whose lead is within the `error`."""
        allow_estimates()
        unclear, least = np.uintp(0), centres.shape[1] * TINY**0.5 * factor
        size, padded, last = centres.shape[1] * width * WIDTH, shapes.shape[1], len(rows) - 1
        panel, found, places = scratch(padded * WIDTH), scratch(3 * WIDTH), np.empty(WIDTH, np.intp)
        for start in range(0, len(rows), WIDTH):
            for lane in range(WIDTH):
                places[lane] = rows[min(start + lane, last)] * padded
            to_panel(shapes, places, 0, panel)
            best = second = zeros(panel) + np.inf
            label, fetched = zeros(panel) - 1.0, 0
            for centre in range(count):
                # The next panel's rows are fetched a few at a time, behind the arithmetic.
                while fetched * count < (centre + 1) * WIDTH:
                    ahead = rows[min(start + WIDTH + fetched, last)] * padded
                    for first in range(0, padded, WINDOW):
                        prefetch(shapes, ahead + first)
                    fetched += 1
                distance = (
                    formula((centres, centre // WIDTH * size + centre % WIDTH, panel, 0), dim, width) * factor
                )
                label = select(best > distance, centre, label)
                loser = select(distance > best, distance, best)
                best, second = select(distance > best, best, distance), select(second > loser, loser, second)
            store(found, 0, label, WIDTH)
            store(found, WIDTH, best, WIDTH)
            store(found, 2 * WIDTH, second * (1 - ROUNDING - error) - best * (1 + error), WIDTH)
            for lane in range(min(WIDTH, len(rows) - start)):
                row = np.uintp(rows[start + lane])
                labels[row], distances[row], leads[row] = (
                    found[lane],
                    found[WIDTH + lane],
                    found[2 * WIDTH + lane],
                )
                rows[unclear] = row
                unclear += np.uintp(leads[row] <= least)
        return rows[:unclear]

    return assign
