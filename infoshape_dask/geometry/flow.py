"""The flow of the plane that moving landmarks drive (Peter and Rangarajan 2006, section III).

In each step of time the flow is a bicubic spline on one grid. Lengths are in units of the grid's spacing.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import LinAlgError, solveh_banded
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import softmax

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel

_MARGIN = 5  # cells around the landmarks
_MOST_CELLS = 64  # across the landmarks
_TENSION = 1e-6  # on first derivatives: it stops what nothing else does, such as a spin about a lone landmark
# Against folds, in turn: the distance in σ within which landmarks merge, and a factor on the smoothness.
_REMEDIES = ((0, 1), (0, 10), (0.2, 1), (0.5, 10), (1, 100), (1, 1e4), (1, 1e6), (1, 1e8))
_STRAIN = 0.25  # the most in one Runge-Kutta step; under log 2, a step cannot fold the plane


@dataclass(frozen=True)
class Flow:
    """An invertible map of the plane. Past its grid it moves as the grid's nearest point does."""

    origin: Array  # (2,) the grid's first node
    spacing: float
    fields: Array  # (steps, columns + 2, rows + 2, 2): spline coefficients of the move in each step

    @property
    def box(self) -> Array:
        """The grid's first and last nodes, (2, 2)."""
        return np.stack([self.origin, self.origin + self.spacing * (np.array(self.fields.shape[1:3]) - 3)])

    def carry(self, points: Array, backward: bool = False) -> Array:
        """Where (m, 2) points end up, or with `backward` where they came from."""
        carried = np.ascontiguousarray((points - self.origin) / self.spacing)
        for field in -self.fields[::-1] if backward else self.fields:
            _advance(field, carried)
        return carried * self.spacing + self.origin

    def folds(self) -> bool:
        """Whether any cell of a grid twice as fine as the flow's own turns over."""
        nodes = np.moveaxis(np.indices(2 * np.array(self.fields.shape[1:3]) - 5), 0, -1)
        moved = self.carry(self.origin + nodes.reshape(-1, 2) * self.spacing / 2).reshape(nodes.shape)
        diagonals = np.stack([moved[1:, 1:] - moved[:-1, :-1], moved[:-1, 1:] - moved[1:, :-1]], axis=-1)
        return not (np.linalg.det(diagonals) > 0).all()


def fit_flow(track: Array, sigma: float, smoothness: float, landmark_weight: float) -> Flow:
    """The flow that best keeps the density of a mixture whose landmarks follow `track` (steps + 1, K, 2).

    Landmarks that meet, part or pass through one another shear the plane until a drawn grid folds. Then those
    that come closest travel as one, and the flow is made smoother, until it no longer does.
    """
    for radius, factor in _REMEDIES:
        with suppress(LinAlgError):  # too little smoothness to settle every coefficient
            flow = _fit(_merged(track, radius * sigma), sigma, smoothness * factor, landmark_weight)
            if not flow.folds():
                return flow
    raise InfoshapeError(
        "every flow along this path folds the plane: check the landmarks' order, or raise smoothness"
    )


def _merged(track: Array, radius: float) -> Array:
    """Each landmark replaced by the mean of those that are ever linked to it by steps under `radius`."""
    near = np.logical_or.reduce([cdist(shape, shape) < radius for shape in track])
    groups = connected_components(near)[1]
    members = groups[:, None] == groups
    return np.asarray(members / members.sum(axis=1, keepdims=True) @ track)


def _fit(track: Array, sigma: float, smoothness: float, landmark_weight: float) -> Flow:
    low, high = track.min(axis=(0, 1)), track.max(axis=(0, 1))
    spacing = max(sigma, float((high - low).max()) / _MOST_CELLS)
    counts = np.ceil((high - low) / spacing).astype(int) + 2 * _MARGIN + 1
    origin = (low + high - spacing * (counts - 1)) / 2
    track = (track - origin) / spacing
    nodes = np.indices(counts, dtype=float).reshape(2, -1).T
    on_nodes, roughness = _sampling(nodes, counts), smoothness * _roughness(counts + 2)
    carried, fields = track[0].copy(), []
    for before, after in pairwise(track):
        # With offsets u and memberships m, d log p/dt = Σ m u·(the landmark's velocity − the flow) / σ².
        offsets = nodes[:, None] - (before + after) / 2
        pulls = softmax(np.square(offsets * (spacing / sigma)).sum(axis=2) / -2, axis=1)[..., None] * offsets
        density = _rows_of(pulls.sum(axis=1), np.arange(nodes.size), nodes.size) @ on_nodes
        # Aiming from where the flow has really brought the landmarks keeps errors from adding up.
        ties = _sampling((carried + after) / 2, counts)
        field = _solve(
            roughness + density.T @ density + landmark_weight * ties.T @ ties,
            density.T @ np.tensordot(pulls, after - before)
            + landmark_weight * ties.T @ (after - carried).ravel(),
        )
        fields.append(field.reshape(*(counts + 2), 2))
        _advance(fields[-1], carried)
    return Flow(origin, spacing, np.stack(fields))


