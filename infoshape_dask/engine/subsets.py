"""Some of a cohort's rows, chosen by flags that may stay with the workers."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import ROWS, Column, Rows, is_lazy, row_numbers


@dataclass(frozen=True)
class Subset:
    """The rows in which `flags` are true. Of lazy flags, the driver learns only how many each block has."""

    flags: Column
    _counts: dict[int, Rows] = field(default_factory=dict)  # by the rows of a block

    @cached_property
    def count(self) -> int:
        return int(self._in_blocks(ROWS).sum() if is_lazy(self.flags) else np.count_nonzero(self.flags))

    def of(self, column: Column) -> Column:
        """The subset's rows of an array."""
        if self.count == len(self.flags):
            return column
        if not self.count:
            return np.empty((0, *column.shape[1:]), column.dtype)
        if not is_lazy(column, self.flags):
            return column[self.flags]
        rows = schema.block_rows(math.prod(column.shape[1:]), 1)
        picked = Blocks.of(column, rows).zip(Blocks.of(self.flags, rows)).map(_picked)
        joined = picked.spliced(self._in_blocks(rows), _cut(self.count, rows))
        return joined.to_dask(rows, (self.count, *column.shape[1:]), column.dtype)

    def spread(self, values: Column, blank: float = schema.LEFT_OUT) -> Column:
        """The inverse of `of`, with `blank` in the other rows."""
        if self.count == len(self.flags):
            return values
        if not (self.count and is_lazy(values, self.flags)):
            return _filled((values, np.asarray(self.flags)), blank)
        parts = Blocks.of(values, ROWS).spliced(_cut(self.count, ROWS), self._in_blocks(ROWS))
        filled = parts.zip(Blocks.of(self.flags, ROWS)).map(_filled, blank)
        return filled.to_dask(ROWS, (len(self.flags), *values.shape[1:]), values.dtype)

    def numbers(self) -> Column:
        """Each row's place in the subset, or -1."""
        return self.spread(row_numbers(self.count, is_lazy(self.flags)))

    def _in_blocks(self, rows: int) -> Rows:
        if rows not in self._counts:
            self._counts[rows] = np.array(Blocks.of(self.flags, rows).map(np.count_nonzero).listed())
        return self._counts[rows]


def _cut(count: int, rows: int) -> Rows:
    return np.diff([*range(0, count, rows), count])


def _picked(block: tuple[Any, ...]) -> NDArray[Any]:
    return np.asarray(block[0][block[1]])


def _filled(block: tuple[Any, ...], blank: float) -> NDArray[Any]:
    values, flags = block
    whole = np.full((len(flags), *values.shape[1:]), blank, values.dtype)
    whole[flags] = values
    return whole
