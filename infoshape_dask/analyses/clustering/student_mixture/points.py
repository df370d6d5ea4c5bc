"""Small tools for rows of plain numbers that fit in memory."""

import math

import numpy as np
from numpy.random import Generator

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels

_NEGLIGIBLE = 1e-10  # of the greatest eigenvalue
_LLOYD_STEPS = 20


def squared_lengths(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def squared_distances(rows: Array, others: Array) -> Array:
    """Between all pairs, (len(rows), len(others))."""
    squares = rows @ (-2 * others.T)
    squares += squared_lengths(rows)[:, None]
    squares += squared_lengths(others)
    return np.asarray(np.maximum(squares, 0, out=squares))


def principal_axes(centred: Array, most: int) -> Array:
    """Orthonormal rows along which `centred` (n, D) varies, the widest first. There is always one."""
    wide = centred.shape[1] > len(centred)
    values, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    if not values[-1] > 0:
        return np.eye(1, centred.shape[1])
    kept = np.flatnonzero(values > _NEGLIGIBLE * values[-1])[::-1][:most]
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ centred if wide else vectors[:, kept].T)


def whitener(covariance: Array) -> Array:
    """A triangular matrix that takes scores (n, p), from the right, to where `covariance` is the identity."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def indicators(labels: Labels, clusters: int) -> Array:
    """Labels as memberships (n, k)."""
    return np.asarray(labels[:, None] == np.arange(clusters), float)


def centres(points: Array, memberships: Array) -> Array:
    """Each group's mean; zero for an empty one."""
    return np.asarray(memberships.T @ points / np.maximum(memberships.sum(axis=0), 1)[:, None])


def residuals(points: Array, labels: Labels) -> Array:
    """Each point less its group's mean."""
    return np.asarray(points - centres(points, indicators(labels, labels.max() + 1))[labels])


def kmeans(points: Array, clusters: int, generator: Generator, restarts: int = 1) -> Labels:
    """The best of a few runs on a small plain array. With too few distinct points some clusters stay empty."""
    runs = [_lloyd(points, _seeds(points, clusters, generator)) for _ in range(restarts)]
    return min(runs, key=lambda run: run[0])[1]


def _seeds(points: Array, clusters: int, generator: Generator) -> Array:
    """Greedy k-means++."""
    seeds, least = [], np.full(len(points), np.inf)
    candidates = generator.integers(len(points), size=1)
    for draws in generator.random((clusters, 2 + int(math.log(clusters)))):
        options = np.minimum(squared_distances(points[candidates], points), least)
        best = options.sum(axis=1).argmin()
        seeds.append(candidates[best])
        least = options[best]
        weight = least.cumsum()
        candidates = weight.searchsorted(draws * weight[-1])
    return points[seeds]


def _lloyd(points: Array, means: Array) -> tuple[float, Labels]:
    labels = np.full(len(points), -1)
    for _ in range(_LLOYD_STEPS):
        excess = squared_lengths(means) - 2 * (points @ means.T)
        before, labels = labels, excess.argmin(axis=1)
        if (before == labels).all():
            break
        means = centres(points, indicators(labels, len(means)))
    return float(excess.min(axis=1).sum()), labels
