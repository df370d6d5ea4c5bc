"""The analysis of variance of a formula: each term tested in its stratum, and the table that they make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.analyses.statistics.significance import (
    LEVEL,
    RESIDUALS,
    circular_note,
    require_variation,
    table,
)
from infoshape_dask.engine import checkpoints
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.stats.distance_fit import DistanceFit
from infoshape_dask.stats.formula import Formula, Term, term_name
from infoshape_dask.stats.linear_model import Hypothesis, Sums
from infoshape_dask.stats.permutations import Permutations, p_values, z_scores
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.randomisation import Fit, Statistics
from infoshape_dask.stats.replicates import Replicates
from infoshape_dask.stats.shape_fit import ShapeFit
from infoshape_dask.stats.strata import Stratum, strata

_UNITS = {"between": "individuals", "within": "observations within individuals", "specimens": "specimens"}


@dataclass
class Tested:
    """A term, and all that its test found."""

    stratum: Stratum
    shapes: ShapeFit  # of the coordinates
    fit: Fit  # the same, or that of the distances
    hypothesis: Hypothesis
    statistics: Statistics


@dataclass
class Plan:
    """Where and against what each term of a formula is tested. Making one reads no shapes."""

    formula: Formula
    strata: list[Stratum]
    hypotheses: dict[Term, Hypothesis]
    notes: list[str]

    @classmethod
    def of(
        cls, cohort: xr.Dataset, formula: Formula, sums: Sums, replicates: Replicates, within: str | None
    ) -> Self:
        blocks = None if within is None else Predictor.blocks(cohort, within)
        used = formula.predictors | ({blocks.name: blocks} if blocks else {})
        kept, notes = Formula(formula.terms, used).complete(cohort)
        for predictor in formula.predictors.values():
            require_variation(predictor, kept)
        removed = Formula.of(*_removed(cohort, formula))
        model = Formula(removed.terms + formula.terms, removed.predictors | formula.predictors)
        found, hypotheses = strata(model, kept, replicates, blocks), {}
        found = [replace(each, tested=tuple(t for t in each.tested if t in formula.terms)) for each in found]
        found = [each for each in found if each.tested]
        notes += formula.codes_noted()
        if removed.terms:
            notes.append(f"The model also holds what the shapes were adjusted for: {_named(removed.terms)}.")
        for stratum in found:
            _require_error(stratum)
            for term in stratum.tested:
                hypotheses[term] = _hypothesis(stratum, term, sums)
            notes += _described(stratum, hypotheses, sums)
        notes += [circular_note(name) for name, each in formula.predictors.items() if each.circular]
        return cls(formula, found, hypotheses, list(dict.fromkeys(notes)))

    def stratum_of(self, term: Term) -> Stratum:
        return next(each for each in self.strata if term in each.tested)

    def run(
        self,
        cohort: xr.Dataset,
        count: int,
        seed: int,
        metric: Metric[Any] | None = None,
        also: tuple[Term, Hypothesis] | None = None,
        mapped: bool = True,
    ) -> tuple[dict[Term, Tested], Statistics | None]:
        """Each term's test by `count` permutations, and that of one more hypothesis in the stratum of a term.

        Unless they are to be `mapped`, single landmarks are not tested.
        """
        tested, further = {}, None
        for stratum in self.strata:
            hypotheses = [self.hypotheses[term] for term in stratum.tested]
            extra = [also[1]] if also and also[0] in stratum.tested else []
            with checkpoints.scope(stratum.kind):
                shapes = ShapeFit.of(cohort, stratum.units, stratum.model)
                fit = DistanceFit.of(cohort, stratum.units, stratum.model, metric) if metric else shapes
                if fit.is_exact:
                    raise InfoshapeError(
                        f"no variation in shape is left to test {_named(stratum.tested)} against"
                    )
                asked, permutations = hypotheses + extra, Permutations.of(stratum.runs, count, seed)
                found = (
                    list(_under_distance(cohort, shapes, fit, metric, asked, permutations))
                    if metric
                    else (shapes if mapped else shapes.unmapped()).randomised(asked, permutations)
                )
            further = found.pop() if extra else further
            for term, hypothesis, statistics in zip(stratum.tested, hypotheses, found, strict=True):
                tested[term] = Tested(stratum, shapes, fit, hypothesis, statistics)
        return {term: tested[term] for term in self.formula.terms}, further

    def tabulated(self, tested: dict[Term, Tested]) -> tuple[dict[str, xr.Variable], list[str], list[str]]:
        """The table's variables, its rows' names, and all the notes. Sums of squares are on the finest units' scale."""
        fits = {each.stratum.kind: each.fit for each in tested.values()}
        finest, rows, notes = fits[self.strata[-1].kind], {}, list(self.notes)
        scales = {kind: finest.model.count / fit.model.count for kind, fit in fits.items()}
        for term, each in tested.items():
            f, df, error = each.statistics.f, len(each.hypothesis.tested), each.fit.model.residual_df
            ss = each.fit.squares(each.hypothesis.tested).sum()
            observed = f[0] * (np.nan if self.formula.is_circular(term) else 1)
            ratio = ss / df / (each.fit.residual.sum() / error)
            test = z_scores(observed, f[1:])[0], p_values(observed, f[1:])[0]
            rows[term_name(term)] = [df, ss * scales[each.stratum.kind], ratio, *test, error]
            if len(f) > 10 / LEVEL and (least := p_values(f.max(axis=0), f[1:])[0]) > LEVEL:
                notes.append(
                    f"Too few {_UNITS[each.stratum.kind]} can be exchanged to test {term_name(term)}: its p could "
                    f"not fall below about {least:.2g}."
                )
        if self.strata[-1].kind == "within":
            outer = fits.get("between")
            rows["Individuals"] = (
                [outer.model.residual_df, outer.residual.sum() * scales["between"]]
                if outer
                else [finest.model.group_count - 1, finest.whole - finest.total.sum()]
            )
        if len({*rows, RESIDUALS}) < len(tested) + 1 + (self.strata[-1].kind == "within"):
            raise InfoshapeError("formula: a column has the name of a row of the table; rename it")
        rows[RESIDUALS] = [finest.model.residual_df, finest.residual.sum()]
        return table(rows, finest.whole), list(rows), notes


