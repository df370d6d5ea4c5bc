"""The arithmetic of partial least squares: the blocks' products, their singular vectors, and the permutations."""

from dataclasses import dataclass
from itertools import chain
from operator import add
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column, gathered
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.stats.permutations import Permutations
from infoshape_dask.stats.principal_axes import principal_axes

Both = tuple[Array, Array]

_MOST_AXES = 1000  # of a block
_MOST_TESTED_AXES = 60
_FEWEST_LANDMARKS = 3  # that have a shape
_BATCH_VALUES = 1 << 20
_NEGLIGIBLE = 1e-10  # of the first singular value


@dataclass(frozen=True)
class Halves:
    """The two blocks, on a sample's principal axes: however many the landmarks, their products are small."""

    first: NDArray[np.bool_]  # the landmarks of the first block
    origin: Array  # (K, d)
    axes: Both

    @classmethod
    def of(cls, first: NDArray[np.bool_], sample: Array, columns: Array) -> Self:
        origin = sample.mean(axis=0)
        one, other = (
            principal_axes(part - part.mean(axis=0), _MOST_AXES) for part in _split(first, sample, columns)
        )
        return cls(first, origin, (one, other))

    def split(self, coordinates: Array, columns: Array) -> Both:
        """The second block is the `columns`, or the other landmarks if there are none."""
        one, other = _split(self.first, coordinates - self.origin, columns)
        return one @ self.axes[0].T, other @ self.axes[1].T


def _split(first: NDArray[np.bool_], shapes: Array, columns: Array) -> Both:
    one, other = (
        shapes[:, some].reshape(len(shapes), some.sum() * shapes.shape[2]) for some in (first, ~first)
    )
    return one, columns if columns.shape[1] else other


@dataclass(frozen=True)
class Covariation:
    """The leading components."""

    halves: Halves
    centres: Both
    weights: Both  # (components, axes)
    covariances: Array
    shares: Array
    correlations: Array

    @classmethod
    def of(cls, halves: Halves, shapes: xr.Dataset, columns: Column, kept: Column, most: int) -> Self:
        """Those of the `kept` rows."""
        blocks = _with_columns(shapes, columns).zip(Blocks.of(kept, rows_of(shapes)))
        sums = blocks.map(_products, halves).fold(add, "measuring covariances")
        count, centre, cut = sums[0, 0], sums[0, 1:] / sums[0, 0], len(halves.axes[0])
        covariance = (sums[1:, 1:] - count * np.outer(centre, centre)) / (count - 1)
        left, values, right = np.linalg.svd(covariance[:cut, cut:], full_matrices=False)
        variances = covariance[:cut, :cut], covariance[cut:, cut:]
        if min(map(np.trace, variances)) <= _NEGLIGIBLE**2 * np.square(halves.origin).sum():
            raise InfoshapeError("one of the blocks does not vary")
        some = slice(min(most, np.count_nonzero(values > _NEGLIGIBLE * values[0])))
        # A fixed sign, so that plots do not flip between runs.
        second = right[some] @ halves.axes[1]
        signs = np.sign(np.take_along_axis(second, np.abs(second).argmax(axis=1, keepdims=True), 1))
        weights = left.T[some] * signs, right[some] * signs
        shares = np.square(values[some]) / np.square(values).sum()
        return cls(
            halves,
            (centre[:cut], centre[cut:]),
            weights,
            values[some],
            shares,
            _correlations(values[some], weights, variances),
        )

    @property
    def loadings(self) -> Both:
        return self.weights[0] @ self.halves.axes[0], self.weights[1] @ self.halves.axes[1]

    def on_landmarks(self, both: Both, paired: bool) -> Array:
        """Rows of values for each block as changes of shape. The second block counts if it is `paired` landmarks."""
        changes = np.zeros((len(both[0]), *self.halves.origin.shape))
        for some, part in list(zip((self.halves.first, ~self.halves.first), both, strict=True))[: 1 + paired]:
            changes[:, some] = part.reshape(len(part), -1, changes.shape[2])
        return changes

    def scores(self, cohort: xr.Dataset, columns: Column) -> Column:
        """Of every specimen: (specimens, blocks, components)."""
        return gathered(
            _with_columns(cohort, columns).map(self._scores), rows_of(cohort), len(columns), "scoring"
        )

    def _scores(self, block: tuple[Any, ...]) -> Array:
        parts = zip(self.halves.split(*block), self.centres, self.weights, strict=True)
        return np.stack([(part - centre) @ weights.T for part, centre, weights in parts], axis=1)


def _with_columns(shapes: xr.Dataset, columns: Column) -> Blocks[tuple[Any, ...]]:
    blocks = coordinate_blocks(shapes)
    return blocks.zip(Blocks.of(columns, rows_of(shapes)) if columns.shape[1] else blocks.map(_no_columns))


def _no_columns(coordinates: Array) -> Array:
    return np.empty((len(coordinates), 0))


def _products(block: tuple[Any, ...], halves: Halves) -> Array:
    """The products among a constant and both blocks."""
    (coordinates, columns), kept = block
    table = np.column_stack([np.ones(kept.sum()), *halves.split(coordinates[kept], columns[kept])])
    return np.asarray(table.T @ table)


def _correlations(covariances: Array, weights: Both, variances: Both) -> Array:
    one, other = (
        (each @ variance * each).sum(axis=1) for each, variance in zip(weights, variances, strict=True)
    )
    return np.asarray(covariances / np.sqrt(one * other))


def superimposed_apart(shapes: Array, first: NDArray[np.bool_]) -> Both | None:
    """Each block's own shapes, unless one has none. In one superimposition even independent blocks are correlated."""
    if min(first.sum(), (~first).sum()) < _FEWEST_LANDMARKS:
        return None
    parts = []
    for part in (shapes[:, first], shapes[:, ~first]):
        fit = superimposition.fit(part, superimposition.unit(part.mean(axis=0)))
        placed = superimposition.place(part, fit.centroid, fit.rotation / fit.size[:, None, None])
        parts.append(np.nan_to_num(placed).reshape(len(part), -1))
    return parts[0], parts[1]


def correlations(one: Array, other: Array, permutations: Permutations) -> Array:
    """The first component's correlation: as observed, and then with the rows of one block permuted."""
    centred = (part - part.mean(axis=0) for part in (one, other))
    wide, narrow = sorted(
        (part @ principal_axes(part, _MOST_TESTED_AXES).T for part in centred), key=np.size, reverse=True
    )
    rows, step, found = np.arange(len(wide)), max(_BATCH_VALUES // narrow.size, 1), []
    batches = (
        permutations[start : start + step].of_rows(rows) for start in range(0, len(permutations), step)
    )
    variances = wide.T @ wide, narrow.T @ narrow
    for places in chain([rows[None]], batches):
        left, values, right = np.linalg.svd(wide.T @ narrow.take(places, axis=0), full_matrices=False)
        found.append(_correlations(values[:, 0], (left[..., 0], right[:, 0]), variances))
    return np.concatenate(found)
