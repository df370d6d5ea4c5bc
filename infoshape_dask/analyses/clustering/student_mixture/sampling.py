"""The specimens on which a large cohort's fit is started."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.student_mixture.points import kmeans
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

POOL = 20_000  # specimens that are read into memory from a larger cohort

_POOL_BYTES = 32 << 20
_LEAST_PER_GROUP = 10
_CELLS, _LEAST_PER_CELL = 32, 15


def sampled(
    cohort: xr.Dataset, eligible: NDArray[np.bool_], wanted: int, groups: int, seed: int
) -> NDArray[np.intp]:
    """The rows of `wanted` specimens, or of fewer if they have so many landmarks that a task could not hold them."""
    room = _POOL_BYTES // (8 * cohort.sizes["landmark"] * cohort.sizes["axis"])
    return sample_rows(eligible, min(wanted, max(room, _LEAST_PER_GROUP * groups, 300)), seed)


def shapes_at(cohort: xr.Dataset, rows: NDArray[np.intp]) -> Array:
    """Coordinates alone: the joint model never sees the specimens' own covariances."""
    found = gather(coordinate_blocks(cohort).map(Shapes), rows_of(cohort), rows)
    return found.coordinates.astype(float, copy=False)


def representatives(pool: Array, count: int, seed: int) -> Array:
    """`count` shapes at random, and a few more from every corner of the `pool`, so that a rare group is not lost."""
    if len(pool) <= count:
        return pool
    generator = np.random.default_rng(seed)
    cell = kmeans((pool - pool.mean(axis=0)).reshape(len(pool), -1), _CELLS, generator)
    order = generator.permutation(len(pool))
    chosen = [order[:count]]
    for number in np.flatnonzero(np.bincount(cell) >= _LEAST_PER_CELL):  # a smaller cell holds strays
        chosen.append(order[cell[order] == number][:_LEAST_PER_CELL])
    return pool[np.unique(np.concatenate(chosen))]
