"""The Riemannian shape distance of each pair of shapes, superimposed on each other."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.metrics.base import Setting, Shapes
from infoshape_dask.geometry.metrics.euclidean import Euclidean
from infoshape_dask.geometry.metrics.panels import Pair, PanelMetric, Panels
from infoshape_dask.geometry.metrics.residual import planar_residual, spatial_residual
from infoshape_dask.geometry.simd import Lanes, sqrt


class ProcrustesDistance(PanelMetric):
    title, source = "the Procrustes distance", "Dryden and Mardia 1998"

    def __init__(self, setting: Setting) -> None:
        mean = np.asarray(setting.mean_shape, float)
        if len(mean) < 2:
            raise InfoshapeError("a single landmark has no shape, so there is no Procrustes distance")
        super().__init__(replace(setting, mean_shape=np.zeros_like(mean), unequal=False))
        self._tangent = Euclidean(replace(setting, unequal=False))
        self.dtype = np.dtype(np.float64)  # float32 coordinates could not tell near-identical shapes apart
        # Any common target brings like shapes close together, which is all that the formula asks.
        self.target = superimposition.unit(mean if np.ptp(mean, axis=0).any() else np.eye(*mean.shape))

    def about_centres(self) -> Euclidean:
        """Its form in the tangent space, which makes K-means the ordinary one of the aligned coordinates."""
        return self._tangent

    def positions(self, shapes: Shapes) -> Array:
        return superimposition.at_unit_size(
            shapes.coordinates, superimposition.fit(shapes.coordinates, self.target)
        )

    def formula(self) -> tuple[Callable[..., Lanes], float]:
        """For half the chord, from which `tile` gets the arc."""
        return _planar if self.target.shape[1] == 2 else _spatial, 1.0

    def tile(self, rows: Panels, columns: Panels, upper: bool = False) -> tuple[Array, None]:
        half_chords, _ = super().tile(rows, columns, upper)
        with np.errstate(all="ignore"):  # below the diagonal of an upper tile lies stale memory
            distances = half_chords.astype(self.setting.dtype, copy=False)
            np.arcsin(distances, out=distances)
            distances *= 2
        return distances, None


@inline
def _planar(pair: Pair, dim: int, width: int) -> Lanes:
    return 0.5 * sqrt(planar_residual(pair, 0, pair[0].shape[1]))


@inline
def _spatial(pair: Pair, dim: int, width: int) -> Lanes:
    return 0.5 * sqrt(spatial_residual(pair, 0, pair[0].shape[1]))
