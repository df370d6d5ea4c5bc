"""Finding each outline's start point, direction and mirror image, against a template that is learnt from a sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import REFLECTED, Learnt, Step
from infoshape_dask.analyses.preparation.steps.mean import Flags, placed
from infoshape_dask.geometry import outlines, superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

_CANDIDATES, _JUDGES = 20, 200
_MOST_ROUNDS, _SETTLED = 30, 1e-4


@dataclass(frozen=True)
class OutlineMatching(Step):
    """Respaces each outline from the start, and in the direction and hand, that fit the template best."""

    reflect: bool
    closed: bool
    fixed: int  # landmarks before the outline's points
    template_shape: Array
    anchor_place: Array | None = None  # for every point; NaN but for the landmarks that lie on the outline

    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        coordinates, measures[REFLECTED] = self.matched(shapes.coordinates)
        measures[schema.CENTROID_SIZE.name] = superimposition.centroid_sizes(coordinates)
        return Shapes(coordinates)

    def matched(self, shapes: Array) -> tuple[Array, Flags]:
        if self.anchor_place is not None:
            places = self.anchor_place[: self.fixed]
            return outlines.anchored(shapes, self.template_shape, places, self.closed, self.reflect)
        match = outlines.restarted if self.closed else outlines.redirected
        return match(shapes, self.template_shape, self.fixed, self.reflect)

    def aimed_at(self, shape: Array) -> Self:
        """This step with `shape` as its template."""
        if self.closed and self.anchor_place is None:
            shape = outlines.from_tip(shape, self.fixed)
        return replace(self, template_shape=superimposition.unit(shape))

    def misfit(self, sample: Array) -> float:
        return -float(superimposition.cosines(self.matched(sample)[0], self.template_shape)[0].sum())


def learn(sample: Array, named: Array | None, reflect: bool, closed: bool, fixed: int) -> Learnt:
    """The template: the `named` specimen, or else the mean of the matched `sample`, in the majority's hand."""
    step, learnt = OutlineMatching(reflect, closed, fixed, superimposition.unit(sample[0])), {}
    starts = sample[:: max(len(sample) // _CANDIDATES, 1)][:_CANDIDATES] if named is None else named[None]
    if fixed and not np.isnan(places := outlines.anchor_places(sample, fixed, closed)).all():
        learnt[schema.ANCHOR_PLACE.name] = np.pad(
            places, (0, sample.shape[1] - fixed), constant_values=np.nan
        )
        step = replace(step, anchor_place=learnt[schema.ANCHOR_PLACE.name])
        # A template must itself be spaced between its anchors, in the direction that their places assume.
        starts = np.stack([_anchored_alone(step, shape) for shape in starts])
    judges = sample[:: max(len(sample) // _JUDGES, 1)]
    step = min(map(step.aimed_at, starts), key=lambda each: each.misfit(judges))
    if named is None:
        step = _at_mean(step, sample)
    return learnt | {schema.TEMPLATE_SHAPE.name: step.template_shape}


def _anchored_alone(step: OutlineMatching, shape: Array) -> Array:
    backward = np.concatenate([shape[: step.fixed], shape[step.fixed :][::-1]])
    ways: list[Array] = [step.aimed_at(way).matched(shape[None])[0][0] for way in (shape, backward)]
    return min(ways, key=lambda way: np.square(np.diff(way[step.fixed :], axis=0)).sum())


def _at_mean(step: OutlineMatching, sample: Array) -> OutlineMatching:
    for _ in range(_MOST_ROUNDS):
        (matched, mirrored), before = step.matched(sample), step.template_shape
        fits = placed(Shapes(matched), np.zeros_like(mirrored), before, True).coordinates
        step = replace(step, template_shape=superimposition.unit(fits.mean(axis=0)))
        if np.linalg.norm(step.template_shape - before) < _SETTLED:
            break
    return step.aimed_at(step.template_shape * ([1, -1] if mirrored.mean() > 0.5 else 1))
