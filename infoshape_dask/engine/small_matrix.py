"""A distance matrix that is small enough for the driver's memory."""

from typing import Any

import numpy as np

from infoshape_dask.engine import progress
from infoshape_dask.engine.checkpoints import Checkpoint
from infoshape_dask.engine.scheduling import active_client
from infoshape_dask.engine.tiles import Measure, Strip, Strips, Tile, is_costly
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.transposition import row_major

# Where a tile belongs, and its distances.
Piece = tuple[slice, slice, Array]


def square_matrix(strips: Strips, metric: Measure, stage: str) -> tuple[Array, int]:
    """The distances within a cohort, and the number of pairs that the metric flagged."""
    costly = is_costly(metric)
    checkpoint = Checkpoint(stage if costly else None)
    state: dict[str, Any] = checkpoint.load() or {
        "matrix": np.zeros((strips.count, strips.count), metric.setting.dtype),
        "done": 0,
        "flagged": 0,
    }
    matrix, done = state["matrix"], int(state["done"])
    down, across = np.triu_indices(len(strips.blocks))
    blocks = strips.blocks.cache(strips.size)
    pairs = blocks.select(down[done:]).zip(blocks.select(across[done:]))
    # Threads write their own tiles. Workers send theirs, so their tasks are kept small.
    remote = active_client() is not None
    pairs = pairs.singly() if remote or costly else pairs
    pieces = pairs.map(_measure, metric, None if remote else matrix)
    for piece, flagged in progress.track(pieces, stage, len(down), done):
        if piece:
            _place(piece, matrix)
        state.update(done=state["done"] + 1, flagged=state["flagged"] + flagged)
        checkpoint.offer(lambda: state)
    return matrix, int(state["flagged"])


def _measure(pair: tuple[Strip, Strip], metric: Measure, matrix: Array | None) -> tuple[Piece | None, int]:
    rows, columns = pair
    tile = Tile(metric, rows, rows if rows.start == columns.start else columns)
    piece = rows.specimens, columns.specimens, tile.distances
    if matrix is None:
        return piece, tile.flagged
    _place(piece, matrix)
    return None, tile.flagged


def _place(piece: Piece, matrix: Array) -> None:
    rows, columns, distances = piece
    matrix[rows, columns] = distances
    matrix[columns, rows] = row_major(distances.T)
