"""The rows of a table, whatever kind of file holds them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.io.inputs import Origin
from infoshape_dask.io.numerals import is_numeral, may_be_thousands, numbers

HEAD_ROWS = 60
_TOTALS = re.compile(r"(grand )?totals?:?", re.IGNORECASE)

Row = tuple[int, list[str]]  # a line's number, and its cells


@dataclass(frozen=True)
class Body:
    """Where a table's data are."""

    line: int  # the first line of data
    width: int
    needed: int  # a row may end early, after this many cells
    # Columns that a program wrote, whose plain numbers need not pass through text.
    floats: tuple[int, ...] = ()


@dataclass(frozen=True)
class Rows:
    """Some rows of data, none of them empty."""

    columns: list[pa.Array]
    lines: NDArray[np.int64]

    @staticmethod
    def of(rows: Iterable[Row], body: Body, origin: Origin) -> "Rows":
        """From rows of cells, which may be ragged where that loses nothing."""
        lines, kept = [], []
        for line, cells in rows:
            if line < body.line or not filled(cells):
                continue
            if len(cells) < body.needed or filled(cells[body.width :]):
                raise origin.fault(f"has {len(cells)} cells, but the table has {body.width} columns", line)
            lines.append(line)
            kept.append(cells[: body.width] + [""] * (body.width - len(cells)))
        columns = zip(*kept, strict=True) if kept else [()] * body.width
        return Rows([pa.array(column, pa.string()) for column in columns], np.array(lines, np.int64))

    def coordinates(self, columns: Sequence[int], origin: Origin) -> NDArray[np.floating]:
        """These columns as (rows, columns), converted together so that they share one decimal mark."""
        if len(self.lines) and _TOTALS.fullmatch(str(self.columns[0][-1]).strip()):
            raise origin.fault("this row of totals is not a specimen; delete it", int(self.lines[-1]))
        arrays = [self.columns[index] for index in columns]
        types = {array.type for array in arrays}
        if types == {pa.float64()}:
            values = np.stack([array.to_numpy(zero_copy_only=False) for array in arrays], axis=1)
            if not np.isinf(values).any():
                return values
        cells = pa.concat_arrays([array.cast(pa.string()) for array in arrays] if len(types) > 1 else arrays)
        if not origin.options.decimal and pa.types.is_string(cells.type) and may_be_thousands(cells):
            raise origin.fault(
                "the points in its numbers may mark decimals or thousands; set `decimal` to . or ,"
            )
        values = numbers(cells, origin, lambda index: int(self.lines[index % len(self.lines)]))
        dtype = np.float32 if types == {pa.float32()} else np.float64
        return np.ascontiguousarray(values.reshape(len(columns), -1).T, dtype)


@dataclass(frozen=True)
class Table:
    """A table's first rows, to find its layout in, and a way to load all of them."""

    head: list[Row]  # trimmed, without empty rows
    # Each loads some rows, and can be sent to a worker.
    loaders: Callable[[Body], Iterator[Callable[[], Rows]]]
    headed: bool = False  # the first row is known to be the header

    @staticmethod
    def of(rows: Sequence[Row], origin: Origin, headed: bool = False) -> "Table":
        """From rows in memory, whose empty cells at the end may be left out."""
        width = max((len(cells) for _, cells in rows), default=0)
        return Table(
            head_of((line, cells + [""] * (width - len(cells))) for line, cells in rows),
            lambda body: iter([partial(Rows.of, rows, Body(body.line, body.width, 0), origin)]),
            headed,
        )

    def first_full_row(self) -> int:
        """The place in `head` of the first row that is not a title."""
        if self.headed:
            return 0
        counts = [filled(cells) for _, cells in self.head]
        width = usual(len(cells) for _, cells in self.head[len(self.head) // 2 :])
        for index, (_, cells) in enumerate(self.head):
            telling = counts[index] > max(counts) / 2 or sum(map(is_numeral, cells)) > 1
            if telling and len(cells) >= width - 1:
                return index
        return counts.index(max(counts))

    def line_after(self, row: int) -> int:
        """The line on which the row after this one in `head` begins. A heading may hold line breaks."""
        return self.head[row + 1][0] if row + 1 < len(self.head) else self.head[row][0] + 1

    def names(self, row: int) -> list[str]:
        """A name for each column, from the row at this place in `head`."""
        names, below = self.head[row][1], [cells for _, cells in self.head[row + 1 :]]
        width = usual(map(len, below)) if below else 0
        # R's write.table gives the column of row names no heading.
        if width == len(names) + 1 and len({cells[0] for cells in below if cells[-1]}) == len(below):
            return ["", *names]
        return names + [""] * (width - len(names))


def head_of(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not empty, trimmed."""
    head = []
    for line, cells in rows:
        if filled(cells):
            head.append((line, [cell.strip() for cell in cells]))
        if len(head) == HEAD_ROWS:
            break
    return head


def filled(cells: Sequence[str]) -> int:
    """How many cells hold something."""
    return sum(1 for cell in cells if cell.strip())


def usual(values: Iterable[int]) -> int:
    """The most common value."""
    return Counter(values).most_common(1)[0][0]
