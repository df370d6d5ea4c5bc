"""A linear model of the aligned coordinates, fitted and randomised block by block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.moments import coordinate_blocks, joined_like
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.cell_sums import add_products, aligned_zeros, lanes_for
from infoshape_dask.stats.design import Features
from infoshape_dask.stats.group_means import GroupMeans
from infoshape_dask.stats.linear_model import Hypothesis, LinearModel, averaging
from infoshape_dask.stats.permutations import Permutations
from infoshape_dask.stats.randomisation import Fit, gathered, precision

_BATCH_BYTES = 8 << 20  # of the sums that one block gives
_MOST_IN_BATCH = 250  # permutations: the work that a killed job can lose
_CACHED_BYTES = 256 << 10  # of the residuals, which stay in the processor's cache for all permutations
_FEWEST_CACHED = 128  # rows


class _Rows(NamedTuple):
    """A block's part of the model."""

    kept: NDArray[np.bool_]  # its specimens that are in units. The rest is given for these alone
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
    def of(cls, cohort: xr.Dataset, units: Labels, model: LinearModel) -> Self:
        """The fit to an aligned cohort, or to the `as_cohort` of any other values."""
        origin, counts = cohort[schema.MEAN_SHAPE.name].values, group_sizes(units)
        parts = np.split(units, range(rows_of(cohort), len(units), rows_of(cohort)))
        rows = Blocks.holding(
            _Rows(part >= 0, own := part[part >= 0], 1 / counts[own], model.design.features.take(own))
            for part in parts
        )
        blocks = coordinate_blocks(cohort).zip(rows).map(_offsets, origin)
        products, (sums,), (squares,) = np.split(
            blocks.map(_moments).fold(add, "fitting the model"), [-2, -1]
        )
        means = None
        if counts.max() > 1:
            means = mean_shapes(cohort, units).reshape(len(counts), -1) - origin.ravel()
            squares = np.einsum("uc,uc->c", means, means)
        if len(model.sizes) == 1:
            means = sums[None] / len(counts)
        elif means is None:
            groups = np.append(model.groups, schema.LEFT_OUT).astype(np.int32)[units]
            means = mean_shapes(cohort, groups).reshape(len(model.sizes), -1) - origin.ravel()
        else:
            means = averaging(model.groups) @ means
        between = (model.means * model.sizes[:, None]).T @ means
        total = (
            (squares - np.einsum("g,gc,gc->c", model.sizes, means, means)).reshape(origin.shape).sum(axis=1)
        )
        whole, mean = (
            squares.sum() - sums @ sums / len(counts),
            origin + sums.reshape(origin.shape) / len(counts),
        )
        return cls(model, units, total, float(whole), mean, products - between, between, blocks)

    @cached_property
    def _shared(self) -> Blocks[Features]:
        """Any block may need any row of the permuted design, so each worker gets it once."""
        return Blocks.holding([self.model.design.features]).cache().select([0] * len(self._blocks))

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
        centre = model.sizes @ model.means / len(model.groups) @ slopes
        blocks = coordinate_blocks(cohort).zip(Blocks.of(self.units, rows), self._shared)
        left = joined_like(cohort[schema.COORDINATES.name].data, blocks.map(_less, slopes, centre), rows)
        return cohort.assign(schema.COORDINATES(left))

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


def as_cohort(values: Array) -> xr.Dataset:
    """Shapes or other values (n, K, d) with as much of a cohort as a fit reads."""
    return xr.Dataset(schema.COORDINATES(values) | schema.MEAN_SHAPE(values.mean(axis=0)))


def mean_shapes(cohort: xr.Dataset, groups: Labels) -> Array:
    """The mean shape of each of the `groups`."""
    plain = cohort.drop_vars(schema.COVARIANCE.name, errors="ignore")
    return GroupMeans.of(plain, groups, int(groups.max()) + 1, False).coordinates


def of_units(cohort: xr.Dataset, units: Labels) -> tuple[xr.Dataset, Labels]:
    """A cohort with one specimen for each of the `units`, and each one's unit or -1. Without replicates, it itself."""
    count = int(units.max()) + 1
    if count == np.count_nonzero(units >= 0):
        return cohort, units
    return as_cohort(mean_shapes(cohort, units)), np.arange(count, dtype=np.int32)


def _offsets(block: tuple[Any, ...], origin: Array) -> tuple[Array, _Rows]:
    coordinates, rows = block
    return (coordinates[rows.kept] - origin).reshape(-1, origin.size), rows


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
    return sums.astype(float)
