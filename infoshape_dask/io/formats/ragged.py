"""Outlines, curves and point sets of any lengths, as specimens that all have one number of points."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Specimens, missing_codes
from infoshape_dask.io.inputs import FileOptions, Origin
from infoshape_dask.io.scratch import SLAB_VALUES, Array, Scratch
from infoshape_dask.schema import counted

OUTLINE_POINTS, SET_POINTS = 64, 256
# Unless more are asked for: a traced curve has one for each pixel, and sliding is cubic.
MOST_CURVE_POINTS = 50
IN_PIECES = "objects in several pieces, of which the largest was taken"

Counts = NDArray[np.integer]
Namer = Callable[[int], str]


def is_asked(options: FileOptions) -> bool:
    """Whether the user said that the points are not landmarks."""
    return bool(options.outlines or options.point_sets)


def as_asked(origin: Origin, scratch: Scratch, points: Array, counts: Counts, name: Namer) -> Specimens:
    """Outlines or point sets, as the options say. `points` holds each specimen's `counts` of them in turn."""
    if origin.options.point_sets:
        return point_sets(origin, scratch, points, counts, name)
    return outlines(origin, scratch, points, np.column_stack([np.zeros_like(counts), counts]), name)


def finished(origin: Origin, scratch: Scratch, found: Specimens) -> Specimens:
    """What any format read, with its points resampled if the options ask for that and the format has not."""
    options = origin.options
    if found.sampling or 0 in found.coordinates.shape:
        if found.sampling and (options.outlines if found.sampling == "points" else options.point_sets):
            raise origin.fault(
                "holds point sets, not outlines" if options.outlines else "holds outlines, not point sets"
            )
        return found
    if options.points_per_curve and found.curves and not found.resampled and not is_asked(options):
        return with_curves(scratch, found, wanted_points(origin, np.array([found.curves])))
    if not is_asked(options):
        return found
    ids = found.ids if found.ids is not None else range(1, len(found.coordinates) + 1)
    new = records(origin, scratch, *_flat(found), lambda at: f"specimen {ids[at]}")
    return replace(
        found,
        coordinates=new.coordinates,
        landmarks=None,
        curves=new.curves,
        sampling=new.sampling,
        notes=found.notes + new.notes,
    )


def with_curves(scratch: Scratch, found: Specimens, wanted: Sequence[int | None]) -> Specimens:
    """Specimens with `wanted` points on each curve."""
    new = curves(scratch, *_flat(found), wanted)
    names = found.landmarks if found.curve_names else None
    return replace(found, coordinates=new.coordinates, landmarks=names, curves=new.curves, resampled=True)


def records(origin: Origin, scratch: Scratch, points: Array, counts: Counts, name: Namer) -> Specimens:
    """Specimens whose rows of `counts` give their fixed landmarks, and then the points of each of their curves."""
    if origin.options.point_sets:
        return point_sets(origin, scratch, points, counts.sum(axis=1), name)
    if not origin.options.outlines:
        return curves(scratch, points, counts, wanted_points(origin, counts[:, 1:]))
    if counts.shape[1] == 1:
        return as_asked(origin, scratch, points, counts[:, 0], name)
    if counts.shape[1] > 2:
        raise origin.fault(
            f"{name(0)} has {counts.shape[1] - 1} curves, and `outlines` takes one; `curve_points` reads them all"
        )
    return outlines(origin, scratch, points, counts, name)


