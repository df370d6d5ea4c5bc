"""Finding and taking a few rows of columns, in memory or lazy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import (
    ROWS,
    Column,
    Rows,
    cheapest,
    cheapest_rows,
    is_lazy,
    with_ranges,
)

T = TypeVar("T")


def take(column: Column, rows: Any) -> NDArray[Any]:
    """The values in any `rows`. Only the blocks that hold some are read."""
    return take_all([column], rows)[0]


def take_all(columns: Sequence[Column], rows: Any) -> list[NDArray[Any]]:
    """As `take`, of several columns in one pass."""
    rows, lazy = np.asarray(rows, np.intp), list(filter(is_lazy, columns))
    found = iter([np.empty((0, *column.shape[1:]), column.dtype) for column in lazy])
    if lazy and len(rows):
        step, (distinct, places) = cheapest_rows(*lazy), np.unique(rows % len(lazy[0]), return_inverse=True)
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
    return with_ranges(column).map(_marked, most).fold(partial(_more_marked, most))


def _marked(block: tuple[Any, ...], most: int | None) -> tuple[Rows, int]:
    values, rows = block
    if isinstance(values, pa.Array):
        values = pc.binary_length(values).to_numpy()
    found = np.flatnonzero(values != "" if values.dtype.kind in "OUT" else values)
    return found[:most] + rows.start, len(found)


def _more_marked(most: int | None, first: tuple[Rows, int], second: tuple[Rows, int]) -> tuple[Rows, int]:
    return np.concatenate([first[0], second[0]])[:most], first[1] + second[1]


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
