"""A kind that a model has never seen: new specimens that keep to themselves among the model's own.

One such specimen may lie well within a group's spread, so that `atypical` misses it. Several show each other up.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture
from infoshape_dask.analyses.clustering.student_mixture.points import (
    indicators,
    squared_distances,
    squared_lengths,
)
from infoshape_dask.analyses.clustering.student_mixture.sampling import shapes_at
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine import columns, taking
from infoshape_dask.engine.blocks import run
from infoshape_dask.engine.scheduling import working_on
from infoshape_dask.engine.shape_blocks import rows_of, sample_rows
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.stats.replicates import find_replicates

NOVEL = schema.Variable(
    "novel", ("specimen",), "marked as more like each other than like the model's specimens"
)
REFERENCE = schema.Variable(
    "reference_shape", ("reference", "landmark", "axis"), "a sample of the fitted specimens"
)
REFERENCE_ROW = schema.Variable("reference_row", ("reference",), "their rows")

CHANCE = 0.04  # the greatest share of an ordinary batch that is marked, on average

_MOST_REFERENCES, _FEWEST_REFERENCES, _MOST_VALUES = 1000, 100, 500_000
_LEAST_BATCH = 100  # that is tested whole
_COMPONENTS = 60
_NEIGHBOURS, _DECAY = 24, 4  # a neighbour counts by exp(-rank / decay), in either's list
_PERMUTATIONS = 499
_SLAB = 1024  # specimens matched at a time

Flags = NDArray[np.bool_]


def reference(cohort: xr.Dataset, eligible: Any, individuals: Labels | None = None) -> dict[str, xr.Variable]:
    """What a model stores so that `novel` can be told: some of the `eligible` specimens of its aligned cohort."""
    most = np.clip(_MOST_VALUES // cohort[schema.MEAN_SHAPE.name].size, _FEWEST_REFERENCES, _MOST_REFERENCES)
    rows = _one_each(cohort, sample_rows(eligible, int(most)), individuals)
    return REFERENCE(shapes_at(cohort, rows).astype(np.float32)) | REFERENCE_ROW(rows)


def novel(model: xr.Dataset, cohort: xr.Dataset, labels: Any) -> dict[str, xr.Variable]:
    """For a cohort in the model's frame, with its `labels` as the model names them. Nothing without a reference."""
    if REFERENCE.name not in model:
        return {}
    count, old = cohort.sizes["specimen"], model[REFERENCE.name].values
    complete = columns.derived(np.logical_not, bool, cohort.variables[schema.INCOMPLETE.name].data)
    # Among many more new specimens than old ones, everyone's neighbours are new.
    rows = _one_each(cohort, sample_rows(complete, max(len(old), _LEAST_BATCH)))
    if len(rows) > 1:
        theirs = taking.take(model.variables[schema.LABEL.name].data, model[REFERENCE_ROW.name].values)
        groups = np.unique_inverse(np.append(theirs, taking.take(labels, rows))).inverse_indices
        shapes = shapes_at(cohort, rows)
        with working_on(shapes.nbytes):
            (tested,) = run([partial(_Tested.of, old, shapes, groups)])
        if tested.flags.any():
            blocks = coordinate_blocks(cohort).map(tested.nearest_flag)
            return NOVEL(columns.kept(blocks, rows_of(cohort), count, "looking for new kinds")[NOVEL.name])
    return NOVEL(columns.scattered(count, [], True, False))


def _one_each(
    cohort: xr.Dataset, rows: NDArray[np.intp], individuals: Labels | None = None
) -> NDArray[np.intp]:
    """Of `rows`, one for each individual: replicates keep to themselves without being a kind."""
    if individuals is None:
        if cohort.sizes["specimen"] > schema.INDEXED_SPECIMENS:  # the sample seldom holds two of one
            return rows
        individuals = find_replicates(cohort).codes
    return rows[np.sort(np.unique(taking.take(individuals, rows), return_index=True)[1])]


class _Tested(NamedTuple):
    """The new specimens that were tested, in the metric in which that was done."""

    space: Space
    metric: Array  # (p, p) from scores to points
    points: Array
    flags: Flags

    @classmethod
    def of(cls, old: Array, new: Array, groups: Labels) -> "_Tested":
        """The space is learnt from both, so that it spans what is new, and favours neither."""
        shapes = np.concatenate([old, new.astype(np.float32)], dtype=float)  # rounded as the old were stored
        space = Space.learn(shapes, groups, _COMPONENTS)
        scores = space.project(shapes)[0]
        mixture = StudentMixture.of(scores, indicators(groups, groups.max() + 1))
        values, vectors = np.linalg.eigh(mixture.covariance)
        metric = vectors * values**-0.25
        points = scores @ metric
        # More of the level is spent on specimens far from their group's centre. These weights average 1.
        ranks = mixture.squares(scores)[np.arange(len(groups)), groups].argsort().argsort()
        weights = 3 * ((ranks[len(old) :] + 0.5) / len(ranks)) ** 2
        return cls(space, metric, points[len(old) :], _p_values(points, groups, len(old)) <= CHANCE * weights)

    def nearest_flag(self, shapes: Array) -> dict[str, Flags]:
        """Each shape takes the flag of the nearest tested one, which in a small batch is itself."""
        points = (self.space.project(shapes)[0] @ self.metric).astype(np.float32)
        tested, lengths = (
            item.astype(np.float32) for item in (self.points.T, squared_lengths(self.points) / 2)
        )
        slabs = np.split(points, range(_SLAB, len(points), _SLAB))
        nearest = np.concatenate([(slab @ tested - lengths).argmax(axis=1) for slab in slabs])
        return {NOVEL.name: self.flags[nearest] & ~np.isnan(points[:, 0])}


def _p_values(points: Array, groups: Labels, old: int) -> Array:
    """For each point after the `old`: how often shuffling old and new within groups gives it as many new neighbours."""
    squares, count = squared_distances(points, points), min(_NEIGHBOURS, len(points) - 1)
    generator = np.random.default_rng(0)
    # Among copies, order must not decide.
    squares += 1e-9 * (squares.max() or 1) * generator.random(squares.shape)
    np.fill_diagonal(squares, np.inf)
    nearest = squares.argpartition(count - 1, axis=1)[:, :count]
    ranks = np.take_along_axis(squares, nearest, axis=1).argsort(axis=1).argsort(axis=1)
    links = np.zeros(squares.shape, np.float32)
    np.put_along_axis(links, nearest, np.exp(-ranks / _DECAY), axis=1)
    draws = np.tile(np.arange(len(points)) >= old, (_PERMUTATIONS + 1, 1))
    for group in range(groups.max() + 1):
        draws[1:, groups == group] = generator.permuted(draws[1:, groups == group], axis=1)
    scores = draws @ (links[old:].T + links[:, old:])
    return np.asarray((scores >= scores[0] - 1e-5).mean(axis=0))
