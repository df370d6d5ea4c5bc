"""The distinct values of a column, and the codes of its rows among them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns, grouped, summaries, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.joins import first_rows
from infoshape_dask.engine.shuffles import Inquiry, most_shared, run_rows
from infoshape_dask.engine.subsets import Subset

T = TypeVar("T")

_SAMPLED = 64  # values for each heap, by which the heaps are made about equal


def distinct(column: Column, most: int | None = None) -> NDArray[Any]:
    """Its values in order of appearance, each once. Of over `most`, only one more is given."""
    united = partial(_united, most or most_shared())
    return summaries.folded(united, united, column)


def recoded(code: Callable[[NDArray[Any]], tuple[NDArray[Any], T]], column: Column) -> tuple[Column, T]:
    """What `code` makes of the whole column: a code for each row, and anything else, such as the levels' names.

    It may be given each value just once, so neither their order nor their repeats may matter to it. Where there
    may be too many levels to name them all, as of individuals, use `in_order` or `ranks`.
    """
    if not columns.is_lazy(column) or len(values := distinct(column)) > most_shared():
        return code(np.asarray(column))
    codes, found = code(values)
    return _coded(column, values, codes), found


def ranks(column: Column) -> tuple[Column, int]:
    """Each row's place among the distinct numbers in ascending order, or -1 for NaN; and how many those are."""
    room = columns.is_lazy(column) and columns.room(len(column))
    if not room or len(values := distinct(column)) <= most_shared():
        codes, found = pd.factorize(values if room else np.asarray(column), sort=True)
        return _coded(column, values, codes) if room else codes, len(found)
    heaps = -(-len(column) // run_rows())
    sample = np.sort(
        taking.take(column, np.random.default_rng(0).integers(len(column), size=heaps * _SAMPLED))
    )
    inquiry = Inquiry.of(column, np.unique(sample[_SAMPLED::_SAMPLED]), room, "numbering")
    starts = np.cumsum([0, *inquiry.distinct().map(_known).listed()])
    places = inquiry.distinct().zip(Blocks.holding(starts[:-1])).map(_places)
    return inquiry.answered(places, np.int64), int(starts[-1])


def in_order(*given: Column, blanks: bool = False) -> tuple[Column, Subset]:
    """The rows' combinations of values, numbered in order of appearance, and the first row of each.

    A row with a blank has -1 or, with `blanks`, is a combination of its own.
    """
    firsts = first_rows(*given)
    rows = columns.row_numbers(len(firsts), columns.is_lazy(firsts))
    firsts = np.where(firsts < 0, rows, firsts) if blanks else firsts
    heads = Subset(columns.stored(firsts == rows))
    return grouped.spread(heads.numbers(), firsts), heads


def combinations(first: Column, *others: Column) -> Column:
    """The rows' combinations of numbers, numbered from 0 in sorted order."""
    codes, count = _narrowed(first) if others else (first, 0)
    for column in others:
        own, values = _narrowed(column)
        codes, count = ranks(codes) if count * values >= 1 << 62 else (codes, count)
        codes, count = codes * values + own, count * values
    return ranks(codes)[0].astype(np.int32)


def combined(kept: Column, *given: Column) -> Column:
    """The `combinations` in the `kept` rows, and -1 in the others. Of no columns there is one."""
    if not given:
        return kept.astype(np.int32) - 1
    subset = Subset(kept)
    if not subset.count:
        return combined(kept)
    return columns.stored(subset.spread(combinations(*map(subset.of, given))))


def _narrowed(column: Column) -> tuple[Column, int]:
    """Whole numbers from 0 in the column's order, and a bound on them."""
    if column.dtype.kind == "i":
        least, greatest = map(int, summaries.extent(column))
        if greatest - least < schema.MAX_SPECIMENS:
            return column.astype(np.int64) - least, greatest - least + 1
    return ranks(column)


def _known(distinct: tuple[NDArray[Any], Any]) -> int:
    return int(np.count_nonzero(~np.isnan(distinct[0])))


def _places(heap: tuple[Any, ...]) -> NDArray[np.int64]:
    (values, _), start = heap
    return np.where(np.isnan(values), schema.LEFT_OUT, start + np.arange(len(values)))


def _coded(column: Column, values: NDArray[Any], codes: NDArray[Any]) -> Column:
    return columns.stored(columns.derived(partial(_looked_up, values, codes), codes.dtype, column))


def _united(most: int, *parts: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(pd.unique(np.concatenate(parts))[: most + 1])


def _looked_up(values: NDArray[Any], codes: NDArray[Any], block: NDArray[Any]) -> NDArray[Any]:
    places = pd.Index(values, dtype=values.dtype).get_indexer(pd.Index(block, dtype=block.dtype))
    return np.asarray(codes[places])
