"""From the paths that a user gives to the files that they mean."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.formats import SUFFIXES
from infoshape_dask.io.location import Location, Place

Paths = Place | Iterable[Place]

_WILDCARD = re.compile(r"[*?\[]")
_NOT_DATA = re.compile(r"\.|~\$|readme|licen[cs]e", re.IGNORECASE)  # hidden, Excel's lock files, notes
_GENERAL = re.compile(r"(?<!\.mrk)\.(txt|csv|tsv|dat|xls[xm]|parquet|xml|json)$", re.IGNORECASE)
_GLOB_PARTS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]", "[!": "[^", "[": "[", "]": "]", "-": "-"}


def input_files(paths: Paths) -> list[Location]:
    """The files behind a file, folder, glob or URL, or a list of them. A Zarr store stands for itself."""
    return list(listed_files(paths))


def listed_files(paths: Paths) -> dict[Location, bool]:
    """Each file once, in order, and whether it may turn out to hold something else than landmarks."""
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
    return not location.name.lower().endswith(SUFFIXES) and (location / "zarr.json").read() is not None


def _expanded(location: Location) -> dict[Location, bool]:
    if _WILDCARD.search(location.url) and not (location.path and location.path.exists()):
        matches = sorted(_matches(location), key=_naturally)
        if not matches:
            raise InfoshapeError(f"no file matches {location}")
        return dict.fromkeys(map(Location, matches), False)
    if location.path:
        is_folder = location.path.is_dir()
    else:
        is_folder = not location.name.lower().endswith(SUFFIXES) and bool(location.names())
    if not is_folder or is_store(location):
        return {location: False}
    names = [
        name for name in location.names() if name.lower().endswith(SUFFIXES) and not _NOT_DATA.match(name)
    ]
    if not names:
        raise InfoshapeError(
            f"{location} holds no landmark files; for other endings or for subfolders, give a pattern such as "
            f"'{location}/**/*.tps'"
        )
    return {location / name: bool(_GENERAL.search(name)) for name in sorted(names, key=_naturally)}


def _matches(pattern: Location) -> list[str]:
    base = Location(_WILDCARD.split(pattern.url)[0].rpartition("/")[0] + "/")
    if pattern.path:
        return [name for name in glob.glob(pattern.url, recursive=True) if Path(name).is_file()]  # noqa: PTH207
    rest = pattern.url.removeprefix(f"{base}/")
    regex = "".join(_GLOB_PARTS.get(part, re.escape(part)) for part in re.findall(r"\*\*/|\[!|.", rest))
    try:
        return [f"{base}/{name}" for name in base.files() if re.fullmatch(regex, name)]
    except re.error:
        raise InfoshapeError(f"{pattern} is not a valid pattern") from None


def _naturally(name: str) -> list[str]:
    """Puts wing2 before wing10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower()), name]
