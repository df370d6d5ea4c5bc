"""The geodesic between two mixtures: a cubic spline in time, refined until its length settles."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import BSpline

from infoshape_dask.geometry.mixture.descent import Nodes, approximate_tensor, descend, measure
from infoshape_dask.geometry.mixture.speed import Array, Singles, empty_patch

AGREEMENT = 0.005  # of a length, after doubling the nodes and after measuring on a grid `_FINER`
_FINER = 10
_DEGREE = 3
_NODES = 4  # to a piece; with fewer, the descent often hides motion between them
_MOST_PIECES = 64
_MOST_STEPS = 300  # for each number of pieces
_RIDGE = 0.03  # of a lone landmark's tensor; overlapping landmarks make it nearly singular


@dataclass(frozen=True)
class MixturePath:
    """A path of mixtures, and whether it passed the checks on a geodesic."""

    start: Array  # (K, d)
    controls: Array  # (n, K·d): the spline's control points, as moves from `start`
    strides: Array  # the lengths of many equal spans of the spline's parameter
    converged: bool

    @property
    def length(self) -> float:
        return float(self.strides.sum())

    def at(self, times: Array) -> Array:
        """The shapes (T, K, d) at these fractions of the length."""
        travelled = np.concatenate([[0], np.cumsum(self.strides)])
        parameters = np.interp(times * travelled[-1], travelled, np.linspace(0, 1, len(travelled)))
        moves = _basis(len(self.controls) - _DEGREE)(parameters) @ self.controls
        return np.asarray(self.start + moves.reshape(-1, *self.start.shape))


def solve(a: Array, b: Array) -> MixturePath:
    """The locally shortest path between (K, d) shapes that descent reaches from the straight one."""
    if a.tolist() <= b.tolist():
        return _refine(np.array(a, np.float64, order="C"), b)
    back = solve(b, a)  # so that a pair has the same bits in either order
    return MixturePath(back.start, back.controls[::-1], back.strides[::-1], back.converged)


def _refine(a: Array, b: Array) -> MixturePath:
    middle, reach = (a + b) / 2, float(np.linalg.norm(b - a, axis=1).max())
    pieces = 1
    while pieces < min(reach / 3, _MOST_PIECES / 4):
        pieces *= 2
    times = _control_times(pieces)
    start = times * (b - a).ravel() + times * (1 - times) * min(reach, 1) * _nudge(middle).ravel()
    patch = empty_patch(np.stack([a, b]))
    inverse = np.linalg.inv(approximate_tensor(middle) + np.eye(a.size) * (_RIDGE / len(a)))
    coarser = np.inf
    while True:
        nodes = _nodes(pieces)
        found, squares, settled = descend(a, start, nodes, inverse, patch, _MOST_STEPS)
        length = float(nodes.weights @ np.sqrt(squares))
        steady = settled and abs(length - coarser) <= AGREEMENT * length
        if steady or pieces == _MOST_PIECES:
            strides = _strides(a, found, _FINER * pieces, patch)
            converged = steady and abs(float(strides.sum()) - length) <= AGREEMENT * length
            if converged or pieces == _MOST_PIECES:
                return MixturePath(a, found, strides, converged)
        start, found = _halving(pieces) @ start, _halving(pieces) @ found
        pieces, coarser = 2 * pieces, length
        # Motion that was hidden between the old nodes shows on the new ones: then go back to the old start.
        seen = _strides(a, found, pieces, patch).sum()
        if seen <= 1.05 * length or seen < _strides(a, start, pieces, patch).sum():
            start = found


def _strides(a: Array, controls: Array, spans: int, patch: Singles) -> Array:
    pieces = len(controls) - _DEGREE
    nodes = _nodes(pieces, spans // pieces)
    strides = nodes.weights * np.sqrt(measure(a, controls, nodes, patch)[0])
    return np.asarray(strides.reshape(spans, _NODES).sum(axis=1))


def _nudge(middle: Array) -> Array:
    """A small fixed move off the straight path, which symmetry can make a saddle. It turns with the shapes."""
    noise = _noise(*middle.shape)
    left, _, right = np.linalg.svd(noise.T @ (middle - middle.mean(axis=0)))
    return np.asarray(noise @ left @ right)


@cache
def _noise(landmarks: int, dim: int) -> Array:
    return 0.08 * np.random.default_rng(0).standard_normal((landmarks, dim))


@cache
def _basis(pieces: int) -> BSpline:
    knots = np.pad(np.linspace(0, 1, pieces + 1), _DEGREE, mode="edge")
    return BSpline(knots, np.eye(pieces + _DEGREE), _DEGREE)


@cache
def _control_times(pieces: int) -> Array:
    """The control points (n, 1) of the spline that equals its parameter."""
    return np.convolve(_basis(pieces).t[1:-1], np.ones(_DEGREE), "valid")[:, None] / _DEGREE


@cache
def _nodes(pieces: int, finer: int = 1) -> Nodes:
    """Gauss-Legendre quadrature on `finer` spans of each piece."""
    roots, shares = np.polynomial.legendre.leggauss(_NODES)
    spans = pieces * finer
    times = (np.arange(spans)[:, None] + (roots + 1) / 2).ravel() / spans
    weights = np.tile(shares / (2 * spans), spans)
    values, slopes = _basis(pieces)(times), _basis(pieces)(times, 1)
    laplacian = (slopes.T * weights) @ slopes
    return Nodes(weights, values, slopes, np.pad(np.linalg.inv(laplacian[1:-1, 1:-1]), 1))


@cache
def _halving(pieces: int) -> Array:
    """From control points to those of the same curve in twice the pieces."""
    times = _control_times(2 * pieces).ravel()
    return np.linalg.solve(_basis(2 * pieces)(times), _basis(pieces)(times))
