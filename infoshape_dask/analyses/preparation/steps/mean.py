"""The full Procrustes mean of a cohort, and the placing of specimens on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.cohorts.moments import Moments
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

Flags = NDArray[np.bool_]

_CANDIDATES = 128  # for the central specimen
_MOST_ITERATIONS, _MOST_PASSES = 1000, 50  # only noise, which has no mean shape, needs so many
# A pass cuts the mean's error by about the variance of the first component, so what is left is far under the last
# step. In a large cohort, where passes cost much, it is then a thousandth of the sampling error or less.
_EXACT, _ENOUGH, _LARGE = 1e-10, 1e-6, 4096


def placed(shapes: Shapes, mirrored: Flags, mean: Array, scale: bool) -> Shapes:
    """The shapes superimposed on `mean`, their own covariances turned and scaled with them."""
    fit = superimposition.fit(shapes.coordinates, mean, mirrored)
    linear = fit.linear(scale)
    coordinates = superimposition.place(shapes.coordinates, fit.centroid, linear)
    if shapes.covariance is None:
        return Shapes(coordinates)
    turned = linear.swapaxes(1, 2)[:, None] @ shapes.covariance @ linear[:, None]
    # A specimen that is left out has no rotation, and NaN would stop the metrics' matrix roots.
    return Shapes(coordinates, np.where(np.isnan(turned), shapes.covariance, turned))


def converge(step: Callable[[Array], Array], start: Array, tolerance: float) -> Array:
    """The unit-size shape that `step` leaves in place."""
    mean = superimposition.unit(start)
    for _ in range(_MOST_ITERATIONS):
        mean, previous = superimposition.unit(step(mean)), mean
        if np.linalg.norm(mean - previous) < tolerance:
            break
    return mean


def central_specimen(sample: Array) -> Array:
    """The specimen whose landmarks lie at the most usual distances from its centroid, however it is turned."""
    radii = np.linalg.norm(superimposition.unit(sample[:: len(sample) // _CANDIDATES + 1]), axis=2)
    nearest = np.abs(radii - np.median(radii, axis=0)).sum(axis=1).argmin()
    return np.asarray(sample[nearest * (len(sample) // _CANDIDATES + 1)], float)


def sample_mean(sample: Array, either_hand: bool) -> Array:
    """The rough mean of complete specimens, at unit size.

    The ordinary mean of left and right wings collapses to a line, so each may take the nearer of `either_hand`.
    """

    def step(target: Array) -> Array:
        products = superimposition.products(sample, target)
        fit = products.nearer_fit() if either_hand else products.fit()
        return superimposition.summed(sample, fit.centroid, fit.linear(True))

    return converge(step, central_specimen(sample), 1e-4)


def procrustes_moments(
    blocks: Blocks[tuple[Any, ...]], start: Array, extent: float, scale: bool, first: Moments | None
) -> tuple[Array, Moments]:
    """The mean shape on its principal axes, and the moments of the specimens on it, by power iteration.

    `blocks` hold shapes, their mirror images and their outliers. Each pass measures the variances too, since it may
    be the last. `extent` is roughly the mean's size. The `first` pass, on the `start`, may have been made already.
    """
    mean = superimposition.unit(start)
    for _ in range(_MOST_PASSES):
        moments = first or blocks.map(_moments, mean * extent, scale).fold(Moments.merge, "aligning")
        mean, previous, first = superimposition.unit(moments.mean), mean, None
        if np.linalg.norm(mean - previous) < (_ENOUGH if moments.count > _LARGE else _EXACT):
            break
    axes = superimposition.principal_axes(mean)
    return (mean if scale else moments.mean) @ axes, moments.turned(axes)


def _moments(block: tuple[Any, ...], target: Array, scale: bool) -> Moments:
    shapes, mirrored, outlier = block
    fit = superimposition.fit(shapes.coordinates, target, mirrored)
    linear = fit.linear(scale)
    linear[outlier] = np.nan
    return moments_on(target, shapes.coordinates, fit.centroid, linear)


def moments_on(target: Array, coordinates: Array, centroid: Array, linear: Array) -> Moments:
    """Those of the specimens whose matrix is not NaN, when they are placed on the `target`."""
    count = int(np.count_nonzero(~np.isnan(linear[:, 0, 0])))
    return Moments.about(target, count, *superimposition.scatter(coordinates, centroid, linear, target))
