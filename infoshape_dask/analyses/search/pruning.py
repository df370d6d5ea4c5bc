"""Measuring only those pairs that a metric's lower bound does not rule out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.engine.shapes import shape_blocks
from infoshape_dask.engine.tiles import Strip, Strips, strips
from infoshape_dask.geometry.covariance import Array
from infoshape_dask.geometry.metrics.base import Metric, Setting, Shapes


@dataclass(frozen=True)
class _Limited:
    """A strip's features under both metrics, with the range of bounds that each specimen asks for."""

    exact: Any
    rough: Any
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.low)


@dataclass(frozen=True)
class Pruned:
    """Measures a pair if its bound is above both specimens' `low` and within either's `high`. Others are infinite."""

    metric: Metric[Any]
    bound: Metric[Any]

    @property
    def setting(self) -> Setting:
        return self.metric.setting

    def pair_seconds(self, landmarks: int, dim: int) -> float:
        return self.metric.pair_seconds(landmarks, dim)

    def strips(self, cohort: xr.Dataset, *limits: Array) -> Strips:
        """`cohort` with its specimens' `low` and `high`. Without them, its specimens ask for no pairs."""
        state = np.column_stack(limits) if limits else np.full((cohort.sizes["specimen"], 2), -np.inf)
        plain = strips(cohort, self.metric, state=state)
        return replace(plain, blocks=plain.blocks.zip(shape_blocks(cohort, plain.side)).map(self._limited))

    def _limited(self, block: tuple[Strip, Shapes]) -> Strip:
        strip, shapes = block
        return Strip(strip.start, _Limited(strip.features, self.bound.features(shapes), *strip.state.T))

    def tile(self, rows: _Limited, columns: _Limited, upper: bool = False) -> tuple[Array, NDArray[np.bool_]]:
        bounds, _ = self.bound.tile(rows.rough, columns.rough)
        wanted = (bounds > np.maximum.outer(rows.low, columns.low)) & (
            bounds <= np.maximum.outer(rows.high, columns.high)
        )
        wanted = np.triu(wanted, 1) if upper else wanted
        distances, flags = np.full(wanted.shape, np.inf, self.setting.dtype), np.zeros_like(wanted)
        for row in np.flatnonzero(wanted.any(axis=1)):
            chosen = np.flatnonzero(wanted[row])
            found, flagged = self.metric.tile(rows.exact.take(np.array([row])), columns.exact.take(chosen))
            distances[row, chosen] = found[0]
            flags[row, chosen] = flagged is not None and flagged[0]
        return distances, flags
