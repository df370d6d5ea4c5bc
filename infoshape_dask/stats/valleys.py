"""How plainly places on a line thin out between two groups whose medians are 0 and 1."""

import math
from statistics import NormalDist

import numpy as np

from infoshape_dask.geometry.arrays import Array

_GRID, _STEP = np.linspace(-0.25, 1.25, 25, retstep=True)
_MIDDLE = np.flatnonzero(abs(_GRID - 0.5) <= 0.25)
_HALF_WIDTHS = (0.15, 0.25)
# A large sample makes any dip significant. So a depth is at most this much more than that below half the peak.
_BEYOND_HALF = 2.5
_APART, _PER_DEVIATION = 4.2, 0.6  # standard deviations between the medians, and what each one less costs
# Further ones that count, among this many places: fewer often seem tight by chance.
_CREDIT, _CREDITED = 0.2, 50
_WIDE_BAND, _BAND_WORTH = 4.0, 1.5  # standard deviations that hold no place, and what they add


def valley_depth(places: Array) -> float:
    """The standard errors by which the count in a window falls short of the lower of the peaks on its two sides."""
    ordered, depths = np.sort(places), []
    for width in _HALF_WIDTHS:
        counts = np.asarray(ordered.searchsorted(_GRID + width) - ordered.searchsorted(_GRID - width))
        apart = math.ceil(2 * width / _STEP)
        left, right = np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1]
        peak = np.minimum(left[_MIDDLE - apart], right[_MIDDLE + apart])
        height = np.minimum(_stabilised(peak), _stabilised(peak / 2) + _BEYOND_HALF)
        depths.append((height - _stabilised(counts[_MIDDLE])).max())
    return float(max(depths))


def hole_depth(places: Array) -> float:
    """The widest empty stretch between the medians, as the standard score of its chance among evenly likely places."""
    ordered, count = np.sort(places), len(places)
    widest = np.diff(ordered)[(ordered[1:] > 0) & (ordered[:-1] < 1)].max() / np.ptp(ordered)
    chance = (count - 1) * (1 - widest) ** (count - 2)
    return -NormalDist().inv_cdf(float(np.clip(chance, 1e-300, 0.5)))


def gap_between(first: Array, second: Array) -> float:
    """The depth of the valley between two groups' places, allowing for how far apart they are."""
    places = np.concatenate([first, second])
    deviation = max(float(np.sqrt(np.square(np.append(first, second - 1)).mean())), 1e-9)
    # Between groups that overlap, windows are narrow and many, so one is often low by chance.
    apart = min(1 / deviation, _APART + _CREDIT * (len(places) >= _CREDITED))
    gap = valley_depth(places) + _PER_DEVIATION * (apart - _APART)
    # Counts alone cannot show a small group, however far off it is.
    return gap + _BAND_WORTH * bool(second.min() - first.max() >= _WIDE_BAND * deviation)


def _stabilised(counts: Array) -> Array:
    """Anscombe's (1948) transform, scaled so that the difference of two Poisson counts has unit variance."""
    return np.sqrt(2 * (counts + 3 / 8))
