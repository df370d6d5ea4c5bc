"""Tables in delimited text, Excel or Parquet."""

import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from functools import partial
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.delimited import delimited
from infoshape_dask.io.inputs import PARQUET, XLS, XLSX, FileOptions, InputFile
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.numerals import as_numpy, is_words, typed
from infoshape_dask.io.rows import HEAD_ROWS, Body, Row, Rows, Table, filled, head_of
from infoshape_dask.io.scratch import SLAB_VALUES
from infoshape_dask.io.spreadsheet import unguarded

_EXCEL_ROWS = 1 << 20


def read_table(path: Place) -> dict[str, NDArray[Any]]:
    """A plain table's columns, as numbers or text. Without a header they are named 1, 2, 3 and so on."""
    return {
        name: as_numpy(typed(cells))
        for name, cells in text_columns(InputFile(Location(path), FileOptions())).items()
    }


def text_columns(file: InputFile) -> dict[str, pa.Array]:
    """A plain table's columns that hold anything, as text."""
    table = open_table(file)
    row = table.first_full_row()
    line, cells = table.head[row]
    if table.headed or any(map(is_words, cells)):
        names, line = table.names(row), table.line_after(row)
    else:
        names = [str(number + 1) for number in range(len(cells))]
    parts = [load() for load in table.loaders(Body(line, len(names), needed=1))]
    columns = {
        name: pa.concat_arrays([unguarded(part.columns[index]) for part in parts])
        for index, name in enumerate(distinct(names))
    }
    return {name: cells for name, cells in columns.items() if cells.null_count < len(cells)}


def distinct(names: Sequence[str]) -> list[str]:
    """Headings, with the column's number added to those that are empty or repeat."""
    taken: dict[str, None] = {}
    for number, name in enumerate(unguarded(pa.array(names, pa.string())).to_pylist(), 1):
        while not name or name in taken:
            name = f"{name or 'column'}_{number}"
        taken[name] = None
    return list(taken)


def open_table(file: InputFile) -> Table:
    """The table in a file, whose first bytes tell its kind."""
    if file.head.startswith(XLS):
        raise file.fault("is an old or encrypted Excel workbook; save it as .xlsx or CSV")
    table = {PARQUET: _parquet, XLSX: _excel}.get(file.head[:4], delimited)(file)
    if not table.head:
        raise file.origin.foreign("is empty")
    return table


def _parquet(file: InputFile) -> Table:
    from pyarrow.parquet import ParquetFile

    def batches(rows: int | None = None) -> Iterator[pa.RecordBatch]:
        try:
            with file.open() as stream:
                source = ParquetFile(stream, pre_buffer=False)
                names = [item.name for item in source.schema_arrow if not pa.types.is_nested(item.type)]
                rows = rows or max(SLAB_VALUES // (len(names) + 1), 1)
                for batch in source.iter_batches(rows, columns=names, use_threads=False):
                    columns = [
                        item if pa.types.is_floating(item.type) else item.cast(pa.string()) for item in batch
                    ]
                    batch = pa.record_batch(columns, batch.schema.names)
                    batch.validate(full=True)
                    yield batch
        except (pa.ArrowException, OSError, ValueError) as error:
            raise file.fault(f"is not a readable Parquet file ({error})") from None

    def loaders(body: Body) -> Iterator[Callable[[], Rows]]:
        line = body.line
        for batch in batches():
            yield partial(Rows, batch.columns, np.arange(len(batch)) + line)
            line += len(batch)

    head: list[Row] = []
    for batch in islice(batches(HEAD_ROWS), 1):
        # pandas stores an index without a name under this one.
        names = ["" if name == "__index_level_0__" else name for name in batch.schema.names]
        cells = zip(*(column.cast(pa.string()).fill_null("").to_pylist() for column in batch), strict=True)
        head = [(1, names), *enumerate(map(list, cells), 2)]
    return Table(head, loaders, headed=True)


def _excel(file: InputFile) -> Table:
    try:
        sheets = _sheets(file)
    except InfoshapeError:
        raise
    except Exception as error:  # damage surfaces as any error of zipfile, zlib, XML or openpyxl
        raise file.fault(f"is not a readable Excel workbook ({error})") from None
    if len(sheets) > 1:
        raise file.fault(f"has several sheets of data; set `sheet` to one of: {', '.join(sheets)}")
    rows = next(iter(sheets.values()), [])
    width = max((len(cells) for _, cells in rows), default=0)
    padded = ((line, cells + [""] * (width - len(cells))) for line, cells in rows)
    return Table(
        head_of(padded),
        lambda body: iter([partial(Rows.of, rows, Body(body.line, body.width, 0), file.origin)]),
    )


def _sheets(file: InputFile) -> dict[str, list[Row]]:
    """The sheet asked for, or else those that are visible and hold more than a column of notes."""
    from openpyxl import load_workbook

    content, wanted = BytesIO(file.content()), file.options.sheet
    file.require_room(sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
    sheets = {}
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        workbook: Any = load_workbook(content, read_only=True, data_only=True)
        if wanted and wanted not in workbook.sheetnames:
            raise file.fault(f"has no sheet {wanted!r}; it has: {', '.join(workbook.sheetnames)}")
        for sheet in workbook.worksheets:
            if sheet.title == wanted or (not wanted and sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some writers state them wrongly
                rows = list(_rows(sheet, file))
                if any(filled(cells) > 1 for _, cells in rows):
                    sheets[sheet.title] = rows
    return sheets


def _rows(sheet: Any, file: InputFile) -> Iterator[Row]:
    widest = count = 0
    for line, row in enumerate(islice(sheet.iter_rows(values_only=True), _EXCEL_ROWS), 1):
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            widest, count = max(widest, len(cells)), count + 1
            file.require_room(8 * widest * count)  # empty cells take no room in the file, but do here
            yield line, cells


def _text(cell: Any) -> str:
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return "" if cell is None else str(cell)