def _under_distance(
    cohort: xr.Dataset,
    shapes: ShapeFit,
    fit: Fit,
    metric: Metric[Any],
    hypotheses: list[Hypothesis],
    permutations: Permutations,
) -> Iterator[Statistics]:
    """Each test measures the shapes less its reduced model.

    An effect that is straight in the coordinates is curved under a distance, and what a linear model left of it
    would pass for the effect of any term that goes with it.
    """
    for at, each in enumerate(hypotheses):
        with checkpoints.scope(str(at)):
            own = fit
            if len(each.reduced):
                own = DistanceFit.of(shapes.without(cohort, each.reduced), fit.units, fit.model, metric)
            (found,) = own.randomised([each], permutations)
        yield found


def _named(terms: Sequence[Term]) -> str:
    return ", ".join(map(term_name, terms))


def _removed(cohort: xr.Dataset, formula: Formula) -> Iterator[Predictor]:
    """What `adjust` took out, unless the formula has it. Its degrees of freedom are gone, and F would be too large."""
    read = {column for each in formula.predictors.values() for column in each.columns}
    for removed in adjustment.of(cohort):
        for each in removed.covariates:
            if not removed.settled and each.column not in read:
                yield each.predictor(cohort)


def _require_error(stratum: Stratum) -> None:
    if stratum.model.residual_df < 1:
        advice = {
            "between": "What is constant within individuals is tested between them, and replicates do not count",
            "within": "It is tested within individuals, where specimens that agree in it count as one",
            "specimens": "Use fewer terms",
        }[stratum.kind]
        raise InfoshapeError(
            f"too few {_UNITS[stratum.kind]} to test {_named(stratum.tested)}: {stratum.model.count:,} leave "
            f"no residual degrees of freedom. {advice}"
        )


def _hypothesis(stratum: Stratum, term: Term, sums: Sums) -> Hypothesis:
    model = stratum.model
    hypothesis = model.hypothesis(term, after := model.adjusted_for(term, sums))
    if len(hypothesis.tested):
        return hypothesis
    if not len(model.hypothesis(term, []).tested):
        raise InfoshapeError(
            f"{term_name(term)} has no degrees of freedom among these {_UNITS[stratum.kind]}"
        )
    culprits = [each for each in after if not len(model.hypothesis(term, [each]).tested)] or after
    raise InfoshapeError(
        f"{term_name(term)} is confounded with {_named(culprits)}, and has no effect of its own to test. Leave one "
        "out, or nest the finer factor in the coarser, as in genus / species"
    )


def _described(stratum: Stratum, hypotheses: dict[Term, Hypothesis], sums: Sums) -> Iterator[str]:
    """How the terms of a stratum were treated, where that is not plain from the formula."""
    model, formula = stratum.model, stratum.model.design.formula
    if stratum.kind == "between":
        yield f"Tested between {model.count:,} individuals, on their means: {_named(stratum.tested)}."
    elif stratum.kind == "within":
        yield f"Tested within {model.group_count:,} individuals: {_named(stratum.tested)}."
    for term in stratum.tested:
        coding, name, factors = model.design.codings[term], term_name(term), formula.factors(term)
        cells = int(np.prod([len(formula.predictors[factor].levels or ()) for factor in factors]))
        crossed = len(factors) > 1 and all((factor,) in formula.terms for factor in factors)
        if crossed and (empty := cells - len(coding.contrasts)):
            yield f"{name} has {empty:,} empty of its {cells:,} cells, and is tested on the others."
        if lost := coding.contrasts.shape[1] - len(hypotheses[term].tested):
            yield f"{name} is partly confounded with other terms, which took {lost:,} of its degrees of freedom."
        if sums == "III" and factors and formula.covariates(term) and factors in formula.terms:
            where = term_name(formula.covariates(term))
            yield f"With sums of type III, {term_name(factors)} is tested where {where} is 0."
