"""The optional steps before the superimposition. Each changes a specimen where it lies, apart from the others."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Annotated, Any, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, field_validator, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.preparation.steps import estimation, symmetry
from infoshape_dask.analyses.preparation.steps.landmarks import PLAIN, Rows
from infoshape_dask.analyses.preparation.steps.mean import Flags
from infoshape_dask.analyses.preparation.steps.mirrors import handedness
from infoshape_dask.analyses.preparation.steps.procrustes import Learnt, Procrustes, sample_of
from infoshape_dask.analyses.preparation.steps.sliding import (
    FROM_FILE,
    Criterion,
    slid,
    sliders_of,
    sliding_means,
)
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import bytes_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.options import Source

_MAX_LANDMARKS = 5000  # for the steps that solve a system as large as the shape
_ROUNDS = 5
_REFILLS = 5


class Preparation(Procrustes):
    """The options of the steps, which run in this order."""

    missing: Literal["leave-out", "estimate"] = "leave-out"
    """Leave out the specimens with missing landmarks, or estimate those landmarks and flag the specimens."""
    curves: Annotated[Literal["file"] | Annotated[str, Source] | Rows | None, PLAIN] = None
    """Slide semilandmarks along the input's own curves (file); along those of a sliders table with the columns
    before, slide and after; or along rows of landmarks, whose ends stay fixed. Landmarks go by name or by number
    from 1."""
    sliding: Criterion = "bending-energy"
    """What sliding minimises: the bending energy from the mean, or the Procrustes distance to it."""
    rounds: int = Field(default=_ROUNDS, ge=1, le=100)
    """Rounds of sliding, each towards the mean that the last one left."""
    pairs: Annotated[Annotated[str, Source] | Rows | None, PLAIN] = None
    """Keep the symmetric component, given every left and right landmark: `[[1, 2], [4, 7]]`, or a table of two
    columns. The others lie on the midline. Landmarks go by name or by number from 1."""

    @field_validator("curves", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return (FROM_FILE if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _used(self) -> Self:
        if self.curves is None and (self.sliding, self.rounds) != ("bending-energy", _ROUNDS):
            raise ValueError("sliding and rounds apply only with curves")
        return self

    @property
    def prepares(self) -> bool:
        return self.curves is not None or self.pairs is not None or self.missing == "estimate"

    @property
    def _bends(self) -> bool:
        return self.curves is not None and self.sliding == "bending-energy"

    def _require_few_landmarks(self, landmarks: int) -> None:
        if landmarks > _MAX_LANDMARKS and (self._bends or self.missing == "estimate"):
            raise InfoshapeError(
                f"estimating landmarks and sliding by bending energy take at most {_MAX_LANDMARKS:,} landmarks, "
                f"not {landmarks:,}"
            )

    def preparation_cost(self, size: Size) -> Cost:
        """For the plan. The steps run once to learn the frame and once to place the specimens."""
        self._require_few_landmarks(size.landmarks)
        slide = size.values * 4e-8 + self._bends * size.specimens * size.landmarks**3 * 1e-10
        seconds = self.prepares * size.values * 5e-8 + (self.curves is not None) * self.rounds * slide
        return Cost(2 * seconds, worker_memory=self._bends * 64 * size.landmarks**2)

    def learn_steps(self, cohort: xr.Dataset, blocks: Blocks[Shapes], complete: Flags) -> Learnt:
        """What the steps need, from a sample of the cohort's `blocks`."""
        self._require_few_landmarks(cohort.sizes["landmark"])
        counterpart = None if self.pairs is None else symmetry.counterparts(cohort, self.pairs)
        sliders = None if self.curves is None else sliders_of(cohort, self.curves)
        learnt: Learnt = {}
        if self.missing == "estimate":
            sample = self._refilled(cohort, blocks, complete)
            learnt |= estimation.learn(sample)
        else:
            sample = self.typical(sample_of(cohort, blocks, complete))
        if counterpart is not None:
            symmetry.require_symmetric(cohort, superimposition.unit(sample.mean(axis=0)), counterpart)
            learnt[schema.COUNTERPART.name] = counterpart
        if sliders is not None:
            means = sliding_means(sample, sliders, self.sliding, self.rounds, counterpart)
            learnt |= {schema.SLIDERS.name: sliders, schema.SLIDING_MEAN.name: means}
        return learnt

    def _refilled(self, cohort: xr.Dataset, blocks: Blocks[Shapes], complete: Flags) -> Array:
        """A superimposed sample to estimate from."""
        anyone = sample_of(cohort, blocks, np.ones_like(complete))
        whole = (
            sample_of(cohort, blocks, complete)
            if complete.any()
            else estimation.composite(cohort, anyone)[None]
        )
        sample = self.typical(whole)
        # A few complete specimens say less than all of them do, once their gaps are roughly filled.
        for _ in range(_REFILLS if len(whole) < min(len(anyone), estimation.MANY) else 0):
            filled = estimation.filled(anyone, estimation.learn(sample), self.reflection == "auto")
            filled = filled[np.isfinite(filled).all(axis=(1, 2))]
            sample = self.typical(filled) if len(filled) > len(whole) else sample
        return sample

    def prepared(self, blocks: Blocks[Shapes], learnt: Learnt) -> Blocks[Shapes]:
        """`blocks` after the steps that were `learnt`."""
        return blocks.map(self._steps(learnt).apply).map(itemgetter(0)) if self.prepares else blocks

    def measured(
        self, cohort: xr.Dataset, blocks: Blocks[Shapes], learnt: Learnt, size: Array
    ) -> tuple[Blocks[Shapes], Learnt]:
        """The `prepared` blocks, cached, and what they say of each specimen. `size` is NaN for the incomplete."""
        if not self.prepares:
            return blocks, {schema.CENTROID_SIZE.name: size}
        both = blocks.map(self._steps(learnt).apply).cache(2 * bytes_of(cohort))
        parts = list(both.map(itemgetter(1)).tracked("preparing specimens"))
        measures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if self.missing == "estimate":
            measures[schema.ESTIMATED.name] = np.isnan(size) & ~np.isnan(measures[schema.CENTROID_SIZE.name])
        return both.map(itemgetter(0)), measures

    def _steps(self, learnt: Learnt) -> "_Steps":
        variables = (item for item in schema.COHORT if item.name in learnt and "specimen" not in item.dims)
        return _Steps(
            {item.name: learnt[item.name] for item in variables}, self.reflection == "auto", self.sliding
        )


@dataclass(frozen=True)
class _Steps:
    """All that a task needs."""

    frame: Learnt
    reflect: bool
    criterion: Criterion

    def apply(self, shapes: Shapes) -> tuple[Shapes, Learnt]:
        coordinates = shapes.coordinates.astype(float, copy=False)
        if schema.COMPLETE_MEAN.name in self.frame:
            coordinates = estimation.filled(coordinates, self.frame, self.reflect)
        size = superimposition.centroid_sizes(coordinates)
        if (means := self.frame.get(schema.SLIDING_MEAN.name)) is not None:
            mirrored = (handedness(Shapes(coordinates), means[0]) < 0) & self.reflect
            coordinates = slid(coordinates, mirrored, means, self.frame[schema.SLIDERS.name], self.criterion)
        shapes, measures = Shapes(coordinates, shapes.covariance), {schema.CENTROID_SIZE.name: size}
        if (counterpart := self.frame.get(schema.COUNTERPART.name)) is not None:
            shapes = symmetry.symmetric(shapes, counterpart)
            measures[schema.ASYMMETRY.name] = (
                np.linalg.norm(coordinates - shapes.coordinates, axis=(1, 2)) / size
            )
        return shapes, measures
