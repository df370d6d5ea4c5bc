"""The plain distance between aligned coordinates: Procrustes distance in the tangent space."""

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.metrics.panels import Pair, PanelMetric, Panels, squared_norm
from infoshape_dask.geometry.simd import Lanes, sqrt, zeros


class Euclidean(PanelMetric):
    squared_objective = True

    def tile(self, rows: Panels, columns: Panels, upper: bool = False) -> tuple[Array, None]:
        return self.evaluate(_euclidean, rows, columns, upper), None


@inline
def _euclidean(pair: Pair, dim: int, width: int) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        total += squared_norm(pair, first, width)
    return sqrt(total)
