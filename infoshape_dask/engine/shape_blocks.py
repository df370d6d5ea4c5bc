"""A cohort as blocks of shapes."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry.metrics.base import Shapes


def rows_of(cohort: xr.Dataset) -> int:
    """Specimens in each of the cohort's blocks."""
    return schema.block_rows(cohort.sizes["landmark"], cohort.sizes["axis"])


def bytes_of(cohort: xr.Dataset) -> int:
    """The memory that all of the cohort's shapes take."""
    return sum(
        cohort[item.name].nbytes for item in (schema.COORDINATES, schema.COVARIANCE) if item.name in cohort
    )


def shape_blocks(cohort: xr.Dataset, rows: int | None = None) -> Blocks[Shapes]:
    """The cohort's coordinates, with the specimens' own covariances if it has them."""
    names = [item.name for item in (schema.COORDINATES, schema.COVARIANCE) if item.name in cohort]
    parts = [Blocks.of(cohort.variables[name].data, rows or rows_of(cohort)) for name in names]
    return parts[0].zip(*parts[1:]).map(_shapes)


def _shapes(parts: tuple[NDArray[Any], ...]) -> Shapes:
    return Shapes(*map(np.asarray, parts))


def gather(blocks: Blocks[Shapes], rows: int, indices: NDArray[np.intp]) -> Shapes:
    """The shapes at ascending `indices`, from `blocks` of `rows` each. Only blocks that hold some are loaded."""
    picked = taking.picks(blocks, rows, indices).map(_picked)
    return Shapes.joined(picked.listed(len(indices) / (rows * max(len(picked), 1))))


def _picked(pair: tuple[Shapes, NDArray[np.intp]]) -> Shapes:
    return pair[0].take(pair[1])


def sample_rows(eligible: columns.Column, count: int, seed: int = 0) -> NDArray[np.intp]:
    """At most `count` ascending rows, drawn by index alone so that chunking cannot matter."""

    def choose(among: int) -> NDArray[np.intp]:
        if among <= count:
            return np.arange(among)
        return np.sort(np.random.default_rng(seed).choice(among, count, replace=False, shuffle=False))

    return taking.ranked(eligible, choose)
