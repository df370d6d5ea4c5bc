"""Procrustes superimposition of a block of specimens onto one target shape."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only, summing_kernel
from infoshape_dask.geometry.points import ORIGIN, moved, plus, plus_outer, point_of, pose_of

_PROMINENT = 0.37  # of the largest extent; no round number, so that regular figures do not sit on it


class Fit(NamedTuple):
    """How each specimen lies relative to a target. A specimen with a missing landmark has NaN throughout."""

    centroid: Array  # (n, d)
    size: Array  # (n,) centroid size
    rotation: Array  # (n, d, d), applied on the right; improper where the specimen is reflected
    cosine: Array  # (n,) of the shape distance to the target

    def linear(self, scale: bool) -> Array:
        """What places the centred specimens: with `scale`, their full Procrustes fit; otherwise their rotation."""
        return self.rotation * (self.cosine / self.size)[:, None, None] if scale else self.rotation


class Products(NamedTuple):
    """All that a fit needs of the specimens' coordinates, so that both hands can be tried for one reading."""

    centroid: Array  # (n, d)
    size: Array  # (n,)
    cross: Array  # (n, d, d) of each specimen with the target, both at unit size

    def fit(self, reflect: NDArray[np.bool_] | None = None) -> Fit:
        """The fit after mirroring the specimens that are marked in `reflect`."""
        hand = np.ones(len(self.size)) if reflect is None else 1.0 - 2.0 * reflect
        return Fit(self.centroid, self.size, *_rotations(self.cross, hand))

    def cosines(self) -> Array:
        """The cosines (2, n) of the shape distances to the target: of the specimens, and of their mirror images."""
        return np.stack([self.fit(np.full(len(self.size), flip)).cosine for flip in (False, True)])

    def nearer_fit(self) -> Fit:
        """The fit of each specimen or of its mirror image, whichever is nearer."""
        return Fit(self.centroid, self.size, *_rotations(self.cross, np.zeros(len(self.size))))


def products(coordinates: NDArray[Any], target: Array) -> Products:
    """Those of specimens (n, K, d) with a centred target."""
    count, _, dim = coordinates.shape
    found = Products(np.empty((count, dim)), np.empty(count), np.empty((count, dim, dim)))
    direction = np.ascontiguousarray(target / np.linalg.norm(target), np.float64)
    _kernels(dim).moments(read_only(coordinates, np.float64), direction, 1 / len(target), *found)
    return found


def fit(coordinates: NDArray[Any], target: Array, reflect: NDArray[np.bool_] | None = None) -> Fit:
    """Fit specimens (n, K, d) to a centred target, after mirroring those marked in `reflect`."""
    return products(coordinates, target).fit(reflect)


def cosines(coordinates: NDArray[Any], target: Array) -> Array:
    """The cosines (2, n) of the shape distances to a centred target: of the specimens, and of their mirror images."""
    return products(coordinates, target).cosines()


def centroid_sizes(coordinates: NDArray[Any]) -> Array:
    return products(coordinates, np.ones(coordinates.shape[1:])).size


def place(coordinates: NDArray[Any], centroid: Array, linear: Array) -> Array:
    """Specimens centred and then multiplied by their matrices `linear` (n, d, d)."""
    return offsets(coordinates, centroid, linear, np.zeros(coordinates.shape[1:]), np.float64)


def offsets(
    coordinates: NDArray[Any], centroid: Array, linear: Array, origin: Array, dtype: DTypeLike
) -> NDArray[Any]:
    """What `place` gives, less a shape at the `origin`."""
    found, given = np.empty(coordinates.shape, dtype), read_only(coordinates, np.float64)
    _kernels(coordinates.shape[2]).transform(given, centroid, linear, read_only(origin, np.float64), found)
    return found


def at_unit_size(coordinates: NDArray[Any], fit: Fit) -> Array:
    """Specimens turned as they `fit`, at unit centroid size."""
    return place(coordinates, fit.centroid, fit.rotation / fit.size[:, None, None])


def summed(coordinates: NDArray[Any], centroid: Array, linear: Array) -> Array:
    """The sum of what `place` gives, over the specimens whose matrix is not NaN."""
    return _added(coordinates, centroid, linear, np.zeros(coordinates.shape[1:]), False)[0]


def scatter(coordinates: NDArray[Any], centroid: Array, linear: Array, origin: Array) -> tuple[Array, Array]:
    """As `summed`, of the offsets from `origin`; and each landmark's sum of their outer products (K, d, d)."""
    return _added(coordinates, centroid, linear, origin, True)


def _added(
    x: NDArray[Any], centroid: Array, linear: Array, origin: Array, outer: bool
) -> tuple[Array, Array]:
    landmarks, dim = origin.shape
    sums, squares = np.zeros((dim, landmarks)), np.zeros((dim, dim, landmarks * outer))
    _kernels(dim).add(
        read_only(x, np.float64), centroid, linear, read_only(origin.T, np.float64), sums, squares
    )
    squares[np.triu_indices(dim, 1)] = squares[np.tril_indices(dim, -1)]
    return np.ascontiguousarray(sums.T), np.ascontiguousarray(squares.T)


def unit(shapes: Array) -> Array:
    """Shapes (..., K, d) centred and scaled to unit centroid size."""
    centred = shapes - shapes.mean(axis=-2, keepdims=True)
    return np.asarray(centred / np.linalg.norm(centred, axis=(-2, -1), keepdims=True))


def principal_frame(shape: Array, proper: bool = True) -> Array:
    """A centred shape on its `principal_axes`, the same however it lay."""
    return shape @ principal_axes(shape, proper)


