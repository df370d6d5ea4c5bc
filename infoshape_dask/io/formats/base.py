"""What a file format is, and what reading one gives."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.scratch import Array
from infoshape_dask.schema import MAX_LANDMARKS, MAX_SPECIMENS

MAX_SPARSENESS = 4
AS_OUTLINES = "if these are outlines, set `outlines=64`, or `point_sets=256` for points in no order"
MISSING_CODES = (9999, -9999, -999)  # what MorphoJ, Morphologika and NTSYS users write
_NUMBERS = re.compile(r"[-+.,\deE]+")

Cells: TypeAlias = Sequence[str | None] | pa.Array


@dataclass
class Specimens:
    """The specimens of one file, as it stores them."""

    coordinates: Array  # (n, K, d), NaN where missing; K is 0 if none is digitised yet
    ids: Cells | None = None
    images: Cells | None = None  # the better ids, where `ids` only count or repeat; paths, from any system
    columns: Mapping[str, Cells] = field(default_factory=dict)
    landmarks: Sequence[str] | None = None
    # The file leaves out the landmarks that are missing, so files are pooled by the landmarks' names.
    omits_missing: bool = False
    scale: NDArray[np.float64] | None = None  # units for each unit stored, NaN where not given
    unit: str | None = None
    frame: str | None = None  # RAS or LPS
    curves: Sequence[int] = ()  # the number of points on each curve, which are the last landmarks
    curve_names: Sequence[str] = ()  # where these are given, `landmarks` names only the fixed ones
    resampled: bool = False  # whether the curves were
    ignored_curve_points: int = 0
    links: Sequence[Sequence[int]] = ()  # pairs of landmarks that a wireframe joins, from 0
    lines: NDArray[np.int64] | None = None  # the line that holds each specimen's columns
    counted: bool = False  # the ids may be a program's own count of the records
    # A detector found the points. The ids number the frames of this file, unless there are `images`.
    detected: bool = False
    sampling: str | None = None  # for points that do not correspond yet: closed or open outlines, or points
    tallies: Mapping[str, int] = field(default_factory=dict)  # notes whose numbers are summed over the files
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Format:
    """A kind of file. Its content identifies it; `suffixes` only pick files out of a folder."""

    suffixes: tuple[str, ...]
    recognises: Callable[[InputFile], bool]
    read: Callable[[InputFile], Specimens]


def missing_codes(told: float | None) -> list[float]:
    """The numbers that stand for a missing landmark, with the one that the user has `told`."""
    return [*MISSING_CODES] if told is None else [*MISSING_CODES, told]


def has(pattern: str) -> Callable[[InputFile], bool]:
    """Recognises text with `pattern` near its start, in any letter case."""
    return lambda file: bool(re.search(pattern, file.start[: 1 << 13], re.IGNORECASE | re.MULTILINE))


def begins(pattern: str) -> Callable[[InputFile], bool]:
    """Recognises text with `pattern` at the start of one of its first lines."""
    return has(rf"^[ \t]*(?:{pattern})")


def declared_count(
    origin: Origin, text: str, line: int, what: str = "landmarks", limit: int = MAX_LANDMARKS
) -> int:
    """A count that a header states, refused if past the limit, before anything is allocated for it."""
    if not (text := text.strip(" \t,;")).isdecimal():
        raise origin.fault(f"expected the number of {what}, but found {text!r:.40}", line)
    if float(text) > limit:
        raise origin.fault(f"declares {text:.20} {what}, but the limit is {limit:,}", line)
    return int(float(text))


def require_extent(origin: Origin, specimens: int, landmarks: int) -> None:
    """Refuse a cohort past the limits."""
    if specimens > MAX_SPECIMENS or landmarks > MAX_LANDMARKS:
        raise origin.fault(
            f"has {specimens:,} specimens of {landmarks:,} landmarks, but the limits are "
            f"{MAX_SPECIMENS:,} and {MAX_LANDMARKS:,}"
        )


def require_dense(origin: Origin, cells: int, given: int) -> None:
    """Refuse specimens whose landmarks hardly share names: their array would be huge, and nearly empty."""
    if cells > MAX_SPARSENESS * given:
        raise origin.fault(
            "the specimens share few landmark names; if those come from the wrong column, set `landmark_column`"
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
        advice = f"; {AS_OUTLINES}" * (2 * count < len(kinds))
        raise origin.fault(
            f"{describe(odd)} has {kinds[odd]}, but {count:,} of {len(kinds):,} have {usual}{advice}"
        )


def split_numbers(line: str) -> list[str]:
    """The cells of a line of numbers. A comma parts them, unless it can be a decimal mark."""
    if "," in line and ";" not in line and ("." in line or ", " in line or len(line.split()) == 1):
        return [
            cell
            for word in line.split()
            for cell in (word.split(",") if _NUMBERS.fullmatch(word) else [word])
            if cell
        ]
    return line.replace(";", " ").split()


def numbered_lines(text: str, comments: str | tuple[str, ...] = ()) -> list[tuple[int, str]]:
    """The trimmed lines that are neither empty nor comments, each with its number."""
    lines = enumerate((line.strip() for line in text.split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith(comments)]
