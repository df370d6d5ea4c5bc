"""Other orders of a specimen's landmarks, and the search for the one that fits a template best.

A move is four numbers: the first and last landmark of a run, the place in the run at which it starts instead, and
the step along it (1 or -1). With a step of 0 the run's two ends are exchanged, so four zeros change nothing.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only
from infoshape_dask.geometry.points import (
    ORIGIN,
    Matrix,
    dot,
    moved,
    normal,
    plus,
    plus_outer,
    point_of,
    pose_of,
)
from infoshape_dask.geometry.superimposition import Fit

Moves = NDArray[np.int32]  # (..., 4)
Flags = NDArray[np.bool_]
Orders = NDArray[np.intp]  # (..., K): for each place, the landmark that goes there

_TIE = 1e-11  # between squared cosines: one order by two names, or two landmarks in one place


def orders(moves: Moves, landmarks: int) -> Orders:
    """What `moves` (n, 4) do to so many landmarks."""
    first, last, start, step = moves.astype(np.intp).T[:, :, None]
    places = np.arange(landmarks)
    along = first + (start + step * (places - first)) % (last - first + 1)
    ends = np.where((places == first) | (places == last), first + last - places, places)
    return np.where((step != 0) & (places >= first) & (places <= last), along, ends)


def reordered(values: NDArray[Any], order: Orders) -> NDArray[Any]:
    """Each specimen's `values` (n, K, ...) in its `order` (n, K)."""
    return values[np.arange(len(values))[:, None], order]


def crossed(coordinates: Array, fit: Fit, template: Array, leeway: Array, least: Array) -> Flags:
    """Whether each specimen, as it `fit`s the template, gains its `least` in squared distance by some exchange.

    Only the landmarks are tried whose squared offset is over their `leeway`, so this costs K and not K².
    """
    found, linear = np.zeros(len(coordinates), bool), fit.rotation / fit.size[:, None, None]
    given = read_only(coordinates, float), read_only(template, float), read_only(leeway)
    _crossings(template.shape[1])(*given, fit.centroid, linear, least, found)
    return found


def best_moves(
    shapes: Array, template: Array, curves: NDArray[np.intp], within: Flags | bool = True
) -> Moves:
    """The two moves (2, n, 4) that bring each of `shapes` nearest the `template`, in any pose and either hand.

    All are centred and of unit size. Each of `curves` (m, 2) is tried from every start in both directions; and, for
    the shapes that gain much by that or are marked `within`, every exchange of two landmarks and every reversal of
    a run. Only gains count.
    """
    moves = np.zeros((2, len(shapes), 4), np.int32)
    if len(shapes):
        given = read_only(shapes, float), read_only(template, float), read_only(curves, np.intp)
        _searcher(template.shape[1])(*given, np.ones(len(shapes), bool) & within, moves)
    return moves


@cache
def _crossings(dim: int) -> Callable[..., None]:
    @kernel
    def crossings(
        x: Array,
        template: Array,
        leeway: Array,
        centroid: Array,
        linear: Array,
        least: Array,
        found: Flags,
    ) -> None:
        count, points, aims = len(template), x.ravel(), template.ravel()
        centroids, matrices, squares = centroid.ravel(), linear.ravel(), np.empty(count)
        for row in range(len(x)):
            pose, bar, strays = pose_of(centroids, matrices, row, dim), least[row] / 2, 0
            for k in range(count):
                offset = plus(
                    moved(point_of(points, row * count + k, dim), pose, dim), -1.0, point_of(aims, k, dim)
                )
                squares[k] = dot(offset, offset, dim)
                strays += (squares[k] > leeway[k]) & (squares[k] > bar)
            for i in range(count if strays else 0):
                if squares[i] > leeway[i] and squares[i] > bar and not found[row]:
                    point = moved(point_of(points, row * count + i, dim), pose, dim)
                    aim = point_of(aims, i, dim)
                    for j in range(count):
                        apart = plus(moved(point_of(points, row * count + j, dim), pose, dim), -1.0, point)
                        found[row] |= dot(apart, plus(aim, -1.0, point_of(aims, j, dim)), dim) > bar

    return crossings


