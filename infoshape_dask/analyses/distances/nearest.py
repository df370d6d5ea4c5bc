"""Each specimen's nearest others, by the sweep."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from infoshape_dask.engine.listed_pairs import Ledger
from infoshape_dask.engine.sweep import Accumulator, Partial, accumulate
from infoshape_dask.engine.tiles import Measure, Strips, Tile, is_costly, strips
from infoshape_dask.geometry import heaps
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Metric

_PAIRS_PER_LISTED = (
    400  # a cheap metric's bound pays only where it rules out this many for each that it lists
)


class Found(NamedTuple):
    """For each row its nearest columns, nearest first. Where there are too few, infinity and -1."""

    distance: Array
    column: heaps.Indices
    flagged: int  # of the pairs that were measured


@dataclass(frozen=True)
class _Nearest(Accumulator):
    """Passes over a row's own group: the strips' state or else, `within` one cohort, the specimen alone."""

    count: int
    dtype: DTypeLike
    within: bool

    def empty(self, rows: int) -> Partial:
        return np.full((rows, self.count), np.inf, self.dtype), np.full((rows, self.count), -1, np.int64)

    def add(self, partial: Partial, tile: Tile) -> None:
        own, others = (
            np.arange(side.start, side.start + len(side)) if side.state is None else side.state
            for side in (tile.rows, tile.columns)
        )
        related = self.within or tile.rows.state is not None
        heaps.admit(tile.distances, tile.columns.start, (own, others if related else ~others), *partial)

    def merge(self, first: Partial, second: Partial) -> Partial:
        return heaps.merged((first[0], first[1]), (second[0], second[1]))


def search(rows: Strips, columns: Strips | None, metric: Measure, count: int, stage: str) -> Found:
    """The `count` nearest of all `columns`, or of the other rows, in one sweep."""
    nearest = _Nearest(count, metric.setting.dtype, columns is None)
    partial, flagged = accumulate(rows, columns, metric, nearest, stage)
    return Found(*heaps.ascending(*partial), flagged)


def nearest(
    cohort: xr.Dataset,
    reference: xr.Dataset | None,
    metric: Metric[Any],
    count: int,
    stage: str = "neighbours",
) -> Found:
    """The `count` nearest specimens of `reference`, or of the aligned `cohort` itself.

    Under a metric with a lower bound, only each specimen's nearest by the bound are measured. That settles it if
    the last of those bounds is beyond the distances found; the other specimens go on to a longer list.
    """
    pending, bound = np.arange(cohort.sizes["specimen"]), metric.lower_bound()
    others = (cohort if reference is None else reference).sizes["specimen"]
    costly, depth = is_costly(metric), 2 * count + 2
    if bound is None or not (costly or min(len(pending), others) >= _PAIRS_PER_LISTED * depth):
        return _search_for(pending, cohort, reference, metric, count, stage)
    ledger = Ledger(strips(cohort, metric), None if reference is None else strips(reference, metric), metric)
    distance = np.full((len(pending), count), np.inf, metric.setting.dtype)
    column = np.full(distance.shape, -1)
    while len(pending):
        bounds, listed, _ = _search_for(pending, cohort, reference, bound, depth, f"{stage} ({depth} bounds)")
        wanted = (listed >= 0) & (bounds <= distance[pending, -1:])
        wanted[:, :count] = listed[:, :count] >= 0  # even where a doubtful geodesic has undercut its bound
        measured = np.full_like(bounds, np.inf)
        asking = pending[wanted.nonzero()[0]]
        measured[wanted] = ledger.distances(asking, listed[wanted], f"{stage} ({depth})")
        distance[pending], column[pending] = (part[:, :count] for part in heaps.ascending(measured, listed))
        pending = pending[(listed[:, -1] >= 0) & (bounds[:, -1] <= distance[pending, -1])]
        depth = min(4 * depth, others + 1)
        if len(pending) and not costly:  # one more sweep of the bound would save too little
            rest = _search_for(pending, cohort, reference, metric, count, stage)
            distance[pending], column[pending] = rest.distance, rest.column
            break
    return Found(distance, column, ledger.flagged)


def _search_for(
    rows: heaps.Indices,
    cohort: xr.Dataset,
    reference: xr.Dataset | None,
    metric: Metric[Any],
    count: int,
    stage: str,
) -> Found:
    """The nearest to these `rows` of the cohort."""
    specimens = cohort.sizes["specimen"]
    if reference is None and 2 * len(rows) > specimens:
        distance, column, flagged = search(strips(cohort, metric), None, metric, count, stage)
        return Found(distance[rows], column[rows], flagged)
    some = cohort if len(rows) == specimens else cohort.isel(specimen=rows)
    among, own = (cohort, rows) if reference is None else (reference, None)
    return search(strips(some, metric, state=own), strips(among, metric), metric, count, stage)
