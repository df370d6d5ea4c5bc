"""The best other divisions, which `cluster` offers beside the one that the gaps support."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.engine import columns, grouped
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.engine.spills import Arrays
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.stats.circular import marked

LABEL = schema.Variable(
    "alternative_label", ("alternative", "specimen"), "the cluster under another number of clusters"
)
COUNT = 3

_PARTS = ("means", "covariance", "shares", "ridge")


def packed(mixtures: list[StudentMixture]) -> dict[str, Array]:
    """The first few `mixtures`, for a checkpoint."""
    return {
        f"{part} {at}": getattr(each, part) for at, each in enumerate(mixtures[:COUNT]) for part in _PARTS
    }


def offered(result: xr.Dataset, cohort: xr.Dataset, space: Space, saved: Mapping[str, Any]) -> xr.Dataset:
    """`result` with the cohort's labels under each of the mixtures that were `packed`, the best first."""
    mixtures = [
        StudentMixture(*(saved[f"{part} {at}"] for part in _PARTS))
        for at in range(COUNT)
        if f"means {at}" in saved
    ]
    blocks, count = space.blocks(cohort).map(_labels, space, mixtures), cohort.sizes["specimen"]
    with space.carried():
        found = columns.kept(blocks, rows_of(cohort), count, "other divisions") if mixtures else {}
    labels = [grouped.largest_first(column, int(number))[0] for number, column in found.items()]
    table = np.stack(labels) if labels else np.empty((0, count), np.int32)
    return result.assign(marked(LABEL(table))).assign_coords(alternative=np.array(list(found), int))


def _labels(block: tuple[Array, ...], space: Space, mixtures: list[StudentMixture]) -> Arrays:
    scores = space.project(*block)[0]
    return {
        str(len(each.means)): np.where(np.isnan(scores[:, 0]), schema.LEFT_OUT, each.labels(scores)).astype(
            np.int32
        )
        for each in mixtures
    }


def numbers(result: xr.Dataset) -> list[int]:
    """The other numbers of clusters that a result offers."""
    return result["alternative"].values.tolist() if LABEL.name in result else []


def table_columns(result: xr.Dataset) -> dict[str, xr.DataArray]:
    """For the table of specimens, such as `k3`."""
    return {f"k{number}": result[LABEL.name].sel(alternative=number, drop=True) for number in numbers(result)}


def summary(result: xr.Dataset) -> list[str]:
    if not (found := numbers(result)):
        return []
    listed = " or ".join(filter(None, [", ".join(map(str, found[:-1])), str(found[-1])]))
    return [f"Other divisions, into {listed}, are in {LABEL.name} and in the table of specimens."]
