"""Small tools for rows of plain numbers that fit in memory."""

import numpy as np
from numpy.random import Generator

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.geometry.seeding import spread_seeds

_LLOYD_STEPS = 20


def squared_lengths(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def squared_distances(rows: Array, others: Array) -> Array:
    """Between all pairs, (len(rows), len(others))."""
    squares = rows @ (-2 * others.T)
    squares += squared_lengths(rows)[:, None]
    squares += squared_lengths(others)
    return np.asarray(np.maximum(squares, 0, out=squares))


def whitener(covariance: Array) -> Array:
    """A triangular matrix that takes scores (n, p), from the right, to where `covariance` is the identity."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def indicators(labels: Labels, clusters: int) -> Array:
    """Labels as memberships (n, k)."""
    return np.asarray(labels[:, None] == np.arange(clusters), float)


def centres(points: Array, memberships: Array) -> Array:
    """Each group's mean; zero for an empty one."""
    return np.asarray(memberships.T @ points / np.maximum(memberships.sum(axis=0), 1)[:, None])


def means_by(points: Array, labels: Labels) -> Array:
    """As `centres`, for labels, of which there may be many."""
    sizes = np.bincount(labels)
    sums = np.column_stack([np.bincount(labels, column) for column in points.T])
    return np.asarray(sums / np.maximum(sizes, 1)[:, None])


def residuals(points: Array, labels: Labels) -> Array:
    """Each point less its group's mean."""
    return np.asarray(points - centres(points, indicators(labels, labels.max() + 1))[labels])


def kmeans(points: Array, clusters: int, generator: Generator, restarts: int = 1) -> Labels:
    """The best of a few runs on a small plain array. With too few distinct points some clusters stay empty."""
    runs = [_lloyd(points, _seeds(points, clusters, generator)) for _ in range(restarts)]
    return min(runs, key=lambda run: run[0])[1]


def _seeds(points: Array, clusters: int, generator: Generator) -> Array:
    return points[
        spread_seeds(lambda rows: squared_distances(points[rows], points), len(points), clusters, generator)
    ]


def _lloyd(points: Array, means: Array) -> tuple[float, Labels]:
    labels = np.full(len(points), -1)
    for _ in range(_LLOYD_STEPS):
        excess = squared_lengths(means) - 2 * (points @ means.T)
        before, labels = labels, excess.argmin(axis=1)
        if (before == labels).all():
            break
        means = centres(points, indicators(labels, len(means)))
    return float(excess.min(axis=1).sum()), labels
