"""Estimating missing landmarks from the ones that a specimen has."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import landmarks
from infoshape_dask.analyses.preparation.steps.base import Learnt, Step
from infoshape_dask.analyses.preparation.steps.mean import Flags
from infoshape_dask.analyses.preparation.steps.mirrors import handedness
from infoshape_dask.analyses.preparation.steps.modes import ShapeModel
from infoshape_dask.cohorts.missing import gap_patterns
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.spline import thin_plate_spline
from infoshape_dask.geometry.superimposition import centroid_sizes

_FOLDS = 5
_FEW, MANY = 10, 200  # complete specimens


@dataclass(frozen=True)
class Estimation(Step):
    """Fills in missing landmarks."""

    reflect: bool
    complete_mean: Array
    shape_modes: Array | None = None  # without them, by the spline

    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        learnt = {schema.COMPLETE_MEAN.name: self.complete_mean}
        if self.shape_modes is not None:
            learnt[schema.SHAPE_MODES.name] = self.shape_modes
        coordinates = filled(shapes.coordinates, learnt, self.reflect)
        before, size = measures[schema.CENTROID_SIZE.name], centroid_sizes(coordinates)
        measures |= {
            schema.CENTROID_SIZE.name: size,
            schema.ESTIMATED.name: np.isnan(before) & ~np.isnan(size),
        }
        return Shapes(coordinates, shapes.covariance)


def learn(sample: Array) -> Learnt:
    """What `filled` needs, from complete specimens that are superimposed."""
    spline = len(sample) < _FEW or (len(sample) < MANY and _error(sample, True) < _error(sample, False))
    return _learnt(sample, spline)


def _learnt(sample: Array, spline: bool) -> Learnt:
    model = ShapeModel.of(sample)
    return {schema.COMPLETE_MEAN.name: model.mean} | (
        {} if spline else {schema.SHAPE_MODES.name: model.modes}
    )


def _error(sample: Array, spline: bool) -> float:
    """On landmarks taken from held-out specimens. The spline wins on outlines until there are dozens of them."""
    total = 0.0
    for fold in range(_FOLDS):
        held = sample[fold::_FOLDS]
        gapped = held.copy()
        gapped[:, fold::_FOLDS] = np.nan
        learnt = _learnt(np.delete(sample, slice(fold, None, _FOLDS), axis=0), spline)
        total += np.nansum(np.linalg.norm(filled(gapped, learnt, False) - held, axis=2))
    return total


def composite(cohort: xr.Dataset, sample: Array) -> Array:
    """One complete shape where no specimen is: the fullest, with its gaps warped in from the others."""
    present = np.asarray(~np.isnan(sample).any(axis=2))
    fullest = present.sum(axis=1).argmax()
    shape, known = sample[fullest].copy(), present[fullest].copy()
    while not known.all():
        overlap = (present & known).sum(axis=1) * (present & ~known).any(axis=1)
        donor = overlap.argmax()
        if overlap[donor] <= shape.shape[1]:
            raise InfoshapeError(
                f"landmark {landmarks.name(cohort, int(known.argmin()))} cannot be estimated, since no specimen "
                "has both it and enough others: drop it (`drop_landmarks`)"
            )
        shared, new = present[donor] & known, present[donor] & ~known
        shape[new] = thin_plate_spline(sample[donor, shared], shape[shared], sample[donor, new])
        known |= new
    return np.asarray(shape)


def filled(coordinates: Array, learnt: Learnt, reflect: bool) -> Array:
    """Specimens as they lie, with their gaps filled. One with too few landmarks to fix its pose keeps its gaps.

    A gap gets its conditional mean or, where no modes were learnt, the thin-plate spline's image of the mean.
    """
    mean, modes = learnt[schema.COMPLETE_MEAN.name], learnt.get(schema.SHAPE_MODES.name)
    coordinates = coordinates.astype(float)
    for missing, rows in zip(*gap_patterns(coordinates), strict=True):
        if np.count_nonzero(~missing) <= mean.shape[1]:
            continue
        present, centre = coordinates[rows][:, ~missing], mean[~missing].mean(axis=0)
        target = mean[~missing] - centre
        fit = superimposition.fit(
            present, target, handedness(Shapes(present), target) < 0 if reflect else None
        )
        with np.errstate(all="ignore"):  # landmarks that are all in one place give NaN, and so stay gaps
            factor = (np.linalg.norm(target) / fit.size)[:, None, None]
            present = superimposition.place(present, fit.centroid, fit.rotation * factor) + centre
            if modes is None:
                expected = thin_plate_spline(mean[~missing], present, mean[missing])
            else:
                expected = _conditional(ShapeModel(mean, modes), present, missing)
            back = fit.rotation.swapaxes(1, 2) / factor
            coordinates[np.ix_(rows, missing)] = (expected - centre) @ back + fit.centroid[:, None]
    return coordinates


def _conditional(model: ShapeModel, present: Array, missing: Flags) -> Array:
    offsets = np.zeros((len(present), *model.mean.shape))
    offsets[:, ~missing] = present - model.mean[~missing]
    modes = model.modes[:, missing].reshape(len(model.modes), -1)
    covariance = np.linalg.pinv(np.eye(modes.shape[1]) - modes.T @ modes, hermitian=True, rtol=1e-10)
    strain = model.strain(offsets)[:, missing]
    return np.asarray(
        model.mean[missing] - (strain.reshape(len(present), -1) @ covariance).reshape(strain.shape)
    )
