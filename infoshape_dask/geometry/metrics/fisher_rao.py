"""The Fisher-Rao distance between landmark Gaussians, summed over landmarks (De Sanctis and Gattone 2020).

Each form is a constant times √(Σ asinh²(√t)), over one t for each axis (diagonal) or a single one. With shared
covariances t is a squared distance between whitened coordinates; otherwise σ is one more coordinate, and t is
divided by 4σσ′.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.covariance import matrix_power, variances
from infoshape_dask.geometry.geodesics import fisher_rao_path
from infoshape_dask.geometry.hyperbolic import (
    DOUBLE,
    LIMIT,
    ROUGH_ERROR,
    ROUGH_GAIN,
    ROUGH_LIMIT,
    SINGLE,
    Fit,
    Reduced,
    plus_rough_squared_asinh,
    reduced,
    reduced_together,
    squared_asinh,
)
from infoshape_dask.geometry.metrics.base import WIDEST_RATIO, Setting
from infoshape_dask.geometry.metrics.panels import (
    Estimate,
    Floor,
    Pair,
    PanelMetric,
    difference,
    feature,
    squared_norm,
)
from infoshape_dask.geometry.simd import TINY, Lanes, fma, rough_inverse_root, sqrt, zeros

# A parabola under asinh r. A displacement along several axes counts for more, as asinh²(√t) is concave.
_FLOOR = Floor(1.04, 0.1549, 0.002885)
_FLOORED_VARIANCE = (
    16  # of the landmarks, over σ². Beyond that the parabola is too far under to rule anything out.
)


class FisherRao(PanelMetric):
    title, source = "the Fisher-Rao distance", "De Sanctis and Gattone 2020"
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"diagonal": {}} | {
        f"round Q{quartile}": {"covariance": "round", "quantile": quartile / 4} for quartile in (1, 2, 3)
    }
    gaussian = True
    paths = "closed-form"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        form, dim = setting.model.form, setting.mean_shape.shape[1]
        if form == "full" and setting.unequal:
            raise InfoshapeError(
                "the Fisher-Rao distance between unequal full covariances (as in Type 2) has no closed form: "
                "use covariance='diagonal' or 'round', or metric='wasserstein'"
            )
        shared = setting.model.carried(setting.scatter)
        if not variances(shared).min() > 0:
            raise InfoshapeError(
                "the specimens do not vary in shape, so the Fisher-Rao distance has no variances to work with: "
                "give sigma, or use metric='wasserstein' or 'procrustes'"
            )
        # In units of a typical σ, no product overflows float32 whatever the unit of length.
        self.unit = math.sqrt(variances(shared).mean())
        scale = self.whitening / self.unit if setting.unequal else matrix_power(shared, -0.5) / 2
        self.whitening = scale / math.sqrt(2 * dim if form == "round" else 2)
        if not setting.unequal and variances(setting.scatter).mean() <= _FLOORED_VARIANCE * self.unit**2:
            self.floor = _FLOOR._replace(factor=_FLOOR.factor * math.sqrt(8 * dim if form == "round" else 8))

    def spread(self, covariance: Array) -> Array:
        variance = variances(covariance)
        if self.setting.model.form == "round":
            variance = variance.mean(axis=-1, keepdims=True)
        sigma = np.sqrt(variance) / self.unit
        widest = self.setting.reach(WIDEST_RATIO)
        if ((sigma > widest) | (sigma < 1 / widest)).any():
            raise InfoshapeError(
                f"some of the specimens' own σ are over {widest:g} times the usual one, or under its "
                f"{1 / widest:g}: check their unit"
            )
        return np.concatenate([sigma, 0.5 / sigma], axis=-1)

    def formula(self) -> tuple[Callable[..., Lanes], float]:
        form, single = self.setting.model.form, self.dtype == np.float32
        formulas = (_diagonal64, _diagonal32) if form == "diagonal" else (_isotropic64, _isotropic32)
        dim = self.setting.mean_shape.shape[1]
        factor = math.sqrt(8 * (SINGLE if single else DOUBLE).gain * (dim if form == "round" else 1))
        return formulas[single], factor

    def estimate(self) -> Estimate | None:
        if self.setting.model.form != "diagonal" or self.setting.unequal:
            return None
        return Estimate(_rough_diagonal, math.sqrt(8 * ROUGH_GAIN), ROUGH_ERROR)

    @classmethod
    def path(cls, means: Array, sigmas: Array, times: Array, isotropic: bool = False) -> tuple[Array, Array]:
        if not (sigmas > 0).all():
            raise InfoshapeError(
                "the specimens do not vary in shape: give sigma, or use metric='wasserstein'"
            )
        return fisher_rao_path(means, sigmas, times, isotropic)


@inline
def _with_sigma(pair: Pair, t: Lanes, sigma: int, reciprocal: int) -> Lanes:
    gap = difference(pair, sigma)
    one, many = feature(pair, reciprocal)
    return fma(gap, gap, t) * (one * many)


@inline
def _axis(pair: Pair, index: int, dim: int, width: int) -> Lanes:
    t = squared_norm(pair, index, 1)
    return _with_sigma(pair, t, index + dim, index + 2 * dim) if width > dim else t


@inline
def _axes(pair: Pair, first: int, dim: int, width: int, limit: float) -> tuple[Reduced, Reduced, Reduced]:
    x, y = _axis(pair, first, dim, width), _axis(pair, first + 1, dim, width)
    return reduced_together(x, y, _axis(pair, first + 2, dim, width) if dim == 3 else x, dim, limit)


@inline
def _plus(left: tuple[Lanes, Lanes], right: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    return fma(left[0], right[1], right[0] * left[1]), left[1] * right[1]


@inline
def _diagonal(pair: Pair, dim: int, width: int, fit: Fit) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        x, y, z = _axes(pair, first, dim, width, LIMIT)
        ratio = _plus(squared_asinh(x, fit), squared_asinh(y, fit))
        if dim == 3:
            ratio = _plus(ratio, squared_asinh(z, fit))
        total += sqrt(ratio[0] / ratio[1])
    return total


@inline
def _rough_diagonal(pair: Pair, dim: int, landmarks: int) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, landmarks * dim, dim):
        x, y, z = _axes(pair, first, dim, dim, ROUGH_LIMIT)
        squares = plus_rough_squared_asinh(plus_rough_squared_asinh(TINY, x), y)
        if dim == 3:
            squares = plus_rough_squared_asinh(squares, z)
        total = fma(squares, rough_inverse_root(squares), total)
    return total


@inline
def _isotropic(pair: Pair, dim: int, width: int, fit: Fit) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        t = squared_norm(pair, first, dim)
        t = _with_sigma(pair, t, first + dim, first + dim + 1) if width > dim else t
        ratio = squared_asinh(reduced(t, LIMIT), fit)
        total += sqrt(ratio[0] / ratio[1])
    return total


@inline
def _diagonal32(pair: Pair, dim: int, width: int) -> Lanes:
    return _diagonal(pair, dim, width, SINGLE)


@inline
def _diagonal64(pair: Pair, dim: int, width: int) -> Lanes:
    return _diagonal(pair, dim, width, DOUBLE)


@inline
def _isotropic32(pair: Pair, dim: int, width: int) -> Lanes:
    return _isotropic(pair, dim, width, SINGLE)


@inline
def _isotropic64(pair: Pair, dim: int, width: int) -> Lanes:
    return _isotropic(pair, dim, width, DOUBLE)
