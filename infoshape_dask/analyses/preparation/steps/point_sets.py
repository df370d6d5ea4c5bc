"""Giving point sets landmarks: the centres of a mixture that is learnt from a sample and fitted to each set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import REFLECTED, Learnt, Step
from infoshape_dask.engine import progress
from infoshape_dask.geometry import point_sets, superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.drift import Drift, Mixture
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.point_sets import Pose, distinct, standard

_SAMPLE, _CANDIDATES, _JUDGES, _ROUNDS = 64, 6, 8, 6
# A set's error in the other hand is under this share if it is a mirror image, and about 1 if it is symmetric.
_MIRRORED = 0.85
_SETTLED = 2e-3  # the template's root-mean-square move in a round
_WIDER = 2.5  # σ at the start of a further try, against the first
_BAD_FACTOR, _BAD_DEVIATIONS, _BAD_FLOOR = 1.5, 5.0, 0.02


class _Fit(NamedTuple):
    drift: Drift
    residual: float


@dataclass(frozen=True)
class TemplateFitting(Step):
    """Replaces each set by the template's centres, fitted to it."""

    reflect: bool
    template_shape: Array
    fit_limit: Array

    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        mixture = Mixture.of(standard(self.template_shape)[0])
        found = np.full_like(shapes.coordinates, np.nan)
        residual, sigma = np.full((2, len(found)), np.nan)
        mirrored = np.zeros(len(found), bool)
        for row in np.flatnonzero(np.isfinite(shapes.coordinates).all(axis=(1, 2))):
            points, centroid, radius = standard(distinct(shapes.coordinates[row]))
            pose, mirrored[row] = _posed(points, mixture.centres, self.reflect)
            pose, (drift, residual[row]) = self._best(mixture, pose)
            found[row], sigma[row] = (
                (drift.centres - pose.shift) @ pose.rotation.T * radius + centroid,
                drift.sigma,
            )
        found[mirrored, :, -1] *= -1
        measures |= {
            REFLECTED: mirrored,
            schema.CENTROID_SIZE.name: superimposition.centroid_sizes(found),
            schema.FIT_RESIDUAL.name: residual,
            schema.FIT_SIGMA.name: sigma,
            schema.BAD_FIT.name: residual > self.fit_limit,
        }
        return Shapes(found)

    def _best(self, mixture: Mixture, pose: Pose) -> tuple[Pose, _Fit]:
        """Evenly spread points can lock on to their neighbours' places, so a bad fit is tried from nearby poses."""
        best = pose, _fitted(mixture, pose.points, pose.error)
        for nearby in point_sets.nudged(pose):
            if best[1].residual <= self.fit_limit:
                break
            best = min(
                best,
                (nearby, _fitted(mixture, nearby.points, _WIDER * pose.error)),
                key=lambda each: each[1].residual,
            )
        return best


def learn(sample: Array, named: Array | None, reflect: bool) -> Learnt:
    """The template, which is the `named` specimen or else the `sample`'s mean; and the residual of a bad fit."""
    # Drawn at random, since even steps through a sorted cohort may meet one group alone.
    sets = [standard(distinct(shape))[0] for shape in np.random.default_rng(0).permutation(sample)[:_SAMPLE]]
    start = _central(sets, reflect) if named is None else distinct(named)
    template = standard(start[np.arange(sample.shape[1]) % len(start)])[0]
    poses, mirrored = zip(*(_posed(points, template, reflect) for points in sets), strict=True)
    posed, rounds = [pose.points for pose in poses], _ROUNDS if named is None else 1
    for _ in progress.track(range(rounds), "learning a template", rounds):
        mixture = Mixture.of(template)
        fits = [_fitted(mixture, points, _error(points, template)) for points in posed]
        if named is None:
            before, (template, posed) = template, _averaged([fit.drift for fit in fits], posed, template)
            if np.square(template - before).sum(axis=1).mean() < _SETTLED**2:
                break
    if named is None and np.mean(mirrored) > 0.5:
        template[:, -1] *= -1
    residuals = np.array([fit.residual for fit in fits])
    usual = np.median(residuals)
    limit = max(
        _BAD_FACTOR * usual, usual + _BAD_DEVIATIONS * 1.48 * np.median(np.abs(residuals - usual)), _BAD_FLOOR
    )
    return {
        schema.TEMPLATE_SHAPE.name: superimposition.unit(template),
        schema.FIT_LIMIT.name: np.array(limit),
    }


def _posed(points: Array, template: Array, reflect: bool) -> tuple[Pose, bool]:
    poses = point_sets.poses(points, template, reflect)
    mirrored = poses[-1].error < _MIRRORED * poses[0].error
    return poses[mirrored], mirrored


def _error(points: Array, centres: Array) -> float:
    return float(point_sets.nearest(points[None], centres)[1][0])


def _fitted(mixture: Mixture, points: Array, error: float) -> _Fit:
    drift = mixture.fitted(points, error)
    return _Fit(drift, _error(points, drift.centres))


def _central(sets: list[Array], reflect: bool) -> Array:
    """Of a few of the fullest sets, the one that others fit best."""
    return min(
        sorted(sets, key=len, reverse=True)[:_CANDIDATES],
        key=lambda start: sum(_posed(points, start, reflect)[0].error for points in sets[-_JUDGES:]),
    )


def _averaged(drifts: list[Drift], posed: list[Array], template: Array) -> tuple[Array, list[Array]]:
    """The next template, and the sets posed on it.

    Smooth displacements would keep the first specimen's own irregularities, so each centre also moves to its points.
    """
    centres = np.stack([drift.centres for drift in drifts])
    fit = superimposition.fit(centres, template)
    linear = fit.rotation * (np.sqrt(len(template)) / fit.size)[:, None, None]
    strain = (np.stack([drift.strains for drift in drifts]) @ linear).sum(axis=0)
    mean = superimposition.place(centres, fit.centroid, linear).mean(axis=0)
    moved = [
        (points - centroid) @ turn for points, centroid, turn in zip(posed, fit.centroid, linear, strict=True)
    ]
    return standard(mean + strain / (1 + sum(drift.weights for drift in drifts)))[0], moved
