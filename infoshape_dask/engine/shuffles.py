"""Bringing together the rows that have the same key, wherever they lie in columns that no process holds whole.

Workers deal their rows into heaps, each for a range of keys, through the job's work folder. The heaps stay there until
the stage ends.
"""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import add
from typing import Any, Self

import dask.config
import numpy as np
from numcodecs import VLenUTF8
from numpy.typing import DTypeLike, NDArray

from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column, Rows
from infoshape_dask.engine.spills import damaged, packed, unpacked
from infoshape_dask.io.location import Location

# Ascending keys, and arrays with a row for each.
Part = tuple[NDArray[Any], ...]

_RUN_BLOCKS = 8  # that a task deals at once
_TEXT = "text"


def most_shared() -> int:
    """The most groups whose values are sent to every task. With more, as of individuals, a large job deals them."""
    return int(dask.config.get("infoshape.shared-groups", columns.ROWS))


def run_rows() -> int:
    """The rows of a narrow column that one task deals, and about those of a heap."""
    return _RUN_BLOCKS * most_shared()


def room_for(labels: Column, groups: int) -> Location | None:
    """Where the values of so many `groups` stay, unless the driver is to hold them."""
    return columns.room(len(labels)) if columns.is_lazy(labels) and groups > most_shared() else None


@dataclass(frozen=True)
class Heap:
    """The parts that were dealt to one heap, in the order of their sources. They are read as they are needed."""

    folder: Location
    files: int

    def __iter__(self) -> Iterator[Part]:
        sources = sorted(map(int, filter(str.isdigit, self.folder.names() if self.files else ())))
        if len(sources) != self.files:
            raise damaged(self.folder)
        for source in sources:
            arrays = unpacked(self.folder / str(source))
            ends = arrays.pop("ends")
            whole = (
                VLenUTF8().decode(each) if name.startswith(_TEXT) else each for name, each in arrays.items()
            )
            yield from zip(*(np.split(each, ends[:-1]) for each in whole), strict=True)

    def joined(self, *empty: NDArray[Any]) -> Part:
        """All the parts as one, whose keys need not ascend. It is `empty` if there are none."""
        return tuple(map(np.concatenate, zip(*self, strict=True))) or empty


def dealt(runs: Blocks[Any], cuts: NDArray[Any], room: Location, stage: str) -> Blocks[Heap]:
    """The parts in `runs`, which are lists of them, in heaps that end before each of the `cuts` and in one more."""
    folder = room / uuid.uuid4().hex
    files = runs.zip(Blocks.numbers(len(runs))).map(_deal, cuts, folder).fold(add, stage)
    return Blocks.numbers(len(files)).map(_heap, folder, files)


def by_group(parts: Blocks[Part], groups: int, step: int, room: Location, stage: str) -> Blocks[Heap]:
    """Blocks' `parts` whose keys are groups, in a heap for every `step` of these."""
    return dealt(
        parts.regrouped(len(parts), 1, _RUN_BLOCKS, _listed), np.arange(step, groups, step), room, stage
    )


def _listed(_: slice, parts: Iterable[Part]) -> list[Part]:
    return list(parts)


def _deal(run: tuple[list[Part], int], cuts: NDArray[Any], folder: Location) -> NDArray[np.intp]:
    parts, source = run
    edges = np.array([[0, *part[0].searchsorted(cuts), len(part[0])] for part in parts], np.intp)
    lengths = np.diff(edges.reshape(len(parts), len(cuts) + 2))
    for heap in np.flatnonzero(lengths.sum(axis=0)):
        filled = np.flatnonzero(lengths[:, heap])
        pieces = ([each[edges[at, heap] : edges[at, heap + 1]] for each in parts[at]] for at in filled)
        arrays = {"ends": lengths[filled, heap].cumsum()}
        for number, each in enumerate(map(np.concatenate, zip(*pieces, strict=True))):
            if each.dtype == object:
                arrays[f"{_TEXT}{number}"] = np.frombuffer(VLenUTF8().encode(each), np.uint8)
            else:
                arrays[str(number)] = each
        (folder / f"{heap}/{source}").write(packed(arrays))
    return np.asarray(lengths.any(axis=0), np.intp)


def _heap(number: int, folder: Location, files: NDArray[np.intp]) -> Heap:
    return Heap(folder / str(number), int(files[number]))


@dataclass(frozen=True)
class Inquiry:
    """A question about every key in a column. A task asks about each of its keys once, however many rows have it."""

    keys: Column
    heaps: Blocks[Heap]
    room: Location
    stage: str

    @classmethod
    def of(cls, keys: Column, cuts: NDArray[Any], room: Location, stage: str) -> Self:
        runs = Blocks.of(keys, run_rows()).zip(Blocks.ranges(len(keys), run_rows()))
        return cls(keys, dealt(runs.map(_asked), cuts, room, stage), room, stage)

    def distinct(self) -> Blocks[tuple[NDArray[Any], Rows]]:
        """Each heap's keys, ascending, and the first row that has each."""
        return self.heaps.map(_distinct, self.keys.dtype)

    def answered(
        self, answers: Blocks[NDArray[Any]], dtype: DTypeLike, shape: tuple[int, ...] = ()
    ) -> Column:
        """Each row's answer, from those to the `distinct` keys."""
        count, rows = len(self.keys), run_rows()
        replies = dealt(
            self.heaps.zip(answers).map(_replies), np.arange(rows, count, rows), self.room, self.stage
        )
        found = Blocks.of(self.keys, rows).zip(replies).map(_expanded).to_dask(rows, (count, *shape), dtype)
        return found if found.dtype == object else columns.stored(found)


def _asked(run: tuple[Any, ...]) -> list[Part]:
    keys, firsts = np.unique(run[0], return_index=True)
    return [(keys, firsts + run[1].start)]


def _distinct(heap: Heap, dtype: DTypeLike) -> tuple[NDArray[Any], Rows]:
    keys, rows = heap.joined(np.empty(0, dtype), np.empty(0, np.intp))
    distinct, firsts = np.unique(keys, return_index=True)
    return distinct, rows[firsts]


def _replies(answered: tuple[Any, ...]) -> list[Part]:
    """The answers, in the order of the rows that asked."""
    keys, rows = answered[0].joined(np.empty(0), np.empty(0, np.intp))
    order = rows.argsort()
    return [(rows[order], answered[1][np.unique(keys, return_inverse=True)[1][order]])]


def _expanded(run: tuple[Any, ...]) -> NDArray[Any]:
    rows, answers = run[1].joined()
    keys, found = run[0], np.empty_like(answers)
    which = np.unique(keys, return_inverse=True)[1]
    found[which[rows - rows.min()]] = answers  # the run's first row is the first with its key
    return np.asarray(found[which])