def _sampling(points: Array, counts: NDArray[np.int_]) -> sparse.csr_array:
    """From a field's coefficients to its (m, 2) values at `points`, both flattened."""
    columns, across = map(np.array, zip(*(_weights(x, counts[0] + 2) for x in points[:, 0]), strict=True))
    rows, up = map(np.array, zip(*(_weights(y, counts[1] + 2) for y in points[:, 1]), strict=True))
    places = (
        (columns[:, None, None] + np.arange(4)[:, None]) * (counts[1] + 2)
        + rows[:, None, None]
        + np.arange(4)
    )
    matrix = _rows_of(across[:, :, None] * up[:, None], places, (counts + 2).prod())
    return sparse.kron(matrix, sparse.eye_array(2), format="csr")


def _rows_of(values: Array, places: NDArray[np.int_], width: int) -> sparse.csr_array:
    """The sparse matrix whose row i has `values[i]` in the columns `places[i]`."""
    starts = np.arange(0, values.size + 1, values[0].size)
    return sparse.csr_array((values.ravel(), places.ravel(), starts), shape=(len(values), width))


def _roughness(counts: NDArray[np.int_]) -> sparse.csr_array:
    """The quadratic variation ∫ w_xx² + 2 w_xy² + w_yy², by differences of a field's coefficients."""

    def squared(order: int, count: int) -> sparse.csr_array:
        differences = np.diff(np.eye(count), order, axis=0)
        return sparse.csr_array(differences.T @ differences)

    total = sparse.csr_array((counts.prod(), counts.prod()))
    for along_x, along_y, weight in ((2, 0, 1), (1, 1, 2), (0, 2, 1), (1, 0, _TENSION), (0, 1, _TENSION)):
        total = total + weight * sparse.kron(
            squared(along_x, counts[0]), squared(along_y, counts[1]), format="csr"
        )
    return sparse.kron(total, sparse.eye_array(2), format="csr")


def _solve(matrix: sparse.csr_array, vector: Array) -> Array:
    lower = sparse.tril(matrix, format="coo")
    bands = np.zeros(((lower.row - lower.col).max() + 1, len(vector)), order="F")
    bands[lower.row - lower.col, lower.col] = lower.data
    return np.asarray(solveh_banded(bands, vector, lower=True, overwrite_ab=True))


def _advance(field: Array, points: Array) -> None:
    """Move `points` in place through one step of time."""
    # A spline is no steeper than its coefficients.
    steepest = np.hypot(*(np.linalg.norm(np.diff(field, axis=axis), axis=2).max() for axis in (0, 1)))
    steps = 1 + int(steepest / _STRAIN)
    _runge_kutta(np.ascontiguousarray(field / steps).view(complex)[..., 0], points.view(complex)[:, 0], steps)


@kernel
def _runge_kutta(field: NDArray[np.complex128], points: NDArray[np.complex128], steps: int) -> None:
    for _ in range(steps):
        for index, point in enumerate(points):
            first = _velocity(field, point)
            second = _velocity(field, point + first * 0.5)
            third = _velocity(field, point + second * 0.5)
            points[index] = point + (first + (second + third) * 2 + _velocity(field, point + third)) * (1 / 6)


@inline
def _velocity(field: NDArray[np.complex128], point: complex) -> complex:
    column, across = _weights(point.real, field.shape[0])
    row, up = _weights(point.imag, field.shape[1])
    u = v = 0.0
    for i in range(4):
        for j in range(4):
            value, weight = field[np.uint64(column + i), np.uint64(row + j)], across[i] * up[j]
            u, v = u + weight * value.real, v + weight * value.imag
    return complex(u, v)


@inline
def _weights(x: float, count: int) -> tuple[int, tuple[float, float, float, float]]:
    """The first of the four cubic B-splines that reach `x`, and their values."""
    x = min(x, count - 3.0) if x > 0 else 0.0
    cell = min(int(x), count - 4)
    t, s = x - cell, 1 + cell - x
    return cell, (s**3 * (1 / 6), 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t**3 * (1 / 6))
