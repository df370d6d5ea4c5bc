"""Dask arrays that remember what they were made from, so that a pass can go straight to that and needs no graph."""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import GraphNode
from numpy.typing import DTypeLike


@dataclass(frozen=True, eq=False)
class _Graph(Mapping[Any, Any]):
    """The tasks of an array, made only when Dask asks for them."""

    name: str
    grid: tuple[int, ...]
    node: Callable[[int], GraphNode]
    others: Mapping[Any, Any]
    origin: Any

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[0] == self.name:
            return self.node(int(np.ravel_multi_index(key[1:], self.grid))).substitute({}, key=key)
        return self.others[key]

    def __iter__(self) -> Iterator[Any]:
        return chain(self.others, product([self.name], *map(range, self.grid)))

    def __len__(self) -> int:
        return len(self.others) + math.prod(self.grid)


def lazy_array(
    node: Callable[[int], GraphNode],
    graph: Mapping[Any, Any],
    chunks: Sequence[int],
    shape: Sequence[int],
    dtype: DTypeLike,
    origin: Any = None,
) -> da.Array:
    """An array whose chunks, numbered in row-major order, are the values of `node`, which may refer to `graph`."""
    name, sizes = f"blocks-{uuid.uuid4().hex}", da.core.normalize_chunks(tuple(chunks), tuple(shape))
    tasks = _Graph(name, tuple(map(len, sizes)), node, graph, origin)
    return da.Array(tasks, name, sizes, meta=np.empty((0,) * len(shape), dtype))


def origin_of(array: da.Array) -> Any:
    """The `origin` of an array from `lazy_array`; None for any other, and for one that was changed since."""
    tasks = getattr(array.dask.layers.get(array.name), "mapping", None)
    return tasks.origin if isinstance(tasks, _Graph) else None
