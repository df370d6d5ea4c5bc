"""L-BFGS on the control points of a path of mixtures, to the nearest minimum of its energy."""

from typing import NamedTuple

import numpy as np

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel
from infoshape_dask.geometry.mixture.speed import Singles, squared_speeds

_TOLERANCE = 1e-5  # of the energy
_MEMORY = 10
_LONGEST_STEP = 0.5  # in σ: a longer one may leap into another valley


class Nodes(NamedTuple):
    """A quadrature in time for splines with n control points."""

    weights: Array  # (T,)
    values: Array  # (T, n): from control points to positions
    slopes: Array  # (T, n): to velocities
    compliance: Array  # (n, n): the inverse Laplacian in time, with the ends held


@kernel
def measure(start: Array, controls: Array, nodes: Nodes, patch: Singles) -> tuple[Array, Array]:
    """The squared speeds along a path, and its energy's gradient. `controls` (n, K·d) are moves from `start`."""
    count, (landmarks, dim) = len(nodes.weights), start.shape
    positions = np.dot(nodes.values, controls).reshape(count, landmarks, dim)
    for node in range(count):
        _add(positions[node], 1.0, start)
    velocities = np.dot(nodes.slopes, controls).reshape(count, landmarks, dim)
    squares, by_position, by_velocity = squared_speeds(positions, velocities, patch)
    gradient = np.zeros(controls.shape)
    for node in range(count):
        for index in range(1, len(controls) - 1):
            if nodes.values[node, index]:
                _add(gradient[index], nodes.weights[node] * nodes.values[node, index], by_position[node])
                _add(gradient[index], nodes.weights[node] * nodes.slopes[node, index], by_velocity[node])
    return squares, gradient


@kernel
def descend(
    start: Array, controls: Array, nodes: Nodes, inverse: Array, patch: Singles, most: int
) -> tuple[Array, Array, bool]:
    """The best control points found in `most` steps, their squared speeds, and whether they are a minimum.

    The preconditioner is the Laplacian in time by a tensor in space, of which `inverse` is the inverse.
    """
    squares, gradient = measure(start, controls, nodes, patch)
    energy, guide = _dot(nodes.weights, squares), np.dot(np.dot(nodes.compliance, gradient), inverse)
    # Each remembered step, with the change that it made to the gradient and to the preconditioned gradient.
    history = np.empty((_MEMORY, 3, *controls.shape))
    remembered, scale, pace = 0, 0.5, 0.0
    for _ in range(most):
        direction = _direction(gradient, guide, history, remembered, scale)
        slope = _dot(direction, gradient)
        # One small step proves nothing in a narrow valley, so the recent ones must be small too.
        if max(slope, pace) <= _TOLERANCE * energy:
            return controls, squares, True
        step = 1.0
        for value in direction.flat:
            step = min(step, _LONGEST_STEP / abs(float(value)))
        while True:
            tried = controls.copy()
            _add(tried, -step, direction)
            new_squares, new_gradient = measure(start, tried, nodes, patch)
            gain = energy - _dot(nodes.weights, new_squares)
            if gain > 1e-4 * step * slope:
                break
            step *= 0.3
            if not step * slope > 0.01 * _TOLERANCE * energy:  # what is left to gain is rounding
                return controls, squares, True
        new_guide = np.dot(np.dot(nodes.compliance, new_gradient), inverse)
        if _dot(direction, new_gradient) < slope:
            entry = history[remembered % _MEMORY]
            for part, (new, old) in enumerate(
                ((tried, controls), (new_gradient, gradient), (new_guide, guide))
            ):
                entry[part].fill(0.0)
                _add(entry[part], 1.0, new)
                _add(entry[part], -1.0, old)
            remembered, scale = remembered + 1, _dot(entry[0], entry[1]) / _dot(entry[1], entry[2])
        controls, squares, gradient, guide = tried, new_squares, new_gradient, new_guide
        energy, pace = energy - gain, min(pace / 2 + gain / 8, 4 * _TOLERANCE * energy)
    return controls, squares, False


@kernel
def _direction(gradient: Array, guide: Array, history: Array, remembered: int, scale: float) -> Array:
    """The two-loop recursion (Nocedal 1980), on the gradient and its preconditioned `guide` together."""
    rest, direction = gradient.copy(), np.zeros(guide.shape)
    _add(direction, scale, guide)
    shares, curvatures = np.empty(_MEMORY), np.empty(_MEMORY)
    oldest = max(remembered - _MEMORY, 0)
    for index in range(remembered - 1, oldest - 1, -1):
        slot = index % _MEMORY
        curvatures[slot] = _dot(history[slot, 0], history[slot, 1])
        shares[slot] = _dot(history[slot, 0], rest) / curvatures[slot]
        _add(rest, -shares[slot], history[slot, 1])
        _add(direction, -scale * shares[slot], history[slot, 2])
    for index in range(oldest, remembered):
        slot = index % _MEMORY
        _add(direction, shares[slot] - _dot(history[slot, 1], direction) / curvatures[slot], history[slot, 0])
    return direction


@kernel
def approximate_tensor(shape: Array) -> Array:
    """The metric tensor of a (K, d) shape in closed form, as if the density were even around each landmark."""
    landmarks, dim = shape.shape
    tensor, overlaps = np.empty((landmarks, dim, landmarks, dim)), np.empty((landmarks, landmarks))
    for a in range(landmarks):
        for b in range(a + 1):
            square = 0.0
            for i in range(dim):
                square += (shape[a, i] - shape[b, i]) ** 2
            overlaps[a, b] = overlaps[b, a] = np.exp(-square / 4) if square < 64 else 0.0
    crowding = np.array([np.sqrt(landmarks * row.sum()) for row in overlaps])
    for a in range(landmarks):
        for b in range(landmarks):
            overlap = overlaps[a, b] / (crowding[a] * crowding[b])
            for i in range(dim):
                for j in range(dim):
                    product = (shape[a, i] - shape[b, i]) * (shape[a, j] - shape[b, j])
                    tensor[a, i, b, j] = overlap * ((i == j) - product / 2)
    return tensor.reshape(shape.size, shape.size)


# Loops in place of array expressions, which take numba several times as long to compile.
@kernel
def _add(total: Array, factor: float, term: Array) -> None:
    totals, terms = total.ravel(), term.ravel()
    for index in range(len(totals)):
        totals[index] += factor * terms[index]


@kernel
def _dot(left: Array, right: Array) -> float:
    product: float = np.dot(left.ravel(), right.ravel())
    return product
