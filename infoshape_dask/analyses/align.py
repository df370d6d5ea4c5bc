"""Generalised Procrustes analysis, chunk by chunk."""

from functools import reduce
from operator import attrgetter
from typing import Any, Literal

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.alignment.mean import Block, Flags, central_specimen, placed, procrustes_mean
from infoshape_dask.analyses.alignment.mirrors import find_mirror_images, handedness
from infoshape_dask.analyses.alignment.outliers import find_outliers
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.cohorts import moments
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shapes import bytes_of, gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.covariance import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.options import Options, takes

_SAMPLE = 2048  # specimens that give the first mean


class Align(Options):
    """Generalised Procrustes analysis."""

    scale: bool = True
    """Scale every specimen to unit centroid size. False keeps size."""
    reflection: Literal["auto", "never"] = "auto"
    """Reflect the mirror images of the majority (auto), or keep handedness (never)."""
    outliers: Literal["flag", "keep"] = "flag"
    """Flag isolated specimens and keep them out of means, variances and centres, or keep them in."""

    def apply(self, cohort: xr.Dataset, checkpoint: str | None = None) -> xr.Dataset:
        """The aligned cohort. A job names a `checkpoint`, so that a rerun places specimens on the same mean."""
        cohort = schema.require_cohort(cohort)
        if cohort.sizes["landmark"] < 2:
            raise InfoshapeError("a single landmark has no shape to align: take the coordinates as aligned")
        learnt = checkpoints.once(checkpoint, lambda: self._learn(cohort))
        variables = {}
        for variable in schema.COHORT:
            variables |= variable(learnt[variable.name]) if variable.name in learnt else {}
        return self._place(cohort, variables)

    def cost(self, size: Size) -> Cost:
        """An estimate for the plan."""
        return Cost(
            size.values * 3e-8,
            disk=size.values * 8,
            worker_memory=48 << 20,
            driver_memory=size.specimens * 40,
        )

    def _learn(self, cohort: xr.Dataset) -> dict[str, Any]:
        rows, blocks = rows_of(cohort), shape_blocks(cohort).cache(bytes_of(cohort))
        size = _centroid_sizes(cohort, blocks)
        incomplete = np.isnan(size)
        moments.require_complete(incomplete)
        sample = gather(blocks, rows, sample_rows(~incomplete, _SAMPLE)).coordinates.astype(float, copy=False)
        if self.reflection == "auto":
            reference, mirrored = find_mirror_images(blocks, sample)
        else:
            reference, mirrored = central_specimen(sample), np.zeros_like(incomplete)

        def settle(start: Array, kept: Flags) -> tuple[Blocks[Block], Array, moments.Moments, Array]:
            flagged: Blocks[Any] = blocks.zip(Blocks.of(mirrored, rows), Blocks.of(kept, rows))
            mean = procrustes_mean(flagged, start, self.scale)
            extent = 1.0 if self.scale else size[kept].mean()
            parts = list(flagged.map(_spread, mean * extent, self.scale).tracked("measuring variances"))
            spread = reduce(moments.Moments.merge, (part for part, _ in parts))
            return (
                flagged,
                mean if self.scale else spread.mean,
                spread,
                np.concatenate([far for _, far in parts]),
            )

        flagged, mean, spread, remoteness = settle(superimposition.unit(reference), ~incomplete)
        outlier = np.zeros_like(incomplete)
        if self.outliers == "flag":
            outlier = find_outliers(flagged.map(_placed, mean, self.scale), rows, mean, remoteness)
        if outlier.any():
            _, mean, spread, _ = settle(mean, ~incomplete & ~outlier)
        return {
            schema.MEAN_SHAPE.name: mean,
            schema.LANDMARK_COVARIANCE.name: spread.covariance,
            schema.CENTROID_SIZE.name: size,
            schema.INCOMPLETE.name: incomplete,
            schema.MIRRORED.name: mirrored,
            schema.OUTLIER.name: outlier,
        } | ({schema.HANDEDNESS.name: reference} if self.reflection == "auto" else {})

    def _place(self, cohort: xr.Dataset, variables: dict[str, xr.Variable]) -> xr.Dataset:
        """`cohort` on the mean shape in `variables`: lazy if it was, and otherwise in memory."""
        rows, mirrored = rows_of(cohort), variables[schema.MIRRORED.name].values
        blocks: Blocks[Any] = shape_blocks(cohort).zip(Blocks.of(mirrored, rows))
        blocks = blocks.map(_placed, variables[schema.MEAN_SHAPE.name].values, self.scale)
        for variable in (schema.COORDINATES, schema.COVARIANCE):
            if variable.name in cohort:
                raw = cohort[variable.name].data
                dtype = np.float32 if raw.dtype == np.float32 else np.float64
                parts = blocks.map(attrgetter(variable.name)).map(np.asarray, dtype)
                lazy = isinstance(raw, da.Array)
                variables |= variable(
                    parts.to_dask(rows, raw.shape, dtype) if lazy else np.concatenate(list(parts))
                )
        if cohort.attrs.get(
            "alignment"
        ):  # aligned before: sizes and hands still refer to the specimens as read
            variables |= schema.CENTROID_SIZE(cohort[schema.CENTROID_SIZE.name].values)
            variables |= schema.MIRRORED(mirrored ^ cohort[schema.MIRRORED.name].values)
        result = moments.mark_aligned(cohort, variables, alignment=self.model_dump(mode="json"))
        return schema.flagged(schema.flagged(result, schema.MIRRORED), schema.OUTLIER)


