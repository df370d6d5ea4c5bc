"""Sliding semilandmarks along their curves (Bookstein 1997), to match the mean."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps import landmarks
from infoshape_dask.analyses.preparation.steps.base import Learnt, Step
from infoshape_dask.analyses.preparation.steps.mean import Flags
from infoshape_dask.analyses.preparation.steps.mirrors import handedness
from infoshape_dask.analyses.preparation.steps.symmetry import symmetric_shape
from infoshape_dask.cohorts.correspondence import curves_of
from infoshape_dask.engine import progress
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import curves, superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.spline import bending_matrix

Criterion = Literal["bending-energy", "procrustes"]
FROM_FILE = "file"


@dataclass(frozen=True)
class Sliding(Step):
    """Slides semilandmarks, in a round for each of the means."""

    reflect: bool
    criterion: Criterion
    sliders: curves.Sliders
    sliding_mean: Array

    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        mirrored = (handedness(Shapes(shapes.coordinates), self.sliding_mean[0]) < 0) & self.reflect
        coordinates = slid(shapes.coordinates, mirrored, self.sliding_mean, self.sliders, self.criterion)
        return Shapes(coordinates, shapes.covariance)


def sliders_of(cohort: xr.Dataset, given: landmarks.Rows | str) -> curves.Sliders:
    """Every point of each curve but its ends, between its neighbours. A row of a sliders table is a curve of 3."""
    if given == FROM_FILE:
        lines = curves_of(cohort)
        if not any(len(line) > 2 for line in lines):
            cause = (
                "read it with `curve_points`" if cohort.attrs.get("ignored_curve_points") else "it has none"
            )
            raise InfoshapeError(f"curves: no curves were read from the input: {cause}")
    else:
        lines = landmarks.indices(cohort, given, "curves", ("before", "slide", "after"))
        if min(map(len, lines)) < 3:
            raise InfoshapeError("curves: a curve needs at least 3 points, since its ends do not slide")
    triples = [triple for line in lines for triple in zip(line, line[1:], line[2:], strict=False)]
    sliding = set()
    for before, slider, after in triples:
        if slider in sliding or len({before, slider, after}) < 3:
            cause = (
                "slides on two curves" if slider in sliding else "needs two other landmarks as its neighbours"
            )
            raise InfoshapeError(f"curves: landmark {landmarks.name(cohort, slider)} {cause}")
        sliding.add(slider)
    return np.array(triples, np.intp)


def unslid(cohort: xr.Dataset, slides: bool) -> list[str]:
    """What the user should know about curves in the input that do not slide."""
    if ignored := cohort.attrs.get("ignored_curve_points"):
        return [f"The input's {ignored:,} curve points were ignored: `curve_points` reads them."]
    if (points := sum(map(len, cohort.attrs.get("curves", [])))) and not slides:
        return [f"The input's {points:,} curve points were used without sliding: `curves: file` slides them."]
    return []


def sliding_means(
    sample: Array,
    sliders: curves.Sliders,
    criterion: Criterion,
    rounds: int,
    counterpart: NDArray[np.intp] | None,
) -> Array:
    """The mean (rounds, K, d) that each round aims at: that of the superimposed `sample` after the round before."""
    means: list[Array] = []
    shapes, fits, unmirrored = sample, sample, np.zeros(len(sample), bool)
    for _ in progress.track(range(rounds), "sliding a sample", rounds):
        if means:
            rotation = superimposition.fit(shapes, means[-1]).rotation
            shapes = _round(sample, shapes, unmirrored, means[-1], sliders, criterion)
            fits = shapes @ rotation
        mean = superimposition.unit(fits).mean(axis=0)
        # Both sides must slide to the same target, or a specimen would differ from its mirror image.
        means.append(
            superimposition.unit(mean if counterpart is None else symmetric_shape(mean, counterpart))
        )
    return np.stack(means)


def slid(
    coordinates: Array, mirrored: Flags, means: Array, sliders: curves.Sliders, criterion: Criterion
) -> Array:
    """Specimens as they lie, after a round of sliding towards each of `means`."""
    shapes = coordinates
    for mean in means:
        shapes = _round(coordinates, shapes, mirrored, mean, sliders, criterion)
    return shapes


def _round(
    digitised: Array,
    shapes: Array,
    mirrored: Flags,
    mean: Array,
    sliders: curves.Sliders,
    criterion: Criterion,
) -> Array:
    if criterion == "bending-energy":  # which is the same however a specimen lies
        return curves.least_bent(digitised, shapes, sliders, bending_matrix(mean))
    fit = superimposition.fit(shapes, mean, mirrored)
    targets = mean @ (fit.rotation.swapaxes(1, 2) * fit.size[:, None, None]) + fit.centroid[:, None]
    return curves.nearest(digitised, shapes, sliders, targets)
