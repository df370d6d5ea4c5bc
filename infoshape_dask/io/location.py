"""A place for bytes: a local path, or a key on an object store."""

import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote

from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.io import buckets, disk

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ObjectStore
    from zarr.abc.store import Store

Stamp = tuple[int, str]  # a file's size, and its ETag or time

SCHEMES = ("s3", "gs", "az", "abfs", "abfss")
_CLOSE_IT = ". If it is open in another program, such as Excel, close it and run again"
_WRITER = "infoshapewriter"  # an object's metadata: which call created it


class Location:
    """An absolute path or a URL. It is small and holds no connection, so tasks can carry it.

    Its `url` has forward slashes on every system.
    """

    def __init__(self, place: "Place", fence: "tuple[Location, bytes] | None" = None) -> None:
        if isinstance(place, Location):
            fence, place = fence or place.fence, place.url
        text = os.fspath(place)
        scheme, remote, rest = text.partition("://")
        if not remote or scheme == "file":
            text = disk.absolute(re.sub("^/(?=[A-Za-z]:)", "", unquote(rest)) if remote else text)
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
        return Location(f"{self.url.rstrip('/')}/{name}", self.fence)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0] or "/", self.fence)

    @property
    def resolved(self) -> "Location":
        """This place with its links followed and, on Windows, in its true case."""
        return Location(self.path.resolve()) if self.path else self

    def is_within(self, folder: "Location") -> bool:
        """Whether this is `folder` or lies below it, once links are followed."""
        return f"{self.resolved}/".startswith(f"{folder.resolved.url.rstrip('/')}/")

    @property
    def path(self) -> Path | None:
        """The local path, or None on an object store."""
        return None if "://" in self.url else Path(f"{self.url}/")

    def _remote(self) -> "tuple[ObjectStore, str]":
        scheme, _, rest = self.url.partition("://")
        bucket, _, key = rest.partition("/")
        return buckets.connect(scheme, bucket), key

    def fenced(self, marker: "Location", token: bytes) -> "Location":
        """This location, writable (with all below it) only while `marker` holds `token`."""
        return Location(self.url, (marker, token))

    @contextmanager
    def reading(self, verb: str = "read") -> Iterator[None]:
        """Surrounds every access, to name this place if the disk or the store fails."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) and error.strerror:
                cause, passing = error.strerror + _CLOSE_IT * disk.is_in_use(error), disk.may_pass(error)
            elif isinstance(error, OSError) or type(error).__module__.startswith("obstore"):
                cause, passing = buckets.gist(error), buckets.may_pass(error)
            else:
                raise
            raise (TryAgainError if passing else InfoshapeError)(f"cannot {verb} {self}: {cause}") from None

    def writing(self) -> AbstractContextManager[None]:
        """As `reading`, for a write, which must first pass the fence."""
        if self.fence and self.fence[0].read() != self.fence[1]:
            raise TryAgainError(f"{self} now belongs to another run")
        return self.reading("write")

    @contextmanager
    def _unless_absent(self) -> Iterator[None]:
        """Ends quietly if there is no such file. S3 tells that to those who may not list by denying access."""
        with self.reading():
            try:
                yield
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                pass
            except Exception as error:
                if not _is_denial(error) or self._may_list():
                    raise

    def _may_list(self) -> bool:
        bucket, key = self._remote()
        try:
            bucket.list_with_delimiter(key)
        except Exception as error:
            return "<Code>AccessDenied</Code>" not in str(error)  # wrong keys get other codes
        return True

    def read(self) -> bytes | None:
        """The content, or None if there is no such file."""
        with self._unless_absent():
            if path := self.path:
                # Windows would deny access to a folder.
                return disk.patiently(
                    lambda: None if os.name == "nt" and path.is_dir() else path.read_bytes()
                )
            bucket, key = self._remote()
            return bytes(bucket.get(key).bytes())
        return None

    def open(self) -> BinaryIO:
        """A seekable stream of the content. Raises `FileNotFoundError` if there is none."""
        if self.path:
            return self.path.open("rb")
        with self.reading(), suppress(FileNotFoundError):
            return io.BufferedReader(buckets.RemoteFile(*self._remote()), 1 << 20)
        raise FileNotFoundError(self.url)

    def stat(self) -> Stamp | None:
        """The file's stamp, or None if there is no such file."""
        with self._unless_absent():
            if self.path:
                return _of_file(self.path)
            bucket, key = self._remote()
            return _of_object(bucket.head(key))
        return None

    def size(self) -> int:
        """The file's length in bytes; 0 if there is no such file."""
        return (self.stat() or (0,))[0]

    def exists(self) -> bool:
        return self.path.exists() if self.path else bool(self.size() or self.names())

    def write(self, content: bytes | Iterable[bytes]) -> None:
        """Replace the content at once: no reader sees part of it."""
        with self.writing():
            if self.path:
                disk.replace(self.path, content)
                return
            bucket, key = self._remote()
            if isinstance(content, bytes):
                bucket.put(key, content)
                return
            # The pieces may come from tasks, which the store's own threads must not drive.
            with disk.staged(Path(tempfile.gettempdir(), self.name), content) as staged:
                bucket.put(key, staged)

    def create(self, content: bytes) -> bool:
        """Write only if absent. Of several racing callers, exactly one gets True.

        On a disk without hard links the file is empty at first, and stays so if its writer is killed just then.
        """
        with self.writing():
            if self.path:
                return disk.create(self.path, content)
            from obstore.exceptions import AlreadyExistsError

            (bucket, key), writer = self._remote(), uuid.uuid4().hex
            with suppress(AlreadyExistsError):
                bucket.put(key, content, mode="create", attributes={_WRITER: writer})
                return True
            # A put can succeed and yet answer with an error, and is then refused when it is repeated.
            with suppress(FileNotFoundError):
                return bucket.get(key, options={"head": True}).attributes.get(_WRITER) == writer
            return False

    def names(self) -> list[str]:
        """The files and folders directly inside, sorted."""
        if self.path:
            return sorted(item.name for item in self.path.iterdir()) if self.path.is_dir() else []
        bucket, key = self._remote()
        with self.reading("list"):
            listing = bucket.list_with_delimiter(key)
        keys = [*listing["common_prefixes"], *(item["path"] for item in listing["objects"])]
        # A folder that was made in a console is an empty object, which is listed under the folder's own key.
        return sorted({item.rpartition("/")[2] for item in keys if item != key})

    def files(self, deep: bool = True) -> dict[str, Stamp]:
        """Every file below, or if not `deep` directly inside, by relative name."""
        if self.path is None:  # an empty object may be a folder
            return {name: stamp for name, stamp in self._objects(deep).items() if stamp[0]}
        return dict(_files_in(self.url, "", deep))

    def _objects(self, deep: bool = True) -> dict[str, Stamp]:
        bucket, key = self._remote()
        with self.reading("list"):
            listed = bucket.list(key).collect() if deep else bucket.list_with_delimiter(key)["objects"]
        return {item["path"].removeprefix(key).lstrip("/"): _of_object(item) for item in listed}

    def occupied(self) -> bool:
        """Whether writing a store here could overwrite something."""
        return bool(self.names()) or bool(self.path and self.path.is_file())

    def delete(self) -> None:
        """Remove this file, or this folder with all below it."""
        with self.writing(), suppress(FileNotFoundError):
            if self.path is None:
                bucket, key = self._remote()
                bucket.delete([f"{key}/{name}" for name in self._objects() if name] or key)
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


def _is_denial(error: Exception) -> bool:
    return type(error).__name__ == "PermissionDeniedError"


def _files_in(folder: str, prefix: str, deep: bool) -> Iterator[tuple[str, Stamp]]:
    """The files in a local folder. pathlib would take most of the time, as a large job lists its chunks."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if not entry.is_dir():
            with suppress(FileNotFoundError):  # a writer has just renamed it
                yield prefix + entry.name, _of_file(entry)
        elif deep and not entry.is_symlink():
            yield from _files_in(entry.path, f"{prefix}{entry.name}/", deep)


def _of_file(path: Path | os.DirEntry[str]) -> Stamp:
    status = path.stat()
    return status.st_size, str(status.st_mtime_ns)


def _of_object(item: "ObjectMeta") -> Stamp:
    return item["size"], item["e_tag"] or str(item["last_modified"])
