"""Tables in delimited text, workbooks or Parquet."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.io import unread
from infoshape_dask.io.archives import is_archive
from infoshape_dask.io.delimited import delimited
from infoshape_dask.io.inputs import PARQUET, XLS, FileOptions, InputFile
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.numerals import as_numpy, as_text, is_words, typed
from infoshape_dask.io.packing import ZIP
from infoshape_dask.io.rows import HEAD_ROWS, Body, Row, Rows, Table
from infoshape_dask.io.scratch import SLAB_VALUES
from infoshape_dask.io.spreadsheet import unguarded
from infoshape_dask.io.workbooks import sheet_rows


def read_table(path: Place) -> dict[str, NDArray[Any]]:
    """A plain table's or an NTS matrix's columns. Without a header they are named 1, 2, 3 and so on."""
    from infoshape_dask.io.formats import nts

    file = InputFile(Location(path), FileOptions())
    if nts.recognises(file):  # as tpsUtil writes sliders and links
        columns = {str(number): as_text(column) for number, column in enumerate(nts.matrix(file)[0].T, 1)}
    else:
        columns = text_columns(file)
    return {name: as_numpy(typed(cells)) for name, cells in columns.items()}


def text_columns(file: InputFile, headed: bool = True) -> dict[str, pa.Array]:
    """A plain table's columns that hold anything, as text. A first row with words in it heads them, if `headed`."""
    table = open_table(file)
    row = table.first_full_row()
    line, cells = table.head[row]
    if table.headed or (headed and any(map(is_words, cells))):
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
    if cause := unread.kind(file.head):
        raise file.fault(cause)
    if is_archive(file):
        raise file.fault("is a zip archive, which is read only as an input itself; unpack it")
    if file.head.startswith((XLS, ZIP)):
        table = Table.of(sheet_rows(file), file.origin)
    else:
        table = (_parquet if file.head.startswith(PARQUET) else delimited)(file)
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