def _placed(block: tuple[Any, ...], mean: Array, scale: bool) -> Shapes:
    return placed(block[0], block[1], mean, scale)


def _spread(block: Block, mean: Array, scale: bool) -> tuple[moments.Moments, Array]:
    coordinates = placed(Shapes(block[0].coordinates), block[1], mean, scale).coordinates
    spread = moments.Moments.of(coordinates, block[2])
    coordinates -= mean
    return spread, np.sqrt(np.einsum("nkd,nkd->n", coordinates, coordinates))


def _survey(shapes: Shapes) -> tuple[NDArray[np.int8], Array]:
    return moments.gaps(shapes.coordinates), superimposition.centroid_sizes(shapes.coordinates)


def _centroid_sizes(cohort: xr.Dataset, blocks: Blocks[Shapes]) -> Array:
    """NaN for a specimen with missing landmarks. One that cannot be aligned at all is refused."""
    found, size = map(np.concatenate, zip(*blocks.map(_survey).tracked("measuring sizes"), strict=True))
    complete = ~moments.incomplete_specimens(cohort, found)
    for faulty, cause in (
        (size == 0, "all its landmarks are in one place"),
        (complete & ~np.isfinite(size), "its coordinates are too large to square"),
    ):
        if faulty.any():
            raise InfoshapeError(f"specimen {schema.named(cohort, np.flatnonzero(faulty))}: {cause}")
    return np.asarray(size)


@takes(Align)
def align(cohort: xr.Dataset, **options: Any) -> xr.Dataset:
    """Superimpose a cohort's specimens on their mean shape, which is turned onto its principal axes.

    The result has `mean_shape`, `landmark_covariance`, `centroid_size` and the flags `mirrored`, `outlier` and
    `incomplete`. A specimen with missing landmarks keeps its row, as NaN.
    """
    return Align.parse(options).apply(cohort)


def aligned(cohort: xr.Dataset) -> xr.Dataset:
    """`cohort` if it is marked as aligned, and otherwise its alignment with the default options."""
    cohort = schema.require_cohort(cohort)
    return cohort if schema.is_aligned(cohort) else Align().apply(cohort)


def align_to(frame: xr.Dataset, cohort: xr.Dataset) -> xr.Dataset:
    """`cohort` in the `frame` of an aligned cohort or a model, with that frame's handedness and variances."""
    cohort = schema.require_cohort(cohort)
    mean = frame[schema.MEAN_SHAPE.name].values
    landmarks, dim = cohort.sizes["landmark"], cohort.sizes["axis"]
    if (landmarks, dim) != mean.shape:
        raise InfoshapeError(
            f"these specimens have {landmarks} landmarks in {dim}-D, and those that they are compared with "
            f"have {mean.shape[0]} in {mean.shape[1]}-D"
        )
    if schema.is_aligned(cohort) and np.array_equal(cohort[schema.MEAN_SHAPE.name].values, mean):
        return cohort.assign(schema.frame_variables(frame))
    if not frame.attrs.get("alignment"):
        return moments.take_as_aligned(cohort, frame)
    options = Align.parse(frame.attrs["alignment"])
    if not options.scale and (cohort.attrs.get("alignment") or {}).get("scale"):
        raise InfoshapeError(
            "these specimens were scaled, and those that they are compared with kept their size"
        )
    blocks = shape_blocks(cohort).cache(bytes_of(cohort))
    size = _centroid_sizes(cohort, blocks)
    mirrored = none = np.zeros(len(size), bool)
    if options.reflection == "auto":
        mirrored = np.concatenate(list(blocks.map(handedness, frame[schema.HANDEDNESS.name].values))) < 0
    flags = schema.INCOMPLETE(np.isnan(size)) | schema.MIRRORED(mirrored) | schema.OUTLIER(none)
    return options._place(cohort, schema.frame_variables(frame) | schema.CENTROID_SIZE(size) | flags)
