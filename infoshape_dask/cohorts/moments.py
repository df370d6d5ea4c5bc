"""A cohort's mean shape and landmark covariances, and marking a cohort as aligned with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.flags import INFINITE, MISSING, fitted_flags, flagged, require_sound
from infoshape_dask.cohorts.missing import require_complete, what_to_drop
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import tally
from infoshape_dask.io import seals

_ROUNDING = 1e-12  # of the coordinates' size: a smaller spread is the arithmetic's, not the specimens'
_SWAMPING = 100
_AS_GIVEN: dict[str, Any] = {"alignment": None, schema.STEPS: []}


@dataclass(frozen=True)
class Moments:
    """The mean of some shapes and their scatter about it, at each landmark."""

    count: int
    mean: Array  # (K, d)
    products: Array  # (K, d, d) summed over the shapes

    @classmethod
    def of(cls, coordinates: Array, kept: NDArray[np.bool_]) -> Self:
        # Offsets from one of the shapes keep the digits of a small spread far from the origin.
        origin = np.nan_to_num(coordinates[kept.argmax()].astype(float))
        counts, sums, products = tally(coordinates, origin, kept.astype(np.int32) - 1, 1, True)
        return cls.about(origin, int(counts[0]), sums[0], products[0])

    @classmethod
    def about(cls, origin: Array, count: int, sums: Array, products: Array) -> Self:
        """From the sums of so many offsets from an `origin`, and of their outer products."""
        shift = sums / max(count, 1)
        return cls(count, origin + shift, products - sums[:, :, None] * shift[:, None, :])

    def turned(self, axes: Array) -> Self:
        return type(self)(self.count, self.mean @ axes, axes.T @ self.products @ axes)

    def merge(self, other: Self) -> Self:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        between = gap[:, :, None] * gap[:, None, :] * (self.count * other.count / count)
        return type(self)(
            count, self.mean + gap * (other.count / count), self.products + other.products + between
        )

    def without(self, shapes: Array) -> Self | None:
        """Less some of the `shapes`, unless these swamp the others, whose digits the subtraction would then lose."""
        part = self.of(shapes, np.ones(len(shapes), bool))
        with np.errstate(all="ignore"):
            rest = self.merge(type(self)(-part.count, part.mean, -part.products))
        whole, left = (np.einsum("kaa->ka", each.products) for each in (self, rest))
        return rest if (whole < _SWAMPING * left).all() else None

    @property
    def covariance(self) -> Array:
        """With divisor n, as De Sanctis and Gattone (2020) have it."""
        covariance = self.products / self.count
        varies = np.abs(covariance).max() > _ROUNDING**2 * np.square(self.mean).mean()
        return covariance if varies else np.zeros_like(covariance)


def gaps(coordinates: Array) -> NDArray[np.int8]:
    """For each specimen 0 if it is complete, `MISSING` if landmarks are, and `INFINITE` if a value is."""
    flat = coordinates.reshape(len(coordinates), -1)
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(flat @ np.ones(flat.shape[1], flat.dtype)))
    found = np.zeros(len(flat), np.int8)
    only_missing = np.isnan(flat[suspects]).any(axis=1) & ~np.isinf(flat[suspects]).any(axis=1)
    found[suspects] = np.where(only_missing, MISSING, INFINITE)
    return found


def with_own(cohort: xr.Dataset, variables: Mapping[str, Any]) -> xr.Dataset:
    """`cohort` with `variables`. A user's column that has the name of one is kept as `<name>_input`."""
    ours = (
        schema.RESERVED if cohort.attrs.get("aligned") else {schema.COORDINATES.name, schema.COVARIANCE.name}
    )
    theirs = [name for name in variables if name not in ours and name in cohort and cohort[name].ndim == 1]
    renamed = {name: schema.input_name(name, cohort.variables) for name in theirs}
    return (cohort.rename_vars(renamed) if renamed else cohort).assign(variables)


def mark_aligned(cohort: xr.Dataset, variables: dict[str, Any], attrs: Mapping[str, Any]) -> xr.Dataset:
    """`cohort` in the new frame that `variables` and `attrs` give, with a note on the specimens left out."""
    if schema.MEAN_SHAPE.name in cohort:
        learnt = [item.name for item in schema.COHORT if "specimen" not in item.dims]
        cohort = cohort.drop_vars([*learnt, schema.FRAME_CHECK.name], errors="ignore")
    marked = with_own(cohort, variables)
    marked.attrs = {key: value for key, value in cohort.attrs.items() if key != schema.ADJUSTMENTS}
    marked.attrs |= {"format_version": schema.FORMAT_VERSION, "aligned": True, **attrs}
    return flagged(seals.sealed(marked), schema.INCOMPLETE)


def take_as_aligned(cohort: xr.Dataset, frame: dict[str, xr.Variable] | None = None) -> xr.Dataset:
    """`cohort` with its coordinates as they are, and its own mean and covariances unless a `frame` gives them."""
    count, blocks = cohort.sizes["specimen"], coordinate_blocks(cohort).map(_survey)
    found, moments = columns.kept_and_folded(
        blocks, Moments.merge, rows_of(cohort), count, "measuring variances"
    )
    if moments.count < count:
        require_sound(cohort, found["gaps"])
    incomplete, none = found[schema.INCOMPLETE.name], columns.scattered(count, [], [], False)
    variables = schema.INCOMPLETE(incomplete) | schema.MIRRORED(none) | schema.OUTLIER(none)
    if frame is not None:
        return mark_aligned(cohort, variables | frame, _AS_GIVEN)
    require_complete(cohort, incomplete)
    variables |= schema.MEAN_SHAPE(moments.mean) | schema.LANDMARK_COVARIANCE(moments.covariance)
    return schema.noted(mark_aligned(cohort, variables, _AS_GIVEN), *what_to_drop(cohort, incomplete))


def fitted_moments(cohort: xr.Dataset) -> Moments:
    """Those of an aligned cohort's specimens, less the incomplete ones and the outliers."""
    blocks = coordinate_blocks(cohort).zip(Blocks.of(fitted_flags(cohort), rows_of(cohort)))
    return blocks.map(_moments).fold(Moments.merge, "measuring variances")


def coordinate_blocks(cohort: xr.Dataset) -> Blocks[Array]:
    return Blocks.of(cohort[schema.COORDINATES.name].data, rows_of(cohort))


def joined_like(original: Any, parts: Blocks[Any], rows: int) -> Any:
    """Blocks of `rows` as an array to replace `original`: lazy if that is, and otherwise in memory."""
    dtype = np.float32 if original.dtype == np.float32 else np.float64
    if isinstance(original, da.Array):
        return parts.map(np.asarray, dtype).to_dask(rows, original.shape, dtype)
    return parts.to_numpy(rows, original.shape, dtype, "placing specimens")


def _moments(block: tuple[Any, ...]) -> Moments:
    return Moments.of(*block)


def _survey(coordinates: Array) -> tuple[dict[str, NDArray[Any]], Moments]:
    found = gaps(coordinates)
    return {"gaps": found, schema.INCOMPLETE.name: found != 0}, Moments.of(coordinates, found == 0)
