"""How far a few shapes lie from their nearest distinct neighbours, in the plain distance between coordinates.

A matrix product bounds every pair, and only those that may be near are measured. So its rounding changes no result.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from infoshape_dask.geometry.compiling import inline, kernel, read_only, summing_kernel
from infoshape_dask.geometry.simd import WIDTH, bits, fma, load

Floats = NDArray[np.float32]

NEIGHBOURS = 3


class Spacing(NamedTuple):
    """Of some tested shapes. Equal distances count once, so that duplicates do not shrink it."""

    nearest: Floats  # (m, NEIGHBOURS), ascending
    copies: NDArray[np.int64]  # (m,)
    tolerance: np.float32  # within which distances are equal

    @classmethod
    def unknown(cls, tested: int, tolerance: float) -> Self:
        nearest = np.full((tested, NEIGHBOURS), np.inf, np.float32)
        return cls(nearest, np.zeros(tested, np.int64), np.float32(tolerance))

    def meet(self, tested: Floats, shapes: Floats) -> None:
        """Take in more `shapes`, in place. Both are rows of offsets from a mean, and the tested fill whole vectors."""
        assert len(tested) % WIDTH == 0
        with np.errstate(all="ignore"):
            _meet(read_only(tested), read_only(shapes), shapes @ tested.T, *self)

    def merge(self, other: Self) -> Self:
        merged = self._replace(nearest=self.nearest.copy(), copies=self.copies + other.copies)
        _merge(read_only(other.nearest), *merged)
        return merged


@inline
def _offer(
    distance: Any, row: int, nearest: Floats, copies: NDArray[np.int64], tolerance: np.float32
) -> None:
    first, second, third = nearest[row, 0], nearest[row, 1], nearest[row, 2]
    if distance <= tolerance:
        copies[row] += 1
    elif (
        distance < third and min(abs(distance - first), abs(distance - second), third - distance) > tolerance
    ):
        nearest[row, 0], nearest[row, 2] = min(first, distance), max(second, distance)
        nearest[row, 1] = max(first, min(second, distance))


@kernel
def _merge(distances: Floats, nearest: Floats, copies: NDArray[np.int64], tolerance: np.float32) -> None:
    for row in range(len(distances)):
        for rank in range(NEIGHBOURS):
            _offer(distances[row, rank], row, nearest, copies, tolerance)


@inline
def _squares(first: Floats, i: int, second: Floats, j: int) -> Any:
    total = np.float32(0)
    for k in range(first.shape[1]):
        gap = first[np.uintp(i), k] - second[np.uintp(j), k]
        total += gap * gap
    return total


@summing_kernel
def _meet(
    tested: Floats,
    shapes: Floats,
    dots: Floats,
    nearest: Floats,
    copies: NDArray[np.int64],
    tolerance: np.float32,
) -> None:
    count, origin = len(tested), np.zeros((1, tested.shape[1]), np.float32)
    margin = np.float32(1 - 3e-7 * (tested.shape[1] + 8))  # for the rounding of sums of so many terms
    norms, reach = np.empty(count, np.float32), np.empty(count, np.float32)
    for row in range(count):
        norms[row] = margin * _squares(tested, row, origin, 0)
        reach[row] = nearest[row, 2] * nearest[row, 2]
    for shape in range(len(shapes)):
        norm = margin * _squares(shapes, shape, origin, 0)
        for first in range(0, 0 if np.isnan(norm) else count, WIDTH):
            bound = fma(load(dots, shape * count + first), -2.0, load(norms, first) + norm)
            hopeful = ~bits(bound > load(reach, first)) & ((1 << WIDTH) - 1)
            while hopeful:
                row, hopeful = first + trailing_zeros(hopeful), hopeful & (hopeful - 1)
                _offer(np.sqrt(_squares(shapes, shape, tested, row)), row, nearest, copies, tolerance)
                reach[row] = nearest[row, 2] * nearest[row, 2]
