"""Finding isolated specimens. Being far from the mean is not enough: so is every member of a small real group."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps.mean import Flags, moments_on, placed
from infoshape_dask.cohorts.moments import Moments
from infoshape_dask.engine import taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.simd import WIDTH
from infoshape_dask.geometry.spacing import NEIGHBOURS, Floats, Spacing

_TIMES_USUAL = (
    3.0  # an outlier's third-nearest other shape is over this many times as far as the median specimen's
)
_MOST_SHARE = 0.1  # more isolated specimens than this are a diffuse group, not mistakes
_PAIRS = 1 << 20  # every specimen is tested while that takes no more pairs
_FEWEST_TESTED, _MOST_TESTED = 64, 4096
_TESTED_VALUES = 1 << 20  # coordinates that go to every task of one pass
_CACHED_VALUES = 1 << 17  # numbers that stay in the processor's cache from being made to being used

# The tested shapes' spacing within some blocks and, if they were asked for, those blocks' moments.
Met = tuple[Spacing, Moments | None]


class Remotest(NamedTuple):
    """The specimens that are farthest from the mean, in the order of their rows."""

    rows: NDArray[np.intp]
    remoteness: Array

    @classmethod
    def of(cls, rows: NDArray[np.intp], remoteness: Array) -> Self:
        """Those among `rows` that are complete."""
        kept = ~np.isnan(remoteness)
        if np.count_nonzero(kept) > _MOST_TESTED:
            least = -np.partition(-remoteness, _MOST_TESTED - 1)[_MOST_TESTED - 1]
            kept = remoteness > least
            kept[np.flatnonzero(remoteness == least)[: _MOST_TESTED - np.count_nonzero(kept)]] = True
        places = np.flatnonzero(kept)
        return cls(rows[places], remoteness[places])

    def ranked(self) -> NDArray[np.intp]:
        """The rows, from the farthest down."""
        return self.rows[np.argsort(-self.remoteness, kind="stable")]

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
) -> tuple[NDArray[np.intp], Moments | None]:
    """The rows of the isolated ones among `count` complete specimens, in `blocks` of `rows` with their hands.

    In a large cohort only the `ranked` remotest are tested, and the usual spacing is that of specimens at even
    ranks of remoteness in a `sample`, which lies on the `mean`. The same reading gives the other specimens' moments
    on that mean, unless the outliers swamp them.
    """
    offsets, extent = (sample - mean).reshape(len(sample), -1), np.linalg.norm(mean)
    remoteness = np.sqrt(np.vecdot(offsets, offsets))
    tolerance = max(1e-5 * np.median(remoteness) / extent, 1e-10)
    moments: Moments | None = None

    def laid(chosen: NDArray[np.intp]) -> Array:
        distinct, position = np.unique(chosen, return_inverse=True)
        return np.concatenate(taking.picks(blocks, rows, distinct).map(_picked, mean, scale).listed())[
            position
        ]

    def spacing(tested: NDArray[np.intp], probes: Array = sample[:0]) -> tuple[Floats, Flags]:
        nonlocal moments
        thirds, copies, room = [], [], max(_TESTED_VALUES // mean.size // WIDTH, 1) * WIDTH
        for start in range(0, len(tested), room):
            shapes = np.concatenate([probes[:0] if start else probes, laid(tested[start : start + room])])
            padded = np.resize(shapes, (-(-len(shapes) // WIDTH) * WIDTH, mean.size))
            with np.errstate(over="ignore"):
                few = ((padded - mean.ravel()) / extent).astype(np.float32)
            met = blocks.map(_met, few, mean, scale, tolerance, moments is None)
            found, measured = met.fold(_merged, "finding outliers")
            moments = moments or measured
            thirds.append(found.nearest[: len(shapes), -1])
            copies.append(found.copies[: len(shapes)])
        return np.concatenate(thirds), np.concatenate(copies) <= NEIGHBOURS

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
    outliers = np.sort(ranked[: len(isolated)][isolated])
    assert moments is not None
    if len(outliers) * mean.size > _TESTED_VALUES:
        return outliers, None
    return outliers, moments.without(laid(outliers)) if len(outliers) else moments


def _bar(third: Floats, count: int) -> float:
    """The spacing above which a specimen is isolated. It is infinite where there are too few distinct shapes."""
    beyond = third
    while True:
        bar = _TIMES_USUAL * float(np.median(beyond))
        beyond = third[third > bar]
        if len(beyond) / len(third) <= max(_MOST_SHARE, 1 / count):
            return bar


def _picked(pick: tuple[tuple[Any, ...], NDArray[np.intp]], mean: Array, scale: bool) -> Array:
    (shapes, mirrored), rows = pick
    return placed(Shapes(shapes.coordinates[rows]), mirrored[rows], mean, scale).coordinates


def _met(
    block: tuple[Any, ...], tested: Floats, mean: Array, scale: bool, tolerance: float, measuring: bool
) -> Met:
    coordinates, extent = block[0].coordinates, np.linalg.norm(mean)
    fit = superimposition.fit(coordinates, mean, block[1])
    linear, spacing = fit.linear(scale), Spacing.unknown(len(tested), tolerance)
    # At unit size, squares stay within float32 whatever the unit of length.
    shrunk, origin, step = (
        linear / extent,
        mean / extent,
        max(_CACHED_VALUES // (mean.size + len(tested)), 256),
    )
    for some in (slice(start, start + step) for start in range(0, len(coordinates), step)):
        offsets = superimposition.offsets(
            coordinates[some], fit.centroid[some], shrunk[some], origin, np.float32
        )
        spacing.meet(tested, offsets.reshape(len(offsets), -1))
    return spacing, moments_on(mean, coordinates, fit.centroid, linear) if measuring else None


def _merged(first: Met, second: Met) -> Met:
    return first[0].merge(second[0]), first[1] and second[1] and first[1].merge(second[1])
