"""Progress as events. The engine emits them; whoever runs the job decides how to show them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """`done` of `total` steps of `stage` are finished. `total` is None where it is not known."""

    stage: str
    done: int
    total: int | None


_listeners: ContextVar[tuple[Callable[[Progress], None], ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Callable[[Progress], None]) -> Iterator[None]:
    """Call `listener` with every event from the work done inside, on the thread that drives it."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def report(stage: str, done: int, total: int | None = None) -> None:
    """Emit one event."""
    for listener in _listeners.get():
        listener(Progress(stage, done, total))


def track(steps: Iterable[T], stage: str, total: int, done: int = 0) -> Iterator[T]:
    """`steps`, with an event after each has been dealt with."""
    report(stage, done, total)
    for count, step in enumerate(steps, done + 1):
        yield step
        report(stage, count, total)
