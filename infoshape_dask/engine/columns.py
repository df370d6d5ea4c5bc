"""Arrays with a row for each specimen: in memory, or lazy where the driver should not hold them.

A large job's stay in its work folder, where workers write and read them. These functions take either kind, and
bring only their answer to the driver.
"""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, TypeVar

import dask.array as da
import dask.config
import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from infoshape_dask import schema
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.folding import Branch, total
from infoshape_dask.engine.spills import Arrays, Spill, packed, unpacked
from infoshape_dask.geometry import partitions
from infoshape_dask.io.location import Location

T = TypeVar("T")
Column = Any  # a NumPy or a Dask array
Rows = NDArray[np.intp]

ROWS = 1 << 16  # in a block of a column
_SORTED_AT_ONCE = 1 << 20


def _too_many(count: int) -> bool:
    return bool(count > dask.config.get("infoshape.held-specimens", schema.INDEXED_SPECIMENS))


def room(count: int) -> Location | None:
    """Where the columns of `count` specimens stay, unless the driver is to hold them."""
    return checkpoints.folder() if _too_many(count) else None


def of(dataset: xr.Dataset, variable: schema.Variable) -> Column:
    """A variable's data, which is read now if the specimens are few."""
    data = dataset.variables[variable.name].data
    return data if _too_many(len(data)) else np.asarray(data)


def kept(blocks: Blocks[Arrays], rows: int, count: int, stage: str) -> dict[str, Column]:
    """Columns of numbers from one pass, in which each block of `rows` gives its part of them by name."""
    return kept_and_folded(blocks.map(_alone), max, rows, count, stage)[0]


def kept_and_folded(
    blocks: Blocks[tuple[Arrays, T]], merge: Callable[[T, T], T], rows: int, count: int, stage: str
) -> tuple[dict[str, Column], T]:
    """As `kept`, where each block also gives a small result to `fold`."""
    if folder := room(count):
        spill, found = Spill.of(blocks, merge, folder, rows, count, stage)
        return spill.lazy(), found
    arrays, parts = zip(*blocks.tracked(stage), strict=True)
    columns = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    return columns, total((Branch(number, 1, part) for number, part in enumerate(parts)), merge)


def _alone(arrays: Arrays) -> tuple[Arrays, int]:
    return arrays, 0


def _is_lazy(*columns: Column) -> bool:
    return any(isinstance(column, da.Array) for column in columns)


def _rows(*columns: Column) -> int:
    """The blocks in which these are cheapest to read."""
    return min(int(column.chunksize[0]) for column in columns if _is_lazy(column))


def _with_starts(column: Column) -> Blocks[tuple[Any, ...]]:
    return Blocks.of(column, _rows(column)).zip(Blocks.ranges(len(column), _rows(column)))


def derived(function: Callable[..., NDArray[Any]], dtype: DTypeLike, *columns: Column) -> Column:
    """`function` of the columns, which it must take row by row. It is lazy if any of them is."""
    if not _is_lazy(*columns):
        return function(*columns)
    rows = _rows(*columns)
    first, *others = (Blocks.of(column, rows) for column in columns)
    shape = function(*(np.zeros((1, *column.shape[1:]), column.dtype) for column in columns)).shape[1:]
    return first.zip(*others).map(_called, function).to_dask(rows, (len(columns[0]), *shape), dtype)


def _called(columns: tuple[NDArray[Any], ...], function: Callable[..., T]) -> T:
    return function(*columns)


def folded(function: Callable[..., T], merge: Callable[[T, T], T], *columns: Column) -> T:
    """`function` of each block of the columns, merged. Lazy or not, they give the same result to the last digit."""
    if _is_lazy(*columns):
        first, *others = (Blocks.of(column, ROWS) for column in columns)
        blocks: Blocks[T] = first.zip(*others).map(_called, function)
        return blocks.fold(merge)
    parts = (
        function(*(column[at : at + ROWS] for column in columns)) for at in range(0, len(columns[0]), ROWS)
    )
    return total((Branch(number, 1, part) for number, part in enumerate(parts)), merge)


