"""The few least distances of each row, kept in heaps with the greatest on top. Ties go to the lower index.

A heap that fits in one vector is kept in descending order, which is quicker than sifting it.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only
from infoshape_dask.geometry.simd import WIDTH, WINDOW, bits, insert, load, repeat

Indices = NDArray[np.int64]


def admit(
    distances: Array, first: int, groups: tuple[Indices, Indices], least: Array, index: Indices
) -> None:
    """Offer each row of a tile to its heap, in place. The columns are numbered from `first`.

    A pair is passed over if its row and its column are in the same one of `groups`, or its distance is NaN.
    """
    transposed = not distances.flags.c_contiguous
    values = read_only(distances.T if transposed else distances)
    _admit(values, transposed, first, read_only(groups[0]), read_only(groups[1]), least, index)


def merged(first: tuple[Array, Indices], second: tuple[Array, Indices]) -> tuple[Array, Indices]:
    """New heaps, with the least of both. A place in the second whose index is negative is empty."""
    least, index = first[0].copy(), first[1].copy()
    _merge(read_only(second[0]), read_only(second[1]), least, index)
    return least, index


def ascending(least: Array, index: Indices) -> tuple[Array, Indices]:
    """The heaps' contents, least first."""
    order = np.lexsort((index, least))
    return np.take_along_axis(least, order, 1), np.take_along_axis(index, order, 1)


@inline
def _before(distance: float, number: int, other_distance: float, other_number: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (number < other_number))


@inline
def _replace_top(least: Array, index: Indices, row: Any, distance: float, number: int) -> None:
    one, size = np.uintp(1), np.uintp(least.shape[1])
    parent, child = np.uintp(0), one
    while child < size:
        right = min(child + one, size - one)
        child += np.uintp(_before(least[row, child], index[row, child], least[row, right], index[row, right]))
        if not _before(distance, number, least[row, child], index[row, child]):
            break
        least[row, parent], index[row, parent] = least[row, child], index[row, child]
        parent, child = child, child + child + one
    least[row, parent], index[row, parent] = distance, number


@inline
def offer(least: Array, index: Indices, row: Any, distance: float, number: int) -> Any:
    """Inside a kernel: offer one entry to a row's heap. Returns the distance that is then on top."""
    size = least.shape[1]
    if size <= WINDOW:
        return insert(least, index, np.intp(row) * size, size, distance, number)
    if _before(distance, number, least[row, 0], index[row, 0]):
        _replace_top(least, index, row, distance, number)
    return least[row, 0]


@kernel
def _admit(
    values: Array, transposed: bool, first: int, own: Indices, others: Indices, least: Array, index: Indices
) -> None:
    tops = least[:, 0].copy()
    height, width = values.shape
    for i in range(height):
        for left in range(0, width, WIDTH):
            if left + WIDTH > width:
                hopeful = (1 << (width - left)) - 1
            else:
                limits = load(tops, left) if transposed else repeat(tops, i)
                hopeful = bits(limits > load(values, i * width + left))
            while hopeful:
                j = left + trailing_zeros(hopeful)
                hopeful &= hopeful - 1
                row, column = (np.uintp(j), i) if transposed else (np.uintp(i), j)
                if values[i, j] < tops[row] and own[row] != others[column]:
                    tops[row] = offer(least, index, row, values[i, j], first + column)


@kernel
def _merge(distances: Array, numbers: Indices, least: Array, index: Indices) -> None:
    for entry in range(least.shape[1]):
        for row in range(len(least)):
            if numbers[row, entry] >= 0:
                offer(least, index, np.uintp(row), distances[row, entry], numbers[row, entry])
