"""Generalised Procrustes analysis itself: hands, mean, outliers and variances."""

from functools import reduce
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import Learnt
from infoshape_dask.analyses.preparation.steps.mean import (
    Block,
    Flags,
    central_specimen,
    placed,
    procrustes_mean,
)
from infoshape_dask.analyses.preparation.steps.mirrors import find_mirror_images
from infoshape_dask.analyses.preparation.steps.outliers import find_outliers
from infoshape_dask.cohorts import moments
from infoshape_dask.cohorts.frame import SUPERIMPOSITION, StepRecord
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.options import Options

_SAMPLE, _SMALLEST_SAMPLE, _SAMPLE_VALUES = 2048, 64, 1 << 20


class Procrustes(Options):
    """The options of the superimposition."""

    scale: bool = True
    """Scale every specimen to unit centroid size. False keeps size."""
    reflection: Literal["auto", "never"] = "auto"
    """Reflect the mirror images of the majority (auto), or keep handedness (never)."""
    outliers: Literal["flag", "keep"] = "flag"
    """Flag isolated specimens and keep them out of means, variances and centres, or keep them in."""

    @classmethod
    def options_of(cls, record: StepRecord) -> dict[str, Any]:
        """The options that a stored superimposition had."""
        return {
            "scale": record["scale"],
            "reflection": "auto" if record["reflect"] else "never",
            "outliers": "flag" if record["isolate"] else "keep",
        }

    def record(self) -> StepRecord:
        """The superimposition as a frame stores it."""
        settings = {
            "scale": self.scale,
            "reflect": self.reflection == "auto",
            "isolate": self.outliers == "flag",
        }
        return {"step": SUPERIMPOSITION, **settings}

    def superimpose(self, blocks: Blocks[Shapes], rows: int, size: Array, sample: Array) -> Learnt:
        """The frame and the flags of `blocks` of `rows`, from their centroid `size`s and a complete `sample`."""
        incomplete = np.isnan(size)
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
            remoteness = np.concatenate([far for _, far in parts])
            return flagged, mean if self.scale else spread.mean, spread, remoteness

        flagged, mean, spread, remoteness = settle(superimposition.unit(reference), ~incomplete)
        outlier = np.zeros_like(incomplete)
        if self.outliers == "flag":
            outlier = find_outliers(flagged.map(placed_block, mean, self.scale), rows, mean, remoteness)
        if outlier.any():
            _, mean, spread, _ = settle(mean, ~incomplete & ~outlier)
        return {
            schema.MEAN_SHAPE.name: mean,
            schema.LANDMARK_COVARIANCE.name: spread.covariance,
            schema.INCOMPLETE.name: incomplete,
            schema.MIRRORED.name: mirrored,
            schema.OUTLIER.name: outlier,
        } | ({schema.HANDEDNESS.name: reference} if self.reflection == "auto" else {})

    def typical(self, sample: Array) -> Array:
        """A `sample` of complete specimens, superimposed at unit size and less its outliers."""
        shapes, size = Shapes(sample), superimposition.centroid_sizes(sample)
        scaled = self.model_copy(update={"scale": True})
        found = scaled.superimpose(Blocks.holding([shapes]), len(sample), size, sample)
        fits = placed(shapes, found[schema.MIRRORED.name], found[schema.MEAN_SHAPE.name], True)
        return fits.coordinates[~found[schema.OUTLIER.name]]


def sample_of(cohort: xr.Dataset, blocks: Blocks[Shapes], eligible: Flags) -> Array:
    """As many of the `eligible` specimens as settle a mean and a covariance, and fit in little memory."""
    room = _SAMPLE_VALUES // (cohort.sizes["landmark"] * cohort.sizes["axis"])
    chosen = sample_rows(eligible, min(max(room, _SMALLEST_SAMPLE), _SAMPLE))
    return gather(blocks, rows_of(cohort), chosen).coordinates.astype(float, copy=False)


def placed_block(block: tuple[Any, ...], mean: Array, scale: bool) -> Shapes:
    return placed(block[0], block[1], mean, scale)


def centroid_sizes(cohort: xr.Dataset, blocks: Blocks[Shapes]) -> Array:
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


def _survey(shapes: Shapes) -> tuple[NDArray[np.int8], Array]:
    return moments.gaps(shapes.coordinates), superimposition.centroid_sizes(shapes.coordinates)


def _spread(block: Block, mean: Array, scale: bool) -> tuple[moments.Moments, Array]:
    coordinates = placed(Shapes(block[0].coordinates), block[1], mean, scale).coordinates
    spread = moments.Moments.of(coordinates, block[2])
    coordinates -= mean
    return spread, np.sqrt(np.einsum("nkd,nkd->n", coordinates, coordinates))
