"""The thin-plate spline (Bookstein 1989), with the kernels of R's `shapes`: r² log r² in 2-D, -r in 3-D.

Landmarks that coincide in the source cannot be pulled apart, so they go to the mean of their targets.
"""

import numpy as np

from infoshape_dask.geometry.arrays import Array

# Relative to the largest, an eigenvalue or singular value below this is rounding.
_NEGLIGIBLE = 1e-12
_KERNEL_VALUES = 1 << 20  # held at once


def bending_matrix(source: Array) -> Array:
    """The (K, K) matrix B of a (K, d) source: bending it into Y takes the energy tr(YᵀBY)."""
    unit, _, size = _normalised(source)
    bending: Array = _unit_bending(unit) / size ** (4 - source.shape[1])
    return bending


def bending_energies(bending: Array, targets: Array) -> Array:
    """The energy of each of the (..., K, d) `targets` under a source's `bending_matrix`."""
    energies: Array = np.maximum(((bending @ targets) * targets).sum(axis=(-2, -1)), 0.0)
    return energies


def thin_plate_spline(source: Array, target: Array, points: Array) -> Array:
    """Where (m, d) `points` go under the spline from a (K, d) `source` to each (..., K, d) `target`."""
    unit, centre, size = _normalised(source)
    # Fitting displacements leaves alone the directions that a collinear or flat source does not span.
    moves = target - source
    weights = _unit_bending(unit) @ moves
    linear = np.linalg.pinv(_affine(unit), rtol=_NEGLIGIBLE) @ (moves - _kernel(unit, unit) @ weights)
    parts = np.array_split((points - centre) / size, 1 + len(points) * len(unit) // _KERNEL_VALUES)
    shifts = [_kernel(part, unit) @ weights + _affine(part) @ linear for part in parts]
    moved: Array = points + np.concatenate(shifts, axis=-2)
    return moved


def _normalised(source: Array) -> tuple[Array, Array, float]:
    """The source centred and at unit size, where its system is well conditioned; its centre; its size."""
    centre = source.mean(axis=0, dtype=np.float64)
    size = float(np.linalg.norm(source - centre)) or 1.0
    return (source - centre) / size, centre, size


def _unit_bending(unit: Array) -> Array:
    """The kernel matrix, inverted on the displacements that have no affine part."""
    basis, spans, _ = np.linalg.svd(_affine(unit))
    free = basis[:, np.count_nonzero(spans > _NEGLIGIBLE * spans[0]) :]
    kernel = _kernel(unit, unit)
    values, vectors = np.linalg.eigh(free.T @ kernel @ free)
    kept = values > _NEGLIGIBLE * np.linalg.norm(kernel)
    warps = free @ vectors[:, kept] / np.sqrt(values[kept])
    bending: Array = warps @ warps.T
    return bending


def _affine(points: Array) -> Array:
    return np.column_stack([np.ones(len(points)), points])


def _kernel(points: Array, landmarks: Array) -> Array:
    squares: Array = np.square(points[:, None] - landmarks).sum(axis=-1)
    if landmarks.shape[1] == 3:
        return -np.sqrt(squares)
    return squares * np.log(np.where(squares > 0, squares, 1.0))
