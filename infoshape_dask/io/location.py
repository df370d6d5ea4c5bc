"""A place for bytes: a local path, or a key on an object store."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast
from urllib.parse import unquote

from infoshape_dask.errors import InfoshapeError

if TYPE_CHECKING:
    from obstore.store import ObjectStore
    from zarr.abc.store import Store

SCHEMES = ("s3", "gs", "az", "abfs", "abfss")


@cache
def _bucket(scheme: str, name: str) -> "ObjectStore":
    """Built in the process that uses it, from its environment, so that credentials never enter a graph."""
    from obstore.store import from_url

    return from_url(f"{scheme}://{name}")


class Location:
    """An absolute path or a URL. It is small and holds no connection, so tasks can carry it."""

    def __init__(self, place: "Place", fence: "tuple[Location, bytes] | None" = None) -> None:
        if isinstance(place, Location):
            place, fence = place.url, fence or place.fence
        text = os.fspath(place)
        scheme, remote, rest = text.partition("://")
        if not remote or scheme == "file":
            text = os.path.abspath(Path(unquote(rest) if remote else text).expanduser())  # noqa: PTH100
        elif scheme not in SCHEMES:
            raise InfoshapeError(f"a URL must start with one of: {', '.join(f'{s}://' for s in SCHEMES)}")
        self.url: str = text.rstrip("/") or "/"
        self.fence: tuple[Location, bytes] | None = fence

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.url == other.url

    def __hash__(self) -> int:
        return hash(self.url)

    def __repr__(self) -> str:
        return f"Location({self.url!r})"

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}", self.fence)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def path(self) -> Path | None:
        """The local path, or None on an object store."""
        return None if "://" in self.url else Path(self.url)

    def _remote(self) -> "tuple[ObjectStore, str]":
        scheme, _, rest = self.url.partition("://")
        bucket, _, key = rest.partition("/")
        return _bucket(scheme, bucket), key

    def fenced(self, marker: "Location", token: bytes) -> "Location":
        """This location, writable (with all below it) only while `marker` holds `token`."""
        return Location(self.url, (marker, token))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Surrounds every write: checks the fence, and names this place if the write fails."""
        if self.fence and self.fence[0].read() != self.fence[1]:
            raise InfoshapeError(f"{self} now belongs to another run")
        try:
            yield
        except OSError as error:
            raise InfoshapeError(f"cannot write {self}: {error.strerror or error}") from error

    def read(self) -> bytes | None:
        """The content, or None if there is no such file."""
        try:
            if self.path:
                return self.path.read_bytes()
            bucket, key = self._remote()
            return bytes(bucket.get(key).bytes())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        except OSError as error:
            raise InfoshapeError(f"cannot read {self}: {error.strerror or error}") from error

    def open(self) -> BinaryIO:
        """A seekable stream of the content. Raises `FileNotFoundError` if there is none."""
        if self.path:
            return self.path.open("rb")
        from obstore import open_reader

        return cast("BinaryIO", open_reader(*self._remote()))

    def write(self, content: bytes) -> None:
        """Replace the content at once: no reader sees part of it."""
        with self.writing():
            if self.path:
                with _staged(self.path, content) as staged:
                    staged.replace(self.path)
            else:
                bucket, key = self._remote()
                bucket.put(key, content)

    def create(self, content: bytes) -> bool:
        """Write only if absent. Of several racing callers, exactly one gets True."""
        with self.writing():
            if self.path:
                with _staged(self.path, content) as staged, suppress(FileExistsError):
                    self.path.hardlink_to(staged)
                    return True
                return False
            from obstore.exceptions import AlreadyExistsError

            bucket, key = self._remote()
            with suppress(AlreadyExistsError):
                bucket.put(key, content, mode="create")
                return True
            return False

    def names(self) -> list[str]:
        """The files and folders directly inside, sorted."""
        if self.path:
            return sorted(item.name for item in self.path.iterdir()) if self.path.is_dir() else []
        bucket, key = self._remote()
        listing = bucket.list_with_delimiter(key)
        keys = [*listing["common_prefixes"], *(item["path"] for item in listing["objects"])]
        return sorted(item.rpartition("/")[2] for item in keys)

    def files(self) -> dict[str, tuple[int, str]]:
        """Every file below, by relative name, with its size and its ETag or time."""
        found = {}
        if self.path:
            for folder, _, names in os.walk(self.path):
                prefix = Path(folder).relative_to(self.path)
                for name in names:
                    with suppress(FileNotFoundError):  # a writer has just renamed it
                        status = Path(folder, name).stat()
                        found[(prefix / name).as_posix()] = (status.st_size, str(status.st_mtime_ns))
            return found
        bucket, key = self._remote()
        for item in bucket.list(key).collect():
            version = item["e_tag"] or str(item["last_modified"])
            found[item["path"].removeprefix(key).lstrip("/")] = (item["size"], version)
        return found

    def occupied(self) -> bool:
        """Whether writing a store here could overwrite something."""
        return bool(self.names()) or bool(self.path and self.path.is_file())

    def delete(self) -> None:
        """Remove this file, or this folder with all below it."""
        with self.writing(), suppress(FileNotFoundError):
            if self.path is None:
                bucket, key = self._remote()
                bucket.delete([f"{key}/{name}" for name in self.files()] or key)
            elif self.path.is_dir() and not self.path.is_symlink():
                shutil.rmtree(self.path)
            else:
                self.path.unlink()

    def zarr_store(self) -> "tuple[Store, str]":
        """A Zarr store, and this location's path in it."""
        from zarr.storage import LocalStore, ObjectStore

        if self.path:
            return LocalStore(self.path), ""
        bucket, key = self._remote()
        return ObjectStore(bucket), key


Place = str | os.PathLike[str] | Location


@contextmanager
def _staged(path: Path, content: bytes) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        staged.write_bytes(content)
        yield staged
    finally:
        staged.unlink(missing_ok=True)