def count(flags: Column) -> int:
    """How many are true."""
    return int(folded(np.count_nonzero, add, flags))


def take(column: Column, rows: Any) -> NDArray[Any]:
    """The values in any `rows`. Only the blocks that hold some are read."""
    rows = np.asarray(rows, np.intp)
    if not _is_lazy(column):
        return np.asarray(np.asarray(column)[rows])
    if not len(rows):
        return np.empty((0, *column.shape[1:]), column.dtype)
    distinct, places = np.unique(rows % len(column), return_inverse=True)
    step = _rows(column)
    found: NDArray[Any] = np.concatenate(list(picks(Blocks.of(column, step), step, distinct).map(_taken)))
    return found[places.ravel()]


def picks(blocks: Blocks[T], step: int, rows: Rows) -> Blocks[tuple[T, Rows]]:
    """Those of the `blocks` of `step` rows that hold any of the ascending `rows`, each with their places in it."""
    block, within = np.divmod(rows, step)
    wanted, starts = np.unique(block, return_index=True)
    return blocks.select(wanted).zip(Blocks.holding(np.split(within, starts[1:])))


def _taken(pair: tuple[NDArray[Any], Rows]) -> NDArray[Any]:
    return pair[0][pair[1]]


def marked(column: Column, most: int | None = None) -> tuple[Rows, int]:
    """The first rows in which a flag is true or a text is not empty, and how many there are in all."""
    if not _is_lazy(column):
        return _marked((np.asarray(column), range(len(column))), most)
    return _with_starts(column).map(_marked, most).fold(partial(_more_marked, most))


def _marked(block: tuple[Any, ...], most: int | None) -> tuple[Rows, int]:
    values, rows = block
    found = np.flatnonzero(values != "" if values.dtype.kind in "OUT" else values)
    return found[:most] + rows.start, len(found)


def _more_marked(most: int | None, first: tuple[Rows, int], second: tuple[Rows, int]) -> tuple[Rows, int]:
    return np.concatenate([first[0], second[0]])[:most], first[1] + second[1]


def scattered(count: int, rows: Any, values: Any, blank: Any) -> Column:
    """A column of `count` that has `values` in the ascending `rows`, and `blank` in all others."""
    kind = object if isinstance(blank, str) else np.asarray(blank).dtype
    rows = np.asarray(rows, np.intp)
    values = np.broadcast_to(np.asarray(values, kind), rows.shape)
    if not room(count):
        return _filled((range(count), (rows, values)), blank)
    cuts = rows.searchsorted(range(ROWS, count, ROWS))
    entries = Blocks.holding(zip(np.split(rows, cuts), np.split(values, cuts), strict=True))
    return Blocks.ranges(count, ROWS).zip(entries).map(_filled, blank).to_dask(ROWS, (count,), kind)


def _filled(block: tuple[Any, ...], blank: Any) -> NDArray[Any]:
    span, (rows, values) = block
    column = np.full(len(span), blank, values.dtype)
    column[rows - span.start] = values
    return column


def repeats(digests: Column) -> tuple[Rows, Rows]:
    """The rows whose 64-bit digest an earlier row has, and for each the first such row. 0 counts as no digest."""
    folder = room(len(digests))
    if not (folder and _is_lazy(digests)):
        return _repeats(np.asarray(digests), np.arange(len(digests)))
    # Workers deal their rows into heaps by digest, and then each searches one heap.
    runs = Blocks.of(digests, _SORTED_AT_ONCE).zip(Blocks.ranges(len(digests), _SORTED_AT_ONCE))
    folder, starts = folder / "digests", range(0, len(digests), _SORTED_AT_ONCE)
    runs.map(_deal, folder, len(runs)).perform("looking for duplicates")
    heaps = Blocks.numbers(len(runs)).map(_search_heap, folder, starts).tracked("looking for duplicates")
    copies, firsts = map(np.concatenate, zip(*heaps, strict=True))
    folder.delete()
    order = copies.argsort()
    return copies[order], firsts[order]


