"""Coherent point drift (Myronenko and Song 2010): a mixture of round Gaussians, bent smoothly to fit a point set."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from infoshape_dask.geometry.arrays import Array

_WIDTH = 0.8  # of the kernel that keeps displacements smooth, in root-mean-square radii
_MODES = 40
_STIFFNESS = 60.0
_AFFINE = 2.0  # the weight of a linear kernel beside that one: shapes stretch more readily than they bend
_START = 3.0  # times the pose's error: from a wide σ, the gross form is fitted before the details
_MOST_STEPS, _SETTLED = 20, 3e-4
_LEAST_VARIANCE = 1e-5  # float32 distances cannot resolve less


class Drift(NamedTuple):
    """A mixture, fitted to a point set."""

    centres: Array  # (K, d)
    sigma: float
    strains: Array  # (K, d): each centre's points, less the centre, summed by their shares in it
    weights: Array  # (K, 1): the sum of those shares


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

    def fitted(self, points: Array, error: float) -> Drift:
        """The mixture that fits `points`, which were posed with that `error`, by expectation-maximisation."""
        (count, dim), centres, variance = (
            points.shape,
            self.centres,
            max((_START * error) ** 2, _LEAST_VARIANCE),
        )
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
        return Drift(centres, float(np.sqrt(variance)), pulls - weights * centres, weights)
