"""Generalised Procrustes analysis itself: hands, mean, outliers and variances."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import Chain, Learnt
from infoshape_dask.analyses.preparation.steps.mean import (
    placed,
    procrustes_moments,
    sample_mean,
)
from infoshape_dask.analyses.preparation.steps.mirrors import (
    handedness,
    has_hands,
    majority_hand,
    mirror_image,
)
from infoshape_dask.analyses.preparation.steps.outliers import find_outliers
from infoshape_dask.analyses.preparation.steps.survey import Measured, Survey, Totals
from infoshape_dask.cohorts.frame import SUPERIMPOSITION, StepRecord
from infoshape_dask.engine import checkpoints, columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.options import Options

Reflection = Literal["auto", "always", "never"]


class Procrustes(Options):
    """The options of the superimposition."""

    scale: bool = True
    """Scale every specimen to unit centroid size. False keeps size."""
    reflection: Reflection = "auto"
    """Reflect the mirror images of the majority, unless shapes are too flat to tell (auto); even then (always); or
    keep handedness (never)."""
    outliers: Literal["flag", "keep"] = "flag"
    """Flag isolated specimens and keep them out of means, variances and centres, or keep them in."""

    @classmethod
    def options_of(cls, record: StepRecord) -> dict[str, Any]:
        """The options that a stored superimposition had."""
        return {
            "scale": record["scale"],
            "reflection": "auto" if record["reflect"] else "never",
            "outliers": "flag" if record["isolate"] else "keep",
        }

    def record(self) -> StepRecord:
        """The superimposition as a frame stores it."""
        settings = {
            "scale": self.scale,
            "reflect": self.reflection != "never",
            "isolate": self.outliers == "flag",
        }
        return {"step": SUPERIMPOSITION, **settings}

    def survey(self, sample: Array) -> tuple[Survey, list[str]]:
        """How to lay specimens on the rough mean of a complete `sample`, and a note if mirror images are left."""
        extent = 1.0 if self.scale else superimposition.centroid_sizes(sample).mean()
        notes = []
        if self.reflection != "never":
            reference = majority_hand(sample)
            if self.reflection == "always" or has_hands(sample, reference):
                return Survey(reference * extent, True, self.scale), []
            if (handedness(Shapes(sample), reference) < 0).any():
                notes.append(
                    "These shapes are so nearly flat that a mirror image is within ordinary variation, so none was "
                    'reflected. If some are left and some right, set `reflection` to "always".'
                )
        return Survey(sample_mean(sample, False) * extent, False, self.scale), notes

    def surveyed(self, cohort: xr.Dataset, blocks: Measured, survey: Survey) -> tuple[Survey, Learnt, Totals]:
        """The survey of a cohort, in the hand of its majority, which a sample may just have missed."""
        found, totals = survey.of(cohort, blocks)
        if totals.vote < 0:
            survey = replace(survey, reference=mirror_image(survey.reference))
            found, totals = survey.of(cohort, blocks)
        return survey, found, totals

    def superimpose(
        self,
        blocks: Blocks[Shapes],
        rows: int,
        survey: Survey,
        mirrored: columns.Column,
        totals: Totals,
        sample: Array,
    ) -> Learnt:
        """The frame and the outliers of `blocks` of `rows`, given their survey and a complete `sample`."""
        extent = float(np.linalg.norm(survey.reference))
        start, handed = superimposition.unit(totals.shape) * extent, blocks.zip(Blocks.of(mirrored, rows))
        isolated, first = np.empty(0, np.intp), None
        if self.outliers == "flag":
            hand = (handedness(Shapes(sample), survey.reference) < 0) & survey.reflect
            sample = placed(Shapes(sample), hand, start, self.scale).coordinates
            isolated, first = find_outliers(
                handed, rows, totals.complete, start, self.scale, sample, totals.remotest.ranked()
            )
        outlier = columns.scattered(len(mirrored), isolated, True, False)
        flagged = blocks.zip(Blocks.of(mirrored, rows), Blocks.of(outlier, rows))
        mean, moments = procrustes_moments(flagged, start, extent, self.scale, first)
        return {
            schema.MEAN_SHAPE.name: mean,
            schema.LANDMARK_COVARIANCE.name: moments.covariance,
            schema.OUTLIER.name: outlier,
        } | ({schema.HANDEDNESS.name: survey.reference / extent} if survey.reflect else {})

    def typical(self, sample: Array) -> Array:
        """A `sample` of complete specimens, superimposed at unit size and less its outliers."""
        shapes, scaled = Shapes(sample), self.model_copy(update={"scale": True})
        survey, _ = scaled.survey(sample)
        measures, totals = survey.block((Chain(()).apply(shapes), range(len(sample))))
        mirrored = measures[schema.MIRRORED.name]
        with checkpoints.kept_in(None):
            found = scaled.superimpose(
                Blocks.holding([shapes]), len(sample), survey, mirrored, totals, sample
            )
        return placed(shapes, mirrored, found[schema.MEAN_SHAPE.name], True).coordinates[
            ~found[schema.OUTLIER.name]
        ]
