"""Procrustes superimposition of a block of specimens onto one target shape."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only

_PROMINENT = 0.37  # of the largest extent; no round number, so that regular figures do not sit on it


class Fit(NamedTuple):
    """How each specimen lies relative to a target. A specimen with a missing landmark has NaN throughout."""

    centroid: Array  # (n, d)
    size: Array  # (n,) centroid size
    rotation: Array  # (n, d, d), applied on the right; improper where the specimen is reflected
    cosine: Array  # (n,) of the shape distance to the target


def fit(coordinates: NDArray[Any], target: Array, reflect: NDArray[np.bool_] | None = None) -> Fit:
    """Fit specimens (n, K, d) to a centred target, after mirroring those marked in `reflect`."""
    centroid, size, cross = _moments(coordinates, target)
    return Fit(centroid, size, *_rotations(cross, np.zeros(len(size), bool) if reflect is None else reflect))


def cosines(coordinates: NDArray[Any], target: Array) -> Array:
    """The cosines (2, n) of the shape distances to a centred target: of the specimens, and of their mirror images."""
    cross = _moments(coordinates, target)[2]
    return np.stack([_rotations(cross, np.full(len(cross), flip))[1] for flip in (False, True)])


def centroid_sizes(coordinates: NDArray[Any]) -> Array:
    return _moments(coordinates, np.ones(coordinates.shape[1:]))[1]


def place(coordinates: NDArray[Any], centroid: Array, linear: Array) -> Array:
    """Specimens centred and then multiplied by their matrices `linear` (n, d, d)."""
    placed = np.empty(coordinates.shape)
    _kernels(coordinates.shape[2])[1](read_only(coordinates, np.float64), centroid, linear, placed)
    return placed


def unit(shapes: Array) -> Array:
    """Shapes (..., K, d) centred and scaled to unit centroid size."""
    centred = shapes - shapes.mean(axis=-2, keepdims=True)
    return np.asarray(centred / np.linalg.norm(centred, axis=(-2, -1), keepdims=True))


def principal_frame(shape: Array, proper: bool = True) -> Array:
    """A centred shape on its principal axes, longest first, the same however it lay.

    Each axis points to the first landmark that lies far out along it. That also settles axes of equal length.
    Unless `proper`, the last axis follows the rule too, which fixes a handedness.
    """
    lengths, basis = np.linalg.eigh(shape.T @ shape)
    axes: list[Array] = []
    for length in lengths[::-1]:
        tied = basis[:, np.abs(lengths - length) <= 1e-7 * lengths[-1]]
        space = tied @ tied.T - sum(np.outer(axis, axis) @ tied @ tied.T for axis in axes)
        # A flat shape has no landmark along its last axes; any direction left will do.
        points = shape @ space if length > 1e-14 * lengths[-1] else space
        reach = np.linalg.norm(points, axis=1)
        first = np.argmax(reach > _PROMINENT * reach.max())
        axes.append(points[first] / reach[first])
    frame = np.stack(axes, axis=1)
    if proper and np.linalg.det(frame) < 0:
        frame[:, -1] *= -1
    return shape @ frame


def _moments(coordinates: NDArray[Any], target: Array) -> tuple[Array, Array, Array]:
    count, _, dim = coordinates.shape
    centroid, size, cross = np.empty((count, dim)), np.empty(count), np.empty((count, dim, dim))
    _kernels(dim)[0](
        read_only(coordinates, np.float64), target / np.linalg.norm(target), centroid, size, cross
    )
    return centroid, size, cross


@cache
def _kernels(dim: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """Compiled for one dimension, so that the loops over axes unroll and the sums stay in registers."""

    @kernel
    def moments(x: Array, target: Array, centroid: Array, size: Array, cross: Array) -> None:
        landmarks = x.shape[1]
        for i in range(len(x)):
            squares = 0.0
            for a in range(dim):
                # Offsets from the first landmark keep the digits of a small shape far from the origin.
                origin = x[i, 0, a]
                total = square = along_x = along_y = along_z = 0.0
                for k in range(landmarks):
                    offset = x[i, k, a] - origin
                    total += offset
                    square += offset * offset
                    along_x += offset * target[k, 0]
                    along_y += offset * target[k, 1]
                    along_z += offset * target[k, dim - 1]
                centroid[i, a] = origin + total / landmarks
                squares += square - total * total / landmarks
                cross[i, a, 0], cross[i, a, 1], cross[i, a, dim - 1] = along_x, along_y, along_z
            size[i] = math.sqrt(squares)
            inverse = 1 / size[i]
            for a in range(dim):
                for b in range(dim):
                    cross[i, a, b] *= inverse

    @kernel
    def transform(x: Array, centroid: Array, linear: Array, out: Array) -> None:
        for i in range(len(x)):
            for k in range(x.shape[1]):
                for b in range(dim):
                    value = 0.0
                    for a in range(dim):
                        value += (x[i, k, a] - centroid[i, a]) * linear[i, a, b]
                    out[i, k, b] = value

    return moments, transform


def _rotations(cross: Array, reflect: NDArray[np.bool_]) -> tuple[Array, Array]:
    """The best rotations for cross-covariances (n, d, d) of unit-size shapes, and the cosines they reach."""
    hand = np.where(reflect, -1.0, 1.0)
    rotation, cosine = np.empty_like(cross), np.empty(len(cross))
    if cross.shape[1] == 2:
        _planar(cross, hand, rotation, cosine)
        return rotation, cosine
    doubtful = np.zeros(len(cross), bool)
    _spatial(cross, hand, rotation, cosine, doubtful)
    if doubtful.any():
        left, values, right = np.linalg.svd(cross[doubtful])
        sign = np.sign(np.linalg.det(left @ right)) * hand[doubtful]
        left[:, :, -1] *= sign[:, None]
        rotation[doubtful], cosine[doubtful] = left @ right, values[:, :2].sum(axis=1) + sign * values[:, 2]
    return rotation, cosine


@kernel
def _planar(cross: Array, hand: Array, rotation: Array, cosine: Array) -> None:
    for i in range(len(cross)):
        cos, sin = hand[i] * cross[i, 0, 0] + cross[i, 1, 1], hand[i] * cross[i, 0, 1] - cross[i, 1, 0]
        cosine[i] = math.sqrt(cos * cos + sin * sin)
        cos, sin = (1.0, 0.0) if cosine[i] == 0 else (cos / cosine[i], sin / cosine[i])
        rotation[i, 0, 0], rotation[i, 0, 1] = hand[i] * cos, hand[i] * sin
        rotation[i, 1, 0], rotation[i, 1, 1] = -sin, cos


@kernel
def _spatial(cross: Array, hand: Array, rotation: Array, cosine: Array, doubtful: NDArray[np.bool_]) -> None:
    """Newton's method on the quaternion quartic, whose largest root is the cosine; then Markley's (1993) rotation."""
    cofactor = np.empty((3, 3))
    for i in range(len(cross)):
        norm = cofactor_norm = determinant = 0.0
        for a in range(3):
            for b in range(3):
                cofactor[a, b] = _cofactor(cross, i, a, b)
                norm += cross[i, a, b] ** 2
                cofactor_norm += cofactor[a, b] ** 2
            determinant += hand[i] * cross[i, a, 0] * cofactor[a, 0]
        root = 1.0
        for _ in range(50):
            excess = root * root - norm
            step = (excess * excess - 8 * root * determinant - 4 * cofactor_norm) / (
                4 * root * excess - 8 * determinant
            )
            root -= step
            if not abs(step) > 1e-11:
                break
        kappa = (root * root - norm) / 2
        zeta = kappa * root - determinant
        # Near a double root (a needle, or a tie between rotations) the formula loses its digits.
        cosine[i], doubtful[i] = root, norm >= 0 and not zeta > 1e-4
        for a in range(3):
            for b in range(3):
                cubic = 0.0
                for c in range(3):
                    for e in range(3):
                        cubic += cross[i, a, c] * cross[i, e, c] * cross[i, e, b]
                rotation[i, a, b] = (
                    (kappa + norm) * cross[i, a, b] + hand[i] * root * cofactor[a, b] - cubic
                ) / zeta


@inline
def _cofactor(m: Array, i: int, a: int, b: int) -> Any:
    p, q, r, s = (a + 1) % 3, (a + 2) % 3, (b + 1) % 3, (b + 2) % 3
    return m[i, p, r] * m[i, q, s] - m[i, p, s] * m[i, q, r]
