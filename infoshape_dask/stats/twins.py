"""Replicates that show in the shapes: specimens far closer to each other than to any third."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine.shape_blocks import sample_rows
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels

MOST_SEARCHED = 50_000  # specimens; the sample of a larger cohort that a test sees seldom holds two twins

_NEIGHBOURS = 8
_PROBES = 100  # specimens whose neighbours say whether everyone's are worth finding
_DIMENSIONS = 128  # sums of coordinates with random signs, which keep distances to about 6%
_LEAST_INDIVIDUALS = 8  # fewer tight sets are groups, such as one animal's poses
_STEP = 0.6  # a twin is within this share of the distance to the next specimen
_NOISY_STEP = 0.85  # the same, where sets of one size cover the cohort
_NEARLY_ALL = 0.9
_PROMISING = 0.75  # the same, among the probes
_BY_CHANCE = 2 / 3  # of points along a line are their nearest neighbour's nearest; in more dimensions, fewer
_DIGITISING_ERROR = 0.1  # of centroid size: the most by which twins differ


@dataclass(frozen=True)
class Search:
    """A cohort's complete shapes as points, in units of their centroid size."""

    points: Array
    rows: NDArray[np.intp]  # in the cohort
    specimens: int

    @classmethod
    def of(cls, cohort: xr.Dataset) -> Self | None:
        """None for a cohort that is too small to have twins or too large to search."""
        specimens = cohort.sizes["specimen"]
        if specimens > MOST_SEARCHED:
            return None
        mean = cohort[schema.MEAN_SHAPE.name].values
        points = np.concatenate(list(coordinate_blocks(cohort).map(_points, mean)))
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        return cls(points[rows], rows, specimens) if len(rows) >= 2 * _LEAST_INDIVIDUALS else None

    @cached_property
    def _lengths(self) -> Array:
        return np.asarray(np.square(self.points).sum(axis=1))

    @cached_property
    def _probes(self) -> tuple[NDArray[np.intp], Array, NDArray[np.intp]]:
        probes = sample_rows(np.ones(len(self.rows), bool), _PROBES)
        return probes, *self._nearest(probes)

    def _nearest(self, some: NDArray[np.intp]) -> tuple[Array, NDArray[np.intp]]:
        """The distances to the nearest others of `some` points, ascending, and which they are."""
        squares = -2 * self.points[some] @ self.points.T
        squares += self._lengths
        squares[np.arange(len(some)), some] = np.inf
        nearest = np.argpartition(squares, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
        distances = np.linalg.norm(self.points[nearest] - self.points[some, None], axis=2)
        order = distances.argsort(axis=1)
        return np.take_along_axis(distances, order, 1), np.take_along_axis(nearest, order, 1)

    def confirms(self, sets: Labels) -> bool:
        """Whether small `sets` hold most of the cohort, and nearly always their members' nearest neighbours."""
        sets = sets[self.rows]
        sizes, (probes, distances, nearest) = np.bincount(sets), self._probes
        shared = sizes[sets[probes]] > 1
        if sizes.max() > _NEIGHBOURS or (sizes > 1).sum() < _LEAST_INDIVIDUALS or shared.mean() < 0.5:
            return False
        close = (sets[nearest[:, 0]] == sets[probes]) & (distances[:, 0] < _DIGITISING_ERROR)
        return bool(close[shared].mean() >= _NEARLY_ALL)

    def twins(self) -> Labels | None:
        """Each specimen's set, if nearly all of them have twins."""
        probes, distances, nearest = self._probes
        steps = _steps(distances)
        # Noisier replicates show as sets of one size, whose members are each other's nearest neighbours.
        even = [
            count
            for count in np.flatnonzero(np.median(steps, axis=0) <= _NOISY_STEP) + 1
            if (self._nearest(nearest[:, count - 1])[1][:, :count] == probes[:, None]).any(axis=1).mean()
            >= _PROMISING
        ]
        if not even and (steps.min(axis=1) < _STEP).mean() < _PROMISING:
            return None
        everyone = np.array_split(np.arange(len(self.rows)), -(-len(self.rows) // _PROBES))
        distances, nearest = map(np.concatenate, zip(*map(self._nearest, everyone), strict=True))
        steps = _steps(distances)
        plain = np.where(steps.min(axis=1) < _STEP, steps.argmin(axis=1) + 1, 0)
        for counts in (plain, *(np.full(len(steps), count) for count in even[::-1])):
            if (sets := _pairs(nearest) if (counts == 1).all() else _cliques(nearest, counts)) is not None:
                found = np.arange(self.specimens) + self.specimens
                found[self.rows] = sets
                return found
        return None


def _points(shapes: Array, mean: Array) -> Array:
    points = (shapes - mean).reshape(len(shapes), mean.size) / (np.linalg.norm(mean - mean.mean(axis=0)) or 1)
    if mean.size <= _DIMENSIONS:
        return np.asarray(points)
    signed = points * np.random.default_rng(0).choice([-1.0, 1.0], mean.size)
    padded = np.pad(signed, [(0, 0), (0, -mean.size % _DIMENSIONS)])
    return np.asarray(padded.reshape(len(points), -1, _DIMENSIONS).sum(axis=1))


def _steps(distances: Array) -> Array:
    """Each distance as a share of the next; 1 where it is more than digitising error. Copies are all as near."""
    distances = np.maximum(distances, 1e-9)
    return np.where(distances[:, :-1] < _DIGITISING_ERROR, distances[:, :-1] / distances[:, 1:], 1.0)


def _cliques(nearest: NDArray[np.intp], counts: NDArray[np.intp]) -> Labels | None:
    """The sets that link each point to `counts` neighbours, if nearly every point is linked to all of its set."""
    own = np.arange(len(nearest))[:, None]
    sets = linked(np.where(np.arange(_NEIGHBOURS) < counts[:, None], nearest, own))
    sizes = np.bincount(sets)
    whole = (counts > 0) & (sizes[sets] == counts + 1)
    if whole.mean() < _NEARLY_ALL or (sizes > 1).sum() < _LEAST_INDIVIDUALS:
        return None
    return _pairs(nearest) if (counts <= 1).all() else sets


def _pairs(nearest: NDArray[np.intp]) -> Labels | None:
    """If far more points are each other's nearest than chance makes so: those pairs, and then pairs of the rest."""
    own = np.arange(len(nearest))
    if (nearest[nearest[:, 0], 0] == own).mean() < np.clip(
        _BY_CHANCE + 1.5 / np.sqrt(len(own)), _PROMISING, _NEARLY_ALL
    ):
        return None
    partner = own.copy()
    for _ in range(_NEIGHBOURS):
        free = (partner == own)[nearest] & (partner == own)[:, None]
        wanted = np.where(free.any(axis=1), nearest[own, free.argmax(axis=1)], own)
        partner = np.where((wanted != own) & (wanted[wanted] == own), wanted, partner)
    return np.minimum(own, partner)


def linked(partners: NDArray[np.intp]) -> Labels:
    """The connected sets of n items, each of which is linked to those in its row of `partners`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, each = partners.shape
    edges = np.repeat(np.arange(count), each), partners.ravel()
    return np.asarray(connected_components(coo_array((np.ones(partners.size), edges), (count, count)))[1])
