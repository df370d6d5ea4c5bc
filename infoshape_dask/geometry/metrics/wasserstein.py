"""The 2-Wasserstein distance between landmark Gaussians, summed over landmarks."""

import math
from collections.abc import Callable

import numpy as np

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.covariance import matrix_power, variances
from infoshape_dask.geometry.geodesics import wasserstein_path
from infoshape_dask.geometry.metrics.base import Setting
from infoshape_dask.geometry.metrics.panels import Floor, Pair, PanelMetric, squared_norm
from infoshape_dask.geometry.metrics.residual import planar_residual, spatial_residual
from infoshape_dask.geometry.simd import Lanes, sqrt, zeros


class Wasserstein(PanelMetric):
    title, source = "the Wasserstein distance", "De Sanctis and Gattone 2020"
    gaussian = True
    paths = "closed-form"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.rotates = setting.unequal and setting.model.form == "full"
        # The best rotation takes eighth powers of σ, which overflow float32 unless a typical σ is the unit.
        self.unit = (self.rotates and math.sqrt(variances(setting.scatter).mean())) or 1.0
        self.whitening = self.whitening / self.unit
        self.floor = None if setting.unequal else Floor(1.0)

    def spread(self, covariance: Array) -> Array:
        if self.rotates:
            return matrix_power(covariance, 0.5).reshape(*covariance.shape[:2], -1) / self.unit
        variance = variances(covariance)
        return np.sqrt(
            variance.sum(axis=-1, keepdims=True) if self.setting.model.form == "round" else variance
        )

    def formula(self) -> tuple[Callable[..., Lanes], float]:
        rotating = _bures_planar if self.setting.mean_shape.shape[1] == 2 else _bures_spatial
        return rotating if self.rotates else _commuting, self.unit

    @classmethod
    def path(cls, means: Array, sigmas: Array, times: Array, isotropic: bool = False) -> tuple[Array, Array]:
        return wasserstein_path(means, sigmas, times)


@inline
def _commuting(pair: Pair, dim: int, width: int) -> Lanes:
    """Where covariances commute, their term is the squared distance between the standard deviations."""
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        total += sqrt(squared_norm(pair, first, width))
    return total


# In general it is the least ‖Σ^½ − Σ′^½ R‖² over rotations R; the usual traces would cancel.
@inline
def _bures_planar(pair: Pair, dim: int, width: int) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        total += sqrt(squared_norm(pair, first, dim) + planar_residual(pair, first + dim, dim))
    return total


@inline
def _bures_spatial(pair: Pair, dim: int, width: int) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        total += sqrt(squared_norm(pair, first, dim) + spatial_residual(pair, first + dim, dim))
    return total
