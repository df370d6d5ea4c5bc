"""The linear model: all that follows from a design alone, before any shape is read.

A *direction* is a combination of the design's features, centred within the model's groups, as a row of weights. The
sum of squares along one of unit length is the square of its product with the shapes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine import summaries
from infoshape_dask.engine.columns import Column
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.design import Design, Features
from infoshape_dask.stats.formula import Term
from infoshape_dask.stats.group_sums import GroupSums

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Sums = Literal["I", "II", "III"]

_COLLINEAR = 1e-11  # of a feature's sum of squares: less is rounding
_ALIASED = 1e-7  # of a column's length


@dataclass(frozen=True)
class Hypothesis:
    """That the shapes do not vary along the `tested` directions, once the `reduced` model is taken out."""

    reduced: Array  # orthonormal directions
    tested: Array  # orthonormal directions; or, if they are tested `separately`, any of unit length
    separately: bool = False


class LinearModel:
    """A design on some units, with an intercept for each of their `groups`; by default there is one."""

    def __init__(self, design: Design, groups: Column = None) -> None:
        self.design, features = design, design.features
        self.count = len(features.index)  # of the units
        self.groups = np.zeros_like(features.index, np.int32, shape=self.count) if groups is None else groups
        self.group_count = 1 if groups is None else int(summaries.extent(groups)[1]) + 1
        self.sums = GroupSums.of(features, self.groups, self.group_count)
        gram = summaries.folded(partial(_products, features.width), add, features.index, features.value)
        moments = self.sums.total(_between)
        self.between, self.centre = moments[:-1], moments[-1] / self.count  # the latter is the features' mean
        scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        values, vectors = np.linalg.eigh((gram - self.between) / scale / scale[:, None])
        lengths, vectors = np.sqrt(values[values > _COLLINEAR, None]), vectors.T[values > _COLLINEAR]
        # Orthonormal directions that span all features, and each term's columns as coordinates along them.
        self._axes = vectors / scale / lengths
        self._lengths, self._columns = {}, {}
        for term, coding in design.codings.items():
            length = np.sqrt(np.einsum("fc,fc->c", coding.columns, gram @ coding.columns).clip(0))
            self._lengths[term] = np.where(length > 0, length, 1.0)
            self._columns[term] = (lengths * vectors * scale) @ coding.columns / self._lengths[term]
        self.basis = self._span(self.terms) @ self._axes
        self.residual_df = self.count - self.group_count - len(self.basis)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.design.formula.terms

    def adjusted_for(self, term: Term, sums: Sums) -> list[Term]:
        """The terms that are taken out before `term` is tested."""
        if sums == "I":
            return list(self.terms[: self.terms.index(term)])
        return [each for each in self.terms if each != term and (sums == "III" or not set(each) > set(term))]

    def hypothesis(self, term: Term, after: Iterable[Term]) -> Hypothesis:
        """That `term` adds nothing to the terms that it comes `after`."""
        reduced = self._span(after)
        return Hypothesis(reduced @ self._axes, self._span([term], reduced) @ self._axes)

    def contrasts(self, directions: Array, after: Iterable[Term]) -> Hypothesis:
        """That each of some `estimators` has the expectation 0."""
        lengths = np.linalg.norm(directions @ np.linalg.pinv(self._axes), axis=1, keepdims=True)
        return Hypothesis(self._span(after) @ self._axes, directions / lengths, separately=True)

    def estimators(self, rows: Sequence[Mapping[Term, Array]]) -> tuple[Array, NDArray[np.bool_]]:
        """The directions whose products with the shapes are the expected changes for these `rows` of the design.

        The model is that of the rows' terms. Also whether the data determine each; one that they do not gets the
        estimate with the least coefficients.
        """
        terms = list(rows[0])
        columns = np.hstack([self._columns[term] for term in terms])
        wanted = np.array([np.hstack([row[term] / self._lengths[term] for term in terms]) for row in rows])
        left, values, right = np.linalg.svd(columns, full_matrices=False)
        left, values, right = left[:, values > _ALIASED], values[values > _ALIASED], right[values > _ALIASED]
        lost = np.linalg.norm(wanted - wanted @ right.T @ right, axis=1)
        return (wanted @ right.T / values) @ left.T @ self._axes, lost <= 1e-6 * np.linalg.norm(
            wanted, axis=1
        )

    def _span(self, terms: Iterable[Term], beyond: Array | None = None) -> Array:
        """Orthonormal rows of coordinates for what the `terms` span `beyond` other such rows."""
        columns = np.hstack([np.empty((len(self._axes), 0)), *(self._columns[term] for term in terms)])
        columns = columns if beyond is None else columns - beyond.T @ (beyond @ columns)
        left, values, _ = np.linalg.svd(columns, full_matrices=False)
        return np.asarray(left.T[values > _ALIASED])


def _products(width: int, index: Labels, value: Array) -> Array:
    features = Features(index, value, width).matrix()
    return np.asarray((features.T @ features).toarray())


def _between(sums: "csr_array", sizes: Array) -> Array:
    """The part of the features' products that lies between some groups, above the features' sums."""
    return np.vstack([(sums.T @ (sums * (1 / sizes))).toarray(), sums.sum(axis=0)])


def difference(row: Mapping[Term, Array], other: Mapping[Term, Array]) -> dict[Term, Array]:
    """One row of a design less another."""
    return {term: row[term] - other[term] for term in row}


def averaging(groups: NDArray[Any]) -> "csr_array":
    """The matrix that averages rows within their `groups`."""
    from scipy.sparse import csr_array

    return csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))
