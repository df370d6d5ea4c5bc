"""`specimens.csv`: a row for each input specimen, written a block at a time."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.engine import columns as lazy_columns
from infoshape_dask.engine import grouped
from infoshape_dask.engine.blocks import Blocks, run
from infoshape_dask.engine.progress import track
from infoshape_dask.engine.scheduling import on_driver
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location
from infoshape_dask.io.spreadsheet import cells, csv_bytes, joined

_ROWS = 1 << 16
_CELLS_AT_ONCE = 1 << 17  # as text they take a few megabytes, which a small worker can spare
_STAGE = "writing the table"


def with_columns(cohort: xr.Dataset, columns: Mapping[str, xr.Variable]) -> xr.Dataset:
    """`cohort` with more columns. One of the user's that has the same name is kept as `<name>_input`."""
    for name in columns:
        if name in cohort.data_vars:
            cohort = cohort.rename_vars({name: schema.input_name(name, [*cohort.variables, *columns])})
    return cohort.assign(columns)


def spread(column: xr.Variable, member_of: lazy_columns.Column) -> xr.Variable:
    """A column of an averaged cohort, for the specimens that went into it. Row -1 is a blank."""
    return xr.Variable("specimen", grouped.spread(column.data, member_of, lazy_columns.blank_of(column)))


def write_table(cohort: xr.Dataset, findings: Mapping[str, xr.Variable], file: Location) -> None:
    """The CSV of the ids, the user's columns, the analyses' `findings` and the cohort's measures and flags."""
    write_rows(_columns(cohort, findings), file)


def table_pieces(cohort: xr.Dataset, findings: Mapping[str, xr.Variable]) -> Iterator[bytes]:
    """That CSV, a block at a time."""
    return _pieces(*_blocks(_columns(cohort, findings)))


def write_rows(table: Mapping[str, lazy_columns.Column], file: Location) -> None:
    """The CSV of some columns. In a large job workers write its parts, and then one of them joins these."""
    room, (header, blocks) = lazy_columns.room(max(map(len, table.values()))), _blocks(table)
    if room is None:
        with on_driver():
            file.write(_pieces(header, blocks))
        return
    blocks.zip(Blocks.numbers(len(blocks))).map(_write_part, room).perform(_STAGE)
    list(track(run([partial(_join, header, room, len(blocks), file)]), "joining the table", 1))


def _columns(cohort: xr.Dataset, findings: Mapping[str, xr.Variable]) -> dict[str, lazy_columns.Column]:
    # The check values mean nothing outside memory, and would take a pass over the coordinates.
    cohort = with_columns(cohort.drop_vars(schema.FRAME_CHECK.name, errors="ignore"), findings)
    columns = [str(name) for name, item in cohort.data_vars.items() if item.dims == ("specimen",)]
    names = ["specimen", *sorted(columns, key=lambda name: (name in schema.RESERVED, name in findings))]
    return {name: cohort.variables[name].data for name in names}


def _blocks(table: Mapping[str, lazy_columns.Column]) -> tuple[bytes, Blocks[tuple[Any, ...]]]:
    first, *others = (lazy_columns.cheapest(column, _ROWS) for column in table.values())
    return csv_bytes({name: np.empty(0) for name in table}), first.zip(*others)


def _pieces(header: bytes, blocks: Blocks[tuple[Any, ...]]) -> Iterator[bytes]:
    yield header
    yield from blocks.map(_lines).map(b"".join).few_at_a_time(_STAGE)


def _lines(columns: tuple[Any, ...]) -> Iterator[bytes]:
    step = max(_CELLS_AT_ONCE // len(columns), 1)
    for start in range(0, len(columns[0]), step):
        yield joined([cells(column[start : start + step]) for column in columns], ",")


def _write_part(block: tuple[Any, ...], room: Location) -> None:
    (room / str(block[1])).write(_lines(block[0]))
    pa.default_memory_pool().release_unused()


def _join(header: bytes, room: Location, parts: int, file: Location) -> None:
    file.write(chain([header], (_part(room / str(number)) for number in range(parts))))


def _part(file: Location) -> bytes:
    if (content := file.read()) is None:
        raise InfoshapeError(f"{file} is missing: all workers must see the same output folder")
    return content
