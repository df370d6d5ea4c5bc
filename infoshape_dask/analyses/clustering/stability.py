"""How well a clustering comes back when it is fitted again to part of the cohort (Hennig 2007)."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.base import clustering_of, configured
from infoshape_dask.analyses.clustering.labels import Grouping, cross_table
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import adjusted_rand_index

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

    def refitted(number: int) -> dict[str, Any]:
        generator = np.random.default_rng([seed, number])
        rows = np.sort(generator.choice(len(pool), size, replace=False))
        options = clustering.attrs["options"] | {"clusters": len(groups.names)}
        if "seed" in options:  # or a lucky start would pass for stability
            options["seed"] = int(generator.integers(2**31))
        with checkpoints.kept_in(None):
            after = configured(method, options).fit(held.isel(specimen=rows))[schema.LABEL.name].values
        before = groups.codes[pool[rows]]
        shared = cross_table(before, after, (len(groups.names),) * 2)
        either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
        jaccard = np.where(shared.any(axis=1), (shared / np.maximum(either, 1)).max(axis=1), np.nan)
        return {"rand": adjusted_rand_index(before, after), "jaccard": jaccard}

    found = [
        checkpoints.once(f"resample {number}", partial(refitted, number))
        for number in progress.track(range(resamples), "resampling", resamples)
    ]
    return np.array([each["rand"] for each in found]), np.array([each["jaccard"] for each in found])
