"""A mixture of Student distributions with one shrunk covariance, over the scores of a `Space`."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.student_mixture.points import (
    squared_distances,
    squared_lengths,
    whitener,
)
from infoshape_dask.geometry.arrays import Array

_FREEDOM = 10  # of the Student tails, which keep odd specimens from dragging a centre
_EVENNESS = 1 / 3  # of the groups' weights is shared equally, so that small groups are not starved
_TRUSTED = 1000  # specimens beyond which the shrinkage stops falling
_SETTLED = 0.02  # the greatest change of a membership at which refining stops
_TINY = 1e-3  # of a specimen, so that an emptied group still has a centre


class Sums(NamedTuple):
    """Sufficient statistics: all that travels from a block."""

    counts: Array  # (k,) of the memberships
    masses: Array  # (k,) of the memberships times the specimens' weights
    first: Array  # (k, p)
    second: Array  # (p, p)

    @classmethod
    def of(cls, scores: Array, memberships: Array, weights: Array) -> Self:
        weighted, scaled = memberships * weights[:, None], scores * np.sqrt(weights)[:, None]
        return cls(memberships.sum(axis=0), weighted.sum(axis=0), weighted.T @ scores, scaled.T @ scaled)

    def merge(self, other: Self) -> Self:
        return type(self)(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


@dataclass(frozen=True)
class StudentMixture:
    """The mixture's parameters."""

    means: Array  # (k, p)
    covariance: Array  # (p, p) within the groups
    shares: Array  # (k,)
    ridge: float  # what shrinkage added to every variance
    trust: float = 0.0  # what one specimen's scatter weighs in the covariance

    @classmethod
    def fit(cls, sums: Sums) -> Self:
        means, count = sums.first / (sums.masses + 1e-12)[:, None], sums.counts.sum()
        scatter = sums.second - sums.first.T @ means
        freedom = max(count - len(means), 1)
        divisor, shrinkage = freedom * sums.masses.sum() / count, _shrinkage(scatter, freedom)
        # Groups of copies have no scatter, and a cohort of copies has no scale at all.
        ridge = (
            max(shrinkage * scatter.diagonal().mean() / divisor, 1e-9 * np.trace(sums.second) / count) or 1.0
        )
        trust = (1 - shrinkage) / divisor
        shares = (1 - _EVENNESS) * sums.counts / count + _EVENNESS / len(means)
        return cls(means, trust * scatter + ridge * np.eye(len(scatter)), shares, float(ridge), float(trust))

    @classmethod
    def of(cls, scores: Array, memberships: Array) -> Self:
        """Fitted to specimens of equal weight."""
        return cls.fit(Sums.of(scores, memberships, np.ones(len(scores))))

    @cached_property
    def whitener(self) -> Array:
        return whitener(self.covariance)

    def squares(self, scores: Array) -> Array:
        """Squared Mahalanobis distances (n, k) to the centres."""
        return squared_distances(scores @ self.whitener, self.means @ self.whitener)

    def memberships(self, squares: Array) -> Array:
        """The probabilities (n, k) at these squared distances."""
        logs = np.log(self.shares) - (_FREEDOM + len(self.covariance)) / 2 * np.log1p(squares / _FREEDOM)
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def weights(self, squares: Array, memberships: Array) -> Array:
        """How much each specimen counts in the next fit: less, the farther out it lies."""
        return np.asarray(
            (_FREEDOM + len(self.covariance)) * (memberships / (_FREEDOM + squares)).sum(axis=1)
        )

    def labels(self, scores: Array) -> NDArray[np.intp]:
        """Each specimen's likeliest group."""
        return np.asarray(self.memberships(self.squares(scores)).argmax(axis=1))

    def spherical(self) -> Self:
        """The mixture that labels as K-means would with these centres."""
        (clusters, components), variance = self.means.shape, float(self.covariance.diagonal().mean())
        return type(self)(
            self.means, variance * np.eye(components), np.full(clusters, 1 / clusters), variance
        )

    def reordered(self, order: NDArray[np.intp]) -> Self:
        return type(self)(self.means[order], self.covariance, self.shares[order], self.ridge)


def refine(scores: Array, memberships: Array, steps: int) -> tuple[StudentMixture, Array]:
    """Expectation-maximisation in which each specimen is judged by the fit to all the others.

    With about as many components as specimens, ordinary EM never leaves its start, because every specimen bends
    the covariance in favour of the group that it is already in.
    """
    weights: Array = np.ones(len(scores))
    for step in range(steps):
        sums = Sums.of(scores, memberships, weights)
        groups, before = StudentMixture.fit(sums), memberships
        squares = squares_without_self(groups, sums, scores, memberships, weights)
        memberships = groups.memberships(squares)
        weights = groups.weights(squares, memberships)
        if step and np.abs(memberships - before).max() < _SETTLED:
            break
    return groups, memberships


def held_out_squares(scores: Array, memberships: Array) -> Array:
    """Each specimen's squared distances (n, k) to the centres of the fit to all the others."""
    weights = np.ones(len(scores))
    sums = Sums.of(scores, memberships, weights)
    return squares_without_self(StudentMixture.fit(sums), sums, scores, memberships, weights)


def _shrinkage(scatter: Array, freedom: float) -> float:
    """The share of the covariance that is spherical.

    That is what p more specimens with spherical scatter would make it, unless the scatter is about as round as
    chance would leave it. The estimate of Chen and others (2010) tells that, and is cubed because it shrinks
    real cohorts too far: their groups differ where the variance is least.
    """
    size, trace, squares = len(scatter), np.trace(scatter), np.square(scatter).sum()
    noise, signal = squares + trace**2, (freedom + 1) * (squares - trace**2 / size)
    return float(max(size / (size + min(freedom, _TRUSTED)), (noise / signal) ** 3 if noise < signal else 1))


def squares_without_self(
    groups: StudentMixture, sums: Sums, scores: Array, memberships: Array, weights: Array
) -> Array:
    """By Sherman and Morrison's formula. It is exact for memberships of 0 and 1, at a fixed ridge."""
    white, centres = scores @ groups.whitener, groups.means @ groups.whitener
    residual = white - memberships @ centres
    along = np.einsum("ij,ij->i", residual, white)[:, None] - residual @ centres.T
    own = memberships * weights[:, None] / (sums.masses + _TINY)
    pull = weights / np.maximum(1 - (memberships * own).sum(axis=1), _TINY) * groups.trust
    release = pull / np.maximum(1 - pull * squared_lengths(residual), _TINY)
    return np.asarray((squared_distances(white, centres) + release[:, None] * along**2) / (1 - own) ** 2)
