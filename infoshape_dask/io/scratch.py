"""Room for coordinates on their way from files to a cohort: memory, or a temporary file."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SLAB_VALUES = 1 << 20


@dataclass(frozen=True)
class DiskArray:
    """An array in a file. It is mapped for each access alone, so its pages never pile up in memory."""

    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    lock: threading.Lock

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NDArray[Any]:
        return np.array(self._mapped()[key])

    def __setitem__(self, key: Any, values: Any) -> None:
        self._mapped()[key] = values

    def reshape(self, *shape: int) -> "DiskArray":
        return replace(self, shape=self._mapped().reshape(shape).shape)

    def is_before(self, other: "DiskArray") -> bool:
        """Whether `other` goes on in the file where this ends."""
        end = self.offset + math.prod(self.shape) * self.dtype.itemsize
        return end == other.offset and self.dtype == other.dtype

    def _mapped(self) -> NDArray[Any]:
        with self.lock:  # mapping moves the file's position
            return np.memmap(self.file, self.dtype, "r+", self.offset, self.shape)


Array = NDArray[Any] | DiskArray


def slabs(shape: tuple[int, ...]) -> Iterator[slice]:
    """Runs of rows that are small enough to work on at once."""
    step = max(SLAB_VALUES // max(math.prod(shape[1:]), 1), 1)
    return (slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step))


def narrowed(array: Array, columns: NDArray[np.intp]) -> Array:
    """Some places along the second axis, moved together in the room of `array`, which is spoilt."""
    shape = (len(array), len(columns), *array.shape[2:])
    if not isinstance(array, DiskArray):
        return array.take(columns, axis=1)
    fewer = replace(array, shape=shape)
    for rows in slabs(array.shape):
        fewer[rows] = array[rows].take(columns, axis=1)
    return fewer


class Scratch:
    """Makes arrays in `file`, or in memory if there is none."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file = file
        self._lock = threading.Lock()

    def keep(self, values: Array) -> Array:
        """`values`, moved out of memory if there is a file."""
        if self._file is None or isinstance(values, DiskArray) or not values.size:
            return values
        return self._append(self._file, values.shape, values.dtype, iter([values]))

    def stack(self, parts: Sequence[Array]) -> Array:
        """Arrays joined along their first axis."""
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        if self._file is None:
            return np.concatenate([part[:] for part in parts])
        shape = (sum(map(len, parts)), *parts[0].shape[1:])
        stored = [part for part in parts if isinstance(part, DiskArray)]
        if len(stored) == len(parts) and all(a.is_before(b) for a, b in pairwise(stored)):
            return replace(stored[0], shape=shape)
        return self._append(self._file, shape, parts[0].dtype, (part[:] for part in parts))

    def missing(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
        """A new array of NaN."""
        if self._file is None or not math.prod(shape):
            return np.full(shape, np.nan, dtype)
        # Written, not left sparse: a full disk is then an error here, and no signal on a later access.
        parts = (np.full((rows.stop - rows.start, *shape[1:]), np.nan, dtype) for rows in slabs(shape))
        return self._append(self._file, shape, np.dtype(dtype), parts)

    def _append(
        self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], parts: Iterator[NDArray[Any]]
    ) -> DiskArray:
        offset = file.seek(0, 2)
        file.writelines(part.tobytes() for part in parts)
        file.flush()
        return DiskArray(file, offset, shape, dtype, self._lock)
