"""A formula's design, held so that a factor costs the same however many levels it has.

Each column of the design is a combination of *features*: the indicator of a cell of some factors, alone or times a
standardised covariate. A row has one feature in each of a few parts, so products with the shapes are sums by cell.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine.columns import Column, side_by_side, stored
from infoshape_dask.engine.grouped import firsts
from infoshape_dask.engine.levels import combinations
from infoshape_dask.engine.summaries import extent, standardised
from infoshape_dask.engine.taking import take
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array, Weighed
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.formula import Formula, Term, term_name

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_FEATURES = 2000
_ROUNDING = 1e-11  # of a covariate's size: a smaller spread is the arithmetic's


@dataclass(frozen=True)
class Features(Weighed):
    """A sparse matrix of `width` columns, with one entry of each row in each part."""

    index: Column  # (rows, parts)
    value: Column  # (rows, parts)
    width: int

    def take(self, rows: Any) -> Self:
        return type(self)(self.index[rows], self.value[rows], self.width)

    def matrix(self) -> "csr_array":
        from scipy.sparse import csr_array

        starts = np.arange(len(self.index) + 1) * self.index.shape[1]
        return csr_array((self.value.ravel(), self.index.ravel(), starts), (len(self.index), self.width))


@dataclass(frozen=True)
class Coding:
    """One term's columns."""

    levels: dict[str, Labels]  # of each of its factors, in each of its cells that is not empty
    contrasts: Array  # (cells, columns)
    centre: float  # the product of its covariates counts from here,
    scale: float  # in steps of this
    columns: Array  # (features, columns)


@dataclass(frozen=True)
class Design:
    """A term's columns sum to zero over the cells of each lesser term in the model, unweighted.

    With no empty cell, they span what R's sum contrasts do. With some, or with nesting, they still give type III.
    """

    formula: Formula
    features: Features
    codings: dict[Term, Coding]

    @classmethod
    def of(cls, formula: Formula) -> Self:
        """The design of a formula whose predictors have no blanks and no unused levels."""
        split = {term: (formula.factors(term), formula.covariates(term)) for term in formula.terms}
        wanted = list(dict.fromkeys([*split.values(), *((each, ()) for each, _ in split.values() if each)]))
        zeros = np.zeros_like(next(iter(formula.predictors.values())).values, np.int32)
        cells = {(): zeros} | {
            factors: combinations(*(formula.predictors[name].values for name in factors))
            for factors in dict(wanted)
            if factors
        }
        counts = {factors: int(extent(codes)[1]) + 1 for factors, codes in cells.items()}
        # The cells of fewer factors are sums of those of more.
        parts = [
            part for part in wanted if not any(other != part and _holds(other, part) for other in wanted)
        ]
        starts = np.cumsum([0, *(counts[factors] for factors, _ in parts)])
        if starts[-1] > MAX_FEATURES:
            widest = max(split, key=lambda term: counts[split[term][0]])
            raise InfoshapeError(
                f"the model has {starts[-1]:,} cells and slopes, most of them in {term_name(widest)}; the limit is "
                f"{MAX_FEATURES:,}. Individuals need not be a term: name their column in `individuals`"
            )
        members = {factors: firsts(cells[factors], count) for factors, count in counts.items()}
        numbers = {each: _standardised(formula, each, zeros) for each in {part[1] for part in wanted}}
        features = Features(
            stored(side_by_side(np.int32, *(cells[part[0]] + starts[at] for at, part in enumerate(parts)))),
            stored(side_by_side(float, *(numbers[covariates][0] for _, covariates in parts))),
            int(starts[-1]),
        )

        def spread(part: tuple[Term, Term], contrasts: Array) -> Array:
            at = next(at for at, other in enumerate(parts) if _holds(other, part))
            columns = np.zeros((features.width, contrasts.shape[1]))
            columns[starts[at] : starts[at + 1]] = contrasts[take(cells[part[0]], members[parts[at][0]])]
            return columns

        codings = {}
        for term, (factors, covariates) in split.items():
            rows, (_, mean, scale) = members[factors], numbers[covariates]
            lesser = [part for part in [*split.values(), ((), ())] if _holds(split[term], part)]
            contrasts = _orthogonal(
                [take(cells[part[0]], rows) for part in lesser if part != split[term]], len(rows)
            )
            columns = spread(split[term], contrasts)
            if factors and covariates:  # not centred, since type III tests the factors where these are 0
                columns += mean / scale * spread((factors, ()), contrasts)
            levels = {name: take(formula.predictors[name].values, rows).astype(np.int32) for name in factors}
            codings[term] = Coding(levels, contrasts, 0.0 if factors else mean, scale, columns)
        return cls(formula, features, codings)

    def row(self, settings: Mapping[str, float]) -> dict[Term, Array]:
        """Each term's columns where some predictors have these values, or the levels of these numbers.

        Other covariates are at their means, and the levels of other factors count equally.
        """
        found, predictors = {}, self.formula.predictors
        for term, coding in self.codings.items():
            agree = np.ones(len(coding.contrasts), bool)
            for name in coding.levels.keys() & settings.keys():
                agree &= coding.levels[name] == settings[name]
            covariates = self.formula.covariates(term)
            product = np.prod([settings.get(name, predictors[name].mean) for name in covariates])
            found[term] = (product - coding.centre) / coding.scale * coding.contrasts[agree].mean(axis=0)
        return found


def _holds(part: tuple[Term, Term], other: tuple[Term, Term]) -> bool:
    return part[1] == other[1] and set(part[0]) >= set(other[0])


def _standardised(formula: Formula, covariates: Term, zeros: Column) -> tuple[Column, float, float]:
    """The covariates' product, with the mean and deviation that were taken out. It is 0 if it is constant."""
    if not covariates:
        return zeros + 1, 0.0, 1.0
    offsets, mean, scale = standardised(math.prod(formula.predictors[name].values for name in covariates))
    return (offsets / scale, mean, scale) if scale > _ROUNDING * abs(mean) else (zeros, mean, 1.0)


def _orthogonal(divisions: list[NDArray[Any]], cells: int) -> Array:
    """An orthonormal basis of the values over `cells` that sum to zero in every group of each of the `divisions`."""
    products = np.zeros((cells, cells))
    for groups in divisions:
        products += groups[:, None] == groups
    values, vectors = np.linalg.eigh(products)
    return np.asarray(vectors[:, values < 1e-8])
