"""Object symmetry (Klingenberg, Barluenga and Meyer 2002): a shape averaged with its relabelled mirror image."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import landmarks
from infoshape_dask.analyses.preparation.steps.base import Learnt, Step
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

_FAR = 0.2  # of the mean shape's root-mean-square radius


@dataclass(frozen=True)
class Symmetry(Step):
    """Keeps the symmetric component."""

    counterpart: NDArray[np.intp]

    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        kept = symmetric(shapes, self.counterpart)
        lost = np.linalg.norm(shapes.coordinates - kept.coordinates, axis=(1, 2))
        measures[schema.ASYMMETRY.name] = lost / measures[schema.CENTROID_SIZE.name]
        return kept


def counterparts(cohort: xr.Dataset, pairs: landmarks.Rows | str) -> NDArray[np.intp]:
    """For each landmark, the one on the other side. One in no pair lies on the midline, and is its own."""
    other, paired = np.arange(cohort.sizes["landmark"]), set()
    for pair in landmarks.indices(cohort, pairs, "pairs", ("left", "right")):
        if len(pair) != 2:
            raise InfoshapeError(
                f"pairs: each row needs a left and a right landmark, and one has {len(pair)}"
            )
        for index in pair:
            if index in paired:
                raise InfoshapeError(f"pairs: landmark {landmarks.name(cohort, index)} is listed twice")
            paired.add(index)
        other[pair] = pair[::-1]
    return other


def symmetric(shapes: Shapes, counterpart: NDArray[np.intp]) -> Shapes:
    """Each specimen's symmetric component, where the specimen lies."""
    centroid = shapes.coordinates.mean(axis=1, keepdims=True, dtype=float)
    centred = shapes.coordinates - centroid
    opposite = centred[:, counterpart]
    # This matrix is symmetric, so the best reflection is across the plane normal to its least eigenvector.
    normal = np.linalg.eigh(np.nan_to_num(centred.swapaxes(1, 2) @ opposite))[1][:, :, :1]
    mirror = np.eye(centred.shape[2]) - 2 * normal * normal.swapaxes(1, 2)
    coordinates = (centred + opposite @ mirror) / 2 + centroid
    if shapes.covariance is None:
        return Shapes(coordinates)
    turned = mirror[:, None] @ shapes.covariance[:, counterpart] @ mirror[:, None]
    return Shapes(coordinates, (shapes.covariance + turned) / 2)


def symmetric_shape(shape: Array, counterpart: NDArray[np.intp]) -> Array:
    return np.asarray(symmetric(Shapes(shape[None]), counterpart).coordinates[0])


def require_symmetric(cohort: xr.Dataset, mean: Array, counterpart: NDArray[np.intp]) -> None:
    """A forgotten or mismatched pair would fold the shape, so a unit-size `mean` must be nearly symmetric."""
    gaps = np.linalg.norm(mean - symmetric_shape(mean, counterpart), axis=1) * np.sqrt(len(mean))
    if gaps.max() > _FAR:
        worst = int(gaps.argmax())
        fault = (
            "is in no pair, but lies far from the midline"
            if counterpart[worst] == worst
            else f"lies far from the mirror image of landmark {landmarks.name(cohort, counterpart[worst])}"
        )
        raise InfoshapeError(
            f"pairs: in the mean shape, landmark {landmarks.name(cohort, worst)} {fault}. "
            "List every pair, by name or by number from 1"
        )
