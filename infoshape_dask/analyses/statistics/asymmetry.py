"""Individuals, sides and digitising error (Klingenberg and McIntyre 1998; Klingenberg, Barluenga and Meyer 2002)."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Files, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.preparation.steps.landmarks import PLAIN, Landmarks, Rows
from infoshape_dask.analyses.statistics.sides import INDIVIDUAL, INTERACTION, SIDE, Digitised
from infoshape_dask.analyses.statistics.significance import (
    DF,
    LEVEL,
    MEAN,
    R2,
    RESIDUALS,
    P,
    Significance,
    circular_note,
    csv_of,
    p_text,
    table,
    table_of,
)
from infoshape_dask.engine.columns import derived, named, stored
from infoshape_dask.engine.grouped import spread
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.options import Source, takes
from infoshape_dask.stats.circular import found_in_shapes
from infoshape_dask.stats.predictors import as_text
from infoshape_dask.stats.replicates import Individuals, find_replicates, recorded

_EACH = ("individual",)
TOTAL = schema.Variable("asymmetry", _EACH, "the distance between the individual's two sides")
FLUCTUATING = schema.Variable("fluctuating", _EACH, "the same, without the directional asymmetry")
DIRECTIONAL = schema.Variable(
    "directional", ("landmark", "axis"), "the second side less the first, on average"
)
LANDMARK_SS = schema.Variable("landmark_ss", ("term", "landmark"), "the sum of squares at each landmark")
OWNER = schema.Variable(
    "individual_number", ("specimen",), "the specimen's individual, from 0; -1 if left out"
)
REPEATABILITY = schema.Variable("repeatability", (), "the share of variance that is not digitising error")


class Asymmetry(Significance):
    """Divide the variation among individuals, directional and fluctuating asymmetry, and digitising error."""

    individuals: Individuals
    """The column that names each specimen's individual. With auto they are recognised from columns, ids and shapes,
    and with none each specimen is an individual."""
    side: str | None = None
    """For paired structures, such as wings: the column that tells left from right."""
    pairs: Annotated[Annotated[str, Source] | Rows | None, PLAIN] = None
    """For a symmetric object, such as a skull: every left and right landmark, as `[[1, 2], [4, 7]]` or a table of
    two columns. The others lie on the midline."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.side is not None and self.pairs is not None:
            raise ValueError("give side for paired structures or pairs for a symmetric object, not both")
        return self

    def divide(self, cohort: xr.Dataset, individuals: Any) -> xr.Dataset:
        """The table, and each individual's asymmetry."""
        cohort = aligned(cohort)
        if schema.COUNTERPART.name in cohort and self.pairs is not None:
            raise InfoshapeError(
                "the asymmetry is gone, since the alignment kept the symmetric component: give pairs only here"
            )
        replicates = find_replicates(cohort, individuals)
        digitised = Digitised.of(cohort, replicates, self.side, self.pairs)
        squares, tests = digitised.squares(), digitised.tests(self.permutations, self.seed)
        rows = {term: [df, ss.sum()] for term, (df, ss) in squares.items()}
        mean_squares = {term: ss / df for term, (df, ss) in rows.items() if df}
        # Individuals that were recognised by their shapes differ in shape by construction.
        circular = replicates.inferred or found_in_shapes(cohort, replicates.column or individuals)
        for term, (against, *test) in tests.items():
            test = [np.nan] * 2 if circular and term == INDIVIDUAL else test
            rows[term] += [mean_squares[term] / mean_squares[against], *test, rows[against][0]]
        variables = table(rows, sum(row[1] for row in rows.values()))
        variables |= MEAN(digitised.side_means.mean(axis=0))
        variables |= LANDMARK_SS(np.array([ss for _, ss in squares.values()])) | OWNER(
            digitised.individuals.labels
        )
        ids: dict[str, Any] = {"term": list(rows)}
        if digitised.sides:
            directional = digitised.side_means[1] - digitised.side_means[0]
            gaps = stored(derived(partial(_gaps, directional), float, digitised.means))
            variables |= DIRECTIONAL(directional) | TOTAL(gaps[:, 0]) | FLUCTUATING(gaps[:, 1])
            names = digitised.heads.of(named(cohort, replicates.column or "specimen"))
            ids["individual"] = derived(_as_texts, object, names)
        if error := mean_squares.get(RESIDUALS):
            signal = mean_squares[INTERACTION if digitised.sides else INDIVIDUAL]
            variables |= REPEATABILITY((signal - error) / (signal + (digitised.repeats - 1) * error))
        notes = digitised.notes + [circular_note(INDIVIDUAL)] * circular
        result = self.result(variables, cohort, replicates, notes, **ids)
        return result.assign_attrs(sides=list(digitised.sides))

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.divide(cohort, self.individuals)

    def cost(self, size: Size) -> Cost:
        cost = self.permuting(size, 1)
        return replace(
            cost,
            seconds=cost.seconds + 2,
            driver_memory=cost.driver_memory + 48 * size.held * size.landmarks * size.dim,
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        share, p = (
            dict(zip(result["term"].values, result[item.name].values, strict=True)) for item in (R2, P)
        )
        lines = [f"Differences among individuals make {share[INDIVIDUAL]:.1%} of the variation in shape."]
        for term, what in ((SIDE, "directional asymmetry"), (INTERACTION, "fluctuating asymmetry")):
            if term in p and np.isfinite(p[term]):
                verdict = f"There is {what}" if p[term] <= LEVEL else f"There is no evidence of {what}"
                lines.append(f"{verdict} ({share[term]:.1%} of the variation; {p_text(p[term])}).")
        if not result[DF.name].values[-1]:
            return [
                *lines,
                f"Fluctuating asymmetry and digitising error together make {share[INTERACTION]:.1%}.",
            ]
        of = "fluctuating asymmetry" if SIDE in p else "shape"
        repeatability = float(result[REPEATABILITY.name])
        return [
            *lines,
            f"Digitising error makes {share[RESIDUALS]:.1%}: the repeatability of {of} is {repeatability:.2f}.",
        ]

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return {
            suffix: xr.DataArray(
                spread(result[item.name].data, result[OWNER.name].data, np.nan), dims="specimen"
            )
            for suffix, item in (("total", TOTAL), ("fluctuating", FLUCTUATING))
            if item.name in result
        }

    def files(self, result: xr.Dataset) -> Files:
        each = {".individuals.csv": table_of(result, "individual")} if TOTAL.name in result else {}
        return {".csv": csv_of(result, "term"), **each}


def _gaps(directional: Array, means: Array) -> Array:
    """Each individual's whole asymmetry, and its fluctuating one."""
    gaps = means[:, 1] - means[:, 0]
    return np.column_stack([np.linalg.norm(gaps - less, axis=(1, 2)) for less in (0, directional)])


def _as_texts(values: NDArray[Any]) -> NDArray[np.object_]:
    return np.array(list(map(as_text, values.tolist())), object)


@takes(Asymmetry)
def asymmetry(
    cohort: xr.Dataset,
    *,
    individuals: Any,
    side: str | None = None,
    pairs: Landmarks | None = None,
    permutations: int = 999,
    seed: int = 0,
) -> xr.Dataset:
    """Divide the variation among individuals, asymmetry and digitising error.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    individuals
        A column or an array that names each specimen's individual. With "auto" they are recognised from columns, ids
        and shapes, and with None each specimen is an individual.
    side
        For paired structures, such as wings: the column that tells left from right.
    pairs
        For a symmetric object, such as a skull: every left and right landmark, as for `align`.
    permutations, seed
        As for `anova`.

    Returns
    -------
    A table like that of `anova`, with the terms `individual`, `side` (directional asymmetry), `individual:side`
    (fluctuating asymmetry) and `Residuals` (digitising error); the `directional` change of shape; each individual's
    `asymmetry` and `fluctuating` asymmetry; and, with replicates, `repeatability`. With neither `side` nor `pairs`
    it is the table of measurement error.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, clusters=30)
    >>> isd.asymmetry(cohort, individuals="group")["df"].values.tolist()
    [29, 30]
    """
    return Asymmetry.given(locals(), individuals=recorded(individuals)).divide(cohort, individuals)
