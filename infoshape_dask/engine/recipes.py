"""How a block is made from its number.

A task carries a recipe and the numbers of its blocks, so its size does not grow with them. Only what the driver
lists block by block, such as an array in its memory, is cut down to the task's share.
"""

import uuid
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from dask.task_spec import GraphNode, Task, TaskRef

# By number: all of them on the driver, and in a task those that it needs.
Listing = Sequence[Any] | Mapping[int, Any]


@dataclass(frozen=True, eq=False)
class Recipe(ABC):
    parts: tuple["Recipe", ...]

    @abstractmethod
    def make(self, number: int, maker: "Maker") -> Any: ...

    def wants(self, numbers: Collection[int]) -> Collection[int]:
        """The blocks of the parts that go into these."""
        return numbers

    def share(self, numbers: Collection[int], keys: dict[Any, None]) -> Self:
        """All that is needed for these blocks. The results of other tasks that they use are added to `keys`."""
        return self


class Number(Recipe):
    """The number itself."""

    def make(self, number: int, maker: "Maker") -> int:
        return number


@dataclass(frozen=True, eq=False)
class Listed(Recipe):
    """A Dask node for each block, which is run only when its turn comes."""

    nodes: Listing

    def make(self, number: int, maker: "Maker") -> Any:
        node = self.nodes[number]
        return node(maker.given) if isinstance(node, GraphNode) else node

    def share(self, numbers: Collection[int], keys: dict[Any, None]) -> Self:
        nodes = {number: self.nodes[number] for number in numbers}
        for node in nodes.values():
            keys |= dict.fromkeys(node.dependencies if isinstance(node, GraphNode) else ())
        return replace(self, nodes=nodes)


