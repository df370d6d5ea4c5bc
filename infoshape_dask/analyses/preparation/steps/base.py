"""What a step of a frame is, and a chain of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import STEPS
from infoshape_dask.cohorts.flags import COLLAPSED, HUGE, MISSING
from infoshape_dask.cohorts.frame import SUPERIMPOSITION, StepRecord
from infoshape_dask.cohorts.moments import gaps
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.superimposition import centroid_sizes

# Arrays under the names of their variables in `schema`.
Learnt = dict[str, NDArray[Any]]
FAULT = "fault"  # the measure that says what is wrong with a specimen as it was read
REFLECTED = "reflected"  # the measure of a step that mirrors specimens itself


@dataclass(frozen=True)
class Step(ABC):
    """A change that was learnt from a cohort, and is made to each specimen where it lies, apart from the others.

    Each field is either a setting in the step's record or, by its name, one of the frame's variables.
    """

    @classmethod
    def restored(cls, known: Mapping[str, Any]) -> Self:
        """The step, from its record and the frame's variables together."""
        return cls(**{field.name: known[field.name] for field in fields(cls) if field.name in known})

    @abstractmethod
    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        """The changed shapes. What the step finds out about each of them is added to `measures`."""


@dataclass(frozen=True)
class Chain:
    """The steps before the superimposition."""

    steps: tuple[Step, ...]

    @classmethod
    def of(cls, records: Iterable[StepRecord], learnt: Learnt) -> Self:
        return cls(tuple(_restored(each, learnt) for each in records if each["step"] != SUPERIMPOSITION))

    def apply(self, shapes: Shapes, relabelled: NDArray[np.bool_] | None = None) -> tuple[Shapes, Learnt]:
        """The shapes after every step, and what the steps say of each. One with a `FAULT` counts as missing."""
        coordinates = shapes.coordinates.astype(float, copy=False)
        size = centroid_sizes(coordinates)
        faults = _faults(coordinates, size)
        if (unusable := faults > MISSING).any():
            coordinates, size[unusable] = np.where(unusable[:, None, None], np.nan, coordinates), np.nan
        shapes = Shapes(coordinates, shapes.covariance)
        measures: Learnt = {schema.CENTROID_SIZE.name: size, FAULT: faults}
        if relabelled is not None:
            measures[schema.RELABELLED.name] = relabelled
        for step in self.steps:
            shapes = step.apply(shapes, measures)
        return shapes, measures

    def prepared(self, blocks: Blocks[Shapes], relabelled: Blocks[Any] | None = None) -> Blocks[Shapes]:
        """`blocks` after the steps. It is quicker where an earlier pass told which specimens are `relabelled`."""
        if not self.steps:
            return blocks
        return (blocks.zip() if relabelled is None else blocks.zip(relabelled)).map(_prepared, self)


def _prepared(block: tuple[Any, ...], chain: Chain) -> Shapes:
    return chain.apply(*block)[0]


def _faults(coordinates: Array, size: Array) -> NDArray[np.int8]:
    faults, rows = np.zeros(len(size), np.int8), np.flatnonzero(~((size > 0) & (size < np.inf)))
    if len(rows):
        found = gaps(coordinates[rows])
        faults[rows] = np.where(found, found, np.where(size[rows] == 0, COLLAPSED, HUGE))
    return faults


def _restored(record: StepRecord, learnt: Learnt) -> Step:
    if record["step"] not in STEPS:
        raise InfoshapeError(f"this frame has the unknown step {record['step']!r}: upgrade infoshape-dask")
    module, name = STEPS[record["step"]]
    kind: type[Step] = getattr(import_module(f"{__package__}.{module}"), name)
    return kind.restored({**learnt, **record})
