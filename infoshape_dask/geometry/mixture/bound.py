"""The angle 2 arccos ∫√(pq) between two mixtures, which no path of mixtures can beat.

All shapes share one unbounded lattice, of which one patch is held at a time.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel
from infoshape_dask.geometry.mixture.speed import SPACING, Cells

_WINDOW = 22  # cells, reaching 7σ each way: a root shows tails that the density itself does not
_SIDES = {2: 32, 3: 12}  # of a patch, in cells
# Roots are rounded to multiples of 2⁻²⁶. Their products then add up exactly in float64, in any order, so
# that a pair's value does not depend on how BLAS cuts up its tile.
_GRAIN = 2.0**-26
_NEAR = 1e-3  # a chord below this would show that rounding


def angles(rows: Array, columns: Array) -> Array:
    """The bound between each of (n, K, d) and each of (m, K, d) shapes."""
    shapes = rows if rows is columns else np.concatenate([rows, columns])
    first = len(shapes) - len(columns)  # of the columns, among the shapes
    products, norms = np.zeros((len(rows), len(columns))), np.zeros(len(shapes))
    for present, roots in _patches(shapes, _GRAIN):
        norms[present] += np.einsum("ij,ij->i", roots, roots)
        stop, start = np.searchsorted(present, [len(rows), first])
        part = ... if len(present) == len(shapes) else np.ix_(present[:stop], present[start:] - first)
        products[part] += roots[:stop] @ roots[start:].T
    chords = np.sqrt((norms[: len(rows), None] - products) + (norms[first:] - products))
    for row, column in np.argwhere(chords < _NEAR):
        if not np.array_equal(rows[row], columns[column]):
            chords[row, column] = _chord(rows[row], columns[column])
    return np.asarray(4 * np.arcsin(np.minimum(chords / 2, np.sqrt(0.5))))


def _chord(a: Array, b: Array) -> float:
    """‖√p − √q‖ without rounding the roots."""
    patches = _patches(np.stack([a, b]), 0.0)
    return float(np.sqrt(sum(np.square(roots[0] - roots[1:].sum(axis=0)).sum() for _, roots in patches)))


def _patches(shapes: Array, grain: float) -> Iterator[tuple[Cells, Array]]:
    """For each patch that is reached: the shapes that reach it, and their √p on its cells."""
    dim = shapes.shape[2]
    side = _SIDES[dim]
    corners = np.floor(shapes / SPACING).astype(np.int64) - (_WINDOW // 2 - 1)
    firsts = _distinct(corners.reshape(-1, dim) // side)
    steps = np.array(list(product(range((_WINDOW + side - 2) // side + 1), repeat=dim)))
    for patch in _distinct((firsts[:, None] + steps).reshape(-1, dim)):
        present, roots = _roots(shapes, corners, patch * side, side, grain)
        if len(present):
            yield present, roots


def _distinct(rows: Cells) -> Cells:
    """`np.unique(rows, axis=0)`, which would take longer than the whole tile."""
    rows = rows[np.lexsort(rows.T)]
    return np.asarray(rows[np.append(True, np.diff(rows, axis=0).any(axis=1))])


@kernel
def _roots(shapes: Array, corners: Cells, origin: Cells, side: int, grain: float) -> tuple[Cells, Array]:
    count, landmarks, dim = shapes.shape
    present, roots = np.empty(count, np.int64), np.empty((count, side**dim))
    bells, lows, highs = np.ones((3, side)), np.zeros(3, np.int64), np.ones(3, np.int64)
    weight, found = (SPACING / np.sqrt(2 * np.pi)) ** dim / landmarks, 0
    for shape in range(count):
        density, reached = roots[found], False
        for a in range(landmarks):
            inside = True
            for axis in range(dim):
                first = corners[shape, a, axis] - origin[axis]
                lows[axis], highs[axis] = max(first, 0), min(first + _WINDOW, side)
                inside &= lows[axis] < highs[axis]
            if not inside:
                continue
            if not reached:
                density[:], reached = 0.0, True
            bells[0].fill(0.0)
            for axis in range(dim):
                # Along a lattice a Gaussian's ratios are a geometric series.
                offset = (origin[axis] + lows[axis]) * SPACING - shapes[shape, a, axis]
                value, ratio = np.exp(-(offset**2) / 2), np.exp(-SPACING * (offset + SPACING / 2))
                for cell in range(lows[axis], highs[axis]):
                    bells[axis, cell], value, ratio = value, value * ratio, ratio * np.exp(-(SPACING**2))
            for z in range(lows[2], highs[2]):
                for y in range(lows[1], highs[1]):
                    factor, row = weight * bells[2, z] * bells[1, y], np.uint64((z * side + y) * side)
                    for x in range(np.uint64(side)):  # unsigned, so that the loop vectorises
                        density[row + x] += factor * bells[0, x]
        if reached:
            for cell in range(len(density)):
                root = np.sqrt(density[cell])
                density[cell] = np.rint(root * (1 / grain)) * grain if grain else root
            present[found], found = shape, found + 1
    return present[:found], roots[:found]
