"""State that survives a killed job. Outside a job nothing is kept, so analyses need no second code path."""

import io
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infoshape_dask.io.location import Location

State = dict[str, NDArray[Any]]

# Saving takes at most one part in this many of a loop's time.
_WORK_PER_SAVE = 10
_folder: ContextVar[Location | None] = ContextVar("checkpoints", default=None)


@contextmanager
def kept_in(folder: Location | None) -> Iterator[None]:
    """Keep the checkpoints of the work done inside in `folder`, or nowhere."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Set apart the checkpoints of a step that one analysis runs several times."""
    folder = _folder.get()
    with kept_in(folder and folder / name):
        yield


class Checkpoint:
    """Named arrays, committed by one write. The name must be the same in every run of a job."""

    def __init__(self, name: str | None) -> None:
        folder = _folder.get()
        self._file = folder / f"{name}.npz" if folder and name else None
        self._next_save = 0.0

    def load(self) -> State | None:
        """The last saved state. A damaged one counts as none: its work is done again."""
        content = self._file and self._file.read()
        if not content:
            return None
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as archive:
                return dict(archive)
        except (zipfile.BadZipFile, ValueError, EOFError, OSError):
            return None

    def save(self, state: Mapping[str, ArrayLike]) -> None:
        if self._file:
            buffer = io.BytesIO()
            np.savez(buffer, allow_pickle=False, **state)
            self._file.write(buffer.getvalue())

    def offer(self, state: Callable[[], Mapping[str, ArrayLike]]) -> None:
        """Save after a loop's step, unless steps are so quick that saving each would slow the loop."""
        start = time.monotonic()
        if self._file and start >= self._next_save:
            self.save(state())
            self._next_save = start + _WORK_PER_SAVE * (time.monotonic() - start)


def once(name: str | None, compute: Callable[[], Mapping[str, ArrayLike]]) -> State:
    """The arrays that `compute` returns, taken from an earlier run of the job if it got that far."""
    checkpoint = Checkpoint(name)
    state = checkpoint.load()
    if state is None:
        state = {key: np.asarray(value) for key, value in compute().items()}
        checkpoint.save(state)
    return state
