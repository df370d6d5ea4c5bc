"""Files whose curves or point sets differ in length, made alike so that they can be pooled."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from infoshape_dask import schema
from infoshape_dask.io.formats import ragged
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import FileOptions, Origin
from infoshape_dask.io.scratch import Scratch

SAMPLINGS = {"closed": "closed outlines", "open": "open curves", "points": "point sets"}


def evened(
    files: Mapping[str, Specimens], options: FileOptions, scratch: Scratch
) -> tuple[dict[str, Specimens], list[str]]:
    """The `files` that have specimens, with the same points on each curve or in each set; and notes for the user."""
    origin, tallies = Origin("the input", options), Counter[str]()
    for part in files.values():
        tallies.update(part.tallies)
    notes = [f"{what}: {count:,}" for what, count in tallies.items() if count]
    files = {name: part for name, part in files.items() if len(part.coordinates)}
    if not files:
        raise origin.fault("; ".join(["holds no object to outline", *notes]))
    _require_one_sampling(origin, files)
    parts = list(files.values())
    if parts[0].sampling == "points":
        most = max(part.coordinates.shape[1] for part in parts)
        parts = [_padded(part, most, scratch) for part in parts]
    elif not parts[0].sampling and any(part.curves for part in parts):
        parts = _with_like_curves(origin, parts, scratch)
        if any(part.resampled for part in parts) and not options.points_per_curve:
            notes.append(
                "the curves differ in their numbers of points, so they were resampled between their ends; to read "
                f"other specimens alike, set `points_per_curve` to {','.join(map(str, parts[0].curves))}"
            )
    return dict(zip(files, parts, strict=True)), notes


def sampling_attrs(sampling: str | None) -> dict[str, Any]:
    """What a cohort says of points that do not correspond as they were read."""
    if sampling == "points":
        return {schema.POINT_SET: True}
    return {schema.OUTLINE: sampling} if sampling else {}


def sampling_of(attrs: Mapping[Any, Any]) -> str | None:
    return "points" if attrs.get(schema.POINT_SET) else attrs.get(schema.OUTLINE)


def _require_one_sampling(origin: Origin, files: Mapping[str, Specimens]) -> None:
    examples = {part.sampling: name for name, part in files.items()}
    if len(examples) > 1:
        kinds = " and ".join(
            f"{SAMPLINGS.get(kind or '', 'landmarks')} ({name})" for kind, name in examples.items()
        )
        advice = "; to read them all alike, set `closed`" * (examples.keys() == {"closed", "open"})
        raise origin.fault(f"holds both {kinds}{advice}")


def _padded(part: Specimens, count: int, scratch: Scratch) -> Specimens:
    if (width := part.coordinates.shape[1]) == count:
        return part
    return replace(part, coordinates=scratch.keep(part.coordinates[:, np.arange(count) % width]))


def _with_like_curves(origin: Origin, parts: list[Specimens], scratch: Scratch) -> list[Specimens]:
    """The files with the same points on each curve. Named curves are matched by name, and a file may lack some."""
    named = all(part.omits_missing and len(part.curve_names) == len(part.curves) for part in parts)
    if not named and len({len(part.curves) for part in parts}) > 1:
        return parts  # which pooling refuses, naming the odd file
    owned: list[dict[Any, int]] = [
        dict(zip(part.curve_names, part.curves, strict=True) if named else enumerate(part.curves))
        for part in parts
    ]
    names = list(dict.fromkeys(name for own in sorted(owned, key=len, reverse=True) for name in own))
    counts = np.array([[own.get(name, 0) for name in names] for own in owned])
    # Each file has already been given the points that the user asked for.
    wanted = ragged.wanted_points(Origin(origin.name, FileOptions()), counts)
    by_name = dict(zip(names, wanted, strict=True))
    parts = [
        ragged.with_curves(scratch, part, sizes) if any(sizes := [by_name[name] for name in own]) else part
        for part, own in zip(parts, owned, strict=True)
    ]
    if not named:
        return parts
    sizes_by_name = {
        str(name): size or int(most)
        for name, size, most in zip(names, wanted, counts.max(axis=0), strict=True)
    }
    lists = sorted((part.landmarks or () for part in parts), key=len, reverse=True)
    fixed = list(dict.fromkeys(name for own in lists for name in own))
    return [_by_name(part, fixed, sizes_by_name) for part in parts]


def _by_name(part: Specimens, fixed: list[str], curves: dict[str, int]) -> Specimens:
    """A file that names its `fixed` landmarks and its curves, with all of the cohort's. Those it lacks are missing."""

    def labels(landmarks: Any, names: Any) -> list[str]:
        return [*landmarks, *(f"{name} {at + 1}" for name in names for at in range(curves[name]))]

    places = {name: at for at, name in enumerate(labels(fixed, curves))}
    count, _, dim = part.coordinates.shape
    coordinates = np.full((count, len(places), dim), np.nan)
    own = [places[name] for name in labels(part.landmarks or (), part.curve_names)]
    coordinates[:, own] = part.coordinates[:]
    return replace(part, coordinates=coordinates, landmarks=list(places), curves=list(curves.values()))
