"""Lazy sequences of row blocks: the passes over a cohort."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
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


@dataclass(frozen=True)
class Blocks(Generic[T]):
    """One value for each block of rows, computed when iterated, in index order.

    Functions are nested, not chained: a task loads a block, applies them all and drops the block before it
    loads the next. Each block has its own result, so nothing depends on how blocks are shared among tasks.
    """

    nodes: Sequence[GraphNode]
    graph: Graph  # whatever the nodes refer to
    span: int  # blocks in one task

    @staticmethod
    def of(array: Any, chunks: int | Sequence[int]) -> "Blocks[NDArray[Any]]":
        """A NumPy or Dask array in blocks of `chunks` rows (or of that shape), however it was chunked."""
        shape = (chunks, *array.shape[1:]) if isinstance(chunks, int) else tuple(chunks)
        if not isinstance(array, da.Array):
            starts = np.ndindex(
                *(math.ceil(size / step) for size, step in zip(array.shape, shape, strict=True))
            )
            return Blocks.holding(
                [
                    array[(*(slice(i * s, (i + 1) * s) for i, s in zip(at, shape, strict=True)), ...)]
                    for at in starts
                ]
            )
        array = array.rechunk(shape, method="tasks")
        keys = list(flatten(array.__dask_keys__()))
        graph = dict(array.__dask_optimize__(array.__dask_graph__(), keys))
        return Blocks([_inlined(key, graph) for key in keys], graph, _span(len(keys)))

    @staticmethod
    def holding(values: Iterable[U]) -> "Blocks[U]":
        """Values that the driver has, one for each block."""
        nodes = [DataNode(None, value) for value in values]
        return Blocks(nodes, {}, _span(len(nodes)))

    def __len__(self) -> int:
        return len(self.nodes)

    def map(self, function: Callable[..., U], *args: Any) -> "Blocks[U]":
        """`function(block, *args)` for each block. It must not change its arguments."""
        return Blocks([Task(None, function, node, *args) for node in self.nodes], self.graph, self.span)

    def zip(self, *others: "Blocks[Any]") -> "Blocks[tuple[Any, ...]]":
        """Tuples of corresponding blocks."""
        parts = (self, *others)
        nodes = [Task(None, _blocks, *row) for row in zip(*(part.nodes for part in parts), strict=True)]
        return Blocks(nodes, {key: node for part in parts for key, node in part.graph.items()}, self.span)

    def select(self, indices: Iterable[int]) -> "Blocks[T]":
        """Only these blocks; the others are never loaded."""
        nodes = [self.nodes[index] for index in indices]
        return Blocks(nodes, self.graph, _span(len(nodes)))

    def _tasks(self) -> Iterator[Task]:
        for start in range(0, len(self), self.span):
            yield Task(None, _blocks, *self.nodes[start : start + self.span])

    def cache(self, size: int = 0) -> "Blocks[T]":
        """Compute the blocks now and leave them with the workers, unless their `size` in bytes would not fit."""
        if not fits_in_memory(size):
            return self
        held = hold(self._tasks(), self.graph)
        keys = list(held)
        nodes = [Task(None, getitem, TaskRef(keys[i // self.span]), i % self.span) for i in range(len(self))]
        return replace(self, nodes=nodes, graph=held)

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
        return lazy_array(self.nodes, self.graph, (rows, *shape[1:]), shape, dtype)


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


def _span(blocks: int) -> int:
    return min(max(blocks // (2 * threads()), 1), _MOST_BLOCKS_PER_TASK) if blocks > 3 else 1


def _inlined(key: Any, graph: Graph) -> GraphNode:
    """The task behind `key`, to be nested in the one that uses it, so that a loaded block never travels."""
    node = graph[key]
    while isinstance(node, Alias) and node.target in graph and node.target != node.key:
        node = graph[node.target]
    return node if isinstance(node, Task | DataNode) else Alias(key)
