"""Sums over the members of each cluster, in float64 and in row order."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel, read_only
from infoshape_dask.geometry.simd import prefetch

Labels = NDArray[np.int32]

# Rows that move lie far apart, so the start of each is fetched a few rows ahead.
_AHEAD, _FETCHED = 6, 256


def tally(
    values: Array, origin: Array, before: Labels | None, after: Labels, clusters: int, products: bool
) -> tuple[NDArray[np.int64], Array, Array]:
    """How each cluster's count, sum and (if wanted) sum of outer products change as rows move between clusters.

    `values` (n, K, d) count as offsets from `origin` (K, d). A negative label is no cluster, and with no `before`
    every row comes from none. Only the rows that move are read, so a late K-means iteration pays for few.
    """
    landmarks, dim = origin.shape
    counts, sums = np.zeros(clusters, np.int64), np.zeros((clusters, landmarks, dim))
    squares = np.zeros((clusters * products, landmarks, dim, dim))
    before = np.full(len(after), -1, np.int32) if before is None else before
    labels = read_only(before, np.int32), read_only(after, np.int32)
    _mover(dim)(read_only(values), read_only(origin, np.float64), *labels, counts, sums, squares)
    return counts, sums, squares


@cache
def _mover(dim: int) -> Callable[..., None]:
    @kernel
    def move(
        x: Array,
        origin: Array,
        before: Labels,
        after: Labels,
        counts: NDArray[Any],
        sums: Array,
        squares: Array,
    ) -> None:
        rows, centre, totals = (
            x.reshape(len(x), origin.size),
            origin.ravel(),
            sums.reshape(len(sums), origin.size),
        )
        movers, count = np.empty(len(x), np.uintp), np.uintp(0)
        for row in range(len(x)):
            movers[count] = row
            count += np.uintp(before[row] != after[row])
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

    return move
