"""Finding isolated specimens. Being far from the mean is not enough: so is every member of a small real group."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps.mean import Flags
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import gather
from infoshape_dask.engine.tiles import tiles_along
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel
from infoshape_dask.geometry.covariance import CovarianceModel
from infoshape_dask.geometry.metrics.base import Setting, Shapes
from infoshape_dask.geometry.metrics.euclidean import Euclidean

_NEIGHBOUR = 3  # an outlier's third-nearest other shape ...
_TIMES_USUAL = 3.0  # ... is over this many times as far as the median specimen's
_MOST_SHARE = 0.1  # more isolated specimens than this are a diffuse group, not mistakes
_PAIRS = 1 << 20  # every specimen is tested while that takes no more pairs
_FEWEST_TESTED, _MOST_TESTED = 64, 4096

# For each tested shape: the distances to its nearest distinct shapes, and how many copies of it there are.
Nearest = tuple[NDArray[np.float32], NDArray[np.int64]]


def find_outliers(blocks: Blocks[Shapes], rows: int, mean: Array, remoteness: Array) -> Flags:
    """The isolated ones among aligned `blocks` of `rows`, given each specimen's distance from the `mean`.

    In a large cohort the usual spacing comes from specimens at even ranks of that distance, and only the
    remotest are tested. Ranks, unlike a random sample, do not depend on the specimens' order.
    """
    outliers = np.zeros(len(remoteness), bool)
    count = int(np.isfinite(remoteness).sum())
    ranked = np.argsort(-remoteness)[:count]
    metric = Euclidean(Setting(mean, np.empty(0), CovarianceModel(), np.dtype(np.float32)))
    tolerance = np.float32(max(1e-5 * remoteness[ranked[count // 2]], 1e-10 * np.linalg.norm(mean)))

    def spacing(tested: NDArray[np.intp]) -> tuple[NDArray[np.float32], Flags]:
        distinct, position = np.unique(tested, return_inverse=True)
        features = metric.features(gather(blocks, rows, distinct))
        parts = blocks.map(_nearest, features, metric, tolerance).tracked("finding outliers")
        nearest, copies = reduce(lambda a, b: _merged(a, b, tolerance), parts)
        return nearest[position, -1], copies[position] <= _NEIGHBOUR

    batch = min(max(_PAIRS // count, _FEWEST_TESTED), count)
    probes = ranked[((np.arange(batch) + 0.5) * count / batch).astype(np.intp)]
    third, alone = spacing(np.concatenate([probes, ranked[:batch]]))
    bar = _bar(third[:batch], count)
    isolated, tested = ((third > bar) & alone)[batch:], batch
    outliers[ranked[:batch]] = isolated
    while isolated[len(isolated) // 2 :].any() and tested < min(count, _MOST_TESTED):
        third, alone = spacing(ranked[tested : 2 * tested])
        outliers[ranked[tested : 2 * tested]] = isolated = (third > bar) & alone
        tested *= 2
    return outliers


def _bar(third: NDArray[np.float32], count: int) -> float:
    """The spacing above which a specimen is isolated. It is infinite where there are too few distinct shapes."""
    beyond = third
    while True:
        bar = _TIMES_USUAL * float(np.median(beyond))
        beyond = third[third > bar]
        if len(beyond) / len(third) <= max(_MOST_SHARE, 1 / count):
            return bar


def _nearest(shapes: Shapes, tested: Any, metric: Euclidean, tolerance: np.float32) -> Nearest:
    nearest, copies = np.full((len(tested), _NEIGHBOUR), np.inf, np.float32), np.zeros(len(tested), np.int64)
    for tile in tiles_along(metric, tested, metric.features(shapes)):
        _admit(tile.distances, tolerance, nearest, copies)
    return nearest, copies


def _merged(first: Nearest, second: Nearest, tolerance: np.float32) -> Nearest:
    nearest, copies = first[0].copy(), first[1] + second[1]
    _admit(second[0].copy(), tolerance, nearest, copies)
    return nearest, copies


@kernel
def _admit(distances: Array, tolerance: np.float32, nearest: Array, copies: NDArray[np.int64]) -> None:
    """Equal distances count once, so that duplicates do not shrink the usual spacing."""
    for row in range(len(distances)):
        first, second, third = nearest[row, 0], nearest[row, 1], nearest[row, 2]
        for column in range(distances.shape[1]):
            distance = distances[row, column]
            if not distance < third:
                continue
            if distance <= tolerance:
                copies[row] += 1
            elif min(abs(distance - first), abs(distance - second), third - distance) > tolerance:
                first, second, third = (
                    min(first, distance),
                    max(first, min(second, distance)),
                    max(second, distance),
                )
        nearest[row, 0], nearest[row, 1], nearest[row, 2] = first, second, third
