"""Lazy sequences of row blocks: the passes over a cohort."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, pairwise, product
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import Alias, DataNode, GraphNode, Task
from numpy.typing import DTypeLike, NDArray

from infoshape_dask.engine import progress
from infoshape_dask.engine.folding import Branch, merged, total
from infoshape_dask.engine.recipes import (
    Applied,
    Held,
    Listed,
    Maker,
    Number,
    Orders,
    Recipe,
    Regrouped,
    Selected,
    Spliced,
)
from infoshape_dask.engine.scheduling import (
    Graph,
    active_client,
    fits_in_memory,
    hold,
    hold_and_report,
    stream,
    threads,
)
from infoshape_dask.io.chunks import ChunkedArray
from infoshape_dask.io.lazy import lazy_array, origin_of

T = TypeVar("T")
U = TypeVar("U")

_MOST_RETURNED = 16  # blocks in a task that sends them all to the driver
_MOST_KEPT = 256  # and in one that folds them, leaves them with its worker, or sends little of them

# The recipes for lazy arrays, by name and cut: two uses of one array in a pass then share its reads.
_known: WeakValueDictionary[tuple[str, tuple[int, ...]], Recipe] = WeakValueDictionary()


class _Origin(NamedTuple):
    """What `to_dask` made an array from."""

    blocks: "Blocks[Any]"
    rows: int


@dataclass(frozen=True)
class Blocks(Generic[T]):
    """One value for each block of rows, computed when iterated, in index order.

    A task loads a block, applies all functions to it, and drops it before it loads the next. Each block has its
    own result, so nothing depends on how blocks are shared among tasks.
    """

    recipe: Recipe
    count: int
    graph: Graph  # whatever the recipe refers to
    span: int | None = None  # blocks in one task, if that must not follow the cluster

    @staticmethod
    def of(array: Any, chunks: int | Sequence[int]) -> "Blocks[NDArray[Any]]":
        """A NumPy or Dask array in blocks of `chunks` rows (or of that shape), however it was chunked."""
        shape = (chunks, *array.shape[1:]) if isinstance(chunks, int) else tuple(chunks)
        if isinstance(array, da.Array):
            blocks = _of_lazy(array, shape)
            if blocks.graph:  # its recipe may name tasks that only this graph has
                return blocks
            return replace(blocks, recipe=_known.setdefault((array.name, shape), blocks.recipe))
        cuts = (
            [slice(start, start + step) for start in range(0, size, step)]
            for size, step in zip(array.shape, shape, strict=True)
        )
        return Blocks.holding(array[(*region, ...)] for region in product(*cuts))

    @staticmethod
    def holding(values: Iterable[U]) -> "Blocks[U]":
        """Values that the driver has, one for each block."""
        listed = list(values)
        return Blocks(Listed((), listed), len(listed), {})

    @staticmethod
    def numbers(count: int) -> "Blocks[int]":
        """Each block's number."""
        return Blocks(Number(()), count, {})

    @staticmethod
    def ranges(count: int, rows: int) -> "Blocks[range]":
        """Each block's rows, where `count` are cut into blocks of `rows`."""
        return Blocks.numbers(-(-count // rows)).map(_range, count, rows)

    def __len__(self) -> int:
        return self.count

    def map(self, function: Callable[..., U], *args: Any) -> "Blocks[U]":
        """`function(block, *args)` for each block. It must not change its arguments."""
        return Blocks(Applied((self.recipe,), function, args), self.count, self.graph, self.span)

    def zip(self, *others: "Blocks[Any]") -> "Blocks[tuple[Any, ...]]":
        """Tuples of corresponding blocks. Whatever several of them are made from is read and computed once."""
        parts = (self, *others)
        assert all(len(part) == len(self) for part in others)
        return Blocks(
            Applied(tuple(part.recipe for part in parts), _together),
            self.count,
            {key: node for part in parts for key, node in part.graph.items()},
            next((part.span for part in parts if part.span), None),
        )

    def select(self, indices: Iterable[int]) -> "Blocks[T]":
        """Only these blocks; the others are never loaded."""
        chosen = np.fromiter(indices, int).tolist()
        if chosen == list(range(self.count)):
            return self
        return Blocks(Selected((self.recipe,), chosen), len(chosen), self.graph)

    def regrouped(
        self, count: int, rows: int, new_rows: int, function: Callable[[slice, Iterable[T]], U]
    ) -> "Blocks[U]":
        """Blocks of `new_rows` from these, which cut `count` into blocks of `rows`; see `Regrouped`."""
        recipe = Regrouped((self.recipe,), count, new_rows, rows, function)
        return Blocks(recipe, -(-count // new_rows), self.graph)

    def spliced(self, lengths: NDArray[np.intp], new_lengths: NDArray[np.intp]) -> "Blocks[T]":
        """Arrays of `new_lengths` from these, which have `lengths`. Those without rows are not loaded."""
        filled = np.flatnonzero(lengths)
        ends, pieces = np.cumsum(lengths[filled]), []
        starts = ends - lengths[filled]
        for start, stop in pairwise([0, *np.cumsum(new_lengths).tolist()]):
            first = min(int(ends.searchsorted(start, "right")), len(ends) - 1)
            covering = range(first, max(int(ends.searchsorted(stop)), first) + 1)
            pieces.append([(filled[at], max(start - starts[at], 0), stop - starts[at]) for at in covering])
        return Blocks(Spliced((self.recipe,), pieces), len(pieces), self.graph)

    def singly(self) -> "Blocks[T]":
        """The same blocks with a task for each, as suits long work or large results."""
        return replace(self, span=1)

    def broadcast(self, items: Iterable[U]) -> "Blocks[tuple[T, U]]":
        """The one block that this has, paired with each of `items`."""
        assert len(self) == 1
        others = Blocks.holding(items)
        return replace(self.select([0] * len(others)), span=None).zip(others)

    @cached_property
    def _orders(self) -> Orders:
        return Orders(self.recipe)

    def node(self, number: int) -> Task:
        """A task for one block."""
        return self._orders.task((number,), _only)

    def batch(self, start: int, count: int) -> Task:
        """To nest in a task: up to `count` blocks from `start`."""
        return self._orders.task(range(start, min(start + count, self.count)), _each)

    def _span(self, most: int, least: int = 2) -> int:
        """The blocks in one task, such that every thread gets the same number of tasks, and at `least` so many."""
        if self.span or self.count <= 3:
            return self.span or 1
        each = self.count / (least * threads())
        return math.ceil(each / math.ceil(each / most))

    def _tasks(self, span: int, use: Callable[..., Any], *args: Any) -> Iterator[Task]:
        for start in range(0, self.count, span):
            yield self._orders.task(range(start, min(start + span, self.count)), use, *args)

    def few_at_a_time(self, stage: str) -> Iterator[T]:
        """The blocks' values, of which only two for each thread exist at once, since each may be large."""
        return progress.track(stream(self._tasks(1, _only), self.graph, 2), stage, len(self))

    def cache(self, size: int = 0) -> "Blocks[T]":
        """Compute the blocks now and leave them with the workers, unless their `size` in bytes would not fit."""
        if not fits_in_memory(size):
            return self
        # Held blocks stay where they are, so more tasks could not even out later passes, and would only cost time.
        span = self._span(_MOST_KEPT, 1)
        return self._held(hold(self._tasks(span, _each), self.graph), span)

    def cache_and_fold(self, part: Callable[[T], U], merge: Callable[[U, U], U]) -> tuple["Blocks[T]", U]:
        """As `cache`, and in the same round trip the `fold` of a small `part` of each block."""
        span = self._span(_MOST_KEPT)
        reports = (partial(_parts_merged, start, part, merge) for start in range(0, self.count, span))
        held, branches = hold_and_report(self._tasks(span, _each), self.graph, reports)
        return self._held(held, span), total(chain.from_iterable(branches), merge)

    def _held(self, held: Graph, span: int) -> "Blocks[T]":
        return Blocks(Held((), list(held), span), self.count, held, span)

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(stream(self._tasks(self._span(_MOST_RETURNED), _each), self.graph))

    def listed(self, share: float = 0.0) -> list[T]:
        """All the blocks' values, each about that `share` of a block. Small ones take fewer tasks than iterating."""
        span = self._span(math.ceil(1 / max(share, 1 / _MOST_KEPT)))
        return list(chain.from_iterable(stream(self._tasks(span, _each), self.graph)))

    def tracked(self, stage: str) -> Iterator[T]:
        """The blocks' values, with progress events."""
        return progress.track(self, stage, len(self))

    def fold(self, merge: Callable[[T, T], T], stage: str | None = None) -> T:
        """The blocks' values merged on the workers. `merge` is associative, and changes neither argument.

        Neighbours merge in one fixed tree, so that sums round the same way on any cluster.
        """
        tasks = self._tasks(self._span(_MOST_KEPT), _folded, merge)
        branches: Iterable[Branch[T]] = chain.from_iterable(stream(tasks, self.graph))
        return total(_reported(branches, stage, self.count) if stage else branches, merge)

    def perform(self, stage: str | None = None) -> None:
        """Compute blocks that are wanted only for what they write, and return nothing."""
        if self.count:
            self.map(_nothing).fold(_nothing, stage)

    def to_dask(self, rows: int, shape: Sequence[int], dtype: DTypeLike) -> da.Array:
        """A lazy array of `shape` from blocks that are arrays of `rows` rows."""
        return lazy_array(self.node, self.graph, (rows, *shape[1:]), shape, dtype, _Origin(self, rows))

    def to_numpy(self, rows: int, shape: Sequence[int], dtype: DTypeLike, stage: str) -> NDArray[Any]:
        """Likewise, but in memory. Threads put their blocks in place themselves."""
        whole = np.empty(shape, dtype)
        numbered = self.zip(Blocks.numbers(self.count))
        if active_client():
            for block in numbered.few_at_a_time(stage):
                _put(block, whole, rows)
        else:
            numbered.map(_put, whole, rows).perform(stage)
        return whole


def run(calls: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The results of independent calls, in order, each from a task of its own."""
    return stream((Task(None, call) for call in calls), {})


def run_in_windows(calls: Iterable[Callable[[], T]], window: int) -> Iterator[T]:
    """As `run`, for calls that hold much memory: only `window` are made ahead. A lone one is not worth a task."""
    remaining = iter(calls)
    while wave := list(islice(remaining, window)):
        yield from run(wave) if len(wave) > 1 else [wave[0]()]


def _of_lazy(array: da.Array, shape: tuple[int, ...]) -> Blocks[NDArray[Any]]:
    origin, count = origin_of(array), len(array)
    if isinstance(origin, ChunkedArray):
        chunks = Blocks.numbers(array.npartitions).map(origin.numbered)
        chunks = replace(chunks, recipe=_known.setdefault((array.name, origin.chunks), chunks.recipe))
        if origin.chunks == shape:
            return chunks
        origin = _Origin(chunks, origin.chunks[0]) if array.npartitions == array.numblocks[0] else None
    if origin and shape[1:] == array.shape[1:]:
        if min(origin.rows, count) == min(shape[0], count):
            return origin.blocks  # type: ignore[no-any-return]
        return origin.blocks.regrouped(count, origin.rows, shape[0], _recut)  # type: ignore[no-any-return]
    array = array.rechunk(shape, method="tasks")
    keys = list(flatten(array.__dask_keys__()))
    graph = dict(array.__dask_optimize__(array.__dask_graph__(), keys))
    return Blocks(Listed((), [_inlined(key, graph) for key in keys]), len(keys), graph)


def _inlined(key: Any, graph: Graph) -> GraphNode:
    """The task behind `key`, to be nested in the one that uses it, so that a loaded block never travels."""
    node = graph[key]
    while isinstance(node, Alias) and node.target in graph and node.target != node.key:
        node = graph[node.target]
    return node if isinstance(node, Task | DataNode) else Alias(key)


def _recut(rows: slice, blocks: Iterable[NDArray[Any]]) -> NDArray[Any]:
    pieces, start = [], 0
    for block in blocks:
        pieces.append(block[max(rows.start - start, 0) : rows.stop - start])
        start += len(block)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _reported(branches: Iterable[Branch[T]], stage: str, count: int) -> Iterator[Branch[T]]:
    progress.report(stage, 0, count)
    for branch in branches:
        yield branch
        progress.report(stage, branch.start + branch.size, count)


def _range(number: int, count: int, rows: int) -> range:
    return range(number * rows, min((number + 1) * rows, count))


def _put(block: tuple[Any, ...], whole: NDArray[Any], rows: int) -> None:
    values, number = block
    whole[number * rows : (number + 1) * rows] = values


def _together(*values: Any) -> tuple[Any, ...]:
    return values


def _nothing(*_: Any) -> None:
    return None


def _only(maker: Maker, numbers: Sequence[int]) -> Any:
    return maker(numbers[0])


def _each(maker: Maker, numbers: range) -> tuple[Any, ...]:
    return tuple(map(maker, numbers))


def _folded(maker: Maker, numbers: range, merge: Callable[[T, T], T]) -> list[Branch[T]]:
    return merged((Branch(number, 1, maker(number)) for number in numbers), merge)


def _parts_merged(
    start: int, part: Callable[[T], U], merge: Callable[[U, U], U], blocks: Sequence[T]
) -> list[Branch[U]]:
    return merged((Branch(number, 1, part(block)) for number, block in enumerate(blocks, start)), merge)
