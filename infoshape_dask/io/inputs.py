"""An input file as bytes, as text, or as pieces of text, and the options that say how to read it."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Annotated, Any, Literal

import numpy as np
from charset_normalizer import from_bytes
from pydantic import Field, model_validator

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import packing, unread
from infoshape_dask.io.location import Location
from infoshape_dask.io.scratch import Scratch
from infoshape_dask.options import Options

PIECE_BYTES = 2 << 20
# The most that is held at once: a file of a format that cannot be read in pieces, or one record.
MAX_BYTES = 512 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PARQUET, XLS, NPY = b"PAR1", b"\xd0\xcf\x11\xe0", b"\x93NUMPY"
R_DATA = re.compile(rb"RD[ABX][23]\r?\n|[XB]\n\0{0,3}[\2\3]|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n")
_BINARY = PARQUET, XLS, NPY, packing.ZIP

Runner = Callable[[Iterable[Callable[[], Any]]], Iterable[Any]]


class NotLandmarksError(InfoshapeError):
    """A file that holds something else altogether. In a folder of landmark files, it is passed over."""

    accompanies = False  # whether it is passed over even where its ending is that of a landmark format


class CompanionError(NotLandmarksError):
    """A file that comes with landmark files, such as a table of sliders."""

    accompanies = True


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
    """The name of the workbook's sheet to read, where several hold data."""
    array: str | None = None
    """The array to read, where an R file, a .npz file or a Zarr group holds several; or a category of COCO."""
    specimens_in: Literal["rows", "columns"] | None = None
    """Whether each row of a wide table is a specimen, or each pair or triple of its columns."""
    min_likelihood: float | None = Field(None, ge=0, le=1)
    """A keypoint with a lower likelihood or score is missing. By default 0.6 for DeepLabCut, and otherwise 0."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where numbers such as 1,234 could be read either way."""
    encoding: str | None = None
    """The text encoding, such as cp1251, if it is not UTF-8, UTF-16 or Windows Western."""
    missing_code: float | None = None
    """A number that stands for a missing landmark, besides 9999, -9999 and -999."""
    outlines: Annotated[int, Field(ge=8, le=4096)] | None = None
    """Read each specimen as an outline, with this many evenly spaced points. Masks and polygons get 64 unasked."""
    closed: bool | None = None
    """Whether the outlines are closed. By default they are if most of them end near their start."""
    smallest_area: int = Field(default=20, ge=1)
    """Leave out the objects of a mask that have fewer pixels than this."""
    point_sets: Annotated[int, Field(ge=4, le=2048)] | None = None
    """Read each specimen as points in no order, and keep at most this many. Meshes get 256 unasked."""
    points_per_curve: tuple[Annotated[int, Field(ge=3, le=4096)], ...] = ()
    """Resample the curves between their ends to this many points: one number for all, or one for each."""

    @model_validator(mode="before")
    @classmethod
    def _with_curves(cls, values: Any) -> Any:
        """The options that resample curves also read them."""
        given = values if isinstance(values, dict) else {}
        if given.get("outlines") and given.get("point_sets"):
            raise ValueError("give outlines or point_sets, not both")
        if isinstance(count := given.get("points_per_curve"), int):
            values = values | {"points_per_curve": (count,)}
        resamples = any(given.get(key) for key in ("outlines", "point_sets", "points_per_curve"))
        return values | {"curve_points": True} if resamples else values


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

    def chosen_array(self, names: list[str]) -> str:
        """The array that the user has named, or the only one."""
        wanted = self.options.array or next(iter(names), None)
        if not names:
            raise self.foreign("holds no array of landmarks")
        if wanted not in names or (len(names) > 1 and not self.options.array):
            cause = f"has no array {wanted!r}" if self.options.array else "holds several arrays"
            raise self.fault(f"{cause}; set `array` to one of: {', '.join(names[:30])}")
        return str(wanted)


