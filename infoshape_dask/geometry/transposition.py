"""Transposing in small squares. NumPy's copy misses the cache on every element of a power-of-two matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.compiling import kernel

_SQUARE = 8


def mirror_upper(matrix: NDArray[Any]) -> None:
    """Make a square matrix symmetric, in place, from what lies above its diagonal."""
    _transpose(matrix, matrix, True)


def row_major(matrix: NDArray[Any]) -> NDArray[Any]:
    """The same matrix in C order."""
    if matrix.flags.c_contiguous or not matrix.flags.f_contiguous:
        return np.ascontiguousarray(matrix)
    out = np.empty(matrix.shape, matrix.dtype)
    _transpose(matrix.T, out, False)
    return out


@kernel
def _transpose(source: NDArray[Any], out: NDArray[Any], below_only: bool) -> None:
    rows, columns = out.shape
    for top in range(0, rows, _SQUARE):
        for left in range(0, min(top + 1, columns) if below_only else columns, _SQUARE):
            for row in range(top, min(top + _SQUARE, rows)):
                for column in range(left, min(left + _SQUARE, row if below_only else columns)):
                    out[np.uintp(row), np.uintp(column)] = source[np.uintp(column), np.uintp(row)]