def _deal(run: tuple[Any, ...], folder: Location, heaps: int) -> None:
    digests, rows = run
    heap = np.where(digests == 0, heaps, digests % np.uint64(heaps)).astype(np.uint16)
    order = heap.argsort(kind="stable")
    for number, part in enumerate(np.split(order, np.bincount(heap, minlength=heaps).cumsum())[:heaps]):
        (folder / f"{number}/{rows.start}").write(
            packed({"digests": digests[part], "rows": part + rows.start})
        )


def _search_heap(number: int, folder: Location, starts: range) -> tuple[Rows, Rows]:
    parts = [unpacked(folder / f"{number}/{start}") for start in starts]
    return _repeats(*(np.concatenate([part[name] for part in parts]) for name in ("digests", "rows")))


def _repeats(digests: NDArray[np.uint64], rows: Rows) -> tuple[Rows, Rows]:
    ordered = np.sort(digests)
    twice = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)]
    among = np.flatnonzero(np.isin(digests, twice))
    _, first, which = np.unique(digests[among], return_index=True, return_inverse=True)
    later = first[which] != np.arange(len(among))
    return rows[among[later]], rows[among[first[which[later]]]]


def fitted(cohort: xr.Dataset, clusters: int = 1) -> Column:
    """As `schema.fitted`, but lazy for a large lazy cohort."""
    usual = derived(_neither, bool, of(cohort, schema.INCOMPLETE), of(cohort, schema.OUTLIER))
    return usual if count(usual) >= clusters else schema.fitted(cohort, clusters)


def _neither(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return ~(first | second)


def sizes(labels: Column, groups: int = 0) -> Rows:
    """The members of each of at least `groups` groups."""
    return folded(partial(partitions.group_sizes, groups=groups), _padded_sum, labels)


def _padded_sum(first: Rows, second: Rows) -> Rows:
    length = max(len(first), len(second))
    return np.pad(first, (0, length - len(first))) + np.pad(second, (0, length - len(second)))


def largest_first(labels: Column, clusters: int) -> tuple[Column, Rows]:
    """The labels renumbered from 0 by falling size, and the old number of each new cluster.

    Equal sizes go by first member, so that the old numbers do not matter.
    """
    if not _is_lazy(labels):
        return partitions.largest_first(labels, clusters)
    members, first = _with_starts(labels).map(_census, clusters).fold(_more_census)
    order = np.lexsort((first, -members))
    return derived(np.append(np.argsort(order), -1).astype(np.int32).take, np.int32, labels), order


def _census(block: tuple[Any, ...], clusters: int) -> tuple[Rows, Rows]:
    labels, rows = block
    first = np.full(clusters + 1, schema.MAX_SPECIMENS)
    np.minimum.at(first, labels, np.arange(rows.start, rows.stop))
    return partitions.group_sizes(labels, clusters), first[:-1]


def _more_census(first: tuple[Rows, Rows], second: tuple[Rows, Rows]) -> tuple[Rows, Rows]:
    return first[0] + second[0], np.minimum(first[1], second[1])


def ranked(flags: Column, choose: Callable[[int], Rows]) -> Rows:
    """The rows of some true flags. Given how many there are, `choose` says which, by their ascending ranks."""
    if not _is_lazy(flags):
        rows = np.flatnonzero(flags)
        return rows[choose(len(rows))]
    blocks = Blocks.of(flags, ROWS)
    ends = np.cumsum(list(blocks.map(np.count_nonzero)))
    ranks = choose(int(ends[-1]))
    shares = np.split(ranks, ranks.searchsorted(ends[:-1]))
    within = Blocks.holding(map(np.subtract, shares, [0, *ends[:-1]]))
    return np.concatenate(list(blocks.zip(within, Blocks.ranges(len(flags), ROWS)).map(_at_ranks)))


def _at_ranks(block: tuple[Any, ...]) -> Rows:
    flags, ranks, rows = block
    return np.asarray(np.flatnonzero(flags)[ranks] + rows.start)
