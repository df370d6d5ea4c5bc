"""The Gaussians' common width σ, and the limits on a mixture."""

import numpy as np

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array

MOST_LANDMARKS = 2000  # the tensor and the bending matrix have the square of this many entries
_FINEST = (
    1e-9  # of the shape's coordinates; below it a landmark's offset from the lattice is lost to rounding
)


def mixture_width(shape: Array, sigma: float | None) -> float:
    """`sigma`, or by default half the median distance from a landmark of `shape` to its nearest other one."""
    from scipy.spatial import KDTree

    if sigma is None:
        places = np.unique(shape, axis=0)
        if len(places) < 2:
            raise InfoshapeError("the landmarks have no spacing to take the mixture's width from: give sigma")
        sigma = float(np.median(KDTree(places).query(places, [2])[0])) / 2
    if not _FINEST * np.abs(shape).max() < sigma < (np.abs(shape).max() or np.inf) / _FINEST:
        raise InfoshapeError(
            f"sigma={sigma:g} is out of all proportion to coordinates of up to {np.abs(shape).max():g}"
        )
    return sigma


def check_landmarks(landmarks: int, what: str) -> None:
    """Refuse a shape that is too large for dense matrices over its landmarks."""
    if landmarks > MOST_LANDMARKS:
        raise InfoshapeError(f"{what} takes up to {MOST_LANDMARKS:,} landmarks, not {landmarks:,}")
