"""Places along the smooth curve through a long, thin cloud of points (Hastie and Stuetzle 1989)."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from infoshape_dask.geometry.arrays import Array

_DEGREE, _ROUNDS = 3, 4
_GRID = np.linspace(-1.1, 1.1, 400)


class Curve(NamedTuple):
    """Some points against their curve."""

    places: Array  # the length of the curve up to each one's foot
    width: float  # the root of their mean squared distance from it


def principal_curve(points: Array) -> Curve:
    """The cubic that lies nearest to `points` (n, p), started along their first axis and then around their middle."""
    centred = points - points.mean(axis=0)
    plane = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :2]
    starts = [plane[:, 0]]
    if plane.shape[1] == 2:  # a horseshoe doubles back on its first axis
        angles = np.arctan2(plane[:, 1], plane[:, 0])
        ordered = np.sort(angles)
        opening = ordered[np.diff(ordered, prepend=ordered[-1] - 2 * np.pi).argmax()]
        starts.append(((angles - opening) % (2 * np.pi)).argsort().argsort().astype(float))
    return min((_refined(centred, start) for start in starts), key=lambda curve: curve.width)


def _refined(points: Array, places: Array) -> Curve:
    for _ in range(_ROUNDS):
        along = 2 * (places - places.min()) / (np.ptp(places) or 1) - 1
        curve = (
            legendre.legvander(_GRID, _DEGREE)
            @ np.linalg.lstsq(legendre.legvander(along, _DEGREE), points)[0]
        )
        feet = (np.square(curve).sum(axis=1) - 2 * points @ curve.T).argmin(axis=1)
        places = np.append(0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum())[feet]
    return Curve(places, float(np.sqrt(np.square(points - curve[feet]).sum(axis=1).mean())))
