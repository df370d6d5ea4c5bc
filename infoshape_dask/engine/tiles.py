"""Strips of shapes, and the tiles of distances between two of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import bytes_of, shape_blocks
from infoshape_dask.geometry.arrays import Array, Weighed
from infoshape_dask.geometry.metrics.base import Metric, Setting, Shapes
from infoshape_dask.geometry.transposition import mirror_upper

SIDE = 512  # of a tile, as a rule
_TILE_SECONDS = 8.0  # at most: the work that a killed task can lose
_COSTLY_SECONDS = 5e-5  # for a pair; more than any closed form takes
_STRIP_VALUES = 1 << 21  # coordinates in a strip, at most
_CACHED_PAIRS = 1 << 17  # a tile that is still in the processor's cache when it is reduced

# A tile's distances, and the pairs' flags under a metric that has them.
Measured = tuple[Array, NDArray[np.bool_] | None]


class Measure(Protocol):
    """What a sweep needs of a metric. A search also sweeps with measures that it builds on one."""

    @property
    def setting(self) -> Setting: ...

    def pair_seconds(self, landmarks: int, dim: int) -> float: ...

    def tile(self, rows: Any, columns: Any, upper: bool = False) -> Measured: ...


@dataclass(frozen=True)
class Strip(Weighed):
    """Consecutive specimens, ready to be measured."""

    start: int
    features: Any
    state: Any = None  # the reducer's data for these specimens, such as labels; never changed in place

    def __len__(self) -> int:
        return len(self.features)

    @property
    def specimens(self) -> slice:
        return slice(self.start, self.start + len(self))


@dataclass
class Tile:
    """The distances from `rows` to `columns`, computed on first use.

    So a reducer can skip a tile. It must not change `distances`, which the transposed tile shares.
    """

    metric: Measure
    rows: Strip
    columns: Strip
    transpose_of: "Tile | None" = None
    # Not a cached_property, which in Python 3.11 has one lock for all tiles, so that threads would take turns.
    _measured: Measured | None = field(default=None, init=False)

    @property
    def diagonal(self) -> bool:
        """Whether this is a strip against itself."""
        return self.rows is self.columns

    @property
    def measured(self) -> Measured:
        self._measured = self._measured or self._measure()
        return self._measured

    def _measure(self) -> Measured:
        if self.transpose_of:
            distances, flags = self.transpose_of.measured
            return distances.T, None if flags is None else flags.T
        distances, flags = self.metric.tile(self.rows.features, self.columns.features, upper=self.diagonal)
        if self.diagonal:
            mirror_upper(distances)
            flags = None if flags is None else np.triu(flags, 1) | np.triu(flags, 1).T
        return distances, flags

    @property
    def distances(self) -> Array:
        """NaN where either specimen is incomplete. A transposed tile's are in Fortran order."""
        return self.measured[0]

    @property
    def flagged(self) -> int:
        """The pairs that the metric flagged, if the tile was measured."""
        flags = self._measured and self._measured[1]
        return 0 if flags is None else int(np.sum(flags)) // (2 if self.diagonal else 1)

    def transposed(self) -> "Tile":
        return Tile(self.metric, self.columns, self.rows, self)


@dataclass(frozen=True)
class Strips:
    """A whole cohort of `count` specimens, in strips of `side`."""

    blocks: Blocks[Strip]
    count: int
    side: int
    size: int  # bytes, roughly


def pair_seconds(metric: Measure) -> float:
    """Roughly what one of the metric's pairs costs."""
    slower = metric.unequal_cost if isinstance(metric, Metric) and metric.setting.unequal else 1.0
    return slower * metric.pair_seconds(*metric.setting.mean_shape.shape)


def is_costly(metric: Measure) -> bool:
    """Whether measuring a pair takes much longer than storing it or looking it up."""
    return metric.pair_seconds(*metric.setting.mean_shape.shape) > _COSTLY_SECONDS


def affordable_side(metric: type[Metric[Any]], landmarks: int, dim: int, most: float) -> int:
    """A power of two up to `most`; smaller for a costly metric."""
    return 1 << int(
        math.log2(max(min(most, math.sqrt(_TILE_SECONDS / metric.pair_seconds(landmarks, dim))), 1))
    )


def tile_side(metric: type[Metric[Any]], landmarks: int, dim: int, most: int) -> int:
    """Likewise, and smaller still for large shapes."""
    return affordable_side(metric, landmarks, dim, min(most, _STRIP_VALUES / landmarks / dim))


def strips(
    cohort: xr.Dataset, metric: Metric[Any], most: int = SIDE, state: NDArray[Any] | None = None
) -> Strips:
    """An aligned cohort's features in strips of at `most` so many, each with its rows of `state`."""
    count = cohort.sizes["specimen"]
    side = tile_side(type(metric), cohort.sizes["landmark"], cohort.sizes["axis"], most)
    extras = [
        (start, None if state is None else state[start : start + side]) for start in range(0, count, side)
    ]
    blocks = shape_blocks(cohort, side).zip(Blocks.holding(extras)).map(_strip, metric)
    return Strips(blocks, count, side, bytes_of(cohort))


def _strip(block: tuple[Shapes, tuple[int, Any]], metric: Metric[Any]) -> Strip:
    shapes, (start, state) = block
    return Strip(start, metric.features(shapes), state)


def tiles_along(metric: Metric[Any], few: Any, block: Any) -> Iterator[Tile]:
    """Inside a task: the tiles from the features of a `few` shapes to successive parts of a block's."""
    rows, step = Strip(0, few), max(_CACHED_PAIRS // len(few) // 256, 1) * 256
    for start in range(0, len(block), step):
        yield Tile(metric, rows, Strip(start, block.take(slice(start, start + step))))
