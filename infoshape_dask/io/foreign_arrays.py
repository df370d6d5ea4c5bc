"""One array of a Zarr store that another program wrote, in format 2 or 3."""

import base64
import json
import math
import struct
import uuid
import warnings
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.task_spec import Task
from numpy.typing import NDArray
from zarr.storage import StorePath

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.chunks import DamagedStoreError
from infoshape_dask.io.location import Location

MAX_CHUNK_BYTES = 2 << 30
MAX_CHUNKS = 10_000_000
_TASK_BYTES = 128 << 20
# Those that only turn bytes into numbers or text. Others, such as pickle, can run code.
_CODECS = frozenset(
    ("bytes", "endian", "transpose", "sharding_indexed", "vlen-utf8", "blosc", "zstd", "gzip", "zlib", "bz2",
     "lzma", "lz4", "crc32", "crc32c", "adler32", "fletcher32", "jenkins_lookup3", "shuffle", "delta", "astype",
     "fixedscaleoffset", "quantize", "bitround", "packbits", "zfpy", "pcodec")
)  # fmt: skip


def json_object(file: Location) -> dict[str, Any]:
    """A file of metadata, which is empty if there is none."""
    try:
        if isinstance(document := json.loads(file.read() or b"{}"), dict):
            return document
    except (ValueError, RecursionError):
        pass
    raise DamagedStoreError(f"{file} is damaged: it cannot be read")


def _codecs(metadata: Mapping[str, Any]) -> Iterator[str]:
    """The names of all the codecs in either format, those inside shards included."""
    listed = (metadata.get(key) or () for key in ("filters", "codecs", "index_codecs"))
    for codec in filter(None, [metadata.get("compressor"), *(codec for some in listed for codec in some)]):
        codec = {"name": codec} if isinstance(codec, str) else codec
        yield from (str(codec[key]).removeprefix("numcodecs.") for key in ("id", "name") if key in codec)
        yield from _codecs(codec.get("configuration") or {})


@dataclass(frozen=True)
class ForeignArray:
    """An array with its metadata, which is read once and carried, so what tasks decode is what was checked."""

    location: Location
    metadata: Mapping[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        # An open array holds its store, and with it any credentials.
        return {"location": self.location, "metadata": self.metadata}

    @cached_property
    def stored(self) -> Any:
        """The open array."""
        store, path = self.location.zarr_store()
        try:
            if unknown := sorted(set(_codecs(self.metadata)) - _CODECS):
                raise ValueError(f"its codec {unknown[0]} is not one for plain numbers or text")
            with warnings.catch_warnings(action="ignore"):  # about what other readers may not support
                array = zarr.Array(zarr.AsyncArray(dict(self.metadata), StorePath(store, path)))  # type: ignore[call-overload]
            if math.prod(array.chunks) * array.dtype.itemsize > MAX_CHUNK_BYTES:
                raise ValueError(f"its chunks are larger than {MAX_CHUNK_BYTES >> 30} GB")
            if math.prod(array.cdata_shape) > MAX_CHUNKS:
                raise ValueError(f"it has over {MAX_CHUNKS:,} chunks")
        except Exception as error:  # the metadata can be any JSON
            raise InfoshapeError(f"{self.location} cannot be read: {error}") from None
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.metadata.get("shape")
        return tuple(shape) if isinstance(shape, list) else ()

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of its dimensions. Those without one are called after their length."""
        names = self.metadata.get("dimension_names") or self.metadata["attributes"].get("_ARRAY_DIMENSIONS")
        named = isinstance(names, list) and len(names) == len(self.shape) and all(names)
        return tuple(map(str, names if named else self.shape))

    def absent(self, files: Container[str], prefix: str) -> tuple[list[str], int]:
        """The chunks that are not among `files`, and how many there should be."""
        steps = self.stored.shards or self.stored.chunks
        grid = [-(-length // step) for length, step in zip(self.shape, steps, strict=True)]
        keys = map(self.stored.metadata.encode_chunk_key, np.ndindex(*grid))
        return [key for key in keys if prefix + key not in files], math.prod(grid)

    def variable(self, block: int | None) -> xr.Variable:
        """The values as xarray would give them: lazy, in multiples of `block` rows, unless that is None."""
        attrs = {
            key: value for key, value in self.metadata["attributes"].items() if key != "_ARRAY_DIMENSIONS"
        }
        data = self._lazy(block) if block and self.stored.size and self.shape else self._read(...)
        # Format 2 has no other mark for missing values, but 0 is only Zarr's default.
        if (
            self.stored.metadata.zarr_format == 2
            and self.stored.dtype.kind in "iuf"
            and self.stored.fill_value
        ):
            attrs["_FillValue"] = self.stored.fill_value
        try:
            if isinstance(fill := attrs.get("_FillValue"), str) and data.dtype.kind == "f":
                attrs["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
            dims = [str(axis) for axis in range(data.ndim)]
            coded = xr.Dataset({"values": (dims, data, attrs)})
            decoded = xr.decode_cf(coded, concat_characters=False, decode_coords=False)["values"]
        except (ValueError, TypeError, struct.error) as error:
            raise InfoshapeError(f"{self.location} has attributes that cannot be followed: {error}") from None
        return xr.Variable(dims, decoded.data, decoded.attrs)

    def _lazy(self, block: int) -> da.Array:
        """Whole rows, and enough of them that a large chunk is not unpacked again for every block."""
        count, *rest = self.shape
        most = max(_TASK_BYTES // (block * math.prod(rest) * 8), 1)
        rows, name = block * min(-(-self.stored.chunks[0] // block), most), f"read-{uuid.uuid4().hex}"
        graph = {
            (key := (name, index, *[0] * len(rest))): Task(key, self._read, slice(start, start + rows))
            for index, start in enumerate(range(0, count, rows))
        }
        chunks = da.core.normalize_chunks((rows, *rest), self.shape)
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(self.shape), self._dtype))

    @property
    def _dtype(self) -> np.dtype[Any]:
        stored: np.dtype[Any] = self.stored.dtype
        return np.dtype(object) if stored.kind in "OSTU" else stored.newbyteorder("=")

    def _read(self, rows: Any) -> NDArray[Any]:
        array = self.stored
        try:
            with self.location.reading():
                values = np.asarray(array[rows])
            return np.asarray(np.strings.decode(values) if values.dtype.kind == "S" else values, self._dtype)
        except InfoshapeError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise DamagedStoreError(f"{self.location} is damaged: a chunk cannot be read ({error})") from None
