"""Generalised Procrustes analysis, chunk by chunk."""

from operator import attrgetter
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.analyses.preparation.steps.mirrors import handedness
from infoshape_dask.analyses.preparation.steps.preparation import Preparation
from infoshape_dask.analyses.preparation.steps.procrustes import (
    Learnt,
    Procrustes,
    centroid_sizes,
    placed_block,
    sample_of,
)
from infoshape_dask.analyses.preparation.steps.sliding import unslid
from infoshape_dask.cohorts import moments
from infoshape_dask.cohorts.missing import require_complete, what_to_drop
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import bytes_of, rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.options import takes


class Align(Preparation):
    """Generalised Procrustes analysis."""

    def apply(self, cohort: xr.Dataset, checkpoint: str | None = None) -> xr.Dataset:
        """The aligned cohort. A job names a `checkpoint`, so that a rerun places specimens on the same mean."""
        cohort = schema.require_cohort(cohort)
        if cohort.sizes["landmark"] < 2:
            raise InfoshapeError("a single landmark has no shape to align: take the coordinates as aligned")
        learnt = checkpoints.once(checkpoint, lambda: self._learn(cohort))
        notes = what_to_drop(cohort, learnt[schema.INCOMPLETE.name])
        if not cohort.attrs.get("alignment"):
            notes += unslid(cohort, self.curves is not None)
        return schema.noted(self._place(cohort, learnt), *notes)

    def cost(self, size: Size) -> Cost:
        """An estimate for the plan."""
        steps = self.preparation_cost(size)
        return Cost(
            size.values * 3e-8 + steps.seconds,
            disk=size.values * 8,
            worker_memory=(48 << 20) + steps.worker_memory,
            driver_memory=size.specimens * 40,
        )

    def _learn(self, cohort: xr.Dataset) -> Learnt:
        blocks = shape_blocks(cohort).cache(bytes_of(cohort))
        size = centroid_sizes(cohort, blocks)
        if self.missing != "estimate":
            require_complete(cohort, np.isnan(size))
        learnt = self.learn_steps(cohort, blocks, ~np.isnan(size)) if self.prepares else {}
        blocks, measures = self.measured(cohort, blocks, learnt, size)
        size = measures[schema.CENTROID_SIZE.name]
        sample = sample_of(cohort, blocks, ~np.isnan(size))
        return learnt | measures | self.superimpose(blocks, rows_of(cohort), size, sample)

    def repeat(self, frame: xr.Dataset, cohort: xr.Dataset) -> xr.Dataset:
        """`cohort` in the `frame` that these options made from other specimens."""
        if not self.scale and (cohort.attrs.get("alignment") or {}).get("scale"):
            raise InfoshapeError(
                "these specimens were scaled, and those that they are compared with kept their size"
            )
        learnt = {name: variable.values for name, variable in schema.frame_variables(frame).items()}
        blocks = shape_blocks(cohort).cache(bytes_of(cohort))
        blocks, measures = self.measured(cohort, blocks, learnt, centroid_sizes(cohort, blocks))
        incomplete = np.isnan(measures[schema.CENTROID_SIZE.name])
        mirrored = none = np.zeros_like(incomplete)
        if self.reflection == "auto":
            mirrored = np.concatenate(list(blocks.map(handedness, learnt[schema.HANDEDNESS.name]))) < 0
        flags = {
            schema.INCOMPLETE.name: incomplete,
            schema.MIRRORED.name: mirrored,
            schema.OUTLIER.name: none,
        }
        return self._place(cohort, learnt | measures | flags)

    def _place(self, cohort: xr.Dataset, learnt: Learnt) -> xr.Dataset:
        """`cohort` on the mean shape that was `learnt`: lazy if it was, and otherwise in memory."""
        rows, mirrored = rows_of(cohort), learnt[schema.MIRRORED.name]
        blocks: Blocks[Any] = self.prepared(shape_blocks(cohort), learnt).zip(Blocks.of(mirrored, rows))
        blocks = blocks.map(placed_block, learnt[schema.MEAN_SHAPE.name], self.scale)
        values = learnt | (_as_first_read(cohort, mirrored) if cohort.attrs.get("alignment") else {})
        for name in (schema.COORDINATES.name, schema.COVARIANCE.name):
            if name in cohort:
                values[name] = moments.joined_like(cohort[name].data, blocks.map(attrgetter(name)), rows)
        variables: dict[str, xr.Variable] = {}
        for variable in schema.COHORT:
            variables |= variable(values[variable.name]) if variable.name in values else {}
        result = moments.mark_aligned(cohort, variables, alignment=self.model_dump(mode="json"))
        for flag in (schema.ESTIMATED, schema.MIRRORED, schema.OUTLIER):
            result = schema.flagged(result, flag) if flag.name in values else result
        return result


