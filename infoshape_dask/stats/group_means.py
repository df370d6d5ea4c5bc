"""The mean shape of each of many groups, in one pass and however their members are ordered."""

import math
import tempfile
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import CovarianceModel
from infoshape_dask.geometry.tallies import Labels, tally
from infoshape_dask.io.scratch import slabs

FEWEST_FOR_VARIANCES = 5
_MOST_BYTES_HELD = 128 << 20
_MOST_BYTES_FOLDED = 1 << 20
_ROUNDING = 1e-12  # of the cohort's variance


@dataclass(frozen=True)
class GroupMeans:
    counts: NDArray[np.int64]
    coordinates: Array  # (groups, K, d), NaN for a group with no members
    # Each group's scatter if that was asked for, and otherwise the mean of its members' own, if they have any.
    covariance: Array | None
    squares: Array  # (groups,) the members' squared distances from their mean, summed
    rounding: float  # a group with less variance than this has none

    @classmethod
    def of(cls, cohort: xr.Dataset, members: columns.Column, groups: int, scatter: bool) -> Self:
        """`members` gives each specimen of an aligned `cohort` its group, or -1."""
        origin = cohort[schema.MEAN_SHAPE.name].values
        counts = columns.sizes(members, groups)
        carries = scatter or schema.COVARIANCE.name in cohort
        means, squares = _zeros(groups, *origin.shape), np.zeros(groups)
        matrices = _zeros(groups * carries, *origin.shape, origin.shape[1])
        parts = shape_blocks(cohort).zip(Blocks.of(members, rows_of(cohort))).map(_sums, origin, scatter)
        # With many groups the sums are as large as the blocks, and are added here as they come.
        few = means.nbytes + matrices.nbytes <= _MOST_BYTES_FOLDED
        totals = [parts.fold(_merged, "averaging")] if few else parts.singly().tracked("averaging")
        for present, sums, lengths, products in totals:
            means[present] += sums
            squares[present] += lengths
            if carries:
                matrices[present] += products
        rounding = _ROUNDING * squares.sum() / max(counts.sum(), 1)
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
        return cls(counts, means, matrices if carries else None, squares.clip(0.0), rounding)

    def floor_scatter(self) -> None:
        """In place. A group that is too small, or does not vary, takes the pooled covariance."""
        assert self.covariance is not None
        scatter, counts = self.covariance, self.counts
        pooled = np.tensordot(counts, scatter, 1) / max(counts.sum() - np.count_nonzero(counts), 1)
        if np.einsum("kaa", pooled).sum() <= self.rounding:
            raise InfoshapeError("no group has specimens that differ, so there are no variances to carry")
        for rows in slabs(scatter.shape):
            own = scatter[rows].copy()
            own[(counts[rows] < FEWEST_FOR_VARIANCES) | (np.einsum("gkaa->g", own) <= self.rounding)] = pooled
            scatter[rows] = CovarianceModel("full").carried(own)

    def repeatability(self, usual: NDArray[np.bool_]) -> float:
        """The intraclass correlation in the `usual` groups, for unequal groups as in Lessells and Boag (1987)."""
        rows = np.flatnonzero(usual)
        counts, specimens = self.counts[rows], int(self.counts[rows].sum())
        if not 1 < len(rows) < specimens:
            return math.nan
        total, among = np.zeros(self.coordinates.shape[1:]), 0.0
        for slab in slabs((len(rows), *total.shape)):
            offsets = self.coordinates[rows[slab]] - self.coordinates[rows[0]]
            total += np.tensordot(counts[slab], offsets, 1)
            among += counts[slab] @ np.square(offsets).sum(axis=(1, 2))
        among = (among - np.square(total).sum() / specimens) / (len(rows) - 1)
        within = self.squares[rows].sum() / (specimens - len(rows))
        size = (specimens - np.square(counts).sum() / specimens) / (len(rows) - 1)
        return float((among - within) / (among + (size - 1) * within)) if among + within else math.nan


def _zeros(*shape: int) -> Array:
    """In a temporary file if it is large, so that the averages need not fit in memory either."""
    if 8 * math.prod(shape) <= _MOST_BYTES_HELD:
        return np.zeros(shape)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.float64, "r+", shape=shape))


def _sums(block: tuple[Any, ...], origin: Array, scatter: bool) -> tuple[NDArray[Any], ...]:
    """The groups in a block, and the sums of their offsets from `origin`, of those squared, and of their matrices."""
    shapes, members = block[0].take(block[1] >= 0), block[1][block[1] >= 0]
    present, local = np.unique(members, return_inverse=True)
    _, sums, products = tally(shapes.coordinates, origin, local, len(present), scatter)
    if shapes.covariance is not None and not scatter:
        products = np.zeros((len(present), *shapes.covariance.shape[1:]))
        np.add.at(products, local, shapes.covariance)
    return (
        present,
        sums,
        np.bincount(local, np.square(shapes.coordinates - origin).sum(axis=(1, 2))),
        products,
    )


def _merged(first: tuple[NDArray[Any], ...], second: tuple[NDArray[Any], ...]) -> tuple[NDArray[Any], ...]:
    present = np.union1d(first[0], second[0])
    totals = [np.zeros((len(present), *part.shape[1:])) for part in first[1:]]
    for groups, *parts in (first, second):
        for total, part in zip(totals, parts, strict=True):
            if len(part):  # there may be no matrices
                total[present.searchsorted(groups)] += part
    return present, *totals


def without_outliers(
    cohort: xr.Dataset, labels: columns.Column, groups: int, share: float = 1
) -> columns.Column:
    """`labels` less the outliers', except in a group of which they are at least this `share`."""
    outlier = columns.named(cohort, schema.OUTLIER.name)
    has_others = columns.sizes(labels, groups, outlier) < share * columns.sizes(labels, groups)
    return columns.derived(partial(_without, np.append(has_others, True)), np.int32, labels, outlier)


def _without(groups: NDArray[np.bool_], labels: Labels, outlier: NDArray[np.bool_]) -> Labels:
    return np.where(outlier & groups[labels], np.int32(schema.LEFT_OUT), labels)
