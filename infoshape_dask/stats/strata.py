"""What counts as one observation for each term, so that replicates are never taken for independent specimens.

A term that is constant within individuals is tested on their mean shapes. One that varies within them is tested
there, with specimens that agree in it averaged. Only the individuals themselves are tested against their replicates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from infoshape_dask.engine import columns, summaries
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import combined, ranks
from infoshape_dask.stats.design import Design
from infoshape_dask.stats.formula import Formula, Term
from infoshape_dask.stats.linear_model import LinearModel
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import Replicates
from infoshape_dask.stats.units import Units

_MOST_SHARES = 20  # levels of a factor whose shares in each individual are adjusted for


@dataclass(frozen=True)
class Stratum:
    """Some terms, and the units on which they are tested."""

    kind: Literal["between", "within", "specimens"]  # the first two are of individuals
    tested: tuple[Term, ...]
    units: Units
    runs: Column  # in which the units are exchanged, as `Permutations` takes them
    model: LinearModel


def strata(formula: Formula, kept: Column, replicates: Replicates, blocks: Predictor | None) -> list[Stratum]:
    """The strata that have terms to test, the coarsest first. Permutations stay within `blocks`."""
    if not (blocks or replicates.how):
        units = Units.each(kept)
        return [Stratum("specimens", formula.terms, units, units.count, LinearModel(_design(formula, units)))]
    block = Units.of(combined(kept, *([blocks.values] if blocks else [])))
    rows = columns.row_numbers(len(kept), columns.is_lazy(kept))
    individuals = Units.of(combined(kept, replicates.codes)) if replicates.how else Units.each(kept)
    named, replicated = {replicates.column, blocks and blocks.column}, individuals.are_means
    if blocks and not replicated:
        others = (each for each in formula.predictors.values() if each.column not in named)
        # What is constant within blocks can only be tested between them.
        individuals = block if any(block.agree_in(each.values) for each in others) else individuals
    if not individuals.are_means:
        return [
            _stratum("specimens", formula, formula.terms, combined(kept, block.labels, rows), block.labels)
        ]
    # Otherwise a factor with one individual at each level would be tested on the replicates.
    own = {
        name
        for name, each in formula.predictors.items()
        if (each.column in named or replicates.inferred) and _is_partition(each, individuals)
    }
    varying = [each for each in formula.predictors.values() if varies_within(each, individuals)]
    plain = formula.only(term for term in formula.terms if not own & set(term))
    inner = tuple(term for term in plain.terms if any(each.name in term for each in varying))
    outer = plain.only(term for term in plain.terms if term not in inner)
    found = []
    if outer.terms:
        nested = block.count < individuals.count and individuals.agree_in(block.labels)
        runs = block.labels if nested else np.zeros_like(block.labels)
        units = combined(kept, runs, individuals.labels, *_factor_values(outer))
        nuisance = Formula.of(*(share for each in varying for share in _shares(each)))
        model = Formula(nuisance.terms + outer.terms, nuisance.predictors | outer.predictors)
        found.append(_stratum("between", model, outer.terms, units, runs))
    if inner:
        runs = combined(kept, individuals.labels, block.labels)
        apart = [*_factor_values(plain), *(each.values for each in varying)] if replicated else [rows]
        found.append(_stratum("within", plain, inner, combined(kept, runs, *apart), runs, individuals.labels))
    if own:
        tested = tuple(term for term in formula.terms if term not in plain.terms)
        found.append(_stratum("specimens", formula, tested, combined(kept, block.labels, rows), block.labels))
    return found


def varies_within(predictor: Predictor, individuals: Units) -> bool:
    """Whether a predictor varies more within individuals than between them, as a side does and a size does not."""
    if predictor.levels is not None:
        mixed = summaries.mean(individuals.sizes * individuals.mixed(predictor.values))[0]
        return mixed * individuals.count > individuals.specimens / 2
    offsets, _, deviation = summaries.standardised(
        np.where(individuals.labels >= 0, predictor.values, np.nan)
    )
    between = summaries.mean(individuals.sizes * np.square(individuals.means(offsets)))[0] * individuals.count
    return between < individuals.specimens * deviation**2 / 2


def _is_partition(predictor: Predictor, groups: Units) -> bool:
    """Whether it is a factor whose levels are the `groups`."""
    if len(predictor.levels or ()) < groups.count or not groups.agree_in(predictor.values):
        return False
    return ranks(groups.shared(predictor.values))[1] == groups.count


def _factor_values(formula: Formula) -> list[Column]:
    return [each.values for each in formula.predictors.values() if each.levels is not None]


def _shares(predictor: Predictor) -> Iterator[Predictor]:
    """What varies within individuals, as covariates between them: one with only a left side is not unlike the rest."""
    if predictor.levels is None:
        yield predictor
    elif len(predictor.levels) <= _MOST_SHARES:
        for at, level in enumerate(predictor.levels[1:], 1):
            share = replace(predictor, name=f"{predictor.name} {level}", levels=None)
            yield replace(share, values=(predictor.values == at).astype(float))


def _stratum(
    kind: Literal["between", "within", "specimens"],
    formula: Formula,
    tested: tuple[Term, ...],
    units: Column,
    runs: Column,
    groups: Column = None,
) -> Stratum:
    own = Units.of(units)
    model = LinearModel(_design(formula, own), None if groups is None else own.shared(groups))
    return Stratum(kind, tested, own, own.shared(runs), model)


def _design(formula: Formula, units: Units) -> Design:
    return Design.of(
        Formula(formula.terms, {name: each.on(units) for name, each in formula.predictors.items()})
    )
