"""Landmark files to a Zarr store, without holding their coordinates in memory."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.naming import ID, stacked
from infoshape_dask.cohorts.pooling import pooled
from infoshape_dask.cohorts.reading import Read, as_cohort, read_files
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.saving import new_store, write_group
from infoshape_dask.engine.scheduling import on_driver
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.listing import Paths
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.numerals import as_numpy, as_text
from infoshape_dask.io.replacement import swap_in
from infoshape_dask.io.scratch import Array, Scratch, slabs
from infoshape_dask.io.store import load


def import_landmarks(
    paths: Paths, store: Place, options: Read | None = None, append: bool = False
) -> xr.Dataset:
    """Read landmark files into a new store, or add them to the cohort in one, and return it, lazily.

    An append writes the whole new cohort beside the old one, which is replaced only once that has succeeded.
    """
    if not append:
        _write(paths, store, options or Read())
        return load(store)
    location = Location(path.resolve() if (path := Location(store).path) else store)
    before, staged = location.files(), Location(f"{location}.{uuid.uuid4().hex[:8]}.partial")
    _write(paths, staged, options or Read(), earlier=location)
    if location.files() != before:
        staged.delete()
        raise InfoshapeError(f"{location} was changed by something else meanwhile, so nothing was appended")
    swap_in(staged, location)
    return load(location)


def _write(paths: Paths, store: Place, options: Read, earlier: Location | None = None) -> None:
    old = None if earlier is None else _appendable(earlier)
    with new_store(store) as location, _scratch(location) as scratch:
        files, columns, notes = read_files(paths, options, scratch)
        if old is not None:
            files = {str(earlier): _as_specimens(old, scratch), **files}
            columns = _after(old, columns)
        pool = pooled(files, options, scratch)
        # Only this process can read the scratch file.
        with on_driver():
            rows = schema.block_rows(*pool.coordinates.shape[1:])
            cohort = as_cohort(pool, columns, notes, partial(_lazy, rows))
            write_group(cohort if old is None else _with_attrs_of(old, cohort), location)


def _with_attrs_of(old: xr.Dataset, cohort: xr.Dataset) -> xr.Dataset:
    """What was true of the first specimens stays so, except that all of them had a scale."""
    kept = {key: value for key, value in old.attrs.items() if key != "scaled"}
    notes = list(dict.fromkeys([*old.attrs.get("notes", []), *cohort.attrs.get("notes", [])]))
    return cohort.assign_attrs(kept | cohort.attrs | ({"notes": notes} if notes else {}))


@contextmanager
def _scratch(store: Location) -> Iterator[Scratch]:
    """On the store's own disk if it has one: a compute node's /tmp is often small, or is memory."""
    folder = next(parent for parent in store.path.parents if parent.is_dir()) if store.path else None
    with store.writing(), tempfile.TemporaryFile(dir=folder) as file:
        yield Scratch(file)


def _lazy(rows: int, array: Array | pa.Array) -> Any:
    """Text too, since Python's strings take several times the room of Arrow's."""
    slices = Blocks.holding(slice(start, start + rows) for start in range(0, len(array), rows))
    sample = as_numpy(array[:1])
    blocks = slices.map(lambda part: as_numpy(array[part]))
    return blocks.to_dask(rows, (len(array), *sample.shape[1:]), sample.dtype)


def _appendable(location: Location) -> xr.Dataset:
    cohort = schema.require_cohort(load(location), str(location))
    plain = {
        schema.COORDINATES.name,
        schema.SOURCE_FILE.name,
        schema.ORIGINAL_ID.name,
        *schema.user_columns(cohort),
    }
    if others := [str(name) for name in cohort.data_vars if name not in plain]:
        raise InfoshapeError(
            f"{location} holds {', '.join(others)}, which new specimens would lack; append to a raw cohort"
        )
    return cohort


def _as_specimens(cohort: xr.Dataset, scratch: Scratch) -> Specimens:
    stored = cohort[schema.COORDINATES.name]
    names = [str(name) for name in cohort["landmark"].values]
    coordinates = scratch.missing(stored.shape, stored.dtype)
    for rows in slabs(stored.shape):
        coordinates[rows] = stored.variable[rows].values
    return Specimens(
        coordinates,
        landmarks=names,
        scale=np.ones(len(stored)) if cohort.attrs.get("scaled") else None,
        frame=cohort.attrs.get("frame"),
        unit=cohort.attrs.get("unit"),
        curves=[len(curve) for curve in cohort.attrs.get("curves", ())],
    )


def _after(cohort: xr.Dataset, added: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """The cohort's columns followed by those of the new specimens."""
    names = [str(name) for name, item in cohort.variables.items() if item.dims == (ID,)]
    own = {name: as_text(schema.column(cohort, name)) for name in names}
    sizes = [len(own[ID]), len(added[ID])]
    return {name: stacked([own.get(name), added.get(name)], sizes) for name in own | added}
