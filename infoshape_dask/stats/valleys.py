"""How plainly places on a line thin out between two groups whose medians are 0 and 1."""

import math

import numpy as np

from infoshape_dask.geometry.arrays import Array

_GRID, _STEP = np.linspace(-0.25, 1.25, 25, retstep=True)
_MIDDLE = np.flatnonzero(abs(_GRID - 0.5) <= 0.25)
_HALF_WIDTHS = (0.15, 0.25)
# A large sample makes any dip significant. So a depth is at most this much more than that below half the peak.
_BEYOND_HALF = 2.5


def valley_depth(places: Array) -> float:
    """The standard errors by which the count in a window falls short of the lower of the peaks on its two sides."""
    ordered, depths = np.sort(places), []
    for width in _HALF_WIDTHS:
        counts = ordered.searchsorted(_GRID + width) - ordered.searchsorted(_GRID - width)
        apart = math.ceil(2 * width / _STEP)
        left, right = np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1]
        peak = np.minimum(left[_MIDDLE - apart], right[_MIDDLE + apart])
        height = np.minimum(_stabilised(peak), _stabilised(peak / 2) + _BEYOND_HALF)
        depths.append((height - _stabilised(counts[_MIDDLE])).max())
    return float(max(depths))


def empty_band(first: Array, second: Array) -> float:
    """The stretch between the two groups' places that holds none, in standard deviations within the groups."""
    squares = len(first) * first.var() + len(second) * second.var()
    return float((second.min() - first.max()) / np.sqrt(squares / (len(first) + len(second) - 2) + 1e-18))


def _stabilised(counts: Array) -> Array:
    """Anscombe's (1948) transform, scaled so that the difference of two Poisson counts has unit variance."""
    return np.sqrt(2 * (counts + 3 / 8))
