"""The coordinates of several files as one array: one order of landmarks, one frame and one unit."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.keypoints import without_lost_points
from infoshape_dask.cohorts.naming import located
from infoshape_dask.cohorts.placeholders import Placeholders, is_blank, is_positive
from infoshape_dask.cohorts.resampling import sampling_attrs
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.formats.base import Specimens, require_dense, require_extent
from infoshape_dask.io.formats.table.headings import in_order
from infoshape_dask.io.inputs import FileOptions, Origin
from infoshape_dask.io.location import Location
from infoshape_dask.io.scratch import Array, Scratch, slabs

_RAS_TO_LPS = (-1, -1, 1)


@dataclass(frozen=True)
class Pool:
    """A cohort's coordinates, with what is known of them."""

    coordinates: Array
    landmarks: list[str]  # none if no file names them
    attrs: dict[str, Any]
    notes: list[str]


def pooled(files: Mapping[str, Specimens], options: FileOptions, scratch: Scratch) -> Pool:
    """The specimens of `files`, which are keyed by name. Their own arrays may be changed."""
    parts = [part for part in files.values() if part.coordinates.shape[1]]
    if not parts:
        raise Origin(next(iter(files)), options).fault("holds no landmarks")
    if odd := odd_files(files):
        raise next(iter(odd.values()))
    shared, origin = _shared_names(parts), Origin("the input", options)
    shapes = np.array([part.coordinates.shape for part in parts])
    count = sum(len(part.coordinates) for part in files.values())
    width, dim = len(shared) or int(shapes[0, 1]), int(shapes[0, 2])
    require_extent(origin, count, width)
    require_dense(origin, int(shapes[:, 0].sum()) * width, int(shapes[:, 0] @ shapes[:, 1]))

    attrs, notes = _sizes(parts, options)
    frame = next((part.frame for part in parts if part.frame), None)
    dtype = np.result_type(*{part.coordinates.dtype for part in parts})
    coordinates = scratch.missing((count, width, dim), dtype) if len(files) > 1 else parts[0].coordinates
    places, start = {name: place for place, name in enumerate(shared)}, 0
    placeholders = Placeholders(options.missing_code)
    for name, part in files.items():
        own = list(part.landmarks or ())
        columns = [places[landmark] for landmark in own] if shared and own != shared else slice(None)
        positive = cache(partial(is_positive, part.coordinates))
        for rows in slabs(part.coordinates.shape) if part.coordinates.shape[1] else ():
            block = np.require(part.coordinates[rows], requirements="W")
            if not part.sampling or 0 < sum(part.curves) < width:  # resampled points are no placeholders
                placeholders.blank(block, start + rows.start, np.arange(width)[columns], positive)
            _convert(block, rows, part, Origin(name, options), "scaled" in attrs, frame)
            coordinates[start + rows.start : start + rows.stop, columns] = block
        start += len(part.coordinates)

    names = list(dict.fromkeys(tuple(part.landmarks) for part in parts if part.landmarks))
    if not shared and len(names) > 1:
        notes.append("the files name their landmarks differently, so these are matched by their order")
    landmarks = shared or list(next(iter(names), ()))
    labels = landmarks or [str(number + 1) for number in range(width)]
    notes = _file_notes(files) + notes + placeholders.settle(coordinates, partial(located, files), labels)
    links = _links(parts, labels, by_name=bool(shared))
    if all(part.detected for part in parts):
        coordinates, landmarks, leading = without_lost_points(coordinates, labels)
        attrs |= {schema.DIGITISED: labels} if len(landmarks) < width else {}
        notes, links = leading + notes, [pair for pair in links if set(pair) <= set(landmarks)]
    known = {"frame": frame, "links": links, **_curves(parts, width), **sampling_attrs(parts[0].sampling)}
    return Pool(coordinates, landmarks, attrs | {key: value for key, value in known.items() if value}, notes)


def odd_files(files: Mapping[str, Specimens]) -> dict[str, InfoshapeError]:
    """The error for each file whose landmarks are not those of most."""
    placed = {name: part for name, part in files.items() if part.coordinates.shape[1]}
    if len(placed) < 2:
        return {}
    by_name = bool(_shared_names(list(placed.values())))
    kinds = {name: _kind(part, by_name) for name, part in placed.items()}
    usual, count = Counter(kinds.values()).most_common(1)[0]
    others = f"{count:,} of {len(kinds):,} have {usual}"
    return {
        name: InfoshapeError(f"{name} has {kind}, but {others}")
        for name, kind in kinds.items()
        if kind != usual
    }