@dataclass(frozen=True)
class Piece:
    """Whole records of a text file, still as bytes, so that the task that parses them also decodes them."""

    origin: Origin
    raw: bytes
    line: int = 1  # the number of its first line

    def utf8(self) -> bytes:
        """The text in UTF-8, with every kind of line end as a newline."""
        told = self.origin.options.encoding
        # Columns of numbers look like noise, so no reading is rejected as such, and valid UTF-8 always wins.
        matches = from_bytes(self.raw, cp_isolation=[told] if told else ENCODINGS, threshold=math.inf)
        match = min(matches, key=lambda found: found.encoding != "utf_8", default=None)
        if match is None and b"\0" in self.raw and not told:
            raise self.origin.foreign("is not text, and not of a binary format that can be read")
        if match is None:
            raise self.origin.fault(
                f"is not text in {told or 'a usual encoding'}; if it is text, give its `encoding`"
            )
        text = self.raw if match.encoding == "utf_8" and not match.bom else str(match).encode()
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def last_line(raw: bytes, end: int | None = None) -> int:
    """The place after the last line end. A final carriage return may be only half of one."""
    end = len(raw) if end is None else end
    return (raw.rfind(b"\n", 0, end) + 1) or (raw.rfind(b"\r", 0, max(end - 1, 0)) + 1)


def occurrences(raw: bytes, character: bytes) -> int:
    """As `bytes.count`, but many times faster."""
    return int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord(character))) if character in raw else 0


def _line_count(raw: bytes) -> int:
    return occurrences(raw, b"\n") or occurrences(raw, b"\r")


def _first_lines(raw: bytes) -> int:
    """Enough lines to tell a file's format and layout, even if they are very long."""
    for end, lines in (last_line(raw, 1 << 16), 100), (last_line(raw), 4):
        if _line_count(raw[:end]) >= lines:
            return end
    return 0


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
    source: Callable[[], IO[bytes]] | None = None  # opens a file that lies in an archive

    def __post_init__(self) -> None:
        self.origin = Origin(str(self.location), self.options)
        self.fault = self.origin.fault
        self.suffix = PurePosixPath(packing.inner_name(self.location.name)).suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file, unpacked if it is compressed, for reading and seeking."""
        with self.location.reading():
            try:
                stream = (self.source or self.location.open)()
            except FileNotFoundError:
                raise self.fault("no such file") from None
            with stream:
                yield packing.unpacked(stream, self.origin.name, MAX_BYTES)

    @cached_property
    def head(self) -> bytes:
        """The first bytes."""
        with self.open() as stream:
            return stream.read(PIECE_BYTES)

    @cached_property
    def start(self) -> str:
        """The first lines, or all of a small file; nothing of a binary one."""
        if self.head.startswith(_BINARY) or R_DATA.match(self.head) or unread.binary_kind(self.head):
            return ""
        return next(self.pieces(_first_lines)).utf8().decode()

    @property
    def is_small(self) -> bool:
        """Whether `head` is the whole file."""
        return len(self.head) < PIECE_BYTES

    def content(self) -> bytes:
        """All the bytes."""
        if self.is_small:
            return self.head
        with self.open() as stream:
            self.require_room(stream.seek(0, 2))
            stream.seek(0)
            return stream.read()

    def text(self) -> str:
        """All the text, with every kind of line end as a newline."""
        return self.start if self.is_small else Piece(self.origin, self.content()).utf8().decode()

    def pieces(self, cut: Callable[[bytes], int]) -> Iterator[Piece]:
        """A text file in pieces. `cut` gives the place after the last record that is surely whole."""
        # UTF-16, which has zero bytes, cannot be cut wherever a byte looks like a line end.
        if self.is_small or b"\0" in self.head:
            yield Piece(self.origin, self.content())
            return
        with self.open() as stream:
            raw, line, size = b"", 1, PIECE_BYTES
            while len(raw := raw + stream.read(size - len(raw))) == size:
                if end := cut(raw):
                    yield Piece(self.origin, whole := raw[:end], line)
                    raw, line = raw[end:], line + _line_count(whole)
                else:
                    self.require_room(size := 2 * size)
            yield Piece(self.origin, raw, line)

    def require_room(self, size: int) -> None:
        """Refuse to hold more than `MAX_BYTES` at once."""
        if size > MAX_BYTES:
            raise self.fault(
                f"would need over {MAX_BYTES >> 20:,} MB at once; only TPS, CSV, Parquet and .npy files "
                "can be larger"
            )
