"""The one sweep: every tile between two cohorts, or half of one cohort's, reduced in the task that made it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from dask.task_spec import Task
from numpy.typing import NDArray

from infoshape_dask.engine import progress
from infoshape_dask.engine.checkpoints import Checkpoint, State
from infoshape_dask.engine.scheduling import stream
from infoshape_dask.engine.tiles import Measure, Strip, Strips, Tile

# Arrays whose first axis runs over a tile's rows.
Partial = tuple[NDArray[Any], ...]

_TASK_SECONDS = 0.25
_TASK_BYTES = 32 << 20  # of the strips on one side of a task


class Reducer(Protocol):
    """What a sweep keeps of each tile. Within one cohort it also gets each tile transposed, so it needs only rows."""

    def reduce(self, tile: Tile) -> Partial: ...

    def merge(self, first: Partial, second: Partial) -> Partial:
        """Two partial results for the same rows as one; neither may be changed."""


class Accumulator(ABC):
    """A reducer that carries its result from tile to tile, so that a search keeps what it has ruled out."""

    @abstractmethod
    def empty(self, rows: int) -> Partial: ...

    @abstractmethod
    def add(self, partial: Partial, tile: Tile) -> None:
        """Change `partial`, which belongs to this task."""

    @abstractmethod
    def merge(self, first: Partial, second: Partial) -> Partial: ...

    def reduce(self, tile: Tile) -> Partial:
        partial = self.empty(len(tile.rows))
        self.add(partial, tile)
        return partial


@dataclass(frozen=True)
class _Counting(Accumulator):
    """Also counts each row's flagged pairs."""

    inner: Accumulator

    def empty(self, rows: int) -> Partial:
        return *self.inner.empty(rows), np.zeros(rows, np.int64)

    def add(self, partial: Partial, tile: Tile) -> None:
        self.inner.add(partial[:-1], tile)
        if (flags := tile.measured[1]) is not None:
            partial[-1][:] += flags.sum(axis=1)

    def merge(self, first: Partial, second: Partial) -> Partial:
        return *self.inner.merge(first[:-1], second[:-1]), first[-1] + second[-1]


def accumulate(
    rows: Strips, columns: Strips | None, metric: Measure, accumulator: Accumulator, stage: str
) -> tuple[Partial, int]:
    """The result of a `sweep`, and the number of pairs that the metric flagged."""
    *result, flagged = sweep(rows, columns, metric, _Counting(accumulator), stage)
    return tuple(result), int(flagged.sum()) // (1 if columns else 2)


def sweep(
    rows: Strips,
    columns: Strips | None,
    metric: Measure,
    reducer: Reducer,
    stage: str,
    resumable: bool = True,
) -> Partial:
    """The reducer's result for all rows, over all `columns`, or over the rows themselves.

    Tasks and the order of merging depend only on the cohort, so the result is the same on any cluster. If
    `resumable`, it is checkpointed under the name `stage`.
    """
    others = columns or rows
    down, across = _strips_per_task(rows, others, metric)
    corners = [
        (top, left)
        for top in range(0, len(rows.blocks), down)
        for left in range(0 if columns else top, len(others.blocks), across)
    ]
    checkpoint = Checkpoint(stage if resumable else None)
    done, merged = _restored(checkpoint.load())
    if done < len(corners):
        # Strips that only one task needs are made there.
        side = rows.blocks.cache(rows.size) if len(others.blocks) > across else rows.blocks
        along = side
        if columns:
            along = columns.blocks.cache(columns.size) if len(rows.blocks) > down else columns.blocks
        tasks = (
            Task(
                None,
                _reduce_tiles,
                side.batch(top, down),
                along.batch(left, across) if columns or left != top else None,
                metric,
                reducer,
                columns is None,
            )
            for top, left in corners[done:]
        )
        for partials in progress.track(
            stream(tasks, {**side.graph, **along.graph}), stage, len(corners), done
        ):
            for start, partial in partials.items():
                _merge_into(merged, start, partial, reducer)
            done += 1
            checkpoint.offer(lambda done=done: _state(done, merged))  # type: ignore[misc]
    return _joined(merged)


def _strips_per_task(rows: Strips, columns: Strips, metric: Measure) -> tuple[int, int]:
    """A near-square batch of tiles that outlasts the scheduler's cost, yet leaves enough tasks to share out."""
    tile_seconds = rows.side * columns.side * metric.pair_seconds(*metric.setting.mean_shape.shape)
    high, wide = len(rows.blocks), len(columns.blocks)
    tiles = min(_TASK_SECONDS / tile_seconds, high * wide / 32)
    most = _TASK_BYTES / max(rows.size / high, columns.size / wide)
    across = max(int(min(max(math.sqrt(tiles), tiles / high), wide, most)), 1)
    return (across if rows is columns else max(int(min(tiles / across, most)), 1)), across


def _reduce_tiles(
    rows: Sequence[Strip],
    columns: Sequence[Strip] | None,
    metric: Measure,
    reducer: Reducer,
    symmetric: bool,
) -> dict[int, Partial]:
    merged: dict[int, Partial] = {}
    for index, row in enumerate(rows):
        for column in columns or rows[index:]:
            tile = Tile(metric, row, column)
            for view in (tile, tile.transposed()) if symmetric and not tile.diagonal else (tile,):
                if isinstance(reducer, Accumulator) and view.rows.start in merged:
                    reducer.add(merged[view.rows.start], view)
                else:
                    _merge_into(merged, view.rows.start, reducer.reduce(view), reducer)
    return merged


def _merge_into(merged: dict[int, Partial], start: int, partial: Partial, reducer: Reducer) -> None:
    merged[start] = reducer.merge(merged[start], partial) if start in merged else partial


def _joined(merged: dict[int, Partial]) -> Partial:
    return tuple(
        np.concatenate(parts) for parts in zip(*(merged[start] for start in sorted(merged)), strict=True)
    )


def _state(done: int, merged: dict[int, Partial]) -> State:
    starts = sorted(merged)
    layout = np.array([starts, [len(merged[start][0]) for start in starts]])
    return {"done": np.array(done), "layout": layout} | {
        str(i): part for i, part in enumerate(_joined(merged))
    }


def _restored(state: State | None) -> tuple[int, dict[int, Partial]]:
    if state is None:
        return 0, {}
    starts, lengths = state["layout"]
    parts = [np.split(state[str(index)], np.cumsum(lengths)[:-1]) for index in range(len(state) - 2)]
    return int(state["done"]), dict(zip(starts.tolist(), zip(*parts, strict=True), strict=True))
