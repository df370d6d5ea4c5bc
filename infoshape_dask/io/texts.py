"""Zarr's chunks of text as Arrow arrays. A Python string for each cell costs thirty times as much."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.geometry.compiling import kernel


def as_arrow(body: NDArray[np.uint8]) -> pa.Array:
    """From the codec vlen-utf8: a count, and then each text's length and bytes. Otherwise raises `ValueError`."""
    count = min(int.from_bytes(body[:4].tobytes(), "little"), len(body) // 4)
    offsets, data = np.zeros(count + 1, np.int32), np.empty(len(body), np.uint8)
    if not _split(body, offsets, data):
        raise ValueError
    return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(data))


@kernel
def _split(body: NDArray[np.uint8], offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> bool:
    source, target = 4, 0
    for cell in range(1, len(offsets)):
        length = 0
        for byte in range(min(4, len(body) - source)):
            length |= int(body[np.uintp(source + byte)]) << 8 * byte
        if source + 4 + length > len(body):
            return False
        for byte in range(length):
            data[np.uintp(target + byte)] = body[np.uintp(source + 4 + byte)]
        source, target = source + 4 + length, target + length
        offsets[cell] = target
    return True
