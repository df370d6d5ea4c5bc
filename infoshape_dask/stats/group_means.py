"""The mean shape of each of many groups, in one pass and however their members are ordered."""

import math
import tempfile
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns, grouped, summaries, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.shape_blocks import rows_of, shape_blocks
from infoshape_dask.engine.shuffles import Part, by_group, room_for
from infoshape_dask.engine.spills import Arrays
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import CovarianceModel
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.geometry.tallies import Labels, tally
from infoshape_dask.io.scratch import slabs

FEWEST_FOR_VARIANCES = 5
_MOST_BYTES_HELD = 128 << 20
_MOST_BYTES_FOLDED = 1 << 20
_ROUNDING = 1e-12  # of the cohort's variance


@dataclass(frozen=True)
class GroupMeans:
    """In a large job, those of very many groups are lazy."""

    counts: Column
    coordinates: Column  # (groups, K, d), NaN for a group with no members
    # Each group's scatter if that was asked for, and otherwise the mean of its members' own, if they have any.
    covariance: Column
    squares: Column  # (groups,) the members' squared distances from their mean, summed
    rounding: float  # a group with less variance than this has none

    @classmethod
    def of(cls, cohort: xr.Dataset, members: Column, groups: int, scatter: bool) -> Self:
        """`members` gives each specimen of an aligned `cohort` its group, or -1."""
        origin, stage = cohort[schema.MEAN_SHAPE.name].values, "averaging"
        carries = scatter or schema.COVARIANCE.name in cohort
        parts = shape_blocks(cohort).zip(Blocks.of(members, rows_of(cohort))).map(_sums, origin, scatter)
        # Of a group's sums. Those of a block's groups may be as large as the block.
        each = origin.nbytes * (1 + carries * origin.shape[1])
        if room := room_for(members, groups):
            step = schema.block_rows(each // 16, 1)
            heaps = by_group(parts, groups, step, room, stage).zip(Blocks.ranges(groups, step))
            means = heaps.map(_means, origin, scatter, carries)
            found, spread = columns.kept_and_folded(means, add, step, groups, stage)
            found |= {
                name: columns.stored(found[name]) for name in ("counts", "squares")
            }  # apart from the shapes
        else:
            totals = (
                [parts.fold(_merged, stage)]
                if groups * each <= _MOST_BYTES_FOLDED
                else parts.singly().tracked(stage)
            )
            found, spread = _means((totals, range(groups)), origin, scatter, carries)
        rounding = _ROUNDING * spread[0] / max(spread[1], 1)
        return cls(found["counts"], found["means"], found.get("matrices"), found["squares"], rounding)

    def floored_scatter(self) -> Column:
        """A group that is too small, or does not vary, takes the pooled covariance. One in memory is overwritten."""
        scatter, counts = self.covariance, self.counts
        pooled = summaries.folded(partial(np.tensordot, axes=1), add, counts, scatter)
        pooled /= max(summaries.folded(np.sum, add, counts) - summaries.count(counts), 1)
        if np.einsum("kaa", pooled).sum() <= self.rounding:
            raise InfoshapeError("no group has specimens that differ, so there are no variances to carry")
        floored = partial(_floored, pooled, self.rounding)
        if columns.is_lazy(scatter):
            return columns.derived(floored, float, counts, scatter)
        for rows in slabs(scatter.shape):
            scatter[rows] = floored(counts[rows], scatter[rows])
        return scatter

    def repeatability(self, usual: Column) -> float:
        """The intraclass correlation in the `usual` groups, for unequal groups as in Lessells and Boag (1987)."""
        first, groups = taking.marked(usual, 1)
        if groups < 2:
            return math.nan
        summed = partial(_among, taking.take(self.coordinates, first)[0])
        sums = summaries.folded(summed, add, usual, self.counts, self.squares, self.coordinates)
        (specimens, pairs, within, among), total = sums[:4], sums[4:]
        if specimens == groups:
            return math.nan
        among, within = (among - total @ total / specimens) / (groups - 1), within / (specimens - groups)
        size = (specimens - pairs / specimens) / (groups - 1)
        return float((among - within) / (among + (size - 1) * within)) if among + within else math.nan


def _means(heap: tuple[Any, ...], origin: Array, scatter: bool, carries: bool) -> tuple[Arrays, Array]:
    """The means of a range of groups from some blocks' `_sums`; and their squares about `origin`, and members."""
    totals, groups = heap
    counts, squares = np.zeros(len(groups), np.int64), np.zeros(len(groups))
    means, matrices = (
        _zeros(len(groups), *origin.shape),
        _zeros(len(groups) * carries, *origin.shape, origin.shape[1]),
    )
    for present, *parts in totals:
        for total, part in zip((counts, means, squares, matrices), parts, strict=False):
            total[present - groups.start] += part
    spread = np.array([squares.sum(), counts.sum()])
    for rows in slabs(means.shape):
        count = np.maximum(counts[rows], 1)[:, None, None]
        shifts = means[rows] / count
        squares[rows] -= (shifts * means[rows]).sum(axis=(1, 2))
        if scatter:
            matrices[rows] -= means[rows][..., None] * shifts[:, :, None]
        if carries:
            matrices[rows] /= count[..., None]
            matrices[rows][counts[rows] == 0] = np.eye(origin.shape[1])
        means[rows] = np.where(counts[rows, None, None] > 0, origin + shifts, np.nan)
    found = {"counts": counts, "means": means, "squares": squares.clip(0.0)}
    return found | ({"matrices": matrices} if carries else {}), spread


def _floored(pooled: Array, rounding: float, counts: NDArray[np.int64], scatter: Array) -> Array:
    lacking = (counts < FEWEST_FOR_VARIANCES) | (np.einsum("gkaa->g", scatter) <= rounding)
    return CovarianceModel("full").carried(np.where(lacking[:, None, None, None], pooled, scatter))


def _among(origin: Array, usual: NDArray[np.bool_], counts: Array, squares: Array, means: Array) -> Array:
    """The sums of the `usual` groups' counts, those squared, their squares within and among, and their offsets."""
    counts, offsets = counts[usual].astype(float), (means[usual] - origin).reshape(-1, origin.size)
    return np.r_[  # type: ignore[no-any-return]
        counts.sum(),
        counts @ counts,
        squares[usual].sum(),
        counts @ np.vecdot(offsets, offsets),
        counts @ offsets,
    ]


def _zeros(*shape: int) -> Array:
    """In a temporary file if it is large, so that the averages need not fit in memory either."""
    if 8 * math.prod(shape) <= _MOST_BYTES_HELD:
        return np.zeros(shape)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.float64, "r+", shape=shape))