@dataclass(frozen=True, eq=False)
class Held(Recipe):
    """Blocks that the workers hold, `span` of them under each key."""

    keys: Listing
    span: int

    def make(self, number: int, maker: "Maker") -> Any:
        return maker.given[self.keys[number // self.span]][number % self.span]

    def share(self, numbers: Collection[int], keys: dict[Any, None]) -> Self:
        own = {place: self.keys[place] for place in {number // self.span for number in numbers}}
        keys |= dict.fromkeys(own.values())
        return replace(self, keys=own)


@dataclass(frozen=True, eq=False)
class Applied(Recipe):
    """A function of the parts' blocks, and of further arguments."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()

    def make(self, number: int, maker: "Maker") -> Any:
        return self.function(*[maker.block(part, number) for part in self.parts], *self.args)


@dataclass(frozen=True, eq=False)
class Selected(Recipe):
    """Some of one part's blocks, in any order."""

    chosen: Listing

    def make(self, number: int, maker: "Maker") -> Any:
        return maker.block(self.parts[0], self.chosen[number])

    def wants(self, numbers: Collection[int]) -> Collection[int]:
        return {self.chosen[number] for number in numbers}

    def share(self, numbers: Collection[int], keys: dict[Any, None]) -> Self:
        return replace(self, chosen={number: self.chosen[number] for number in numbers})


@dataclass(frozen=True, eq=False)
class Regrouped(Recipe):
    """Blocks of `rows` from one part's blocks of `part_rows`, of `count` rows in all.

    `function` gets the rows that are wanted, counted from the first of the part's blocks, and those blocks, which
    are made anew each time that it goes through them.
    """

    count: int
    rows: int
    part_rows: int
    function: Callable[[slice, Iterable[Any]], Any]

    def _covering(self, number: int) -> range:
        stop = min((number + 1) * self.rows, self.count)
        return range(number * self.rows // self.part_rows, -(-stop // self.part_rows))

    def make(self, number: int, maker: "Maker") -> Any:
        skip = number * self.rows % self.part_rows
        blocks = _Made(partial(maker.block, self.parts[0]), self._covering(number))
        return self.function(slice(skip, skip + self.rows), blocks)

    def wants(self, numbers: Collection[int]) -> Collection[int]:
        return {inner for number in numbers for inner in self._covering(number)}


@dataclass(frozen=True, eq=False)
class Spliced(Recipe):
    """Arrays that are joined from pieces of one part's arrays. Each lists its pieces as (block, start, stop)."""

    pieces: Listing

    def make(self, number: int, maker: "Maker") -> Any:
        pieces = self.pieces[number]
        return np.concatenate([maker.block(self.parts[0], at)[start:stop] for at, start, stop in pieces])

    def wants(self, numbers: Collection[int]) -> Collection[int]:
        return {piece[0] for number in numbers for piece in self.pieces[number]}

    def share(self, numbers: Collection[int], keys: dict[Any, None]) -> Self:
        return replace(self, pieces={number: self.pieces[number] for number in numbers})


@dataclass(frozen=True)
class _Made:
    make: Callable[[int], Any]
    numbers: range

    def __iter__(self) -> Iterator[Any]:
        return map(self.make, self.numbers)


class Maker:
    """Inside a task, makes a recipe's blocks. One that goes into several others is made once."""

    def __init__(self, recipe: Recipe, given: Mapping[Any, Any]) -> None:
        self._recipe, self.given = recipe, given
        uses = Counter[Recipe]()
        for step in _steps(recipe):
            again = isinstance(step, Selected | Spliced) or (
                isinstance(step, Regrouped) and step.rows % step.part_rows > 0
            )
            uses.update(step.parts * (1 + again))
        self._latest: dict[Recipe, tuple[int, Any]] = {step: (-1, None) for step in uses if uses[step] > 1}

    def __call__(self, number: int) -> Any:
        return self.block(self._recipe, number)

    def block(self, recipe: Recipe, number: int) -> Any:
        if recipe not in self._latest:
            return recipe.make(number, self)
        if self._latest[recipe][0] != number:
            self._latest[recipe] = -1, None  # frees the last block before the next is made
            self._latest[recipe] = number, recipe.make(number, self)
        return self._latest[recipe][1]


@dataclass(frozen=True)
class Orders:
    """Makes the tasks for one recipe."""

    recipe: Recipe
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def _listing(self) -> list[Recipe]:
        """The steps that must be cut down for each task, every one before its parts."""
        found: dict[Recipe, None] = {}
        for step in reversed(_steps(self.recipe)):
            if isinstance(step, Listed | Held | Selected | Spliced) or any(
                part in found for part in step.parts
            ):
                found[step] = None
        return list(reversed(found))

    def task(self, numbers: Collection[int], use: Callable[..., Any], *args: Any) -> Task:
        """The task that returns `use(maker, numbers, *args)`, where the maker can make these blocks."""
        wanted: dict[Recipe, set[int]] = defaultdict(set, {self.recipe: set(numbers)})
        for step in self._listing:
            for part in step.parts:
                wanted[part].update(step.wants(wanted[step]))
        shares: dict[Recipe, Recipe] = {}
        keys: dict[Any, None] = {}
        for step in reversed(self._listing):
            share = step.share(wanted[step], keys)
            parts = tuple(shares.get(part, part) for part in step.parts)
            shares[step] = replace(share, parts=parts) if parts else share
        order = _Order(self.name, shares.get(self.recipe, self.recipe), numbers, tuple(keys), use, args)
        return Task(None, _blocks, order, *map(TaskRef, keys))


@dataclass(frozen=True, eq=False)
class _Order:
    """One object, into which Dask does not look."""

    name: str
    recipe: Recipe
    numbers: Collection[int]
    keys: tuple[Any, ...]
    use: Callable[..., Any]
    args: tuple[Any, ...]

    def __dask_tokenize__(self) -> tuple[str, ...]:
        """Otherwise Dask would hash every array in the recipe, for every task."""
        return self.name, self.use.__name__, repr(self.numbers)


def _blocks(order: _Order, *given: Any) -> Any:
    maker = Maker(order.recipe, dict(zip(order.keys, given, strict=True)))
    return order.use(maker, order.numbers, *order.args)


def _steps(recipe: Recipe) -> list[Recipe]:
    """The recipe and all that it is made of, each once and before its parts."""
    found: dict[Recipe, None] = {}

    def visit(step: Recipe) -> None:
        if step not in found:
            for part in step.parts:
                visit(part)
            found[step] = None

    visit(recipe)
    return list(reversed(found))
