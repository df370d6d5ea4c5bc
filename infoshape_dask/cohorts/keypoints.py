"""A detector's keypoints as landmarks: the points that it seldom finds would cost most of the frames."""

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.cohorts.naming import few
from infoshape_dask.io.scratch import Array, narrowed, slabs


def without_lost_points(coordinates: Array, landmarks: list[str]) -> tuple[Array, list[str], list[str]]:
    """The coordinates and names of the points that are found in at least half the frames; and notes."""
    count = len(coordinates)
    gaps = np.concatenate([_gaps(coordinates[rows]) for rows in slabs(coordinates.shape)])
    seen = ~gaps.all(axis=1)  # a frame without the animal says nothing of any one point
    lost = 2 * (gaps.sum(axis=0) - np.count_nonzero(~seen)) > np.count_nonzero(seen)
    kept = np.flatnonzero(~lost) if np.count_nonzero(~lost) >= 3 else np.arange(len(landmarks))
    incomplete, notes = np.count_nonzero(gaps[:, kept].any(axis=1)), []
    if incomplete or len(kept) < len(landmarks):
        notes.append(
            f"{incomplete / count:.1%} of the frames ({incomplete:,} of {count:,}) lack a point, and are left out "
            "unless `missing` is estimate; `min_likelihood` moves the cut"
        )
    if len(kept) == len(landmarks):
        return coordinates, landmarks, notes
    dropped = few([landmarks[place] for place in np.flatnonzero(lost)], len(landmarks))
    notes.append(f"dropped as landmarks, being missing in most frames: {dropped}")
    return narrowed(coordinates, kept), [landmarks[place] for place in kept], notes


def _gaps(block: NDArray[np.floating]) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(block[..., 0]) | np.isnan(block[..., 1]) | np.isnan(block[..., -1]))
