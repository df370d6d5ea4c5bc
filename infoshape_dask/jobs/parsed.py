"""What a dated job's input files were read as, kept from one night to the next in one archive of plain data."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from infoshape_dask import __version__
from infoshape_dask.cohorts.parsing import Parsed, each_file
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.contents import Content, digest_of, require_unchanged
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import CompanionError, FileOptions, NotLandmarksError
from infoshape_dask.io.location import Location
from infoshape_dask.io.scratch import Array, DiskArray, Scratch, slabs

_ERRORS = {"companion": CompanionError, "no landmarks": NotLandmarksError, "fault": InfoshapeError}


@dataclass(frozen=True)
class Archive:
    """The readings at `location`, for files that have these `contents`."""

    location: Location
    contents: Mapping[Location, Content]

    def parse(
        self, files: list[Location], options: FileOptions, scratch: Scratch
    ) -> Iterator[tuple[Location, Parsed]]:
        """As `each_file`, but only new and changed files are read. The archive then holds just `files`."""
        told = options.model_dump(mode="json", include=set(FileOptions.model_fields))
        keys = {
            file: digest_of([self.contents[file].digest, file.url, told, __version__])[:32] for file in files
        }
        found, stored = self._read(keys, scratch)
        unread = [file for file in files if file not in found]
        for file, parsed in each_file(unread, options, scratch) if unread else ():
            if isinstance(parsed, Specimens):
                parsed.coordinates = scratch.keep(parsed.coordinates)
            found[file] = parsed
        if unread or stored > len(files):
            require_unchanged({file: self.contents[file] for file in unread})
            # A file that could not be read is tried again, since the cause need not be its content.
            self._write(
                {keys[file]: found[file] for file in files if type(found[file]) is not InfoshapeError}
            )
        return ((file, found[file]) for file in files)

    def _read(self, keys: Mapping[Location, str], scratch: Scratch) -> tuple[dict[Location, Parsed], int]:
        """The stored readings of these files that pass their checksums, and the number of all that are stored."""
        found: dict[Location, Parsed] = {}
        with ExitStack() as stack, self.location.reading(), suppress(FileNotFoundError, zipfile.BadZipFile):
            stream = stack.enter_context(self.location.open())
            if not self.location.path:  # one transfer, not a request for each member
                remote, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(remote, stream, 8 << 20)
            with zipfile.ZipFile(stream) as archive:
                for file, key in keys.items():
                    with (
                        suppress(KeyError, TypeError, ValueError, zipfile.BadZipFile),
                        archive.open(key) as member,
                    ):
                        parsed = _restored(member, scratch)
                        member.read()  # the checksum is tested at the end
                        found[file] = parsed
                return found, len(archive.infolist())
        return found, 0

    def _write(self, readings: Mapping[str, Parsed]) -> None:
        with self.location.writing(), tempfile.TemporaryFile() as file:
            with zipfile.ZipFile(file, "w") as archive:
                for key, parsed in readings.items():
                    with archive.open(key, "w", force_zip64=True) as member:
                        _store(parsed, member)
            file.seek(0)
            self.location.write(iter(partial(file.read, 8 << 20), b""))


def _store(parsed: Parsed, member: IO[bytes]) -> None:
    """A line of JSON, and then the bytes of the coordinates."""
    if isinstance(parsed, InfoshapeError):
        kind = next(name for name, kind in _ERRORS.items() if isinstance(parsed, kind))
        _write_line({"error": kind, "text": str(parsed)}, member)
        return
    if isinstance(parsed, dict):
        _write_line({"members": list(parsed)}, member)
        for inner in parsed.values():
            _store(inner, member)
        return
    values = {field.name: getattr(parsed, field.name) for field in fields(parsed)}
    coordinates = values.pop("coordinates")
    _write_line({"shape": coordinates.shape, "type": coordinates.dtype.str, "values": values}, member)
    for rows in slabs(coordinates.shape):
        member.write(coordinates[rows].tobytes())


def _write_line(header: dict[str, Any], member: IO[bytes]) -> None:
    member.write(json.dumps(header, default=_plain).encode() + b"\n")


def _restored(member: IO[bytes], scratch: Scratch) -> Any:
    header = json.loads(member.readline(), object_hook=_typed)
    if "members" in header:
        return {name: _restored(member, scratch) for name in header["members"]}
    if "error" in header:
        return _ERRORS[header["error"]](header["text"])
    shape, dtype = tuple(header["shape"]), np.dtype(header["type"])
    pieces: list[Array] = [np.empty((0, *shape[1:]), dtype)]
    for rows in slabs(shape):
        piece = np.empty((rows.stop - rows.start, *shape[1:]), dtype)
        piece[:] = np.frombuffer(member.read(piece.nbytes), dtype).reshape(piece.shape)
        pieces.append(scratch.keep(piece))
    return Specimens(scratch.stack(pieces), **header["values"])


def _plain(value: Any) -> Any:
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return {"\0text": value.to_pylist()}
    if isinstance(value, np.ndarray | DiskArray):
        return {"\0numbers": value[:].tolist(), "dtype": value.dtype.str}
    return value.item() if isinstance(value, np.generic) else list(value)


def _typed(value: dict[str, Any]) -> Any:
    if "\0text" in value:
        return pa.array(value["\0text"], pa.string())
    return np.array(value["\0numbers"], value["dtype"]) if "\0numbers" in value else value
