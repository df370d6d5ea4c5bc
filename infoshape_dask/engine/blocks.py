"""Lazy sequences of row blocks: the passes over a cohort."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, islice, product
from operator import getitem
from typing import Any, Generic, TypeVar

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef
from numpy.typing import DTypeLike, NDArray

from infoshape_dask.engine import progress
from infoshape_dask.engine.scheduling import Graph, fits_in_memory, hold, stream, threads

T = TypeVar("T")
U = TypeVar("U")

_MOST_BLOCKS_PER_TASK = 16


def _blocks(*values: T) -> tuple[T, ...]:
    return values


def _itself(value: T) -> T:
    return value


def _mapped(outer: Callable[..., U], args: tuple[Any, ...], inner: Callable[..., Any], *values: Any) -> U:
    return outer(inner(*values), *args)


def _zipped(parts: Sequence[tuple[Callable[..., Any], int]], *values: Any) -> tuple[Any, ...]:
    remaining = iter(values)
    return tuple(function(*islice(remaining, count)) for function, count in parts)


def _cached_blocks(function: Callable[..., T], *sources: Sequence[Any]) -> tuple[T, ...]:
    return tuple(map(function, *sources))


@dataclass(frozen=True)
class _Held:
    """Blocks that the workers hold, `span` of them under each key."""

    keys: Sequence[Any]
    span: int
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> GraphNode:
        return Task(None, getitem, TaskRef(self.keys[index // self.span]), index % self.span)


@dataclass(frozen=True)
class Blocks(Generic[T]):
    """One value for each block of rows, computed when iterated, in index order.

    A task loads a block, applies all functions to it, and drops it before it loads the next. Each block has its
    own result, so nothing depends on how blocks are shared among tasks.
    """

    sources: tuple[Sequence[GraphNode] | _Held, ...]  # each has a node for every block
    graph: Graph  # whatever the nodes refer to
    span: int  # blocks in one task
    function: Callable[..., T] = _itself  # of a block's value in each source

    @staticmethod
    def of(array: Any, chunks: int | Sequence[int]) -> "Blocks[NDArray[Any]]":
        """A NumPy or Dask array in blocks of `chunks` rows (or of that shape), however it was chunked."""
        shape = (chunks, *array.shape[1:]) if isinstance(chunks, int) else tuple(chunks)
        if not isinstance(array, da.Array):
            cuts = (
                [slice(start, start + step) for start in range(0, size, step)]
                for size, step in zip(array.shape, shape, strict=True)
            )
            return Blocks.holding(array[(*region, ...)] for region in product(*cuts))
        array = array.rechunk(shape, method="tasks")
        keys = list(flatten(array.__dask_keys__()))
        graph = dict(array.__dask_optimize__(array.__dask_graph__(), keys))
        return Blocks(([_inlined(key, graph) for key in keys],), graph, _span(len(keys)))

    @staticmethod
    def holding(values: Iterable[U]) -> "Blocks[U]":
        """Values that the driver has, one for each block."""
        nodes = [DataNode(None, value) for value in values]
        return Blocks((nodes,), {}, _span(len(nodes)))

    def __len__(self) -> int:
        return len(self.sources[0])

    def nodes(self, start: int = 0, count: int | None = None) -> list[Task]:
        """A node for each of `count` blocks from `start`, to be nested in a task."""
        indices = range(len(self))[start:][:count]
        return [Task(None, self.function, *(source[index] for source in self.sources)) for index in indices]

    def map(self, function: Callable[..., U], *args: Any) -> "Blocks[U]":
        """`function(block, *args)` for each block. It must not change its arguments."""
        return Blocks(self.sources, self.graph, self.span, partial(_mapped, function, args, self.function))

    def zip(self, *others: "Blocks[Any]") -> "Blocks[tuple[Any, ...]]":
        """Tuples of corresponding blocks."""
        parts = (self, *others)
        assert all(len(part) == len(self) for part in others)
        return Blocks(
            tuple(source for part in parts for source in part.sources),
            {key: node for part in parts for key, node in part.graph.items()},
            self.span,
            partial(_zipped, [(part.function, len(part.sources)) for part in parts]),
        )

    def select(self, indices: Iterable[int]) -> "Blocks[T]":
        """Only these blocks; the others are never loaded."""
        chosen = list(indices)
        sources = tuple([source[index] for index in chosen] for source in self.sources)
        return replace(self, sources=sources, span=_span(len(chosen)))

    def singly(self) -> "Blocks[T]":
        """The same blocks with a task for each, as suits long work or large results."""
        return replace(self, span=1)

    def broadcast(self, items: Iterable[U]) -> "Blocks[tuple[T, U]]":
        """The one block that this has, paired with each of `items`."""
        assert len(self) == 1
        others = Blocks.holding(items)
        return self.select([0] * len(others)).zip(others)

    def few_at_a_time(self, stage: str) -> Iterator[T]:
        """The blocks' values, of which only two for each thread exist at once, since each may be large."""
        return progress.track(
            chain.from_iterable(stream(self.singly()._tasks(), self.graph, 2)), stage, len(self)
        )

    def _tasks(self) -> Iterator[Task]:
        held = [
            source.keys for source in self.sources if isinstance(source, _Held) and source.span == self.span
        ]
        if len(held) == len(self.sources):
            # An iteration over cached blocks is so quick that a node for each would cost as much as the work.
            return (
                Task(None, _cached_blocks, self.function, *map(TaskRef, keys))
                for keys in zip(*held, strict=True)
            )
        return (
            Task(None, _blocks, *self.nodes(start, self.span)) for start in range(0, len(self), self.span)
        )

    def cache(self, size: int = 0) -> "Blocks[T]":
        """Compute the blocks now and leave them with the workers, unless their `size` in bytes would not fit."""
        if not fits_in_memory(size):
            return self
        held = hold(self._tasks(), self.graph)
        return Blocks((_Held(list(held), self.span, len(self)),), held, self.span)

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(stream(self._tasks(), self.graph))

    def tracked(self, stage: str) -> Iterator[T]:
        """The blocks' values, with progress events."""
        return progress.track(self, stage, len(self))

    def fold(self, merge: Callable[[T, T], T], stage: str | None = None) -> T:
        """The blocks' values merged in index order, so that sums round the same way on any cluster."""
        return reduce(merge, self.tracked(stage) if stage else self)

    def to_dask(self, rows: int, shape: Sequence[int], dtype: DTypeLike) -> da.Array:
        """A lazy array of `shape` from blocks that are arrays of `rows` rows."""
        return lazy_array(self.nodes(), self.graph, (rows, *shape[1:]), shape, dtype)


