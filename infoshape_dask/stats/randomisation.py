"""Residual randomisation (Collyer and Adams 2018): the residuals of the model without a term are permuted.

A permutation keeps the residuals' total, so every sum of squares follows from their products with the design.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from infoshape_dask.engine.checkpoints import Checkpoint
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.stats.linear_model import Hypothesis, LinearModel
from infoshape_dask.stats.permutations import Permutations
from infoshape_dask.stats.units import Units

ALL = slice(None)  # landmarks

_ROUNDING = 1e-13  # of the total sum of squares
_FEW_ROWS = 2000


class Statistics(NamedTuple):
    """Those of one hypothesis: as observed in the first row, and then under each permutation."""

    ss: Array  # (1 + permutations, tests)
    f: Array  # (1 + permutations, tests)
    peak: Array  # (1 + permutations,) the greatest F of any landmark


@dataclass
class Fit(ABC):
    """A linear model of some shapes. Each row of the model is a *unit*: the mean of one or more specimens.

    Sums of squares are given for each landmark, or as a single one under a distance.
    """

    model: LinearModel
    units: Units
    total: Array  # the sums of squares within the model's groups
    whole: float  # and about the mean of all units

    @abstractmethod
    def squares(self, directions: Array) -> Array:
        """The sums of squares (directions, landmarks) along each."""

    @abstractmethod
    def permuted_squares(
        self, hypotheses: Sequence[Hypothesis], permutations: Permutations
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Runs of landmarks, each with the `squares` of every hypothesis's permuted residuals there.

        Those are (permutations, directions, landmarks). The directions are the tested ones and the model's basis,
        `gathered`.
        """

    @abstractmethod
    def batch(self, hypotheses: Sequence[Hypothesis]) -> int:
        """How many permutations to do in one pass."""

    @property
    def residual(self) -> Array:
        return np.asarray(self.total - self.squares(self.model.basis).sum(axis=0)).clip(0)

    @property
    def is_exact(self) -> bool:
        """Whether the model leaves nothing to test against."""
        return bool(self.residual.sum() <= _ROUNDING * self.whole)

    def directions(self, hypothesis: Hypothesis) -> Array:
        return np.vstack([hypothesis.tested, self.model.basis])

    def landmark_f(self, hypothesis: Hypothesis) -> Array:
        """Each landmark's own F; NaN for one that does not vary."""
        squares = self.squares(hypothesis.tested).mean(axis=0)
        return np.asarray(squares * self.model.residual_df / np.where(self._varies, self.residual, np.nan))

    def randomised(self, hypotheses: Sequence[Hypothesis], permutations: Permutations) -> list[Statistics]:
        """The statistics of each hypothesis. A job keeps them as they come."""
        parts = [
            self._statistics(each, gathered(each, self.squares(self.directions(each))[None]), self.total, ALL)
            for each in hypotheses
        ]
        left = [self.total - self.squares(each.reduced).sum(axis=0) for each in hypotheses]
        checkpoint, step = Checkpoint("permutations"), self.batch(hypotheses)
        if state := checkpoint.load():
            parts = [state[str(at)] for at in range(len(parts))]
        for start in range(len(parts[0]) - 1, len(permutations), step):
            runs = [
                list(map(self._statistics, hypotheses, found, left, [some] * len(left)))
                for some, found in self.permuted_squares(hypotheses, permutations[start : start + step])
            ]
            parts = [np.vstack([old, _united(new)]) for old, *new in zip(parts, *runs, strict=True)]
            checkpoint.offer(lambda parts=parts: {str(at): part for at, part in enumerate(parts)})  # type: ignore[misc]
        return [Statistics(part[:, 2:], part[:, 2:] / part[:, :1], part[:, 1]) for part in parts]

    @cached_property
    def _varies(self) -> Array:
        return np.asarray(self.residual > _ROUNDING * self.whole)

    def _statistics(self, hypothesis: Hypothesis, squares: Array, total: Array, some: slice) -> Array:
        """For each permutation, over `some` landmarks: the divisor that gives F, the peak, and the sums of squares."""
        df = 1 if hypothesis.separately else len(hypothesis.tested)
        error = (total[some] - squares[:, -1]).clip(_ROUNDING * self.whole) * df / self.model.residual_df
        peak = (squares[:, 0] / error).max(axis=1, where=self._varies[some], initial=0.0)
        return np.column_stack([error.sum(axis=1), peak, squares[:, :-1].sum(axis=2)])


def _united(runs: list[Array]) -> Array:
    """The statistics of all landmarks from those of some."""
    whole: Array = np.sum(runs, axis=0)
    whole[:, 1] = np.max([run[:, 1] for run in runs], axis=0)
    return whole


def precision(count: int) -> type[np.floating[Any]]:
    """That of the permuted sums of so many rows. Permutations of few often tie, and must be seen to."""
    return np.float64 if count <= _FEW_ROWS else np.float32


def gathered(hypothesis: Hypothesis, squares: Array) -> Array:
    """Sums of squares (permutations, directions, landmarks), added up for each test and then for the model."""
    tested, model = np.split(squares, [len(hypothesis.tested)], axis=1)
    tests = tested if hypothesis.separately else tested.sum(axis=1, keepdims=True)
    return np.concatenate([tests, model.sum(axis=1, keepdims=True)], axis=1)
