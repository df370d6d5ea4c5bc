"""Individuals that were digitised on one side or two, once or more: their sums of squares and their tests.

A symmetric object's second side is its own mirror image, relabelled. The sums are those of unweighted means, so an
individual counts the same however often it was digitised.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import symmetry
from infoshape_dask.analyses.preparation.steps.landmarks import Rows
from infoshape_dask.analyses.statistics.significance import RESIDUALS
from infoshape_dask.cohorts.flags import FEW, told
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine import checkpoints, columns, summaries, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import combinations, combined, in_order
from infoshape_dask.engine.shape_blocks import rows_of, sample_rows
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.design import Design
from infoshape_dask.stats.formula import Formula
from infoshape_dask.stats.linear_model import LinearModel
from infoshape_dask.stats.permutations import Permutations, p_values, z_scores
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import Replicates
from infoshape_dask.stats.shape_fit import ShapeFit, as_cohort, mean_shapes
from infoshape_dask.stats.units import Units

INDIVIDUAL, SIDE, INTERACTION = "individual", "side", "individual:side"
_ROUNDING = 1e-12
_MOST_TESTED = 200  # individuals, in the tests that have a column of the design for each


@dataclass(frozen=True)
class Mirror:
    """The relabelled reflection across the plane of symmetry of a mean shape."""

    mean: Array  # made symmetric
    counterpart: NDArray[np.intp]
    matrix: Array

    @classmethod
    def of(cls, cohort: xr.Dataset, pairs: Rows | str) -> Self:
        counterpart, mean = symmetry.counterparts(cohort, pairs), cohort[schema.MEAN_SHAPE.name].values
        symmetry.require_symmetric(cohort, superimposition.unit(mean), counterpart)
        mean = symmetry.symmetric_shape(mean - mean.mean(axis=0), counterpart)
        return cls(
            mean,
            counterpart,
            superimposition.fit(mean[None, counterpart], mean, np.array([True])).rotation[0],
        )

    def placed(self, coordinates: Array) -> Array:
        """Specimens turned onto the symmetric mean. Their images then fit it as well as they do."""
        fit = superimposition.fit(coordinates, self.mean)
        return superimposition.place(coordinates, fit.centroid, fit.rotation)

    def image(self, shapes: Array) -> Array:
        return np.asarray(shapes[:, self.counterpart] @ self.matrix)

    def sides(self, shapes: Array) -> Array:
        """The shapes' images and the shapes themselves: (n, 2, K, d)."""
        return np.stack([self.image(shapes), shapes], axis=1)

    def plus_image(self, sign: int, shapes: Array) -> Array:
        return shapes + sign * self.image(shapes)


