"""From the paths that a user gives to the files that they mean."""

import glob
import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.formats import SUFFIXES
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.picking import data_files, naturally

Paths = Place | Iterable[Place]

_WILDCARD = re.compile(r"[*?\[]")
_STARS = re.compile(r"[*?]")
STORE_FILES = ("zarr.json", ".zgroup", ".zarray")


def listed_files(paths: Paths) -> dict[Location, bool]:
    """The files behind a file, folder, glob or URL, or a list of them. A Zarr store stands for itself.

    Each comes once, in order, with whether it may turn out to hold something else than landmarks.
    """
    places = [paths] if isinstance(paths, str | os.PathLike | Location) else paths
    found: dict[Location, bool] = {}
    for place in places if isinstance(places, Iterable) else [places]:
        if not isinstance(place, str | os.PathLike | Location):
            raise InfoshapeError("the input must be a path or a list of paths; for an array, use from_array")
        found |= _expanded(Location(place))
    if not found:
        raise InfoshapeError("no input files were given")
    return found


def is_store(location: Location) -> bool:
    """Whether this is a Zarr store, not a landmark file."""
    named_as_file = location.name.lower().endswith(SUFFIXES)
    return not named_as_file and any((location / name).read() is not None for name in STORE_FILES)


def _expanded(location: Location) -> dict[Location, bool]:
    if is_pattern(location):
        if not (found := matches(location)):
            raise InfoshapeError(f"no file matches {location}")
        return dict.fromkeys(found, False)
    inside = names_inside(location)
    if inside is None or any(name in inside for name in STORE_FILES):
        return {location: False}
    names = data_files(inside)
    if not names:
        raise InfoshapeError(
            f"{location} holds no landmark files; for other endings or for subfolders, give a pattern such as "
            f"'{location}/**/*.tps'"
        )
    return {location / name: doubtful for name, doubtful in names.items()}


def names_inside(location: Location) -> list[str] | None:
    """The names in a folder, or None if this is no folder."""
    if location.path:
        return location.names() if location.path.is_dir() else None
    try:
        return None if location.name.lower().endswith(SUFFIXES) else location.names() or None
    except InfoshapeError:
        if location.size():  # a file, in a bucket that may be read but not listed
            return None
        raise


def is_pattern(location: Location) -> bool:
    """Whether this has wildcards, and is not the real name of a file or folder such as `wings [2024]`."""
    if not _WILDCARD.search(location.url):
        return False
    return bool(location.path is None and _STARS.search(location.url)) or not location.exists()


def matches(pattern: Location) -> list[Location]:
    """The files that a pattern means. Brackets stand for themselves wherever a real name has them."""
    parts = pattern.url.split("/")
    wild = (at for at, part in enumerate(parts) if _WILDCARD.search(part))
    fixed = next((at for at in wild if is_pattern(Location("/".join(parts[: at + 1])))), len(parts) - 1)
    base, rest = Location("/".join(parts[:fixed]) + "/"), "/".join(parts[fixed:])
    found = _below(base, rest.replace("[", "[[]")) if "[" in rest else []
    return [base / name for name in sorted(found or _below(base, rest), key=naturally)]


def _below(base: Location, pattern: str) -> list[str]:
    if folder := base.path:
        names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        return [Path(name).as_posix() for name in names if (folder / name).is_file()]
    return [key for key in base.files() if _fits(key.split("/"), pattern.split("/"))]


def _fits(key: list[str], pattern: list[str]) -> bool:
    """Whether the parts of a key fit those of a pattern as in `glob`, where no wildcard finds a hidden name."""
    if not key or not pattern:
        return key == pattern
    (name, *below), (wanted, *rest) = key, pattern
    visible = wanted.startswith(".") or not name.startswith(".")
    if wanted == "**":
        return _fits(key, rest) or (visible and _fits(below, pattern if below else rest))
    return visible and fnmatchcase(name, wanted) and _fits(below, rest)
