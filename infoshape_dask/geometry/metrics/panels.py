"""The layout and the loop that all closed-form metrics share.

Features are stored in panels of `WIDTH` specimens with the specimen innermost, so a kernel measures one shape
against a whole panel at a time. A metric supplies only the formula for that.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array, Weighed
from infoshape_dask.geometry.compiling import inline, kernel, read_only
from infoshape_dask.geometry.covariance import variances
from infoshape_dask.geometry.metrics.base import Metric, Rows, Setting, Shapes
from infoshape_dask.geometry.points import moved, point_of, pose_of
from infoshape_dask.geometry.simd import WIDTH, Lanes, fma, load, look_up, repeat, store

# One shape and one panel: the rows' features, the shape's offset in them, the columns' features, the panel's.
Pair = tuple[Array, int, Array, int]

_WIDEST_FEATURE = {4: 1e16, 8: 1e150}  # by the bytes of a number
_HUGE_PAGE = 2 << 20
_CACHED_FEATURES = 1 << 16  # of the columns, reused by every row before the loop moves on


@dataclass(frozen=True)
class Panels(Weighed):
    """Features (panels, K, features of a landmark, WIDTH) of `count` shapes."""

    values: Array
    count: int

    def __len__(self) -> int:
        return self.count

    def take(self, rows: Rows) -> Self:
        if isinstance(rows, slice):
            start, stop, step = rows.indices(self.count)
            if step == 1 and start % WIDTH == 0:
                return type(self)(self.values[start // WIDTH : -(-stop // WIDTH)], stop - start)
            rows = np.arange(start, stop, step)
        padded = np.zeros((-(-len(rows) // WIDTH), WIDTH), np.intp)
        padded.ravel()[: len(rows)] = np.arange(self.count)[rows]  # which also checks them
        values = aligned_empty((len(padded), *self.values.shape[1:]), self.values.dtype)
        _gather(read_only(self.values), padded, values)
        return type(self)(values, len(rows))


@kernel
def _gather(source: Array, rows: NDArray[np.intp], out: Array) -> None:
    size = source.shape[1] * source.shape[2] * WIDTH
    places = np.empty(WIDTH, np.intp)
    for panel in range(len(rows)):
        for lane in range(WIDTH):
            places[lane] = rows[panel, lane] // WIDTH * size + rows[panel, lane] % WIDTH
        for first in range(0, size, WIDTH):
            store(out, panel * size + first, look_up(source, first, places, 0), WIDTH)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An empty array on a cache line or, if large, on a huge page: page faults can cost more than the kernel."""
    size = math.prod(shape) * dtype.itemsize
    boundary = _HUGE_PAGE if size >= _HUGE_PAGE else 64
    memory = np.empty(size + boundary, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.__array_interface__["data"][0] % boundary)


class Floor(NamedTuple):
    """No distance is under factor · Σ (r - bend · r² - offset), over the landmarks' displacements r in features."""

    factor: float
    bend: float = 0.0
    offset: float = 0.0


class Estimate(NamedTuple):
    """A quicker `formula(pair, dim, landmarks)` for so many of the landmarks, and its factor.

    The relative `error` is apart from that of the processor's estimates.
    """

    formula: Callable[..., Lanes]
    factor: float
    error: float


