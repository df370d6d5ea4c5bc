"""The first centres of a clustering, by greedy k-means++ (Arthur and Vassilvitskii 2007)."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array

Rows = NDArray[np.intp]


def spread_seeds(
    squares: Callable[[Rows], Array], count: int, clusters: int, generator: np.random.Generator
) -> Rows:
    """Rows of `count` points: of a few candidates for each seed, the one that leaves the least squared distance.

    `squares` gives a new array of the squared distances from some rows to all. Where the distinct points run out,
    a seed repeats.
    """
    seeds, least = [], None
    candidates = generator.integers(count, size=1)
    for draws in generator.random((clusters, 2 + int(math.log(clusters)))):
        options = squares(candidates)
        if least is not None:
            np.minimum(options, least, out=options)
        best = options.sum(axis=1).argmin()
        seeds.append(candidates[best])
        least = options[best]
        weight = least.cumsum(dtype=float)
        spent = not weight[-1] > 0
        candidates = candidates[[best]] if spent else weight.searchsorted(draws * weight[-1], side="right")
    return np.array(seeds)
