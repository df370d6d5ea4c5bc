"""Dividing the specimens that are in memory: into a given number, into what the gaps support, or from known labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.kmeans.lloyd import too_few_shapes
from infoshape_dask.analyses.clustering.separation import CLEAR, Evidence, Gaps
from infoshape_dask.analyses.clustering.student_mixture.branches import branches
from infoshape_dask.analyses.clustering.student_mixture.calibration import fitted_temperature
from infoshape_dask.analyses.clustering.student_mixture.consensus import Ensemble
from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture
from infoshape_dask.analyses.clustering.student_mixture.held_out import calibrated_cut
from infoshape_dask.analyses.clustering.student_mixture.model import Model
from infoshape_dask.analyses.clustering.student_mixture.points import indicators, residuals
from infoshape_dask.analyses.clustering.student_mixture.sampling import Pool, representatives
from infoshape_dask.analyses.clustering.student_mixture.seeded import from_known
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels

_PER_SEARCH = 0.3
_MOST_STRAYS = 300  # outliers among which small groups are sought


class Division(NamedTuple):
    """A mixture, with the support that each specimen's place in it has."""

    groups: StudentMixture
    votes: Array  # (n, k) the share of the starts that put a specimen in each cluster
    agreement: float  # the mean adjusted Rand index with the starts; NaN if they did not give these clusters


@dataclass(frozen=True)
class Sample:
    """The specimens on which the fit is started, and the larger random pool on which gaps are measured."""

    ensemble: Ensemble
    members: Pool
    branches: list[NDArray[np.intp]]  # among the members
    pool: Evidence

    @classmethod
    def of(cls, pool: Pool, count: int, most: int, seed: int, size: SizeAxis | None) -> Self:
        """About `count` of the `pool`, for up to `most` clusters. Outliers count only in a small group of them."""
        usual = (
            np.flatnonzero(~pool.outliers) if (~pool.outliers).sum() >= most else np.arange(len(pool.known))
        )
        rows = np.union1d(
            usual[representatives(pool.shapes[usual], count, seed)], np.flatnonzero(pool.known >= 0)
        )
        searched = np.union1d(rows, np.flatnonzero(pool.outliers)[:_MOST_STRAYS])
        small = [searched[branch] for branch in branches(pool.shapes[searched])]
        rows = np.unique(np.concatenate([rows, *small]))
        members, judged = pool.take(rows), pool.take(np.union1d(usual, rows))
        ensemble = Ensemble.of(members.shapes, most, members.sizes, size)
        evidence = Evidence(ensemble.space.project(judged.shapes, judged.sizes)[0], judged.individuals)
        return cls(ensemble, members, [rows.searchsorted(branch) for branch in small], evidence)

    @cached_property
    def distinct(self) -> int:
        """How many shapes differ by more than alignment's rounding, judged along one arbitrary direction."""
        shapes = self.members.shapes
        direction = np.random.default_rng(0).standard_normal(shapes[0].size)
        places = np.sort(shapes.reshape(len(shapes), -1) @ direction)
        return 1 + int((np.diff(places) > 1e-13 * np.linalg.norm(shapes[0])).sum())

    def divided(self, clusters: int, seed: int) -> Division:
        """The consensus; or the small far groups and a consensus of fewer, if those leave less variance."""
        if self.distinct < clusters:
            raise too_few_shapes(clusters)
        options = [self._consensus(clusters, seed)]
        if small := self.branches[: clusters - 1]:
            options.append(self._apart(self._consensus(clusters - len(small), seed), small))
        whole = [each for each in options if len(np.unique(self._labels(each))) == clusters]
        if not whole:
            raise too_few_shapes(clusters)
        flat = self.members.shapes.reshape(len(self.members.shapes), -1)
        return min(whole, key=lambda each: np.square(residuals(flat, self._labels(each))).sum())

    def supported(self, divisions: list[Division], most: int, seed: int) -> tuple[Division, Gaps]:
        """The most groups, up to `most`, that remain of any of the `divisions` once those without a gap are joined."""
        whole, options = self._consensus(1, seed), list(divisions)
        if self.branches:
            options += [self._apart(each, self.branches) for each in (*divisions, whole)]
        best = self._pruned(whole)
        for division, gaps in map(self._pruned, options):
            # A further split was sought in each of the groups so far, so the more there are, the more it must show.
            count = len(best[1].gap)
            if count < len(gaps.gap) <= most and gaps.gap.min() >= CLEAR + _PER_SEARCH * np.log(count):
                best = division, gaps
        return best

    def grown(self, clusters: int, seed: int) -> Division:
        """From the members whose groups are known."""
        if self.distinct < clusters:
            raise too_few_shapes(clusters)
        return Division(*from_known(self.ensemble, self.members.known, clusters, seed), np.nan)

    def calibrated(self, division: Division, seed: int) -> tuple[Model, float]:
        """The model, with probabilities as sure as the votes are; and the distance beyond which one is atypical."""
        groups, members = division.groups, self.members
        probabilities = groups.memberships(groups.squares(self.ensemble.scores))
        model, labels = Model(self.ensemble.space, groups), probabilities.argmax(axis=1)
        cut = calibrated_cut(model, members.shapes, labels, members.individuals, seed, members.sizes)
        return replace(model, temperature=fitted_temperature(probabilities, division.votes)), cut

    def _labels(self, division: Division) -> Labels:
        return division.groups.labels(self.ensemble.scores)

    def _consensus(self, clusters: int, seed: int) -> Division:
        groups, clarity = self.ensemble.consensus(clusters, seed)
        labels = groups.labels(self.ensemble.scores)
        votes = [_matched(start, labels, clusters) for start in clarity.starts] or [
            indicators(labels, clusters)
        ]
        return Division(groups, np.mean(votes, axis=0), clarity.agreement)

    def _apart(self, division: Division, small: list[NDArray[np.intp]]) -> Division:
        """With a further cluster for each of the `small` groups."""
        labels, clusters = self._labels(division), len(division.groups.means)
        votes = np.pad(division.votes, ((0, 0), (0, len(small))))
        for number, rows in enumerate(small, clusters):
            labels[rows], votes[rows] = number, np.arange(votes.shape[1]) == number
        return self._refitted(votes, labels)

    def _pruned(self, division: Division) -> tuple[Division, Gaps]:
        """Joining clusters moves the borders of the others, so those are then judged again."""
        while True:
            clusters = len(division.groups.means)
            gaps = self.pool.gaps(division.groups.labels(self.pool.scores), clusters)
            if (count := gaps.group.max() + 1) == clusters:
                return division, gaps
            votes = division.votes @ indicators(gaps.group, count)
            labels = gaps.group[self._labels(division)]
            division = self._refitted(votes, labels)

    def _refitted(self, votes: Array, labels: Labels) -> Division:
        used, labels = np.unique(labels, return_inverse=True)
        votes = votes[:, used] + 1e-9
        groups = StudentMixture.of(self.ensemble.scores, indicators(labels, len(used)))
        return Division(groups, votes / votes.sum(axis=1, keepdims=True), np.nan)


def _matched(start: Labels, labels: Labels, clusters: int) -> Array:
    """A start's votes (n, k), with each of its clusters standing for the one of `labels` that holds most of it."""
    theirs, ours = indicators(start, clusters), indicators(labels, clusters)
    return np.asarray(indicators((theirs.T @ ours).argmax(axis=1)[start], clusters))
