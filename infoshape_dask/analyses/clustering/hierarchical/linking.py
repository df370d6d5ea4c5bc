"""Exact linkage within a given memory: rounds of sweeps merge clusters until the matrix of the rest fits."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask.analyses.clustering.hierarchical.between import Between, Clusters
from infoshape_dask.analyses.distances.nearest import Found, search
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.shape_blocks import shape_blocks
from infoshape_dask.engine.small_matrix import square_matrix
from infoshape_dask.engine.tiles import strips
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.agglomeration import Forest, Linkage, agglomerate
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Metric, Shapes

_ROUNDING = 1 + 1e-12  # a cost and a wall that tie may be sums in different orders


def fits(specimens: int, memory: int) -> bool:
    """Whether the matrix between all specimens may be held."""
    return 4 * specimens**2 <= memory


@dataclass(frozen=True)
class Linker:
    """Links an aligned cohort of complete specimens."""

    cohort: xr.Dataset
    metric: Metric[Any]
    linkage: Linkage
    memory: int

    def link(self) -> tuple[Forest, int]:
        """All merges, and the number of pairs that the metric flagged."""
        count, checkpoint = self.cohort.sizes["specimen"], checkpoints.Checkpoint("linkage")
        forest, flagged, rounds = Forest(count), 0, 0
        if saved := checkpoint.load():
            forest = Forest(count, saved["pairs"], saved["costs"])
            flagged, rounds = int(saved["flagged"]), int(saved["rounds"])
        while len(forest.costs) < count - 1:
            before, rounds = len(forest.costs), rounds + 1
            if fits(count, self.memory):
                forest, seen = self._in_memory(Forest(count))
            else:
                step = self._spanning_round if self.linkage == "single" else self._reciprocal_round
                with checkpoints.scope(f"{self.memory} bytes"):  # a rerun may have more or less
                    forest, seen = step(forest, f"linkage round {rounds}")
            if len(forest.costs) == before:
                raise InfoshapeError("the distances are too large for float32: scale the coordinates")
            flagged = seen if rounds == 1 else flagged  # later rounds meet the same pairs again
            checkpoint.save(
                {"pairs": forest.pairs, "costs": forest.costs, "flagged": flagged, "rounds": rounds}
            )
        return forest, flagged

    def _in_memory(self, forest: Forest) -> tuple[Forest, int]:
        matrix, flagged = square_matrix(strips(self.cohort, self.metric), self.metric, "distances")
        sizes, walls = np.ones(forest.count), np.full(forest.count, np.inf)
        return forest.grown(*agglomerate(matrix, self.linkage, sizes, walls)), flagged

    def _spanning_round(self, forest: Forest, stage: str) -> tuple[Forest, int]:
        """Borůvka's: every cluster takes its shortest edge, which at least halves their number."""
        root = forest.roots()
        found = search(strips(self.cohort, self.metric, state=root), None, self.metric, 1, stage)
        order = np.lexsort((found.distance[:, 0], root))
        ends = order[np.unique(root[order], return_index=True)[1]]
        ends = ends[found.column[ends, 0] >= 0]
        return forest.grown(
            np.column_stack([ends, found.column[ends]]), found.distance[ends, 0]
        ), found.flagged

    def _reciprocal_round(self, forest: Forest, stage: str) -> tuple[Forest, int]:
        """Two clusters that are each other's nearest stay so whatever else merges, so all such pairs merge."""
        clusters = Clusters.of(forest)
        if len(forest.costs) and len(clusters) <= self._room:
            return self._through_matrix(forest, clusters, np.ones(len(clusters), bool), stage), 0
        found = self._nearest(clusters, stage)
        nearest, costs, numbers = found.column[:, 0], found.distance[:, 0], np.arange(len(clusters))
        mutual = np.flatnonzero((nearest[nearest] == numbers) & (numbers < nearest))
        forest = forest.grown(clusters.roots[np.column_stack([mutual, nearest[mutual]])], costs[mutual])
        # Where clusters chain, or are copies, few are mutual. So those next to merge are also linked in memory.
        rank = np.empty(forest.count, np.int64)
        rank[clusters.roots[np.lexsort((np.minimum(numbers, nearest), costs))]] = numbers
        clusters = Clusters.of(forest)
        chosen = np.argsort(np.argsort(rank[clusters.roots])) < self._room
        return self._through_matrix(forest, clusters, chosen, stage), found.flagged

    def _nearest(self, clusters: Clusters, stage: str) -> Found:
        if len(clusters) < len(clusters.members):
            return search(self._between.strips(self._shapes, clusters), None, self._between, 1, stage)
        found = search(strips(self.cohort, self.metric), None, self.metric, 1, stage)
        return found._replace(distance=found.distance.astype(float) ** (2 if self.linkage == "ward" else 1))

    def _through_matrix(self, forest: Forest, clusters: Clusters, chosen: Any, stage: str) -> Forest:
        """Every merge among the `chosen` clusters that the others cannot forestall."""
        inside = clusters.where(chosen)
        rows, walls = self._between.strips(self._shapes, inside), np.full(len(inside), np.inf)
        if not chosen.all():
            columns = self._between.strips(self._shapes, clusters.where(~chosen))
            walls = search(rows, columns, self._between, 1, f"{stage} (walls)").distance[:, 0] * _ROUNDING
        matrix, _ = square_matrix(rows, self._between, f"{stage} (matrix)")
        pairs, costs = agglomerate(matrix, self.linkage, inside.sizes.astype(float), walls)
        return forest.grown(inside.roots[pairs], costs)

    @property
    def _room(self) -> int:
        """The most clusters whose costs fit."""
        return math.isqrt(self.memory // 8)

    @property
    def _between(self) -> Between:
        return Between(self.metric, self.linkage)

    @cached_property
    def _shapes(self) -> Shapes:
        """On the driver, which deals them out anew in each round."""
        return Shapes.joined(list(shape_blocks(self.cohort)))


def linkage_matrix(forest: Forest, linkage: Linkage) -> Array:
    """A whole forest as SciPy has it: each merge's two nodes, its height and its number of leaves."""
    nodes = forest.nodes(np.ones(forest.count))
    heights = np.sqrt(forest.costs) if linkage == "ward" else forest.costs
    return np.column_stack([nodes[:, :2], heights, nodes[:, 2:].sum(axis=1)])
