"""The optional steps before the superimposition. Each changes a specimen where it lies, apart from the others."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, field_validator, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.preparation.steps import estimation, symmetry
from infoshape_dask.analyses.preparation.steps.base import Learnt
from infoshape_dask.analyses.preparation.steps.landmarks import PLAIN, Rows
from infoshape_dask.analyses.preparation.steps.procrustes import Procrustes
from infoshape_dask.analyses.preparation.steps.sliding import (
    FROM_FILE,
    NO_SLIDERS,
    Criterion,
    Surface,
    sliders_of,
    sliding_means,
    surface_of,
)
from infoshape_dask.analyses.preparation.steps.survey import sample_of
from infoshape_dask.cohorts.frame import StepRecord
from infoshape_dask.engine.blocks import Blocks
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

    order: Literal["auto", "keep"] = "auto"
    """Put landmarks back in order where that is beyond doubt, and refuse points that do not correspond (auto); or
    take the order as it is (keep)."""
    template: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    """The id of the specimen that outlines or point sets are matched to. By default their mean is learnt."""
    missing: Literal["leave-out", "estimate"] = "leave-out"
    """Leave out the specimens with missing landmarks, or estimate those landmarks and flag the specimens."""
    curves: Annotated[Literal["file"] | Annotated[str, Source] | Rows | None, PLAIN] = None
    """Slide semilandmarks along the input's own curves (file); along those of a sliders table with the columns
    before, slide and after; or along rows of landmarks, whose ends stay fixed. Landmarks go by name or by number
    from 1."""
    surfaces: Annotated[Annotated[str, Source] | Surface | None, PLAIN] = None
    """Slide these semilandmarks in their tangent planes, in 3-D: a list of names or numbers from 1, or a table of
    one column."""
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
        if not self._slides and (self.sliding, self.rounds) != ("bending-energy", _ROUNDS):
            raise ValueError("sliding and rounds apply only with curves or surfaces")
        return self

    def records(self) -> Iterator[StepRecord]:
        """The steps that these options ask for after the ordering, as a frame stores them."""
        reflect = self.reflection != "never"
        if self.missing == "estimate":
            yield {"step": "estimation", "reflect": reflect}
        if self._slides:
            yield {"step": "sliding", "reflect": reflect, "criterion": self.sliding}
        if self.pairs is not None:
            yield {"step": "symmetry"}
        yield self.record()

    @property
    def prepares(self) -> bool:
        return self._slides or self.pairs is not None or self.missing == "estimate"

    @property
    def _slides(self) -> bool:
        return self.curves is not None or self.surfaces is not None

    @property
    def _bends(self) -> bool:
        return self._slides and self.sliding == "bending-energy"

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
        seconds = self.prepares * size.values * 5e-8 + self._slides * self.rounds * slide
        return Cost(2 * seconds, worker_memory=self._bends * 64 * size.landmarks**2)

    def learn_steps(self, cohort: xr.Dataset, blocks: Blocks[Shapes], complete: Array) -> Learnt:
        """What the steps need, from a sample of the `complete` specimens in the cohort's `blocks`."""
        self._require_few_landmarks(cohort.sizes["landmark"])
        counterpart = None if self.pairs is None else symmetry.counterparts(cohort, self.pairs)
        sliders = NO_SLIDERS if self.curves is None else sliders_of(cohort, self.curves)
        surface = None if self.surfaces is None else surface_of(cohort, self.surfaces, sliders)
        learnt: Learnt = {}
        if self.missing == "estimate":
            sample = self._refilled(cohort, blocks, complete)
            learnt |= estimation.learn(sample)
        else:
            sample = self.typical(complete)
        if counterpart is not None:
            symmetry.require_symmetric(cohort, superimposition.unit(sample.mean(axis=0)), counterpart)
            learnt[schema.COUNTERPART.name] = counterpart
        if self._slides:
            means = sliding_means(sample, sliders, self.sliding, self.rounds, counterpart, surface)
            learnt |= {schema.SLIDING_MEAN.name: means} | (
                {schema.SLIDERS.name: sliders} if len(sliders) else {}
            )
        if surface is not None:
            learnt[schema.SURFACE_SLIDERS.name] = surface
        return learnt

    def _refilled(self, cohort: xr.Dataset, blocks: Blocks[Shapes], complete: Array) -> Array:
        """A superimposed sample to estimate from."""
        anyone = sample_of(cohort, blocks)
        whole = complete if len(complete) else estimation.composite(cohort, anyone)[None]
        sample = self.typical(whole)
        # A few complete specimens say less than all of them do, once their gaps are roughly filled.
        for _ in range(_REFILLS if len(whole) < min(len(anyone), estimation.MANY) else 0):
            filled = estimation.filled(anyone, estimation.learn(sample), self.reflection != "never")
            filled = filled[np.isfinite(filled).all(axis=(1, 2))]
            sample = self.typical(filled) if len(filled) > len(whole) else sample
        return sample
