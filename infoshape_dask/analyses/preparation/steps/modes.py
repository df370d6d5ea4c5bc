"""The whole shape as one Gaussian, by which a landmark is expected where the others imply."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.superimposition import unit

_SHRINKAGE = 0.05  # of the mean variance, added to the diagonal
_LEAST_VARIANCE = 1e-12  # at unit size; less is rounding
_CACHED_VALUES = 1 << 15  # coordinates that are worked on at a time


@dataclass(frozen=True)
class ShapeModel:
    """The precision is proportional to I - MᵀM, for the flattened `modes` M, so no (Kd)² matrix is needed.

    It is zero along shifts, turns and scalings of the mean: a superimposition that is a little off costs nothing.
    """

    mean: Array  # (K, d), at unit size
    modes: Array  # (m, K, d)

    @classmethod
    def of(cls, sample: Array) -> Self:
        """The model of superimposed shapes (n, K, d) of about unit size."""
        mean = unit(sample.mean(axis=0))
        poses, flat = _poses(mean), sample.reshape(len(sample), -1)
        _, spreads, directions = np.linalg.svd(flat - flat @ poses.T @ poses, full_matrices=False)
        variances = spreads**2 / len(sample)
        ridge = max(_SHRINKAGE * variances.sum() / mean.size, _LEAST_VARIANCE)
        modes = np.vstack([poses, np.sqrt(variances / (variances + ridge))[:, None] * directions])
        return cls(mean, modes.reshape(-1, *mean.shape))

    def strain(self, offsets: Array) -> Array:
        """The precision times `offsets` (n, K, d) from the mean."""
        modes = self.modes.reshape(len(self.modes), -1)
        return np.asarray(
            offsets - (offsets.reshape(-1, self.mean.size) @ modes.T @ modes).reshape(offsets.shape)
        )

    def remoteness(self, shapes: Array) -> Array:
        """The Mahalanobis distances of superimposed shapes from the mean, up to a common factor."""
        squares, modes = np.empty(len(shapes)), self.modes.reshape(len(self.modes), -1)
        step = max(_CACHED_VALUES // self.mean.size, 256)
        for some in (slice(start, start + step) for start in range(0, len(shapes), step)):
            offsets = shapes[some].reshape(-1, self.mean.size) - self.mean.ravel()
            along = offsets @ modes.T
            squares[some] = np.vecdot(offsets, offsets) - np.vecdot(along, along)
        return np.asarray(np.sqrt(squares.clip(0.0)))


def _poses(mean: Array) -> Array:
    """Orthonormal rows that span the small shifts, turns and scalings of `mean`."""
    axes = np.eye(mean.shape[1])
    shifts = [np.broadcast_to(axis, mean.shape) for axis in axes]
    turns = [mean @ (np.outer(a, b) - np.outer(b, a)) for a, b in combinations(axes, 2)]
    return np.linalg.qr(np.reshape([*shifts, mean, *turns], (-1, mean.size)).T)[0].T
