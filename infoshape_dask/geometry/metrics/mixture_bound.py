"""The closed-form lower bound on the mixture geodesic's length. It is a metric on the densities."""

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Metric, Setting, Shapes
from infoshape_dask.geometry.mixture.bound import angles
from infoshape_dask.geometry.mixture.width import mixture_width


class MixtureMetric(Metric[Shapes]):
    """A metric on mixtures. Its features are the shapes in units of σ."""

    source = "Peter and Rangarajan 2006"
    options = frozenset({"sigma"})

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.sigma = mixture_width(setting.mean_shape, setting.model.sigma)

    def features(self, shapes: Shapes) -> Shapes:
        return Shapes(shapes.coordinates.astype(np.float64) / self.sigma)

    def blank(self, rows: Shapes, columns: Shapes) -> tuple[Array, list[NDArray[np.intp]]]:
        """A tile of NaN, and the indices of the complete shapes along each of its sides."""
        complete = [
            np.flatnonzero(np.isfinite(side.coordinates).all(axis=(1, 2))) for side in (rows, columns)
        ]
        return np.full((len(rows), len(columns)), np.nan, self.setting.dtype), complete


class MixtureBound(MixtureMetric):
    title = "the lower bound on the length of the geodesic between Gaussian mixtures"

    @classmethod
    def pair_seconds(cls, landmarks: int, dim: int) -> float:
        return (1e-7 + 4e-9 * landmarks) * (1 if dim == 2 else 40)

    def tile(self, rows: Shapes, columns: Shapes, upper: bool = False) -> tuple[Array, None]:
        distances, (down, across) = self.blank(rows, columns)
        if len(down) and len(across):
            shapes = rows.coordinates[down]
            distances[np.ix_(down, across)] = angles(shapes, shapes if upper else columns.coordinates[across])
        return distances, None
