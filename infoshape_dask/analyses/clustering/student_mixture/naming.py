"""The few known labels of `cluster(known=)`: which join the sample, and what the clusters are then called."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.labels import Grouping, by_name
from infoshape_dask.analyses.clustering.student_mixture.sampling import SAMPLE
from infoshape_dask.engine.shape_blocks import sample_rows

_LEAST_EACH = 10


def some_of_each(known: Grouping, seed: int) -> NDArray[np.intp]:
    """The rows of the known specimens that join the sample: all, unless they would fill half of it."""
    groups = len(known.names)
    each = max(SAMPLE // 2 // groups, _LEAST_EACH)
    return np.concatenate([sample_rows(known.codes == group, each, seed) for group in range(groups)])


def named(result: xr.Dataset, known: NDArray[Any]) -> xr.Dataset:
    """A clustering whose first clusters bear the `known` names, and whose others bear new ones of that type."""
    clusters, label = result.sizes["cluster"], result.variables[schema.LABEL.name]
    if known.dtype.kind == "O":
        fresh = (name for number in range(1, clusters + 1) if (name := f"new {number}") not in known)
        names = np.array([*known, *fresh][:clusters], object)
    else:
        names = np.append(known, known.max() + np.arange(1, 1 + clusters - len(known)))
    result = result.assign(schema.LABEL(by_name(names, label.data)))
    return result.assign_coords(schema.labels(cluster=names))
