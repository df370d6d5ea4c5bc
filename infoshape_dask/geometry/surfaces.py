"""Sliding over surfaces. Around each semilandmark the surface is told from its nearest landmarks, without a mesh."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry import curves
from infoshape_dask.geometry.arrays import Array

NEIGHBOURS = 10

_BATCH = 1 << 13  # patches fitted at once
_HALVINGS = 4
_RIDGE = 1e-6  # neighbours in one row say nothing of the curvature across it
_REACH = 0.75  # of the neighbours' root-mean-square distance, which is about one spacing


@dataclass(frozen=True)
class Patches:
    """For each of n specimens' m semilandmarks, a quadratic through it, over its neighbourhood's principal plane."""

    points: NDArray[np.intp]  # (m,): which landmarks
    origin: Array  # (n, m, 3): the digitised point
    axes: Array  # (n, m, 3, 3): two along the plane and its normal, as rows
    radius: Array  # (n, m, 1): the unit of the patch's coordinates
    terms: Array  # (n, m, 5): the height's coefficients of u, v, u², uv and v²

    @classmethod
    def of(cls, digitised: Array, points: NDArray[np.intp], mean: Array) -> Self:
        """Around the specimens' `points`. Their neighbours are those of the `mean`."""
        gaps = np.stack([np.linalg.norm(mean - mean[point], axis=1) for point in points])
        near = np.argsort(gaps, axis=1, kind="stable")[:, : NEIGHBOURS + 1]
        batches = np.array_split(digitised, min(1 + len(digitised) * len(points) // _BATCH, len(digitised)))
        fits = [_fitted(np.nan_to_num(batch[:, near] - batch[:, points, None])) for batch in batches]
        return cls(points, digitised[:, points], *map(np.concatenate, zip(*fits, strict=True)))

    def tangents(self, points: Array) -> Array:
        """Two orthonormal tangents for each of `points` (n, m, 3), as (n, 2m, 3)."""
        (u, v), (a, b, aa, ab, bb) = np.moveaxis(self._local(points), 2, 0), np.moveaxis(self.terms, 2, 0)
        first = self.axes[:, :, 0] + (a + 2 * aa * u + ab * v)[..., None] * self.axes[:, :, 2]
        second = self.axes[:, :, 1] + (b + ab * u + 2 * bb * v)[..., None] * self.axes[:, :, 2]
        pair = np.stack([first, np.cross(np.cross(first, second), first)], axis=2)
        return np.asarray(pair / np.linalg.norm(pair, axis=3, keepdims=True)).reshape(len(points), -1, 3)

    def nearest(self, points: Array) -> Array:
        """`points` put back on their patches, no farther from the digitised ones than these can be trusted."""
        local = self._local(points)
        local /= np.maximum(np.linalg.norm(local, axis=2, keepdims=True) / _REACH, 1)
        height = (_monomials(local) * self.terms).sum(axis=2, keepdims=True)
        lifted = np.einsum("nma,nmad->nmd", np.concatenate([local, height], axis=2), self.axes)
        return np.asarray(self.origin + self.radius * lifted)

    def _local(self, points: Array) -> Array:
        return np.asarray(np.einsum("nmd,nmad->nma", points - self.origin, self.axes[:, :, :2]) / self.radius)


def slid(
    digitised: Array,
    shapes: Array,
    sliders: curves.Sliders,
    patches: Patches,
    weights: Array | None,
    targets: Array,
) -> Array:
    """`shapes` after one round for the semilandmarks of curves and surfaces together.

    They move to the least energy under a bending matrix of `weights`, or without one to be nearest to `targets`.
    Putting them back on the specimen can undo the gain, and then the move is shortened.
    """
    count, points = len(sliders), np.concatenate([sliders[:, 1], np.repeat(patches.points, 2)])
    along, across = curves.tangents_of(shapes, sliders), patches.tangents(shapes[:, patches.points])
    tangents = np.concatenate([along, across], axis=1)
    if weights is None:
        moves = curves.nearest_moves(shapes, points, tangents, targets)
    else:
        moves = curves.least_bent_moves(shapes, points, tangents, weights)

    def energy(trial: Array) -> Array:
        gaps = trial - targets
        return np.asarray(np.einsum("nkd,nkd->n", gaps, gaps if weights is None else weights @ gaps))

    best, least = shapes.copy(), energy(shapes)
    for _ in range(_HALVINGS):
        trial = curves.moved(digitised, shapes, sliders, along, np.ascontiguousarray(moves[:, :count]))
        steps = (moves[:, count:, None] * across).reshape(len(shapes), -1, 2, 3).sum(axis=2)
        trial[:, patches.points] = patches.nearest(shapes[:, patches.points] + steps)
        better = (reached := energy(trial)) < least
        best[better], least[better], moves = trial[better], reached[better], moves / 2
    return best


def _fitted(offsets: Array) -> tuple[Array, Array, Array]:
    """The axes, radii and terms of the patches whose neighbours lie at `offsets` (n, m, neighbours, 3)."""
    radius = np.sqrt(np.square(offsets).sum(axis=3).mean(axis=2, keepdims=True))
    offsets /= (radius := np.where(radius > 0, radius, 1.0))[..., None]
    centred = offsets - offsets.mean(axis=2, keepdims=True)
    columns = np.linalg.eigh(centred.swapaxes(2, 3) @ centred)[1][..., ::-1]
    local = offsets @ columns
    design = _monomials(local)
    weighted = design.swapaxes(2, 3) * np.exp(-np.square(local).sum(axis=3))[:, :, None]
    terms = np.linalg.solve(weighted @ design + _RIDGE * np.eye(5), weighted @ local[..., 2:])
    return columns.swapaxes(2, 3), radius, terms[..., 0]


def _monomials(local: Array) -> Array:
    u, v = local[..., 0], local[..., 1]
    return np.stack([u, v, u * u, u * v, v * v], axis=-1)