@dataclass(frozen=True)
class Digitised:
    """The specimens of some individuals, of which each has every side."""

    shapes: xr.Dataset
    individuals: Units
    heads: Subset  # each individual's first specimen
    cells: Units  # an individual's digitised side, numbered in that order
    means: Column  # (individuals, sides, K, d)
    sides: tuple[str, ...]  # the names of two, or none
    mirror: Mirror | None
    notes: list[str]

    @classmethod
    def of(
        cls, cohort: xr.Dataset, replicates: Replicates, side: str | None, pairs: Rows | str | None
    ) -> Self:
        sides = [] if side is None else [Predictor.of(cohort, side, factor=True)]
        kept, notes = Formula.of(*sides).complete(cohort)
        names: tuple[str, ...] = ()
        for each in sides:
            names = each.on(Units.each(kept)).levels or ()
            if len(names) != 2:
                raise InfoshapeError(
                    f"side: {side} needs two values, and has {len(names):,}: {', '.join(names[:6])}"
                )
            everyone = Units.of(combined(kept, replicates.codes))
            both = everyone.spread(everyone.mixed(each.values))
            notes += told(cohort, kept & ~both, "left out for want of the other side", most=FEW)
            kept = kept & both
        own, heads = in_order(np.where(kept, replicates.codes, schema.LEFT_OUT))
        if heads.count < 2:
            raise InfoshapeError(
                f"too few individuals: at least two are needed{' with both sides' * bool(sides)}"
            )
        individuals, mirror = Units(own, heads.count), None
        cells = Units.of(combined(kept, own, sides[0].values)) if sides else individuals
        if pairs is not None:
            mirror, names = Mirror.of(cohort, pairs), ("mirror image", "as digitised")
            placed = coordinate_blocks(cohort).map(mirror.placed)
            lazy = placed.to_dask(rows_of(cohort), cohort[schema.COORDINATES.name].shape, float)
            cohort = xr.Dataset(schema.COORDINATES(lazy) | schema.MEAN_SHAPE(mirror.mean))
        if not cells.are_means:
            if not names:
                raise InfoshapeError(
                    "no individual was digitised twice, so there is no error to measure: "
                    "give side or pairs, or name the column of individuals"
                )
            notes.append(
                "Nothing was digitised twice, so fluctuating asymmetry cannot be told from digitising error."
            )
        if individuals.count > _MOST_TESTED:
            notes.append(
                f"The p of individuals and of fluctuating asymmetry is from a random {_MOST_TESTED} individuals."
            )
        means = mean_shapes(cohort, cells.labels)
        if mirror:
            means = columns.derived(mirror.sides, float, means)
        else:
            means = _regrouped(means, (individuals.count, 1 + len(sides), *means.shape[1:]))
        return cls(cohort, individuals, heads, cells, means, names, mirror, notes)

    @cached_property
    def repeats(self) -> float:
        """How often a side was digitised: the harmonic mean."""
        return 1 / summaries.mean(1 / self.cells.sizes)[0]

    @cached_property
    def side_means(self) -> Array:
        return np.asarray(summaries.folded(partial(np.sum, axis=0), add, self.means) / len(self.means))

    def squares(self) -> dict[str, tuple[int, Array]]:
        """Each term's degrees of freedom, and its sum of squares at each landmark."""
        count, side = len(self.means), self.side_means - self.side_means.mean(axis=0)
        own, left = self.repeats * summaries.folded(partial(_squares, self.side_means), add, self.means)
        found = {INDIVIDUAL: (count - 1, own)}
        if self.sides:
            found[SIDE] = 1, self.repeats * count * np.einsum("skd,skd->k", side, side)
            found[INTERACTION] = count - 1, left
        error: Array = np.zeros(self.means.shape[2])
        if df := self.cells.specimens - self.cells.count:
            error = _fit(self.shapes, Units.each(self.cells.labels >= 0), self.cells.labels).total
            if error.sum() <= _ROUNDING * own.sum():
                raise InfoshapeError(
                    "the replicates are exact copies, so there is no digitising error to measure"
                )
        return found | {
            RESIDUALS: (2 * df, error + error[self.mirror.counterpart]) if self.mirror else (df, error)
        }

    def tests(self, count: int, seed: int) -> dict[str, tuple[str, float, float]]:
        """For each term that can be tested: its error's term, Z and p."""

        def test(
            term: str, values: Column, runs: Column, *factors: Column, within: bool = False
        ) -> tuple[float, float]:
            """Of the last of the `factors`, after the others. Rows are exchanged in their `runs`, if there are any."""
            units = Units.rows_of(values)
            # Only the sides of all individuals are many, and those come in order.
            units = units if runs is None or term == SIDE else Units.of(combinations(runs, units.labels))
            with checkpoints.scope(term.replace(":", "-")):
                fit = _fit(as_cohort(values), units, runs if within else None, *factors)
                *after, last = fit.model.terms
                permutations = Permutations.of(
                    units.count if runs is None else units.shared(runs), count, seed
                )
                f = fit.unmapped().randomised([fit.model.hypothesis(last, after)], permutations)[0].f
            return z_scores(f[0], f[1:])[0], p_values(f[0], f[1:])[0]

        found, (people, _, *shape) = {}, self.means.shape
        if self.sides:
            rows = columns.row_numbers(2 * people, columns.is_lazy(self.means))
            values = _regrouped(self.means, (2 * people, *shape))
            found[SIDE] = INTERACTION, *test(SIDE, values, rows // 2, rows % 2, within=True)
        if self.sides and not self.mirror:
            values = taking.take(self.means, sample_rows(self.individuals.sizes > 0, _MOST_TESTED, seed))
            own, side = np.divmod(np.arange(2 * len(values), dtype=np.int32), 2)
            found[INDIVIDUAL] = INTERACTION, *test(INDIVIDUAL, values.reshape(-1, *shape), side, side, own)
        chosen = sample_rows(self.individuals.sizes > self.cells.count // people, _MOST_TESTED, seed)
        if len(chosen) < 2:
            return found
        some = Subset(columns.stored(columns.derived(partial(_among, chosen), bool, self.individuals.labels)))
        given = (
            self.shapes.variables[schema.COORDINATES.name].data,
            self.individuals.labels,
            self.cells.labels,
        )
        values, own, cells = (columns.given(some.of(each)) for each in given)
        if self.mirror:
            for term, sign in ((INDIVIDUAL, 1), (INTERACTION, -1)):
                part = columns.derived(partial(self.mirror.plus_image, sign), float, values)
                found[term] = RESIDUALS, *test(term, part, None, own)
        elif self.sides:
            found[INTERACTION] = RESIDUALS, *test(INTERACTION, values, own, cells % 2, cells, within=True)
        else:
            found[INDIVIDUAL] = RESIDUALS, *test(INDIVIDUAL, values, None, own)
        return found


def _regrouped(values: Column, shape: tuple[int, ...]) -> Column:
    """The same numbers in another `shape`, with an individual's sides in one row or apart."""
    if not columns.is_lazy(values):
        return values.reshape(shape)
    rows = 2 * schema.block_rows(2 * math.prod(values.shape[1:]), 1)
    blocks = Blocks.of(values, rows).map(np.reshape, (-1, *shape[1:]))
    return blocks.to_dask(rows * shape[0] // len(values), shape, values.dtype)


def _among(chosen: NDArray[np.intp], labels: Labels) -> NDArray[np.bool_]:
    return np.isin(labels, chosen)


def _squares(side_means: Array, means: Array) -> Array:
    """At each landmark, of some individuals' `means`: the squares among them, and those that are left."""
    offsets = means - side_means
    own = np.broadcast_to(offsets.mean(axis=1, keepdims=True), offsets.shape)
    return np.array([np.einsum("iskd,iskd->k", part, part) for part in (own, offsets - own)])


def _fit(shapes: xr.Dataset, units: Units, groups: Column, *factors: Column) -> ShapeFit:
    """The fit of some `factors` within `groups`. Each gives a number to every specimen."""
    predictors = [
        Predictor.factor(str(at), codes).on(units) for at, codes in enumerate(factors or [0 * units.labels])
    ]
    within = None if groups is None else combinations(units.shared(groups))
    return ShapeFit.of(shapes, units, LinearModel(Design.of(Formula.of(*predictors)), within))
