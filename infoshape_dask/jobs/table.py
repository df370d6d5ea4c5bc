"""`specimens.csv`: a row for each input specimen, written a block at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.progress import track
from infoshape_dask.engine.scheduling import threads
from infoshape_dask.io.spreadsheet import csv_bytes

_ROWS = 1 << 16


def with_columns(cohort: xr.Dataset, columns: Mapping[str, xr.Variable]) -> xr.Dataset:
    """`cohort` with more columns. One of the user's that has the same name is kept as `<name>_input`."""
    for name in columns:
        if name in cohort.data_vars:
            cohort = cohort.rename_vars({name: schema.input_name(name, [*cohort.variables, *columns])})
    return cohort.assign(columns)


def spread(column: xr.Variable, member_of: NDArray[np.integer[Any]]) -> xr.Variable:
    """A column of an averaged cohort, for the specimens that went into it. Row -1 is a blank."""
    values = column.to_numpy()
    blank = {"f": np.nan, "i": schema.LEFT_OUT, "u": 0, "b": False}.get(values.dtype.kind, "")
    return xr.Variable("specimen", np.append(values, np.array(blank, values.dtype))[member_of])


def table_pieces(cohort: xr.Dataset, findings: Mapping[str, xr.Variable]) -> Iterator[bytes]:
    """The CSV of the ids, the user's columns, the analyses' `findings` and the cohort's measures and flags."""
    cohort = with_columns(cohort, findings)
    columns = [str(name) for name, item in cohort.data_vars.items() if item.dims == ("specimen",)]
    names = ["specimen", *sorted(columns, key=lambda name: (name in schema.RESERVED, name in findings))]
    first, *others = (Blocks.of(cohort.variables[name].data, _ROWS) for name in names)
    pieces, window = first.zip(*others).map(_rows, names), 2 * threads()
    yield csv_bytes({name: np.empty(0) for name in names})
    # A few blocks at a time: unlike a pass's partial sums, these results are as large as the data.
    for start in track(starts := range(0, len(pieces), window), "writing the table", len(starts)):
        yield from pieces.select(range(start, min(start + window, len(pieces))))


def _rows(columns: tuple[NDArray[Any], ...], names: list[str]) -> bytes:
    return csv_bytes(dict(zip(names, columns, strict=True)), header=False)