class PanelMetric(Metric[Panels]):
    """A metric whose features are linear in the coordinates, with further ones from a shape's own covariance."""

    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"": {}}
    has_centres = True
    unequal_cost = 2.0
    squared_objective: ClassVar[bool] = False  # the mean minimises the sum of its squares

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        landmarks, dim = setting.mean_shape.shape
        self.dtype = setting.dtype  # of the features and the arithmetic
        self.floor: Floor | None = None  # only where the formula depends on the features' differences alone
        self.whitening: Array = np.broadcast_to(np.eye(dim), (landmarks, dim, dim))

    @classmethod
    def pair_seconds(cls, landmarks: int, dim: int) -> float:
        return 1e-10 * landmarks * dim

    def require_range(self, spread: float) -> None:
        limit = _WIDEST_FEATURE[self.dtype.itemsize]
        if spread and not 1 / limit <= spread * np.abs(self.whitening).mean() <= limit:
            raise InfoshapeError(
                f"the coordinates vary by about {spread:.2g}, whose square {self.dtype} cannot hold: give them in "
                "another unit"
            )

    def about_centres(self) -> "PanelMetric":
        """The metric by which K-means compares shapes with their means."""
        return self

    def spread(self, covariance: Array) -> Array:
        """The features (m, K, s) that come from covariances (m, K, d, d), where these are unequal."""
        return np.empty((*covariance.shape[:2], 0))

    def positions(self, shapes: Shapes) -> Array:
        """The coordinates in which the features are linear."""
        return shapes.coordinates

    def pack(self, shapes: Shapes, out: Array) -> None:
        """Write the coordinates' features into panels or, if `out` is a matrix, at the start of a row for each."""
        inputs = (self.positions(shapes), self.setting.mean_shape, self.whitening)
        _packer(inputs[0].shape[2], out.ndim == 2)(*(read_only(array, np.float64) for array in inputs), out)

    def features(self, shapes: Shapes) -> Panels:
        count, landmarks, dim = shapes.coordinates.shape
        values = aligned_empty((-(-count // WIDTH), landmarks, dim, WIDTH), self.dtype)
        values[-1:] = 0
        self.pack(shapes, values)
        if not self.setting.unequal:
            return Panels(values, count)
        if shapes.covariance is None:
            shared = self.setting.model.carried(self.setting.scatter)[None]
            return self.carrying(self, shared)(Panels(values, count), np.zeros(count))
        return self.carrying(self, shapes.covariance)(Panels(values, count), np.arange(count))

    def carrying(self, source: "PanelMetric", covariance: Array) -> Callable[[Panels, NDArray[Any]], Panels]:
        """A function from the coordinates' features under `source`, and each shape's row of `covariance`, to ours.

        Type 2 gives the shapes other covariances in every iteration, and this spares it their coordinates.
        """
        scale = variances(self.whitening) / variances(source.whitening)
        spread = np.moveaxis(self.spread(covariance), 0, -1)
        return partial(_carrying, read_only(scale, self.dtype), read_only(spread, self.dtype))

    @abstractmethod
    def formula(self) -> tuple[Callable[..., Lanes], float]:
        """An inline `formula(pair, dim, features of a landmark)`, and the factor that makes it the distance."""

    def estimate(self) -> Estimate | None:
        """By which K-means settles the shapes that are clearly nearest to one centre."""
        return None

    def tile(self, rows: Panels, columns: Panels, upper: bool = False) -> tuple[Array, None]:
        (formula, factor), out = self.formula(), aligned_empty((len(rows), len(columns)), self.dtype)
        loop = _tiler(formula, self.setting.mean_shape.shape[1], rows.values.shape[2])
        loop(read_only(rows.values), read_only(columns.values), upper, factor, out)
        return out, None


@cache
def _packer(dim: int, in_rows: bool) -> Callable[..., None]:
    @kernel
    def pack(x: Array, mean: Array, whitening: Array, out: Array) -> None:
        given, centre, scale, flat = x.ravel(), mean.ravel(), whitening.ravel(), out.ravel()
        size, step = mean.size, 1 if in_rows else WIDTH
        for i in range(len(x)):
            target = i * out.shape[1] if in_rows else i // WIDTH * size * WIDTH + i % WIDTH
            for k in range(len(mean)):
                # Subtracting the mean in float64 leaves float32 all its digits for the differences.
                point = moved(point_of(given, i * len(mean) + k, dim), pose_of(centre, scale, k, dim), dim)
                for b in range(dim):
                    flat[np.uintp(target + (k * dim + b) * step)] = point[b]

    return pack


def _carrying(scale: Array, spread: Array, plain: Panels, rows: NDArray[Any]) -> Panels:
    panels, landmarks, dim, _ = plain.values.shape
    values = aligned_empty((panels, landmarks, dim + spread.shape[1], WIDTH), plain.values.dtype)
    padded = np.zeros((panels, WIDTH), np.uint32)
    padded.ravel()[: len(rows)] = rows
    _widen(read_only(plain.values), read_only(scale), read_only(spread), padded, values)
    return Panels(values, len(plain))


@kernel
def _widen(plain: Array, scale: Array, spread: Array, rows: NDArray[np.uint32], out: Array) -> None:
    landmarks, dim = scale.shape
    extras, choices = spread.shape[1:]
    source = target = 0
    for panel in range(len(plain)):
        for k in range(landmarks):
            for a in range(dim):
                store(out, target, load(plain, source) * scale[k, a], WIDTH)
                source, target = source + WIDTH, target + WIDTH
            for extra in range(k * extras, (k + 1) * extras):
                store(out, target, look_up(spread, extra * choices, rows, panel * WIDTH), WIDTH)
                target += WIDTH


@cache
def _tiler(formula: Callable[..., Lanes], dim: int, width: int) -> Callable[..., None]:
    """The loop around one formula, compiled with its sizes as constants so that their loops unroll."""

    @kernel
    def tile(rows: Array, columns: Array, upper: bool, factor: float, out: Array) -> None:
        size = columns.shape[1] * width * WIDTH
        step = max(_CACHED_FEATURES // size, 1)
        count, others = out.shape
        for first in range(0, len(columns), step):
            for row in range(count):
                offset = row // WIDTH * size + row % WIDTH
                for panel in range(max(first, upper * row // WIDTH), min(first + step, len(columns))):
                    distance = formula((rows, offset, columns, panel * size), dim, width) * factor
                    store(out, row * others + panel * WIDTH, distance, others - panel * WIDTH)

    return tile


@inline
def feature(pair: Pair, index: int) -> tuple[Lanes, Lanes]:
    """One feature, counted through all landmarks, of the shape and of the panel."""
    return repeat(pair[0], pair[1] + index * WIDTH), load(pair[2], pair[3] + index * WIDTH)


@inline
def difference(pair: Pair, index: int) -> Lanes:
    one, many = feature(pair, index)
    return many - one


@inline
def squared_norm(pair: Pair, first: int, count: int) -> Lanes:
    """The squared distance over `count` features from `first`."""
    gap = difference(pair, first)
    total = gap * gap
    for index in range(first + 1, first + count):
        gap = difference(pair, index)
        total = fma(gap, gap, total)
    return total
