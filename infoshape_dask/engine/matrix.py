"""The whole distance matrix: as a lazy array, or written to Zarr by the tasks that compute it."""

import uuid
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import GraphNode, Task, TaskRef
from numpy.typing import NDArray

from infoshape_dask.engine.sweep import Accumulator, Partial, accumulate
from infoshape_dask.engine.tiles import Measure, Strip, Strips, Tile
from infoshape_dask.engine.wide_tiles import Piecewise, widened
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.geometry.transposition import row_major
from infoshape_dask.io.chunks import ChunkedArray
from infoshape_dask.io.lazy import lazy_array
from infoshape_dask.io.location import Location

DIMS = ("specimen", "other")
_MOST_LAZY_TILES = 300_000  # a million specimens against themselves, and a little more


def layers(metric: Metric[Any]) -> dict[str, np.dtype[Any]]:
    """The matrices that a metric gives, in the order of `Tile.measured`."""
    return {"distance": metric.setting.dtype} | ({metric.flag: np.dtype(bool)} if metric.flag else {})


def lazy_matrix(rows: Strips, columns: Strips | None, metric: Metric[Any]) -> dict[str, da.Array]:
    """Within one cohort, a tile below the diagonal is the transpose of the one above it."""
    others = columns or rows
    grid = len(rows.blocks), len(others.blocks)
    if grid[0] * grid[1] > _MOST_LAZY_TILES:
        raise InfoshapeError(
            f"a lazy matrix of {rows.count:,} by {others.count:,} has too many tiles: give store=, "
            "compare a subset with the cohort, or use neighbors"
        )
    name = uuid.uuid4().hex
    row, column, tile = f"rows-{name}", f"{'columns' if columns else 'rows'}-{name}", f"tile-{name}"
    graph = {**rows.blocks.graph, **others.blocks.graph}
    for prefix, source in {row: rows, column: others}.items():
        for index in range(len(source.blocks)):
            graph[prefix, index] = source.blocks.node(index).substitute({}, key=(prefix, index))
    sources = []
    for i, j in np.ndindex(grid):
        mirrored = columns is None and i > j
        sources.append((TaskRef((tile, j, i) if mirrored else (tile, i, j)), mirrored))
        if not mirrored:
            graph[tile, i, j] = Task((tile, i, j), _measure, metric, TaskRef((row, i)), TaskRef((column, j)))

    chunks, shape = (rows.side, others.side), (rows.count, others.count)
    return {
        name: lazy_array(partial(_node, sources, layer), graph, chunks, shape, dtype)
        for layer, (name, dtype) in enumerate(layers(metric).items())
    }


def _node(sources: list[tuple[TaskRef, bool]], layer: int, number: int) -> GraphNode:
    source, mirrored = sources[number]
    return Task(None, _layer, source, layer, mirrored)


def _measure(metric: Metric[Any], rows: Strip, columns: Strip) -> tuple[Any, ...]:
    return Tile(metric, rows, columns).measured


def _layer(measured: tuple[NDArray[Any], ...], layer: int, mirrored: bool) -> NDArray[Any]:
    return row_major(measured[layer].T) if mirrored else measured[layer]


@dataclass(frozen=True)
class _Writer(Accumulator):
    """A tile is done when its chunk passes its checksum, so resuming needs no ledger."""

    arrays: tuple[ChunkedArray, ...]
    resuming: bool

    def empty(self, rows: int) -> Partial:
        return ()

    def add(self, partial: Partial, tile: Tile) -> None:
        for layer, array in enumerate(self.arrays):
            index = tile.rows.start // array.chunks[0], tile.columns.start // array.chunks[1]
            if not (self.resuming and array.holds(index)):
                values = tile.measured[layer]
                assert values is not None
                array.write(index, row_major(values))

    def merge(self, first: Partial, second: Partial) -> Partial:
        return ()


def write_matrix(
    rows: Strips, columns: Strips | None, metric: Metric[Any], side: int, group: Location
) -> tuple[str, ...]:
    """Write the chunks, of `side` squared, that `group` still lacks, and commit its arrays. Returns their names."""
    shape = rows.count, (columns or rows).count
    chunks = [min(side, length) for length in shape]
    arrays = [
        ChunkedArray.planned(group / name, DIMS, shape, chunks, kind) for name, kind in layers(metric).items()
    ]
    measure: Measure = metric
    if rows.side < side:
        measure, rows, columns = Piecewise(metric), widened(rows, side), columns and widened(columns, side)
    accumulate(rows, columns, measure, _Writer(tuple(arrays), group.occupied()), "distances", resumable=False)
    for array in arrays:
        array.commit()
    return tuple(layers(metric))
