"""Features with each shape's together, from which any 32 shapes are turned into a panel at little cost."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array, Weighed
from infoshape_dask.geometry.compiling import allocating, inline, kernel, read_only
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.metrics.panels import PanelMetric, Panels, aligned_empty
from infoshape_dask.geometry.simd import (
    WIDTH,
    WINDOW,
    transpose,
)

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class RowMajor(Weighed):
    """A row of features for each of `count` shapes. Rows and their number are padded to whole vectors."""

    values: Array
    count: int

    @classmethod
    def of(cls, panels: Panels) -> Self:
        values = _rows_for(len(panels), panels.values.shape[1] * panels.values.shape[2], panels.values.dtype)
        _unpack(read_only(panels.values), values)
        return cls(values, len(panels))

    @classmethod
    def under(cls, metric: PanelMetric, shapes: Shapes) -> Self:
        """The metric's features of some shapes. The padding is never used in arithmetic, and is left unset."""
        if metric.setting.unequal:
            return cls.of(metric.features(shapes))
        values = _rows_for(len(shapes), metric.setting.mean_shape.size, metric.dtype)
        metric.pack(shapes, values)
        return cls(values, len(shapes))

    def __len__(self) -> int:
        return self.count


def _rows_for(count: int, size: int, dtype: np.dtype[Any]) -> Array:
    return aligned_empty((-(-count // WIDTH) * WIDTH, -(-size // WINDOW) * WINDOW), dtype)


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


@allocating
def scratch(size: int) -> Array:
    """Inside a kernel: `size` numbers that begin on a cache line."""
    memory = np.zeros(size + WINDOW, np.float32)
    skip = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[skip : skip + size]
