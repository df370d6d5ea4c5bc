"""Finding isolated specimens. Being far from the mean is not enough: so is every member of a small real group."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps.mean import Flags, placed
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.tiles import tiles_along
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel
from infoshape_dask.geometry.covariance import CovarianceModel
from infoshape_dask.geometry.metrics.base import Rows, Setting, Shapes
from infoshape_dask.geometry.metrics.euclidean import Euclidean

_NEIGHBOUR = 3  # an outlier's third-nearest other shape ...
_TIMES_USUAL = 3.0  # ... is over this many times as far as the median specimen's
_MOST_SHARE = 0.1  # more isolated specimens than this are a diffuse group, not mistakes
_PAIRS = 1 << 20  # every specimen is tested while that takes no more pairs
_FEWEST_TESTED, _MOST_TESTED = 64, 4096
_TESTED_VALUES = 1 << 20  # coordinates that go to every task of one pass
_CACHED_VALUES = 1 << 17  # coordinates that stay in the processor's cache from being placed to being measured

# For each tested shape: the distances to its nearest distinct shapes, and how many copies of it there are.
Nearest = tuple[NDArray[np.float32], NDArray[np.int64]]


class Remotest(NamedTuple):
    """The specimens that are farthest from the mean, from the farthest down."""

    rows: NDArray[np.intp]
    remoteness: Array

    @classmethod
    def of(cls, rows: NDArray[np.intp], remoteness: Array) -> Self:
        """Those among `rows` that are complete."""
        last = min(_MOST_TESTED, len(rows)) - 1
        least = np.partition(-remoteness, last)[last] if len(rows) else np.nan
        kept = np.flatnonzero(~(-remoteness > least) & ~np.isnan(remoteness))
        kept = kept[np.argsort(-remoteness[kept], kind="stable")[:_MOST_TESTED]]
        return cls(rows[kept], remoteness[kept])

    def merge(self, other: Self) -> Self:
        return self.of(np.append(self.rows, other.rows), np.append(self.remoteness, other.remoteness))


def find_outliers(
    blocks: Blocks[tuple[Any, ...]],
    rows: int,
    count: int,
    mean: Array,
    scale: bool,
    sample: Array,
    ranked: NDArray[np.intp],
) -> NDArray[np.intp]:
    """The rows of the isolated ones among `count` complete specimens, in `blocks` of `rows` with their hands.

    In a large cohort only the `ranked` remotest are tested, and the usual spacing is that of specimens at even
    ranks of remoteness in a `sample`, which lies on the `mean`.
    """
    metric = Euclidean(Setting(mean, np.empty(0), CovarianceModel(), np.dtype(np.float32)))
    offsets = (sample - mean).reshape(len(sample), -1)
    remoteness = np.sqrt(np.vecdot(offsets, offsets))
    tolerance = np.float32(max(1e-5 * np.median(remoteness), 1e-10 * np.linalg.norm(mean)))

    def spacing(tested: NDArray[np.intp], probes: Array = sample[:0]) -> tuple[NDArray[np.float32], Flags]:
        parts, room = [], max(_TESTED_VALUES // mean.size // 32, 1) * 32  # whole panels
        for start in range(0, len(tested), room):
            distinct, position = np.unique(tested[start : start + room], return_inverse=True)
            picked = columns.picks(blocks, rows, distinct).map(_picked, mean, scale)
            shapes = np.concatenate(picked.listed())[position]
            features = metric.features(Shapes(shapes if start else np.concatenate([probes, shapes])))
            nearest = blocks.map(_nearest, features, metric, scale, tolerance)
            parts.append(nearest.fold(partial(_merged, tolerance=tolerance), "finding outliers"))
        distances, copies = map(np.concatenate, zip(*parts, strict=True))
        return distances[:, -1], copies <= _NEIGHBOUR

    tested = min(max(_PAIRS // count, _FEWEST_TESTED), count)
    probes = min(tested, len(sample)) * (tested < count)
    even = np.argsort(remoteness)[((np.arange(probes) + 0.5) * len(sample) / max(probes, 1)).astype(np.intp)]
    third, alone = spacing(ranked[:tested], sample[even])
    bar = _bar(third[:probes] if probes else third, count)
    isolated = latest = ((third > bar) & alone)[probes:]
    while latest[len(latest) // 2 :].any() and tested < len(ranked):
        third, alone = spacing(ranked[tested : 2 * tested])
        latest = (third > bar) & alone
        isolated, tested = np.concatenate([isolated, latest]), 2 * tested
    return np.sort(ranked[: len(isolated)][isolated])


def _bar(third: NDArray[np.float32], count: int) -> float:
    """The spacing above which a specimen is isolated. It is infinite where there are too few distinct shapes."""
    beyond = third
    while True:
        bar = _TIMES_USUAL * float(np.median(beyond))
        beyond = third[third > bar]
        if len(beyond) / len(third) <= max(_MOST_SHARE, 1 / count):
            return bar


def _laid(block: tuple[Any, ...], rows: Rows, mean: Array, scale: bool) -> Shapes:
    return placed(Shapes(block[0].coordinates[rows]), block[1][rows], mean, scale)


def _picked(pick: tuple[tuple[Any, ...], Rows], mean: Array, scale: bool) -> Array:
    return _laid(*pick, mean, scale).coordinates


def _nearest(
    block: tuple[Any, ...], tested: Any, metric: Euclidean, scale: bool, tolerance: np.float32
) -> Nearest:
    nearest, copies = np.full((len(tested), _NEIGHBOUR), np.inf, np.float32), np.zeros(len(tested), np.int64)
    mean = metric.setting.mean_shape
    step = max(_CACHED_VALUES // mean.size, 256)
    for start in range(0, len(block[0]), step):
        features = metric.features(_laid(block, slice(start, start + step), mean, scale))
        for tile in tiles_along(metric, tested, features):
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
