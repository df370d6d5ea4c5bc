"""Procrustes analysis of variance (Goodall 1991), tested by residual randomisation."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.distances.flags import with_flagged
from infoshape_dask.analyses.distances.measure import MetricName, MetricOptions
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.statistics.effects import Pairs, adjusted_means
from infoshape_dask.analyses.statistics.significance import (
    LEVEL,
    MEAN,
    P,
    Significance,
    csv_of,
    pair_lines,
    term_lines,
)
from infoshape_dask.analyses.statistics.terms import Plan, Tested
from infoshape_dask.engine.columns import held
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.io.spreadsheet import csv_bytes
from infoshape_dask.options import takes
from infoshape_dask.stats.distance_fit import DistanceFit
from infoshape_dask.stats.formula import MAX_LENGTH, Formula, Term
from infoshape_dask.stats.linear_model import Sums
from infoshape_dask.stats.permutations import p_values
from infoshape_dask.stats.randomisation import precision
from infoshape_dask.stats.replicates import find_replicates, recorded

_MAP = ("term", "landmark")
LANDMARK_F = schema.Variable("landmark_f", _MAP, "the term's F at this landmark alone")
LANDMARK_P = schema.Variable("landmark_p", _MAP, "the landmark's p, corrected for the number of landmarks")

_MOST_NAMED = 10  # landmarks in the summary


class Anova(Significance, MetricOptions):
    """Test which factors and covariates affect shape, by Procrustes analysis of variance."""

    formula: str = Field(min_length=1, max_length=MAX_LENGTH)
    """The model's right-hand side as in R, such as `log(centroid_size) * species` or `site / population + sex`."""
    sums: Sums = "II"
    """The sums of squares: each term after those before it (I), after all that do not contain it (II), or after all
    others (III)."""
    within: str | None = None
    """A column of blocks, such as the pairs of a paired design. Permutations stay within them."""
    pairwise: str | None = Field(default=None, min_length=1, max_length=MAX_LENGTH)
    """A factor of the formula, or an interaction such as `species:sex`, whose groups are compared in pairs."""
    metric: MetricName | None = None  # type: ignore[assignment]
    """A distance under which to test. By default the aligned coordinates are tested, which is far quicker."""

    def test(self, cohort: xr.Dataset, individuals: Any) -> xr.Dataset:
        """The table, with the maps, adjusted means and pairs."""
        cohort = aligned(cohort)
        replicates = find_replicates(cohort, individuals)
        with held(bool(self.metric)):
            formula = Formula.parse(self.formula, cohort, (self.within, replicates.column))
            plan = Plan.of(cohort, formula, self.sums, replicates, self.within)
        pairs = Pairs.of(plan, Formula.parse(self.pairwise, cohort)) if self.pairwise else None
        metric = self.measure(cohort, dtype=precision(cohort.sizes["specimen"])) if self.metric else None
        also = (pairs.term, pairs.hypothesis) if pairs else None
        tested, paired = plan.run(cohort, self.permutations, self.seed, metric, also)
        variables, terms, notes = plan.tabulated(tested)
        means, groups = adjusted_means(tested, pairs.term if pairs else None)
        first = next(iter(tested.values()))
        variables |= means | MEAN(first.shapes.mean) | ({} if metric else _maps(formula, tested, len(terms)))
        ids = {"term": terms, "group": groups}
        if pairs and paired:
            variables |= pairs.variables(tested[pairs.term], paired.f, formula.is_circular(pairs.term))
            ids["pair"] = pairs.names
        result = self.result(variables, cohort, replicates, notes, **ids)
        return (
            with_flagged(result, metric, first.fit.flagged)
            if metric and isinstance(first.fit, DistanceFit)
            else result
        )

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.test(cohort, self.individuals)

    def cost(self, size: Size) -> Cost:
        terms = min((1 + len(re.findall("[+/]", self.formula))) << self.formula.count("*"), 64) + bool(
            self.pairwise
        )
        cost = self.permuting(size, terms)
        if not self.metric:
            return cost
        seconds = size.specimens**2 * terms * (2 * self.pair_seconds(size) + 5e-11 * self.permutations)
        # Under a distance the driver holds every column.
        memory = cost.driver_memory + (size.specimens - size.held) * 80 * (terms + 1)
        return replace(
            cost, seconds=seconds, driver_memory=memory, instead="leave out metric, or select fewer specimens"
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        lines = term_lines(result.isel(term=~is_blocks(result)))
        if LANDMARK_P.name in result:
            for term, p in zip(result["term"].values, result[LANDMARK_P.name].values, strict=True):
                names = result["landmark"].values[p <= LEVEL]
                if (
                    0 < len(names) <= _MOST_NAMED
                    and len(names) < len(p)
                    and result[P.name].sel(term=term) <= LEVEL
                ):
                    lines.append(f"Landmarks that differ with {term}: {', '.join(map(str, names))}.")
        if is_blocks(result).any():
            lines.append(f"{self.within} holds the blocks, so permutations within them cannot test it.")
        return lines + pair_lines(result)

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {".csv": csv_of(result, "term")}
        if "pair" in result.dims:
            files[".pairs.csv"] = csv_of(result, "pair")
        if LANDMARK_F.name in result:
            rows = (
                result[[LANDMARK_F.name, LANDMARK_P.name]].to_dataframe(_MAP).dropna(how="all").reset_index()
            )
            files[".landmarks.csv"] = csv_bytes(
                {str(name).removeprefix("landmark_"): rows[name].to_numpy() for name in rows}
            )
        return files


def is_blocks(result: xr.Dataset) -> NDArray[np.bool_]:
    """Which of a result's terms is the column of blocks. Permutations within them cannot test it."""
    within = result.attrs["options"]["within"]
    return np.isin(result["term"].values, [within, f"factor({within})"])


def _maps(formula: Formula, tested: dict[Term, Tested], rows: int) -> dict[str, xr.Variable]:
    """Each landmark's F is compared with the greatest that any landmark has under each permutation."""
    f, p = np.full((2, rows, len(next(iter(tested.values())).shapes.mean)), np.nan)
    for row, (term, each) in enumerate(tested.items()):
        f[row] = each.fit.landmark_f(each.hypothesis)
        p[row] = np.nan if formula.is_circular(term) else p_values(f[row], each.statistics.peak[1:, None])
    return LANDMARK_F(f) | LANDMARK_P(p)


@takes(Anova)
def anova(
    cohort: xr.Dataset,
    formula: str,
    *,
    sums: Sums = "II",
    permutations: int = 999,
    within: str | None = None,
    individuals: Any = "auto",
    pairwise: str | None = None,
    metric: str | None = None,
    covariance: Form = "diagonal",
    sigma: float | None = None,
    quantile: float = 0.5,
    alpha: float = 0.0,
    seed: int = 0,
) -> xr.Dataset:
    """Test which factors and covariates affect shape.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    formula
        The model's right-hand side as in R, such as `log(centroid_size) * species` or `site / population + sex`.
    sums
        The sums of squares: each term after those before it (I), after all that do not contain it (II), or after
        all others (III).
    permutations
        How many permutations to draw. The least p is 1 / (permutations + 1).
    within
        A column of blocks, such as the pairs of a paired design. Permutations stay within them.
    individuals
        A column or an array that says which specimens are replicates of one individual. With "auto" they are
        recognised from columns, ids and shapes, and with None every specimen counts as independent.
    pairwise
        A factor of the formula, or an interaction such as `species:sex`, whose groups are compared in pairs.
    metric, covariance, sigma, quantile, alpha
        A distance under which to test, as for `distances`. By default the aligned coordinates are tested.
    seed
        The seed of the permutations.

    Returns
    -------
    `df`, `ss`, `r2`, `f`, `z` and `p` over `term`, of which the last is `Residuals`; each group's adjusted
    `group_mean`; without a metric, the map `landmark_f` and its corrected `landmark_p`; and with `pairwise`,
    `pair_distance`, `pair_p` and `pair_p_corrected`.

    Examples
    --------
    >>> table = isd.anova(isd.simulate(60, landmarks=8), "log(centroid_size) + factor(group)")
    >>> float(table["p"].sel(term="factor(group)"))
    0.001
    """
    return Anova.given(locals(), individuals=recorded(individuals)).test(cohort, individuals)