def lazy_array(
    nodes: Iterable[GraphNode], graph: Graph, chunks: Sequence[int], shape: Sequence[int], dtype: DTypeLike
) -> da.Array:
    """A Dask array whose chunks, in row-major order, are the values of `nodes`."""
    name = f"blocks-{uuid.uuid4().hex}"
    sizes = da.core.normalize_chunks(tuple(chunks), tuple(shape))
    keys = [(name, *index) for index in np.ndindex(*map(len, sizes))]
    tasks = {key: node.substitute({}, key=key) for key, node in zip(keys, nodes, strict=True)}
    return da.Array({**graph, **tasks}, name, sizes, meta=np.empty((0,) * len(shape), dtype))


def run(calls: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The results of independent calls, in order, each from a task of its own."""
    return stream((Task(None, call) for call in calls), {})


def run_in_windows(calls: Iterable[Callable[[], T]], window: int) -> Iterator[T]:
    """As `run`, for calls that hold much memory: only `window` are made ahead. A lone one is not worth a task."""
    remaining = iter(calls)
    while wave := list(islice(remaining, window)):
        yield from run(wave) if len(wave) > 1 else [wave[0]()]


def _span(blocks: int) -> int:
    """The blocks in one task, such that every thread gets the same number of tasks, and at least two."""
    if blocks <= 3:
        return 1
    shares = 2 * threads()
    return math.ceil(blocks / shares / math.ceil(blocks / shares / _MOST_BLOCKS_PER_TASK))


def _inlined(key: Any, graph: Graph) -> GraphNode:
    """The task behind `key`, to be nested in the one that uses it, so that a loaded block never travels."""
    node = graph[key]
    while isinstance(node, Alias) and node.target in graph and node.target != node.key:
        node = graph[node.target]
    return node if isinstance(node, Task | DataNode) else Alias(key)
