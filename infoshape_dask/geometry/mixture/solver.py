"""The geodesic between two mixtures: a cubic spline in time, refined until its length settles."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import BSpline

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.mixture.descent import Nodes, approximate_tensor, descend, measure
from infoshape_dask.geometry.mixture.speed import Singles, empty_patch

AGREEMENT = 0.005  # of a length, after doubling the nodes and after measuring on a grid `_FINER`
_FINER = 10
_DEGREE = 3
_NODES = 4  # to a piece; with fewer, the descent often hides motion between them
_MOST_PIECES = 64
_MOST_STEPS = 300  # for each number of pieces
_NUDGE = 0.08  # off the straight path, which symmetry can make a saddle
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
    """The locally shortest path between (K, d) shapes that descent reaches from the straight one.

    Where landmarks nearly collide, rounding can decide which minimum that is. So the descent runs in an order
    and on axes that the pair itself fixes, and is the same however the pair is given.
    """
    ends = np.array([a, b], np.float64)
    centred, noise = ends - ((ends[0] + ends[1]) / 2).mean(axis=0), _noise(*a.shape)
    spreads = np.square(centred).sum(axis=2) @ noise[0, :, 0]
    order = -1 if (spreads[0], a.tolist()) > (spreads[1], b.tolist()) else 1
    left, _, right = np.linalg.svd(np.tensordot(centred[::order], noise, ([0, 1], [0, 1])))
    first, last = centred[::order] @ left @ right
    path = _refine(ends[::order][0], first, last, (left @ right).T)
    return MixturePath(path.start, path.controls[::order], path.strides[::order], path.converged)


def _refine(origin: Array, a: Array, b: Array, back: Array) -> MixturePath:
    """The path from `a` to `b`, turned by `back` and moved to start at `origin`."""
    reach, pieces = float(np.linalg.norm(b - a, axis=1).max()), 1
    while pieces < min(reach / 3, _MOST_PIECES / 4):
        pieces *= 2
    times = _control_times(pieces)
    nudge = _NUDGE * min(reach, 1) * _noise(*a.shape)[1]
    start = times * (b - a).ravel() + times * (1 - times) * nudge.ravel()
    patch = empty_patch(np.stack([a, b]))
    inverse = np.linalg.inv(approximate_tensor((a + b) / 2) + np.eye(a.size) * (_RIDGE / len(a)))
    coarser = np.inf
    while True:
        nodes = _nodes(pieces)
        found, squares, settled = descend(a, start, nodes, inverse, patch, _MOST_STEPS)
        length = float(nodes.weights @ np.sqrt(squares))
        steady = settled and abs(length - coarser) <= AGREEMENT * length
        if steady or pieces == _MOST_PIECES:
            # Measured on the bound's own lattice, a short path cannot come out below the bound.
            controls = (found.reshape(-1, len(back)) @ back).reshape(found.shape)
            strides = _strides(origin, controls, _FINER * pieces, patch)
            converged = steady and abs(float(strides.sum()) - length) <= AGREEMENT * length
            if converged or pieces == _MOST_PIECES:
                return MixturePath(origin, controls, strides, converged)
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


@cache
def _noise(landmarks: int, dim: int) -> Array:
    """Fixed numbers (2, K, d) that share no symmetry with any pair of shapes."""
    return np.random.default_rng(0).standard_normal((2, landmarks, dim))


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
