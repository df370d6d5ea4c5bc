"""Quick, unlike partitions of a sample: three algorithms, each on four views of the shapes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.student_mixture.groups import refine
from infoshape_dask.analyses.clustering.student_mixture.points import (
    centres,
    indicators,
    kmeans,
    squared_distances,
    squared_lengths,
    whitener,
)
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import FLOOR
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.stats.principal_axes import principal_axes

_GRAPH_NEIGHBOURS = 10
_METRIC_NEIGHBOURS = 3
_METRIC_SHRINKAGE = 0.4


@dataclass(frozen=True)
class View:
    """The sample under one metric."""

    points: Array  # (n, q)
    spectrum: Array  # (n, most clusters) the leading eigenvectors of its nearest-neighbour graph

    @classmethod
    def of(cls, points: Array, most_clusters: int) -> Self:
        count = len(points)
        near = _nearest(points, max(min(_GRAPH_NEIGHBOURS, count // 5), 1))
        graph = np.eye(count)
        np.put_along_axis(graph, near, 1, axis=1)
        graph += graph.T + 0.01 * near.shape[1] / count  # faint links between all pairs keep it connected
        scale = graph.sum(axis=1) ** -0.5
        return cls(
            points, np.linalg.eigh(graph * scale * scale[:, None])[1][:, ::-1][:, :most_clusters].copy()
        )

    def partitions(self, scores: Array, clusters: int, generator: Generator) -> Iterator[Labels]:
        """By K-means, by spectral clustering (Ng, Jordan and Weiss 2002), and by merging finer groups."""
        yield kmeans(self.points, clusters, generator, restarts=4)
        spectrum = self.spectrum[:, :clusters]
        yield kmeans(
            spectrum / np.sqrt(squared_lengths(spectrum) + 1e-300)[:, None], clusters, generator, restarts=2
        )
        pieces = max(min(2 * clusters + 2, len(scores) // 4), clusters)
        groups, memberships = refine(scores, indicators(kmeans(self.points, pieces, generator), pieces), 3)
        yield _merged(scores @ groups.whitener, memberships.argmax(axis=1), clusters)


def views(flat: Array, scores: Array, most_clusters: int) -> list[View]:
    """The centred coordinates `flat`; those scaled as under Fisher-Rao; and two metrics learnt from neighbours."""
    variance = flat.var(axis=0)
    standardised = flat / np.sqrt(np.maximum(variance, FLOOR**2 * variance.mean() or 1.0))
    found = [points @ principal_axes(points, scores.shape[1]).T for points in (flat, standardised)]
    spread = scores.var(axis=0)
    local = scores / (spread + (0.02 * spread.mean() or 1.0)) ** 0.25
    for _ in range(2):
        local = _locally_whitened(scores, _locally_whitened(scores, local))
        found.append(local)
    return [View.of(points, most_clusters) for points in found]


def _merged(points: Array, labels: Labels, clusters: int) -> Labels:
    """The groups of `labels`, joined by Ward's criterion until `clusters` remain."""
    labels = np.unique_inverse(labels).inverse_indices
    while (count := labels.max() + 1) > clusters:
        sizes, means = np.bincount(labels), centres(points, indicators(labels, count))
        cost = squared_distances(means, means) / (1 / sizes + 1 / sizes[:, None])
        np.fill_diagonal(cost, np.inf)
        kept, gone = sorted(divmod(cost.argmin(), count))
        labels = np.where(labels == gone, kept, labels - (labels > gone))
    return labels


def _nearest(points: Array, count: int) -> NDArray[np.intp]:
    squares = squared_distances(points, points)
    np.fill_diagonal(squares, np.inf)
    return np.argpartition(squares, count - 1, axis=1)[:, :count]


def _locally_whitened(scores: Array, points: Array) -> Array:
    """Neighbours in `points` mostly share a group, so their differences estimate the covariance within groups.

    The idea is from Art, Gnanadesikan and Kettenring (1982).
    """
    near = _nearest(points, min(_METRIC_NEIGHBOURS, len(points) - 1))
    steps = (scores[:, None] - scores[near]).reshape(near.size, -1)
    scatter = steps.T @ steps
    ridge = max(_METRIC_SHRINKAGE * np.trace(scatter), 1e-9 * np.square(scores).sum()) / len(scores)
    return np.asarray(scores @ whitener(scatter + ridge * np.eye(len(scatter))))
