"""A linear model under any distance (McArdle and Anderson 2001), without storing the matrix.

Minus half the squared distances stand in for the shapes' inner products. Every sum of squares is linear in them, so
one sweep fits the model, and a second takes each tile through all the permutations.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from infoshape_dask.engine.sweep import Accumulator, Partial, accumulate
from infoshape_dask.engine.tiles import Tile, strips
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.stats.cell_sums import aligned_zeros, lanes_for, sandwiches
from infoshape_dask.stats.design import Features
from infoshape_dask.stats.linear_model import Hypothesis, LinearModel, averaging
from infoshape_dask.stats.permutations import Permutations
from infoshape_dask.stats.principal_axes import principal_axes
from infoshape_dask.stats.randomisation import ALL, Fit, gathered
from infoshape_dask.stats.units import Units

_BATCH_BYTES = 4 << 20
# The columns of a strip's state. Vectors over the units follow them.
_UNIT, _GROUP, _WEIGHT, _VECTORS = range(4)


@dataclass
class DistanceFit(Fit):
    """The fit to a cohort's distances."""

    flagged: int  # pairs that the metric does not vouch for
    _cohort: xr.Dataset  # the specimens that are in units
    _metric: Metric[Any]
    _state: Array  # for each of them
    _vectors: (
        Array  # (units, m) orthonormal: the model's basis, and then what centring took from the features
    )
    _products: Array  # (units, m) of the inner products with those
    _coordinates: Array  # (features, basis) turns a direction into weights on the basis

    @classmethod
    def of(cls, cohort: xr.Dataset, units: Units, model: LinearModel, metric: Metric[Any]) -> Self:
        """The fit to an aligned cohort."""
        kept = units.labels >= 0
        own, cohort = units.labels[kept], cohort if kept.all() else cohort.isel(specimen=np.flatnonzero(kept))
        features, sizes = model.design.features.matrix(), group_sizes(model.groups)
        means, roots = (averaging(model.groups) @ features).toarray(), np.sqrt(sizes)[:, None]
        basis = features @ model.basis.T - (means @ model.basis.T)[model.groups]
        # Permutations keep the groups, so taking out the features' group means is as good as taking out all groups.
        means = np.column_stack([means, np.ones(len(roots))]) * roots
        vectors = np.hstack([basis, (principal_axes(means.T, means.shape[1]).T / roots)[model.groups]])
        weights = 1 / group_sizes(own)[own]
        state = np.column_stack([own, model.groups[own], weights, vectors[own]])
        rows = strips(cohort, metric, state=state)
        (sums,), flagged = accumulate(rows, None, metric, _Products(state.shape[1]), "fitting the model")
        sums = averaging(own) @ sums
        trace, products = sums[:, _UNIT].sum(), sums[:, _VECTORS:]
        total = np.array([trace - sums[:, _GROUP] @ (1 / sizes[model.groups])])
        whole = float(trace - sums[:, _WEIGHT].mean())
        return cls(
            model, units, total, whole, flagged, cohort, metric, state, vectors, products, features.T @ basis
        )

    def squares(self, directions: Array) -> Array:
        weights, count = directions @ self._coordinates, len(self.model.basis)
        inner = self._vectors[:, :count].T @ self._products[:, :count]
        return np.asarray((weights @ inner * weights).sum(axis=1, keepdims=True))

    def batch(self, hypotheses: Sequence[Hypothesis]) -> int:
        return 1 << 30  # the sweep keeps its own checkpoints

    def permuted_squares(
        self, hypotheses: Sequence[Hypothesis], permutations: Permutations
    ) -> Iterator[tuple[slice, list[Array]]]:
        inner, count, tests = self._vectors.T @ self._products, len(self.model.basis), []
        for each in hypotheses:
            projection, reduced = np.eye(len(inner)), each.reduced @ self._coordinates
            projection[:count, :count] = reduced.T @ reduced
            # Times [vectors, products], this gives the U by which the residuals' inner products are A - UV' - VU'.
            removal = np.vstack([-projection @ inner @ projection / 2, projection])
            tests.append((each, self.directions(each), removal))
        state = np.hstack([self._state, self._products[self._state[:, _UNIT].astype(np.intp)]])
        reducer = _Permuted(self.model.design.features, permutations, tests)
        rows = strips(self._cohort, self._metric, state=state)
        parts = accumulate(rows, None, self._metric, reducer, "permuting")[0]
        yield ALL, [part.sum(axis=0) for part in parts]


@dataclass(frozen=True)
class _Products(Accumulator):
    """Each row's inner products, summed with weights: within its unit, within its group, all, and with each vector."""

    width: int

    def empty(self, rows: int) -> Partial:
        return (np.zeros((rows, self.width)),)

    def add(self, partial: Partial, tile: Tile) -> None:
        rows, columns = tile.rows.state, tile.columns.state
        squares, weights = np.square(tile.distances, dtype=float), -columns[:, _WEIGHT] / 2
        sums = squares @ (np.column_stack([np.ones(len(columns)), columns[:, _VECTORS:]]) * weights[:, None])
        partial[0][:, _WEIGHT:] += sums
        for kind in (_UNIT, _GROUP):
            ours, theirs = rows[:, kind], columns[:, kind]
            if np.ptp(np.append(ours, theirs)) == 0:
                partial[0][:, kind] += sums[:, 0]
            elif np.isin(ours, theirs).any():
                partial[0][:, kind] += (squares * (ours[:, None] == theirs)) @ weights

    def merge(self, first: Partial, second: Partial) -> Partial:
        return (first[0] + second[0],)


@dataclass(frozen=True)
class _Permuted(Accumulator):
    """A strip's share of the permuted sums of squares, for each hypothesis."""

    features: Features
    permutations: Permutations
    tests: list[tuple[Hypothesis, Array, Array]]  # with the directions, and the removal of the reduced model

    def empty(self, rows: int) -> Partial:
        counts = (len(each.tested) if each.separately else 1 for each, _, _ in self.tests)
        return tuple(np.zeros((1, len(self.permutations), count + 1, 1)) for count in counts)

    def meet(self, tile: Tile, down: Partial, across: Partial | None) -> None:
        self.add(down, tile)  # which counts for its transpose too

    def add(self, partial: Partial, tile: Tile) -> None:
        rows, columns, distances = tile.rows.state, tile.columns.state, tile.distances
        down, across = (self.permutations.of_rows(side[:, _UNIT].astype(np.intp)) for side in (rows, columns))
        weights = np.outer(rows[:, _WEIGHT] * (1 if tile.diagonal else 2), columns[:, _WEIGHT])
        padded = aligned_zeros((len(rows), lanes_for(len(columns))), distances.dtype)
        for sums, (hypothesis, directions, removal) in zip(partial, self.tests, strict=True):
            vectors = slice(_VECTORS, _VECTORS + removal.shape[1])
            left = np.hstack([rows[:, _VECTORS:] @ removal, rows[:, vectors]])
            right = np.hstack([columns[:, vectors], columns[:, _VECTORS:] @ removal])
            padded[:, : len(columns)] = (np.square(distances) / -2 - left @ right.T) * weights
            step = max(_BATCH_BYTES // (8 * max(directions.shape) * self.features.width), 1)
            for some in (slice(start, start + step) for start in range(0, len(down), step)):
                products = sandwiches(padded, down[some], across[some], self.features)
                squares = np.einsum("pdf,df->pd", directions @ products, directions)
                sums[0, some] += gathered(hypothesis, squares[..., None])

    def merge(self, first: Partial, second: Partial) -> Partial:
        return tuple(ours + theirs for ours, theirs in zip(first, second, strict=True))
