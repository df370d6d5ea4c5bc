"""A cohort's mean shape and variances at each observed time of each group."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.deformation.series import require_room
from infoshape_dask.engine import columns, grouped, taking
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import combined
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import CovarianceModel, variances
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.group_means import GroupMeans

_MOST_TIMES = 1000  # of a group that may be smoothed; beyond that, neighbouring times are pooled first


@dataclass(frozen=True)
class TimePoints:
    """The observed times of all groups, sorted by group and then by time."""

    groups: Labels
    times: Array
    counts: NDArray[np.int64]
    means: Array  # (m, K, d)
    sigmas: Array  # (m, K, d)
    squares: Array  # (m,) the specimens' squared distances from their mean, summed
    scatter: Array | None  # (m, K, d) their variances about it as measured, unless they carry their own

    def take(self, rows: Any) -> Self:
        return type(self)(*(None if values is None else values[rows] for values in vars(self).values()))  # type: ignore[arg-type]


def times_of(cohort: xr.Dataset, name: str) -> Column:
    """A column as numbers, NaN where it is blank."""
    values = columns.named(cohort, name)
    if values.dtype.kind in "mM":
        raise InfoshapeError(f"the column {name!r} holds dates: give time as a number, such as days")
    times = columns.derived(_numbers, float, values)
    if len(row := taking.marked(columns.derived(_unread, bool, values, times), 1)[0]):
        value = str(taking.take(values, row)[0])
        raise InfoshapeError(f"specimen {schema.named(cohort, row)}: its {name}, {value!r}, is not a number")
    return times


def _numbers(values: NDArray[Any]) -> Array:
    return np.asarray(pd.to_numeric(values, errors="coerce"), np.float64)


def _unread(values: NDArray[Any], times: Array) -> NDArray[np.bool_]:
    return np.asarray(~np.isfinite(times) & ~pd.isna(values) & ~pd.Series(values).isin([""]))


def time_points(cohort: xr.Dataset, times: Column, groups: Column, used: Column, pool: bool) -> TimePoints:
    """The time points of an aligned cohort's `used` specimens, in one pass."""
    labels = combined(used, groups, times)
    counts = grouped.sizes(labels)
    first = grouped.firsts(labels, len(counts))
    group, times = taking.take(groups, first), taking.take(times, first)
    if pool and (sizes := np.bincount(group)[group]).max(initial=0) > _MOST_TIMES:
        start = group.searchsorted(group)
        pooled = start + (np.arange(len(group)) - start) * np.minimum(sizes, _MOST_TIMES) // sizes
        _, first, pooled = np.unique(pooled, return_index=True, return_inverse=True)
        total = np.add.reduceat(counts, first)
        labels = grouped.by_label(np.append(pooled, schema.LEFT_OUT).astype(np.int32), labels)
        group, times, counts = group[first], np.add.reduceat(counts * times, first) / total, total
    require_room(len(group), cohort[schema.MEAN_SHAPE.name].size)
    own = schema.COVARIANCE.name in cohort
    means = GroupMeans.of(cohort, labels, len(group), scatter=not own)
    covariance = means.covariance
    assert covariance is not None
    scatter = None if own else variances(covariance).clip(0.0)
    if not own:
        # A time point with no variance, such as a single specimen, takes the cohort's.
        covariance[means.squares <= counts * means.rounding] = cohort[schema.LANDMARK_COVARIANCE.name].values
        covariance = CovarianceModel().carried(covariance)
    sigmas = np.sqrt(variances(covariance))
    return TimePoints(group, times, counts, means.coordinates, sigmas, means.squares, scatter)
