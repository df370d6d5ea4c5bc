"""The squared speed ∫ ṗ²/p of a moving mixture, and its gradient, summed on a lattice.

Each landmark touches only a window of the lattice around itself, so the cost does not depend on σ. The
lattice is never allocated: one patch of it is filled, read and wiped at a time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel
from infoshape_dask.geometry.simd import WINDOW, fma, load_window, store, total

Singles = NDArray[np.float32]
Cells = NDArray[np.int64]

SPACING = 2 / 3  # so that a window reaches 5σ each way
_OFFSETS = ((np.arange(WINDOW) - (WINDOW - 1) / 2) * SPACING).astype(np.float32)
_BELL = np.exp(-np.square(_OFFSETS) / 2)
_FIELDS = 2 * WINDOW  # a table's stride: the Gaussian along an axis, then the offset from the landmark


def empty_patch(shapes: Array) -> Singles:
    """Room for p and ṗ around (..., K, d) shapes however they turn, or for a part if they spread too far."""
    dim = shapes.shape[-1]
    span = np.linalg.norm(np.ptp(shapes.reshape(-1, dim), axis=0)) / SPACING
    side = (
        int(min(span + 8, 256 if dim == 2 else 80)) + 3 * WINDOW
    ) | 1  # odd, so that rows spread over the cache
    return np.zeros((2, side if dim == 3 else 1, side, side), np.float32)


def tensor(shape: Array) -> Array:
    """The metric tensor (K, d, K, d) at a shape. The squared speed's gradient by velocity is twice it."""
    units = np.eye(shape.size).reshape(-1, *shape.shape)
    doubled = squared_speeds(np.tile(shape, (shape.size, 1, 1)), units, empty_patch(shape))[2]
    matrix = doubled.reshape(shape.size, shape.size)
    return ((matrix + matrix.T) / 4).reshape(2 * shape.shape)


@kernel
def squared_speeds(positions: Array, velocities: Array, patch: Singles) -> tuple[Array, Array, Array]:
    """For each of (T, K, d) states: the squared speed, and its gradients by position and by velocity."""
    nodes, landmarks, dim = positions.shape
    squares = np.zeros(nodes)
    by_position, by_velocity = np.empty(positions.shape), np.empty(positions.shape)
    tables = np.zeros((landmarks, 3, _FIELDS), np.float32)
    tables[:, 2, 0] = 1  # the plane is one layer deep
    corners, moves = np.zeros((landmarks, 3), np.int64), np.zeros((landmarks, 3), np.float32)
    places, core = np.empty(landmarks, np.int64), np.zeros(3, np.int64)
    sums, pending = np.empty((2, 3), np.float32), np.empty(landmarks, np.bool_)
    weight = (SPACING / np.sqrt(2 * np.pi)) ** dim / landmarks
    for node in range(nodes):
        scale = _tabulate(positions[node], velocities[node], tables, corners, moves)
        pending[:] = True
        for first in range(landmarks):
            if not pending[first]:
                continue
            _choose_core(corners, first, patch, dim, core)
            for a in range(landmarks):
                places[a] = _place(corners, a, core, patch, dim, WINDOW)
                if places[a] >= 0:
                    _deposit(patch, places[a], tables, moves, a, dim)
            for a in range(first, landmarks):
                if _place(corners, a, core, patch, dim, 0) >= 0:
                    pending[a] = False
                    squares[node] += (
                        weight * scale**2 * _collect(patch, places[a], tables, moves, a, dim, sums)
                    )
                    for axis in range(dim):
                        by_position[node, a, axis] = weight * scale**2 * sums[0, axis]
                        by_velocity[node, a, axis] = weight * scale * sums[1, axis]
            for a in range(landmarks):
                if places[a] >= 0:
                    _wipe(patch, places[a], dim)
    return squares, by_position, by_velocity


@inline
def _tabulate(shape: Array, velocity: Array, tables: Singles, corners: Cells, moves: Singles) -> float:
    """Fill in each window's corner and tables, and velocities scaled to suit float32. Returns their scale."""
    landmarks, dim = shape.shape
    scale = 1e-300
    for value in velocity.flat:
        scale = max(scale, abs(float(value)))
    offsets = load_window(_OFFSETS, 0)
    for axis in range(dim):
        lowest = np.inf
        for a in range(landmarks):
            cell = np.floor(shape[a, axis] * (1 / SPACING))
            shift = shape[a, axis] - (cell + 0.5) * SPACING
            # exp(-(x - s)²/2) = exp(-x²/2) exp(s (x - s/2)), and the last is a Taylor series to the 4th power.
            x = (offsets - shift / 2) * (shift / 4)
            e = 1 + x * (1 / 7)
            for order in range(6, 0, -1):
                e = fma(x * (1 / order), e, 1)
            store(tables, (3 * a + axis) * _FIELDS, (e * e) * (e * e) * load_window(_BELL, 0), WINDOW)
            store(tables, (3 * a + axis) * _FIELDS + WINDOW, offsets - shift, WINDOW)
            corners[a, axis], moves[a, axis] = int(cell), velocity[a, axis] * (1 / scale)
            lowest = min(lowest, cell)
        for a in range(landmarks):
            corners[a, axis] -= int(lowest)
    return scale


