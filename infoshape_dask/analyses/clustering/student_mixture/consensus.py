"""The groups of a sample, as the consensus of many fits.

The likeliest fit is a worse guide: in many dimensions it follows any faint gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture, refine
from infoshape_dask.analyses.clustering.student_mixture.points import indicators, kmeans, residuals
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.analyses.clustering.student_mixture.starts import View, views
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels, adjusted_rand_index
from infoshape_dask.stats.principal_axes import principal_axes

_COMPONENTS = 60
_ROUGH_GROUPS = 10  # keep the differences between groups out of the estimate of smoothness
_START_STEPS, _FINAL_STEPS = 3, 30
_VOTE_POWER = 6  # a fit's vote falls as this power of the Procrustes variance that it leaves within groups
_CLEARER = 0.02  # in entropy, by which the consensus of equal votes must beat that of weighted ones
LEAST_AGREEMENT = 0.4  # below this the consensus is noise, and ordinary K-means is the safer answer


class Clarity(NamedTuple):
    """How plainly a sample falls into its groups."""

    agreement: float  # the mean adjusted Rand index between the consensus and each fit
    entropy: float  # of a specimen's memberships, on average
    compactness: float  # the log of the ratio of all Procrustes variance to that within groups
    starts: Sequence[Labels] = ()  # the labels of each fit


@dataclass(frozen=True)
class Ensemble:
    """Specimens, prepared once for any number of clusters up to some limit."""

    space: Space
    scores: Array
    views: list[View]

    @classmethod
    def of(
        cls, shapes: Array, most_clusters: int, sizes: Array | None = None, size: SizeAxis | None = None
    ) -> Self:
        """With a `size`, the logarithms of `sizes` vary as much as the first principal component."""
        flat, space = _centred(shapes), learnt_space(shapes)
        if size and sizes is not None:
            space = space.with_size(size.scaled(sizes, space.project(shapes)[0][:, 0].std()))
            widest = float((flat @ principal_axes(flat, 1).T).std())
            flat = np.column_stack([flat, size.scaled(sizes, widest).scores(sizes)])
        scores = space.project(shapes, sizes)[0]
        return cls(space, scores, views(flat, scores, most_clusters) if most_clusters > 1 else [])

    def consensus(self, clusters: int, seed: int) -> tuple[StudentMixture, Clarity]:
        """A mixture that gives every cluster a member, if the sample has that many distinct shapes."""
        if clusters == 1:
            return StudentMixture.of(self.scores, np.ones((len(self.scores), 1))), Clarity(1.0, 0.0, 0.0)
        generator = np.random.default_rng([seed, clusters])
        fits = [
            refine(self.scores, indicators(start, clusters), _START_STEPS)[1]
            for view in self.views
            for start in view.partitions(self.scores, clusters, generator)
        ]
        compactness = np.array([self._compactness(fit.argmax(axis=1)) for fit in fits])
        votes = np.exp(_VOTE_POWER * (compactness - compactness.max()))
        compact, even = (self._voted(fits, each, generator) for each in (votes, np.ones(len(fits))))
        # Of two clear divisions the larger one matters more. But the most compact may only slice a growth series.
        agreed, groups, clarity = even if even[2].entropy < compact[2].entropy - _CLEARER else compact
        if not self._fills(groups):  # more clusters were asked for than the mixture keeps apart
            groups, clarity = StudentMixture.of(self.scores, agreed), clarity._replace(compactness=0.0)
        if clarity.agreement < LEAST_AGREEMENT or not self._fills(groups):
            groups = self._from_kmeans(clusters, generator)
        return groups, clarity

    def _voted(
        self, fits: list[Array], votes: Array, generator: np.random.Generator
    ) -> tuple[Array, StudentMixture, Clarity]:
        """The memberships on which the fits agree, and the mixture refined from those."""
        clusters = fits[0].shape[1]
        ballots = np.hstack([np.sqrt(vote) * fit for vote, fit in zip(votes, fits, strict=True)])
        agreed = indicators(kmeans(ballots, clusters, generator, restarts=5), clusters)
        groups, memberships = refine(self.scores, agreed, _FINAL_STEPS)
        labels = memberships.argmax(axis=1)
        starts = [fit.argmax(axis=1) for fit in fits]
        agreement = np.mean([adjusted_rand_index(labels, start) for start in starts])
        entropy = -(memberships * np.log(memberships + 1e-300)).sum(axis=1).mean()
        return agreed, groups, Clarity(float(agreement), float(entropy), self._compactness(labels), starts)

    def _from_kmeans(self, clusters: int, generator: np.random.Generator) -> StudentMixture:
        """The mixture nearest to ordinary K-means; at worst K-means itself, which leaves no cluster empty."""
        plain = kmeans(self.views[0].points, clusters, generator, restarts=10)
        groups = StudentMixture.of(self.scores, indicators(plain, clusters))
        if self._fills(groups):
            return groups
        return StudentMixture.of(
            self.scores, indicators(kmeans(self.scores, clusters, generator), clusters)
        ).spherical()

    def _fills(self, groups: StudentMixture) -> bool:
        return len(np.unique(groups.labels(self.scores))) == len(groups.means)

    def _compactness(self, labels: Labels) -> float:
        points = self.views[0].points
        return float(-np.log(np.square(residuals(points, labels)).sum() / np.square(points).sum() + 1e-9))


def learnt_space(shapes: Array) -> Space:
    """The space of shapes whose groups are not known."""
    rough = kmeans(_centred(shapes), min(len(shapes) // 10 + 1, _ROUGH_GROUPS), np.random.default_rng(0))
    return Space.learn(shapes, rough, _COMPONENTS)


def _centred(shapes: Array) -> Array:
    return np.asarray(shapes - shapes.mean(axis=0, dtype=float)).reshape(len(shapes), -1)
