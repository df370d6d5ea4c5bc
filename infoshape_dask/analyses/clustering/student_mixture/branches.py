"""Groups of a few specimens, far from all others. A mixture passes over them, and alignment calls them outliers."""

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.separation import FEWEST
from infoshape_dask.analyses.clustering.student_mixture.points import squared_distances
from infoshape_dask.geometry.arrays import Array

_LARGEST = 7
_APART = 2.0  # times a branch's own extent, and times the usual distance to as many neighbours


def branches(shapes: Array) -> list[NDArray[np.intp]]:
    """The rows of each such group, the one that accounts for most variance first."""
    if len(shapes) < 3 * FEWEST:
        return []
    flat = (shapes - shapes.mean(axis=0)).reshape(len(shapes), -1)
    distances, largest = np.sqrt(squared_distances(flat, flat)), min(_LARGEST, len(flat) // 3)
    nearest = np.sort(np.partition(distances, largest, axis=1)[:, : largest + 1], axis=1)
    usual, free, found = np.median(nearest[:, -1]), np.ones(len(flat), bool), []
    bars = _APART * np.maximum(nearest[:, FEWEST - 1 : -1], usual)
    for row, column in np.argwhere(nearest[:, FEWEST:] > bars):
        inside = distances[row] <= bars[row, column]
        if free[inside].all() and distances[inside][:, ~inside].min() > bars[row, column]:
            free[inside] = False
            found.append(np.flatnonzero(inside))
    return sorted(found, key=lambda rows: -len(rows) * np.square(flat[rows].mean(axis=0)).sum())
