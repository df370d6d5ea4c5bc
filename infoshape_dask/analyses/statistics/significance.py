"""What the tests of significance share: their options, their tables and their words."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Cost, OneGroupError, Size
from infoshape_dask.cohorts.flags import FEW, named
from infoshape_dask.engine.columns import Column, is_lazy
from infoshape_dask.engine.summaries import extent
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.spreadsheet import csv_bytes
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import Individuals, Replicates

LEVEL = 0.05  # at which summaries call an effect one
MAX_PAIRED = 100  # groups that are compared in pairs
RESIDUALS = "Residuals"

_TERM = ("term",)
DF = schema.Variable("df", _TERM, "degrees of freedom")
SS = schema.Variable("ss", _TERM, "the sum of squares")
R2 = schema.Variable("r2", _TERM, "its share of the total")
F = schema.Variable("f", _TERM, "the ratio of its mean square to that of its error")
Z = schema.Variable("z", _TERM, "the standard score of F among the permutations")
P = schema.Variable("p", _TERM, "the share of permutations with as great an F; NaN if there is no valid test")
ERROR_DF = schema.Variable("error_df", _TERM, "the degrees of freedom of the error that it is tested against")
TABLE = (DF, SS, R2, F, Z, P, ERROR_DF)

PAIR_P = schema.Variable("pair_p", ("pair",), "the pair's p, on its own")
PAIR_CORRECTED = schema.Variable(
    "pair_p_corrected", ("pair",), "the pair's p, corrected for the number of pairs"
)
MEAN = schema.Variable("mean", ("landmark", "axis"), "the mean shape of what was analysed")


class Significance(Analysis):
    """An analysis that tests by permutation."""

    printed: ClassVar[bool] = True

    permutations: int = Field(default=999, ge=1, le=99_999)
    """How many permutations to draw. The least p is 1 / (permutations + 1)."""
    individuals: Individuals = "auto"
    """The column that says which specimens are replicates of one individual. With auto they are recognised from
    columns, ids and shapes, and with none every specimen counts as independent."""
    seed: int = Field(default=0, ge=0)
    """The seed of the permutations."""

    def result(
        self,
        variables: Mapping[str, Any],
        cohort: xr.Dataset,
        replicates: Replicates,
        notes: Iterable[str],
        **ids: Any,
    ) -> xr.Dataset:
        """A result with these options and notes, and `ids` as text along the dimensions that are not the cohort's."""
        attrs = {"options": self.model_dump(mode="json", by_alias=True), "replicated": bool(replicates.how)}
        result = schema.dataset(type(self).__name__.lower(), variables, cohort, **attrs)
        result = result.assign_coords(
            schema.labels(
                **{dim: names if is_lazy(names) else np.array(names, object) for dim, names in ids.items()}
            )
        )
        names, count = named(cohort, cohort.variables[schema.OUTLIER.name].data, FEW)
        outliers = f"{schema.counted(count, 'isolated outlier')} left out of the test: {names}."
        return schema.noted(result, *filter(None, [replicates.how, outliers * bool(count), *notes]))

    def permuting(self, size: Size, terms: int) -> Cost:
        """The cost of randomising a model with so many terms."""
        each = 4e-9 + 3e-10 * terms * (size.landmarks * size.dim + 16)
        return Cost(
            seconds=size.values * 2e-8 + size.specimens * self.permutations * each,
            worker_memory=(96 << 20) + size.specimens * 12 * (terms + 1),
            driver_memory=(64 << 20) + size.held * 80 * (terms + 1),
            instead="select fewer specimens, or average them",
        )

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return {}


def table(rows: Mapping[str, Iterable[float]], whole: float) -> dict[str, xr.Variable]:
    """The variables of a table. Each row has df and ss, and, if it was tested, f, z, p and the error's df."""
    df, ss, f, z, p, error = np.array([[*row, *[np.nan] * 4][:6] for row in rows.values()]).T
    return DF(df.astype(np.int64)) | SS(ss) | R2(ss / whole) | F(f) | Z(z) | P(p) | ERROR_DF(error)


def table_of(result: xr.Dataset, dim: str) -> dict[str, Column]:
    """All that a result has along one dimension."""
    names = [dim, *(str(name) for name, item in result.data_vars.items() if item.dims == (dim,))]
    return {
        name if name == dim else name.removeprefix(f"{dim}_"): result.variables[name].data for name in names
    }


def csv_of(result: xr.Dataset, dim: str) -> bytes:
    return csv_bytes({name: np.asarray(column) for name, column in table_of(result, dim).items()})


def require_variation(predictor: Predictor, kept: Column) -> None:
    """Refuse a factor with one level among the `kept` specimens, or a covariate with one value."""
    least, greatest = extent(np.where(kept, predictor.values, np.nan))
    if least < greatest:
        return
    if predictor.levels is None:
        raise InfoshapeError(f"{predictor.name} does not vary, so it has no slope")
    raise OneGroupError(f"{predictor.name} has only one level, {predictor.levels[int(least)]}")


def pairs_of(names: Iterable[str], option: str) -> tuple[NDArray[np.intp], NDArray[np.intp], list[str]]:
    """Both members of every pair of groups, and the pairs' names."""
    names = list(names)
    if len(names) > MAX_PAIRED:
        raise InfoshapeError(f"{option} has {len(names):,} groups; the limit for pairs is {MAX_PAIRED}")
    first, second = np.triu_indices(len(names), 1)
    return first, second, [f"{names[a]}:{names[b]}" for a, b in zip(first, second, strict=True)]


def circular_note(name: str) -> str:
    return f"{name} was found in these shapes, so it has an effect size and no p: a test would be circular."


def p_text(p: float) -> str:
    """Such as "p = 0.012"."""
    return "no p" if np.isnan(p) else f"p = {p:.2g}" if p >= 0.001 else f"p = {p:.1g}"


def term_lines(result: xr.Dataset) -> list[str]:
    """A sentence for each row of a table that has an F."""
    lines = []
    columns = (result[item.name].values for item in (DF, R2, F, P, ERROR_DF))
    for term, df, r2, f, p, error in zip(result["term"].values, *columns, strict=True):
        verdict = "untested" if np.isnan(p) else "an effect" if p <= LEVEL else "no evidence of an effect"
        line = f"{term}: {verdict} ({p_text(p)}; R² = {r2:.3f}; F = {f:,.2f} on {df:,} and {error:,.0f} df)."
        lines += [line] * bool(np.isfinite(f))
    return lines


def pair_lines(result: xr.Dataset, most: int = 6) -> list[str]:
    """A sentence on the pairs that differ, if pairs were tested."""
    if PAIR_CORRECTED.name not in result or np.isnan(p := result[PAIR_CORRECTED.name].values).all():
        return []
    differing = result["pair"].values[np.argsort(p, kind="stable")[: np.count_nonzero(p <= LEVEL)]]
    named = f": {', '.join(differing[:most])}{', ...' * (len(differing) > most)}" * bool(len(differing))
    return [f"Pairs that differ, corrected for their number: {len(differing):,} of {len(p):,}{named}."]
