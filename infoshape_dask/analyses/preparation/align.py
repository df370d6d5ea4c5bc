"""Generalised Procrustes analysis, chunk by chunk."""

import json
from collections.abc import Iterable
from operator import itemgetter
from typing import Literal

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.preparation.mistakes import DIGEST, Search, with_found
from infoshape_dask.analyses.preparation.placing import place, prepared, repeat
from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.analyses.preparation.steps.base import Chain, Learnt
from infoshape_dask.analyses.preparation.steps.conventions import learn_order, restartable
from infoshape_dask.analyses.preparation.steps.landmarks import Landmarks
from infoshape_dask.analyses.preparation.steps.matching import fit_for, learn_matching, matching_of
from infoshape_dask.analyses.preparation.steps.ordering import ORDERING
from infoshape_dask.analyses.preparation.steps.preparation import Preparation
from infoshape_dask.analyses.preparation.steps.procrustes import Procrustes, Reflection
from infoshape_dask.analyses.preparation.steps.sliding import Criterion, unslid
from infoshape_dask.analyses.preparation.steps.survey import complete_sample
from infoshape_dask.analyses.preparation.steps.unmatched import require_corresponding
from infoshape_dask.analyses.preparation.upright import upright_turn
from infoshape_dask.cohorts import moments
from infoshape_dask.cohorts.frame import (
    Frame,
    StepRecord,
    edit_of,
    has_landmarks,
    is_aligned,
    superimposition_of,
)
from infoshape_dask.cohorts.missing import require_complete, what_to_drop
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import bytes_of, rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.io.migration import migrated
from infoshape_dask.options import takes

# Kept among the arrays that are learnt, so that a resumed job has them too.
_NOTES, _FIRST_STEP = "notes", "first_step"