def _as_first_read(cohort: xr.Dataset, mirrored: Any) -> Learnt:
    """For a cohort that was aligned before: its measures still refer to the specimens as they were read."""
    names = [item.name for item in (schema.CENTROID_SIZE, schema.ESTIMATED, schema.ASYMMETRY)]
    kept = {name: cohort[name].values for name in names if name in cohort}
    return kept | {schema.MIRRORED.name: mirrored ^ cohort[schema.MIRRORED.name].values}


@takes(Align)
def align(cohort: xr.Dataset, **options: Any) -> xr.Dataset:
    """Superimpose a cohort's specimens on their mean shape, which is turned onto its principal axes.

    The result has `mean_shape`, `landmark_covariance`, `centroid_size` and the flags `mirrored`, `outlier` and
    `incomplete`. A specimen with missing landmarks keeps its row, as NaN. Estimating them adds the flag
    `estimated`, and `pairs` adds each specimen's `asymmetry`.
    """
    return Align.parse(options).apply(cohort)


def aligned(cohort: xr.Dataset) -> xr.Dataset:
    """`cohort` if it is marked as aligned, and otherwise its alignment with the default options."""
    cohort = schema.require_cohort(cohort)
    return cohort if schema.is_aligned(cohort) else Align().apply(cohort)


def align_to(frame: xr.Dataset, cohort: xr.Dataset) -> xr.Dataset:
    """`cohort` in the `frame` of an aligned cohort or a model, with that frame's handedness and variances.

    Whatever made the frame is repeated as it was learnt: estimating, sliding, symmetry and adjustment.
    """
    cohort = schema.require_cohort(cohort)
    mean = frame[schema.MEAN_SHAPE.name].values
    landmarks, dim = cohort.sizes["landmark"], cohort.sizes["axis"]
    if (landmarks, dim) != mean.shape:
        raise InfoshapeError(
            f"these specimens have {landmarks} landmarks in {dim}-D, and those that they are compared with "
            f"have {mean.shape[0]} in {mean.shape[1]}-D"
        )
    placed = schema.is_aligned(cohort) and np.array_equal(cohort[schema.MEAN_SHAPE.name].values, mean)
    if placed and adjustment.same(frame, cohort):
        return cohort.assign(schema.frame_variables(frame))
    cohort, settled = adjustment.undone(cohort)
    if placed:
        cohort = cohort.assign(schema.frame_variables(frame))
    elif options := frame.attrs.get("alignment"):
        cohort = Align.parse(options).repeat(frame, cohort)
    else:
        cohort = moments.take_as_aligned(cohort, frame)
    return adjustment.repeated(frame, cohort, settled)


def realign(cohort: xr.Dataset) -> xr.Dataset:
    """Part of an aligned cohort in a frame of its own, which `align_to` can put the other part into.

    The mean, variances, outliers and adjustments are learnt again. Landmarks that were estimated, slid or made
    symmetric stay so, since the originals are gone.
    """
    plain, settled = adjustment.undone(cohort)
    if options := cohort.attrs.get("alignment"):
        plain = Align.parse({name: options[name] for name in Procrustes.model_fields}).apply(plain)
    else:
        plain = moments.take_as_aligned(plain)
    return adjustment.relearnt(cohort, plain, len(settled))
