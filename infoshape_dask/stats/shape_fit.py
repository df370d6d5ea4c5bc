"""A linear model of the aligned coordinates, fitted and randomised block by block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.moments import coordinate_blocks, joined_like
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.cell_sums import add_products, aligned_zeros, lanes_for
from infoshape_dask.stats.design import Features
from infoshape_dask.stats.group_means import GroupMeans
from infoshape_dask.stats.linear_model import Hypothesis, LinearModel, averaging
from infoshape_dask.stats.permutations import Permutations
from infoshape_dask.stats.randomisation import Fit, gathered, precision
from infoshape_dask.stats.units import Units

_MOST_TURNED = 1 << 24  # coordinates
_BATCH_BYTES = 16 << 20  # of the sums that one block gives
_MOST_IN_BATCH = 250  # permutations: the work that a killed job can lose
_CACHED_BYTES = 256 << 10  # of the residuals, which stay in the processor's cache for all permutations
_FEWEST_CACHED = 128  # rows


class _Rows(NamedTuple):
    """The model's part for those of a block's specimens that are in units."""

    units: Labels
    weights: Array  # in their units' means
    features: Features


@dataclass
class ShapeFit(Fit):
    """The fit to a cohort's coordinates."""

    mean: Array  # (K, d) of the units
    cross: Array  # (features, K d) the products of the centred features with the coordinates
    _between: Array  # what centring took from those
    _blocks: Blocks[tuple[Array, _Rows]]

    @classmethod
    def of(cls, cohort: xr.Dataset, units: Units, model: LinearModel) -> Self:
        """The fit to an aligned cohort, or to the `as_cohort` of any other values."""
        origin, features = cohort[schema.MEAN_SHAPE.name].values, model.design.features
        given = units.labels, units.weights(), units.spread(features.index), units.spread(features.value)
        blocks = coordinate_blocks(cohort).zip(*(Blocks.of(each, rows_of(cohort)) for each in given))
        offsets = blocks.map(_offsets, origin, features.width)
        moments = offsets.map(_moments).fold(add, "fitting the model")
        products, (sums,), (squares,) = np.split(moments, [-2, -1])

        def mean_offsets(groups: Column) -> Array:
            return np.asarray(mean_shapes(cohort, groups) - origin).reshape(-1, origin.size)

        means = mean_offsets(units.labels) if units.are_means else None
        if means is not None:
            squares = np.einsum("uc,uc->c", means, means)
        if len(model.sizes) == 1:
            means = sums[None] / units.count
        else:
            means = (
                mean_offsets(units.spread(model.groups)) if means is None else averaging(model.groups) @ means
            )
        between = (model.means * model.sizes[:, None]).T @ means
        total = (squares - np.einsum("g,gc,gc->c", model.sizes, means, means)).reshape(origin.shape)
        whole = float(squares.sum() - sums @ sums / units.count)
        mean = origin + sums.reshape(origin.shape) / units.count
        return cls(model, units, total.sum(axis=1), whole, mean, products - between, between, offsets)

    @cached_property
    def _shared(self) -> Blocks[Features]:
        """Any block may need any row of the permuted design, so each worker gets it once."""
        features = self.model.design.features
        index, value = (Blocks.of(each, self.model.count) for each in (features.index, features.value))
        return index.zip(value).map(_features, features.width).cache().select([0] * len(self._blocks))

    def changes(self, directions: Array) -> Array:
        """The changes of shape (directions, K, d) that the model's `estimators` give."""
        return np.asarray(directions @ self.cross).reshape(-1, *self.mean.shape)

    def squares(self, directions: Array) -> Array:
        return np.asarray(np.square(self.changes(directions)).sum(axis=2))

    def slopes(self, directions: Array) -> Array:
        """The features' coefficients (features, K d) in the model that some orthonormal `directions` span."""
        return np.asarray(directions.T @ (directions @ self.cross))

    def without(self, cohort: xr.Dataset, directions: Array) -> xr.Dataset:
        """The fitted `cohort`, less the effect of that model."""
        model, slopes, rows = self.model, self.slopes(directions), rows_of(cohort)
        centre = model.sizes @ model.means / model.count @ slopes
        blocks = coordinate_blocks(cohort).zip(Blocks.of(self.units.labels, rows), self._shared)
        left = joined_like(cohort[schema.COORDINATES.name].data, blocks.map(_less, slopes, centre), rows)
        return cohort.assign(schema.COORDINATES(left))

    def unmapped(self) -> "ShapeFit":
        """A fit with the same tests, less those of single landmarks. For few units of many coordinates it is quicker.

        The units are turned into as many dimensions as there are of them, which changes no distance.
        """
        count, width = self.model.count, self.mean.size
        if 2 * count > width or count * width > _MOST_TURNED:
            return self
        means = np.zeros((count, width))
        for offsets, rows in self._blocks:
            np.add.at(means, rows.units, offsets * rows.weights[:, None])
        turned = as_cohort(np.transpose(np.linalg.qr(means.T, mode="r"))[:, None])
        return ShapeFit.of(turned, Units.each(np.ones(count, bool)), self.model)

    def batch(self, hypotheses: Sequence[Hypothesis]) -> int:
        widest = max(len(self.cross) * len(hypotheses), *(len(each.tested) for each in hypotheses))
        return int(np.clip(_BATCH_BYTES // (8 * widest * self.mean.size), 1, _MOST_IN_BATCH))

    def permuted_squares(self, hypotheses: Sequence[Hypothesis], permutations: Permutations) -> list[Array]:
        slopes = np.hstack([self.slopes(each.reduced) for each in hypotheses])
        sums = self._blocks.zip(self._shared).map(_permuted, slopes, permutations).fold(add, "permuting")
        # The blocks left the groups' means in the residuals. Permutations keep the groups, so those add a constant.
        sums = sums[..., : slopes.shape[1]] - (
            np.tile(self._between, len(hypotheses)) - self.model.between @ slopes
        )
        found = []
        for each, part in zip(hypotheses, np.split(sums, len(hypotheses), axis=2), strict=True):
            squares = np.square(self.directions(each) @ part).reshape(len(part), -1, *self.mean.shape)
            found.append(gathered(each, squares @ np.ones(self.mean.shape[1])))
        return found


def as_cohort(values: Column) -> xr.Dataset:
    """Shapes or other values (n, K, d) with as much of a cohort as a fit reads."""
    mean = columns.folded(partial(np.sum, axis=0), add, values) / len(values)
    return xr.Dataset(schema.COORDINATES(values) | schema.MEAN_SHAPE(mean))


def mean_shapes(cohort: xr.Dataset, groups: Column) -> Array:
    """The mean shape of each of the `groups`."""
    plain = cohort.drop_vars(schema.COVARIANCE.name, errors="ignore")
    return GroupMeans.of(plain, groups, int(columns.extent(groups)[1]) + 1, False).coordinates


def of_units(cohort: xr.Dataset, units: Units) -> tuple[xr.Dataset, Units]:
    """A cohort with one specimen for each of the `units`, and its own units. Without replicates, it itself."""
    if not units.are_means:
        return cohort, units
    return as_cohort(mean_shapes(cohort, units.labels)), Units.each(np.ones(units.count, bool))


def _features(block: tuple[Any, ...], width: int) -> Features:
    return Features(block[0], block[1], width)


def _offsets(block: tuple[Any, ...], origin: Array, width: int) -> tuple[Array, _Rows]:
    kept = block[1] >= 0
    coordinates, units, weights, index, value = block if kept.all() else (each[kept] for each in block)
    return (coordinates - origin).reshape(-1, origin.size), _Rows(
        units, weights, Features(index, value, width)
    )


def _less(block: tuple[Any, ...], slopes: Array, centre: Array) -> Array:
    coordinates, units, features = block
    return np.asarray(
        coordinates - (features.take(units).matrix() @ slopes - centre).reshape(coordinates.shape)
    )


def _moments(block: tuple[Array, _Rows]) -> Array:
    """The features' products with the offsets, above the offsets' sums and their squares."""
    offsets, rows = block
    weighted = offsets * rows.weights[:, None]
    return np.vstack(
        [rows.features.matrix().T @ weighted, weighted.sum(axis=0), np.einsum("ic,ic->c", weighted, offsets)]
    )


def _permuted(block: tuple[Any, ...], slopes: Array, permutations: Permutations) -> Array:
    """The permuted features' products with the residuals of several models, whose `slopes` lie side by side."""
    (offsets, rows), features = block
    width, dtype = lanes_for(slopes.shape[1]), precision(len(features.index))
    step = max(_CACHED_BYTES // (np.dtype(dtype).itemsize * width), _FEWEST_CACHED)
    sums = aligned_zeros((len(permutations), features.width, width), dtype)
    padded = aligned_zeros((min(step, len(offsets)), width), dtype)
    for some in (slice(start, start + step) for start in range(0, len(offsets), step)):
        residuals = np.tile(offsets[some], slopes.shape[1] // offsets.shape[1])
        residuals -= rows.features.take(some).matrix() @ slopes
        padded[: len(residuals), : slopes.shape[1]] = residuals * rows.weights[some, None]
        add_products(padded, permutations.of_rows(rows.units[some]), features, sums)
    return sums.astype(float, copy=False)
