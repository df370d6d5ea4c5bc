"""Transposing in small squares. NumPy's copy misses the cache on every element of a power-of-two matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.compiling import kernel
from infoshape_dask.geometry.simd import WINDOW, transpose


def mirror_upper(matrix: NDArray[Any]) -> None:
    """Make a square matrix in C order symmetric, in place, from what lies above its diagonal."""
    assert matrix.flags.c_contiguous
    _transpose(matrix, matrix, True)


def row_major(matrix: NDArray[Any]) -> NDArray[Any]:
    """The same matrix in C order."""
    if matrix.flags.c_contiguous or not matrix.flags.f_contiguous:
        return np.ascontiguousarray(matrix)
    if matrix.dtype == bool:  # of which there are no vectors
        return row_major(matrix.view(np.uint8)).view(bool)
    out = np.empty(matrix.shape, matrix.dtype)
    _transpose(matrix.T, out, False)
    return out


@kernel
def _transpose(source: NDArray[Any], out: NDArray[Any], below_only: bool) -> None:
    rows, columns = out.shape
    places = np.arange(WINDOW) * rows
    for top in range(0, rows, WINDOW):
        for left in range(0, min(top + 1, columns) if below_only else columns, WINDOW):
            if top + WINDOW <= rows and left + WINDOW <= (top if below_only else columns):
                transpose(source, left * rows + top, places, 0, out, top * columns + left, columns)
                continue
            for row in range(top, min(top + WINDOW, rows)):
                for column in range(left, min(left + WINDOW, row if below_only else columns)):
                    out[np.uintp(row), np.uintp(column)] = source[np.uintp(column), np.uintp(row)]
