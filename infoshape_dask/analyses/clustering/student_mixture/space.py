"""The coordinates of the joint model: principal components, after smooth deformations have been damped.

Neighbouring landmarks move together, so most variation within a group is smooth, and a local difference says
more than a global one of the same size. A small cohort cannot teach a covariance that; a Gaussian random field
over the mean shape knows it beforehand.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from infoshape_dask.analyses.clustering.student_mixture.points import (
    residuals,
    squared_distances,
    squared_lengths,
)
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.scheduling import working_on
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.stats.principal_axes import axes_from, principal_axes

_MOST_MODES = 256
_FEW_LANDMARKS = 48  # up to which damping is quickest as one matrix over all coordinates
# Variances of each landmark's own noise, relative to the field's, among which the cohort chooses.
_NUGGETS = np.geomspace(0.02, 2000, 16)


@dataclass(frozen=True)
class Space:
    """A linear map from aligned shapes to scores."""

    origin: Array  # (K, d)
    modes: Array  # (K, m): damping multiplies the landmarks by I - modes modesᵀ
    axes: Array  # (p, K, d) orthonormal
    leftover: float  # the mean variance along the directions that `axes` omit
    size: SizeAxis | None = None  # gives the last score, whose row of `axes` is then zero

    @classmethod
    def learn(cls, shapes: Array, labels: Labels, components: int) -> Self:
        """From complete aligned `shapes` (n, K, d) in rough groups, with at most this many `components`."""
        within = residuals(shapes.reshape(len(shapes), -1), labels).reshape(shapes.shape)
        return cls._with_damping(shapes, _damping_modes(shapes.mean(axis=0), within), components)

    @classmethod
    def undamped(cls, shapes: Array, components: int) -> Self:
        """Plain principal components."""
        return cls._with_damping(shapes, np.zeros((shapes.shape[1], 1)), components)

    @classmethod
    def _with_damping(cls, shapes: Array, modes: Array, components: int) -> Self:
        origin = shapes.mean(axis=0)
        flat = _damped(shapes - origin, modes)
        axes = principal_axes(flat, components)
        omitted = np.vdot(flat, flat) - np.square(flat @ axes.T).sum()
        leftover = max(omitted, 0.0) / len(flat) / max(min(flat.shape) - len(axes), 1)
        return cls(origin, modes, axes.reshape(-1, *origin.shape), float(leftover))

    def damped(self, shapes: Array) -> Array:
        """Offsets that a space without damping takes as this one takes `shapes`."""
        return _damped(shapes - self.origin, self.modes).reshape(shapes.shape)

    def with_size(self, size: SizeAxis | None) -> Self:
        """With one more score, if there is a `size`."""
        if size is None:
            return self
        return replace(self, axes=np.concatenate([self.axes, np.zeros_like(self.axes[:1])]), size=size)

    def blocks(self, cohort: xr.Dataset) -> Blocks[tuple[Array, ...]]:
        """What `project` takes, for each block of a cohort in the space's frame."""
        sizes = [Blocks.of(self.size.sizes(cohort), rows_of(cohort))] if self.size else []
        return coordinate_blocks(cohort).zip(*sizes)

    def carried(self) -> AbstractContextManager[None]:
        """For a pass whose tasks carry the space. They hold half as many copies as work on a sample does."""
        return working_on((self.axes.nbytes + self.modes.nbytes) // 2)

    def project(self, shapes: Array, sizes: Array | None = None) -> tuple[Array, Array]:
        """The scores (n, p) of `shapes`, and the squared lengths (n,) that the scores leave out."""
        flat = _damped(shapes - self.origin, self.modes)
        scores = flat @ self.axes.reshape(len(self.axes), -1).T
        omitted = np.maximum(squared_lengths(flat) - squared_lengths(scores), 0)
        if self.size:
            assert sizes is not None
            scores[:, -1] = self.size.scores(sizes)
        return scores, omitted


def _damped(offsets: Array, modes: Array) -> Array:
    """Flattened, and in one large product: one for each shape takes several times as long."""
    count, landmarks, dim = offsets.shape
    if not modes.any():
        return offsets.reshape(count, landmarks * dim)
    if landmarks <= _FEW_LANDMARKS:
        damping = np.kron(np.eye(landmarks) - modes @ modes.T, np.eye(dim))
        return np.asarray(offsets.reshape(count, landmarks * dim) @ damping)
    smooth = (_fields(offsets) @ modes @ modes.T).reshape(count, dim, landmarks).swapaxes(1, 2)
    return np.asarray(offsets - smooth).reshape(count, landmarks * dim)


def _fields(offsets: Array) -> Array:
    """A row over the landmarks for each specimen and axis."""
    return offsets.swapaxes(1, 2).reshape(-1, offsets.shape[1])


def _modes_of(factor: Array) -> tuple[Array, Array]:
    """The variances and the modes (m, K) of a field whose covariance is `factor` times its transpose."""
    variances, modes = axes_from(factor.T @ factor, lambda weights: weights @ factor.T, None, 1e-12)
    return variances, modes.reshape(len(variances), len(factor))


def _damping_modes(mean: Array, offsets: Array) -> Array:
    """Whitens a field whose correlation falls as exp(-distance / radius), plus the likeliest nugget."""
    landmarks, centred = len(mean), mean - mean.mean(axis=0)
    radius = np.sqrt(squared_lengths(centred).mean())
    if not radius:
        return np.zeros((landmarks, 1))
    # Nyström's approximation, which is exact when every landmark is an anchor.
    anchors = np.linspace(0, landmarks - 1, min(landmarks, _MOST_MODES)).round().astype(int)
    correlation = np.exp(-np.sqrt(squared_distances(centred, centred[anchors])) / radius)
    values, vectors = np.linalg.eigh(correlation[anchors])
    distinct = values > 1e-6 * values[-1]
    factor = correlation @ (vectors[:, distinct] / np.sqrt(values[distinct]))
    variances, modes = _modes_of(factor)
    shares = np.sqrt(1 - (1 + variances / _nugget(factor, centred, _fields(offsets))) ** -0.5)
    return np.ascontiguousarray(modes.T * shares)


def _nugget(factor: Array, mean: Array, fields: Array) -> float:
    """By restricted maximum likelihood, without the affine changes, of which alignment has removed a part."""
    affine = np.linalg.qr(np.column_stack([np.ones(len(mean)), mean])).Q
    fields = fields - fields @ affine @ affine.T
    freedom, total = len(mean) - affine.shape[1], np.vdot(fields, fields)
    if freedom < 2 or not total:
        return float(_NUGGETS[0])
    variances, modes = _modes_of(factor - affine @ (affine.T @ factor))
    gain = 1 / (1 + variances / _NUGGETS[:, None])
    damped = total - (1 - gain) @ np.square(fields @ modes.T).sum(axis=0)
    return float(_NUGGETS[(np.log(gain).sum(axis=1) - freedom * np.log(damped)).argmax()])
