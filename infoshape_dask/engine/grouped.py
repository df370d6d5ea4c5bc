"""From the rows of columns to their groups, and back. The values of very many groups are themselves lazy columns."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import (
    ROWS,
    Column,
    Rows,
    derived,
    gathered,
    is_lazy,
    with_ranges,
)
from infoshape_dask.engine.shuffles import Inquiry, Part, by_group, most_shared, room_for, run_rows
from infoshape_dask.engine.summaries import folded
from infoshape_dask.geometry import partitions


def by_label(table: NDArray[Any], labels: Column) -> Column:
    """`table[labels]`, so that the label -1 takes the last entry. Every task gets the table."""
    return derived(partial(np.take, table, axis=0), table.dtype, labels)


def spread(table: Column, labels: Column, blank: Any = schema.LEFT_OUT) -> Column:
    """Each row's entry in a `table` of any length, or `blank` for the label -1."""
    if room := room_for(labels, len(table)):
        step = run_rows()
        inquiry = Inquiry.of(labels, np.arange(step, len(table), step), room, "looking up groups")
        pieces = inquiry.distinct().zip(Blocks.of(table, step), Blocks.ranges(len(table), step))
        return inquiry.answered(pieces.map(_entries, blank), table.dtype, table.shape[1:])
    return by_label(
        _with_blank(np.asarray(table), blank), np.asarray(labels) if len(table) > ROWS else labels
    )


def _with_blank(table: NDArray[Any], blank: Any) -> NDArray[Any]:
    return np.concatenate([table, np.full((1, *table.shape[1:]), blank, table.dtype)])


def _entries(heap: tuple[Any, ...], blank: Any) -> NDArray[Any]:
    (labels, _), table, rows = heap
    return np.asarray(_with_blank(table, blank)[np.where(labels < 0, -1, labels - rows.start)])


def reduced(operation: np.ufunc, labels: Column, groups: int, values: Column) -> Column:
    """The sum (by `np.add`) or the greatest (by `np.fmax`, of codes or real numbers) of the `values` in each group."""
    if groups <= most_shared():
        return folded(partial(_reduced, operation, groups), operation, labels, values)
    if not (room := room_for(labels, groups)):
        return _reduced(operation, groups, np.asarray(labels), np.asarray(values))
    step, stage = run_rows(), "summing up groups"
    parts = Blocks.of(labels, most_shared()).zip(Blocks.of(values, most_shared())).map(_part, operation)
    heaps = by_group(parts, groups, step, room, stage).zip(Blocks.ranges(groups, step))
    return gathered(heaps.map(_of_heap, operation, _nothing(operation, 0, values)), step, groups, stage)


def _nothing(operation: np.ufunc, groups: int, like: Column) -> NDArray[Any]:
    """What groups without members have."""
    lowest = np.nan if like.dtype.kind == "f" else schema.LEFT_OUT
    return np.full((groups, *like.shape[1:]), 0 if operation is np.add else lowest, like.dtype)


def _reduced(operation: np.ufunc, groups: int, labels: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    found = _nothing(operation, groups + 1, values)
    for each in np.ndindex(values.shape[1:]):  # `at` is quick only in one dimension
        with np.errstate(invalid="ignore"):
            operation.at(found[:, *each], labels, values[:, *each])
    return found[:-1]


def _part(block: tuple[Any, ...], operation: np.ufunc) -> Part:
    present, local = present_in(block[0])
    return present, _reduced(operation, len(present), local, block[1])


def present_in(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The groups that some `labels` name, ascending, and each label's place among them, or -1."""
    present, local = np.unique(labels, return_inverse=True)
    return (present[1:], local - 1) if present[0] < 0 else (present, local)


def _of_heap(heap: tuple[Any, ...], operation: np.ufunc, like: NDArray[Any]) -> NDArray[Any]:
    parts, rows = heap
    found = _nothing(operation, len(rows), like)
    for present, values in parts:
        found[present - rows.start] = operation(found[present - rows.start], values)
    return found


def sizes(labels: Column, groups: int = 0, weights: Column = None) -> Column:
    """The members of each of at least `groups` groups, or the sum of their `weights`."""
    if groups > most_shared():
        counted = np.ones_like(labels, np.intp) if weights is None else weights.astype(float)
        return reduced(np.add, labels, groups, counted)
    return folded(partial(_sizes, groups), _padded_sum, labels, *([] if weights is None else [weights]))


def _sizes(groups: int, labels: NDArray[Any], weights: NDArray[Any] | None = None) -> NDArray[Any]:
    return partitions.group_sizes(labels, groups, weights)


def firsts(labels: Column, groups: int) -> Rows:
    """Each group's first row. An empty one has `MAX_SPECIMENS`."""
    if not is_lazy(labels):
        return _firsts((labels, range(len(labels))), groups)
    return with_ranges(labels).map(_firsts, groups).fold(np.minimum)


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
