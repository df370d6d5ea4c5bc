"""How well a clustering comes back when it is fitted again to part of the cohort (Hennig 2007)."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.base import clustering_of, configured
from infoshape_dask.analyses.clustering.labels import Grouping, cross_table
from infoshape_dask.analyses.clustering.numbering import by_position
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels, adjusted_rand_index
from infoshape_dask.stats.replicates import AUTO, find_replicates

LARGEST_SAMPLE = 5000
_SHARE = 0.8
_POOL = 4 * LARGEST_SAMPLE  # specimens read from a large cohort, once, for all samples


def resampled(
    cohort: xr.Dataset, clustering: xr.Dataset, groups: Grouping, resamples: int, seed: int
) -> tuple[Array, Array]:
    """For each resample, its adjusted Rand index with `groups`, and each group's best Jaccard index (NaN if absent)."""
    method = clustering_of(clustering)
    assert method is not None
    pool = sample_rows(groups.codes >= 0, _POOL, seed)
    shapes = gather(shape_blocks(cohort), rows_of(cohort), pool)
    own = {} if shapes.covariance is None else schema.COVARIANCE(shapes.covariance)
    held = cohort.isel(specimen=pool).assign(schema.COORDINATES(shapes.coordinates) | own)
    size = min(max(round(_SHARE * len(pool)), min(len(groups.names) + 1, len(pool))), LARGEST_SAMPLE)
    column = clustering.attrs["options"].get("individuals", AUTO)
    # An array of individuals is not stored with the result, so they are then sought again.
    individuals = np.asarray(
        find_replicates(held, column if column is None or column in held else AUTO).codes
    )

    def refitted(number: int) -> dict[str, Any]:
        generator = np.random.default_rng([seed, number])
        rows = _subset(individuals, size, generator)
        options = clustering.attrs["options"] | {"clusters": len(groups.names), "individuals": None}
        if "seed" in options:  # or a lucky start would pass for stability
            options["seed"] = int(generator.integers(2**31))
        with checkpoints.kept_in(None):
            refit = by_position(configured(method, options).fit(held.isel(specimen=rows)))
        before, after = groups.codes[pool[rows]], refit[schema.LABEL.name].values
        shared = cross_table(before, after, (len(groups.names),) * 2)
        either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
        jaccard = np.where(shared.any(axis=1), (shared / np.maximum(either, 1)).max(axis=1), np.nan)
        return {"rand": adjusted_rand_index(before, after), "jaccard": jaccard}

    found = [
        checkpoints.once(f"resample {number}", partial(refitted, number))
        for number in progress.track(range(resamples), "resampling", resamples)
    ]
    return np.array([each["rand"] for each in found]), np.array([each["jaccard"] for each in found])


def _subset(individuals: Labels, size: int, generator: np.random.Generator) -> NDArray[np.intp]:
    """`size` rows of random individuals. One that is left out takes its replicates along, or they would stand in."""
    turn = generator.permutation(individuals.max() + 1)[individuals]
    return np.sort(np.lexsort((generator.random(len(turn)), turn))[:size])
