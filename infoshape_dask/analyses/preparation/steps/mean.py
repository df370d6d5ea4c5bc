"""The full Procrustes mean of a cohort, and the placing of specimens on it."""

from collections.abc import Callable
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

Flags = NDArray[np.bool_]
# Raw shapes, which of them are mirror images, and which take part in the mean.
Block = tuple[Shapes, Flags, Flags]

_MOST_ITERATIONS = 1000
_MOST_FOR_EIGENVECTOR = 200  # landmarks; beyond, a few passes cost less than one that fills a K × K matrix


def placed(shapes: Shapes, mirrored: Flags, mean: Array, scale: bool) -> Shapes:
    """The shapes superimposed on `mean`, their own covariances turned and scaled with them."""
    fit = superimposition.fit(shapes.coordinates, mean, mirrored)
    linear = fit.rotation * (fit.cosine / fit.size)[:, None, None] if scale else fit.rotation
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
    radii = np.linalg.norm(superimposition.unit(sample), axis=2)
    return np.asarray(sample[np.abs(radii - np.median(radii, axis=0)).sum(axis=1).argmin()], float)


def procrustes_mean(blocks: Blocks[Block], start: Array, scale: bool) -> Array:
    """The mean shape at unit size, on its principal axes."""
    landmarks, dim = start.shape
    if scale and dim == 2 and landmarks <= _MOST_FOR_EIGENVECTOR:
        leading = np.linalg.eigh(blocks.map(_complex_products, start).fold(add, "aligning"))[1][:, -1]
        mean = superimposition.unit(np.stack([leading.real, leading.imag], axis=1))
    else:
        mean = converge(lambda target: blocks.map(_sum, target, scale).fold(add, "aligning"), start, 1e-9)
    return superimposition.principal_frame(mean)


def _members(block: Block) -> tuple[Shapes, Flags]:
    shapes, mirrored, kept = block
    rows: Any = slice(None) if kept.all() else kept
    return Shapes(shapes.coordinates[rows]), mirrored[rows]


def _sum(block: Block, target: Array, scale: bool) -> Array:
    return np.asarray(placed(*_members(block), target, scale).coordinates.sum(axis=0))


def _complex_products(block: Block, target: Array) -> NDArray[np.complex128]:
    """In the plane a rotation is a complex factor, which these products cancel."""
    shapes, mirrored = _members(block)
    fit = superimposition.fit(shapes.coordinates, target, mirrored)
    unit = superimposition.place(shapes.coordinates, fit.centroid, fit.rotation / fit.size[:, None, None])
    flat = unit.reshape(len(unit), target.size)
    real = flat.T @ flat
    return np.asarray(real[::2, ::2] + real[1::2, 1::2] + 1j * (real[1::2, ::2] - real[::2, 1::2]))
