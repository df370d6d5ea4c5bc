"""Arrays with a row for each specimen: in memory, or lazy where the driver should not hold them.

A large job's stay in its work folder, where workers write and read them. The engine's functions take either kind, as
do NumPy's elementwise operations.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import dask.config
import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from infoshape_dask import schema
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.folding import Branch, total
from infoshape_dask.engine.spills import Arrays, Spill
from infoshape_dask.io.chunks import ChunkedArray
from infoshape_dask.io.lazy import origin_of
from infoshape_dask.io.location import Location

T = TypeVar("T")
Column = Any  # a NumPy or a Dask array
Rows = NDArray[np.intp]

ROWS = 1 << 16  # in a block of a column


def _too_many(count: int) -> bool:
    return bool(count > dask.config.get("infoshape.held-specimens", schema.INDEXED_SPECIMENS))


def room(count: int) -> Location | None:
    """Where the columns of `count` specimens stay, unless the driver is to hold them."""
    return checkpoints.folder() if _too_many(count) else None


def of(dataset: xr.Dataset, name: str) -> Column:
    """A column's data, which is read now if the specimens are few."""
    data = schema.variable(dataset, name).data
    return data if _too_many(len(data)) else np.asarray(data)


def named(cohort: xr.Dataset, name: str) -> Column:
    """As `schema.column`, but in a large job a lazy column stays so."""
    return given(schema.variable(cohort, name).data)


def given(values: Any) -> Column:
    """Any array over the specimens as a column: in memory, unless it is lazy and in a large job."""
    values = values.data if isinstance(values, xr.DataArray | xr.Variable) else values
    return values if is_lazy(values) and room(len(values)) else np.asarray(values)


def held(wanted: bool) -> AbstractContextManager[None]:
    """If that is `wanted`, the columns that are read inside come to the driver, even in a large job."""
    return checkpoints.kept_in(None) if wanted else nullcontext()


def blank_of(column: Column) -> Any:
    """What a row that has no value holds."""
    return {"f": np.nan, "i": schema.LEFT_OUT, "u": 0, "b": False}.get(column.dtype.kind, "")


def row_numbers(count: int, lazy: bool) -> Column:
    """0, 1 and so on."""
    return (
        Blocks.ranges(count, ROWS).map(_numbers).to_dask(ROWS, (count,), np.int32)
        if lazy
        else _numbers(range(count))
    )


def _numbers(rows: range) -> NDArray[np.int32]:
    return np.arange(rows.start, rows.stop, dtype=np.int32)


def stored(column: Column) -> Column:
    """A column of numbers that is worked out once, and not again by each pass that reads it."""
    if not is_lazy(column):
        return column
    rows = cheapest_rows(column)
    return gathered(Blocks.of(column, rows), rows, len(column), "reading columns")


def gathered(blocks: Blocks[NDArray[Any]], rows: int, count: int, stage: str) -> Column:
    """As `kept`, for one column."""
    return kept(blocks.map(_unnamed), rows, count, stage)["values"]


def _unnamed(values: NDArray[Any]) -> Arrays:
    return {"values": values}


def kept(blocks: Blocks[Arrays], rows: int, count: int, stage: str) -> dict[str, Column]:
    """Columns of numbers from one pass, in which each block of `rows` gives its part of them by name."""
    return kept_and_folded(blocks.map(_alone), max, rows, count, stage)[0]


def kept_and_folded(
    blocks: Blocks[tuple[Arrays, T]], merge: Callable[[T, T], T], rows: int, count: int, stage: str
) -> tuple[dict[str, Column], T]:
    """As `kept`, where each block also gives a small result to `fold`."""
    if folder := room(count):
        spill, found = Spill.of(blocks, merge, folder, rows, count, stage)
        return spill.lazy(), found
    arrays, parts = zip(*blocks.tracked(stage), strict=True)
    columns = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    return columns, total((Branch(number, 1, part) for number, part in enumerate(parts)), merge)


def _alone(arrays: Arrays) -> tuple[Arrays, int]:
    return arrays, 0


def is_lazy(*columns: Column) -> bool:
    """Whether any of them is."""
    return any(isinstance(column, da.Array) for column in columns)


def cheapest_rows(*columns: Column) -> int:
    """The blocks in which these are cheapest to read."""
    return min(int(column.chunksize[0]) for column in columns if is_lazy(column))


def with_ranges(column: Column) -> Blocks[tuple[Any, ...]]:
    """A lazy column's `cheapest` blocks, each with its rows."""
    return cheapest(column, cheapest_rows(column)).zip(Blocks.ranges(len(column), cheapest_rows(column)))


def stored_text(column: Column, rows: int) -> ChunkedArray | None:
    """The array behind a column of text that is read straight from a store, in chunks of `rows`."""
    origin = origin_of(column) if is_lazy(column) else None
    fits = (
        isinstance(origin, ChunkedArray) and origin.is_our_text and origin.chunks[0] == min(rows, len(column))
    )
    return origin if fits else None


def cheapest(column: Column, rows: int) -> Blocks[Any]:
    """Its blocks of `rows`: Arrow arrays for stored text, and otherwise NumPy's."""
    stored = stored_text(column, rows)
    return Blocks.numbers(stored.grid[0]).map(stored.texts) if stored else Blocks.of(column, rows)


def derived(function: Callable[..., NDArray[Any]], dtype: DTypeLike, *columns: Column) -> Column:
    """`function` of the columns, which it must take row by row. It is lazy if any of them is."""
    if not is_lazy(*columns):
        return function(*columns)
    rows = cheapest_rows(*columns)
    first, *others = (Blocks.of(column, rows) for column in columns)
    shape = function(*(np.zeros((1, *column.shape[1:]), column.dtype) for column in columns)).shape[1:]
    return first.zip(*others).map(called, function).to_dask(rows, (len(columns[0]), *shape), dtype)


def called(columns: tuple[NDArray[Any], ...], function: Callable[..., T]) -> T:
    """`function` of the parts of a zipped block."""
    return function(*columns)


def side_by_side(dtype: DTypeLike, *columns: Column) -> Column:
    """The columns as one of (rows, columns)."""
    return derived(partial(_stacked, dtype), dtype, *columns)


def _stacked(dtype: DTypeLike, *columns: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack(columns).astype(dtype, copy=False)


def scattered(count: int, rows: Any, values: Any, blank: Any) -> Column:
    """A column of `count` that has `values` in the ascending `rows`, and `blank` in all others."""
    kind = object if isinstance(blank, str) else np.asarray(blank).dtype
    rows = np.asarray(rows, np.intp)
    values = np.broadcast_to(np.asarray(values, kind), rows.shape)
    if not room(count):
        return _filled((range(count), (rows, values)), blank)
    cuts = rows.searchsorted(range(ROWS, count, ROWS))
    entries = Blocks.holding(zip(np.split(rows, cuts), np.split(values, cuts), strict=True))
    return Blocks.ranges(count, ROWS).zip(entries).map(_filled, blank).to_dask(ROWS, (count,), kind)


def _filled(block: tuple[Any, ...], blank: Any) -> NDArray[Any]:
    span, (rows, values) = block
    column = np.full(len(span), blank, values.dtype)
    column[rows - span.start] = values
    return column
