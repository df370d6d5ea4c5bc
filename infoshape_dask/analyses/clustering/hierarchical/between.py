"""The costs between clusters, reduced from the tiles between their members."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.tiles import Strip, Strips, tile_side
from infoshape_dask.geometry.agglomeration import Forest, Indices, Linkage
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only
from infoshape_dask.geometry.metrics.base import Metric, Setting, Shapes

_SIDE = 512


@dataclass(frozen=True)
class Clusters:
    """Some of a forest's clusters."""

    roots: Indices  # the leaf that stands for each
    sizes: Indices
    spreads: Array  # for Ward: the mean squared distance from the centroid, were the distances Euclidean
    members: Indices  # their leaves, cluster after cluster

    @staticmethod
    def of(forest: Forest) -> "Clusters":
        """All of them, largest first."""
        root = forest.roots()
        sizes = np.bincount(root, minlength=forest.count)
        roots = np.argsort(-sizes, kind="stable")[: forest.count - len(forest.costs)]
        squares = np.bincount(root[forest.pairs[:, 0]], forest.costs / 2, forest.count)
        return Clusters(roots, sizes[roots], squares[roots] / sizes[roots], np.lexsort((root, -sizes[root])))

    def __len__(self) -> int:
        return len(self.roots)

    def where(self, chosen: Any) -> "Clusters":
        members = self.members[np.repeat(chosen, self.sizes)]
        return Clusters(self.roots[chosen], self.sizes[chosen], self.spreads[chosen], members)


@dataclass(frozen=True)
class _Members:
    """A strip of whole clusters. It has several parts only if it is one cluster, too large for a tile."""

    parts: list[tuple[Any, Indices]]  # features, and each specimen's cluster in the strip
    sizes: Array
    spreads: Array

    def __len__(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True)
class Between:
    """Average, complete or Ward linkage as a measure whose rows and columns are clusters."""

    metric: Metric[Any]
    linkage: Linkage

    @property
    def setting(self) -> Setting:
        return replace(self.metric.setting, dtype=np.dtype(np.float64))

    def pair_seconds(self, landmarks: int, dim: int) -> float:
        return self.metric.pair_seconds(landmarks, dim)

    def strips(self, shapes: Shapes, clusters: Clusters) -> Strips:
        """The `clusters` of these `shapes`, in strips of about a tile's side in specimens."""
        _, landmarks, dim = shapes.coordinates.shape
        side = tile_side(type(self.metric), landmarks, dim, _SIDE)
        edges = np.append(0, clusters.sizes.cumsum())
        blocks, start = [], 0
        while start < len(clusters):
            stop = max(int(edges.searchsorted(edges[start] + side, "right")) - 1, start + 1)
            members = shapes.take(clusters.members[edges[start] : edges[stop]])
            blocks.append((start, members, clusters.sizes[start:stop], clusters.spreads[start:stop]))
            start = stop
        size = len(clusters.members) * landmarks * dim * 8
        return Strips(Blocks.holding(blocks).map(self._strip, side), len(clusters), side, size)

    def _strip(self, block: tuple[int, Shapes, Indices, Array], side: int) -> Strip:
        start, shapes, sizes, spreads = block
        labels = np.repeat(np.arange(len(sizes)), sizes)
        cuts = [slice(first, first + side) for first in range(0, len(labels), side)]
        parts = [(self.metric.features(shapes.take(cut)), labels[cut]) for cut in cuts]
        return Strip(start, _Members(parts, sizes.astype(float), spreads))

    def tile(self, rows: _Members, columns: _Members, upper: bool = False) -> tuple[Array, None]:
        costs = np.zeros((len(rows), len(columns)))
        if upper and len(rows) == 1:
            return costs, None
        gather, finish = _kernels(*_REDUCTIONS[self.linkage])
        for (down, row_labels), (across, column_labels) in product(rows.parts, columns.parts):
            distances, _ = self.metric.tile(down, across)
            gather(distances, read_only(row_labels), read_only(column_labels), costs)
        finish(costs, *map(read_only, (rows.sizes, rows.spreads, columns.sizes, columns.spreads)))
        return costs, None


@inline
def _sum(total: float, value: float) -> float:
    return total + value


@inline
def _greatest(total: float, value: float) -> float:
    return max(total, value)


@inline
def _plain(distance: float) -> float:
    return distance


@inline
def _squared(distance: float) -> float:
    return distance * distance


@inline
def _as_it_is(total: float, a: float, b: float, spreads: float) -> float:
    return total


@inline
def _mean(total: float, a: float, b: float, spreads: float) -> float:
    return total / (a * b)


@inline
def _increase(total: float, a: float, b: float, spreads: float) -> float:
    """What Lance and Williams's updates for Ward come to, whether or not the distances are Euclidean."""
    return max(2 * (total - a * b * spreads) / (a + b), 0.0)


# What a distance counts as, how these combine, and the cost from their total.
_REDUCTIONS = {
    "average": (_plain, _sum, _mean),
    "complete": (_plain, _greatest, _as_it_is),
    "ward": (_squared, _sum, _increase),
}


@cache
def _kernels(
    term: Callable[..., float], combine: Callable[..., float], cost: Callable[..., float]
) -> tuple[Callable[..., None], Callable[..., None]]:
    @kernel
    def gather(distances: Array, down: Indices, across: Indices, totals: Array) -> None:
        height, width = distances.shape
        alone, pending = width == totals.shape[1], np.zeros(width)  # `alone`: each column is a cluster
        for row in range(height):
            out = totals[down[row]]
            into = out if alone else pending
            for column in range(width):
                into[column] = combine(into[column], term(np.float64(distances[row, column])))
            if not alone and (row + 1 == height or down[row + 1] != down[row]):
                for column in range(width):
                    cluster = np.uintp(across[column])
                    out[cluster], pending[column] = combine(out[cluster], pending[column]), 0.0

    @kernel
    def finish(totals: Array, sizes: Array, spreads: Array, other_sizes: Array, other_spreads: Array) -> None:
        for row in range(len(sizes)):
            size, spread = sizes[row], spreads[row]
            for column in range(len(other_sizes)):
                totals[row, column] = cost(
                    totals[row, column], size, other_sizes[column], spread + other_spreads[column]
                )

    return gather, finish
