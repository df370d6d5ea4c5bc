"""A place for bytes: a local path, or a key on an object store."""

import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import unquote

from infoshape_dask.errors import InfoshapeError

if TYPE_CHECKING:
    from obstore.store import ObjectStore
    from zarr.abc.store import Store

SCHEMES = ("s3", "gs", "az", "abfs", "abfss")
_PATIENCE = timedelta(seconds=60)


@cache
def _bucket(scheme: str, name: str) -> "ObjectStore":
    """Built in the process that uses it, from its environment, so that credentials never enter a graph."""
    from obstore.store import from_url

    # A store that is away for a while must not end a long job.
    backoff: Any = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=3), "base": 2}
    return from_url(
        f"{scheme}://{name}",
        retry_config={"backoff": backoff, "max_retries": 1000, "retry_timeout": _PATIENCE},
    )


class _RemoteFile(io.RawIOBase):
    """obstore's own reader is not a Python stream, and pyarrow refuses it."""

    def __init__(self, bucket: "ObjectStore", key: str) -> None:
        from obstore import open_reader

        self._file = open_reader(bucket, key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        piece = memoryview(self._file.read(len(buffer)))
        buffer[: len(piece)] = piece
        return len(piece)


def _gist(error: Exception) -> str:
    """The body of a store's refusal can repeat the request's keys, so only its code is kept."""
    code = re.search(r"<Code>(\w+)</Code>", str(error))
    return re.split(r"[<\n]", str(error))[0].strip() + (f" {code[1]}" if code else "")


class Location:
    """An absolute path or a URL. It is small and holds no connection, so tasks can carry it."""

    def __init__(self, place: "Place", fence: "tuple[Location, bytes] | None" = None) -> None:
        if isinstance(place, Location):
            fence, place = fence or place.fence, place.url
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
    def reading(self, verb: str = "read") -> Iterator[None]:
        """Surrounds every access, to name this place if the disk or the store fails."""
        try:
            yield
        except OSError as error:
            raise InfoshapeError(f"cannot {verb} {self}: {error.strerror or _gist(error)}") from None
        except Exception as error:
            if not type(error).__module__.startswith("obstore"):
                raise
            raise InfoshapeError(f"cannot {verb} {self}: {_gist(error)}") from None

    def writing(self) -> AbstractContextManager[None]:
        """As `reading`, for a write, which must first pass the fence."""
        if self.fence and self.fence[0].read() != self.fence[1]:
            raise InfoshapeError(f"{self} now belongs to another run")
        return self.reading("write")

    def read(self) -> bytes | None:
        """The content, or None if there is no such file."""
        with self.reading(), suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            if self.path:
                return self.path.read_bytes()
            bucket, key = self._remote()
            return bytes(bucket.get(key).bytes())
        return None

    def open(self) -> BinaryIO:
        """A seekable stream of the content. Raises `FileNotFoundError` if there is none."""
        if self.path:
            return self.path.open("rb")
        with self.reading(), suppress(FileNotFoundError):
            return io.BufferedReader(_RemoteFile(*self._remote()), 1 << 20)
        raise FileNotFoundError(self.url)

    def size(self) -> int:
        """The file's length in bytes; 0 if there is no such file."""
        with self.reading(), suppress(FileNotFoundError, NotADirectoryError):
            if self.path:
                return self.path.stat().st_size
            bucket, key = self._remote()
            return bucket.head(key)["size"]
        return 0

    def exists(self) -> bool:
        return self.path.exists() if self.path else bool(self.size() or self.names())

    def write(self, content: bytes | Iterable[bytes]) -> None:
        """Replace the content at once: no reader sees part of it."""
        with self.writing():
            if self.path:
                with _staged(self.path, content) as staged:
                    staged.replace(self.path)
                return
            bucket, key = self._remote()
            if isinstance(content, bytes):
                bucket.put(key, content)
                return
            # The pieces may come from tasks, which the store's own threads must not drive.
            with _staged(Path(tempfile.gettempdir(), self.name), content) as staged:
                bucket.put(key, staged)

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
        with self.reading():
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
        with self.reading():
            listed = bucket.list(key).collect()
        for item in listed:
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
def _staged(path: Path, content: bytes | Iterable[bytes]) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with staged.open("xb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        yield staged
    finally:
        staged.unlink(missing_ok=True)
