"""Arrays with a row for each specimen: in memory, or lazy where the driver should not hold them.

A large job's stay in its work folder, where workers write and read them. These functions take either kind, and
bring only their answer to the driver. NumPy's elementwise operations take either too.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from operator import add
from typing import Any, TypeVar

import dask.array as da
import dask.config
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from infoshape_dask import schema
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.folding import Branch, total
from infoshape_dask.engine.spills import Arrays, Spill
from infoshape_dask.geometry import partitions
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
    rows = _rows(column)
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


def _rows(*columns: Column) -> int:
    """The blocks in which these are cheapest to read."""
    return min(int(column.chunksize[0]) for column in columns if is_lazy(column))


def _with_starts(column: Column) -> Blocks[tuple[Any, ...]]:
    return cheapest(column, _rows(column)).zip(Blocks.ranges(len(column), _rows(column)))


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
    rows = _rows(*columns)
    first, *others = (Blocks.of(column, rows) for column in columns)
    shape = function(*(np.zeros((1, *column.shape[1:]), column.dtype) for column in columns)).shape[1:]
    return first.zip(*others).map(_called, function).to_dask(rows, (len(columns[0]), *shape), dtype)


def _called(columns: tuple[NDArray[Any], ...], function: Callable[..., T]) -> T:
    return function(*columns)


def side_by_side(dtype: DTypeLike, *columns: Column) -> Column:
    """The columns as one of (rows, columns)."""
    return derived(partial(_stacked, dtype), dtype, *columns)


def _stacked(dtype: DTypeLike, *columns: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack(columns).astype(dtype, copy=False)


def by_label(table: NDArray[Any], labels: Column) -> Column:
    """`table[labels]`, so that the label -1 takes the last entry. Every task gets the table, unless that is long."""
    labels = np.asarray(labels) if len(table) > ROWS else labels
    return derived(partial(np.take, table, axis=0), table.dtype, labels)


def folded(function: Callable[..., T], merge: Callable[[T, T], T], *columns: Column) -> T:
    """`function` of each block of the columns, merged. Lazy or not, they give the same result to the last digit."""
    if is_lazy(*columns):
        first, *others = (Blocks.of(column, ROWS) for column in columns)
        blocks: Blocks[T] = first.zip(*others).map(_called, function)
        return blocks.fold(merge)
    parts = (
        function(*(column[at : at + ROWS] for column in columns)) for at in range(0, len(columns[0]), ROWS)
    )
    return total((Branch(number, 1, part) for number, part in enumerate(parts)), merge)


def count(flags: Column) -> int:
    """How many are true."""
    return int(folded(np.count_nonzero, add, flags))


def extent(values: Column) -> tuple[float, float]:
    """The least and the greatest, NaN aside."""
    least, greatest = folded(_ends, partial(np.fmin, dtype=float), values)
    return float(least), -float(greatest)


def _ends(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.array([np.fmin.reduce(values), -float(np.fmax.reduce(values))])


def mean(values: Column) -> tuple[float, int]:
    """The mean of those that are not NaN, and how many these are."""
    whole, known = folded(_sum, add, values)
    return float(whole / known) if known else np.nan, int(known)


def _sum(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.array([np.nansum(values), np.count_nonzero(~np.isnan(values))], float)


def standardised(values: Column, lost: int = 0) -> tuple[Column, float, float]:
    """The offsets from the mean, that mean, and the deviation, with so many degrees of freedom `lost`."""
    centre, known = mean(values)
    variance = mean(np.square(offsets := values - centre))[0]
    return offsets, centre, float(np.sqrt(variance * known / (known - lost))) if known > lost else np.nan


def take(column: Column, rows: Any) -> NDArray[Any]:
    """The values in any `rows`. Only the blocks that hold some are read."""
    return take_all([column], rows)[0]


def take_all(columns: Sequence[Column], rows: Any) -> list[NDArray[Any]]:
    """As `take`, of several columns in one pass."""
    rows, lazy = np.asarray(rows, np.intp), list(filter(is_lazy, columns))
    found = iter([np.empty((0, *column.shape[1:]), column.dtype) for column in lazy])
    if lazy and len(rows):
        step, (distinct, places) = _rows(*lazy), np.unique(rows % len(lazy[0]), return_inverse=True)
        first, *others = (cheapest(column, step) for column in lazy)
        parts = zip(*picks(first.zip(*others), step, distinct).map(_taken).listed(), strict=True)
        found = (np.concatenate(pieces)[places.ravel()] for pieces in parts)
    return [next(found) if is_lazy(column) else np.asarray(np.asarray(column)[rows]) for column in columns]


def at(cohort: xr.Dataset, rows: Rows) -> xr.Dataset:
    """A cohort's frame, with its columns at some `rows` in memory, and without the coordinates."""
    names = [name for name, each in cohort.variables.items() if each.dims == ("specimen",)]
    given = {name: cohort.variables[name] for name in names if name != schema.FRAME_CHECK.name}
    values = take_all([each.data for each in given.values()], rows)
    found = {
        name: xr.Variable("specimen", data, given[name].attrs)
        for name, data in zip(given, values, strict=True)
    }
    return (
        schema.frame(cohort).assign_coords(schema.labels(specimen=found.pop("specimen").data)).assign(found)
    )


