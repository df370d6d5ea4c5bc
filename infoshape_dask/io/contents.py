"""What input files hold, as hashes. A file whose size and version are known is not read again."""

import hashlib
import io
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.io.location import Location

T = TypeVar("T")
U = TypeVar("U")


class InputChangedError(TryAgainError):
    """An input is no longer what it was when the work began."""

    def __init__(self, place: object) -> None:
        super().__init__(f"{place} changed while it was being read; run the command again")


class Content(NamedTuple):
    """One version of a file."""

    size: int
    stamp: str  # of its place, size and version, which a listing gives
    digest: str


def digest_of(value: Any) -> str:
    """The hash of JSON values."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def at_once(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """`function` of each item, on threads: in a bucket, each is a round trip."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


def contents(files: Collection[Location], known: Mapping[str, str]) -> dict[Location, Content]:
    """The content of each file. `known` gives digests by stamp."""
    stamps = _stamps(files)
    unread = [file for file in files if stamps[file][1] not in known]
    digests = dict(zip(unread, at_once(_hashed, unread), strict=True))
    return {file: Content(*stamps[file], digests.get(file) or known[stamps[file][1]]) for file in files}


def require_unchanged(before: Mapping[Location, Content]) -> None:
    """Raise `InputChangedError` unless the files still hold what they did. Further files beside them are no change."""
    try:
        now = contents(before, {content.stamp: content.digest for content in before.values()})
    except _NoSuchFileError as error:
        raise InputChangedError(error.file) from None
    if changed := [file for file in before if now[file].digest != before[file].digest]:
        raise InputChangedError(changed[0])


class _NoSuchFileError(InfoshapeError):
    def __init__(self, file: Location) -> None:
        super().__init__(f"{file}: no such file")
        self.file = file


def _stamps(files: Iterable[Location]) -> dict[Location, tuple[int, str]]:
    versions: dict[Location, Any] = {}
    folders = defaultdict(list)
    for file in files:
        if file.path:
            versions[file] = _on_disk(file)
        else:
            folders[file.parent].append(file)
    for folder, inside in folders.items():
        listed = {}
        if len(inside) > 1:
            with suppress(InfoshapeError):  # it may be read but not listed
                listed = folder.files(deep=False)
        versions |= {file: listed.get(file.name) for file in inside}
    unlisted = [file for file, version in versions.items() if version is None]
    for file, version in zip(unlisted, at_once(Location.stat, unlisted), strict=True):
        if version is None:
            raise _NoSuchFileError(file)
        versions[file] = version
    return {file: (version[0], digest_of([file.url, *version])[:32]) for file, version in versions.items()}


def _on_disk(file: Location) -> tuple[int, ...] | None:
    assert file.path
    with file.reading(), suppress(FileNotFoundError, NotADirectoryError):
        status = file.path.stat()
        # Copying programs set the time of the last write back, which they cannot do to that of the last change.
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _hashed(file: Location) -> str:
    with file.reading(), suppress(FileNotFoundError), file.open() as stream:
        return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").hexdigest()
    raise _NoSuchFileError(file)
