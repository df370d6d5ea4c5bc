"""Finding equal values anywhere in columns. In a large job, workers compare their 64-bit digests."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column, Rows
from infoshape_dask.engine.shuffles import Heap, Inquiry, Part, dealt, run_rows
from infoshape_dask.io.location import Location

Digests = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def repeats(digests: Column) -> tuple[Rows, Rows]:
    """The rows whose 64-bit digest an earlier row has, and for each the first such row. 0 counts as no digest."""
    room, count, stage = columns.room(len(digests)), len(digests), "looking for duplicates"
    if not (room and columns.is_lazy(digests)):
        return _repeats(np.asarray(digests), np.arange(count))
    heaps = _dealt(digests, columns.row_numbers(count, True), count, room, stage)
    copies, firsts = map(np.concatenate, zip(*heaps.map(_repeats_in).tracked(stage), strict=True))
    order = copies.argsort()
    return copies[order], firsts[order]


def looked_up(ids: Column, known: Column, labels: Column) -> Column:
    """For each of `ids`, the label of the same one among the `known`; -1 unless that has it exactly once."""
    count, stage = max(len(ids), len(known)), "matching specimens"
    if not (room := columns.room(count)):
        return _labels(np.asarray(ids), np.asarray(known), np.asarray(labels))
    inquiry = Inquiry.of(digests_of(ids), _cuts(count), room, stage)
    answers = inquiry.distinct().zip(_dealt(digests_of(known), labels, count, room, stage)).map(_labels_in)
    return inquiry.answered(answers, np.int32)


def first_rows(*given: Column) -> Column:
    """For each row the first that has the same values; -1 if one is blank, as `schema.codes` has it."""
    count = len(given[0])
    if room := columns.is_lazy(*given) and columns.room(count):
        inquiry = Inquiry.of(digests_of(*given), _cuts(count), room, "finding equal values")
        return inquiry.answered(inquiry.distinct().map(_first_rows), np.int32)
    keys = reduce(_paired, (_numbered(np.asarray(column)) for column in given))
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys < 0, schema.LEFT_OUT, firsts[which]).astype(np.int32)


def digests_of(*given: Column) -> Column:
    """64 bits for each row's values, which are 0 if one is blank."""
    return columns.stored(columns.derived(_digests, np.uint64, *given))


def _comparable(values: NDArray[Any]) -> NDArray[Any]:
    """Text as pandas takes it, and -0.0 as 0.0."""
    if values.dtype.kind == "f":
        return np.asarray(values + 0)
    return values.astype(object) if values.dtype.kind in "SUT" else values


def _blank(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(pd.isna(values) | pd.Series(values, dtype=values.dtype).isin(["", schema.LEFT_OUT]))


def _numbered(values: NDArray[Any]) -> NDArray[np.intp]:
    values = _comparable(values)
    return np.where(_blank(values), schema.LEFT_OUT, pd.factorize(values)[0])


def _paired(first: NDArray[np.intp], second: NDArray[np.intp]) -> NDArray[np.intp]:
    return _numbered(np.where((first < 0) | (second < 0), schema.LEFT_OUT, first * len(first) + second))


def _digests(*given: NDArray[Any]) -> Digests:
    total, blank = np.zeros(len(given[0]), np.uint64), np.zeros(len(given[0]), bool)
    for column in given:
        values = _comparable(column)
        total = (
            (total ^ (total >> np.uint64(29))) * _ODD + pd.util.hash_array(values, categorize=False) + _ODD
        )
        blank |= _blank(values)
    return np.where(blank, np.uint64(0), total)


def _cuts(count: int) -> Digests:
    heaps = -(-count // run_rows())
    return np.array([(number << 64) // heaps for number in range(1, heaps)], np.uint64)


def _dealt(digests: Column, values: Column, count: int, room: Location, stage: str) -> Blocks[Heap]:
    """The rows that have a digest, in as many heaps as suit a column of `count`."""
    runs = Blocks.of(digests, run_rows()).zip(Blocks.of(values, run_rows()))
    return dealt(runs.map(_sorted), _cuts(count), room, stage)


def _sorted(run: tuple[Any, ...]) -> list[Part]:
    order = run[0].argsort()[np.count_nonzero(run[0] == 0) :]
    return [(run[0][order], run[1][order])]


def _repeats_in(heap: Heap) -> tuple[Rows, Rows]:
    return _repeats(*heap.joined(np.empty(0, np.uint64), np.empty(0, np.intp)))


def _repeats(digests: Digests, rows: Rows) -> tuple[Rows, Rows]:
    ordered = np.sort(digests)
    twice = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)]
    among = np.flatnonzero(np.isin(digests, twice))
    among = among[rows[among].argsort()]
    _, first, which = np.unique(digests[among], return_index=True, return_inverse=True)
    later = first[which] != np.arange(len(among))
    return rows[among[later]], rows[among[first[which[later]]]]


def _labels(keys: NDArray[Any], known: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.int32]:
    index = pd.Index(known, dtype=known.dtype)
    once = ~index.duplicated(keep=False)
    places = index[once].get_indexer(pd.Index(keys, dtype=keys.dtype))
    return np.asarray(np.append(labels[once], schema.LEFT_OUT)[places], np.int32)


def _labels_in(heaps: tuple[Any, ...]) -> NDArray[np.int32]:
    (keys, _), known = heaps
    return _labels(keys, *known.joined(np.empty(0, np.uint64), np.empty(0, np.int32)))


def _first_rows(distinct: tuple[Digests, Rows]) -> NDArray[np.int32]:
    return np.where(distinct[0] == 0, schema.LEFT_OUT, distinct[1]).astype(np.int32)
