"""Probabilities that mean what they say, by temperature scaling (Guo and others 2017)."""

import math

import numpy as np

from infoshape_dask.geometry.arrays import Array

_COOLEST, _HOTTEST = 0.1, 30.0
_HALVINGS = 12
_TINY = 1e-300


def tempered(probabilities: Array, temperature: float) -> Array:
    """Rows of `probabilities` with their logarithms divided by `temperature`. Their order stays."""
    odds = (probabilities / probabilities.max(axis=1, keepdims=True)) ** (1 / temperature)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fitted_temperature(probabilities: Array, targets: Array) -> float:
    """The temperature with the least log loss against `targets` (n, k), whose rows sum to 1.

    The targets are smoothed by 1 / (n + 1), since n specimens without an error do not show that none can occur.
    """
    count, groups = probabilities.shape
    if not count or groups < 2:
        return 1.0
    logs = np.log(np.maximum(probabilities, _TINY))
    logs -= logs.max(axis=1, keepdims=True)
    expected = ((count * targets + 1 / groups) / (count + 1) * logs).sum()
    low, high = _COOLEST, _HOTTEST
    for _ in range(_HALVINGS):  # the loss is convex in 1 / temperature, and this is the sign of its slope
        middle = math.sqrt(low * high)
        odds = np.exp(logs / middle)
        too_sure = ((odds * logs).sum(axis=1) / odds.sum(axis=1)).sum() > expected
        low, high = (middle, high) if too_sure else (low, middle)
    return math.sqrt(low * high)
