"""Geodesics between shapes whose landmarks are Gaussians (De Sanctis and Gattone 2020, section 3).

Each function takes the means and the standard deviations of the two ends, both (2, K, d), and returns those at
T times, (T, K, d). The ends lie at times 0 and 1, and the path goes on beyond them. Ends of the shape
(2, T, K, d) give each time a path of its own.
"""

import numpy as np

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import FLOOR

_FARTHEST = 300.0  # in the hyperbolic plane; a mean has long since stopped, and σ would soon underflow


def straight(ends: Array, times: Array) -> Array:
    """Points on the line through the ends."""
    return np.asarray((1 - times[:, None, None]) * ends[0] + times[:, None, None] * ends[1])


def wasserstein_path(means: Array, sigmas: Array, times: Array) -> tuple[Array, Array]:
    """Both are linear in time, but past an end σ stops at that end's floor."""
    floors = np.minimum(sigmas, FLOOR * np.sqrt(np.square(sigmas).mean(axis=(-2, -1), keepdims=True)))
    least = straight(floors, np.clip(times, 0, 1))
    return straight(means, times), np.maximum(straight(sigmas, times), least)


def fisher_rao_path(
    means: Array, sigmas: Array, times: Array, isotropic: bool = False
) -> tuple[Array, Array]:
    """Each coordinate's (μ/√2, σ) follows a half circle; if `isotropic`, each landmark's (μ/√(2d), σ)."""
    move, (first, last) = means[1] - means[0], sigmas
    run = np.sqrt((np.square(move).mean(axis=-1, keepdims=True) if isotropic else np.square(move)) / 2)
    apart = 2 * np.arcsinh(np.hypot(run, last - first) / (2 * np.sqrt(first * last)))
    # Setting out at an angle to the vertical, unlike weighting the two ends, cancels nowhere past them.
    across, up = 2 * first * run, run**2 + (last - first) * (last + first)
    angle, speed = np.arctan2(across, up), np.hypot(across, up)
    gone = np.clip(times[:, None, None] * apart, -_FARTHEST, _FARTHEST)
    sigma = first / (np.sin(angle / 2) ** 2 * np.exp(gone) + np.cos(angle / 2) ** 2 * np.exp(-gone))
    return means[0] + sigma * np.sinh(gone) * 2 * first * move / np.where(speed > 0, speed, 1), sigma
