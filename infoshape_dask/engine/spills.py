"""Values for each specimen, which workers leave in a job's work folder so that they never pass through the driver."""

import io
import math
import uuid
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike, NDArray

from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.io.chunks import DamagedStoreError, checksum, is_intact
from infoshape_dask.io.location import Location

Arrays = dict[str, NDArray[Any]]


def packed(arrays: Mapping[str, ArrayLike]) -> bytes:
    """Named arrays as the content of one file, which has checksums."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpacked(file: Location) -> Arrays:
    """The arrays in a `packed` file."""
    try:
        with np.load(io.BytesIO(file.read() or b""), allow_pickle=False) as archive:
            return dict(archive)
    except (zipfile.BadZipFile, ValueError, EOFError, OSError):
        raise damaged(file) from None


def damaged(file: Location) -> DamagedStoreError:
    """The error for a file of the work folder."""
    return DamagedStoreError(f"{file} is missing or damaged; run the job again to make it anew")


@dataclass(frozen=True)
class Spill:
    """Arrays of `count` rows, in a file for each block of `rows`: their bytes by order of name, and a checksum.

    Passes read these by the thousand, and opening a `packed` file takes longer than most of them do with it.
    """

    folder: Location
    rows: int
    count: int
    empty: Arrays  # each array's type and the shape of its rows

    @classmethod
    def of(
        cls,
        blocks: Blocks[tuple[Arrays, Any]],
        merge: Callable[[Any, Any], Any],
        room: Location,
        rows: int,
        count: int,
        stage: str | None,
    ) -> tuple[Self, Any]:
        """Write each block's arrays under `room`, and fold what comes with them."""
        folder = room / uuid.uuid4().hex
        written = blocks.zip(Blocks.numbers(len(blocks))).map(_write, folder)
        empty, total = written.fold(partial(_merge, merge), stage)
        return cls(folder, rows, count, empty), total

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, da.Array], room: Location) -> Self:
        """Write lazy arrays of equally many rows, in one pass."""
        (count,), rows = (
            set(map(len, arrays.values())),
            min(int(array.chunksize[0]) for array in arrays.values()),
        )
        first, *others = (Blocks.of(array, rows) for array in arrays.values())
        return cls.of(first.zip(*others).map(_named, list(arrays)), max, room, rows, count, None)[0]

    def _numbers(self) -> Blocks[int]:
        return Blocks.numbers(-(-self.count // self.rows))

    def lazy(self) -> dict[str, da.Array]:
        return {
            name: self._numbers()
            .map(self._read, name)
            .to_dask(self.rows, (self.count, *empty.shape[1:]), empty.dtype)
            for name, empty in self.empty.items()
        }

    def verify(self) -> None:
        """Raises `DamagedStoreError` unless every block can be read."""
        self._numbers().map(self._read, min(self.empty)).perform()

    def _read(self, number: int, wanted: str) -> NDArray[Any]:
        file, rows = self.folder / str(number), min(self.rows, self.count - number * self.rows)
        sizes = {
            name: rows * empty.itemsize * math.prod(empty.shape[1:]) for name, empty in self.empty.items()
        }
        content = np.frombuffer(file.read() or b"", np.uint8)
        if len(content) != sum(sizes.values()) + 4 or not is_intact(content):
            raise damaged(file)
        start, empty = sum(size for name, size in sizes.items() if name < wanted), self.empty[wanted]
        return content[start : start + sizes[wanted]].copy().view(empty.dtype).reshape(rows, *empty.shape[1:])


def _named(block: tuple[NDArray[Any], ...], names: list[str]) -> tuple[Arrays, int]:
    return dict(zip(names, block, strict=True)), 0


def _write(block: tuple[tuple[Arrays, Any], int], folder: Location) -> tuple[Arrays, Any]:
    (arrays, part), number = block
    content = b"".join(arrays[name].tobytes() for name in sorted(arrays))
    (folder / str(number)).write(content + checksum(content))
    return {name: values[:0].copy() for name, values in arrays.items()}, part


def _merge(
    merge: Callable[[Any, Any], Any], first: tuple[Any, Any], second: tuple[Any, Any]
) -> tuple[Any, Any]:
    return first[0], merge(first[1], second[1])
