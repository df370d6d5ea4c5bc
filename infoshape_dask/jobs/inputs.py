"""The cohorts that a job reads."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Size
from infoshape_dask.cohorts.importing import streamed
from infoshape_dask.cohorts.parsing import Parser, each_file
from infoshape_dask.cohorts.reading import Read, read_cohort, with_metadata
from infoshape_dask.cohorts.selection import select
from infoshape_dask.engine.saving import write_group
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.contents import at_once, digest_of
from infoshape_dask.io.formats import IMAGES
from infoshape_dask.io.latest import followed
from infoshape_dask.io.listing import listed_files
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import is_whole, load
from infoshape_dask.jobs.identity import Identity
from infoshape_dask.jobs.parsed import Archive
from infoshape_dask.jobs.sources import Files, Store, cohort_in, store_at
from infoshape_dask.jobs.spec import Simulated

_IN_MEMORY_BYTES = 64 << 20  # of landmark files; more are streamed into Zarr first
_MASK_GROWTH = 16  # a mask's outlines take many times its bytes


def opened(paths: Sequence[str], options: Read, room: Location) -> xr.Dataset:
    """What `paths` hold now, outside a job. Large files are imported into the empty folder `room`."""
    if len(paths) == 1 and (store := store_at(followed(Location(paths[0])).url)):
        return with_metadata(load(cohort_in(store), array=options.array), options)
    listed = listed_files(paths)
    if _are_large(zip(listed, at_once(Location.size, listed), strict=True)):
        return _imported(listed, options, room)
    return read_cohort(listed, options)


def _are_large(sizes: Iterable[tuple[Location, int]]) -> bool:
    weights = (size * (_MASK_GROWTH if file.name.lower().endswith(IMAGES) else 1) for file, size in sizes)
    return sum(weights) > _IN_MEMORY_BYTES


def _imported(
    listed: dict[Location, bool],
    options: Read,
    store: Location,
    parse: Parser = each_file,
    check: Callable[[], None] = lambda: None,
) -> xr.Dataset:
    """Unless an earlier attempt has done so."""
    if not is_whole(store):
        with streamed(listed, store, options, parse) as (cohort, _):
            check()
            write_group(cohort, store)
    return load(store)


class Inputs:
    """A job's cohort as read and selected, and any further cohorts that its analyses name.

    Large files are imported under `imports`. What the input's files were read as is kept in `memory`, if given.
    """

    def __init__(self, identity: Identity, imports: Location, memory: Location | None = None) -> None:
        self.job, self._sources, self._imports, self._memory = identity.job, identity.sources, imports, memory
        self._watched = dict(identity.sources)
        self.other = cache(self._other)  # the plan counts it, and then an analysis uses it

    @cached_property
    def open_quickly(self) -> bool:
        """Whether the job's cohorts need no workers: to import large files, or to select among many specimens."""
        given = () if isinstance(self.job.input, Simulated) else self.job.input
        if any(map(self._is_large, [given, *([path] for path in self._sources.keys() - set(given))])):
            return False
        return not self.job.select or self._whole.sizes["specimen"] <= schema.INDEXED_SPECIMENS

    @cached_property
    def cohort(self) -> xr.Dataset:
        return select(self._whole, self.job.select, self.job.drop_landmarks)

    @cached_property
    def _whole(self) -> xr.Dataset:
        job = self.job
        if isinstance(job.input, Simulated):
            cohort = with_metadata(job.input.simulate.cohort(), job.read)
        else:
            cohort = self._read(job.input, job.read, self._memory)
        return job.applied(cohort)

    def size(self, cohort: xr.Dataset | None = None) -> Size:
        """The extent of the job's cohort, or of one that an analysis has made of it."""
        cohort = self.cohort if cohort is None else cohort
        sizes = cohort.sizes
        return Size(
            sizes["specimen"],
            sizes["landmark"],
            sizes["axis"],
            lambda path: self.other(path).sizes["specimen"],
            schema.COVARIANCE.name in cohort,
        )

    def require_unchanged(self) -> None:
        """Raise `InputChangedError` if a source that may still be read is not what the job started with."""
        for source in self._watched.values():
            source.require_unchanged()

    def _other(self, path: str) -> xr.Dataset:
        """Read like the input, but whole: `select`, `metadata` and `id_pattern` speak of the input's specimens."""
        cohort = self._read([path], self.job.read.model_copy(update={"metadata": None, "id_pattern": None}))
        dropped_already = cohort.sizes["landmark"] == self.cohort.sizes["landmark"]
        return cohort if dropped_already else select(cohort, None, self.job.drop_landmarks)

    def _files(self, paths: Sequence[str | None]) -> dict[str, Files]:
        return {path: source for path in paths if path and isinstance(source := self._sources[path], Files)}

    def _is_large(self, paths: Sequence[str]) -> bool:
        found = (files.contents.items() for files in self._files(paths).values())
        return _are_large((file, content.size) for items in found for file, content in items)

    def _read(self, paths: Sequence[str], options: Read, memory: Location | None = None) -> xr.Dataset:
        files = self._files(paths).values()
        listed = {file: optional for each in files for file, optional in each.listed.items()}
        contents = {file: content for each in files for file, content in each.contents.items()}
        parse = Archive(memory / "parsed.zip", contents).parse if memory else each_file

        def check() -> None:
            """Files are read just once, so they may change afterwards."""
            for path, source in self._files([*paths, options.metadata]).items():
                source.require_unchanged()
                self._watched.pop(path, None)

        if stores := [source for path in paths if isinstance(source := self._sources[path], Store)]:
            if len(paths) > 1:
                raise InfoshapeError(f"{stores[0].place} is a Zarr store, and must be the only input")
            cohort = with_metadata(stores[0].open(options.array), options)
        elif self._is_large(paths):
            cohort = _imported(listed, options, self._imports / digest_of(list(paths))[:16], parse, check)
        else:
            cohort = read_cohort(listed, options, parse)
        check()
        return schema.require_cohort(cohort, paths[0])


def describe(cohort: xr.Dataset) -> list[str]:
    """A cohort's extent, and what was noted about it."""
    counts = (schema.counted(cohort.sizes[dim], dim) for dim in ("specimen", "landmark"))
    return [f"{' of '.join(counts)} in {cohort.sizes['axis']}-D.", *cohort.attrs.get("notes", [])]
