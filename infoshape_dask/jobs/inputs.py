"""The cohorts that a job reads."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Size
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.cohorts.reading import Read, read_cohort, with_metadata
from infoshape_dask.cohorts.selection import select
from infoshape_dask.io.folder import COHORT, RESULT
from infoshape_dask.io.listing import input_files, is_store
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import is_whole, load
from infoshape_dask.jobs.spec import Job, Simulated

_IN_MEMORY_BYTES = 64 << 20  # of landmark files; more are streamed into Zarr first


def stored(paths: Sequence[str]) -> Location | None:
    """The Zarr store that `paths` name, if they do. A job's output folder stands for its aligned cohort."""
    if len(paths) > 1:
        return None
    place = Location(paths[0])
    if is_store(place / RESULT):
        return place / RESULT / COHORT
    return place if is_store(place) or place.name.endswith(".zarr") else None


def is_large(paths: Sequence[str]) -> bool:
    """Whether `paths` are landmark files that are too large to read into memory."""
    if stored(paths):
        return False
    with ThreadPoolExecutor(16) as pool:  # in a bucket, each size is a round trip
        return sum(pool.map(Location.size, input_files(paths))) > _IN_MEMORY_BYTES


def opened(paths: Sequence[str], options: Read, imports: Location) -> xr.Dataset:
    """What `paths` hold. Large files are imported under `imports`, unless an earlier attempt has done so."""
    if store := stored(paths):
        return with_metadata(load(store), options)
    if not is_large(paths):
        return read_cohort(paths, options)
    store = imports / hashlib.sha256(repr(list(paths)).encode()).hexdigest()[:16]
    if is_whole(store):
        return load(store)
    store.delete()
    return import_landmarks(paths, store, options)


class Inputs:
    """A job's cohort as read and selected, and any further cohorts that its analyses name."""

    def __init__(self, job: Job, imports: Location) -> None:
        self.job, self.imports = job, imports
        self.other = cache(self._other)  # the plan counts it, and then an analysis uses it

    @cached_property
    def needs_import(self) -> bool:
        """Whether reading may have to write under `imports`."""
        job = self.job
        given = () if isinstance(job.input, Simulated) else job.input
        groups = [given, *([source] for source in job.sources() if source not in given)]
        return any(is_large(paths) for paths in groups if paths)

    @cached_property
    def cohort(self) -> xr.Dataset:
        job = self.job
        if isinstance(job.input, Simulated):
            cohort = with_metadata(job.input.simulate.cohort(), job.read)
        else:
            cohort = schema.require_cohort(opened(job.input, job.read, self.imports), job.input[0])
        return select(cohort, job.select, job.drop_landmarks)

    def size(self, cohort: xr.Dataset | None = None) -> Size:
        """The extent of the job's cohort, or of one that an analysis has made of it."""
        sizes = (self.cohort if cohort is None else cohort).sizes
        return Size(
            sizes["specimen"],
            sizes["landmark"],
            sizes["axis"],
            lambda path: self.other(path).sizes["specimen"],
        )

    def _other(self, path: str) -> xr.Dataset:
        """Read like the input, but whole: `select`, `metadata` and `id_pattern` speak of the input's specimens."""
        options = self.job.read.model_copy(update={"metadata": None, "id_pattern": None})
        cohort = schema.require_cohort(opened([path], options, self.imports), path)
        dropped_already = cohort.sizes["landmark"] == self.cohort.sizes["landmark"]
        return cohort if dropped_already else select(cohort, None, self.job.drop_landmarks)


def describe(cohort: xr.Dataset) -> list[str]:
    """A cohort's extent, and what was noted about it."""
    counts = (schema.counted(cohort.sizes[dim], dim) for dim in ("specimen", "landmark"))
    return [f"{' of '.join(counts)} in {cohort.sizes['axis']}-D.", *cohort.attrs.get("notes", [])]
