"""Folds, and the distance beyond which a new specimen is atypical."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture
from infoshape_dask.analyses.clustering.student_mixture.model import Model
from infoshape_dask.analyses.clustering.student_mixture.points import centres, indicators
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels

_FALSE_ALARMS = 0.02  # the share of ordinary specimens that may be called atypical
_FOLDS = 5


def folds_of(labels: Labels, units: Labels, folds: int, seed: int) -> NDArray[np.intp]:
    """Each specimen's fold. The specimens of a unit share one, and every group is spread over all."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), labels[first]))
    return np.asarray(np.argsort(order) % folds)[unit]


def atypical_cut(held_out: Array) -> float:
    """The conformal quantile of the distances of specimens that had no part in the fit; NaN is ignored."""
    ordered = np.sort(held_out[np.isfinite(held_out)])
    rank = min(math.ceil((len(ordered) + 1) * (1 - _FALSE_ALARMS)), len(ordered))
    return float(ordered[rank - 1]) if rank else math.inf


def calibrated_cut(
    model: Model, shapes: Array, labels: Labels, units: Labels, seed: int, sizes: Array | None = None
) -> float:
    """The cut for a `model` of which `shapes` are ordinary members."""
    fold, distances = folds_of(labels, units, _FOLDS, seed), np.full(len(labels), np.nan)
    shapes = model.space.damped(shapes)  # once for all folds
    given = (shapes,) if sizes is None else (shapes, sizes)
    for number in range(_FOLDS):
        kept = fold != number
        # A specimen whose group the other folds lack is as far out as one of an unknown kind.
        held = ~kept & np.isin(labels, labels[kept])
        if held.any():
            refitted = _refitted(model, labels[kept], *(item[kept] for item in given))
            distances[held] = refitted.judge(*(item[held] for item in given)).distances
    return atypical_cut(distances)


def _refitted(model: Model, labels: Labels, shapes: Array, sizes: Array | None = None) -> Model:
    """With the axes, centres and scatter of damped `shapes`, but with the ridge and the total variance of `model`.

    Those two set the unit of distance. Learnt again from fewer specimens they would make it longer, and the
    model's own distances would then exceed the cut far too often.
    """
    size = model.space.size
    space = Space.undamped(shapes, len(model.space.axes) - bool(size)).with_size(size)
    scores, own = space.project(shapes, sizes)[0], np.unique_inverse(labels).inverse_indices
    memberships, ridge = indicators(own, own.max() + 1), model.groups.ridge
    means = centres(scores, memberships)
    scatter = (scores - means[own]).T @ (scores - means[own])
    scatter *= (model.groups.covariance.diagonal() - ridge).sum() / (np.trace(scatter) or 1.0)
    groups = StudentMixture(means, scatter + ridge * np.eye(len(scatter)), memberships.mean(axis=0), ridge)
    return Model(replace(space, leftover=model.space.leftover), groups)
