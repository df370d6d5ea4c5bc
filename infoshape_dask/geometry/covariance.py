"""Landmarks as Gaussians: the three forms of covariance, and the floor under their variances."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from infoshape_dask.geometry.arrays import Array

Form = Literal["diagonal", "round", "full"]

FLOOR = 0.1  # of the root-mean-square σ; real and symmetrised cohorts have coordinates with no variance


def variances(covariance: Array) -> Array:
    """The diagonals (..., d) of covariances (..., d, d)."""
    return np.diagonal(covariance, axis1=-2, axis2=-1)


def least_variance(covariance: Array, floor: float = FLOOR) -> Array:
    """The floor (..., 1, 1) for the variances of shapes whose landmarks have covariances (..., K, d, d)."""
    return np.asarray(floor**2 * variances(covariance).mean(axis=(-2, -1), keepdims=True))


def matrix_power(covariance: Array, power: float, least: Array | float = 0.0) -> Array:
    """A power of symmetric matrices (..., d, d), with no eigenvalue under `least`."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray((vectors * np.maximum(values, least)[..., None, :] ** power) @ vectors.swapaxes(-1, -2))


@dataclass(frozen=True)
class CovarianceModel:
    """How the measured scatter of a cohort or a cluster becomes the covariance that its shapes carry."""

    form: Form = "diagonal"
    sigma: float | None = None  # round: the one σ of all landmarks, or
    quantile: float = 0.5  # the quantile of the coordinates' variances that gives it
    floor: float = FLOOR

    def carried(self, scatter: Array) -> Array:
        """`scatter` (..., K, d, d) in this form, floored."""
        least = least_variance(scatter, self.floor)
        if self.form == "full":
            return matrix_power(scatter, 1.0, least)
        diagonal = np.maximum(variances(scatter), least)
        if self.form == "round":
            shared = np.quantile(diagonal, self.quantile, axis=(-2, -1), keepdims=True)
            diagonal = np.broadcast_to(self.sigma**2 if self.sigma else shared, diagonal.shape)
        return np.asarray(diagonal[..., None] * np.eye(scatter.shape[-1]))