def picks(blocks: Blocks[T], step: int, rows: Rows) -> Blocks[tuple[T, Rows]]:
    """Those of the `blocks` of `step` rows that hold any of the ascending `rows`, each with their places in it."""
    block, within = np.divmod(rows, step)
    wanted, starts = np.unique(block, return_index=True)
    return blocks.select(wanted).zip(Blocks.holding(np.split(within, starts[1:])))


def _taken(pair: tuple[tuple[Any, ...], Rows]) -> list[NDArray[Any]]:
    blocks, rows = pair
    return [np.asarray(each.take(rows) if isinstance(each, pa.Array) else each[rows]) for each in blocks]


def marked(column: Column, most: int | None = None) -> tuple[Rows, int]:
    """The first rows in which a flag is true or a text is not empty, and how many there are in all."""
    if not is_lazy(column):
        return _marked((np.asarray(column), range(len(column))), most)
    return _with_starts(column).map(_marked, most).fold(partial(_more_marked, most))


def _marked(block: tuple[Any, ...], most: int | None) -> tuple[Rows, int]:
    values, rows = block
    if isinstance(values, pa.Array):
        values = pc.binary_length(values).to_numpy()
    found = np.flatnonzero(values != "" if values.dtype.kind in "OUT" else values)
    return found[:most] + rows.start, len(found)


def _more_marked(most: int | None, first: tuple[Rows, int], second: tuple[Rows, int]) -> tuple[Rows, int]:
    return np.concatenate([first[0], second[0]])[:most], first[1] + second[1]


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


def fitted(cohort: xr.Dataset, clusters: int = 1) -> Column:
    """As `schema.fitted`, but lazy for a large lazy cohort."""
    usual = derived(_neither, bool, *(of(cohort, flag.name) for flag in (schema.INCOMPLETE, schema.OUTLIER)))
    return usual if count(usual) >= clusters else schema.fitted(cohort, clusters)


def _neither(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return ~(first | second)


def sizes(labels: Column, groups: int = 0, weights: Column = None) -> NDArray[Any]:
    """The members of each of at least `groups` groups, or the sum of their `weights`."""
    return folded(partial(_sizes, groups), _padded_sum, labels, *([] if weights is None else [weights]))


def _sizes(groups: int, labels: NDArray[Any], weights: NDArray[Any] | None = None) -> NDArray[Any]:
    return partitions.group_sizes(labels, groups, weights)


def firsts(labels: Column, groups: int) -> Rows:
    """Each group's first row. An empty one has `MAX_SPECIMENS`."""
    if not is_lazy(labels):
        return _firsts((labels, range(len(labels))), groups)
    return _with_starts(labels).map(_firsts, groups).fold(np.minimum)


def _firsts(block: tuple[Any, ...], groups: int) -> Rows:
    labels, rows = block
    first = np.full(groups + 1, schema.MAX_SPECIMENS)
    np.minimum.at(first, labels, np.arange(rows.start, rows.stop))
    return first[:-1]


def _padded_sum(first: Rows, second: Rows) -> Rows:
    length = max(len(first), len(second))
    return np.pad(first, (0, length - len(first))) + np.pad(second, (0, length - len(second)))


def largest_first(labels: Column, clusters: int) -> tuple[Column, Rows]:
    """The labels renumbered from 0 by falling size, and the old number of each new cluster.

    Equal sizes go by first member, so that the old numbers do not matter.
    """
    members = sizes(labels, clusters)
    tied = len(np.unique(members)) < clusters
    order = np.lexsort((firsts(labels, clusters) if tied else members, -members))
    return by_label(np.append(np.argsort(order), -1).astype(np.int32), labels), order


def ranked(flags: Column, choose: Callable[[int], Rows]) -> Rows:
    """The rows of some true flags. Given how many there are, `choose` says which, by their ascending ranks."""
    if not is_lazy(flags):
        rows = np.flatnonzero(flags)
        return rows[choose(len(rows))]
    blocks = Blocks.of(flags, ROWS)
    ends = np.cumsum(blocks.map(np.count_nonzero).listed())
    ranks = choose(int(ends[-1]))
    shares = np.split(ranks, ranks.searchsorted(ends[:-1]))
    within = Blocks.holding(map(np.subtract, shares, [0, *ends[:-1]]))
    return np.concatenate(blocks.zip(within, Blocks.ranges(len(flags), ROWS)).map(_at_ranks).listed())


def _at_ranks(block: tuple[Any, ...]) -> Rows:
    flags, ranks, rows = block
    return np.asarray(np.flatnonzero(flags)[ranks] + rows.start)
