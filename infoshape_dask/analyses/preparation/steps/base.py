"""What a step of a frame is, and a chain of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from importlib import import_module
from operator import itemgetter
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import STEPS
from infoshape_dask.cohorts.frame import SUPERIMPOSITION, StepRecord
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import bytes_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.superimposition import centroid_sizes

# Arrays under the names of their variables in `schema`.
Learnt = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Step(ABC):
    """A change that was learnt from a cohort, and is made to each specimen where it lies, apart from the others.

    Each field is either a setting in the step's record or, by its name, one of the frame's variables.
    """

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

    def apply(self, shapes: Shapes) -> tuple[Shapes, Learnt]:
        shapes = Shapes(shapes.coordinates.astype(float, copy=False), shapes.covariance)
        measures = {schema.CENTROID_SIZE.name: centroid_sizes(shapes.coordinates)}
        for step in self.steps:
            shapes = step.apply(shapes, measures)
        return shapes, measures

    def prepared(self, blocks: Blocks[Shapes]) -> Blocks[Shapes]:
        """`blocks` after the steps."""
        return blocks.map(self.apply).map(itemgetter(0)) if self.steps else blocks

    def measured(
        self, cohort: xr.Dataset, blocks: Blocks[Shapes], size: Array
    ) -> tuple[Blocks[Shapes], Learnt]:
        """The `prepared` blocks, cached, and what they say of each specimen. `size` is NaN for the incomplete."""
        if not self.steps:
            return blocks, {schema.CENTROID_SIZE.name: size}
        both = blocks.map(self.apply).cache(2 * bytes_of(cohort))
        parts = list(both.map(itemgetter(1)).tracked("preparing specimens"))
        measures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return both.map(itemgetter(0)), measures


def _restored(record: StepRecord, learnt: Learnt) -> Step:
    if record["step"] not in STEPS:
        raise InfoshapeError(f"this frame has the unknown step {record['step']!r}: upgrade infoshape-dask")
    module, name = STEPS[record["step"]]
    kind: type[Step] = getattr(import_module(f"{__package__}.{module}"), name)
    known = {**learnt, **record}
    return kind(**{field.name: known[field.name] for field in fields(kind) if field.name in known})