def principal_axes(shape: Array, proper: bool = True) -> Array:
    """A centred shape's principal axes as columns, longest first.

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
    return frame


class _Kernels(NamedTuple):
    moments: Callable[..., None]
    transform: Callable[..., None]
    add: Callable[..., None]


@cache
def _kernels(dim: int) -> _Kernels:
    """Compiled for one dimension, so that the loops over axes unroll and the sums stay in registers."""

    @summing_kernel
    def moments(x: Array, target: Array, share: float, centroid: Array, size: Array, cross: Array) -> None:
        landmarks, points, aims = x.shape[1], x.ravel(), target.ravel()
        for i in range(len(x)):
            # Offsets from the first landmark keep the digits of a small shape far from the origin.
            origin = point_of(points, i * landmarks, dim)
            total, square, along = ORIGIN, ORIGIN, (ORIGIN, ORIGIN, ORIGIN)
            for k in range(landmarks):
                offset = plus(point_of(points, i * landmarks + k, dim), -1.0, origin)
                total, along = plus(total, 1.0, offset), plus_outer(along, offset, point_of(aims, k, dim))
                square = square[0] + offset[0] ** 2, square[1] + offset[1] ** 2, square[2] + offset[2] ** 2
            squares = 0.0
            for a in range(dim):
                centroid[i, a] = origin[a] + total[a] * share
                squares += square[a] - total[a] * total[a] * share
                for b in range(dim):
                    cross[i, a, b] = along[a][b]
            size[i] = squares
        # Apart, so that one specimen's root and division do not hold up the next one's sums.
        terms = cross.ravel()
        for i in range(len(x)):
            size[i] = root = math.sqrt(size[i])
            for j in range(dim * dim):
                terms[np.uintp(i * dim * dim + j)] /= root

    @kernel
    def transform(x: Array, centroid: Array, linear: Array, origin: Array, out: Array) -> None:
        landmarks, less = x.shape[1], origin.ravel()
        points, placed, centroids, matrices = x.ravel(), out.ravel(), centroid.ravel(), linear.ravel()
        for i in range(len(x)):
            pose = pose_of(centroids, matrices, i, dim)
            for k in range(landmarks):
                at = i * landmarks + k
                point = plus(moved(point_of(points, at, dim), pose, dim), -1.0, point_of(less, k, dim))
                for b in range(dim):
                    placed[np.uintp(at * dim + b)] = point[b]

    @kernel
    def add(x: Array, centroid: Array, linear: Array, origin: Array, sums: Array, squares: Array) -> None:
        points, centroids, matrices = x.ravel(), centroid.ravel(), linear.ravel()
        landmarks, offsets = x.shape[1], np.empty_like(sums)
        for i in range(len(x)):
            if math.isnan(linear[i, 0, 0]):
                continue
            pose = pose_of(centroids, matrices, i, dim)
            for k in range(landmarks):
                point = moved(point_of(points, i * landmarks + k, dim), pose, dim)
                for b in range(dim):
                    offsets[b, k] = point[b] - origin[b, k]
            for a in range(dim):
                for k in range(landmarks):
                    sums[a, k] += offsets[a, k]
                for b in range(a + 1):
                    for k in range(squares.shape[2]):
                        squares[a, b, k] += offsets[a, k] * offsets[b, k]

    return _Kernels(moments, transform, add)


def _rotations(cross: Array, hand: Array) -> tuple[Array, Array]:
    """The best rotations for cross-covariances (n, d, d) of unit-size shapes, and the cosines they reach.

    `hand` is each rotation's determinant. Where it is 0 it is set to the better one, which is the matrix's own sign.
    """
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
        if hand[i] == 0:
            hand[i] = -1 if cross[i, 0, 0] * cross[i, 1, 1] < cross[i, 0, 1] * cross[i, 1, 0] else 1
        cos, sin = hand[i] * cross[i, 0, 0] + cross[i, 1, 1], hand[i] * cross[i, 0, 1] - cross[i, 1, 0]
        cosine[i] = math.sqrt(cos * cos + sin * sin)
        cos, sin = (1.0, 0.0) if cosine[i] == 0 else (cos / cosine[i], sin / cosine[i])
        rotation[i, 0, 0], rotation[i, 0, 1] = hand[i] * cos, hand[i] * sin
        rotation[i, 1, 0], rotation[i, 1, 1] = -sin, cos


@kernel
def _spatial(cross: Array, hand: Array, rotation: Array, cosine: Array, doubtful: NDArray[np.bool_]) -> None:
    """Newton's method on the quaternion quartic, whose largest root is the cosine; then Markley's (1993) rotation."""
    cofactors = np.empty((3, 3))
    for i in range(len(cross)):
        norm = cofactor_norm = determinant = 0.0
        for a in range(3):
            for b in range(3):
                cofactors[a, b] = _cofactor(cross, i, a, b)
                norm += cross[i, a, b] ** 2
                cofactor_norm += cofactors[a, b] ** 2
            determinant += cross[i, a, 0] * cofactors[a, 0]
        if hand[i] == 0:
            hand[i] = -1 if determinant < 0 else 1
        determinant *= hand[i]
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
                    (kappa + norm) * cross[i, a, b] + hand[i] * root * cofactors[a, b] - cubic
                ) / zeta


@inline
def _cofactor(m: Array, i: int, a: int, b: int) -> Any:
    p, q, r, s = (a + 1) % 3, (a + 2) % 3, (b + 1) % 3, (b + 2) % 3
    return m[i, p, r] * m[i, q, s] - m[i, p, s] * m[i, q, r]
