"""Coherent point drift (Myronenko and Song 2010): a mixture of round Gaussians, bent smoothly to fit a point set."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from infoshape_dask.geometry.arrays import Array

_WIDTH = 0.8  # of the kernel that keeps displacements smooth, in root-mean-square radii
_MODES = 40
_STIFFNESS = 2.0
_MOST_STEPS, _SETTLED = 25, 1e-4
_LEAST_VARIANCE = 1e-5  # float32 distances cannot resolve less
_START = 1.0
_AFFINE = 0.1


@dataclass(frozen=True)
class Mixture:
    """A standard template's points as centres, with the displacements that they may make."""

    centres: Array  # (K, d)
    modes: Array  # (K, modes), each scaled to its prior deviation

    @classmethod
    def of(cls, centres: Array) -> Self:
        squares = np.square(centres[:, None] - centres).sum(axis=2)
        values, vectors = np.linalg.eigh(np.exp(-squares / (2 * _WIDTH**2)) + _AFFINE * centres @ centres.T)
        return cls(centres, vectors[:, -_MODES:] * np.sqrt(np.maximum(values[-_MODES:], 0) / _STIFFNESS))

    def fitted(self, points: Array, sigma: float) -> tuple[Array, float]:
        """The centres and σ that fit posed `points`, by expectation-maximisation from a first `sigma`."""
        (count, dim), centres, variance = points.shape, self.centres, max(_START * sigma**2, _LEAST_VARIANCE)
        # With these, one product gives all squared distances, and another all the weighted sums.
        data = np.column_stack([points, np.ones(count), np.square(points).sum(axis=1)]).astype(np.float32)
        terms, ridge = np.ones((len(centres), dim + 2)), np.eye(self.modes.shape[1])
        for _ in range(_MOST_STEPS):
            terms[:, :dim], terms[:, dim] = -2 * centres, np.square(centres).sum(axis=1)
            densities = (terms / (-2 * variance)).astype(np.float32) @ data.T
            # The floor spares denormal numbers, and the constant leaves stray points to no centre.
            np.exp(np.maximum(densities, -60, out=densities), out=densities)
            sums = (densities @ (data / (densities.sum(axis=0) + 1e-8)[:, None])).astype(float)
            pulls, weights = sums[:, :dim], sums[:, dim : dim + 1]
            system = self.modes.T @ (weights * self.modes) + variance * ridge
            amounts = np.linalg.solve(system, self.modes.T @ (pulls - weights * self.centres))
            centres, before = self.centres + self.modes @ amounts, centres
            scatter = sums[:, -1].sum() + np.vdot(centres, weights * centres - 2 * pulls)
            variance = max(scatter / (dim * weights.sum()), _LEAST_VARIANCE)
            if np.square(centres - before).mean() < _SETTLED**2:
                break
        return centres, float(np.sqrt(variance))