def _sizes(parts: list[Specimens], options: FileOptions) -> tuple[dict[str, Any], list[str]]:
    """Attributes and notes on scale and unit. Scales apply only if every digitised specimen has one."""
    count = sum(len(part.coordinates) for part in parts)
    scaled = sum(np.count_nonzero(part.scale > 0) for part in parts if part.scale is not None)
    for part in parts if 0 < scaled < count else ():
        for rows in slabs(part.coordinates.shape):
            unscaled = slice(None) if part.scale is None else ~(part.scale[rows] > 0)
            count -= int(is_blank(part.coordinates[rows][unscaled], options.missing_code).sum())
    units = sorted({part.unit for part in parts if part.unit})
    attrs: dict[str, Any] = {"scaled": True} if scaled == count else {}
    if 0 < scaled < count:
        cause = f"only {scaled:,} of {count:,} specimens have a scale, so none is applied"
    elif len(units) > 1:
        cause = f"the files are in different units ({', '.join(units)})"
    else:
        return attrs | ({"unit": units[0]} if units else {}), []
    return attrs | {"size_usable": False}, [f"{cause}: shapes can be compared, but sizes cannot"]


def _file_notes(files: Mapping[str, Specimens], most: int = 5) -> list[str]:
    notes = [f"{Location(name).name}: {note}" for name, part in files.items() for note in part.notes]
    return notes[:most] + [f"and {len(notes) - most:,} more such notes on other files"] * (len(notes) > most)


def _shared_names(parts: list[Specimens]) -> list[str]:
    """All the landmarks, if the files can be matched by their names; none if they are matched by order."""
    if not all(part.landmarks for part in parts):
        return []
    lists = list(dict.fromkeys(tuple(part.landmarks or ()) for part in parts))
    longest = max(lists, key=len)
    union = list(dict.fromkeys([*longest, *(name for names in lists for name in names)]))
    if all(len(names) == len(union) for names in lists):
        return union
    # A file may lack some of the names, but one that mostly has others follows another convention.
    known = set(longest)
    if not all(2 * len(known.intersection(names)) > len(names) for names in lists):
        return []
    if not all(part.omits_missing or len(part.landmarks or ()) == len(union) for part in parts):
        return []
    return [union[place] for place in in_order(union)]


def _kind(part: Specimens, by_name: bool) -> str:
    _, landmarks, dim = part.coordinates.shape
    curves = f" (with curves of {', '.join(map(str, part.curves))} points)" if part.curves else ""
    curves += f" (sampled as {part.sampling})" if part.sampling else ""
    return f"{'' if by_name else f'{landmarks} '}landmarks{curves} in {dim}-D"


def _convert(
    block: NDArray[Any], rows: slice, part: Specimens, origin: Origin, scaled: bool, frame: str | None
) -> None:
    """Bring these `rows` of a file into the cohort's unit and frame."""
    if scaled and part.scale is not None:
        with np.errstate(over="ignore"):
            block *= part.scale[rows, None, None]
    if part.frame not in (None, frame):
        block *= _RAS_TO_LPS
    if np.isinf(block).any():
        raise origin.fault(
            f"specimen {rows.start + np.argwhere(np.isinf(block))[0, 0] + 1} has an infinite value"
        )


def _links(parts: list[Specimens], labels: list[str], by_name: bool) -> list[list[str]]:
    """The first wireframe, as pairs of the cohort's landmark names."""
    part = next((part for part in parts if len(part.links)), parts[0])
    names = part.landmarks if by_name and part.landmarks else labels
    return [[names[first], names[second]] for first, second in part.links]


def _curves(parts: list[Specimens], landmarks: int) -> dict[str, Any]:
    ends = accumulate(parts[0].curves, initial=landmarks - sum(parts[0].curves))
    return {
        "curves": [list(range(start, stop)) for start, stop in pairwise(ends)],
        "ignored_curve_points": max(part.ignored_curve_points for part in parts),
    }