def outlines(
    origin: Origin, scratch: Scratch, points: Array, counts: Counts, name: Namer, closed: bool | None = None
) -> Specimens:
    """Each specimen's fixed landmarks and its outline, resampled. `closed` is what the format says, if it does."""
    from infoshape_dask.geometry import polylines

    if points.shape[1] != 2:
        raise origin.fault(
            f"outlines must be 2-D, not {points.shape[1]}-D; for points in no order, set `point_sets`"
        )
    closes = []
    for start, _, line, bounds in _split(origin, points, counts, name):
        length, closing = polylines.survey(line, bounds)
        if not (sound := (length > 0) & (length < np.inf) & (np.diff(bounds) > 2)).all():
            raise origin.fault(
                f"{name(start + int(sound.argmin()))} has no outline: it needs 3 finite points"
            )
        closes.append(closing)
    closing, told = np.concatenate(closes), origin.options.closed
    closed = told if told is not None else closed if closed is not None else bool(closing.mean() > 0.5)
    size = origin.options.outlines or OUTLINE_POINTS
    coordinates = scratch.missing((len(counts), int(counts[0, 0]) + size, 2))
    for start, fixed, line, bounds in _split(origin, points, counts, name):
        even = (polylines.outlines if closed else polylines.spaced)(line, bounds, size)
        coordinates[start : start + len(even)] = np.concatenate([fixed, even], axis=1)
    found = Specimens(coordinates, curves=[size], sampling="closed" if closed else "open")
    if closed and len(gaping := np.flatnonzero(~closing)):
        found.notes.append(
            f"the ends of {len(gaping):,} outlines lay apart and were joined, as in {name(gaping[0])}"
        )
    return found


def polygons(origin: Origin, lines: Sequence[Any], name: Namer, closed: bool | None) -> Specimens:
    """Outlines in the pixels of an image. There may be none."""
    from infoshape_dask.geometry.polylines import unstepped

    if not lines:
        return Specimens(np.empty((0, origin.options.outlines or OUTLINE_POINTS, 2)), sampling="closed")
    points, counts = joined(origin, lines, name)
    if closed and points.shape[1] == 2:
        points, counts = joined(origin, list(map(unstepped, np.split(points, np.cumsum(counts)[:-1]))), name)
    found = outlines(origin, Scratch(), points, np.column_stack([0 * counts, counts]), name, closed)
    return replace(found, notes=[]) if closed else found  # a polygon's last side may be its longest


def largest(pieces: Sequence[Any]) -> NDArray[np.float64]:
    """Of an object's polygons, the one of the greatest area."""
    arrays = [np.asarray(piece, float) for piece in pieces]
    if len(arrays) == 1:
        return arrays[0]
    return max(arrays, key=lambda each: abs(each[:, 0] @ (np.roll(each[:, 1], 1) - np.roll(each[:, 1], -1))))


def point_sets(origin: Origin, scratch: Scratch, points: Array, counts: Counts, name: Namer) -> Specimens:
    """Each set thinned evenly. One with fewer points than the fullest repeats them."""
    from infoshape_dask.geometry.point_sets import thinned

    most, parts = min(origin.options.point_sets or SET_POINTS, int(counts.max())), []
    for start, _, cloud, bounds in _split(origin, points, np.column_stack([0 * counts, counts]), name):
        sets = []
        for at, own in enumerate(np.split(cloud, bounds[1:-1]), start):
            if not len(own) or not np.isfinite(own).all() or len(own := thinned(own, most)) <= own.shape[1]:
                raise origin.fault(
                    f"{name(at)} has no shape: it needs {cloud.shape[1] + 1} distinct, finite points"
                )
            sets.append(own[np.arange(most) % len(own)])
        parts.append(scratch.keep(np.stack(sets)))
    return Specimens(scratch.stack(parts), sampling="points")


