"""Expectation-maximisation over a whole cohort, from which only sufficient statistics travel."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture, Sums
from infoshape_dask.analyses.clustering.student_mixture.model import Model
from infoshape_dask.analyses.clustering.student_mixture.points import indicators
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.engine import progress
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.checkpoints import Checkpoint
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.geometry.arrays import Array

ITERATIONS = schema.Variable("iterations", (), "passes over the whole cohort that improved the fit")

_MOST_PASSES = 50
_SETTLED = 0.02  # of a standard deviation within groups: the passes end when no centre moves farther

Scored = tuple[Array, NDArray[np.int32]]


class _Pass(NamedTuple):
    sums: Sums
    members: NDArray[np.intp]  # (k,) specimens for which each group is the likeliest

    def merge(self, other: Self) -> Self:
        return type(self)(self.sums.merge(other.sums), self.members + other.members)


def improve(model: Model, cohort: xr.Dataset, labels: Column, known: bool) -> tuple[Model, int]:
    """`model` fitted to all specimens whose label is not `LEFT_OUT`, and the passes that this took.

    Unless the labels are `known`, they only say which specimens take part.
    """
    space, groups, done, settled = model.space, model.groups, 0, False
    checkpoint = Checkpoint("passes")
    if saved := checkpoint.load():
        groups, done, settled = Model.restored(saved).groups, int(saved["done"]), bool(saved["settled"])
    scored = space.blocks(cohort).zip(Blocks.of(labels, rows_of(cohort))).map(_scored, space)
    if not settled:
        scored = scored.cache(len(labels) * len(space.axes) * 8)
    before = groups
    while not settled and done < _MOST_PASSES:
        progress.report("passes", done)
        total = scored.map(_expect, groups, known).fold(_Pass.merge)
        if not total.members.all():  # two groups are merging; the last fit kept them apart
            groups = before
            break
        before, groups, done = groups, StudentMixture.fit(total.sums), done + 1
        settled = np.square((groups.means - before.means) @ groups.whitener).sum(axis=1).max() < _SETTLED**2
        checkpoint.offer(
            lambda: Model(space, groups).variables() | {"done": done, "settled": settled}  # noqa: B023
        )
    progress.report("passes", done, done)
    return replace(model, groups=groups), done


def _scored(block: tuple[Any, ...], space: Space) -> Scored:
    given, labels = block
    taking_part = labels != schema.LEFT_OUT
    scores = space.project(*(item if taking_part.all() else item[taking_part] for item in given))[0]
    return scores, labels[taking_part]


def _expect(block: Scored, groups: StudentMixture, known: bool) -> _Pass:
    scores, labels = block
    squares, clusters = groups.squares(scores), len(groups.means)
    memberships = indicators(labels, clusters) if known else groups.memberships(squares)
    sums = Sums.of(scores, memberships, groups.weights(squares, memberships))
    return _Pass(sums, np.bincount(memberships.argmax(axis=1), minlength=clusters))