@cache
def _searcher(dim: int) -> Callable[..., None]:
    """A move's fit follows from its cross-product with the template, which an exchange changes by one term."""

    @kernel
    def search(shapes: Array, template: Array, curves: NDArray[np.intp], within: Flags, moves: Moves) -> None:
        count, aims, none = len(template), template.ravel(), (ORIGIN, ORIGIN, ORIGIN)
        for row in range(len(shapes)):
            x = shapes[row].ravel()
            given = _plus_run(none, 1.0, x, aims, 0, count - 1, 0, 1, dim)
            as_given = best = second = _squared_cosine(given, 0.0, dim)
            for curve in range(len(curves)):
                first, last = curves[curve, 0], curves[curve, 1]
                rest = _plus_run(given, -1.0, x, aims, first, last, 0, 1, dim)
                for start in range(last - first + 1):
                    for step in (1, -1):
                        fit = _squared_cosine(
                            _plus_run(rest, 1.0, x, aims, first, last, start, step, dim), second, dim
                        )
                        if fit > second:
                            best, second = _ranked(fit, best, second, (first, last, start, step), moves, row)
            halved = 2 * (1 - best) < 1 - as_given  # the squared distance, so a rival must not be missed
            # Pairs with one sum are nested, so a run's reversal is that of the run inside it and one exchange.
            for total in range(1, 2 * count - 2 if within[row] or halved else 0):
                run = given
                for i in range((total - 1) // 2, max(total - count, -1), -1):
                    j = total - i
                    apart = plus(point_of(x, j, dim), -1.0, point_of(x, i, dim))
                    aim = plus(point_of(aims, i, dim), -1.0, point_of(aims, j, dim))
                    fit = _squared_cosine(plus_outer(given, apart, aim), second, dim)
                    if fit > second:
                        best, second = _ranked(fit, best, second, (i, j, 0, 0), moves, row)
                    run = plus_outer(run, apart, aim)
                    fit = _squared_cosine(run, second, dim)
                    if fit > second:
                        best, second = _ranked(fit, best, second, (i, j, j - i, -1), moves, row)

    return search


@inline
def _plus_run(
    cross: Matrix, sign: float, x: Array, aims: Array, first: int, last: int, start: int, step: int, dim: int
) -> Matrix:
    """`cross` with that of one run after a move, added or taken away."""
    source = first + start
    for k in range(first, last + 1):
        a, b, c = point_of(x, source, dim)
        cross = plus_outer(cross, (sign * a, sign * b, sign * c), point_of(aims, k, dim))
        source += step
        source = first if source > last else last if source < first else source
    return cross


@inline
def _squared_cosine(cross: Matrix, least: float, dim: int) -> float:
    """The square of the sum of the singular values, or any bound on it that is under `least`."""
    x, y, z = cross
    squares = dot(x, x, dim) + dot(y, y, dim)
    if dim == 2:
        return squares + 2 * abs(x[0] * y[1] - x[1] * y[0])
    u, v, w = normal(y, z), normal(z, x), normal(x, y)
    minors, twice_determinant = dot(u, u, 3) + dot(v, v, 3) + dot(w, w, 3), 2 * abs(dot(x, u, 3))
    # The sum s solves s² = squares + 2 √(minors + 2 |det| s), and this iteration falls to it from above.
    squares += dot(z, z, 3)
    found = squares + 2 * math.sqrt(minors + twice_determinant)
    for _ in range(12):
        if found < least:
            break
        found = squares + 2 * math.sqrt(minors + twice_determinant * math.sqrt(found))
    return found


@inline
def _ranked(
    fit: float, best: float, second: float, move: tuple[int, int, int, int], moves: Moves, row: int
) -> tuple[float, float]:
    """The two best fits, once a `move` that beats the second has its place among the `moves`."""
    if abs(fit - best) <= _TIE:
        return best, second
    for part in range(4):
        moves[1, row, part] = moves[0, row, part]
        moves[1 if fit < best else 0, row, part] = move[part]
    return max(fit, best), min(fit, best)
