"""Putting specimens into a frame: the one that was just learnt from them, or another cohort's."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import REFLECTED, Chain, Learnt
from infoshape_dask.analyses.preparation.steps.mean import placed
from infoshape_dask.analyses.preparation.steps.ordering import ORDERING
from infoshape_dask.analyses.preparation.steps.survey import Survey
from infoshape_dask.cohorts import moments
from infoshape_dask.cohorts.flags import flagged
from infoshape_dask.cohorts.frame import Frame, StepRecord, superimposition_of
from infoshape_dask.engine import columns, summaries
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes


def repeat(frame: Frame, cohort: xr.Dataset) -> xr.Dataset:
    """A `cohort` with the frame's landmarks, after the frame's steps."""
    if not frame.steps:
        return moments.take_as_aligned(cohort, frame.variables)
    settings, earlier, learnt = frame.steps[-1], superimposition_of(cohort), frame.learnt
    if earlier and earlier["scale"] and not settings["scale"]:
        raise InfoshapeError(
            "these specimens were scaled, and those that they are compared with kept their size"
        )
    reference = learnt.get(schema.HANDEDNESS.name)
    survey = Survey(frame.mean_shape if reference is None else reference, reference is not None, True)
    measures, _ = survey.of(cohort, shape_blocks(cohort).map(Chain.of(frame.steps, learnt).apply))
    none = columns.scattered(cohort.sizes["specimen"], [], [], False)
    return place(cohort, learnt | measures | {schema.OUTLIER.name: none}, frame.attrs)


def prepared(
    cohort: xr.Dataset, blocks: Blocks[Shapes], steps: Sequence[StepRecord], learnt: Learnt
) -> Blocks[Shapes]:
    """A cohort's `blocks` after the `steps`, once its survey has told which specimens are out of order."""
    relabelled = learnt[schema.RELABELLED.name]
    if summaries.count(relabelled):
        return Chain.of(steps, learnt).prepared(blocks, Blocks.of(relabelled, rows_of(cohort)))
    return Chain.of((step for step in steps if step["step"] != ORDERING), learnt).prepared(blocks)


def place(
    cohort: xr.Dataset, learnt: Learnt, attrs: Mapping[str, Any], held: Blocks[Shapes] | None = None
) -> xr.Dataset:
    """`cohort` on the mean shape that was `learnt`, by the steps in `attrs`: lazy if it was, or else in memory."""
    rows, mirrored, steps = rows_of(cohort), learnt[schema.MIRRORED.name], attrs[schema.STEPS]
    blocks: Blocks[Any] = (held or prepared(cohort, shape_blocks(cohort), steps, learnt)).zip(
        Blocks.of(mirrored, rows)
    )
    blocks = blocks.map(_placed, learnt[schema.MEAN_SHAPE.name], steps[-1]["scale"])
    if REFLECTED in learnt:
        learnt = learnt | {schema.MIRRORED.name: learnt[REFLECTED]}
    values = learnt | (_as_first_read(cohort, learnt) if superimposition_of(cohort) else {})
    for name in (schema.COORDINATES.name, schema.COVARIANCE.name):
        if name in cohort:
            values[name] = moments.joined_like(cohort[name].data, blocks.map(attrgetter(name)), rows)
    variables: dict[str, xr.Variable] = {}
    for variable in schema.COHORT:
        variables |= variable(values[variable.name]) if variable.name in values else {}
    result = moments.mark_aligned(cohort, variables, attrs)
    for flag in (schema.RELABELLED, schema.ESTIMATED, schema.MIRRORED, schema.BAD_FIT, schema.OUTLIER):
        result = flagged(result, flag) if flag.name in values else result
    return result


def _placed(block: tuple[Any, ...], mean: Array, scale: bool) -> Shapes:
    return placed(block[0], block[1], mean, scale)


def _as_first_read(cohort: xr.Dataset, learnt: Learnt) -> Learnt:
    """For a cohort that was aligned before: its measures still refer to the specimens as they were read."""
    kept = {}
    for name in (schema.CENTROID_SIZE.name, schema.ASYMMETRY.name):
        if name in cohort:  # specimens that were joined to it unaligned have NaN, even for a flag
            before = cohort[name].values
            kept[name] = np.where(np.isnan(before), learnt.get(name, np.nan), before)
    for flag in (schema.RELABELLED, schema.ESTIMATED, schema.MIRRORED):
        if flag.name in cohort:
            combine = np.logical_xor if flag is schema.MIRRORED else np.logical_or
            kept[flag.name] = combine(cohort[flag.name].values == 1, learnt.get(flag.name, False))
    return kept
