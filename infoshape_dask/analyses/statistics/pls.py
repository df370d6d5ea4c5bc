"""Two-block partial least squares (Rohlf and Corti 2000): the directions along which two blocks vary together."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.preparation.steps import landmarks as listing
from infoshape_dask.analyses.preparation.steps.covariates import Columns
from infoshape_dask.analyses.statistics.covariation import (
    Covariation,
    Halves,
    correlations,
    superimposed_apart,
)
from infoshape_dask.analyses.statistics.significance import (
    LEVEL,
    MEAN,
    Significance,
    csv_of,
    p_text,
    require_variation,
)
from infoshape_dask.cohorts.frame import superimposition_of
from infoshape_dask.engine.checkpoints import once
from infoshape_dask.engine.columns import Column, side_by_side
from infoshape_dask.engine.levels import combined
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.engine.summaries import standardised
from infoshape_dask.engine.taking import take
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.options import takes
from infoshape_dask.stats.formula import Formula
from infoshape_dask.stats.permutations import Permutations, p_values, z_scores
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import Replicates, find_replicates, recorded
from infoshape_dask.stats.shape_fit import of_units
from infoshape_dask.stats.strata import varies_within
from infoshape_dask.stats.units import Units

_EACH = ("component",)
CORRELATION = schema.Variable("correlation", (), "between the blocks' scores on the first component")
TESTED = schema.Variable(
    "tested_correlation", (), "the same, with each block of landmarks superimposed alone"
)
P = schema.Variable("p", (), "the share of permutations with as great a tested correlation")
Z = schema.Variable("z", (), "the tested correlation's standard score among the permutations")
SINGULAR = schema.Variable("singular_value", _EACH, "the covariance of the blocks' scores")
EXPLAINED = schema.Variable("covariance_share", _EACH, "the component's share of the squared covariance")
CORRELATIONS = schema.Variable("component_correlation", _EACH, "the correlation of the blocks' scores")
SCORE = schema.Variable("score", ("specimen", "block", "component"), "the specimen's position in each block")
LOADING = schema.Variable("loading", ("component", "landmark", "axis"), "of unit length in each block")
COLUMN_LOADING = schema.Variable("column_loading", ("component", "column"), "of the standardised columns")
FIRST = schema.Variable("in_first_block", ("landmark",), "whether the landmark is in the first block")

_COMPONENTS = 5
_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_VALUES = 20_000, 500, 4_000_000
_FEWEST_UNITS = 4


def _listed(value: Any) -> Any:
    """Ranges and arrays too, and one landmark for a list of one."""
    return np.array(value, object, ndmin=1).tolist()


class Pls(Significance):
    """Find and test how two blocks of landmarks vary together, or how shape varies with some columns."""

    landmarks: Annotated[tuple[int | str, ...], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """The first block, by name or by number from 1. The other landmarks are the second."""
    columns_: Columns | None = Field(default=None, alias="columns")  # `columns` is a method's name
    """Columns of numbers as the second block, such as `temperature` or `log(mass)`. They are standardised."""

    @model_validator(mode="after")
    def _two_blocks(self) -> Self:
        if self.landmarks is None and self.columns_ is None:
            raise ValueError(
                "give landmarks, to set them against the others, or columns, to set shape against"
            )
        return self

    def fit(self, cohort: xr.Dataset, individuals: Any) -> xr.Dataset:
        """The components, their test, and every specimen's scores."""
        cohort = aligned(cohort)
        first, replicates = self._first(cohort), find_replicates(cohort, individuals)
        columns = self._numbers(cohort)
        kept, notes = Formula.of(*columns).complete(cohort)
        units, exchanged = _units(kept, replicates, columns)
        for each in columns:
            require_variation(each, kept)
        standard = [_standardised(each.values, kept) for each in columns]
        values = side_by_side(float, *standard) if columns else np.empty((len(kept), 0))
        shapes, rows = of_units(cohort, units)
        of_rows = values if shapes is cohort else units.means(values) if columns else values[: units.count]
        most = np.clip(_SAMPLED_VALUES // (first.size * cohort.sizes["axis"]), _FEWEST_SAMPLED, _MOST_SAMPLED)
        drawn = sample_rows(rows.labels >= 0, int(most), self.seed)
        runs = np.zeros(len(drawn), int) if exchanged is None else take(exchanged, take(rows.labels, drawn))
        sample = gather(shape_blocks(shapes), rows_of(shapes), drawn).coordinates.astype(float)
        halves = Halves.of(first, sample, sampled := take(of_rows, drawn))
        found = Covariation.of(halves, shapes, of_rows, rows.labels >= 0, _COMPONENTS)
        apart = not columns and superimposition_of(cohort)
        blocks = superimposed_apart(sample, first) if apart else halves.split(sample, sampled)
        order = np.argsort(runs, kind="stable")
        test = np.full(1 + self.permutations, np.nan)
        if blocks is None:
            notes.append(
                "A block of one or two landmarks has no shape of its own, so there is no p: the "
                "superimposition alone ties it to the others."
            )
        else:
            permutations = Permutations.of(runs[order], self.permutations, self.seed)
            test = once(
                "test", lambda: {"r": correlations(blocks[0][order], blocks[1][order], permutations)}
            )["r"]
        if len(drawn) < units.count:
            notes.append(f"The test is of a random {len(drawn):,} of the {units.count:,}.")
        variables = CORRELATION(found.correlations[0]) | TESTED(test[0]) | CORRELATIONS(found.correlations)
        variables |= P(p_values(test[:1], test[1:, None])[0]) | Z(z_scores(test[:1], test[1:, None])[0])
        variables |= SINGULAR(found.covariances) | EXPLAINED(found.shares) | FIRST(first)
        variables |= MEAN(halves.origin) | LOADING(found.on_landmarks(found.loadings, not columns))
        variables |= SCORE(found.scores(cohort, values))
        ids = {"block": ["shape", "columns"] if columns else ["landmarks", "the others"]}
        if columns:
            variables |= COLUMN_LOADING(found.loadings[1])
            ids["column"] = [each.name for each in columns]
        result = self.result(variables, cohort, replicates, notes, **ids)
        return result.assign_coords(component=np.arange(len(found.shares)) + 1)

    def _first(self, cohort: xr.Dataset) -> NDArray[np.bool_]:
        first = np.full(cohort.sizes["landmark"], self.landmarks is None)
        if self.landmarks:
            first[listing.indices(cohort, (self.landmarks,), "landmarks", ())[0]] = True
        if first.all() and not self.columns_:
            raise InfoshapeError("landmarks lists them all, which leaves none for the second block")
        return first

    def _numbers(self, cohort: xr.Dataset) -> list[Predictor]:
        found = [
            each for name in self.columns_ or () for each in Formula.parse(name, cohort).predictors.values()
        ]
        for each in found:
            if each.levels is not None:
                raise InfoshapeError(
                    f"columns: {each.name} holds categories, which `anova` tests; pls needs numbers"
                )
        return found

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.fit(cohort, self.individuals)

    def cost(self, size: Size) -> Cost:
        scores, side = size.specimens * 16 * _COMPONENTS, min(size.specimens, size.landmarks * size.dim, 2000)
        return Cost(
            seconds=size.values * (2e-8 + 1e-10 * side) + self.permutations * 2e-3,
            disk=scores,
            worker_memory=(96 << 20) + 32 * side**2,
            driver_memory=2 * scores
            + 32 * max(_SAMPLED_VALUES, min(size.specimens, _FEWEST_SAMPLED) * size.landmarks * size.dim),
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        p, r, tested = (float(result[item.name]) for item in (P, CORRELATION, TESTED))
        blocks = f"shape and {', '.join(self.columns_)}" if self.columns_ else "the two blocks of landmarks"
        scores = f"The first scores correlate at r = {r:.2f}"
        if np.isnan(p):
            return [f"{scores}, which cannot be tested."]
        if abs(r - tested) > 0.005 and not self.columns_:
            scores += f", and at {tested:.2f} with each block superimposed alone"
        verdict = "There is evidence" if p <= LEVEL else "There is no evidence"
        return [f"{verdict} that {blocks} vary together ({p_text(p)}).", f"{scores}."]

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return {f"block{at + 1}": result[SCORE.name].isel(block=at, component=0) for at in range(2)}

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        tests = {
            item.name: ("component", np.where(result["component"] == 1, float(result[item.name]), np.nan))
            for item in (TESTED, Z, P)
        }
        return {".csv": csv_of(result.drop_vars([*tests, CORRELATION.name]).assign(tests), "component")}


def _units(kept: Column, replicates: Replicates, columns: list[Predictor]) -> tuple[Units, Column]:
    """The observations, and each one's individual if they are exchanged only within those."""
    own = Units.of(combined(kept, replicates.codes)) if replicates.how else None
    # Columns that change within individuals, as age does, are permuted there. Otherwise replicates are averaged.
    within = columns if own is not None and all(varies_within(each, own) for each in columns) else []
    units = (
        Units.each(kept)
        if own is None
        else Units.of(combined(kept, own.labels, *(each.values for each in within)))
    )
    if units.count < _FEWEST_UNITS:
        raise InfoshapeError(f"too few individuals: there are {units.count}, and {_FEWEST_UNITS} are needed")
    return units, units.shared(own.labels) if own and within else None


def _standardised(values: Column, kept: Column) -> Column:
    _, centre, deviation = standardised(np.where(kept, values, np.nan))
    return (values - centre) / deviation


@takes(Pls)
def pls(
    cohort: xr.Dataset,
    *,
    landmarks: Iterable[int | str] | None = None,
    columns: str | Sequence[str] | None = None,
    permutations: int = 999,
    individuals: Any = "auto",
    seed: int = 0,
) -> xr.Dataset:
    """Find and test how two blocks vary together, by partial least squares.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    landmarks
        The first block, by name or by number from 1. Without `columns`, the other landmarks are the second.
    columns
        Columns of numbers as the second block, such as `temperature` or `log(mass)`. They are standardised.
    permutations, individuals, seed
        As for `anova`.

    Returns
    -------
    The first component's `correlation`, with `p` and `z`; and for up to five components each specimen's `score` in
    both blocks, the landmarks' `loading`, and any `column_loading`. One superimposition ties all landmarks together,
    so two blocks of them are tested after each is superimposed alone, which gives `tested_correlation`.

    Examples
    --------
    >>> float(isd.pls(isd.simulate(60, landmarks=8), landmarks=[1, 2, 3, 4])["p"])
    0.001
    """
    return Pls.given(locals(), columns=columns, individuals=recorded(individuals)).fit(cohort, individuals)
