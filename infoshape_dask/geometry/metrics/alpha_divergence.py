"""The root of the symmetrised α-divergence (Amari 1985) between landmark Gaussians, summed over landmarks.

With s = (1 − α)/2, the divergence is (1 − ∫ pˢ q¹⁻ˢ) / (s (1 − s)), and the symmetrised one is the mean of its two
directions. For Gaussians, with M = (1 − s) Σ + s Σ′, minus the logarithm of that integral is

    s (1 − s) ΔᵀM⁻¹Δ / 2 + ((1 − s) log(|M| / |Σ|) + s log(|M| / |Σ′|)) / 2.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import allocating, inline, kernel, read_only
from infoshape_dask.geometry.covariance import CovarianceModel, matrix_power, variances
from infoshape_dask.geometry.metrics.base import Setting
from infoshape_dask.geometry.metrics.panels import Pair, PanelMetric, Panels, squared_norm
from infoshape_dask.geometry.simd import WIDTH, Lanes, fma, select, sqrt, zeros

_SATURATED = 40.0  # exp(-t) is then under the rounding of float64
_DOUBLINGS = 7
_SERIES = tuple((-1) ** (power + 1) / math.factorial(power) for power in range(12, 0, -1))  # of 1 − exp(−t)

Symmetric = tuple[float, float, float, float, float, float]  # xx, xy, yy, xz, yz, zz


class AlphaDivergence(PanelMetric):
    title, source = "the α-divergence", "Amari 1985"
    options = frozenset({"alpha"})
    gaussian = True
    triangle = False
    unequal_cost = 100.0  # its logarithms are taken pair by pair

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        shared = setting.model.carried(setting.scatter)
        if not variances(shared).min() > 0:
            raise InfoshapeError(
                "the specimens do not vary in shape, so the α-divergence has no variances to work with: "
                "give sigma, or use metric='wasserstein' or 'procrustes'"
            )
        self.share = (1 - setting.parameters.get("alpha", 0.0)) / 2
        self.weight = self.share * (1 - self.share)
        # A divergence is the same in any linear coordinates, so all shapes are taken to the cohort's white ones.
        self.white = matrix_power(shared, -0.5)
        self.whitening = self.white * math.sqrt(self.weight / 2)

    @classmethod
    def pair_seconds(cls, landmarks: int, dim: int) -> float:
        return 2 * super().pair_seconds(landmarks, dim)

    def spread(self, covariance: Array) -> Array:
        if self.setting.model.form == "round":
            covariance = variances(covariance).mean(axis=-1)[..., None, None] * np.eye(covariance.shape[-1])
        elif self.setting.model.form == "diagonal":
            covariance = CovarianceModel(floor=0.0).carried(covariance)
        rows, columns = np.tril_indices(covariance.shape[-1])
        return (self.white @ covariance @ self.white)[..., rows, columns]

    def formula(self) -> tuple[Callable[..., Lanes], float]:
        assert not self.setting.unequal
        return _shared, self.weight**-0.5

    def tile(self, rows: Panels, columns: Panels, upper: bool = False) -> tuple[Array, None]:
        if not self.setting.unequal:
            return super().tile(rows, columns, upper)
        out = np.empty((len(rows), len(columns)), self.dtype)
        loop = _unequal(self.setting.mean_shape.shape[1])
        loop(read_only(rows.values), read_only(columns.values), upper, self.share, out)
        return out, None


@inline
def _shared(pair: Pair, dim: int, width: int) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        t = squared_norm(pair, first, dim)
        t = select(t > _SATURATED, _SATURATED, t) * 0.5**_DOUBLINGS
        lost = fma(t, _SERIES[0], _SERIES[1])
        for index in range(2, len(_SERIES)):
            lost = fma(lost, t, _SERIES[index])
        lost *= t
        for _ in range(_DOUBLINGS):  # 1 − exp(−2t), from 1 − exp(−t)
            lost *= 2.0 - lost
        total += sqrt(lost)
    return total


@cache
def _unequal(dim: int) -> Callable[..., None]:
    """Pair by pair and in float64, since the logarithms of like covariances cancel."""

    @kernel
    def tile(rows: Array, columns: Array, upper: bool, share: float, out: Array) -> None:
        down, across = (
            _log_determinants(rows, out.shape[0], dim),
            _log_determinants(columns, out.shape[1], dim),
        )
        for i in range(out.shape[0]):
            for j in range(upper * i, out.shape[1]):
                total = 0.0
                for k in range(rows.shape[1]):
                    (x, y, z), p = _gaussian(rows, i, k, dim)
                    (u, v, w), q = _gaussian(columns, j, k, dim)
                    gap, ours, theirs = (x - u, y - v, z - w), down[i, k], across[j, k]
                    one = _lost(gap, p, q, ours, theirs, share)
                    both = one + (one if share == 0.5 else _lost(gap, q, p, theirs, ours, share))
                    total += math.sqrt(0.0 if both < 0 else both)
                out[i, j] = total / math.sqrt(2 * share * (1 - share))

    return tile


@inline
def _gaussian(values: Array, row: int, k: int, dim: int) -> tuple[tuple[float, float, float], Symmetric]:
    """One landmark's mean and covariance. One in a plane gets a third axis, along which all are alike."""
    own = values[row // WIDTH, k, :, row % WIDTH]
    planar = np.float64(own[dim]), np.float64(own[dim + 1]), np.float64(own[dim + 2])
    x, y = np.float64(own[0]), np.float64(own[1])
    if dim == 2:
        return (x, y, 0.0), (*planar, 0.0, 0.0, 1.0)
    return (x, y, np.float64(own[2])), (*planar, np.float64(own[6]), np.float64(own[7]), np.float64(own[8]))


@inline
def _adjugate(m: Symmetric) -> tuple[Symmetric, float]:
    """With the determinant."""
    xx, xy, yy, xz, yz, zz = m
    first, second, third = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    adjugate = first, second, xx * zz - xz * xz, third, xy * xz - xx * yz, xx * yy - xy * xy
    return adjugate, xx * first + xy * second + xz * third


@allocating
def _log_determinants(values: Array, count: int, dim: int) -> Array:
    logs = np.empty((count, values.shape[1]))
    for row, k in np.ndindex(logs.shape):
        logs[row, k] = math.log(_adjugate(_gaussian(values, row, k, dim)[1])[1])
    return logs


@inline
def _between(a: float, b: float, s: float) -> float:
    """Exact if they are equal; and halfway, the same from either end."""
    return a if a == b else (1 - s) * a + s * b


@inline
def _lost(
    gap: tuple[float, float, float], p: Symmetric, q: Symmetric, log_p: float, log_q: float, s: float
) -> float:
    """1 − ∫ pˢ q¹⁻ˢ, for a `gap` between the means that already has the factor √(s (1 − s) / 2)."""
    mixed = (
        _between(p[0], q[0], s), _between(p[1], q[1], s), _between(p[2], q[2], s),
        _between(p[3], q[3], s), _between(p[4], q[4], s), _between(p[5], q[5], s),
    )  # fmt: skip
    (xx, xy, yy, xz, yz, zz), determinant = _adjugate(mixed)
    x, y, z = gap
    square = (xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z)) / determinant
    return -math.expm1(-square - (math.log(determinant) - _between(log_p, log_q, s)) / 2)
