"""One Zarr array, read and written a whole chunk at a time.

A chunk is its values' bytes and their CRC-32C. Handling these directly takes a third of the time that Zarr does.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import dask.array as da
import google_crc32c
import numpy as np
import pandas as pd
import pyarrow as pa
import zarr
from dask.task_spec import Task
from numcodecs import VLenUTF8
from numpy.typing import DTypeLike, NDArray
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, Store
from zarr.buffer import default_buffer_prototype
from zarr.codecs import Crc32cCodec
from zarr.storage import MemoryStore, StorePath, WrapperStore

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.lazy import lazy_array
from infoshape_dask.io.location import Location
from infoshape_dask.io.texts import as_arrow

METADATA = "zarr.json"
Index = tuple[int, ...]

_TEXT = "string"
_OUR_KEYS = {"name": "default", "configuration": {"separator": "/"}}
_OUR_CODECS = [
    [serialiser, {"name": "crc32c"}]
    for serialiser in (
        {"name": "bytes"},
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "vlen-utf8", "configuration": {}},
    )
]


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
            dtype=str if kind.kind in "OUST" else kind.newbyteorder("<"),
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

    @cached_property
    def _zarr(self) -> Any:
        store, path = self.location.zarr_store()
        return zarr.Array(zarr.AsyncArray(dict(self.metadata), StorePath(_EveryChunk(store), path)))  # type: ignore[call-overload]

    @cached_property
    def _is_ours(self) -> bool:
        """Another program may have written the array again, with its own codecs."""
        return self.metadata["codecs"] in _OUR_CODECS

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

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type that `read` returns; text comes as Python strings."""
        name = self.metadata["data_type"]
        if name == _TEXT:
            return np.dtype(object)
        return np.dtype(name if isinstance(name, str) and name.isalnum() else self._zarr.dtype)

    def key(self, index: Index) -> str:
        """A chunk's name below `location`."""
        if self.metadata["chunk_key_encoding"] == _OUR_KEYS:
            return "/".join(["c", *map(str, index)])
        return str(self._zarr.metadata.encode_chunk_key(index))

    def region(self, index: Index) -> tuple[slice, ...]:
        """The part of the array that a chunk covers."""
        return tuple(slice(at * step, (at + 1) * step) for at, step in zip(index, self.chunks, strict=True))

    def read(self, index: Index | None = None) -> NDArray[Any]:
        """One chunk, or the whole array."""
        if index is None:
            whole = np.empty(self.shape, self.dtype)
            for each in np.ndindex(self.grid):
                place: Any = (*self.region(each), ...)
                whole[place] = self.read(each)
            return whole
        with self._reading(index):
            if self._is_ours:
                return self._decoded(index)
            return np.asarray(self._zarr[self.region(index)], self.dtype)

    @contextmanager
    def _reading(self, index: Index) -> Iterator[None]:
        with self.location.reading():
            try:
                yield
            except (FileNotFoundError, ValueError) as error:
                fault = "is missing" if isinstance(error, FileNotFoundError) else "fails its checksum"
                raise DamagedStoreError(
                    f"{self.location} is damaged: chunk {self.key(index)} {fault}"
                ) from None

    def _checked(self, index: Index) -> NDArray[np.uint8]:
        """A chunk's file, with its checksum."""
        content = _content(self.location / self.key(index))
        if not is_intact(content):
            raise ValueError
        return content

    @property
    def is_our_text(self) -> bool:
        """Whether it is a column that `texts` can read."""
        return self._is_ours and self.dtype == object and len(self.shape) == 1

    def texts(self, number: int) -> pa.Array:
        """One chunk of text, in Arrow."""
        with self._reading((number,)):
            return as_arrow(self._checked((number,))[:-4])[: self.shape[0] - number * self.chunks[0]]

    def copy_from(self, source: Self, number: int) -> None:
        """Write one chunk of text from a column that is cut alike. Only the last need be decoded."""
        if number == self.grid[0] - 1:  # an append may have put more there than `source` has
            self.write((number,), source.read((number,)))
            return
        with source._reading((number,)):
            content = source._checked((number,))
        (self.location / self.key((number,))).write(content.tobytes())

    def _decoded(self, index: Index) -> NDArray[Any]:
        body = self._checked(index)[:-4]
        if self.dtype != object:
            values = body.view(self.dtype)
        elif len(body) == 4 * (1 + math.prod(self.chunks)):  # a count, and lengths of 0
            values = np.full(self.chunks, "", object)
        else:
            values = VLenUTF8().decode(body)
        inside = (slice(size - cut.start) for size, cut in zip(self.shape, self.region(index), strict=True))
        part: Any = (*inside, ...)
        return np.asarray(values.reshape(self.chunks)[part])

    def numbered(self, number: int) -> NDArray[Any]:
        """The chunk at this place in row-major order."""
        return self.read(tuple(map(int, np.unravel_index(number, self.grid))))

    def lazy(self) -> da.Array:
        """The array, of which each task loads its own chunk, so that a lost worker costs only a second read."""
        return lazy_array(partial(Task, None, self.numbered), {}, self.chunks, self.shape, self.dtype, self)

    def holds(self, index: Index) -> bool:
        """Whether a chunk is there and passes its checksum. Zarr does not sync, so being there is not enough."""
        try:
            self.read(index)
        except DamagedStoreError:
            return False
        return True

    def write(self, index: Index, values: NDArray[Any]) -> None:
        """Write one whole chunk. Only one task may own it."""
        if not self._is_ours:
            raise InfoshapeError(f"{self.location} was encoded by another program: copy the store with save")
        body: Any = np.frombuffer(self._encoded(values), np.uint8)
        file, pieces = self.location / self.key(index), [body.data, checksum(body)]
        file.write(pieces if file.path else b"".join(pieces))

    def _encoded(self, values: NDArray[Any]) -> Any:
        text, size = self.dtype == object, math.prod(self.chunks)
        if values.dtype == object and text and _are_empty(values):  # as a column of findings mostly is
            return size.to_bytes(4, "little") + bytes(4 * size)
        values = _as_strings(values) if text else np.asarray(values, self.dtype, order="C")
        if values.shape != self.chunks:  # at the array's edge
            padded = np.full(self.chunks, "", object) if text else np.zeros(self.chunks, self.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        return VLenUTF8().encode(values.ravel()) if text else values.ravel().view(np.uint8)

    def commit(self) -> None:
        """Make the array readable, after its last chunk."""
        (self.location / METADATA).write(json.dumps(self.metadata).encode())


def _content(file: Location) -> NDArray[np.uint8]:
    if path := file.path:
        return np.fromfile(path, np.uint8)
    if (content := file.read()) is None:
        raise FileNotFoundError(file.url)
    return np.frombuffer(bytearray(content), np.uint8)


def checksum(body: Any) -> bytes:
    """The CRC-32C that follows a chunk."""
    return int(google_crc32c.value(body)).to_bytes(4, "little")


def is_intact(content: NDArray[np.uint8]) -> bool:
    """Whether a file ends with the `checksum` of the rest."""
    return checksum(content[:-4]) == content[-4:].tobytes()


def _are_empty(texts: NDArray[np.object_]) -> bool:
    with suppress(TypeError):  # they are not all text
        return not "".join(texts.ravel()[:8]) and not "".join(texts.ravel().tolist())
    return False


def _as_strings(values: NDArray[Any]) -> NDArray[np.object_]:
    """Missing values become empty."""
    if values.dtype == object:
        if pd.api.types.infer_dtype(values.ravel(), skipna=False) == "string":
            return values
        values = np.where(pd.isna(values), "", values)
    return values.astype(np.dtypes.StringDType()).astype(object)
