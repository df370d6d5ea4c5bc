"""Putting specimens into a frame: the one that was just learnt from them, or another cohort's."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import Chain, Learnt
from infoshape_dask.analyses.preparation.steps.mirrors import handedness
from infoshape_dask.analyses.preparation.steps.procrustes import centroid_sizes, placed_block
from infoshape_dask.cohorts import moments
from infoshape_dask.cohorts.frame import Frame, superimposition_of
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import bytes_of, rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError


def repeat(frame: Frame, cohort: xr.Dataset) -> xr.Dataset:
    """A `cohort` with the frame's landmarks, after the frame's steps."""
    if not frame.steps:
        return moments.take_as_aligned(cohort, frame.variables)
    settings, earlier, learnt = frame.steps[-1], superimposition_of(cohort), frame.learnt
    if earlier and earlier["scale"] and not settings["scale"]:
        raise InfoshapeError(
            "these specimens were scaled, and those that they are compared with kept their size"
        )
    blocks = shape_blocks(cohort).cache(bytes_of(cohort))
    blocks, measures = Chain.of(frame.steps, learnt).measured(cohort, blocks, centroid_sizes(cohort, blocks))
    incomplete = np.isnan(measures[schema.CENTROID_SIZE.name])
    mirrored = none = np.zeros_like(incomplete)
    if settings["reflect"]:
        mirrored = np.concatenate(list(blocks.map(handedness, learnt[schema.HANDEDNESS.name]))) < 0
    flags = {schema.INCOMPLETE.name: incomplete, schema.MIRRORED.name: mirrored, schema.OUTLIER.name: none}
    return place(cohort, learnt | measures | flags, frame.attrs)


def place(cohort: xr.Dataset, learnt: Learnt, attrs: Mapping[str, Any]) -> xr.Dataset:
    """`cohort` on the mean shape that was `learnt`, by the steps in `attrs`: lazy if it was, or else in memory."""
    rows, mirrored, steps = rows_of(cohort), learnt[schema.MIRRORED.name], attrs[schema.STEPS]
    blocks: Blocks[Any] = (
        Chain.of(steps, learnt).prepared(shape_blocks(cohort)).zip(Blocks.of(mirrored, rows))
    )
    blocks = blocks.map(placed_block, learnt[schema.MEAN_SHAPE.name], steps[-1]["scale"])
    values = learnt | (_as_first_read(cohort, learnt) if superimposition_of(cohort) else {})
    for name in (schema.COORDINATES.name, schema.COVARIANCE.name):
        if name in cohort:
            values[name] = moments.joined_like(cohort[name].data, blocks.map(attrgetter(name)), rows)
    variables: dict[str, xr.Variable] = {}
    for variable in schema.COHORT:
        variables |= variable(values[variable.name]) if variable.name in values else {}
    result = moments.mark_aligned(cohort, variables, attrs)
    for flag in (schema.ESTIMATED, schema.MIRRORED, schema.OUTLIER):
        result = schema.flagged(result, flag) if flag.name in values else result
    return result


def _as_first_read(cohort: xr.Dataset, learnt: Learnt) -> Learnt:
    """For a cohort that was aligned before: its measures still refer to the specimens as they were read."""
    kept = {}
    for name in (schema.CENTROID_SIZE.name, schema.ASYMMETRY.name):
        if name in cohort:  # specimens that were joined to it unaligned have NaN, even for a flag
            before = cohort[name].values
            kept[name] = np.where(np.isnan(before), learnt.get(name, np.nan), before)
    for name, combine in ((schema.ESTIMATED.name, np.logical_or), (schema.MIRRORED.name, np.logical_xor)):
        if name in cohort:
            kept[name] = combine(cohort[name].values == 1, learnt.get(name, False))
    return kept