class Align(Preparation):
    """Generalised Procrustes analysis."""

    def apply(self, cohort: xr.Dataset, checkpoint: str | None = None, mistakes: bool = False) -> xr.Dataset:
        """The aligned cohort. A job names a `checkpoint`, so that a rerun places specimens on the same mean.

        With `mistakes`, those in landmarks are sought in the same reading.
        """
        cohort = schema.require_cohort(cohort)
        if cohort.sizes["landmark"] < 2:
            raise InfoshapeError("a single landmark has no shape to align: take the coordinates as aligned")
        matching = matching_of(cohort, self)
        rest = self.model_copy(update={"reflection": "never"}) if matching else self  # that step mirrors
        held: list[Blocks[Shapes]] = []
        searching = mistakes and has_landmarks(cohort) and schema.SWAPPED.name not in cohort
        learnt = checkpoints.once(checkpoint, lambda: rest._learn(cohort, matching, held, searching))
        notes = learnt[_NOTES].tolist() + what_to_drop(cohort, learnt[schema.INCOMPLETE.name])
        if not superimposition_of(cohort):
            notes += unslid(cohort, self.curves is not None)
        attrs = {
            "alignment": self.model_dump(mode="json"),
            schema.STEPS: [*_first_step(learnt), *rest.records()],
            schema.UPRIGHT: learnt[schema.UPRIGHT].tolist(),
        }
        result = schema.noted(place(cohort, learnt, attrs, *held), *notes)
        return with_found(result, cohort, learnt) if DIGEST in learnt else result

    def cost(self, size: Size) -> Cost:
        """An estimate for the plan, with the search for mistakes that a job adds."""
        steps, width = self.preparation_cost(size), size.landmarks * size.dim
        # The outliers' candidates go to every task, and in several passes where shapes are large.
        tested = min(size.specimens, max((1 << 20) // size.specimens, 128))
        sampled = min(size.values, max(1 << 20, 32 * width))
        return Cost(
            size.specimens * 1e-6 + size.values * (6e-8 + tested * (1e-10 + width * 2e-14)) + steps.seconds,
            disk=size.values * 8,
            worker_memory=(72 << 20) + 32 * width * 16 + steps.worker_memory,
            driver_memory=sampled * 96,
            serial_seconds=0.05 + sampled * 3e-7,
        )

    def _learn(
        self, cohort: xr.Dataset, matching: StepRecord | None, held: list[Blocks[Shapes]], searching: bool
    ) -> Learnt:
        """The frame and the specimens' columns. `held` receives the blocks after the steps, if they can serve again."""
        blocks = shape_blocks(cohort).cache(bytes_of(cohort))
        sample = complete_sample(cohort, blocks)
        if not len(sample) and self.missing != "estimate":
            require_complete(cohort, np.ones(cohort.sizes["specimen"], bool))
        learnt, sample, notes = self._learn_order(cohort, sample)
        if matching:  # which takes the ordering's place
            learnt = learn_matching(matching, cohort, sample, self.template)
            learnt[_FIRST_STEP] = np.array(json.dumps(matching), bytes)
        if self.prepares:
            ordered = Chain.of(_first_step(learnt), learnt).prepared(blocks)
            sample = complete_sample(cohort, ordered) if matching else sample
            learnt |= self.learn_steps(cohort, ordered, sample)
        steps = [*_first_step(learnt), *self.records()]
        measured = blocks.map((chain := Chain.of(steps, learnt)).apply)
        if searching:
            measured = blocks.zip(measured).map(Search.of(chain, sample).beside)
        if costly := self.prepares or matching:  # too costly to do again in each pass
            measured = measured.cache(2 * bytes_of(cohort))
            sample = complete_sample(cohort, measured.map(itemgetter(0)))
        survey, left = self.survey(sample)
        survey, found, totals = self.surveyed(cohort, measured, survey)
        learnt |= found
        blocks = measured.map(itemgetter(0)) if costly else prepared(cohort, blocks, steps, learnt)
        if costly and not cohort[schema.COORDINATES.name].chunks:  # a lazy result must not depend on a cache
            held.append(blocks)
        learnt |= self.superimpose(
            blocks, rows_of(cohort), survey, found[schema.MIRRORED.name], totals, sample
        )
        as_digitised = (
            sample @ np.array(cohort.attrs[schema.UPRIGHT]) if schema.UPRIGHT in cohort.attrs else sample
        )
        learnt[schema.UPRIGHT] = upright_turn(as_digitised, learnt[schema.MEAN_SHAPE.name])
        return learnt | {_NOTES: np.array(notes + left, str)}

    def _learn_order(self, cohort: xr.Dataset, sample: Array) -> tuple[Learnt, Array, list[str]]:
        """What puts landmarks in order, the complete `sample` in that order, and any note on it."""
        if self.order == "keep" or not has_landmarks(cohort):
            return {}, sample, []
        learnt: Learnt = {}
        if ordering := learn_order(sample, restartable(cohort)):
            learnt = {
                schema.ORDER_TEMPLATE.name: ordering.template,
                _FIRST_STEP: np.array(json.dumps(ordering.record()), bytes),
            }
            sample = ordering.apply(Shapes(sample), {}).coordinates
        return learnt, sample, require_corresponding(sample)


def _first_step(learnt: Learnt) -> list[StepRecord]:
    """The step that makes points correspond, if there is one: an ordering or a matching."""
    return [json.loads(learnt[_FIRST_STEP].item())] if _FIRST_STEP in learnt else []


@takes(Align)
def align(
    cohort: xr.Dataset,
    *,
    scale: bool = True,
    reflection: Reflection = "auto",
    outliers: Literal["flag", "keep"] = "flag",
    order: Literal["auto", "keep"] = "auto",
    template: str | None = None,
    missing: Literal["leave-out", "estimate"] = "leave-out",
    curves: Landmarks | bool | None = None,
    surfaces: Landmarks | Iterable[int | str] | None = None,
    sliding: Criterion = "bending-energy",
    rounds: int = 5,
    pairs: Landmarks | None = None,
) -> xr.Dataset:
    """Superimpose a cohort's specimens on their mean shape, which is turned onto its principal axes.

    Parameters
    ----------
    cohort
        The specimens.
    scale
        Scale every specimen to unit centroid size. False keeps size.
    reflection
        Reflect the mirror images of the majority, unless shapes are too flat to tell (auto); even then (always);
        or keep handedness (never).
    outliers
        Flag isolated specimens and keep them out of means, variances and centres, or keep them in.
    order
        Put landmarks back in order where that is beyond doubt, and refuse points that do not correspond (auto);
        or take the order as it is (keep).
    template
        The id of the specimen that outlines or point sets are matched to. By default their mean is learnt.
    missing
        Leave out the specimens with missing landmarks, or estimate those landmarks and flag the specimens.
    curves
        Slide semilandmarks along the input's own curves (file); along those of a sliders table with the columns
        before, slide and after; or along rows of landmarks, whose ends stay fixed. Landmarks go by name or by
        number from 1.
    surfaces
        Slide these semilandmarks in their tangent planes, in 3-D: a list of names or numbers from 1, or a table of
        one column.
    sliding
        What sliding minimises: the bending energy from the mean, or the Procrustes distance to it.
    rounds
        Rounds of sliding, each towards the mean that the last one left.
    pairs
        Keep the symmetric component, given every left and right landmark: `[[1, 2], [4, 7]]`, or a table of two
        columns. The others lie on the midline. Landmarks go by name or by number from 1.

    Returns
    -------
    The cohort with `mean_shape`, `landmark_covariance`, `centroid_size` and the flags `relabelled`, `mirrored`,
    `outlier` and `incomplete`. A specimen with missing landmarks keeps its row, as NaN. Estimating them adds the
    flag `estimated`, and `pairs` adds each specimen's `asymmetry`. Point sets have `fit_residual`, `fit_sigma`
    and the flag `bad_fit`.

    Examples
    --------
    >>> isd.align(isd.simulate(60, landmarks=8))["mean_shape"].shape
    (8, 2)
    """
    return Align.given(locals()).apply(cohort)


def aligned(cohort: xr.Dataset) -> xr.Dataset:
    """`cohort` in a frame: its own, a new one like it if an edit has spoilt that, or else the default one."""
    cohort = schema.require_cohort(cohort)
    if not cohort.attrs.get("aligned"):
        return Align().apply(cohort)
    if (edit := edit_of(cohort)) is None:
        return cohort
    done = [
        step["step"] for step in migrated(cohort).attrs.get(schema.STEPS, [])[:-1] if step["step"] != ORDERING
    ]
    if done := done + ["adjustment"] * (schema.ADJUSTMENTS in cohort.attrs):
        raise InfoshapeError(
            f"the cohort no longer fits its frame, since {edit}, and its {' and '.join(done)} cannot be done "
            "again: make the change before aligning"
        )
    order = "auto" if schema.ORDER_TEMPLATE.name in cohort else "keep"  # joined specimens may have another
    return schema.noted(_aligned_like(cohort, cohort, order), f"The cohort was aligned again, since {edit}.")


def align_to(source: xr.Dataset, cohort: xr.Dataset) -> xr.Dataset:
    """`cohort` in the frame of `source`, an aligned cohort or a model, with its handedness and variances.

    Whatever made the frame is repeated as it was learnt: its steps, and then its adjustments.
    """
    frame, cohort = Frame.of(source), schema.require_cohort(cohort)
    if cohort.attrs.get("aligned") and schema.ADJUSTMENTS in cohort.attrs:
        cohort = aligned(cohort)  # its effects can be put back only into the coordinates that they came from
    placed = is_aligned(cohort) and np.array_equal(cohort[schema.MEAN_SHAPE.name].values, frame.mean_shape)
    if placed and adjustment.same(source, cohort):
        return cohort.assign(frame.variables)
    cohort, settled = adjustment.undone(cohort)
    cohort = (
        cohort.assign(frame.variables) if placed else repeat(frame, frame.matched(fit_for(frame, cohort)))
    )
    return adjustment.repeated(source, cohort, settled)


def realign(cohort: xr.Dataset) -> xr.Dataset:
    """Part of an aligned cohort in a frame of its own, which `align_to` can put the other part into.

    The mean, variances, outliers and adjustments are learnt again. Landmarks that were estimated, slid or made
    symmetric stay so, since the originals are gone.
    """
    plain, settled = adjustment.undone(cohort)
    return adjustment.relearnt(cohort, _aligned_like(cohort, plain), len(settled))


def _aligned_like(source: xr.Dataset, cohort: xr.Dataset, order: str = "keep") -> xr.Dataset:
    """`cohort` superimposed on its own mean, with the settings that `source` had."""
    if settings := superimposition_of(source):
        return Align.parse(Procrustes.options_of(settings) | {"order": order}).apply(cohort)
    return moments.take_as_aligned(cohort)
