"""Sliding semilandmarks along curves (Bookstein 1997) and over surfaces (Gunz et al. 2005), to match the mean."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import landmarks
from infoshape_dask.analyses.preparation.steps.base import Learnt, Step
from infoshape_dask.analyses.preparation.steps.mean import Flags
from infoshape_dask.analyses.preparation.steps.mirrors import handedness
from infoshape_dask.analyses.preparation.steps.symmetry import symmetric_shape
from infoshape_dask.cohorts.correspondence import curves_of
from infoshape_dask.engine import progress
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import curves, superimposition, surfaces
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.spline import bending_matrix

Criterion = Literal["bending-energy", "procrustes"]
Surface = tuple[int | str, ...] | landmarks.Rows
FROM_FILE = "file"
NO_SLIDERS = np.empty((0, 3), np.intp)


@dataclass(frozen=True)
class Sliding(Step):
    """Slides semilandmarks, in a round for each of the means."""

    reflect: bool
    criterion: Criterion
    sliding_mean: Array
    sliders: curves.Sliders = field(default_factory=NO_SLIDERS.copy)
    surface_sliders: NDArray[np.intp] | None = None

    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        mirrored = (handedness(Shapes(shapes.coordinates), self.sliding_mean[0]) < 0) & self.reflect
        digitised = coordinates = shapes.coordinates
        patches = _patches(digitised, self.surface_sliders, self.sliding_mean[0])
        for mean in self.sliding_mean:
            coordinates = _round(
                digitised, coordinates, mirrored, mean, self.sliders, patches, self.criterion
            )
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


def surface_of(cohort: xr.Dataset, given: Surface | str, sliders: curves.Sliders) -> NDArray[np.intp]:
    """The semilandmarks of surfaces, from a list, rows of them, or a table of one column."""
    if cohort.sizes["axis"] != 3 or cohort.sizes["landmark"] <= surfaces.NEIGHBOURS:
        raise InfoshapeError(f"surfaces: a surface needs more than {surfaces.NEIGHBOURS} landmarks, in 3-D")
    rows = (
        given if isinstance(given, str) else tuple(row if isinstance(row, tuple) else (row,) for row in given)
    )
    points = np.unique(np.concatenate(landmarks.indices(cohort, rows, "surfaces", ("surface",)))).astype(
        np.intp
    )
    if len(both := np.intersect1d(points, sliders[:, 1])):
        raise InfoshapeError(f"surfaces: landmark {landmarks.name(cohort, both[0])} also slides on a curve")
    return points


def unslid(cohort: xr.Dataset, slides: bool) -> list[str]:
    """What the user should know about curves in the input that do not slide."""
    if ignored := cohort.attrs.get("ignored_curve_points"):
        return [f"The input's {ignored:,} curve points were ignored: `curve_points` reads them."]
    if (points := sum(map(len, cohort.attrs.get("curves", [])))) and not (
        slides or schema.OUTLINE in cohort.attrs
    ):
        return [f"The input's {points:,} curve points were used without sliding: `curves: file` slides them."]
    return []


def sliding_means(
    sample: Array,
    sliders: curves.Sliders,
    criterion: Criterion,
    rounds: int,
    counterpart: NDArray[np.intp] | None,
    surface: NDArray[np.intp] | None = None,
) -> Array:
    """The mean (rounds, K, d) that each round aims at: that of the superimposed `sample` after the round before."""
    means: list[Array] = []
    shapes, fits, unmirrored, patches = sample, sample, np.zeros(len(sample), bool), None
    for _ in progress.track(range(rounds), "sliding a sample", rounds):
        if means:
            rotation = superimposition.fit(shapes, means[-1]).rotation
            patches = patches or _patches(sample, surface, means[0])
            shapes = _round(sample, shapes, unmirrored, means[-1], sliders, patches, criterion)
            fits = shapes @ rotation
        mean = superimposition.unit(fits).mean(axis=0)
        # Both sides must slide to the same target, or a specimen would differ from its mirror image.
        means.append(
            superimposition.unit(mean if counterpart is None else symmetric_shape(mean, counterpart))
        )
    return np.stack(means)


def _patches(digitised: Array, surface: NDArray[np.intp] | None, mean: Array) -> surfaces.Patches | None:
    return None if surface is None else surfaces.Patches.of(digitised, surface, mean)


def _round(
    digitised: Array,
    shapes: Array,
    mirrored: Flags,
    mean: Array,
    sliders: curves.Sliders,
    patches: surfaces.Patches | None,
    criterion: Criterion,
) -> Array:
    bending = bending_matrix(mean) if criterion == "bending-energy" else None
    if bending is not None and not patches:  # which is the same however a specimen lies
        return curves.least_bent(digitised, shapes, sliders, bending)
    fit = superimposition.fit(shapes, mean, mirrored)
    targets = mean @ (fit.rotation.swapaxes(1, 2) * fit.size[:, None, None]) + fit.centroid[:, None]
    if patches:
        return surfaces.slid(digitised, shapes, sliders, patches, bending, targets)
    return curves.nearest(digitised, shapes, sliders, targets)