def _sums(block: tuple[Any, ...], origin: Array, scatter: bool) -> Part:
    """A block's groups and their counts; then the sums of offsets from `origin`, of their squares, and of matrices."""
    shapes, (present, local) = block[0], grouped.present_in(block[1])
    counts, sums, products = tally(shapes.coordinates, origin, local, len(present), scatter)
    offsets = (shapes.coordinates - origin).reshape(len(shapes), -1)
    found = present, counts, sums, group_sizes(local, len(present), np.vecdot(offsets, offsets))
    if shapes.covariance is None or scatter:
        return (*found, products) if scatter else found
    own = shapes.covariance.reshape(len(shapes), -1, origin.shape[1])
    products = tally(own, np.zeros(own.shape[1:]), local, len(present), False)[1]
    return *found, products.reshape(len(present), *shapes.covariance.shape[1:])


def _merged(first: Part, second: Part) -> Part:
    present = np.union1d(first[0], second[0])
    totals = [np.zeros((len(present), *part.shape[1:]), part.dtype) for part in first[1:]]
    for groups, *parts in (first, second):
        for total, part in zip(totals, parts, strict=True):
            total[present.searchsorted(groups)] += part
    return present, *totals


def without_outliers(cohort: xr.Dataset, labels: Column, groups: int, share: float = 1) -> Column:
    """`labels` less the outliers', except in a group of which they are at least this `share`."""
    outlier = columns.named(cohort, schema.OUTLIER.name)
    if not summaries.count(outlier):
        return labels
    has_others = grouped.sizes(labels, groups, outlier) < share * grouped.sizes(labels, groups)
    return columns.derived(_without, np.int32, labels, outlier, grouped.spread(has_others, labels))


def _without(labels: Labels, outlier: NDArray[np.bool_], has_others: NDArray[np.bool_]) -> Labels:
    return np.where(outlier & has_others, np.int32(schema.LEFT_OUT), labels)
