"""Landmark files to a Zarr store, without holding their coordinates in memory."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.growing import Growing
from infoshape_dask.cohorts.naming import ID, few
from infoshape_dask.cohorts.parsing import Parser, each_file
from infoshape_dask.cohorts.pooling import pooled
from infoshape_dask.cohorts.reading import Read, as_cohort, read_files
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.saving import write_group
from infoshape_dask.engine.scheduling import on_driver
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import appending
from infoshape_dask.io.appending import Imported
from infoshape_dask.io.contents import Content, contents, digest_of, require_unchanged
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import NotLandmarksError
from infoshape_dask.io.listing import Paths, listed_files
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.numerals import as_numpy
from infoshape_dask.io.scratch import Array, Scratch
from infoshape_dask.io.store import is_whole, load


def import_landmarks(
    paths: Paths, store: Place, options: Read | None = None, append: bool = False
) -> xr.Dataset:
    """Read landmark files into a new store, or add them to the cohort in one, and return it, lazily.

    Either may be repeated after it was killed. An append passes over the files whose content the cohort has.
    """
    location = Location(store)
    (_append if append else _import)(listed_files(paths), location, options or Read())
    return load(location)


@contextmanager
def streamed(
    paths: Paths, store: Location, options: Read, parse: Parser = each_file
) -> Iterator[tuple[xr.Dataset, dict[str, Specimens]]]:
    """The files as a lazy cohort, to be written to `store` meanwhile; and each file's part."""
    with _scratch(store) as scratch:
        files, columns, notes = read_files(paths, options, scratch, parse)
        pool = pooled(files, options, scratch)
        with on_driver():  # only this process can read the scratch file
            rows = schema.block_rows(*pool.coordinates.shape[1:])
            yield as_cohort(pool, columns, notes, partial(_lazy, rows)), files


def _import(listed: dict[Location, bool], location: Location, options: Read) -> None:
    exists = InfoshapeError(f"{location} already exists: remove it, choose another name, or pass --append")
    if is_whole(location) or (location.occupied() and not (location / appending.CLAIMS).exists()):
        raise exists
    found = contents(listed, {})
    with appending.sole_writer(location) as store:
        if is_whole(store):  # by the import that this one waited for
            raise exists
        try:
            appending.clear(store)
            with streamed(listed, store, options) as (cohort, files):
                require_unchanged(found)
                appending.write_ledger(store, _entries(found, files, options, cohort.sizes[ID]))
                write_group(cohort, store)
        except BaseException:
            store.delete()
            raise


def _append(listed: dict[Location, bool], location: Location, options: Read) -> None:
    if not (location / appending.CLAIMS).exists() or not is_whole(location):
        Growing(location)  # a place that is refused is not written to
    with appending.sole_writer(location) as store, _scratch(store) as scratch:
        cohort = Growing(store)
        appending.publish(cohort.arrays)  # the last append may have been killed after its commit
        ledger = appending.ledger(store, cohort.count)
        found = contents(listed, {entry.stamp: entry.digest for entry in ledger})
        known = {entry.digest for entry in ledger if entry.part == _part(options)}
        new = {file: optional for file, optional in listed.items() if found[file].digest not in known}
        if skipped := [file.name for file in listed if file not in new]:
            schema.log.warning(f"skipped, as the cohort already has their content: {few(skipped)}")
        if not new.keys() - {Location(options.metadata) if options.metadata else None} and skipped:
            return
        try:
            files, columns, notes = read_files(new, options, scratch)
        except NotLandmarksError:
            if skipped and all(new.values()):  # a folder's notes and tables, and nothing else
                return
            raise
        require_unchanged({file: found[file] for file in new})
        arrays, attrs = cohort.add(files, columns, notes, options, scratch)
        appending.write_ledger(store, ledger + _entries(found, files, options, arrays[ID].shape[0]))
        appending.commit(store, arrays, attrs)


def _part(options: Read) -> str:
    """A name for the part of a file that is read, since one file may hold several sets of specimens."""
    return digest_of([options.sheet, options.coordinate_columns, options.array])[:8]


def _entries(
    found: Mapping[Location, Content], files: Mapping[str, Specimens], options: Read, specimens: int
) -> list[Imported]:
    used = set()
    for place in map(Location, files):
        while place not in found:  # it lies in an archive
            place = place.parent
        used.add(place)
    part, read = _part(options), (content for file, content in found.items() if file in used)
    return [Imported(content.stamp, content.digest, part, specimens) for content in read]


@contextmanager
def _scratch(store: Location) -> Iterator[Scratch]:
    """A scratch file, on the store's own disk if it has one: a compute node's /tmp is often small, or is memory."""
    folder = next(parent for parent in store.path.parents if parent.is_dir()) if store.path else None
    with store.writing(), tempfile.TemporaryFile(dir=folder) as file:
        yield Scratch(file)


def _lazy(rows: int, array: Array | pa.Array) -> Any:
    """`array` as a Dask array. Text is lazy too, since Python's strings take several times the room of Arrow's."""
    slices = Blocks.holding(slice(start, start + rows) for start in range(0, len(array), rows))
    sample = as_numpy(array[:1])
    blocks = slices.map(lambda part: as_numpy(array[part]))
    return blocks.to_dask(rows, (len(array), *sample.shape[1:]), sample.dtype)
