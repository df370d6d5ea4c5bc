"""The length of the Fisher-Rao geodesic between Gaussian mixtures (Peter and Rangarajan 2006)."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Setting, Shapes
from infoshape_dask.geometry.metrics.mixture_bound import MixtureBound, MixtureMetric
from infoshape_dask.geometry.mixture.solver import AGREEMENT, solve
from infoshape_dask.geometry.mixture.width import check_landmarks


class Mixture(MixtureMetric):
    title = "the length of the geodesic between Gaussian mixtures"
    paths = "solved"
    flag = "unconverged"

    def __init__(self, setting: Setting) -> None:
        check_landmarks(len(setting.mean_shape), "metric='mixture', unlike 'mixture-bound',")
        super().__init__(setting)

    @classmethod
    def pair_seconds(cls, landmarks: int, dim: int) -> float:
        return 3e-4 + 3e-5 * landmarks * (1 if dim == 2 else 16) + 6e-11 * (landmarks * dim) ** 3

    def tile(self, rows: Shapes, columns: Shapes, upper: bool = False) -> tuple[Array, NDArray[np.bool_]]:
        lengths, complete = self.blank(rows, columns)
        unconverged = np.zeros(lengths.shape, bool)
        for row, column in product(*complete):
            if column >= row or not upper:
                path = solve(rows.coordinates[row], columns.coordinates[column])
                lengths[row, column], unconverged[row, column] = path.length, not path.converged
        return lengths, unconverged

    def lower_bound(self) -> MixtureBound:
        return _BoundWithMargin(self.setting)


class _BoundWithMargin(MixtureBound):
    """The bound, less what the two quadratures may be out by, so that it never skips a true neighbour."""

    def tile(self, rows: Shapes, columns: Shapes, upper: bool = False) -> tuple[Array, None]:
        bounds, _ = super().tile(rows, columns, upper)
        return np.maximum(bounds * (1 - AGREEMENT) - 1e-4, 0), None
