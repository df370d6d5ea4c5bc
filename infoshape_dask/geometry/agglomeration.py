"""Merging clusters by the nearest-neighbour chain (Müllner 2011), and the forest of merges that results.

Linkages work with costs: distances, or for Ward their squares.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel
from infoshape_dask.geometry.simd import WIDTH, anywhere, load

Linkage = Literal["ward", "average", "complete", "single"]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Forest:
    """Merges among `count` leaves, cheapest first. A merge names one leaf of each cluster that it joins."""

    count: int
    pairs: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))
    costs: Array = field(default_factory=lambda: np.empty(0))

    def grown(self, pairs: Indices, costs: Array) -> "Forest":
        """With these merges too, less any whose leaves cheaper ones have joined already."""
        pairs, costs = np.concatenate([self.pairs, pairs]), np.concatenate([self.costs, costs])
        order = np.argsort(costs, kind="stable")
        kept = order[_union_find(pairs[order], np.ones(self.count))[0][:, 0] >= 0]
        return Forest(self.count, pairs[kept], costs[kept])

    def roots(self, merges: int | None = None) -> Indices:
        """For each leaf the one that stands for its cluster, after so many merges or all."""
        return _union_find(self.pairs[:merges].copy(), np.ones(self.count))[1]

    def nodes(self, weights: Array) -> Array:
        """For each merge, its two nodes as SciPy numbers them and the leaves' weight under each."""
        return _union_find(self.pairs.copy(), weights)[0]


@kernel
def _union_find(pairs: Indices, weights: Array) -> tuple[Array, Indices]:
    count = len(weights)
    parent, node, weight = np.arange(count), np.arange(count), weights.copy()
    merges = np.empty((len(pairs), 4))
    for step in range(len(pairs)):
        a, b = _root(parent, pairs[step, 0]), _root(parent, pairs[step, 1])
        merges[step, 0] = -1
        if a != b:
            a, b = (a, b) if node[a] < node[b] else (b, a)
            merges[step, 0], merges[step, 1] = node[a], node[b]
            merges[step, 2], merges[step, 3] = weight[a], weight[b]
            parent[a], node[b] = b, count + step
            weight[b] += weight[a]
    for leaf in range(count):
        parent[leaf] = _root(parent, leaf)
    return merges, parent


@inline
def _root(parent: Indices, leaf: int) -> int:
    while parent[leaf] != leaf:
        parent[leaf] = parent[parent[leaf]]
        leaf = parent[leaf]
    return leaf


# Lance and Williams (1967): a cluster of `size` has costs x and y to two others, of sizes a and b, which merge
# at `cost`. The result is never under min(x, y), not even by rounding, or the chain could meet itself.
@inline
def _single(x: float, y: float, a: float, b: float, cost: float, size: float) -> float:
    return min(x, y)


@inline
def _complete(x: float, y: float, a: float, b: float, cost: float, size: float) -> float:
    return max(x, y)


@inline
def _average(x: float, y: float, a: float, b: float, cost: float, size: float) -> float:
    return max((a * x + b * y) * (1 / (a + b)), min(x, y))


@inline
def _ward(x: float, y: float, a: float, b: float, cost: float, size: float) -> float:
    return max(((a + size) * x + (b + size) * y - size * cost) * (1 / (a + b + size)), min(x, y))


_UPDATES = {"single": _single, "complete": _complete, "average": _average, "ward": _ward}


def agglomerate(matrix: Array, linkage: Linkage, sizes: Array, walls: Array) -> tuple[Indices, Array]:
    """The merges (pairs of rows, costs) among clusters of these `sizes`.

    A float32 `matrix` holds distances between specimens. A float64 one holds costs, and is overwritten.
    `walls` are each cluster's least cost to any outside the matrix: no merge is made that one could forestall.
    """
    count, exact = len(matrix), matrix.dtype == np.float64
    # Only the few rows in use at one time are ever touched.
    pool = matrix if exact else np.empty((count, count))
    log = np.empty((count, 3))
    pairs = np.empty((count, 2), np.int64)
    chain = _chain(_UPDATES[linkage])
    made = chain(matrix, pool, exact, linkage == "ward" and not exact, sizes.copy(), walls.copy(), pairs, log)
    return pairs[:made], log[:made, 2]


@inline
def _least(row: Array, best: int, cost: float) -> tuple[int, float]:
    """The first least entry of `row` that is under `cost`, or else `best`."""
    for left in range(0, len(row), WIDTH):
        if left + WIDTH > len(row) or anywhere(cost > load(row, left)):
            for column in range(left, min(left + WIDTH, len(row))):
                if row[column] < cost:
                    best, cost = column, row[column]
    return best, cost


@cache
def _chain(update: Callable[..., float]) -> Callable[..., int]:
    """Writing each merge into a column would miss the cache on every row. A row catches up when it is read."""

    @kernel
    def chain(
        matrix: Array,
        pool: Array,
        in_place: bool,
        square: bool,
        sizes: Array,
        walls: Array,
        pairs: NDArray[Any],
        log: Array,
    ) -> int:
        count = len(matrix)
        slot = np.full(count, -1)  # a row's place in the pool
        seen = np.zeros(count, np.int64)  # the merges that it knows
        free, links, closed = np.arange(count), np.zeros(count, np.int64), np.zeros(count, np.bool_)
        used = made = length = start = 0
        while start < count:
            if length == 0:
                if closed[start]:
                    start += 1
                    continue
                links[0], length = start, 1
            top = links[length - 1]
            if slot[top] < 0:
                slot[top], used = top if in_place else free[used], used + 1
                row, source = pool[slot[top]], matrix[top]
                for column in range(count):
                    value = np.float64(source[column])
                    row[column] = value * value if square else value
                row[top] = np.inf
            row, size = pool[slot[top]], sizes[top]
            for step in range(seen[top], made):
                a, b = np.uintp(pairs[step, 0]), np.uintp(pairs[step, 1])
                row[a] = update(row[a], row[b], log[step, 0], log[step, 1], log[step, 2], size)
                row[b] = np.inf
            seen[top] = made
            previous = links[length - 2] if length > 1 else -1
            best, cost = _least(row, previous, row[previous] if length > 1 else np.inf)
            if best < 0 or closed[best] or cost > walls[top]:
                for link in range(length):
                    closed[links[link]] = True
                length = 0
            elif best != previous:
                links[length], length = best, length + 1
            elif seen[best] < made:  # it catches up, and then finds `top` again
                length -= 1
            else:
                keep, drop = min(top, best), max(top, best)
                row, other, x, y = pool[slot[keep]], pool[slot[drop]], sizes[keep], sizes[drop]
                for column in range(count):
                    row[column] = update(row[column], other[column], x, y, cost, sizes[column])
                row[keep] = row[drop] = np.inf
                walls[keep] = update(walls[keep], walls[drop], x, y, cost, 0.0)
                pairs[made, 0], pairs[made, 1], log[made, 0], log[made, 1], log[made, 2] = (
                    keep,
                    drop,
                    x,
                    y,
                    cost,
                )
                made, used, length = made + 1, used - 1, length - 2
                sizes[keep], seen[keep], closed[drop], free[used] = x + y, made, True, slot[drop]
        return made

    return chain
