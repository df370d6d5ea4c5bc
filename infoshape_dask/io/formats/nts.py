"""NTSYS matrices (Rohlf 2004), also the .dta files of IDAV Landmark.

After comments comes a line `1 ROWS COLUMNS MISSING [CODE] [DIM=d]`. A count that ends in L has its labels
before the numbers; rows may instead have theirs at each row's beginning (B) or end (E).
"""

import re

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import (
    Format,
    Specimens,
    declared_count,
    dimension,
    numbered_lines,
    split_numbers,
)
from infoshape_dask.io.inputs import CompanionError, InputFile
from infoshape_dask.io.numerals import is_words, numbers
from infoshape_dask.schema import MAX_LANDMARKS, MAX_SPECIMENS

_SUFFIXES = (".nts", ".dta")
_COMMENTS = ('"', "'")
_HEADER = re.compile(
    r"(?P<type>\d)\s+(?P<rows>\d+)(?P<row_labels>[LBE]?)\s+(?P<columns>\d+)(?P<column_labels>L?)\s+"
    r"(?P<missing>[01])(?:\s+(?:(?P<code>[-+.,\deE]+|NA)|DIM\s*=\s*(?P<dim>\d))){0,2}",
    re.IGNORECASE,
)
# Fortran's fixed widths leave no space before a minus sign.
_RUN_TOGETHER = re.compile(r"(\.\d+)(?=-\d*\.\d)")
_COMPANION = re.compile(r"""^\s*["'].*\b(sliders|links)\b""", re.IGNORECASE | re.MULTILINE)
Words = list[tuple[int, str]]


def recognises(file: InputFile) -> bool:
    """Whether a header comes first. One of digits alone could be a table's row, so it needs an ending or a comment."""
    text = file.start[: 1 << 16]
    header = next((line for _, line in numbered_lines(text, _COMMENTS)), "")
    marked = file.suffix in _SUFFIXES or text.lstrip().startswith(_COMMENTS) or re.search("[LBDlbd]", header)
    return bool(marked and _HEADER.fullmatch(header))


def read(file: InputFile) -> Specimens:
    """A specimen for each row; or one specimen, if the matrix has a column for each axis."""
    values, labels, stated = matrix(file)
    rows, columns = values.shape
    if (
        columns <= 3
        and (found := _COMPANION.search(file.start[: 1 << 10]))
        and (values == values.round()).all()
    ):
        raise CompanionError(f"{file.origin.name}: is a table of {found[1].lower()}, not of coordinates")
    if columns <= 3:
        return Specimens(values.reshape(1, rows, columns))
    return Specimens(values.reshape(rows, -1, dimension(file.origin, columns, stated)), ids=labels or None)


def matrix(file: InputFile) -> tuple[NDArray[np.float64], list[str], int | None]:
    """The numbers, the rows' labels if there are any, and the dimension if it is stated."""
    (number, line), *lines = numbered_lines(file.text(), _COMMENTS)
    header = _HEADER.fullmatch(line)
    if not header or header["type"] != "1":
        raise file.fault("is not a rectangular matrix, whose header begins with 1", number)
    rows = declared_count(file.origin, header["rows"], number, "rows", MAX_SPECIMENS)
    columns = declared_count(file.origin, header["columns"], number, "columns", 3 * MAX_LANDMARKS)
    if columns < 2 or not rows:
        raise file.fault(f"is a {rows} x {columns} matrix, not the coordinates of landmarks", number)
    labels, cells = _split(file, lines, rows, columns, header)
    values = numbers([cell for _, cell in cells], file.origin, lambda index: cells[index][0])
    if header["missing"] == "1" and header["code"]:
        values[values == numbers([header["code"]], file.origin, lambda _: number)] = np.nan
    return values.reshape(rows, columns), labels, int(header["dim"]) if header["dim"] else None


def _split(
    file: InputFile, lines: Words, rows: int, columns: int, header: re.Match[str]
) -> tuple[list[str], Words]:
    """The rows' labels, and the numbers."""
    place, labels = header["row_labels"].upper(), []
    headings = columns if header["column_labels"] else 0
    if place == "L":
        # Labels are words, but Landmark writes one to a line, with any spaces that they have.
        rest = _words(lines[rows:])
        one_to_a_line = len(rest) == headings + rows * columns and all(
            is_words(line.split()[0]) or len(line.split()) == 1 for _, line in lines[:rows]
        )
        words = (lines[:rows] if one_to_a_line else _words(lines[:rows])) + rest
        labels, words = [label for _, label in words[:rows]], words[rows + headings :]
    else:
        words = _words(lines)[headings:]
    step = columns + (place in ("B", "E"))
    if len(words) != rows * step:
        found = len(words) - len(words) // step * (step - columns)
        where = f"; row {len(words) // step + 1} is cut short" if len(words) < rows * step else ""
        raise file.fault(
            f"the header promises {rows} x {columns} = {rows * columns} numbers, but the file holds {found}{where}"
        )
    if step > columns:
        own = slice(0 if place == "B" else columns, None, step)
        labels = [label for _, label in words[own]]
        del words[own]
    return labels, words


def _words(lines: Words) -> Words:
    parted = ((number, _RUN_TOGETHER.sub(r"\1 ", line) if "-" in line else line) for number, line in lines)
    return [(number, word) for number, line in parted for word in split_numbers(line)]


FORMAT = Format(_SUFFIXES, recognises, read)
