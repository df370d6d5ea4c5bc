"""Numbers that sum up whole columns, in memory or lazy. Only the answer comes to the driver."""

import math
from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import (
    ROWS,
    Column,
    called,
    is_lazy,
)
from infoshape_dask.engine.folding import Branch, total

T = TypeVar("T")


def folded(function: Callable[..., T], merge: Callable[[T, T], T], *columns: Column) -> T:
    """`function` of each block of the columns, merged. Lazy or not, they give the same result to the last digit."""
    wide = (schema.block_rows(math.prod(column.shape[1:]), 1) for column in columns if column.ndim > 2)
    rows = min(wide, default=ROWS)
    if is_lazy(*columns):
        first, *others = (Blocks.of(column, rows) for column in columns)
        blocks: Blocks[T] = first.zip(*others).map(called, function)
        return blocks.fold(merge)
    parts = (
        function(*(column[at : at + rows] for column in columns)) for at in range(0, len(columns[0]), rows)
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
