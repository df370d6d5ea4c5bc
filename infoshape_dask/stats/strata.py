"""What counts as one observation for each term, so that replicates are never taken for independent specimens.

A term that is constant within individuals is tested on their mean shapes. One that varies within them is tested
there, with specimens that agree in it averaged. Only the individuals themselves are tested against their replicates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import combined
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.design import Design
from infoshape_dask.stats.formula import Formula, Term
from infoshape_dask.stats.linear_model import LinearModel
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import Replicates
from infoshape_dask.stats.units import Units, is_constant, members

_MOST_SHARES = 20  # levels of a factor whose shares in each individual are adjusted for


@dataclass(frozen=True)
class Stratum:
    """Some terms, and the units on which they are tested."""

    kind: Literal["between", "within", "specimens"]  # the first two are of individuals
    tested: tuple[Term, ...]
    units: Units
    runs: Labels | int  # in which the units are exchanged, as `Permutations` takes them
    model: LinearModel


def strata(formula: Formula, kept: Column, replicates: Replicates, blocks: Predictor | None) -> list[Stratum]:
    """The strata that have terms to test, the coarsest first. Permutations stay within `blocks`.

    With those or with replicates, no column may be lazy.
    """
    if not (blocks or replicates.how):
        units = Units.each(kept)
        return [Stratum("specimens", formula.terms, units, units.count, LinearModel(_design(formula, units)))]
    block, rows = combined(kept, *([blocks.values] if blocks else [])), np.arange(len(kept))
    individuals = combined(kept, np.asarray(replicates.codes))
    named = {replicates.column, blocks and blocks.column}
    replicated = individuals.max() + 1 < kept.sum()
    if blocks and not replicated:
        others = (each for each in formula.predictors.values() if each.column not in named)
        # What is constant within blocks can only be tested between them.
        individuals = block if any(is_constant(each.values, block) for each in others) else individuals
    if individuals.max() + 1 == kept.sum():
        return [_stratum("specimens", formula, formula.terms, combined(kept, block, rows), block)]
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
        nested = is_constant(block, individuals) and block.max() < individuals.max()
        runs = block if nested else np.zeros_like(block)
        units = combined(kept, runs, individuals, *_factor_values(outer))
        nuisance = Formula.of(*(share for each in varying for share in _shares(each)))
        model = Formula(nuisance.terms + outer.terms, nuisance.predictors | outer.predictors)
        found.append(_stratum("between", model, outer.terms, units, runs))
    if inner:
        runs = combined(kept, individuals, block)
        apart = [*_factor_values(plain), *(each.values for each in varying)] if replicated else [rows]
        found.append(_stratum("within", plain, inner, combined(kept, runs, *apart), runs, individuals))
    if own:
        tested = tuple(term for term in formula.terms if term not in plain.terms)
        found.append(_stratum("specimens", formula, tested, combined(kept, block, rows), block))
    return found


def varies_within(predictor: Predictor, individuals: Labels) -> bool:
    """Whether a predictor varies more within individuals than between them, as a side does and a size does not."""
    values, own = predictor.values[individuals >= 0], individuals[individuals >= 0]
    if predictor.levels is None:
        return bool(np.var(values - predictor.on(Units.of(individuals)).values[own]) > np.var(values) / 2)
    mixed = np.bincount(own, values != values[members(own)][own]) > 0
    return bool(mixed[own].mean() > 0.5)


def _is_partition(predictor: Predictor, groups: Labels) -> bool:
    """Whether it is a factor whose levels are the `groups`."""
    if predictor.levels is None or not is_constant(predictor.values, groups):
        return False
    return len(np.unique(predictor.values[members(groups)])) == int(groups.max()) + 1


def _factor_values(formula: Formula) -> list[Array]:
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
    units: Labels,
    runs: Labels,
    groups: Labels | None = None,
) -> Stratum:
    rows, own = members(units), Units.of(units)
    model = LinearModel(_design(formula, own), None if groups is None else groups[rows])
    return Stratum(kind, tested, own, runs[rows], model)


def _design(formula: Formula, units: Units) -> Design:
    return Design.of(
        Formula(formula.terms, {name: each.on(units) for name, each in formula.predictors.items()})
    )
