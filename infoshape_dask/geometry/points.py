"""Landmarks and small matrices as tuples, which kernels keep in registers.

There are always three axes. In the plane the third is zero, and the compiler drops all work on it.
"""

import numpy as np

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline

Point = tuple[float, float, float]
Matrix = tuple[Point, Point, Point]  # by rows
Pose = tuple[Point, Matrix]  # a centroid, and what multiplies offsets from it on the right

ORIGIN: Point = (0.0, 0.0, 0.0)


@inline
def point_of(flat: Array, k: int, dim: int) -> Point:
    """Landmark `k` of one shape's flattened coordinates."""
    at = np.uintp(k * dim)  # unsigned, so that no test for a negative index is compiled
    return flat[at], flat[at + np.uintp(1)], flat[at + np.uintp(2)] if dim == 3 else 0.0


@inline
def plus(first: Point, factor: float, second: Point) -> Point:
    """first + factor × second."""
    return first[0] + factor * second[0], first[1] + factor * second[1], first[2] + factor * second[2]


@inline
def dot(first: Point, second: Point, dim: int) -> float:
    planar = first[0] * second[0] + first[1] * second[1]
    return planar + first[2] * second[2] if dim == 3 else planar


@inline
def normal(first: Point, second: Point) -> Point:
    """The vector product."""
    (a, b, c), (x, y, z) = first, second
    return b * z - c * y, c * x - a * z, a * y - b * x


@inline
def plus_outer(matrix: Matrix, left: Point, right: Point) -> Matrix:
    """matrix + left rightᵀ."""
    return plus(matrix[0], left[0], right), plus(matrix[1], left[1], right), plus(matrix[2], left[2], right)


@inline
def pose_of(centroid: Array, linear: Array, i: int, dim: int) -> Pose:
    """Specimen `i`'s, from the flattened centroids (n, d) and matrices (n, d, d) of many."""
    rows = point_of(linear, i * dim, dim), point_of(linear, i * dim + 1, dim)
    return point_of(centroid, i, dim), (rows[0], rows[1], point_of(linear, i * dim + dim - 1, dim))


@inline
def moved(point: Point, pose: Pose, dim: int) -> Point:
    (x, y, z), rows = plus(point, -1.0, pose[0]), pose[1]
    planar = plus((x * rows[0][0], x * rows[0][1], x * rows[0][2]), y, rows[1])
    return plus(planar, z, rows[2]) if dim == 3 else planar
