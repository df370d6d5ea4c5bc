"""The coordinates of several files as one array: one order of landmarks, one frame and one unit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Specimens, require_alike, require_dense, require_extent
from infoshape_dask.io.formats.table.headings import in_order
from infoshape_dask.io.inputs import FileOptions, Origin
from infoshape_dask.io.scratch import Array, Scratch, slabs

# What MorphoJ, Morphologika and NTSYS users write for a missing landmark.
_MISSING_CODES = (9999, -9999, -999)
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
    parts, origin = list(files.values()), Origin("the input", options)
    shared = _shared_names(parts)
    require_alike(origin, [_kind(part, by_name=bool(shared)) for part in parts], list(files).__getitem__)
    shapes = np.array([part.coordinates.shape for part in parts])
    count, width, dim = int(shapes[:, 0].sum()), len(shared) or int(shapes[0, 1]), int(shapes[0, 2])
    require_extent(origin, count, width)
    require_dense(origin, count * width, int(shapes[:, 0] @ shapes[:, 1]))

    attrs, notes = _sizes(parts, count)
    frame = next((part.frame for part in parts if part.frame), None)
    dtype = np.result_type(*{part.coordinates.dtype for part in parts})
    coordinates = scratch.missing((count, width, dim), dtype) if len(parts) > 1 else parts[0].coordinates
    places, start = {name: place for place, name in enumerate(shared)}, 0
    for name, part in files.items():
        own = list(part.landmarks or ())
        columns = [places[landmark] for landmark in own] if shared and own != shared else slice(None)
        for block in _blocks(part, Origin(name, options), "scaled" in attrs, frame):
            coordinates[start : start + len(block), columns] = block
            start += len(block)

    names = list(dict.fromkeys(tuple(part.landmarks) for part in parts if part.landmarks))
    if not shared and len(names) > 1:
        notes.append("the files name their landmarks differently, so these are matched by their order")
    attrs |= {key: value for key, value in {"frame": frame, **_curves(parts, width)}.items() if value}
    return Pool(coordinates, shared or list(next(iter(names), ())), attrs, _file_notes(files) + notes)


def _sizes(parts: list[Specimens], count: int) -> tuple[dict[str, Any], list[str]]:
    """Scales apply only if every specimen has one, since units must never mix."""
    scaled = sum(np.count_nonzero(part.scale > 0) for part in parts if part.scale is not None)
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
    notes = [f"{name.rpartition('/')[2]}: {note}" for name, part in files.items() for note in part.notes]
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
    return f"{'' if by_name else f'{landmarks} '}landmarks{curves} in {dim}-D"


def _blocks(part: Specimens, origin: Origin, scaled: bool, frame: str | None) -> Iterator[NDArray[Any]]:
    codes = [
        code for code in (*_MISSING_CODES, part.missing_code, origin.options.missing_code) if code is not None
    ]
    for rows in slabs(part.coordinates.shape):
        block = np.require(part.coordinates[rows], requirements="W")
        for code in codes:
            if (marked := block[..., 0] == code).any():
                block[marked & (block == code).all(axis=2)] = np.nan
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
