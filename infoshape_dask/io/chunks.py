"""One Zarr array, read and written a whole chunk at a time."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import zarr
from numpy.typing import DTypeLike, NDArray
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.buffer import default_buffer_prototype
from zarr.codecs import Crc32cCodec
from zarr.storage import MemoryStore, StorePath, WrapperStore

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location

METADATA = "zarr.json"
Index = tuple[int, ...]


class DamagedStoreError(InfoshapeError):
    """Stored data is missing or fails its checksum."""


class _EveryChunk(WrapperStore[Store]):
    """Zarr would read a lost chunk as the fill value."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        found = await super().get(key, prototype, byte_range)
        if found is None:
            raise FileNotFoundError(key)
        return found


def _impossible(dtype: np.dtype[Any]) -> Any:
    """A fill value that other readers cannot mistake for data."""
    if dtype.kind == "f":
        return np.nan
    return np.iinfo(dtype).min if dtype.kind == "i" else None


@dataclass(frozen=True)
class ChunkedArray:
    """An array at `location`, which no reader can open before `commit`. Tasks can carry it."""

    location: Location
    metadata: Mapping[str, Any]

    @classmethod
    def planned(
        cls,
        location: Location,
        dims: Sequence[str],
        shape: Sequence[int],
        chunks: Sequence[int],
        dtype: DTypeLike,
        attrs: Mapping[str, Any] | None = None,
    ) -> Self:
        """An array that is about to be written. Text of any NumPy type is stored at variable length."""
        kind = np.dtype(dtype)
        model = zarr.create_array(
            MemoryStore(),
            shape=tuple(shape),
            chunks=tuple(max(length, 1) for length in chunks),
            dtype=str if kind.kind in "OUST" else kind,
            fill_value=_impossible(kind),
            # Compression saves a sixth of the space at five times the cost, and misses flipped bits.
            compressors=Crc32cCodec(),
            dimension_names=list(dims),
            attributes=dict(attrs or {}),
        )
        document = model.metadata.to_buffer_dict(default_buffer_prototype())[METADATA]
        return cls(location, json.loads(document.to_bytes()))

    def __getstate__(self) -> dict[str, Any]:
        # An open array holds its store, and with it any credentials.
        return {"location": self.location, "metadata": self.metadata}

    def _open(self, strict: bool) -> Any:
        store, path = self.location.zarr_store()
        place = StorePath(_EveryChunk(store) if strict else store, path)
        return zarr.Array(zarr.AsyncArray(dict(self.metadata), place, {"write_empty_chunks": True}))  # type: ignore[call-overload]

    @cached_property
    def _reader(self) -> Any:
        return self._open(strict=True)

    @cached_property
    def _writer(self) -> Any:
        return self._open(strict=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["shape"])

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(self.metadata["chunk_grid"]["configuration"]["chunk_shape"])

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of chunks along each dimension."""
        return tuple(math.ceil(length / step) for length, step in zip(self.shape, self.chunks, strict=True))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that `read` returns; text comes as Python strings."""
        stored: np.dtype[Any] = self._reader.dtype
        return np.dtype(object) if stored.kind == "T" else stored

    def key(self, index: Index) -> str:
        """A chunk's name below `location`."""
        name: str = self._reader.metadata.encode_chunk_key(index)
        return name

    def region(self, index: Index) -> tuple[slice, ...]:
        """The part of the array that a chunk covers."""
        return tuple(slice(at * step, (at + 1) * step) for at, step in zip(index, self.chunks, strict=True))

    def read(self, index: Index | None = None) -> NDArray[Any]:
        """One chunk, or the whole array."""
        with self.location.reading():
            try:
                values = self._reader[... if index is None else self.region(index)]
            except (FileNotFoundError, ValueError) as error:
                fault = "is missing" if isinstance(error, FileNotFoundError) else "fails its checksum"
                chunk = "a chunk" if index is None else f"chunk {self.key(index)}"
                raise DamagedStoreError(f"{self.location} is damaged: {chunk} {fault}") from None
        return np.asarray(values, self.dtype)

    def holds(self, index: Index) -> bool:
        """Whether a chunk is there and passes its checksum. Zarr does not sync, so being there is not enough."""
        try:
            self.read(index)
        except DamagedStoreError:
            return False
        return True

    def write(self, index: Index, values: NDArray[Any]) -> None:
        """Write one whole chunk. Only one task may own it."""
        if values.dtype.kind == "O":
            import pandas as pd

            values = np.where(pd.isna(values), "", values)
        with self.location.writing():
            self._writer[self.region(index)] = values.astype(self._writer.dtype, copy=False)

    def commit(self) -> None:
        """Make the array readable, after its last chunk."""
        (self.location / METADATA).write(json.dumps(self.metadata).encode())
