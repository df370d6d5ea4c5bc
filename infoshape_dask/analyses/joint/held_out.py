"""Folds, and the distance beyond which a new specimen is atypical."""

import math

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.geometry.covariance import Array
from infoshape_dask.geometry.partitions import Labels

CUT = schema.Variable("atypical_distance", (), "the distance that few held-out specimens exceed")

_FALSE_ALARMS = 0.02  # the share of ordinary specimens that may be called atypical


def folds_of(labels: Labels, units: Labels, folds: int, seed: int) -> NDArray[np.intp]:
    """Each specimen's fold. The specimens of a unit share one, and every group is spread over all."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), labels[first]))
    return np.asarray(np.argsort(order) % folds)[unit]


def atypical_cut(held_out: Array) -> float:
    """The conformal quantile of the distances of specimens that had no part in the fit; NaN is ignored."""
    ordered = np.sort(held_out[np.isfinite(held_out)])
    rank = min(math.ceil((len(ordered) + 1) * (1 - _FALSE_ALARMS)), len(ordered))
    return float(ordered[rank - 1]) if rank else math.inf
