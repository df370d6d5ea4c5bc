"""What a model expects of each group and at the ends of each covariate, and the differences between groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.statistics.significance import PAIR_CORRECTED, PAIR_P, pairs_of
from infoshape_dask.analyses.statistics.terms import Plan, Tested
from infoshape_dask.engine.summaries import extent
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.stats.design import Design
from infoshape_dask.stats.formula import Formula, Term, term_name
from infoshape_dask.stats.linear_model import Hypothesis, difference
from infoshape_dask.stats.permutations import corrected_p_values, p_values, z_scores

GROUP_MEAN = schema.Variable("group_mean", ("group", "landmark", "axis"), "the group's adjusted mean shape")
GROUP_TERM = schema.Variable("group_term", ("group",), "the term that the group is a level or an end of")
PAIR_DISTANCE = schema.Variable("pair_distance", ("pair",), "the distance between the groups' adjusted means")
PAIR_Z = schema.Variable("pair_z", ("pair",), "the standard score of the difference among the permutations")


def levels(design: Design, term: Term) -> dict[str, dict[str, float]]:
    """The settings of each cell of a term of factors, or of both ends of a covariate, by name."""
    predictors, coding = design.formula.predictors, design.codings[term]
    if not coding.levels:
        ends = zip(("least", "greatest"), extent(predictors[term[0]].values), strict=True)
        return {f"{end} {term[0]}": {term[0]: value} for end, value in ends}
    cells = [dict(zip(term, cell, strict=True)) for cell in zip(*map(coding.levels.get, term), strict=True)]
    return {
        ".".join((predictors[name].levels or ())[at] for name, at in cell.items()): cell for cell in cells
    }


def adjusted_means(
    tested: dict[Term, Tested], paired: Term | None
) -> tuple[dict[str, xr.Variable], list[str]]:
    """Least-squares means for each main effect and the `paired` term, and their names. NaN if none is determined."""
    names, terms, shapes = list[str](), [], []
    for term, each in tested.items():
        if len(term) == 1 or term == paired:
            settings = levels(each.stratum.model.design, term)
            names += settings
            terms += [term_name(term)] * len(settings)
            shapes.append(_expected(each, list(settings.values())))
    if len(set(names)) < len(names):
        names = [f"{term} {name}" for term, name in zip(terms, names, strict=True)]
    means = np.concatenate([np.empty((0, *next(iter(tested.values())).shapes.mean.shape)), *shapes])
    return GROUP_MEAN(means) | GROUP_TERM(np.array(terms, object)), names


def _expected(tested: Tested, settings: list[dict[str, float]]) -> Array:
    model, design = tested.stratum.model, tested.stratum.model.design
    usual, features = design.row({}), model.centre
    actual = {term: features @ coding.columns for term, coding in design.codings.items()}
    rows = [difference(usual, actual), *(difference(design.row(each), usual) for each in settings)]
    directions, determined = model.estimators(rows)
    shift, *changes = tested.shapes.changes(directions)
    return np.where(determined[1:, None, None], tested.shapes.mean + shift + changes, np.nan)


@dataclass(frozen=True)
class Pairs:
    """The differences between the adjusted means of every two groups of a term."""

    term: Term
    names: list[str]
    directions: Array
    hypothesis: Hypothesis

    @classmethod
    def of(cls, plan: Plan, asked: Formula) -> Self:
        """The pairs of the one term that was `asked` for, under the model without its factors."""
        term = next(_matching(plan.formula, asked), None)
        if term is None:
            there = ", ".join(
                term_name(each) for each in plan.formula.terms if not plan.formula.covariates(each)
            )
            raise InfoshapeError(
                f"pairwise must be a term of the formula that has only factors: {there or 'none is'}"
            )
        model = plan.stratum_of(term).model
        settings = levels(model.design, term)
        first, second, names = pairs_of(settings, f"pairwise: {term_name(term)}")
        rows = [model.design.row(each) for each in settings.values()]
        directions, determined = model.estimators(
            [difference(rows[a], rows[b]) for a, b in zip(first, second, strict=True)]
        )
        if not determined.all():
            raise InfoshapeError(
                f"pairwise: {names[int(determined.argmin())]} cannot be compared, since {term_name(term)} is "
                "confounded with other terms"
            )
        others = [each for each in model.terms if not set(each) & set(term)]
        return cls(term, names, directions, model.contrasts(directions, others))

    def variables(self, tested: Tested, f: Array, circular: bool) -> dict[str, xr.Variable]:
        """Their distances and tests, from the F of each as observed and permuted."""
        distances = np.sqrt(tested.fit.squares(self.directions).sum(axis=1).clip(0))
        observed: NDArray[np.float64] = f[0] * (np.nan if circular else 1)
        return (
            PAIR_DISTANCE(distances)
            | PAIR_Z(z_scores(observed, f[1:]))
            | PAIR_P(p_values(observed, f[1:]))
            | PAIR_CORRECTED(corrected_p_values(observed, f[1:]))
        )


def _matching(formula: Formula, asked: Formula) -> Iterator[Term]:
    """The terms of factors on the same columns as the last term that was `asked` for."""
    wanted = {asked.predictors[name].column for name in asked.terms[-1]}
    for term in formula.terms:
        if not formula.covariates(term) and {formula.predictors[name].column for name in term} == wanted:
            yield term
