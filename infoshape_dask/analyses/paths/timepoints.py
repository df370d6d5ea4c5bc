"""A cohort's mean shape and variances at each observed time of each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.paths.series import require_room
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shapes import rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.covariance import Array, CovarianceModel, variances
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.tallies import Labels, tally


@dataclass(frozen=True)
class TimePoints:
    """Sorted by group, and then by time."""

    groups: Labels
    times: Array
    counts: NDArray[np.int64]
    means: Array  # (m, K, d)
    sigmas: Array  # (m, K, d)


def times_of(cohort: xr.Dataset, name: str) -> Array:
    """A column as numbers, NaN where it is blank."""
    values = schema.column(cohort, name)
    if values.dtype.kind in "mM":
        raise InfoshapeError(f"the column {name!r} holds dates: give time as a number, such as days")
    times = np.asarray(pd.to_numeric(values, errors="coerce"), np.float64)
    unread = np.flatnonzero(~np.isfinite(times) & ~pd.isna(values) & ~pd.Series(values).isin([""]))
    if len(unread):
        value = str(values[unread[0]])
        raise InfoshapeError(
            f"specimen {schema.named(cohort, unread[:1])}: its {name}, {value!r}, is not a number"
        )
    return times


def time_points(cohort: xr.Dataset, times: Array, groups: Labels, used: NDArray[np.bool_]) -> TimePoints:
    """One pass over the `used` specimens of an aligned cohort."""
    distinct, moment = np.unique(times[used], return_inverse=True)
    labels = np.full(len(used), schema.LEFT_OUT, np.int32)
    keys, labels[used], counts = np.unique(
        groups[used].astype(np.int64) * len(distinct) + moment, return_inverse=True, return_counts=True
    )
    origin = cohort[schema.MEAN_SHAPE.name].values
    require_room(len(keys), origin.size)
    totals = np.zeros((2, len(keys), *origin.shape))
    blocks = shape_blocks(cohort).zip(Blocks.of(labels, rows_of(cohort))).map(_sums, origin)
    for present, sums in blocks.tracked("averaging"):
        totals[:, present] += sums
    shifts, variance = totals / counts[:, None, None]
    if schema.COVARIANCE.name not in cohort:
        variance = _floored(variance - shifts**2, shifts, cohort[schema.LANDMARK_COVARIANCE.name].values)
    group, moment = np.divmod(keys, len(distinct))
    return TimePoints(group, distinct[moment], counts, origin + shifts, np.sqrt(variance))


def _sums(block: tuple[Any, ...], origin: Array) -> tuple[Labels, Array]:
    """The time points in a block, with their sums of offsets, and of own variances or else of squares."""
    shapes: Shapes = block[0]
    present = np.unique(block[1][block[1] >= 0])
    labels = np.where(block[1] >= 0, np.searchsorted(present, block[1]), schema.LEFT_OUT)
    offsets = shapes.coordinates - origin
    spreads = offsets**2 if shapes.covariance is None else variances(shapes.covariance)
    zero = np.zeros_like(origin)
    return present, np.stack(
        [tally(part, zero, None, labels, len(present), False)[1] for part in (offsets, spreads)]
    )


def _floored(variance: Array, shifts: Array, cohorts: Array) -> Array:
    """A time point with no variance beyond rounding, such as a single specimen, takes the cohort's."""
    varies = variance.max(axis=(1, 2), keepdims=True) > 1e-12 * np.square(shifts).max(
        axis=(1, 2), keepdims=True
    )
    diagonal = np.where(varies, variance, variances(cohorts))
    return variances(CovarianceModel().carried(diagonal[..., None] * np.eye(shifts.shape[2])))
