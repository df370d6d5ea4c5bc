"""State that survives a killed job. Outside a job nothing is kept, so analyses need no second code path."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import dask.array as da
import numpy as np

from infoshape_dask.engine.spills import Spill, packed, unpacked
from infoshape_dask.io.chunks import DamagedStoreError
from infoshape_dask.io.location import Location

State = dict[str, Any]  # of arrays

_SPILL = "(spill)"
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
    outer = folder()
    with kept_in(outer and outer / name):
        yield


def folder() -> Location | None:
    """Where the job that is running keeps its work, if one is."""
    return _folder.get()


class Checkpoint:
    """Named arrays, committed by one write. The name must be the same in every run of a job.

    Workers write the lazy ones, which must have equally many rows, and they are lazy again when loaded.
    """

    def __init__(self, name: str | None) -> None:
        self._room = folder()
        self._file = self._room / f"{name}.npz" if self._room and name else None
        self._next_save = 0.0
        self._spills: list[Spill] = []

    def load(self) -> State | None:
        """The last saved state. A damaged one counts as none: its work is done again."""
        if not (self._room and self._file):
            return None
        try:
            state = unpacked(self._file)
            if _SPILL not in state:
                return state
            place, rows, count, *names = state.pop(_SPILL).tolist()
            spill = Spill(self._room / place, int(rows), int(count), {name: state[name] for name in names})
            spill.verify()
        except DamagedStoreError:
            return None
        return state | spill.lazy()

    def save(self, state: Mapping[str, Any]) -> State:
        """Returns the state as `load` would, except that an array stays as it is where nothing is kept."""
        lazy = {name: value for name, value in state.items() if isinstance(value, da.Array)}
        held: State = {name: np.asarray(value) for name, value in state.items() if name not in lazy}
        if not (self._room and self._file):
            return held | lazy
        if not lazy:
            self._file.write(packed(held))
            return held
        spill = Spill.of_arrays(lazy, self._room)
        where = np.array([spill.folder.name, str(spill.rows), str(spill.count), *lazy])
        self._file.write(packed({**held, **spill.empty, _SPILL: where}))
        for earlier in self._spills:
            earlier.folder.delete()
        self._spills = [spill]
        return held | spill.lazy()

    def offer(self, state: Callable[[], Mapping[str, Any]]) -> None:
        """Save after a loop's step, unless steps are so quick that saving each would slow the loop."""
        start = time.monotonic()
        if self._file and start >= self._next_save:
            self.save(state())
            self._next_save = start + _WORK_PER_SAVE * (time.monotonic() - start)


def once(name: str | None, compute: Callable[[], Mapping[str, Any]]) -> State:
    """The arrays that `compute` returns, taken from an earlier run of the job if it got that far."""
    checkpoint = Checkpoint(name)
    state = checkpoint.load()
    return checkpoint.save(compute()) if state is None else state
