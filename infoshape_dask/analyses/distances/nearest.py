"""Each specimen's nearest others, by the sweep."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from infoshape_dask.engine.listed_pairs import Ledger
from infoshape_dask.engine.sweep import Learner, Partial, accumulate
from infoshape_dask.engine.tiles import SIDE, Measure, Strips, Tile, strips
from infoshape_dask.geometry import heaps
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.geometry.metrics.panels import PanelMetric
from infoshape_dask.geometry.metrics.sieve import Side, sift

_SIFTED_FROM = 100  # candidates for each neighbour; with fewer, too many pass the sieve
_SIFTED_SIDE = 1024


class Found(NamedTuple):
    """For each row its nearest columns, nearest first. Where there are too few, infinity and -1."""

    distance: Array
    column: heaps.Indices
    flagged: int  # of the pairs that were measured


@dataclass(frozen=True)
class _Nearest(Learner):
    """Passes over a row's own group: the strips' state or else, `within` one cohort, the specimen alone."""

    count: int
    dtype: DTypeLike
    within: bool
    sifting: bool

    def empty(self, rows: int) -> Partial:
        return self.taught(np.full(rows, np.inf, self.dtype))

    def lesson(self, partial: Partial) -> Array:
        """Just beyond the farthest that were found, so that a tie still gets in."""
        return np.asarray(np.nextafter(partial[0][:, 0], np.inf))

    def taught(self, lesson: Array) -> Partial:
        least = lesson.repeat(self.count).reshape(-1, self.count)
        return least, np.full(least.shape, -1, np.int64)

    def _groups(self, tile: Tile) -> tuple[heaps.Indices, heaps.Indices]:
        own, others = (
            np.arange(side.start, side.start + len(side)) if side.state is None else side.state
            for side in (tile.rows, tile.columns)
        )
        return own, others if self.within or tile.rows.state is not None else ~others

    def add(self, partial: Partial, tile: Tile) -> None:
        heaps.admit(tile.distances, tile.columns.start, self._groups(tile), *partial)

    def meet(self, tile: Tile, down: Any, across: Any) -> None:
        if not self.sifting:
            super().meet(tile, down, across)
            return
        assert isinstance(tile.metric, PanelMetric)
        own, others = self._groups(tile)
        rows = Side(tile.rows.start, tile.rows.features, own, down)
        columns = Side(tile.columns.start, tile.columns.features, others, across)
        sift(tile.metric, rows, rows if tile.diagonal else columns)

    def merge(self, first: Partial, second: Partial) -> Partial:
        return heaps.merged((first[0], first[1]), (second[0], second[1]))


def _sifts(metric: Measure, candidates: int, count: int) -> bool:
    """Whether a search goes through the sieve."""
    bounded = isinstance(metric, PanelMetric) and metric.floor is not None and metric.dtype == np.float32
    return bounded and candidates >= _SIFTED_FROM * count


def search(rows: Strips, columns: Strips | None, metric: Measure, count: int, stage: str) -> Found:
    """The `count` nearest of all `columns`, or of the other rows, in one sweep."""
    nearest = _Nearest(
        count, metric.setting.dtype, columns is None, _sifts(metric, (columns or rows).count, count)
    )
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

    Under a costly metric with a lower bound, only each specimen's nearest by the bound are measured. That settles it if
    the last of those bounds is beyond the distances found; the other specimens go on to a longer list.
    """
    pending, bound = np.arange(cohort.sizes["specimen"]), metric.lower_bound()
    others = (cohort if reference is None else reference).sizes["specimen"]
    if bound is None:
        return _search_for(pending, cohort, reference, metric, count, stage)
    ledger = Ledger(strips(cohort, metric), None if reference is None else strips(reference, metric), metric)
    distance = np.full((len(pending), count), np.inf, metric.setting.dtype)
    column, depth = np.full(distance.shape, -1), 2 * count + 2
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
    # The sieve makes no tile that would have to stay in the cache.
    cut = partial(strips, metric=metric, most=_SIFTED_SIDE if _sifts(metric, specimens, count) else SIDE)
    if reference is None and 2 * len(rows) > specimens:
        distance, column, flagged = search(cut(cohort), None, metric, count, stage)
        return Found(distance[rows], column[rows], flagged)
    some = cohort if len(rows) == specimens else cohort.isel(specimen=rows)
    among, own = (cohort, rows) if reference is None else (reference, None)
    return search(cut(some, state=own), cut(among), metric, count, stage)
