"""The mean shape of each of many groups, in one pass and however their members are ordered."""

import math
import tempfile
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shapes import rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.covariance import Array, CovarianceModel
from infoshape_dask.geometry.tallies import Labels, tally
from infoshape_dask.io.scratch import slabs

FEWEST_FOR_VARIANCES = 5
_MOST_BYTES_HELD = 128 << 20
_ROUNDING = 1e-12  # of the cohort's variance


@dataclass(frozen=True)
class GroupMeans:
    counts: NDArray[np.int64]
    coordinates: Array  # (groups, K, d), NaN for a group with no members
    covariance: (
        Array | None
    )  # the group's scatter if that was asked for, or else its members' mean covariance
    repeatability: float

    @classmethod
    def of(cls, cohort: xr.Dataset, members: Labels, groups: int, scatter: bool) -> Self:
        """`members` gives each specimen of an aligned `cohort` its group, or -1."""
        origin = cohort[schema.MEAN_SHAPE.name].values
        counts = np.bincount(members + 1, minlength=groups + 1)[1:]
        means, total = _zeros(groups, *origin.shape), 0.0
        carries = scatter or schema.COVARIANCE.name in cohort
        matrices = _zeros(groups * carries, *origin.shape, origin.shape[1])
        # One block to a task: with many groups, the sums are as large as the block.
        blocks = replace(shape_blocks(cohort).zip(Blocks.of(members, rows_of(cohort))), span=1)
        for present, sums, products, squares in blocks.map(_sums, origin, scatter).tracked("averaging"):
            means[present] += sums
            total += squares
            if carries:
                matrices[present] += products
        among, overall = 0.0, means.sum(axis=0)
        for rows in slabs(means.shape):
            count = np.maximum(counts[rows], 1)[:, None, None]
            shifts = means[rows] / count
            among += float((shifts * means[rows]).sum())
            if scatter:
                matrices[rows] -= means[rows][..., None] * shifts[:, :, None]
            elif carries:
                matrices[rows] /= count[..., None]
                matrices[rows][counts[rows] == 0] = np.eye(origin.shape[1])
            means[rows] = np.where(counts[rows, None, None] > 0, origin + shifts, np.nan)
        if scatter:
            _to_covariances(matrices, counts, _ROUNDING * total / counts.sum())
        within, among = max(total - among, 0.0), among - float(np.square(overall).sum() / counts.sum())
        return cls(counts, means, matrices if carries else None, _repeatability(counts, within, among))


def _zeros(*shape: int) -> Array:
    """In a temporary file if it is large, so that the averages need not fit in memory either."""
    if 8 * math.prod(shape) <= _MOST_BYTES_HELD:
        return np.zeros(shape)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.float64, "r+", shape=shape))


def _sums(block: tuple[Any, ...], origin: Array, scatter: bool) -> tuple[Labels, Array, Array, float]:
    """The groups in a block, the sums of their offsets from `origin` and of their matrices, and all the squares."""
    shapes, members = block[0].take(block[1] >= 0), block[1][block[1] >= 0]
    present, local = np.unique(members, return_inverse=True)
    _, sums, products = tally(shapes.coordinates, origin, None, local.astype(np.int32), len(present), scatter)
    if shapes.covariance is not None and not scatter:
        products = np.zeros((len(present), *shapes.covariance.shape[1:]))
        np.add.at(products, local, shapes.covariance)
    return present, sums, products, float(np.square(shapes.coordinates - origin).sum())


def _to_covariances(scatter: Array, counts: NDArray[np.int64], least: float) -> None:
    """In place, and floored. A group that is too small, or does not vary, takes the pooled covariance."""
    pooled = scatter.sum(axis=0) / max(counts.sum() - np.count_nonzero(counts), 1)
    if np.einsum("kaa", pooled).sum() <= least:
        raise InfoshapeError("no group has specimens that differ, so there are no variances to carry")
    for rows in slabs(scatter.shape):
        own = scatter[rows] / np.maximum(counts[rows], 1)[:, None, None, None]
        own[(counts[rows] < FEWEST_FOR_VARIANCES) | (np.einsum("gkaa->g", own) <= least)] = pooled
        scatter[rows] = CovarianceModel("full").carried(own)


def _repeatability(counts: NDArray[np.int64], within: float, among: float) -> float:
    """From the sums of squares, for unequal groups as in Lessells and Boag (1987)."""
    specimens, groups = int(counts.sum()), int(np.count_nonzero(counts))
    if groups < 2 or specimens == groups or not among + within > 0:
        return math.nan
    usual_size = (specimens - float(np.square(counts).sum()) / specimens) / (groups - 1)
    error = within / (specimens - groups)
    between = (among / (groups - 1) - error) / usual_size
    return between / (between + error)
