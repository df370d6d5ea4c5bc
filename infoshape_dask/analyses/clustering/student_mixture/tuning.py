"""How much a model of known groups damps and shrinks, as the labels themselves decide.

Outlines have many points and few ways to vary, so damping their smooth modes only magnifies the tracing's noise, and
they bear far less shrinkage than landmarks do.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from infoshape_dask.analyses.clustering.student_mixture.calibration import fitted_temperature, tempered
from infoshape_dask.analyses.clustering.student_mixture.groups import (
    StudentMixture,
    Sums,
    squares_without_self,
)
from infoshape_dask.analyses.clustering.student_mixture.model import Model
from infoshape_dask.analyses.clustering.student_mixture.points import indicators, residuals
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels

_COMPONENTS = 200  # labels can tell which faint directions matter, so more are kept than for clustering
_RIDGES = (1.0, 0.01, 0.1, 10.0)  # as multiples of the usual one
_SIZE_VARIANCE = 2  # within groups, as a multiple of the other scores' mean
_LEAST_PROBABILITY = 1e-4  # so that one wrong label does not decide


class Tuned(NamedTuple):
    """A model with the usual shrinkage, and what its ridge is then to be multiplied by."""

    model: Model
    ridge: float


def tuned(shapes: Array, sizes: Array | None, size: SizeAxis | None, labels: Labels, units: Labels) -> Tuned:
    """The usual model, unless another's leave-one-out log loss is lower by over its standard error."""
    memberships = indicators(labels, labels.max() + 1)
    # A specimen is not left out while its replicate stays in.
    single = np.unique(units * np.int64(len(memberships.T)) + labels, return_index=True)[1]
    damped = Space.learn(shapes, labels, _COMPONENTS)
    choices, losses = [], []
    for space in (damped, Space.undamped(shapes, _COMPONENTS)):
        if size and sizes is not None:
            deviation = np.sqrt(
                _SIZE_VARIANCE * np.square(residuals(space.project(shapes)[0], labels)).mean()
            )
            offsets = residuals(np.log(sizes)[:, None], labels)
            space = space.with_size(size.scaled(sizes, deviation, offsets))
        scores = space.project(shapes, sizes)[0]
        groups = StudentMixture.of(scores, memberships)
        for ridge, (temperature, loss) in zip(
            _RIDGES, _left_out(scores[single], memberships[single]), strict=True
        ):
            choices.append(Tuned(Model(space, groups, temperature), ridge))
            losses.append(loss)
    excess = np.array(losses) - losses[0]
    if not excess.size:
        return choices[0]
    return choices[int((excess.mean(axis=1) + excess.std(axis=1) / np.sqrt(excess.shape[1])).argmin())]


def with_ridge(groups: StudentMixture, multiple: float) -> StudentMixture:
    """With a `multiple` of the ridge, and the same total variance."""
    covariance = groups.covariance + (multiple - 1) * groups.ridge * np.eye(len(groups.covariance))
    scale = float(np.trace(groups.covariance) / np.trace(covariance))
    return replace(
        groups,
        covariance=scale * covariance,
        ridge=scale * multiple * groups.ridge,
        trust=scale * groups.trust,
    )


def _left_out(scores: Array, memberships: Array) -> list[tuple[float, Array]]:
    """For each ridge the temperature, and the log loss of each specimen that is not alone in its group."""
    usual = StudentMixture.of(scores, memberships)
    weights = usual.weights(usual.squares(scores), memberships)
    sums = Sums.of(scores, memberships, weights)
    usual, shared = StudentMixture.fit(sums), memberships @ sums.counts > 1
    found = []
    for multiple in _RIDGES:
        groups = with_ridge(usual, multiple)
        squares = squares_without_self(groups, sums, scores, memberships, weights)
        probabilities = groups.memberships(squares)[shared]
        temperature = fitted_temperature(probabilities, memberships[shared])
        own = tempered(probabilities, temperature)[memberships[shared] > 0]
        found.append((temperature, -np.log(own + _LEAST_PROBABILITY)))
    return found
