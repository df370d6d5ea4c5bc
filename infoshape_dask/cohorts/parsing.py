"""Parsing many files: on the workers, through archives, and with every bad file named at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from infoshape_dask.cohorts.naming import few
from infoshape_dask.cohorts.pooling import odd_files
from infoshape_dask.cohorts.resampling import evened
from infoshape_dask.engine import progress
from infoshape_dask.engine.blocks import run_in_windows
from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.io import archives
from infoshape_dask.io.formats import IMAGES, MESHES, SEGMENTED, is_plain_archive, read_file
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import PIECE_BYTES, FileOptions, InputFile, NotLandmarksError
from infoshape_dask.io.listing import is_store
from infoshape_dask.io.location import Location
from infoshape_dask.io.picking import data_files
from infoshape_dask.io.scratch import Scratch

_MOST_PIECES_HELD = 8
_MOST_FILES_PER_TASK = 128
_MOST_SEGMENTED_PER_TASK = 8  # masks and meshes take long for their size
_MOST_FAULTS_TOLD = 20

Outcome = Specimens | InfoshapeError
# An archive gives the outcome of each file in it, by its name there.
Parsed = Outcome | dict[str, Outcome]
Parser = Callable[[list[Location], FileOptions, Scratch], Iterable[tuple[Location, Parsed]]]


def each_file(
    locations: list[Location], options: FileOptions, scratch: Scratch
) -> Iterator[tuple[Location, Parsed]]:
    """Small files are read by tasks, many to each. A large one is cut up here, and tasks parse its pieces."""
    run = partial(run_in_windows, window=_MOST_PIECES_HELD)
    small: Iterable[Parsed | None] = [None] * len(locations)
    if len(locations) > 1:
        segmented = locations[0].name.lower().endswith(SEGMENTED)
        most = _MOST_SEGMENTED_PER_TASK if segmented else _MOST_FILES_PER_TASK
        step = min(max(PIECE_BYTES // (locations[0].size() + 1), 1), most)
        calls = (
            partial(_read_small, locations[at : at + step], options) for at in range(0, len(locations), step)
        )
        small = (result for results in run(calls) for result in results)
    for location, result in zip(locations, small, strict=True):
        yield location, result or _attempt(_whole, InputFile(location, options, run, scratch))


def gathered(
    listed: Mapping[Location, bool], options: FileOptions, scratch: Scratch, parse: Parser, skip: bool
) -> tuple[dict[str, Specimens], list[str]]:
    """Each file's specimens, and notes on the files that were left out. Bad ones are, if `skip` is set."""
    files, faults, others = {}, dict[str, InfoshapeError](), dict[str, InfoshapeError]()
    for location, parsed in progress.track(parse(list(listed), options, scratch), "reading", len(listed)):
        outcomes = [(str(location), parsed, listed[location])]
        if isinstance(parsed, dict):
            general = data_files(parsed)
            outcomes = [
                (f"{location}/{name}", item, general.get(name, False)) for name, item in parsed.items()
            ]
        for name, outcome, optional in outcomes:
            if isinstance(outcome, Specimens):
                files[name] = replace(outcome, coordinates=scratch.keep(outcome.coordinates))
            elif isinstance(outcome, NotLandmarksError) and (optional or outcome.accompanies):
                others[name] = outcome
            elif isinstance(outcome, InfoshapeError):
                faults[name] = outcome
    files, notes = evened(files, options, scratch) if files else (files, [])
    faults |= odd_files(files)
    files = {name: part for name, part in files.items() if name not in faults}
    if not files or (faults and not skip):
        raise _together(faults or others, remedy=bool(files))
    notes += [f"passed over, as they hold no landmarks: {few(_short(others))}"] if others else []
    return files, notes + [f"skipped, as they are bad: {', '.join(_short(faults))}"] * bool(faults)


def _short(names: Iterable[str]) -> list[str]:
    return [Location(name).name for name in names]


def _together(faults: Mapping[str, InfoshapeError], remedy: bool) -> InfoshapeError:
    errors, rest = list(faults.values()), _short(list(faults)[_MOST_FAULTS_TOLD:])
    kind = (
        NotLandmarksError if all(isinstance(error, NotLandmarksError) for error in errors) else InfoshapeError
    )
    lines = [f"{len(errors):,} files cannot be used:"] * (len(errors) > 1)
    lines += [*map(str, errors[:_MOST_FAULTS_TOLD]), *[f"and {', '.join(rest)}"] * bool(rest)]
    return kind("\n".join(lines + ["To go on with the other files, set `skip_bad_files`."] * remedy))


def _read_small(locations: list[Location], options: FileOptions) -> list[Parsed | None]:
    files = (InputFile(location, options) for location in locations)
    return [
        _attempt(lambda file: _whole(file) if file.is_small or file.suffix in SEGMENTED else None, file)
        for file in files
    ]


def _attempt(read: Callable[[InputFile], Any], file: InputFile) -> Any:
    """What `read` gives, or its error. Trouble with the disk or the network is no fault of the file."""
    try:
        return read(file)
    except TryAgainError:
        raise
    except InfoshapeError as error:
        return error.with_traceback(None)


def _whole(file: InputFile) -> Parsed:
    if is_store(file.location):
        raise file.fault("is a Zarr store: open it alone, with `load`")
    if not is_plain_archive(file):
        return read_file(file)
    return {name: _attempt(_kept, member) for name, member in archives.members(file, data_files)}


def _kept(file: InputFile) -> Specimens:
    found = read_file(file)
    return replace(found, coordinates=file.scratch.keep(found.coordinates))


def chosen_files(listed: dict[Location, bool], options: FileOptions) -> dict[Location, bool]:
    """Of a folder with tables and also images or meshes: those if the options ask for their kind, else the tables."""
    if not any(listed.values()):
        return listed
    asked = IMAGES if options.outlines else MESHES if options.point_sets else ()
    chosen = [place for place in listed if place.name.lower().endswith(asked)]
    chosen = chosen or [place for place in listed if not place.name.lower().endswith(SEGMENTED)]
    return {place: listed[place] for place in chosen}
