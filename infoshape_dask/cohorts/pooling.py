"""The coordinates of several files as one array: one order of landmarks, one frame and one unit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Specimens, require_alike, require_dense, require_extent
from infoshape_dask.io.formats.headings import in_order
from infoshape_dask.io.inputs import FileOptions, Origin
from infoshape_dask.io.scratch import Array, Scratch, slabs

# What MorphoJ, Morphologika and NTSYS users write for a missing landmark.
_MISSING_CODES = (9999, -9999, -999)
_RAS_TO_LPS = (-1, -1, 1)


@dataclass(frozen=True)
class Pool:
    """A cohort's coordinates, with what is known of them."""

    coordinates: Array
    landmarks: list[str] | None
    attrs: dict[str, Any]
    notes: list[str]


def pooled(files: Mapping[str, Specimens], options: FileOptions, scratch: Scratch) -> Pool:
    """The specimens of `files`, which are keyed by name."""
    parts, names, origin = list(files.values()), list(files), Origin("the input", options)
    landmarks = _shared_names(parts)
    require_alike(origin, [_kind(part, by_name=landmarks is not None) for part in parts], names.__getitem__)
    _, width, dim = parts[0].coordinates.shape
    count = sum(len(part.coordinates) for part in parts)
    shape = (count, len(landmarks) if landmarks else width, dim)
    require_extent(origin, *shape[:2])
    require_dense(
        origin,
        count * shape[1],
        sum(len(part.coordinates) * part.coordinates.shape[1] for part in parts),
    )

    with_scale = sum(np.count_nonzero(part.scale > 0) for part in parts if part.scale is not None)
    frame = next((part.frame for part in parts if part.frame), None)
    units = sorted({part.unit for part in parts if part.unit})
    dtype = np.result_type(*{part.coordinates.dtype for part in parts})
    coordinates, start = scratch.missing(shape, dtype), 0
    places = {name: place for place, name in enumerate(landmarks or ())}
    for name, part in files.items():
        columns = (
            [places[name] for name in part.landmarks or ()]
            if landmarks != part.landmarks and places
            else slice(None)
        )
        for block in _blocks(part, Origin(name, options), with_scale == count, frame):
            coordinates[start : start + len(block), columns] = block
            start += len(block)

    notes = [f"{name}: {note}" for name, part in files.items() for note in part.notes][:5]
    attrs: dict[str, Any] = {
        "scaled": with_scale == count,
        "frame": frame,
        "unit": units[0] if len(units) == 1 else None,
        **_curves(parts, shape[1]),
    }
    attrs = {key: value for key, value in attrs.items() if value}
    if 0 < with_scale < count:
        attrs["size_usable"] = False
        notes.append(
            f"only {with_scale:,} of {count:,} specimens have a scale, so none is applied: shapes can be "
            "compared, but sizes cannot"
        )
    if len(units) > 1:
        attrs["size_usable"] = False
        notes.append(f"the files are in different units ({', '.join(units)}), so sizes cannot be compared")
    if landmarks is None and len({tuple(part.landmarks) for part in parts if part.landmarks}) > 1:
        notes.append("the files name their landmarks differently, so these are matched by their order")
    named = landmarks or next((list(part.landmarks) for part in parts if part.landmarks), None)
    return Pool(coordinates, named, attrs, notes)


def _shared_names(parts: list[Specimens]) -> list[str] | None:
    """All the landmarks, if the files can be matched by their names; otherwise they are matched by order."""
    if not all(part.landmarks for part in parts):
        return None
    lists = list(dict.fromkeys(tuple(part.landmarks or ()) for part in parts))
    longest = max(lists, key=len)
    union = list(dict.fromkeys([*longest, *(name for names in lists for name in names)]))
    if all(len(names) == len(union) for names in lists):
        return union
    # A file may lack some of the names, but one that mostly has others follows another convention.
    known = set(longest)
    if not all(2 * len(known.intersection(names)) > len(names) for names in lists):
        return None
    if not all(part.omits_missing or len(part.landmarks or ()) == len(union) for part in parts):
        return None
    return [union[place] for place in in_order(union)]


def _kind(part: Specimens, by_name: bool) -> str:
    _, landmarks, dim = part.coordinates.shape
    curves = f" (with curves of {', '.join(map(str, part.curves))} points)" if part.curves else ""
    return f"{'' if by_name else f'{landmarks} '}landmarks{curves} in {dim}-D"


def _blocks(part: Specimens, origin: Origin, scaled: bool, frame: str | None) -> Iterator[NDArray[Any]]:
    codes = [
        code for code in (*_MISSING_CODES, part.missing_code, origin.options.missing_code) if code is not None
    ]
    for rows in slabs(part.coordinates.shape):
        block = np.array(part.coordinates[rows])
        for code in codes:
            if (marked := block == code).any():
                block[marked.all(axis=2)] = np.nan
        if scaled and part.scale is not None:
            with np.errstate(over="ignore"):
                block *= part.scale[rows, None, None]
        if part.frame not in (None, frame):
            block *= _RAS_TO_LPS
        if np.isinf(block).any():
            raise origin.fault(
                f"specimen {rows.start + np.argwhere(np.isinf(block))[0, 0] + 1} has an infinite value"
            )
        yield block


def _curves(parts: list[Specimens], landmarks: int) -> dict[str, Any]:
    ends = accumulate(parts[0].curves, initial=landmarks - sum(parts[0].curves))
    return {
        "curves": [list(range(start, stop)) for start, stop in pairwise(ends)],
        "ignored_curve_points": max(part.ignored_curve_points for part in parts),
    }
