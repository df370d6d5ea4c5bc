"""Each shape's nearest centre, measuring only where the answer is in doubt.

A shape whose lead is not used up keeps its centre (Hamerly 2010). The others are measured by the metric's estimate,
and then exactly if that leaves two centres too close to tell apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import allocating, inline, kernel, read_only
from infoshape_dask.geometry.metrics.panels import Pair, PanelMetric, Panels
from infoshape_dask.geometry.metrics.row_major import Indices, RowMajor, scratch, to_panel
from infoshape_dask.geometry.simd import (
    TINY,
    WIDTH,
    WINDOW,
    Lanes,
    allow_estimates,
    prefetch,
    select,
    store,
    zeros,
)

# A shape's nearest centre, its distance to that, and how much farther at least every other centre is.
Standing = tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.float32]]
Formula = Callable[..., Lanes]

ROUNDING = np.float32(1e-4)  # of a distance, with room to spare, so that skipping never changes a label
_USEFUL_ERROR = 2e-3  # with more, an estimate settles too few shapes
_RUN = 24  # landmarks between two bursts of fetching; the processor drops part of a longer burst
_NO_STANDING = np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32)


@dataclass(frozen=True)
class Contest:
    """Some centres, ready for any number of blocks. One call does all the work on a block, outside the GIL."""

    centres: Panels
    dim: int
    formulas: tuple[Formula, Formula]  # the estimate, and the exact one
    constants: Array  # the factor and the relative error of each; an error of 0 skips the estimate
    losses: Array  # the most of its lead that each centre can have lost since the earlier standing

    @classmethod
    def of(cls, metric: PanelMetric, centres: Panels, losses: Array | None = None) -> Self:
        """Without `losses`, every shape is measured exactly. With them, no distance need be exact."""
        (formula, factor), (landmarks, dim) = metric.formula(), metric.setting.mean_shape.shape
        quick = metric.estimate()
        rough = (quick.factor, quick.error + 2e-7 * landmarks) if quick else (0.0, 0.0)
        constants = np.array([(0.0, 0.0) if losses is None else rough, (factor, 0.0)])
        losses = _NO_STANDING[1] if losses is None else losses
        return cls(centres, dim, (quick.formula if quick else _no_estimate, formula), constants, losses)

    def standing(self, shapes: RowMajor, before: Standing | None) -> Standing:
        """Each shape's, where an incomplete one has -1 and NaN."""
        count, given = len(shapes), before if before and len(self.losses) else _NO_STANDING
        after = np.empty(count, np.int32), np.empty(count, np.float32), np.empty(count, np.float32)
        arrays = self.centres.values, shapes.values, self.constants, self.losses, *given
        contest = _contest(*self.formulas, self.dim, self.centres.values.shape[2])
        contest(len(self.centres), *map(read_only, arrays), after)
        return after


@inline
def _no_estimate(pair: Pair, _dim: int, _landmarks: int) -> Lanes:
    return zeros(pair[0])


@allocating
def _in_doubt(
    labels: NDArray[np.int32], distances: Array, leads: Array, losses: Array, after: Standing
) -> Indices:
    """Carry a standing over to `after`, and return the rows whose lead is used up."""
    if not len(labels):
        return np.arange(len(after[0]))
    rows, count = np.empty(len(labels), np.intp), np.uintp(0)
    for row in range(len(labels)):
        lead = leads[row] - losses[np.uintp(max(labels[row], 0))]
        after[0][row], after[1][row], after[2][row] = labels[row], distances[row], lead
        rows[count] = row
        count += np.uintp(lead <= 0)  # not a branch, which could not be predicted
    return rows[:count]


@cache
def _contest(estimate: Formula, formula: Formula, dim: int, width: int) -> Callable[..., None]:
    @kernel
    def contest(
        count: int,
        centres: Array,
        shapes: Array,
        constants: Array,
        losses: Array,
        labels: NDArray[np.int32],
        distances: Array,
        leads: Array,
        after: Standing,
    ) -> None:
        coarseness = allow_estimates()
        rows = _in_doubt(labels, distances, leads, losses, after)
        landmarks, padded = centres.shape[1], shapes.shape[1]
        size = landmarks * width * WIDTH
        panel, found, places = scratch(padded * WIDTH), scratch(3 * WIDTH), np.empty(WIDTH, np.intp)
        for exact in range(0 if constants[0, 1] and coarseness < _USEFUL_ERROR else 1, 2):
            factor, error = constants[exact, 0], 0.0 if exact else constants[0, 1] + coarseness
            unclear, least, last = np.uintp(0), landmarks * TINY**0.5 * factor, len(rows) - 1
            run = landmarks if exact else _RUN
            for start in range(0, len(rows), WIDTH):
                for lane in range(WIDTH):
                    places[lane] = rows[np.uintp(min(start + lane, last))] * padded
                to_panel(shapes, places, 0, panel)
                best = second = zeros(panel) + np.inf
                label, fetched = zeros(panel) - 1.0, 0
                for centre in range(count):
                    distance, one = zeros(panel), centre // WIDTH * size + centre % WIDTH
                    for skipped in range(0, landmarks, run):
                        some, skip = min(run, landmarks - skipped), skipped * width * WIDTH
                        # The next panel's rows are fetched a few at a time, behind the arithmetic.
                        while fetched * count * landmarks < (centre * landmarks + skipped + some) * WIDTH:
                            ahead = rows[np.uintp(min(start + WIDTH + fetched, last))] * padded
                            for first in range(0, padded, WINDOW):
                                prefetch(shapes, ahead + first)
                            fetched += 1
                        pair = centres, one + skip, panel, skip
                        distance += formula(pair, dim, width) if exact else estimate(pair, dim, some)
                    distance *= factor
                    label = select(best > distance, centre, label)
                    loser = select(distance > best, distance, best)
                    best = select(distance > best, best, distance)
                    second = select(second > loser, loser, second)
                store(found, 0, label, WIDTH)
                store(found, WIDTH, best, WIDTH)
                store(found, 2 * WIDTH, second * (1 - ROUNDING - error) - best * (1 + error), WIDTH)
                for lane in range(min(WIDTH, len(rows) - start)):
                    row, lead = np.uintp(rows[np.uintp(start + lane)]), found[2 * WIDTH + lane]
                    after[0][row], after[1][row], after[2][row] = found[lane], found[WIDTH + lane], lead
                    rows[unclear] = row
                    unclear += np.uintp(lead <= least)
            rows = rows[:unclear]

    return contest
