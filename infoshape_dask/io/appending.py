"""Adding specimens to a stored cohort in place.

Rows that are committed never change. An array's last chunk is written again with more rows after them, and readers
take as many rows as their own metadata says. An array that needs another type or chunk size is written anew under
other chunk names, so its old chunks still serve the readers that are open.
"""

import json
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from infoshape_dask import schema
from infoshape_dask.io.chunks import METADATA, ChunkedArray
from infoshape_dask.io.lease import Lease
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import commit_arrays

# In an array's folder, where Zarr's readers do not look for members of the group.
CLAIMS, _WRITER, _LEDGER = (f"specimen/.{name}" for name in ("claims", "writer", "files"))
# An array is written anew three times at most: in larger chunks, as real numbers, and as text.
_CHUNK_NAMES = [
    {"name": name, "configuration": {"separator": separator}}
    for name, separator in (("default", "/"), ("default", "."), ("v2", "."))
]


class Imported(NamedTuple):
    """A file that went into a cohort."""

    stamp: str
    digest: str
    part: str  # which of its sheets or columns
    specimens: int  # in the cohort afterwards, so an entry past its end was never committed


@contextmanager
def sole_writer(store: Location) -> Iterator[Location]:
    """Wait for any other import to end, and give `store` as a place that only this one can write to."""
    lease = Lease(store / CLAIMS, str(store))
    if not lease.try_acquire():
        schema.log.info(f"Waiting for another import into {store}")
        while not lease.try_acquire():
            time.sleep(lease.expiry / 100)
    with lease:
        token = uuid.uuid4().hex.encode()
        (store / _WRITER).write(token)
        yield store.fenced(store / _WRITER, token)


def clear(store: Location) -> None:
    """Remove what an unfinished import wrote, but for the claim on it."""
    for folder in (store, (store / CLAIMS).parent):
        for item in (folder / name for name in folder.names()):
            if item not in (store / CLAIMS, store / _WRITER, (store / CLAIMS).parent):
                item.delete()


def ledger(store: Location, specimens: int) -> list[Imported]:
    """The files behind a cohort of so many specimens, as far as they were noted."""
    entries = (Imported(*entry) for entry in json.loads((store / _LEDGER).read() or "[]"))
    return [entry for entry in entries if entry.specimens <= specimens]


def write_ledger(store: Location, entries: list[Imported]) -> None:
    """Note the files behind the cohort. This comes before the commit, which makes the new entries count."""
    (store / _LEDGER).write(json.dumps(entries).encode())


def extended(array: ChunkedArray, added: Any, rows: int) -> ChunkedArray:
    """Write the rows `added` after those of `array`. `rows` is the chunk size for an array that has only one."""
    count, step = array.shape[0], array.chunks[0]
    start, rest = count - count % step, (0,) * (len(array.shape) - 1)
    longer = ChunkedArray(array.location, {**array.metadata, "shape": [count + len(added), *array.shape[1:]]})
    if count <= step < rows:
        start, longer = 0, _planned(array.location, array, longer.shape, rows, array.dtype)
    kept = (
        array.read((start // step, *rest)) if start < count else np.empty((0, *array.shape[1:]), array.dtype)
    )
    _write(longer, start, kept, added)
    return longer


def rewritten(location: Location, array: ChunkedArray | None, values: Any, rows: int) -> ChunkedArray:
    """Write a whole column, which is new or takes the place of `array`."""
    column = _planned(location, array, (len(values),), rows, values.dtype)
    _write(column, 0, values[:0], values)
    return column


def commit(store: Location, arrays: Mapping[str, ChunkedArray], attrs: Mapping[str, Any]) -> None:
    """Make the written arrays the cohort's."""
    commit_arrays(store, arrays, attrs)
    publish(arrays)


def publish(arrays: Mapping[str, ChunkedArray]) -> None:
    """Bring each array's own metadata, which other programs read, up to the last commit."""
    for array in arrays.values():
        if (array.location / METADATA).read() != json.dumps(array.metadata).encode():
            array.commit()


def _planned(
    location: Location, before: ChunkedArray | None, shape: tuple[int, ...], rows: int, dtype: np.dtype[Any]
) -> ChunkedArray:
    if before is None:
        return ChunkedArray.planned(location, ["specimen"], shape, [rows], dtype)
    dims, attrs = (before.metadata[key] for key in ("dimension_names", "attributes"))
    array = ChunkedArray.planned(location, dims, shape, (rows, *shape[1:]), dtype, attrs)
    names = _CHUNK_NAMES[(_CHUNK_NAMES.index(before.metadata["chunk_key_encoding"]) + 1) % len(_CHUNK_NAMES)]
    return ChunkedArray(location, {**array.metadata, "chunk_key_encoding": names})


def _write(array: ChunkedArray, start: int, kept: Any, added: Any) -> None:
    """From the row `start`, which begins a chunk: the rows `kept`, and then those `added`."""
    step = array.chunks[0]
    for at in range(0, len(kept) + len(added), step):
        values = np.concatenate([kept[at : at + step], added[max(at - len(kept), 0) : at + step - len(kept)]])
        array.write(((start + at) // step, *(0,) * (len(array.shape) - 1)), values)
