"""Polylines of any lengths, as a fixed number of evenly spaced points.

Several polylines are given as one array of all their points, and `bounds`: where each starts, and the last ends.
"""

import math

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only

Bounds = NDArray[np.intp]

_FINER = 4  # a closed outline is first sampled this much more densely than asked
_BATCH_POINTS = 1 << 15  # of that sampling, which then stays in the cache
_CLOSING_STEPS, _CLOSING_SHARE = 1.5, 0.05
_SMOOTHING_PASSES = 6


def bounds_of(counts: NDArray[np.integer] | list[int]) -> Bounds:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.intp)


def spaced(points: Array, bounds: Bounds, count: int, closed: bool = False) -> Array:
    """`count` points (n, count, d) at equal steps along each polyline. An open one keeps its two ends."""
    out = np.empty((len(bounds) - 1, count, points.shape[1]))
    _space(read_only(points, np.float64), read_only(bounds, np.intp), closed, out)
    return out


def outlines(points: Array, bounds: Bounds, count: int) -> Array:
    """Closed outlines (n, count, 2), less the detail that is too fine for `count` points.

    They hold only harmonics below `count` / 2, so they can be restarted between their points without loss.
    """
    out = np.empty((len(bounds) - 1, count), complex)
    step, highest = max(_BATCH_POINTS // (_FINER * count), 1), (count - 1) // 2
    for start in range(0, len(out), step):
        fine = spaced(points, bounds[start : start + step + 1], _FINER * count, closed=True)
        spectra = np.fft.fft(as_complex(fine), norm="forward")
        kept = np.zeros((len(fine), count), complex)
        kept[:, : highest + 1], kept[:, -highest:] = spectra[:, : highest + 1], spectra[:, -highest:]
        np.fft.ifft(kept, norm="forward", out=out[start : start + step])
    return as_points(out)


def as_complex(points: Array) -> NDArray[np.complex128]:
    return np.ascontiguousarray(points, np.float64).view(complex)[..., 0]


def as_points(numbers: NDArray[np.complex128]) -> Array:
    return np.ascontiguousarray(numbers)[..., None].view(np.float64)


def survey(points: Array, bounds: Bounds) -> tuple[Array, NDArray[np.bool_]]:
    """Each polyline's length, and whether it closes: its ends are a step apart, or near for its length."""
    length, longest, gap = measures = np.zeros((3, len(bounds) - 1))
    _measure(read_only(points, np.float64), read_only(bounds, np.intp), measures)
    return length, (gap <= _CLOSING_STEPS * longest) | (gap <= _CLOSING_SHARE * length)


def smoothed(points: Array, bounds: Bounds) -> Array:
    """Closed contours with a point on each pixel's edge, without their steps and at their own size.

    Steps make a slanting stretch up to 8% too long, so spacing would depend on how an object lay in its image.
    """
    out = as_complex(points).copy()
    _smooth(out, read_only(bounds, np.intp))
    return as_points(out)


def unstepped(polygon: Array) -> Array:
    """A polygon that follows the edges of pixels, as its mask's contour would be. Any other, as it is."""
    sides = np.roll(polygon, -1, axis=0) - polygon
    steps = np.abs(sides).sum(axis=1)
    follows_pixels = (sides == 0).any(axis=1).all() and (steps == 1).any() and not (steps % 1).any()
    if not follows_pixels or steps.sum() > 1e6:
        return polygon
    moves = np.repeat(np.sign(sides), steps.astype(int), axis=0)
    return smoothed(polygon[0] + np.cumsum(moves, axis=0) - moves / 2, bounds_of([len(moves)]))


def nearest_places(polylines: Array, points: Array) -> tuple[Array, Array]:
    """How far along its even polyline (n, m, d) each of `points` (n, A, d) lies, from 0 to 1; and how far off."""
    places, gaps = np.zeros((2, *points.shape[:2]))
    _locate(read_only(polylines, np.float64), read_only(points, np.float64), places, gaps)
    return places, gaps


def at_places(polylines: Array, places: Array) -> Array:
    """The points that lie at `places` (n, K), from 0 to 1, along evenly spaced polylines (n, m, d)."""
    steps = places * (polylines.shape[1] - 1)
    before, rows = np.minimum(steps.astype(int), polylines.shape[1] - 2), np.arange(len(places))[:, None]
    first, second = polylines[rows, before], polylines[rows, before + 1]
    return np.asarray(first + (steps - before)[..., None] * (second - first))


@inline
def _distance(points: Array, first: int, second: int) -> float:
    x, y = points[second, 0] - points[first, 0], points[second, 1] - points[first, 1]
    z = points[second, 2] - points[first, 2] if points.shape[1] == 3 else 0.0
    return math.sqrt(x * x + y * y + z * z)


@kernel
def _measure(points: Array, bounds: Bounds, measures: Array) -> None:
    for n in range(len(bounds) - 1):
        length = longest = 0.0
        for at in range(bounds[n] + 1, bounds[n + 1]):
            step = _distance(points, at - 1, at)
            length, longest = length + step, max(longest, step)
        if length != 0:
            measures[0, n], measures[1, n] = length, longest
            measures[2, n] = _distance(points, bounds[n], bounds[n + 1] - 1)


@kernel
def _space(points: Array, bounds: Bounds, closed: bool, out: Array) -> None:
    count, last_axis = out.shape[1], out.shape[2] - 1
    for n in range(len(out)):
        first, size = bounds[n], bounds[n + 1] - bounds[n]
        sides = size if closed else size - 1
        reached = np.zeros(max(sides, 0) + 1)
        for side in range(sides):
            reached[side + 1] = reached[side] + _distance(
                points, first + side, first + (side + 1) * (side + 1 < size)
            )
        if not 0 < reached[-1] < np.inf:
            out[n] = points[first] if size and reached[-1] == 0 else np.full(last_axis + 1, np.nan)
            continue
        step = reached[-1] / (count if closed else count - 1)
        # Each point's side is the number of sides that end before it. Counting them spares a branch for each.
        ended = np.zeros(count + 2, np.intp)
        for side in range(1, sides):
            ended[int(reached[side] / step) + 1] += 1
        side = 0
        for k in range(count):
            side += ended[k]
            start, end = first + side, first + (side + 1) * (side + 1 < size)
            share = min(
                max(k * step - reached[side], 0.0) / (reached[side + 1] - reached[side] + 1e-300), 1.0
            )
            for axis in (0, 1, last_axis):
                out[n, k, axis] = points[start, axis] + share * (points[end, axis] - points[start, axis])


@kernel
def _smooth(points: NDArray[np.complex128], bounds: Bounds) -> None:
    """Tukey's twicing: the smoothed residual is added back, which undoes the shrinking."""
    for n in range(len(bounds) - 1):
        contour = points[bounds[n] : bounds[n + 1]]
        rough = contour.copy()
        contour[:] = 0
        for _ in range(2):
            part = rough - contour
            for _ in range(_SMOOTHING_PASSES):
                first, before = part[0], part[-1]
                for at in range(len(part)):
                    after = part[at + 1] if at + 1 < len(part) else first
                    before, part[at] = part[at], 0.25 * (before + after) + 0.5 * part[at]
            contour += part


@kernel
def _locate(polylines: Array, points: Array, places: Array, gaps: Array) -> None:
    sides = polylines.shape[1] - 1
    for n in range(len(points)):
        for a in range(points.shape[1]):
            least = np.inf
            for side in range(sides):
                along = length = square = 0.0
                for axis in range(points.shape[2]):
                    run = polylines[n, side + 1, axis] - polylines[n, side, axis]
                    offset = points[n, a, axis] - polylines[n, side, axis]
                    along, length, square = along + run * offset, length + run * run, square + offset * offset
                share = min(along / length, 1.0) if along > 0 else 0.0
                square -= share * (2 * along - share * length)
                if square < least:
                    least, places[n, a] = square, (side + share) / sides
            gaps[n, a] = math.sqrt(max(least, 0.0))
