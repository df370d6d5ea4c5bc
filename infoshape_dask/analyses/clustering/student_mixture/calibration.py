"""Probabilities that mean what they say, by temperature scaling (Guo and others 2017)."""

import numpy as np

from infoshape_dask.geometry.arrays import Array

_COOLEST, _HOTTEST = 0.1, 30.0
_TINY = 1e-300


def tempered(probabilities: Array, temperature: float) -> Array:
    """Rows of `probabilities` with their logarithms divided by `temperature`. Their order stays."""
    odds = (probabilities / probabilities.max(axis=1, keepdims=True)) ** (1 / temperature)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fitted_temperature(probabilities: Array, targets: Array) -> float:
    """The temperature with the least log loss against `targets` (n, k), whose rows sum to 1.

    The targets are smoothed by 1 / (n + 1), since n specimens without an error do not show that none can occur.
    """
    from scipy.optimize import minimize_scalar

    count, groups = probabilities.shape
    if not count or groups < 2:
        return 1.0
    logs = np.log(np.maximum(probabilities, _TINY))
    logs -= logs.max(axis=1, keepdims=True)
    expected = ((count * targets + 1 / groups) / (count + 1) * logs).sum()

    def loss(log_temperature: float) -> float:
        cold = np.exp(-log_temperature)
        return float(np.log(np.exp(cold * logs).sum(axis=1)).sum() - cold * expected)

    best = minimize_scalar(
        loss, bounds=np.log([_COOLEST, _HOTTEST]), method="bounded", options={"xatol": 1e-3}
    )
    return float(np.exp(best.x))
