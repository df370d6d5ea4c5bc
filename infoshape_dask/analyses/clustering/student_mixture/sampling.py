"""The specimens on which a large cohort's fit is started."""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture.points import kmeans
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine import columns, taking
from infoshape_dask.engine.scheduling import on_driver
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.stats.replicates import find_replicates

POOL = 20_000  # specimens that are read into memory from a larger cohort
SAMPLE = 1000  # of those, from which a space is learnt and on which the starts are tried

_POOL_BYTES = 32 << 20
_LEAST_PER_GROUP = 10
_CELLS, _LEAST_PER_CELL = 32, 15


class Pool(NamedTuple):
    """Complete specimens in memory."""

    rows: NDArray[np.intp]  # in the cohort
    shapes: Array
    sizes: Array | None  # where size is to count
    outliers: NDArray[np.bool_]
    individuals: Labels
    known: Labels  # the groups that the user gave; -1 for none
    how: str  # the replicates were found

    @classmethod
    def of(
        cls, cohort: xr.Dataset, rows: NDArray[np.intp], individuals: str | None, size: SizeAxis | None
    ) -> Self:
        """These ascending `rows` of an aligned cohort. Replicates are sought among them alone."""
        shapes = shapes_at(cohort, rows)
        held = taking.at(cohort, rows).assign(schema.COORDINATES(shapes))
        with on_driver():  # where the shapes are
            replicates = find_replicates(held, individuals)
        partly = len(rows) < cohort.sizes["specimen"]
        return cls(
            rows,
            shapes,
            np.asarray(size.sizes(held)) if size else None,
            held[schema.OUTLIER.name].values,
            np.asarray(replicates.codes),
            np.full(len(rows), schema.LEFT_OUT),
            replicates.how.replace(" specimens", " specimens examined", partly),
        )

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        sizes = None if self.sizes is None else self.sizes[rows]
        columns = (self.outliers[rows], self.individuals[rows], self.known[rows])
        return type(self)(self.rows[rows], self.shapes[rows], sizes, *columns, self.how)


def sampled(
    cohort: xr.Dataset, eligible: columns.Column, wanted: int, groups: int, seed: int
) -> NDArray[np.intp]:
    """The rows of `wanted` specimens, or of fewer if they have so many landmarks that a task could not hold them."""
    room = _POOL_BYTES // (8 * cohort.sizes["landmark"] * cohort.sizes["axis"])
    return sample_rows(eligible, min(wanted, max(room, _LEAST_PER_GROUP * groups, 300)), seed)


def shapes_at(cohort: xr.Dataset, rows: NDArray[np.intp]) -> Array:
    """Coordinates alone: the joint model never sees the specimens' own covariances."""
    found = gather(coordinate_blocks(cohort).map(Shapes), rows_of(cohort), rows)
    return found.coordinates.astype(float, copy=False)


def representatives(pool: Array, count: int, seed: int) -> NDArray[np.intp]:
    """`count` rows at random, and a few more from every corner of the `pool`, so that a rare group is not lost."""
    if len(pool) <= count:
        return np.arange(len(pool))
    generator = np.random.default_rng(seed)
    cell = kmeans((pool - pool.mean(axis=0)).reshape(len(pool), -1), _CELLS, generator)
    order = generator.permutation(len(pool))
    chosen = [order[:count]]
    for number in np.flatnonzero(np.bincount(cell) >= _LEAST_PER_CELL):  # a smaller cell holds strays
        chosen.append(order[cell[order] == number][:_LEAST_PER_CELL])
    return np.unique(np.concatenate(chosen))
