"""Individuals that were digitised on one side or two, once or more: their sums of squares and their tests.

A symmetric object's second side is its own mirror image, relabelled. The sums are those of unweighted means, so an
individual counts the same however often it was digitised.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import symmetry
from infoshape_dask.analyses.preparation.steps.landmarks import Rows
from infoshape_dask.analyses.statistics.significance import RESIDUALS
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.levels import combinations, combined
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.design import Design
from infoshape_dask.stats.formula import Formula
from infoshape_dask.stats.linear_model import LinearModel
from infoshape_dask.stats.permutations import Permutations, p_values, z_scores
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import Replicates
from infoshape_dask.stats.shape_fit import ShapeFit, as_cohort, mean_shapes
from infoshape_dask.stats.units import Units, members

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


@dataclass(frozen=True)
class Digitised:
    """The specimens of some individuals, of which each has every side."""

    shapes: xr.Dataset
    individuals: Labels  # each specimen's, or -1
    cells: Labels  # each specimen's individual and digitised side, numbered in that order
    means: Array  # (individuals, sides, K, d)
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
            names = each.on(Units.of(combined(kept, each.values))).levels or ()
            if len(names) != 2:
                raise InfoshapeError(
                    f"side: {side} needs two values, and has {len(names):,}: {', '.join(names[:6])}"
                )
            halves = np.bincount(
                replicates.codes[members(combined(kept, replicates.codes, each.values))],
                minlength=replicates.count,
            )
            if len(alone := np.flatnonzero(kept & (halves[replicates.codes] < 2))):
                notes.append(
                    f"{schema.counted(len(alone), 'specimen')} left out for want of the other side: "
                    f"{schema.named(cohort, alone)}."
                )
                kept[alone] = False
        individuals = combined(kept, replicates.codes)
        if individuals.max() < 1:
            raise InfoshapeError(
                f"too few individuals: at least two are needed{' with both sides' * bool(sides)}"
            )
        cells, mirror = combined(kept, individuals, *(each.values for each in sides)), None
        if pairs is not None:
            mirror, names = Mirror.of(cohort, pairs), ("mirror image", "as digitised")
            placed = coordinate_blocks(cohort).map(mirror.placed)
            lazy = placed.to_dask(rows_of(cohort), cohort[schema.COORDINATES.name].shape, float)
            cohort = xr.Dataset(schema.COORDINATES(lazy) | schema.MEAN_SHAPE(mirror.mean))
        if cells.max() + 1 == kept.sum():
            if not names:
                raise InfoshapeError(
                    "no individual was digitised twice, so there is no error to measure: "
                    "give side or pairs, or name the column of individuals"
                )
            notes.append(
                "Nothing was digitised twice, so fluctuating asymmetry cannot be told from digitising error."
            )
        if individuals.max() >= _MOST_TESTED:
            notes.append(
                f"The p of individuals and of fluctuating asymmetry is from a random {_MOST_TESTED} individuals."
            )
        means = mean_shapes(cohort, cells)
        means = np.stack([mirror.image(means), means], axis=1) if mirror else means
        means = means.reshape(individuals.max() + 1, -1, *means.shape[-2:])
        return cls(cohort, individuals, cells, means, names, mirror, notes)

    @property
    def repeats(self) -> float:
        """How often a side was digitised: the harmonic mean."""
        return float(1 / np.mean(1 / group_sizes(self.cells)))

    def squares(self) -> dict[str, tuple[int, Array]]:
        """Each term's degrees of freedom, and its sum of squares at each landmark."""
        count, sides = self.means.shape[:2]
        centred = self.means - self.means.mean(axis=(0, 1))
        own, side = centred.mean(axis=1, keepdims=True), centred.mean(axis=0, keepdims=True)
        parts = {INDIVIDUAL: (count - 1, own, sides)}
        if self.sides:
            parts |= {SIDE: (1, side, count), INTERACTION: (count - 1, centred - own - side, 1)}
        found = {
            term: (df, self.repeats * copies * np.einsum("iskd,iskd->k", part, part))
            for term, (df, part, copies) in parts.items()
        }
        df = np.count_nonzero(self.cells >= 0) - self.cells.max() - 1
        error: Array = np.zeros(self.means.shape[2])
        if df:
            error = _fit(self.shapes, Units.each(self.cells >= 0), self.cells).total
            if error.sum() <= _ROUNDING * found[INDIVIDUAL][1].sum():
                raise InfoshapeError(
                    "the replicates are exact copies, so there is no digitising error to measure"
                )
        return found | {
            RESIDUALS: (2 * df, error + error[self.mirror.counterpart]) if self.mirror else (df, error)
        }

    def tests(self, count: int, seed: int) -> dict[str, tuple[str, float, float]]:
        """For each term that can be tested: its error's term, Z and p."""

        def test(
            term: str, values: Array, runs: Labels, *factors: Labels, groups: Labels | None = None
        ) -> tuple[float, float]:
            """Of the last of the `factors`, after the others."""
            with checkpoints.scope(term.replace(":", "-")):
                fit = _fit(
                    as_cohort(values),
                    Units.of(combinations(runs, np.arange(len(runs)))),
                    groups,
                    *factors,
                )
                *after, last = fit.model.terms
                permutations = Permutations.of(np.sort(runs), count, seed)
                f = fit.unmapped().randomised([fit.model.hypothesis(last, after)], permutations)[0].f
            return z_scores(f[0], f[1:])[0], p_values(f[0], f[1:])[0]

        found, (people, halves, *shape) = {}, self.means.shape
        if self.sides:
            own, side = np.divmod(np.arange(2 * people, dtype=np.int32), halves)
            found[SIDE] = INTERACTION, *test(SIDE, self.means.reshape(-1, *shape), own, side, groups=own)
        if self.sides and not self.mirror:
            some = np.isin(own, sample_rows(np.ones(people, bool), _MOST_TESTED, seed))
            values = self.means.reshape(-1, *shape)[some]
            found[INDIVIDUAL] = INTERACTION, *test(INDIVIDUAL, values, side[some], side[some], own[some])
        repeated = np.bincount(self.individuals[members(self.cells)], group_sizes(self.cells) > 1) > 0
        if repeated.sum() < 2:
            return found
        rows = np.flatnonzero(np.isin(self.individuals, sample_rows(repeated, _MOST_TESTED, seed)))
        values = gather(shape_blocks(self.shapes), rows_of(self.shapes), rows).coordinates.astype(float)
        own, cells, free = self.individuals[rows], self.cells[rows], np.zeros(len(rows), np.int32)
        if self.mirror:
            image = self.mirror.image(values)
            found[INDIVIDUAL] = RESIDUALS, *test(INDIVIDUAL, values + image, free, own)
            found[INTERACTION] = RESIDUALS, *test(INTERACTION, values - image, free, own)
        elif self.sides:
            found[INTERACTION] = RESIDUALS, *test(INTERACTION, values, own, cells % 2, cells, groups=own)
        else:
            found[INDIVIDUAL] = RESIDUALS, *test(INDIVIDUAL, values, free, own)
        return found


def _fit(shapes: xr.Dataset, units: Units, groups: Labels | None, *factors: Labels) -> ShapeFit:
    """The fit of some `factors` within `groups`. Each gives a number to every specimen."""
    predictors = [
        Predictor.factor(str(at), codes).on(units) for at, codes in enumerate(factors or [0 * units.labels])
    ]
    within = None if groups is None else combinations(units.shared(groups))
    return ShapeFit.of(shapes, units, LinearModel(Design.of(Formula.of(*predictors)), within))
