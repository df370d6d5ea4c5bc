"""Tiles of so many large shapes that a task cannot hold them all, and loads them a strip at a time."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.tiles import Measured, Strip, Strips
from infoshape_dask.geometry.metrics.base import Metric, Setting

_HELD_STRIPS = 4  # of rows, past which the columns' strips go by


@dataclass(frozen=True)
class _Unloaded:
    specimens: range
    strips: Iterable[Strip]

    def __len__(self) -> int:
        return len(self.specimens)

    def within(self, strip: Strip) -> slice:
        return replace(strip, start=strip.start - self.specimens.start).specimens


def widened(strips: Strips, side: int) -> Strips:
    """The cohort in strips of `side`, for `Piecewise`. Their size keeps them out of any cache."""
    runs = strips.blocks.regrouped(strips.count, strips.side, side, _unread)
    return Strips(runs.zip(Blocks.ranges(strips.count, side)).map(_strip), strips.count, side, sys.maxsize)


def _unread(_: slice, strips: Iterable[Strip]) -> Iterable[Strip]:
    return strips


def _strip(block: tuple[Any, ...]) -> Strip:
    strips, specimens = block
    return Strip(specimens.start, _Unloaded(specimens, strips))


@dataclass(frozen=True)
class Piecewise:
    """A metric, for `widened` strips."""

    metric: Metric[Any]

    @property
    def setting(self) -> Setting:
        return self.metric.setting

    def pair_seconds(self, landmarks: int, dim: int) -> float:
        return self.metric.pair_seconds(landmarks, dim)

    def tile(self, rows: _Unloaded, columns: _Unloaded, upper: bool = False) -> Measured:
        distances = np.empty((len(rows), len(columns)), self.setting.dtype)
        flags, remaining = np.zeros(distances.shape, bool) if self.metric.flag else None, iter(rows.strips)
        while held := list(islice(remaining, _HELD_STRIPS)):
            for column in columns.strips:
                for row in (row for row in held if not upper or row.start <= column.start):
                    part = rows.within(row), columns.within(column)
                    diagonal = upper and row.start == column.start
                    distances[part], flagged = self.metric.tile(row.features, column.features, diagonal)
                    if flags is not None:
                        flags[part] = flagged
        return distances, flags
