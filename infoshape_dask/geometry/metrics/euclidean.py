"""The plain distance between aligned coordinates: Procrustes distance in the tangent space."""

from collections.abc import Callable

from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.metrics.panels import Pair, PanelMetric, squared_norm
from infoshape_dask.geometry.simd import Lanes, sqrt, zeros


class Euclidean(PanelMetric):
    squared_objective = True

    def formula(self) -> tuple[Callable[..., Lanes], float]:
        return _euclidean, 1.0


@inline
def _euclidean(pair: Pair, dim: int, width: int) -> Lanes:
    total = zeros(pair[0])
    for first in range(0, pair[0].shape[1] * width, width):
        total += squared_norm(pair, first, width)
    return sqrt(total)
