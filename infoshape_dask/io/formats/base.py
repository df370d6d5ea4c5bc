"""What a file format is, and what reading one gives."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.numerals import numbers
from infoshape_dask.io.scratch import Array
from infoshape_dask.schema import MAX_LANDMARKS, MAX_SPECIMENS

MAX_SPARSENESS = 20

Cells = Sequence[str | None] | pa.Array


@dataclass
class Specimens:
    """The specimens of one file, as it stores them."""

    coordinates: Array  # (n, K, d), NaN where missing
    ids: Cells | None = None
    images: Cells | None = None  # the better ids, where `ids` only count or repeat
    columns: Mapping[str, Cells] = field(default_factory=dict)
    landmarks: Sequence[str] | None = None
    # The file leaves out the landmarks that are missing, so files are pooled by the landmarks' names.
    omits_missing: bool = False
    missing_code: float | None = None  # a landmark with this for every coordinate is missing
    scale: NDArray[np.float64] | None = None  # units for each unit stored, NaN where not given
    frame: Literal["RAS", "LPS"] | None = None
    curves: Sequence[int] = ()  # the number of points on each curve, which are the last landmarks
    ignored_curve_points: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Format:
    """A kind of file. Its content identifies it; `suffixes` only pick files out of a folder."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[InputFile], bool]
    read: Callable[[InputFile], Specimens]


def begins(pattern: str) -> Callable[[InputFile], bool]:
    """Recognises text with `pattern` at the start of one of its first lines, in any letter case."""
    compiled = re.compile(rf"^[ \t]*(?:{pattern})", re.IGNORECASE | re.MULTILINE)
    return lambda file: bool(compiled.search(file.start, 0, 1 << 14))


def require_extent(origin: Origin, specimens: int, landmarks: int, line: int | None = None) -> None:
    """Refuse counts past the limits, before anything is allocated for them."""
    for count, limit, what in (
        (specimens, MAX_SPECIMENS, "specimens"),
        (landmarks, MAX_LANDMARKS, "landmarks"),
    ):
        if count > limit:
            raise origin.fault(f"{count:,} {what} are more than the limit of {limit:,}", line)


def require_dense(place: str, cells: int, given: int) -> None:
    """Refuse specimens whose landmarks hardly share names: their array would be huge, and nearly empty."""
    if cells > MAX_SPARSENESS * given:
        raise InfoshapeError(
            f"{place}: the specimens share few landmark names; if the names come from the wrong column, "
            "set `landmark_column`"
        )


def dimension(origin: Origin, values: int, stated: int | None = None) -> int:
    """The dimension of specimens of `values` numbers: as stated, as the user says, or the only one that fits."""
    told = stated or origin.options.dim
    fitting = [dim for dim in (2, 3) if values % dim == 0 and told in (None, dim)]
    if len(fitting) == 2:
        raise origin.fault(
            f"{values} numbers for each specimen may be {values // 2} landmarks in 2-D or {values // 3} in 3-D; "
            "set `dim` to 2 or 3"
        )
    if not fitting:
        space = f"{told}-D" if told else "2-D or 3-D"
        raise origin.fault(f"rows of {values} numbers are not the coordinates of landmarks in {space}")
    return fitting[0]


def require_alike(origin: Origin, kinds: Sequence[Hashable], describe: Callable[[int], str]) -> None:
    """Refuse records that differ in kind, naming the first that is unlike most."""
    tally = Counter(kinds)
    if len(tally) > 1:
        usual, count = tally.most_common(1)[0]
        odd = next(index for index, kind in enumerate(kinds) if kind != usual)
        raise origin.fault(f"{describe(odd)} has {kinds[odd]}, but {count:,} of {len(kinds):,} have {usual}")


def points(origin: Origin, rows: Sequence[Sequence[str]], lines: Sequence[int] | None = None) -> NDArray[Any]:
    """One specimen, (1, K, d), from the cells of each landmark and the lines that they stand on."""
    if not rows:
        raise origin.fault("holds no landmarks")
    dim = len(rows[0])
    for index, row in enumerate(rows):
        if len(row) != dim or dim not in (2, 3):
            cause = f"landmark {index + 1} has {len(row)} coordinates, not {dim if index else '2 or 3'}"
            raise origin.fault(cause, lines[index] if lines else None)
    cells = [cell for row in rows for cell in row]
    return numbers(cells, origin, lambda index: lines[index // dim] if lines else None).reshape(1, -1, dim)


def numbered_lines(text: str, comments: tuple[str, ...] = ()) -> list[tuple[int, str]]:
    """The trimmed lines that are neither empty nor comments, each with its number."""
    lines = enumerate((line.strip() for line in text.split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith(comments)]


def file_name(path: str) -> str:
    """The last part of a path from any operating system."""
    return path.replace("\\", "/").rpartition("/")[2]
