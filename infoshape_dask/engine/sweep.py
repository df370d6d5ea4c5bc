"""The one sweep: every tile between two cohorts, or half of one cohort's, reduced in the task that made it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from typing import Any

import numpy as np
from dask.task_spec import Task
from numpy.typing import NDArray

from infoshape_dask.engine import progress
from infoshape_dask.engine.checkpoints import Checkpoint, State
from infoshape_dask.engine.scheduling import stream, threads
from infoshape_dask.engine.tiles import Measure, Strip, Strips, Tile, pair_seconds

# Arrays whose first axis runs over a tile's rows.
Partial = tuple[NDArray[Any], ...]
Corner = tuple[int, int]  # the numbers of a task's first strips of rows and of columns

_TASK_SECONDS = 0.25
_TASK_BYTES = 32 << 20  # of the strips on one side of a task


class Accumulator(ABC):
    """What a sweep keeps for each row. It is carried from tile to tile, so a search keeps what it has ruled out."""

    @abstractmethod
    def empty(self, rows: int) -> Partial: ...

    @abstractmethod
    def add(self, partial: Partial, tile: Tile) -> None:
        """Change `partial`, which belongs to this task, by the tile's rows."""

    @abstractmethod
    def merge(self, first: Partial, second: Partial) -> Partial:
        """Two partial results for the same rows as one; neither may be changed."""

    def meet(self, tile: Tile, down: Partial, across: Partial | None) -> None:
        """Add a tile to the result of its rows and, off the diagonal of one cohort, to that of its columns."""
        self.add(down, tile)
        if across is not None:
            self.add(across, tile.transposed())


class Learner(Accumulator):
    """An accumulator whose later tasks gain so much from what earlier ones found that it is worth waiting for."""

    @abstractmethod
    def lesson(self, partial: Partial) -> Any:
        """On the driver: what a later task should know of these rows. It must not change a result."""

    @abstractmethod
    def taught(self, lesson: Any) -> Partial:
        """In that task, in place of `empty`."""


def accumulate(
    rows: Strips,
    columns: Strips | None,
    metric: Measure,
    accumulator: Accumulator,
    stage: str,
    resumable: bool = True,
) -> tuple[Partial, int]:
    """The result for all rows, over all `columns` or over the rows themselves, and the number of flagged pairs.

    Tasks and the order of merging depend only on the cohort, so the result is the same on any cluster. If
    `resumable`, it is checkpointed under the name `stage`.
    """
    others = columns or rows
    down, across = _strips_per_task(rows, others, metric)
    # Every strip meets some others early, so that all have something to learn from.
    corners = [
        (top, first if columns else top + first)
        for first in range(0, len(others.blocks), across)
        for top in range(0, len(rows.blocks) - (0 if columns else first), down)
    ]
    checkpoint = Checkpoint(stage if resumable else None)
    done, flagged, merged = _restored(checkpoint.load())
    if done == len(corners):
        return _joined(merged), flagged
    # Strips that only one task needs are made there.
    side = along = rows.blocks.cache(rows.size) if len(others.blocks) > across else rows.blocks
    if columns:
        along = columns.blocks.cache(columns.size) if len(rows.blocks) > down else columns.blocks

    learner = accumulator if isinstance(accumulator, Learner) else None

    def task(top: int, left: int) -> Task:
        own = [*range(top, top + down), *(() if columns else range(left, left + across))]
        lessons = {at: learner.lesson(merged[at]) for at in own if at in merged} if learner else {}
        second = along.batch(left, across) if columns or left != top else None
        plan = _Batch(metric, accumulator, top, None if columns else left, lessons)
        return Task(None, _reduce_tiles, side.batch(top, down), second, plan)

    waves = _waves(corners[done:], -(-len(rows.blocks) // down) if learner else len(corners))
    results = chain.from_iterable(
        stream(starmap(task, wave), {**side.graph, **along.graph}) for wave in waves
    )
    for partials, count in progress.track(results, stage, len(corners), done):
        for number, partial in partials.items():
            merged[number] = accumulator.merge(merged[number], partial) if number in merged else partial
        done, flagged = done + 1, flagged + count
        checkpoint.offer(lambda: _state(done, flagged, merged))  # noqa: B023
    return _joined(merged), flagged


def _waves(corners: list[Corner], first: int) -> Iterator[list[Corner]]:
    """Runs of doubling length, each of which fills the threads evenly."""
    start, length = 0, -(-first // threads()) * threads()
    while start < len(corners):
        yield corners[start : start + length]
        start, length = start + length, start + length


def _strips_per_task(rows: Strips, columns: Strips, metric: Measure) -> tuple[int, int]:
    """A near-square batch of tiles that outlasts the scheduler's cost, yet leaves enough tasks to share out."""
    tile_seconds = rows.side * columns.side * pair_seconds(metric)
    high, wide = len(rows.blocks), len(columns.blocks)
    tiles = min(_TASK_SECONDS / tile_seconds, high * wide / 32)
    most = _TASK_BYTES / max(rows.size / high, columns.size / wide)
    across = max(int(min(max(math.sqrt(tiles), tiles / high), wide, most)), 1)
    return (across if rows is columns else max(int(min(tiles / across, most)), 1)), across


@dataclass(frozen=True, eq=False)
class _Batch:
    metric: Measure
    accumulator: Accumulator
    top: int  # the number of its first strip of rows
    left: int | None  # and of columns, if these have results too
    lessons: dict[int, Any]

    def __dask_tokenize__(self) -> int:
        """Its task has a key of its own, so Dask need not hash its arrays."""
        return self.top


def _reduce_tiles(
    rows: Sequence[Strip], columns: Sequence[Strip] | None, batch: _Batch
) -> tuple[dict[int, Partial], int]:
    accumulator, flagged = batch.accumulator, 0
    strips = dict(enumerate(rows, batch.top))
    if columns and batch.left is not None:
        strips |= enumerate(columns, batch.left)
    partials = {
        number: accumulator.taught(batch.lessons[number])
        if isinstance(accumulator, Learner) and number in batch.lessons
        else accumulator.empty(len(strip))
        for number, strip in strips.items()
    }
    for down, row in enumerate(rows):
        for across, column in list(enumerate(columns or rows))[0 if columns else down :]:
            tile = Tile(batch.metric, row, column)
            mirrored = None if batch.left is None or tile.diagonal else partials[batch.left + across]
            accumulator.meet(tile, partials[batch.top + down], mirrored)
            flagged += tile.flagged
    return partials, flagged


def _joined(merged: dict[int, Partial]) -> Partial:
    return tuple(
        np.concatenate(parts) for parts in zip(*(merged[start] for start in sorted(merged)), strict=True)
    )


def _state(done: int, flagged: int, merged: dict[int, Partial]) -> State:
    numbers = sorted(merged)
    layout = np.array([numbers, [len(merged[number][0]) for number in numbers]])
    parts = {str(index): part for index, part in enumerate(_joined(merged))}
    return {"progress": np.array([done, flagged]), "layout": layout} | parts


def _restored(state: State | None) -> tuple[int, int, dict[int, Partial]]:
    if state is None:
        return 0, 0, {}
    (done, flagged), (numbers, lengths) = state["progress"].tolist(), state["layout"]
    parts = [np.split(state[str(index)], np.cumsum(lengths)[:-1]) for index in range(len(state) - 2)]
    return done, flagged, dict(zip(numbers.tolist(), zip(*parts, strict=True), strict=True))
