"""The distinct values of a column, and the codes of its rows among them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infoshape_dask.engine import columns
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.subsets import Subset

T = TypeVar("T")

# Every task gets the list of levels. With more, as of individuals, it is cheaper to bring the column here.
_MOST_SHARED = 1 << 16


def distinct(column: Column, most: int = _MOST_SHARED) -> NDArray[Any]:
    """Its values in order of appearance, each once. Of over `most`, only one more is given."""
    return columns.folded(partial(_united, most), partial(_united, most), column)


def recoded(code: Callable[[NDArray[Any]], tuple[NDArray[Any], T]], column: Column) -> tuple[Column, T]:
    """What `code` makes of the whole column: a code for each row, and anything else.

    It may be given each value just once, so neither their order nor their repeats may matter to it.
    """
    if not columns.is_lazy(column) or len(values := distinct(column)) > _MOST_SHARED:
        return code(np.asarray(column))
    codes, found = code(values)
    return columns.stored(columns.derived(partial(_looked_up, values, codes), codes.dtype, column)), found


def ranks(column: Column) -> tuple[Column, NDArray[Any]]:
    """Each row's place among the distinct values, and those in ascending order. NaN has -1."""
    return recoded(partial(pd.factorize, sort=True), column)


def combinations(first: Column, *others: Column) -> Column:
    """The rows' combinations of values, numbered from 0 in sorted order."""
    codes = ranks(first)[0]
    for column in others:
        own, values = ranks(column)
        codes = ranks(codes * len(values) + own)[0]
    return codes.astype(np.int32)


def combined(kept: Column, *given: Column) -> Column:
    """The `combinations` in the `kept` rows, and -1 in the others. Of no columns there is one."""
    if not given:
        return kept.astype(np.int32) - 1
    subset = Subset(kept)
    return subset.spread(combinations(*map(subset.of, given)))


def _united(most: int, *parts: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(pd.unique(np.concatenate(parts))[: most + 1])


def _looked_up(values: NDArray[Any], codes: NDArray[Any], block: NDArray[Any]) -> NDArray[Any]:
    places = pd.Index(values, dtype=values.dtype).get_indexer(pd.Index(block, dtype=block.dtype))
    return np.asarray(codes[places])