@inline
def _choose_core(corners: Cells, a: int, patch: Singles, dim: int, core: Cells) -> None:
    """Set `core` to the first corner of the patch that serves landmark `a`."""
    for axis in range(dim):
        core[axis] = corners[a, axis] - corners[a, axis] % (patch.shape[3 - axis] - 3 * WINDOW)


@inline
def _place(corners: Cells, a: int, core: Cells, patch: Singles, dim: int, margin: int) -> int:
    """The flat index of a window's corner in the patch, or -1 if it is more than `margin` from the core."""
    place = 0
    for axis in range(dim - 1, -1, -1):
        side, cell = patch.shape[3 - axis], corners[a, axis] - core[axis]
        if not -margin <= cell < side - 3 * WINDOW + margin:
            return -1
        place = place * side + cell + WINDOW
    return place


@inline
def _deposit(patch: Singles, place: int, tables: Singles, moves: Singles, a: int, dim: int) -> None:
    """Add a landmark's share of p and ṗ."""
    _, depth, height, width = patch.shape
    bell, offset_x = load_window(tables, 3 * a * _FIELDS), load_window(tables, 3 * a * _FIELDS + WINDOW)
    for z in range(WINDOW if dim == 3 else 1):
        layer = bell * tables[a, 2, z]
        along_xz = offset_x * moves[a, 0] + tables[a, 2, WINDOW + z] * moves[a, 2]
        for y in range(WINDOW):
            at = place + (z * height + y) * width
            rate_at = at + depth * height * width
            share, along = layer * tables[a, 1, y], along_xz + tables[a, 1, WINDOW + y] * moves[a, 1]
            store(patch, at, load_window(patch, at) + share, WINDOW)
            store(patch, rate_at, fma(share, along, load_window(patch, rate_at)), WINDOW)


@inline
def _collect(
    patch: Singles, place: int, tables: Singles, moves: Singles, a: int, dim: int, sums: Singles
) -> Any:
    """A landmark's share of the squared speed. Sets `sums` to the gradients by its position and velocity.

    With its Gaussian φ, offset u, velocity v and r = ṗ/p, they are ∫ φ r², ∫ φ r ((2 u·v - r) u - 2 v)
    and ∫ 2 φ r u.
    """
    _, depth, height, width = patch.shape
    bell, offset_x = load_window(tables, 3 * a * _FIELDS), load_window(tables, 3 * a * _FIELDS + WINDOW)
    square = push = push_y = push_z = pull = pull_y = pull_z = 0 * bell
    for z in range(WINDOW if dim == 3 else 1):
        offset_z = tables[a, 2, WINDOW + z]
        layer, along_xz = bell * tables[a, 2, z], offset_x * moves[a, 0] + offset_z * moves[a, 2]
        for y in range(WINDOW):
            at, offset_y = place + (z * height + y) * width, tables[a, 1, WINDOW + y]
            ratio = load_window(patch, at + depth * height * width) / load_window(patch, at)
            pushed = layer * tables[a, 1, y] * ratio
            pulled = pushed * (2 * (along_xz + offset_y * moves[a, 1]) - ratio)
            square = fma(pushed, ratio, square)
            push, push_y, push_z = push + pushed, fma(pushed, offset_y, push_y), fma(pushed, offset_z, push_z)
            pull, pull_y, pull_z = pull + pulled, fma(pulled, offset_y, pull_y), fma(pulled, offset_z, pull_z)
    sums[0, 0], sums[1, 0] = total(pull * offset_x - 2 * push * moves[a, 0]), total(2 * push * offset_x)
    sums[0, 1], sums[1, 1] = total(pull_y - 2 * push * moves[a, 1]), total(2 * push_y)
    sums[0, 2], sums[1, 2] = total(pull_z - 2 * push * moves[a, 2]), total(2 * push_z)
    return total(square)


@inline
def _wipe(patch: Singles, place: int, dim: int) -> None:
    _, depth, height, width = patch.shape
    nothing = 0 * load_window(_BELL, 0)
    for z in range(WINDOW if dim == 3 else 1):
        for y in range(WINDOW):
            store(patch, place + (z * height + y) * width, nothing, WINDOW)
            store(patch, place + ((depth + z) * height + y) * width, nothing, WINDOW)
