"""Merging the blocks' results in one binary tree, whichever task or process holds which of its branches."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Branch(NamedTuple, Generic[T]):
    """The result of `size` blocks from `start`. The size is a power of two that divides the start."""

    start: int
    size: int
    value: T


def merged(branches: Iterable[Branch[T]], merge: Callable[[T, T], T]) -> list[Branch[T]]:
    """Consecutive `branches`, of which every two that share a fork have become one."""
    stack: list[Branch[T]] = []
    for branch in branches:
        stack.append(branch)
        while (
            len(stack) > 1 and stack[-2].size == stack[-1].size and stack[-2].start // stack[-2].size % 2 == 0
        ):
            right, left = stack.pop(), stack.pop()
            stack.append(Branch(left.start, 2 * left.size, merge(left.value, right.value)))
    return stack


def total(branches: Iterable[Branch[T]], merge: Callable[[T, T], T]) -> T:
    """The result of all blocks."""
    return reduce(merge, (branch.value for branch in merged(branches, merge)))
