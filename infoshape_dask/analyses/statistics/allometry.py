"""How shape changes with size, and whether it does so alike in all groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.statistics.significance import LEVEL, MEAN, R2, P, Significance, csv_of, p_text
from infoshape_dask.analyses.statistics.terms import Plan, Tested
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine import columns, grouped, summaries, taking
from infoshape_dask.engine.levels import combined
from infoshape_dask.engine.shape_blocks import rows_of, sample_rows
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.options import takes
from infoshape_dask.stats.formula import Formula
from infoshape_dask.stats.linear_model import difference
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import find_replicates, recorded
from infoshape_dask.stats.shape_fit import mean_shapes
from infoshape_dask.stats.sizes import MEASURED

_SHAPE = ("landmark", "axis")
SCORE = schema.Variable("score", ("specimen",), "the shape's position along the common slope")
SIZE = schema.Variable("specimen_size", ("specimen",), "the size that was used")
MEMBER = schema.Variable("member_of_group", ("specimen",), "the specimen's group by number; -1 if left out")
COMMON_SLOPE = schema.Variable(
    "common_slope", _SHAPE, "the change of shape for a unit of log size, within groups"
)
SLOPE = schema.Variable("slope", ("group", *_SHAPE), "the group's own; NaN if its sizes do not vary")
LENGTH = schema.Variable("slope_length", ("group",), "the length of the group's slope")
ANGLE = schema.Variable("slope_angle", ("group",), "its angle to the common slope, in degrees")
SHAPE = schema.Variable("shape", ("group", "size", *_SHAPE), "the shape that the group's own slope expects")

LOG_SIZE = f"log({MEASURED})"


class Allometry(Significance):
    """Regress shape on the logarithm of size, and test whether groups share a slope."""

    by: str | None = None
    """A column of groups, each of which may have its own slope."""
    sizes: Annotated[tuple[PositiveFloat, ...], Field(min_length=1, max_length=100)] | None = None
    """The sizes at which to give the expected shapes. By default the least, the median and the greatest."""

    def fit(self, cohort: xr.Dataset, individuals: Any) -> xr.Dataset:
        """The slopes, their tests, the scores and the shapes."""
        cohort = aligned(cohort)
        replicates = find_replicates(cohort, individuals)
        size = Predictor.of(cohort, MEASURED)
        logged = replace(size, name=LOG_SIZE, values=np.log(size.values))
        by = Predictor.of(cohort, self.by, factor=True) if self.by else None
        formula = Formula.of(logged, by) if by else Formula.of(logged)
        formula = replace(formula, terms=(*formula.terms, (LOG_SIZE, by.name))) if by else formula
        plan = Plan.of(cohort, formula, "II", replicates, None)
        tested = plan.run(cohort, self.permutations, self.seed, mapped=False)[0]
        variables, terms, notes = plan.tabulated(tested)
        regression, kept = tested[LOG_SIZE,], plan.strata[0].units.labels >= 0
        common, slopes = _slopes(regression, by)
        member = combined(kept, *([by.values] if by else []))
        sizes = np.unique(self.sizes or _usual_sizes(size.values, kept))
        steps = (
            np.log(sizes) - (grouped.sizes(member, weights=logged.values) / grouped.sizes(member))[:, None]
        )
        shapes = mean_shapes(cohort, member)[:, None] + steps[..., None, None] * slopes[:, None]
        mean, direction = regression.shapes.mean, common / np.linalg.norm(common)
        scoring = coordinate_blocks(cohort).map(_scores, mean, direction)
        scores = columns.gathered(scoring, rows_of(cohort), len(member), "scoring")
        lengths = np.linalg.norm(slopes, axis=(1, 2))
        angles = np.degrees(np.arccos((np.tensordot(slopes, direction) / lengths).clip(-1, 1)))
        variables |= SCORE(scores) | SIZE(size.values) | MEMBER(member) | MEAN(mean) | COMMON_SLOPE(common)
        variables |= SLOPE(slopes) | LENGTH(lengths) | ANGLE(angles) | SHAPE(shapes)
        groups = regression.stratum.model.design.formula.predictors[by.name].levels if by else ["all"]
        return self.result(variables, cohort, replicates, notes, term=terms, group=groups).assign_coords(
            size=sizes
        )

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.fit(cohort, self.individuals)

    def cost(self, size: Size) -> Cost:
        return replace(self.permuting(size, 3 if self.by else 1), disk=20 * size.specimens)

    def summary(self, result: xr.Dataset) -> list[str]:
        p, share = result[P.name].values, result[R2.name].values[0]
        where = f" within {self.by}" if self.by else ""
        lines = [
            f"Shape changes with size{where}, which accounts for {share:.1%} of the variance ({p_text(p[0])})."
            if p[0] <= LEVEL
            else f"There is no evidence that shape changes with size{where} ({p_text(p[0])})."
        ]
        if self.by and np.isfinite(p[2]):
            verdict = "The slopes differ" if p[2] <= LEVEL else "There is no evidence that the slopes differ"
            lines.append(f"{verdict} with {self.by} ({p_text(p[2])}).")
        return lines

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return {"score": result[SCORE.name]}

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        tables = {".csv": "term"} | ({".groups.csv": "group"} if self.by else {})
        return {ending: csv_of(result, dim) for ending, dim in tables.items()}


def _usual_sizes(sizes: columns.Column, kept: columns.Column) -> list[float]:
    """The least and the greatest, and the median, which in a large cohort is that of a sample."""
    median = np.median(taking.take(sizes, sample_rows(kept, schema.INDEXED_SPECIMENS)))
    return [*summaries.extent(np.where(kept, sizes, np.nan)), float(median)]


def _slopes(regression: Tested, by: Predictor | None) -> tuple[Array, Array]:
    """The slope of the model without an interaction, and each group's in the model with one."""
    model, design = regression.stratum.model, regression.stratum.model.design
    levels = design.formula.predictors[by.name].levels if by else None
    groups = [{by.name: at} for at in range(len(levels))] if by and levels else [{}]
    rows = [
        difference(design.row({LOG_SIZE: 1, **each}), design.row({LOG_SIZE: 0, **each})) for each in groups
    ]
    common = model.estimators([{term: row for term, row in rows[0].items() if len(term) == 1}])[0]
    own, determined = model.estimators(rows)
    changes = regression.shapes.changes
    return changes(common)[0], np.where(determined[:, None, None], changes(own), np.nan)


def _scores(coordinates: Array, mean: Array, direction: Array) -> Array:
    return np.asarray(np.tensordot(coordinates - mean, direction))


@takes(Allometry)
def allometry(
    cohort: xr.Dataset,
    *,
    by: str | None = None,
    sizes: Sequence[float] | None = None,
    permutations: int = 999,
    individuals: Any = "auto",
    seed: int = 0,
) -> xr.Dataset:
    """Regress shape on the logarithm of size, and test whether groups share a slope.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    by
        A column of groups, each of which may have its own slope.
    sizes
        The sizes at which to give the expected shapes. By default the least, the median and the greatest.
    permutations, individuals, seed
        As for `anova`.

    Returns
    -------
    The table of `anova` for log size, the groups and their interaction, which tests whether the slopes differ; each
    specimen's regression `score`; the `common_slope` and each group's `slope`; and each group's `shape` at each
    `size`.

    Examples
    --------
    >>> isd.allometry(isd.simulate(60, landmarks=8), by="group", sizes=[200, 400])["shape"].shape
    (3, 2, 8, 2)
    """
    return Allometry.given(locals(), individuals=recorded(individuals)).fit(cohort, individuals)
