"""What a job reads, pinned when it starts: later reads get the same data, or the job finds out that they did not."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.io.chunks import ChunkedArray, DamagedStoreError
from infoshape_dask.io.contents import Content, InputChangedError, contents, digest_of, require_unchanged
from infoshape_dask.io.folder import COHORT, RESULT
from infoshape_dask.io.listing import STORE_FILES, is_pattern, listed_files, names_inside
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import Document, arrays_of, is_whole, load, load_snapshot, snapshot

# What file managers, editors and killed writers leave. Version 2 of Zarr has hidden files of its own.
_STRAY = re.compile(r"(^|/)(\.(?!z(array|attrs|group)$)|thumbs\.db$|desktop\.ini$)|\.partial$", re.IGNORECASE)


@dataclass(frozen=True)
class Files:
    """The files behind a path, folder or pattern."""

    listed: dict[Location, bool]
    contents: dict[Location, Content]

    @classmethod
    def of(cls, path: str, known: Mapping[str, str]) -> Self:
        listed = listed_files(path)
        return cls(listed, contents(listed, known))

    @property
    def fingerprint(self) -> str:
        return digest_of([(file.name, content.digest) for file, content in self.contents.items()])

    def require_unchanged(self) -> None:
        require_unchanged(self.contents)


@dataclass(frozen=True)
class Store:
    """A Zarr store, or a job's results. It is too large to read, so it is known by its chunks' sizes and versions."""

    place: Location
    state: Document | None  # of a cohort that may grow
    fingerprint: str

    @classmethod
    def of(cls, place: Location, state: Document | None = None) -> Self:
        """As it is now; or, given the `state` that it once had, as far as that reaches."""
        state = state or _growing(place)
        return cls(place, state, _of_rows(place, state) if state else of_listing(place))

    def require_unchanged(self) -> None:
        """Raise `InputChangedError` unless the store holds what it did. An append is no change."""
        try:
            same = Store.of(self.place, self.state).fingerprint == self.fingerprint
        except DamagedStoreError:
            same = False
        if not same:
            raise InputChangedError(self.place)

    def open(self, array: str | None) -> xr.Dataset:
        if self.state:
            return load_snapshot(self.place, self.state)
        return load(cohort_in(self.place), array=array)


def pinned(path: str, known: Mapping[str, str], state: Document | None = None) -> Files | Store:
    """The source at `path`. `known` gives the digests of files by their stamps."""
    store = store_at(path)
    return Store.of(store, state) if store else Files.of(path, known)


def store_at(path: str) -> Location | None:
    """The Zarr store that `path` is, or holds as a job's output folder. Telling takes only a listing."""
    place = Location(path)
    names = [] if is_pattern(place) else names_inside(place) or []
    if RESULT in names and is_whole(place / RESULT):
        return place / RESULT
    return place if set(STORE_FILES) & set(names) or place.name.endswith(".zarr") else None


def cohort_in(store: Location) -> Location:
    """The cohort that `store` stands for: itself, or the aligned one among a job's results."""
    return store / COHORT if store.name == RESULT and is_whole(store / COHORT) else store


def of_listing(place: Location) -> str:
    """The fingerprint of a store that is written once."""
    return digest_of(sorted(item for item in place.files().items() if not _STRAY.search(item[0])))


def _growing(place: Location) -> Document | None:
    try:
        state = snapshot(place)
    except TryAgainError:
        raise
    except InfoshapeError:  # not one dataset, or damaged: whoever opens it will say
        return None
    return state if state and state.get("kind") == "cohort" and not state.get("aligned") else None


def _of_rows(place: Location, state: Document) -> str:
    """The fingerprint of the rows in `state`. An append writes each last chunk again, so that counts by its values."""
    files = place.files()
    known: list[object] = [state]
    for name, array in arrays_of(place, state).items():
        chunks = list(np.ndindex(array.grid))
        versions = [files.get(f"{name}/{array.key(index)}") for index in chunks[:-1]]
        known += [versions, [_of_chunk(array, index) for index in chunks[-1:]]]
    return digest_of(known)


def _of_chunk(array: ChunkedArray, index: tuple[int, ...]) -> str:
    values = array.read(index)
    if values.dtype.kind == "O":
        return digest_of(values.tolist())
    return hashlib.sha256(values.tobytes()).hexdigest()
