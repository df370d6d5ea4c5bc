"""A linear model of the aligned coordinates, fitted and randomised block by block."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.moments import coordinate_blocks, joined_like
from infoshape_dask.engine import summaries
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.cell_sums import add_products, aligned_zeros, lanes_for
from infoshape_dask.stats.design import Features
from infoshape_dask.stats.group_means import GroupMeans
from infoshape_dask.stats.linear_model import Hypothesis, LinearModel
from infoshape_dask.stats.permutations import Permutations
from infoshape_dask.stats.randomisation import ALL, Fit, gathered, precision
from infoshape_dask.stats.units import Units

_MOST_TURNED = 1 << 24  # coordinates
_BATCH_BYTES = 16 << 20  # of the sums that one block gives
_MOST_IN_BATCH = 250  # permutations: the work that a killed job can lose
_STRIP_VALUES = 1 << 12  # residuals of a specimen in one pass
_PIECE_VALUES = 256  # and in one call of the kernel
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
    _blocks: Blocks[tuple[Any, ...]]  # what `_offsets` takes
    _block_rows: int
    _origin: Array

    @classmethod
    def of(cls, cohort: xr.Dataset, units: Units, model: LinearModel) -> Self:
        """The fit to an aligned cohort, or to the `as_cohort` of any other values."""
        origin, features = cohort[schema.MEAN_SHAPE.name].values, model.design.features
        given = units.labels, units.weights(), units.spread(features.index), units.spread(features.value)
        blocks = coordinate_blocks(cohort).zip(*(Blocks.of(each, rows_of(cohort)) for each in given))
        moments = (
            blocks.map(_offsets, origin, features.width, ALL).map(_moments).fold(add, "fitting the model")
        )
        products, (sums,), (squares,) = np.split(moments, [-2, -1])

        shapes, own = of_units(cohort, units)
        if units.are_means:
            squares = coordinate_blocks(shapes).map(_squares, origin).fold(add)
        if model.group_count == 1:
            means = sums.reshape(1, *origin.shape) / units.count
        else:
            means = mean_shapes(shapes, own.spread(model.groups)) - origin
        between, (explained,) = np.split(model.sums.total(_between, means), [-1])
        total = (squares - explained).reshape(origin.shape)
        whole = float(squares.sum() - sums @ sums / units.count)
        mean = origin + sums.reshape(origin.shape) / units.count
        return cls(
            model,
            units,
            total.sum(axis=1),
            whole,
            mean,
            products - between,
            between,
            blocks,
            rows_of(cohort),
            origin,
        )

    @cached_property
    def _shared(self) -> Blocks[Features]:
        """Any block may need any row of the permuted design, so each worker gets it once."""
        features = self.model.design.features
        index, value = (Blocks.of(each, self.model.count) for each in (features.index, features.value))
        return index.zip(value).map(_features, features.width).cache()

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
        centre = model.centre @ slopes
        shared = self._shared.select([0] * len(self._blocks))
        blocks = coordinate_blocks(cohort).zip(Blocks.of(self.units.labels, rows), shared)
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
        for offsets, rows in self._blocks.map(_offsets, self._origin, len(self.cross), ALL):
            np.add.at(means, rows.units, offsets * rows.weights[:, None])
        turned = as_cohort(np.transpose(np.linalg.qr(means.T, mode="r"))[:, None])
        return ShapeFit.of(turned, Units.rows_of(means), self.model)

    def _strip(self, hypotheses: Sequence[Hypothesis]) -> int:
        """The landmarks of one pass."""
        return min(max(_STRIP_VALUES // len(hypotheses) // self.mean.shape[1], 1), len(self.mean))

    def batch(self, hypotheses: Sequence[Hypothesis]) -> int:
        widest = max(len(self.cross) * len(hypotheses), *(len(each.tested) for each in hypotheses))
        values = widest * self._strip(hypotheses) * self.mean.shape[1]
        return int(np.clip(_BATCH_BYTES // (8 * values), 1, _MOST_IN_BATCH))

    def permuted_squares(
        self, hypotheses: Sequence[Hypothesis], permutations: Permutations
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Wide blocks have too few rows to be worth their sums. So a pass takes a strip of several at a time."""
        strip, dim = self._strip(hypotheses), self.mean.shape[1]
        every_slope = [self.slopes(each.reduced) for each in hypotheses]
        together = max(_FEWEST_CACHED // self._block_rows, 1)
        for start in range(0, len(self.mean), strip):
            some = slice(start * dim, (start + strip) * dim)
            slopes = np.hstack([each[:, some] for each in every_slope])
            blocks = self._blocks.map(_offsets, self._origin, len(self.cross), slice(start, start + strip))
            blocks = blocks.regrouped(len(blocks), 1, together, _stacked) if together > 1 else blocks
            given = self._shared.select([0] * len(blocks)), permutations.for_blocks(len(blocks))
            sums = blocks.zip(*given).map(_permuted, slopes).fold(add, "permuting")
            # The blocks left the groups' means in the residuals. Permutations keep the groups, so those add a constant.
            sums = np.concatenate(sums, axis=2)[..., : slopes.shape[1]]
            sums -= np.tile(self._between[:, some], len(hypotheses)) - self.model.between @ slopes
            found = []
            for each, part in zip(hypotheses, np.split(sums, len(hypotheses), axis=2), strict=True):
                squares = np.square(self.directions(each) @ part).reshape(-1, dim) @ np.ones(dim)
                found.append(gathered(each, squares.reshape(len(part), -1, part.shape[2] // dim)))
            yield slice(start, start + strip), found


def as_cohort(values: Column) -> xr.Dataset:
    """Shapes or other values (n, K, d) with as much of a cohort as a fit reads."""
    mean = summaries.folded(partial(np.sum, axis=0, dtype=float), add, values) / len(values)
    return xr.Dataset(schema.COORDINATES(values) | schema.MEAN_SHAPE(mean))


def mean_shapes(cohort: xr.Dataset, groups: Column) -> Column:
    """The mean shape of each of the `groups`."""
    plain = cohort.drop_vars(schema.COVARIANCE.name, errors="ignore")
    return GroupMeans.of(plain, groups, int(summaries.extent(groups)[1]) + 1, False).coordinates


def of_units(cohort: xr.Dataset, units: Units) -> tuple[xr.Dataset, Units]:
    """A cohort with one specimen for each of the `units`, and its own units. Without replicates, it itself."""
    if not units.are_means:
        return cohort, units
    means = mean_shapes(cohort, units.labels)
    return as_cohort(means), Units.rows_of(means)


def _features(block: tuple[Any, ...], width: int) -> Features:
    return Features(block[0], block[1], width)


def _offsets(block: tuple[Any, ...], origin: Array, width: int, landmarks: slice) -> tuple[Array, _Rows]:
    kept, block = block[1] >= 0, (block[0][:, landmarks], *block[1:])
    coordinates, units, weights, index, value = block if kept.all() else (each[kept] for each in block)
    offsets = (coordinates - origin[landmarks]).reshape(-1, origin[landmarks].size)
    return offsets, _Rows(units, weights, Features(index, value, width))


def _stacked(_: slice, blocks: Iterable[tuple[Array, _Rows]]) -> tuple[Array, _Rows]:
    offsets, rows = zip(*blocks, strict=True)
    parts = ((each.units, each.weights, each.features.index, each.features.value) for each in rows)
    units, weights, index, value = map(np.concatenate, zip(*parts, strict=True))
    return np.concatenate(offsets), _Rows(units, weights, Features(index, value, rows[0].features.width))


def _less(block: tuple[Any, ...], slopes: Array, centre: Array) -> Array:
    coordinates, units, features = block
    return np.asarray(
        coordinates - (features.take(units).matrix() @ slopes - centre).reshape(coordinates.shape)
    )


def _squares(shapes: Array, origin: Array) -> Array:
    offsets = (shapes - origin).reshape(len(shapes), -1)
    return np.asarray(np.einsum("uc,uc->c", offsets, offsets))


def _between(sums: Any, sizes: Array, means: Array) -> Array:
    """What some groups' mean offsets account for: of the products with the features, and below that of the squares."""
    means = means.reshape(len(means), -1)
    return np.vstack([sums.T @ means, np.einsum("g,gc,gc->c", sizes[:, 0], means, means)])


def _moments(block: tuple[Array, _Rows]) -> Array:
    """The features' products with the offsets, above the offsets' sums and their squares."""
    offsets, rows = block
    weighted = offsets * rows.weights[:, None]
    return np.vstack(
        [rows.features.matrix().T @ weighted, weighted.sum(axis=0), np.einsum("ic,ic->c", weighted, offsets)]
    )


def _permuted(block: tuple[Any, ...], slopes: Array) -> Array:
    """The permuted features' products with the residuals of several models, whose `slopes` lie side by side.

    They are (pieces, permutations, features, a piece's columns).
    """
    (offsets, rows), features, permutations = block
    pieces, dtype = -(-slopes.shape[1] // _PIECE_VALUES), precision(len(features.index))
    width = lanes_for(-(-slopes.shape[1] // pieces))
    step = max(_CACHED_BYTES // (np.dtype(dtype).itemsize * width), _FEWEST_CACHED)
    sums = aligned_zeros((pieces, len(permutations), features.width, width), dtype)
    padded = aligned_zeros((min(step, len(offsets)), width), dtype)
    for some in (slice(start, start + step) for start in range(0, len(offsets), step)):
        residuals = np.tile(offsets[some], slopes.shape[1] // offsets.shape[1])
        residuals -= rows.features.take(some).matrix() @ slopes
        residuals *= rows.weights[some, None]
        places = permutations.of_rows(rows.units[some])
        for piece in range(pieces):
            part = residuals[:, piece * width : (piece + 1) * width]
            padded[: len(part), : part.shape[1]] = part
            add_products(padded, places, features, sums[piece])
    return sums.astype(float, copy=False)
