"""The work on one block in a K-means iteration: label its specimens by a rule, and tally those that moved."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.kmeans.nearest import (
    Assignment,
    joined,
    lost_leads,
    nearest,
    unmeasured,
)
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import variances
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.metrics.contest import Contest
from infoshape_dask.geometry.metrics.panels import PanelMetric
from infoshape_dask.geometry.metrics.row_major import RowMajor
from infoshape_dask.geometry.simd import WIDTH
from infoshape_dask.geometry.tallies import Moves, change
from infoshape_dask.schema import LEFT_OUT

# So many are given their variances at a time, to be measured while they are still in the cache.
_CACHED_COORDINATES = 1 << 17


class Members(NamedTuple):
    """A block of specimens."""

    start: int
    shapes: Shapes
    features: Any  # under the cohort's variances, or the specimens' own
    fitted: NDArray[np.bool_]  # those that shape the centres: complete, and no outliers


class Tally(NamedTuple):
    """All that travels: sums over each cluster's members, or their change in one step."""

    counts: NDArray[np.int64]
    sums: Array  # (clusters, K, d) of offsets from the mean shape
    products: Array  # (clusters, K, d, d) of those offsets under Type 2, or of the specimens' own covariances
    moved: int = 0
    digest: int = 0  # of the labels, to notice a cycle

    def merge(self, other: "Tally") -> "Tally":
        """With the tally of the next blocks."""
        sums = self.counts + other.counts, self.sums + other.sums, self.products + other.products
        return Tally(*sums, self.moved + other.moved, hash((self.digest, other.digest)))

    def after(self, step: "Tally") -> "Tally":
        return self.merge(step)._replace(moved=step.moved, digest=step.digest)


Rule = Callable[[Members, Assignment], Assignment]


@dataclass(frozen=True)
class Geometry:
    """How shapes are compared with centres."""

    clusters: int
    metric: PanelMetric  # Type 1: under the cohort's variances, or the specimens' own
    type2: PanelMetric | None = None  # under the clusters' variances

    @property
    def prunes(self) -> bool:
        """Whether the triangle inequality can show that a shape stays with its centre."""
        return self.type2 is None and self.metric.triangle

    def members(self, block: tuple[Any, ...]) -> Members:
        """From shapes, which of them are fitted, and their range of rows."""
        shapes, fitted, rows = block
        features = RowMajor.under(self.metric, shapes) if self.prunes else self.metric.features(shapes)
        return Members(rows.start, shapes, features, fitted)

    def centres(self, total: Tally) -> Shapes:
        """The arithmetic means of the members' parameters."""
        setting, counts = self.metric.setting, total.counts[:, None, None]
        shift = total.sums / counts
        if not len(total.products):
            return Shapes(setting.mean_shape + shift)
        covariance: Array = total.products / counts[..., None]
        if self.type2:
            scatter = covariance - shift[..., :, None] * shift[..., None, :]
            # What the subtraction leaves of a cluster of copies is rounding. It takes the cohort's variances.
            flat = variances(scatter).mean(axis=(1, 2)) <= 1e-10 * variances(setting.scatter).mean()
            scatter[flat] = setting.scatter
            covariance = setting.model.carried(scatter)
        return Shapes(setting.mean_shape + shift, covariance)

    def nearest(self, centres: Shapes) -> Rule:
        """The Type 1 rule."""
        features = self.metric.features(Shapes(centres.coordinates) if self.type2 else centres)
        if self.prunes:
            return partial(_contested, Contest.of(self.metric, features))
        return partial(_type1, self.metric, features)

    def nearest_since(self, earlier: Shapes, centres: Shapes) -> Rule:
        """The Type 1 rule for labels that the `earlier` centres gave. It leaves some distances out of date."""
        features = self.metric.features(centres)
        losses = lost_leads(self.metric, features, self.metric.features(earlier))
        return partial(_contested, Contest.of(self.metric, features, losses))

    def rule(self, centres: Shapes) -> Rule:
        """The algorithm's own rule."""
        if self.type2 is None:
            return self.nearest(centres)
        assert centres.covariance is not None
        carrying = self.type2.carrying(self.metric, centres.covariance)
        return partial(_type2, self.type2, self.type2.features(centres), carrying)

    def step(self, block: tuple[Members, Assignment | None], rule: Rule) -> tuple[Assignment, Tally]:
        members, before = block
        before = before or unassigned(members)
        after = rule(members, before)
        shapes, mean = members.shapes, self.metric.setting.mean_shape
        moves = Moves(before.labels, after.labels, members.fitted)
        counts, sums, products, moved = change(
            shapes.coordinates, mean, moves, self.clusters, bool(self.type2)
        )
        if shapes.covariance is not None and self.metric.setting.unequal:
            rows = shapes.covariance.reshape(len(shapes), -1, mean.shape[1])
            own = change(rows, np.zeros(rows.shape[1:]), moves, self.clusters, False)[1]
            products = own.reshape(self.clusters, *shapes.covariance.shape[1:])
        return after, Tally(counts, sums, products, moved, google_crc32c.value(after.labels))


def unassigned(members: Members) -> Assignment:
    return unmeasured(np.full(len(members.fitted), LEFT_OUT, np.int32))


def _type1(metric: PanelMetric, centres: Any, members: Members, _before: Assignment) -> Assignment:
    return nearest(metric, centres, members.features)


def _contested(contest: Contest, members: Members, before: Assignment) -> Assignment:
    standing = None if before.leads is None else (before.labels, before.distances, before.leads)
    return Assignment(*contest.standing(members.features, standing))


def _type2(
    metric: PanelMetric, centres: Any, carrying: Callable[..., Any], members: Members, before: Assignment
) -> Assignment:
    """A shape carries the variances of the cluster that it is in now."""
    rows = np.maximum(before.labels, 0)
    step = max(_CACHED_COORDINATES // members.shapes.coordinates[0].size // WIDTH, 1) * WIDTH
    parts = (slice(start, start + step) for start in range(0, len(rows), step))
    return joined(
        nearest(metric, centres, carrying(members.features.take(part), rows[part])) for part in parts
    )
