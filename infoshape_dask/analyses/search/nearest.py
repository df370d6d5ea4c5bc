"""Each specimen's nearest others, by the sweep."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from infoshape_dask.analyses.search.pruning import Pruned
from infoshape_dask.engine.sweep import Accumulator, Partial, accumulate
from infoshape_dask.engine.tiles import Measure, Strips, Tile, strips
from infoshape_dask.geometry import heaps
from infoshape_dask.geometry.covariance import Array
from infoshape_dask.geometry.metrics.base import Metric


class Found(NamedTuple):
    """For each row its nearest columns, nearest first. Where there are too few, infinity and -1."""

    distance: Array
    column: heaps.Indices
    flagged: int  # of the pairs that were measured


@dataclass(frozen=True)
class _Nearest(Accumulator):
    """Passes over the columns of a row's own group, which is the strips' state, and otherwise the row itself."""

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
        heaps.admit(tile.distances, tile.columns.start, (own, others if self.within else ~others), *partial)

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
    """The `count` nearest specimens of `reference`, or of the aligned `cohort` itself, measuring as few as it can."""

    def sides(under: Metric[Any]) -> tuple[Strips, Strips | None]:
        return strips(cohort, under), None if reference is None else strips(reference, under)

    bound = metric.lower_bound()
    if bound is None:
        return search(*sides(metric), metric, count, stage)
    pruned = Pruned(metric, bound)

    def between(low: Array, high: Array, step: str) -> Found:
        columns = None if reference is None else pruned.strips(reference)
        return search(pruned.strips(cohort, low, high), columns, pruned, count, f"{stage} ({step})")

    # The nearest by the bound are measured first. No pair whose bound is beyond their distances can be nearer.
    likely = search(*sides(bound), bound, count, f"{stage} (bounds)").distance[:, -1]
    first = between(np.full_like(likely, -np.inf), likely, "likely")
    second = between(likely, first.distance[:, -1], "possible")
    distance, column = heaps.ascending(*map(np.hstack, zip(first[:2], second[:2], strict=True)))
    return Found(distance[:, :count], column[:, :count], first.flagged + second.flagged)
