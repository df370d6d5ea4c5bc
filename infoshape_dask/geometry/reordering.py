"""Other orders of a specimen's landmarks, and the search for the one that fits a template best.

A move is four numbers: the first and last landmark of a run, the place in the run at which it starts instead, and
the step along it (1 or -1). With a step of 0 the run's two ends are exchanged, so four zeros change nothing.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only
from infoshape_dask.geometry.superimposition import cofactor

Moves = NDArray[np.int32]  # (..., 4)
Orders = NDArray[np.intp]  # (..., K): for each place, the landmark that goes there

_TIE = 1e-11  # between squared cosines: one order by two names, or two landmarks in one place


def orders(moves: Moves, landmarks: int) -> Orders:
    """What `moves` (n, 4) do to so many landmarks."""
    first, last, start, step = moves.astype(np.intp).T[:, :, None]
    places = np.arange(landmarks)
    along = first + (start + step * (places - first)) % (last - first + 1)
    ends = np.where((places == first) | (places == last), first + last - places, places)
    return np.where((step != 0) & (places >= first) & (places <= last), along, ends)


def reordered(values: Array, order: Orders) -> Array:
    """Each specimen's `values` (n, K, ...) in its `order` (n, K)."""
    return values[np.arange(len(values))[:, None], order]


def best_moves(shapes: Array, template: Array, curves: NDArray[np.intp], within: bool = True) -> Moves:
    """The two moves (2, n, 4) that bring each of `shapes` nearest the `template`, in any pose and either hand.

    All are centred and of unit size. Each of `curves` (m, 2) is tried from every start in both directions; and,
    `within` the shape, every exchange of two landmarks and every reversal of a run. Only gains count.
    """
    moves = np.zeros((2, len(shapes), 4), np.int32)
    arguments = read_only(shapes, float), read_only(template, float), read_only(curves, np.intp)
    _searcher(template.shape[1])(*arguments, within, moves)
    return moves


@cache
def _searcher(dim: int) -> Callable[..., None]:
    """A move's fit follows from its cross-product with the template, which an exchange changes by one term."""

    @kernel
    def search(shapes: Array, template: Array, curves: NDArray[np.intp], within: bool, moves: Moves) -> None:
        count = len(template)
        given, run, trial, best = (
            np.empty((dim, dim)),
            np.empty((dim, dim)),
            np.empty((dim, dim)),
            np.empty(2),
        )
        for row in range(len(shapes)):
            x, found = shapes[row], moves[:, row]
            _restart(given, x, template, (0, count - 1, 0, 1), dim)
            best[:] = _squared_cosine(given, 0.0, dim)
            # Pairs with one sum are nested, so a run's reversal is that of the run inside it and one exchange.
            for total in range(1, 2 * count - 2 if within else 0):
                run[:] = given
                for i in range((total - 1) // 2, max(total - count, -1), -1):
                    j = total - i
                    for a in range(dim):
                        for b in range(dim):
                            change = (x[j, a] - x[i, a]) * (template[i, b] - template[j, b])
                            trial[a, b] = given[a, b] + change
                            run[a, b] += change
                    _offer(_squared_cosine(trial, best[1], dim), (i, j, 0, 0), best, found)
                    _offer(_squared_cosine(run, best[1], dim), (i, j, j - i, -1), best, found)
            for curve in range(len(curves)):
                first, last = curves[curve, 0], curves[curve, 1]
                _restart(run, x, template, (first, last, 0, 1), dim)
                for start in range(last - first + 1):
                    for step in (1, -1):
                        _restart(trial, x, template, (first, last, start, step), dim)
                        for a in range(dim):
                            for b in range(dim):
                                trial[a, b] += given[a, b] - run[a, b]
                        _offer(_squared_cosine(trial, best[1], dim), (first, last, start, step), best, found)

    return search


@inline
def _restart(cross: Array, x: Array, template: Array, move: tuple[int, int, int, int], dim: int) -> None:
    """The cross-product of one run with the template's, after the `move`."""
    first, last, start, step = move
    for a in range(dim):
        source, along_x, along_y, along_z = first + start, 0.0, 0.0, 0.0
        for k in range(first, last + 1):
            value, place = x[np.uintp(source), a], np.uintp(k)
            along_x += value * template[place, 0]
            along_y += value * template[place, 1]
            along_z += value * template[place, dim - 1]
            source += step
            source = first if source > last else last if source < first else source
        cross[a, 0], cross[a, 1], cross[a, dim - 1] = along_x, along_y, along_z


@inline
def _squared_cosine(cross: Array, least: float, dim: int) -> float:
    """The square of the sum of the singular values, or any bound on it that is under `least`."""
    squares = minors = determinant = 0.0
    for a in range(dim):
        for b in range(dim):
            squares += cross[a, b] ** 2
    if dim == 2:
        return float(squares + 2 * abs(cross[0, 0] * cross[1, 1] - cross[0, 1] * cross[1, 0]))
    for a in range(3):
        for b in range(3):
            minor = cofactor(cross, a, b)
            minors += minor**2
            determinant += cross[a, b] * minor * (b == 0)
    # The sum s solves s² = squares + 2 √(minors + 2 |det| s), and this iteration falls to it from above.
    found = squares + 2 * math.sqrt(minors + 2 * abs(determinant))
    for _ in range(12):
        if found < least:
            break
        found = squares + 2 * math.sqrt(minors + 2 * abs(determinant) * math.sqrt(found))
    return found


@inline
def _offer(fit: float, move: tuple[int, int, int, int], best: Array, moves: Moves) -> None:
    if not fit > best[1] or abs(fit - best[0]) <= _TIE:
        return
    place = 1 if fit < best[0] else 0
    best[1] = best[0]
    for part in range(4):
        moves[1, part] = moves[0, part]
        moves[place, part] = move[part]
    best[place] = fit
