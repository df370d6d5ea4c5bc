"""One round of sliding: semilandmarks move along their tangents, and then back onto the digitised curve.

A tangent is parallel to the chord between a semilandmark's neighbours. The curve is the two segments that join
the digitised point to its digitised neighbours, so no round can carry a point off the specimen.
"""

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only

Sliders = NDArray[np.intp]  # (m, 3): the landmark before, the semilandmark, and the one after

_RIDGE = 1e-10  # of the diagonal: a move that bends nothing, as along a straight edge, is not made


def nearest(digitised: Array, shapes: Array, sliders: Sliders, targets: Array) -> Array:
    """`shapes` (n, K, d) slid towards `targets`, which are superimposed on them."""
    tangents = tangents_of(shapes, sliders)
    return moved(
        digitised, shapes, sliders, tangents, nearest_moves(shapes, sliders[:, 1], tangents, targets)
    )


def least_bent(digitised: Array, shapes: Array, sliders: Sliders, bending: Array) -> Array:
    """`shapes` (n, K, d) slid to the least energy under a reference's `bending` matrix."""
    tangents = tangents_of(shapes, sliders)
    return moved(
        digitised, shapes, sliders, tangents, least_bent_moves(shapes, sliders[:, 1], tangents, bending)
    )


def nearest_moves(shapes: Array, points: NDArray[np.intp], tangents: Array, targets: Array) -> Array:
    """How far each of m `points` goes along its unit tangent (n, m, d) to come nearest to its target."""
    return np.asarray(np.einsum("nmd,nmd->nm", (targets - shapes).take(points, axis=1), tangents))


def least_bent_moves(shapes: Array, points: NDArray[np.intp], tangents: Array, bending: Array) -> Array:
    """How far each of m `points` goes along its unit tangent (n, m, d) for the least energy."""
    rows = bending[points]
    moves: Array = -np.einsum("nmd,nmd->nm", rows @ (shapes - shapes[:, :1]), tangents)
    ridge = _RIDGE * np.diagonal(bending).mean() or 1.0
    _solve(np.ascontiguousarray(rows[:, points]), ridge, np.ascontiguousarray(tangents.swapaxes(1, 2)), moves)
    return moves


def tangents_of(shapes: Array, sliders: Sliders) -> Array:
    chords = shapes.take(sliders[:, 2], axis=1) - shapes.take(sliders[:, 0], axis=1)
    lengths = np.sqrt(np.einsum("nmd,nmd->nm", chords, chords))
    return np.asarray(chords / np.where(lengths > 0, lengths, 1.0)[..., None])


def moved(digitised: Array, shapes: Array, sliders: Sliders, tangents: Array, moves: Array) -> Array:
    """`shapes` after `moves` along the tangents, and then back on the digitised curves."""
    result = shapes.copy()
    _project(read_only(digitised), read_only(sliders, np.intp), tangents, moves, result)
    return result


@kernel
def _solve(stiffness: Array, ridge: float, tangents: Array, moves: Array) -> None:
    """Each specimen's normal equations, in place, by elimination on the lower triangle."""
    count = len(stiffness)
    system, column = np.empty((count, count)), np.empty(count)
    for n in range(len(moves)):
        move, x, y, z = moves[n], tangents[n, 0], tangents[n, 1], tangents[n, -1]
        for i in range(count):
            depth = z[i] if tangents.shape[1] == 3 else 0.0
            for j in range(i + 1):
                system[i, j] = stiffness[i, j] * (x[i] * x[j] + y[i] * y[j] + depth * z[j])
            system[i, i] += ridge
        # From the last unknown, so that the inner loop runs from 0 and vectorises.
        for k in range(count - 1, 0, -1):
            inverse = 1 / system[k, k]
            for j in range(k):
                column[j] = system[k, j] * inverse
            for i in range(k):
                factor, row = system[k, i], system[i]
                for j in range(i + 1):
                    row[j] -= factor * column[j]
                move[i] -= column[i] * move[k]
        for k in range(count):
            rest = move[k]
            for j in range(k):
                rest -= system[k, j] * move[j]
            move[k] = rest / system[k, k]


@kernel
def _project(digitised: Array, sliders: Sliders, tangents: Array, moves: Array, shapes: Array) -> None:
    offset = np.empty(shapes.shape[2])
    for n in range(len(shapes)):
        curve = digitised[n]
        for m in range(len(sliders)):
            before, point, after = sliders[m, 0], sliders[m, 1], sliders[m, 2]
            for a in range(len(offset)):
                offset[a] = shapes[n, point, a] + moves[n, m] * tangents[n, m, a] - curve[point, a]
            back, back_gain = _towards(curve, point, before, offset)
            forth, forth_gain = _towards(curve, point, after, offset)
            share, end = (back, before) if back_gain >= forth_gain else (forth, after)
            for a in range(len(offset)):
                shapes[n, point, a] = curve[point, a] + share * (curve[end, a] - curve[point, a])


@inline
def _towards(curve: Array, point: int, end: int, offset: Array) -> tuple[float, float]:
    """The share of the segment from `point` to `end` that comes nearest to `offset`, and the squared distance saved."""
    along = length = 0.0
    for a in range(len(offset)):
        side = curve[end, a] - curve[point, a]
        along += side * offset[a]
        length += side * side
    share = min(along / length, 1.0) if along > 0 else 0.0
    return share, share * (2 * along - share * length)
