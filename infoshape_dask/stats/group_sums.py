"""The sums of a design's features in each group of its units, which are sparse. Very many groups stay with workers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from infoshape_dask.engine import summaries
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.shuffles import Part, by_group, most_shared, room_for
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.schema import block_rows
from infoshape_dask.stats.design import Features

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class GroupSums:
    """A matrix (groups, features and one more), whose last column counts the groups' units."""

    count: int
    matrix: Any  # sparse, or blocks of its rows
    step: int  # the rows of such a block

    @classmethod
    def of(cls, features: Features, groups: Column, count: int) -> Self:
        given, step = (features.index, features.value, groups), most_shared()
        if room := room_for(groups, count):
            first, *others = (Blocks.of(each, step) for each in given)
            heaps = by_group(
                first.zip(*others).map(_part, features.width), count, step, room, "summing up groups"
            )
            return cls(count, heaps.zip(Blocks.ranges(count, step)).map(_of_heap, features.width), step)
        return cls(count, summaries.folded(partial(_sums, features.width, count), add, *given).tocsr(), step)

    def total(self, function: Callable[..., Array], *shapes: Column) -> Array:
        """The sum of `function(sums, sizes, *shapes)` over runs of the groups, given any `shapes` for each group."""
        if not isinstance(self.matrix, Blocks):
            return _applied((self.matrix, *map(np.asarray, shapes)), function)
        rows = min([self.step, *(block_rows(*each.shape[1:]) for each in shapes)])
        sums = self.matrix.regrouped(self.count, self.step, rows, _cut)
        return sums.zip(*(Blocks.of(each, rows) for each in shapes)).map(_applied, function).fold(add)


def _applied(block: tuple[Any, ...], function: Callable[..., Array]) -> Array:
    return function(block[0][:, :-1], block[0][:, [-1]].toarray(), *block[1:])


def _cut(rows: slice, blocks: Iterable["csr_array"]) -> "csr_array":
    from scipy.sparse import vstack

    return vstack(list(blocks), "csr")[rows]


def _sums(width: int, count: int, index: Labels, value: Array, groups: Column) -> Any:
    """By columns, so that a block's takes no room for the groups that it lacks."""
    from scipy.sparse import csc_array

    index, value = (
        np.column_stack([index, np.full(len(index), width)]),
        np.column_stack([value, np.ones(len(value))]),
    )
    return csc_array((value.ravel(), (groups.repeat(index.shape[1]), index.ravel())), (count, width + 1))


def _part(block: tuple[Any, ...], width: int) -> Part:
    present, local = np.unique(block[2], return_inverse=True)
    sums = _sums(width, len(present), block[0], block[1], local).tocsr().tocoo()
    return present[sums.row], sums.col, sums.data


def _of_heap(heap: tuple[Any, ...], width: int) -> "csr_array":
    from scipy.sparse import csr_array

    (groups, features, sums), rows = heap[0].joined(), heap[1]
    return csr_array((sums, (groups - rows.start, features)), (len(rows), width + 1))
