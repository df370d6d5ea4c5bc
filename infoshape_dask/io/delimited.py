"""Tables as text, with cells between tabs, semicolons, commas, bars or spaces."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from infoshape_dask.io.inputs import R_DATA, InputFile, Origin, Piece, last_line, occurrences
from infoshape_dask.io.numerals import is_numeral
from infoshape_dask.io.rows import HEAD_ROWS, Body, Row, Rows, Table, head_of, usual

_DELIMITERS = "\t;,|"
_SPACES = " "
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_DECIMAL_COMMA = re.compile(r"(?<!\S)[-+]?\d+,\d+([eE][-+]?\d+)?(?!\S)")


def delimited(file: InputFile) -> Table:
    """The table in a text file."""
    if "\0" in file.start or R_DATA.match(file.head):
        raise file.origin.foreign("is not text, and not of a binary format that can be read")
    if file.start.lstrip().startswith(("{", "[{", "[[", "[\n", "<?xml")):
        raise file.origin.foreign("is JSON or XML, but not of a landmark format that can be read")
    delimiter = _delimiter(file.start)

    def loaders(body: Body) -> Iterator[Callable[[], Rows]]:
        return (partial(_load, piece, delimiter, body) for piece in file.pieces(_last_row))

    return Table(head_of(split_rows(file.start, 1, delimiter, file.origin)), loaders)


def _delimiter(text: str) -> str:
    """The delimiter that gives most rows one width, and then the most numbers."""
    lines = list(islice(filter(str.strip, _lines(text)), HEAD_ROWS))
    sample = "".join([line for line in lines if not line.startswith("#")] or lines)
    lines = re.sub(r'"[^"]*"', "q", sample).rstrip("\n").split("\n")

    def merit(delimiter: str) -> tuple[bool, int, int]:
        rows = [line.rstrip().split(delimiter) for line in lines]
        widths = [line.count(delimiter) for line in lines]
        width = usual(reversed(widths))
        return width > 0, widths.count(width), sum(is_numeral(cell) for row in rows[-3:] for cell in row)

    best = max(_DELIMITERS, key=merit)
    only_decimals = best == "," and not any("," in _DECIMAL_COMMA.sub("", line) for line in lines[-3:])
    return _SPACES if not merit(best)[0] or (only_decimals and len(lines[-1].split()) > 1) else best


def _last_row(raw: bytes) -> int:
    """After the last line end that is outside quotes. A stray quote is no reason to hold a whole file."""
    last = end = last_line(raw)
    quotes = occurrences(raw, b'"') - raw.count(b'"', end)
    for _ in range(HEAD_ROWS):
        if quotes % 2 == 0:
            return end
        start = last_line(raw, end - 1)
        quotes, end = quotes - raw.count(b'"', start, end), start
    return last


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r".+\n?|\n", text))


def split_rows(text: str, first_line: int, delimiter: str, origin: Origin) -> Iterator[Row]:
    """The cells of each row, one row at a time."""
    lines = _lines(text)
    if delimiter == _SPACES:
        for number, line in enumerate(lines, first_line):
            if '"' in line:
                yield number, [quoted.replace('""', '"') or bare for quoted, bare in _WORD.findall(line)]
            else:
                yield number, line.split()
        return
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), first_line
    try:
        for cells in reader:
            yield number, cells
            number = first_line + reader.line_num
    except csv.Error:
        raise origin.fault("a cell is too long; is a quotation mark left open?", number) from None


def _load(piece: Piece, delimiter: str, body: Body) -> Rows:
    skipped = max(body.line - piece.line, 0)
    text, first = b"".join(piece.utf8().split(b"\n", skipped)[skipped:]), piece.line + skipped
    columns = _regular(text, delimiter, body) if delimiter != _SPACES else None
    if columns is None:
        return Rows.of(split_rows(text.decode(), first, delimiter, piece.origin), body, piece.origin)
    lines = np.arange(first, first + len(columns[0]))
    if pc.any(pc.equal(columns[0], "")).as_py():
        used = reduce(pc.or_, map(_is_filled, columns))
        return Rows([column.filter(used) for column in columns], lines[used.to_numpy(zero_copy_only=False)])
    return Rows(columns, lines)


def _is_filled(column: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(column.type)
    return pc.not_equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_valid()


def _regular(raw: bytes, delimiter: str, body: Body) -> list[pa.Array] | None:
    """Arrow's fast reading, if each line is one whole row, quoted in the standard way."""
    if b'"' in raw and f'{delimiter} "'.encode() in raw:
        return None
    names = [str(index) for index in range(body.width)]
    types = dict.fromkeys(names, pa.string()) | {str(index): pa.float64() for index in body.floats if index}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(raw),
            arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=len(raw) + 1),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=types, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return _regular(raw, delimiter, replace(body, floats=())) if body.floats else None
    if table[0].num_chunks != 1 or len(table) != occurrences(raw, b"\n") + (not raw.endswith(b"\n")):
        return None
    return [column.chunk(0) for column in table.columns]
