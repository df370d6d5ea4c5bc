"""Distances between listed pairs of specimens, for a search under a costly metric that has ruled out the rest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine import progress
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.checkpoints import Checkpoint
from infoshape_dask.engine.tiles import Strip, Strips
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Metric

Indices = NDArray[np.intp]

_BATCH = 64  # pairs in one task


class Ledger:
    """Measures pairs from `rows` to `columns`, or within the rows, and none of them twice."""

    def __init__(self, rows: Strips, columns: Strips | None, metric: Metric[Any]) -> None:
        self.flagged = 0
        self._metric, self._within, self._side = metric, columns is None, rows.side
        self._rows = rows.blocks.cache(rows.size)
        self._columns = columns.blocks.cache(columns.size) if columns else self._rows
        # A pair's key is its place in this grid, so that sorted keys go tile by tile.
        self._grid = len(self._rows), len(self._columns), rows.side, rows.side
        self._keys: Indices = np.empty(0, np.intp)
        self._known: Array = np.empty(0, metric.setting.dtype)

    def distances(self, first: Indices, second: Indices, stage: str) -> Array:
        """From each of the rows `first` to its column in `second`."""
        if self._within:
            first, second = np.minimum(first, second), np.maximum(first, second)
        (down, row), (across, column) = np.divmod(first, self._side), np.divmod(second, self._side)
        asked = np.ravel_multi_index((down, across, row, column), self._grid)
        self._keys, places = np.unique(np.concatenate([asked, self._keys]), return_inverse=True)
        known = np.full(len(self._keys), np.nan, self._known.dtype)
        known[places[len(asked) :]] = self._known
        self._known = known
        self._fill(stage)
        return self._known[places[: len(asked)]]

    def _fill(self, stage: str) -> None:
        checkpoint = Checkpoint(stage)
        if saved := checkpoint.load():
            self._known, self.flagged = saved["known"], int(saved["flagged"])
        missing = np.flatnonzero(np.isnan(self._known))
        down, across, *within = np.unravel_index(self._keys[missing], self._grid)
        begins = np.diff(self._keys[missing] // self._side**2, prepend=-1) > 0
        begins[::_BATCH] = True
        starts = np.flatnonzero(begins)
        if not len(starts):
            return
        listed = Blocks.holding(np.split(np.column_stack(within), starts[1:]))
        batches = self._rows.select(down[starts]).zip(self._columns.select(across[starts]), listed)
        measured = batches.singly().map(_measure, self._metric)
        for start, (values, flagged) in zip(
            starts, progress.track(measured, stage, len(starts)), strict=True
        ):
            self._known[missing[start : start + len(values)]] = values
            self.flagged += flagged
            checkpoint.offer(lambda: {"known": self._known, "flagged": self.flagged})


def _measure(batch: tuple[Strip, Strip, Indices], metric: Metric[Any]) -> tuple[Array, int]:
    rows, columns, listed = batch
    return metric.pairs(rows.features, columns.features, listed)