def wanted_points(origin: Origin, counts: Counts) -> list[int | None]:
    """The points to put on each curve, given each specimen's `counts`; None for one that may stay as it is."""
    told, number = origin.options.points_per_curve, counts.shape[1]
    if told and (not number or len(told) not in (1, number)):
        raise origin.fault(f"has {counted(number, 'curve')}, so `points_per_curve` cannot be {list(told)}")
    if told:
        return list(told * (number // len(told)))
    present = [own[own > 0] for own in counts.T]
    return [
        None if np.ptp(own) == 0 else int(np.clip(np.median(own), 3, MOST_CURVE_POINTS)) for own in present
    ]


def curves(scratch: Scratch, points: Array, counts: Counts, wanted: Sequence[int | None]) -> Specimens:
    """Each specimen's fixed landmarks, and its curves with `wanted` points at equal steps between their ends."""
    from infoshape_dask.geometry import polylines

    parts = []
    for _, slab, own in _slabs(points, counts):
        piece = np.repeat(np.tile(np.arange(own.shape[1]), len(own)), own.ravel())
        pieces = [
            slab[piece == at].reshape(len(own), own[0, at], slab.shape[1])
            if size is None
            else polylines.spaced(slab[piece == at], polylines.bounds_of(own[:, at]), size)
            for at, size in enumerate([None, *wanted])
        ]
        parts.append(scratch.keep(np.concatenate(pieces, axis=1)))
    sizes = [size or int(given) for size, given in zip(wanted, counts[0, 1:], strict=True)]
    return Specimens(scratch.stack(parts), curves=sizes, resampled=any(wanted))


def joined(origin: Origin, arrays: Sequence[Any], name: Namer) -> tuple[NDArray[np.float64], Counts]:
    """Arrays (m, d) as one, and their lengths."""
    try:
        points = np.concatenate(arrays, dtype=float)
        if points.ndim == 2 and points.shape[1] in (2, 3):
            return points, np.fromiter(map(len, arrays), np.intp, len(arrays))
    except (TypeError, ValueError):
        pass
    widths = list(map(_width, arrays))
    odd = next((at for at, width in enumerate(widths) if width not in (2, 3) or width != widths[0]), 0)
    raise origin.fault(
        f"{name(odd)} is not an array of points, with 2 or 3 numbers in each row as in the others"
    )


def _width(array: Any) -> int:
    try:
        values = np.asarray(array).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        return 0
    return values.shape[1] if values.ndim == 2 else 0


def _flat(found: Specimens) -> tuple[Array, Counts]:
    count, width, dim = found.coordinates.shape
    return found.coordinates.reshape(-1, dim), np.tile([width - sum(found.curves), *found.curves], (count, 1))


def _slabs(points: Array, counts: Counts) -> Iterator[tuple[int, NDArray[Any], Counts]]:
    """Runs of whole specimens that are small enough to work on at once: the first's index, points and counts."""
    ends = np.concatenate([[0], np.cumsum(counts.sum(axis=1))])
    cuts = np.unique([*np.searchsorted(ends, np.arange(0, ends[-1], SLAB_VALUES)), 0, len(counts)])
    for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        yield start, points[ends[start] : ends[stop]], counts[start:stop]


def _split(
    origin: Origin, points: Array, counts: Counts, name: Namer
) -> Iterator[tuple[int, NDArray[Any], NDArray[Any], NDArray[np.intp]]]:
    """Each slab's first index, its fixed landmarks, its other points less the missing ones, and their bounds."""
    from infoshape_dask.geometry.polylines import bounds_of

    if (counts[:, 0] != counts[0, 0]).any():
        odd = int((counts[:, 0] != counts[0, 0]).argmax())
        raise origin.fault(
            f"{name(odd)} has {counts[odd, 0]} fixed landmarks, but {name(0)} has {counts[0, 0]}"
        )
    codes = missing_codes(origin.options.missing_code)
    for start, slab, own in _slabs(points, counts):
        bounds = bounds_of(own.sum(axis=1))
        fixed = bounds[:-1, None] + np.arange(own[0, 0])
        landmarks = slab[fixed]
        if fixed.size or np.isnan(slab.sum()) or np.isin(slab[slab[:, 0] == slab[:, 1]], codes).any():
            kept = ~np.isnan(slab).any(axis=1) & ~np.isin(slab, codes).all(axis=1)
            kept[fixed] = False
            slab, bounds = slab[kept], bounds_of(kept)[bounds]
        yield start, landmarks, slab, bounds
