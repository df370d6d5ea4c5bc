"""Finding equal values anywhere in columns that no process holds whole.

Workers deal their rows into heaps by a 64-bit digest, through the job's work folder, and then each searches one heap.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column, Rows
from infoshape_dask.engine.spills import packed, unpacked
from infoshape_dask.io.location import Location

_HEAP = 1 << 20  # rows, as a rule
Pairs = tuple[NDArray[Any], NDArray[Any]]  # of keys and values


def repeats(digests: Column) -> tuple[Rows, Rows]:
    """The rows whose 64-bit digest an earlier row has, and for each the first such row. 0 counts as no digest."""
    room, stage = columns.room(len(digests)), "looking for duplicates"
    if not (room and columns.is_lazy(digests)):
        return _repeats((np.asarray(digests), np.arange(len(digests))))
    runs = _runs(digests, columns.row_numbers(len(digests), True)).map(_without_zeros)
    with _dealt(runs, len(runs), room, stage) as heaps:
        copies, firsts = map(np.concatenate, zip(*heaps.map(_repeats).tracked(stage), strict=True))
    order = copies.argsort()
    return copies[order], firsts[order]


def looked_up(ids: Column, known: Column, labels: Column) -> Column:
    """For each of `ids`, the label of the same one among the `known`; -1 unless that has it exactly once."""
    room, stage = columns.room(max(len(ids), len(known))), "matching specimens"
    if not room:
        return _labels(np.asarray(ids), (np.asarray(known), np.asarray(labels)))
    asking = _runs(_digests(ids), columns.row_numbers(len(ids), True))
    knowing = _runs(_digests(known), labels)
    count = max(len(asking), len(knowing))
    with (
        _dealt(asking, count, room, stage) as asked,
        _dealt(knowing, count, room, stage) as answers,
        _dealt(asked.zip(answers).map(_answered), len(asking), room, stage, _HEAP) as found,
    ):
        in_order = found.map(_in_order).to_dask(_HEAP, (len(ids),), np.int32)
        return columns.stored(in_order)


def _digests(ids: Column) -> Column:
    return columns.derived(_hashed, np.uint64, ids)


def _hashed(ids: NDArray[Any]) -> NDArray[np.uint64]:
    return pd.util.hash_array(ids.astype(object, copy=False), categorize=False)


def _runs(keys: Column, values: Column) -> Blocks[Any]:
    return Blocks.of(keys, _HEAP).zip(Blocks.of(values, _HEAP))


@contextmanager
def _dealt(
    runs: Blocks[Pairs], heaps: int, room: Location, stage: str, step: int = 1
) -> Iterator[Blocks[Pairs]]:
    """The same pairs in so many `heaps`, which take turns at each `step` of the keys. A heap keeps their order."""
    folder = room / uuid.uuid4().hex
    runs.zip(Blocks.numbers(len(runs))).map(_deal, folder, heaps, step).perform(stage)
    yield Blocks.numbers(heaps).map(_heap, folder, len(runs))
    folder.delete()


def _deal(run: tuple[Pairs, int], folder: Location, heaps: int, step: int) -> None:
    (keys, values), source = run
    heap = (keys // step % heaps).astype(np.uint16)
    ends = np.bincount(heap, minlength=heaps).cumsum()
    for number, part in enumerate(np.split(heap.argsort(kind="stable"), ends[:-1])):
        (folder / f"{number}/{source}").write(packed({"keys": keys[part], "values": values[part]}))


def _heap(number: int, folder: Location, sources: int) -> Pairs:
    parts = [unpacked(folder / f"{number}/{source}") for source in range(sources)]
    keys, values = (np.concatenate([part[name] for part in parts]) for name in ("keys", "values"))
    return keys, values


def _without_zeros(run: Pairs) -> Pairs:
    return run[0][run[0] != 0], run[1][run[0] != 0]


def _repeats(heap: Pairs) -> tuple[Rows, Rows]:
    digests, rows = heap
    ordered = np.sort(digests)
    twice = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)]
    among = np.flatnonzero(np.isin(digests, twice))
    _, first, which = np.unique(digests[among], return_index=True, return_inverse=True)
    later = first[which] != np.arange(len(among))
    return rows[among[later]], rows[among[first[which[later]]]]


def _labels(keys: NDArray[Any], known: Pairs) -> NDArray[np.int32]:
    index = pd.Index(known[0], dtype=known[0].dtype)
    once = ~index.duplicated(keep=False)
    places = index[once].get_indexer(pd.Index(keys, dtype=keys.dtype))
    return np.asarray(np.append(known[1][once], schema.LEFT_OUT)[places], np.int32)


def _answered(heaps: tuple[Pairs, Pairs]) -> Pairs:
    (keys, rows), known = heaps
    return rows, _labels(keys, known)


def _in_order(heap: Pairs) -> NDArray[Any]:
    return heap[1][heap[0].argsort()]
