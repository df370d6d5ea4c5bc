"""Sums over the members of each cluster, in float64 and in row order."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel, read_only
from infoshape_dask.geometry.simd import prefetch

Labels = NDArray[np.int32]

# Rows that move lie far apart, so the start of each is fetched a few rows ahead.
_AHEAD, _FETCHED = 6, 256


class Moves(NamedTuple):
    """Some rows' clusters. A negative label is no cluster."""

    before: Labels
    after: Labels
    counted: NDArray[np.bool_]  # the rows that are in the sums


def tally(
    values: Array, origin: Array, labels: NDArray[np.integer[Any]], clusters: int, products: bool
) -> tuple[NDArray[np.int64], Array, Array]:
    """Each cluster's count, sum and (if wanted) sum of outer products, of `values` (n, K, d) less `origin` (K, d)."""
    moves = Moves(np.full(len(labels), -1, np.int32), labels.astype(np.int32), np.ones(len(labels), bool))
    return change(values, origin, moves, clusters, products)[:3]


def change(
    values: Array, origin: Array, moves: Moves, clusters: int, products: bool
) -> tuple[NDArray[np.int64], Array, Array, int]:
    """How the `tally` changes, and how many rows move. Only those are read, so a late iteration pays for few."""
    landmarks, dim = origin.shape
    counts, sums = np.zeros(clusters, np.int64), np.zeros((clusters, landmarks, dim))
    squares = np.zeros((clusters * products, landmarks, dim, dim))
    given = read_only(values), read_only(origin, np.float64), *map(read_only, moves)
    return counts, sums, squares, _mover(dim)(*given, counts, sums, squares)


@cache
def _mover(dim: int) -> Callable[..., int]:
    @kernel
    def move(
        x: Array,
        origin: Array,
        before: Labels,
        after: Labels,
        counted: NDArray[np.bool_],
        counts: NDArray[Any],
        sums: Array,
        squares: Array,
    ) -> int:
        rows, totals = x.reshape(len(x), origin.size), sums.reshape(len(sums), origin.size)
        centre, movers, count, moved = origin.ravel(), np.empty(len(x), np.uintp), np.uintp(0), 0
        for row in range(len(x)):
            movers[count] = row
            count += np.uintp((before[row] != after[row]) & counted[row])
            moved += before[row] != after[row]
        for place in range(np.intp(count)):
            i, ahead = movers[place], np.intp(movers[min(place + _AHEAD, int(np.intp(count)) - 1)])
            for first in range(0, min(len(centre) + 7, _FETCHED), 8):
                prefetch(rows, ahead * len(centre) + first)
            for label, sign in ((before[i], -1), (after[i], 1)):
                if label < 0:
                    continue
                cluster = np.uintp(label)
                counts[cluster] += sign
                for j in range(len(centre)):
                    totals[cluster, j] += sign * (rows[i, j] - centre[j])
                for k in range(len(origin) if len(squares) else 0):
                    for a in range(dim):
                        offset = sign * (x[i, k, a] - origin[k, a])
                        for b in range(dim):
                            squares[cluster, k, a, b] += offset * (x[i, k, b] - origin[k, b])
        return moved

    return move
