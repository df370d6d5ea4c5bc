"""An input file as bytes, as text, or as pieces of text, and the options that say how to read it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Any, Literal

from charset_normalizer import from_bytes

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location
from infoshape_dask.io.scratch import Scratch
from infoshape_dask.options import Options

PIECE_BYTES = 4 << 20
# The most that is held at once: a file of a format that cannot be read in pieces, or one record.
MAX_BYTES = 1 << 30
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PARQUET, XLSX, XLS, NPY = _BINARY = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x93NUMPY"

Runner = Callable[[Iterable[Callable[[], Any]]], Iterable[Any]]


class NotLandmarksError(InfoshapeError):
    """A file that holds something else altogether. In a folder of landmark files, it is passed over."""


class FileOptions(Options):
    """What a file may leave unsaid."""

    dim: Literal[2, 3] | None = None
    """The number of coordinates of a landmark, for a file that does not say."""
    curve_points: bool = False
    """Append the points of curves and outlines to the fixed landmarks."""
    id_column: str | None = None
    """The column that holds the specimen ids. For TPS: ID or IMAGE."""
    landmark_column: str | None = None
    """The column of a long table that names the landmarks."""
    coordinate_columns: tuple[str, ...] = ()
    """The columns that hold the coordinates, in order: names, numbers from 1, or ranges as FIRST:LAST."""
    sheet: str | None = None
    """The name of the Excel sheet to read, where several hold data."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where numbers such as 1,234 could be read either way."""
    encoding: str | None = None
    """The text encoding, such as cp1251, if it is not UTF-8, UTF-16 or Windows Western."""
    missing_code: float | None = None
    """A number that stands for a missing landmark, besides 9999, -9999 and -999."""


@dataclass(frozen=True)
class Piece:
    """Whole records of a text file."""

    text: str
    line: int  # the number of its first line


@dataclass(frozen=True)
class Origin:
    """A file's name and options: all that a task needs to parse a piece of it."""

    name: str
    options: FileOptions

    def fault(self, cause: str, line: int | None = None) -> InfoshapeError:
        """An error that names this file, and the line if it is known."""
        return InfoshapeError(f"{self.name}{f', line {line}' if line else ''}: {cause}")

    def foreign(self, cause: str) -> NotLandmarksError:
        """An error for a file that holds no landmarks at all."""
        return NotLandmarksError(f"{self.name}: {cause}")


def in_turn(calls: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """Run calls here, one after another."""
    return (call() for call in calls)


@dataclass
class InputFile:
    """A file being read, with the means to parse its pieces in parallel and to keep what they hold."""

    location: Location
    options: FileOptions
    run: Runner = in_turn
    scratch: Scratch = field(default_factory=Scratch)

    def __post_init__(self) -> None:
        self.origin = Origin(str(self.location), self.options)
        self.fault = self.origin.fault
        self.suffix = PurePosixPath(self.origin.name).suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file, for reading and seeking."""
        try:
            stream = self.location.open()
        except FileNotFoundError:
            raise self.fault("no such file") from None
        except OSError as error:
            raise self.fault(f"cannot be read ({error.strerror or error})") from None
        with closing(stream):
            yield stream

    @cached_property
    def head(self) -> bytes:
        """The first bytes."""
        with self.open() as stream:
            return bytes(stream.read(PIECE_BYTES))

    @cached_property
    def start(self) -> str:
        """The first lines, or all of a small file; nothing of a binary one."""
        return "" if self.head.startswith(_BINARY) else next(self._texts(), "")

    def content(self) -> bytes:
        """All the bytes."""
        if len(self.head) < PIECE_BYTES:
            return self.head
        with self.open() as stream:
            self.require_small(stream.seek(0, 2))
            stream.seek(0)
            return bytes(stream.read())

    def text(self) -> str:
        """All the text, with every kind of line end as a newline."""
        return self.start if len(self.head) < PIECE_BYTES else self._decode(self.content())

    def pieces(self, cut: Callable[[str], int]) -> Iterator[Piece]:
        """The text in pieces. `cut` gives the place after the last record that is surely whole."""
        if len(self.head) < PIECE_BYTES:
            yield Piece(self.start, 1)
            return
        rest, line = "", 1
        for text in self._texts():
            rest += text
            self.require_small(len(rest))
            if end := cut(rest):
                yield Piece(rest[:end], line)
                rest, line = rest[end:], line + rest.count("\n", 0, end)
        yield Piece(rest, line)

    def require_small(self, size: int) -> None:
        """Refuse to hold more than `MAX_BYTES` at once."""
        if size > MAX_BYTES:
            raise self.fault(
                f"would need over {MAX_BYTES >> 20:,} MB at once; only TPS, CSV, Parquet and .npy files "
                "can be larger"
            )

    def _texts(self) -> Iterator[str]:
        # UTF-16 has zero bytes, and cannot be cut at any byte that looks like a line end.
        if len(self.head) < PIECE_BYTES or b"\0" in self.head:
            yield self._decode(self.content())
            return
        with self.open() as stream:
            rest = b""
            while more := stream.read(PIECE_BYTES):
                rest += bytes(more)
                self.require_small(len(rest))
                if end := (rest.rfind(b"\n") + 1) or (rest.rfind(b"\r", 0, -1) + 1):
                    yield self._decode(rest[:end])
                    rest = rest[end:]
            yield self._decode(rest)

    def _decode(self, raw: bytes) -> str:
        encodings = [self.options.encoding] if self.options.encoding else ENCODINGS
        # Columns of numbers look like noise to the detector, so no text is rejected for that.
        match = from_bytes(raw, cp_isolation=encodings, threshold=float("inf")).best()
        if match is None:
            raise self.fault(f"is not text in {' or '.join(encodings)}; if it is text, give its `encoding`")
        text = str(match)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def line_at(text: str, found: re.Match[str]) -> int:
    """The number of the line on which a match begins."""
    return text.count("\n", 0, found.start()) + 1
