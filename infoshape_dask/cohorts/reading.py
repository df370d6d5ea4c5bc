"""Landmark files to a cohort."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.metadata import joined
from infoshape_dask.cohorts.naming import ID, IMAGE, RECORD_ID, described, few, made_unique
from infoshape_dask.cohorts.patterns import id_parts
from infoshape_dask.cohorts.pooling import Pool, pooled
from infoshape_dask.engine import progress
from infoshape_dask.engine.blocks import run_in_windows
from infoshape_dask.io.formats import read_file
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import PIECE_BYTES, FileOptions, InputFile, NotLandmarksError
from infoshape_dask.io.listing import Paths, is_store, listed_files
from infoshape_dask.io.listing import input_files as input_files
from infoshape_dask.io.location import Location
from infoshape_dask.io.numerals import as_numpy, as_text, typed
from infoshape_dask.io.scratch import Scratch
from infoshape_dask.options import Source, takes

_MOST_PIECES_HELD = 8
_MOST_FILES_PER_TASK = 128
_TEXT_COLUMNS = (IMAGE, RECORD_ID)


class Read(FileOptions):
    """How to read landmark files."""

    metadata: Annotated[str, Source] | None = None
    """A table whose columns are joined to the specimens by id."""
    metadata_id: str | None = None
    """The column of that table that holds the ids."""
    id_pattern: str | None = None
    """A regular expression whose named groups become columns, such as (?P<individual>.+)_(?P<side>[LR])."""


@takes(Read)
def read_landmarks(
    paths: Paths,
    *,
    dim: Literal[2, 3] | None = None,
    curve_points: bool = False,
    id_column: str | None = None,
    landmark_column: str | None = None,
    coordinate_columns: Sequence[str] = (),
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    missing_code: float | None = None,
    metadata: str | PathLike[str] | None = None,
    metadata_id: str | None = None,
    id_pattern: str | None = None,
) -> xr.Dataset:
    """Read landmark files in any supported format.

    Parameters
    ----------
    paths
        A file, folder, glob or URL, or a list of them.
    dim
        The number of coordinates of a landmark, for a file that does not say.
    curve_points
        Append the points of curves and outlines to the fixed landmarks.
    id_column
        The column that holds the specimen ids. For TPS: ID or IMAGE.
    landmark_column
        The column of a long table that names the landmarks.
    coordinate_columns
        The columns that hold the coordinates, in order: names, numbers from 1, or ranges as FIRST:LAST.
    sheet
        The name of the Excel sheet to read, where several hold data.
    decimal
        The decimal mark, where numbers such as 1,234 could be read either way.
    encoding
        The text encoding, such as cp1251, if it is not UTF-8, UTF-16 or Windows Western.
    missing_code
        A number that stands for a missing landmark, besides 9999, -9999 and -999.
    metadata
        A table whose columns are joined to the specimens by id.
    metadata_id
        The column of that table that holds the ids.
    id_pattern
        A regular expression whose named groups become columns, such as (?P<individual>.+)_(?P<side>[LR]).

    Returns
    -------
    One cohort, in memory.

    Examples
    --------
    >>> isd.export(isd.simulate(5, landmarks=8), "wings.tps")
    >>> isd.read_landmarks("wings.tps")["coordinates"].shape
    (5, 8, 2)
    """
    metadata = fspath(metadata) if isinstance(metadata, PathLike) else metadata
    return read_cohort(paths, Read.given(locals()))


def read_cohort(paths: Paths, options: Read) -> xr.Dataset:
    """As `read_landmarks`, with options that are already checked."""
    scratch = Scratch()
    files, columns, notes = read_files(paths, options, scratch)
    return as_cohort(pooled(files, options, scratch), columns, notes)


def read_files(
    paths: Paths, options: Read, scratch: Scratch
) -> tuple[dict[str, Specimens], dict[str, pa.Array], list[str]]:
    """Each file's specimens, the columns of them all, and notes for the user."""
    listed = listed_files(paths)
    if options.metadata and len(listed) > 1:
        listed.pop(Location(options.metadata), None)
    files, skipped = {}, list[str]()
    for location, result in progress.track(
        _each_file(list(listed), options, scratch), "reading", len(listed)
    ):
        if isinstance(result, Specimens):
            files[str(location)] = replace(result, coordinates=scratch.keep(result.coordinates))
        elif listed[location] and len(skipped) + 1 < len(listed):
            skipped.append(location.name)
        else:
            raise result
    columns = described(files, options.id_column)
    notes = [f"passed over, as they hold no landmarks: {few(skipped)}"] if skipped else []
    for name, cells in _added_columns(columns, options, notes):
        columns[schema.input_name(name, columns)] = cells
    return files, columns, notes


def _added_columns(
    ids: Mapping[str, pa.Array], options: Read, notes: list[str]
) -> Iterator[tuple[str, pa.Array]]:
    if options.id_pattern:
        for name, parts in id_parts(ids[ID].to_pylist(), options.id_pattern).items():
            yield name, pa.array(parts, pa.string())
    if options.metadata:
        file = InputFile(Location(options.metadata), FileOptions(encoding=options.encoding))
        columns, unmatched = joined(ids, file, options.metadata_id)
        notes += unmatched
        yield from columns.items()


def with_metadata(cohort: xr.Dataset, options: Read) -> xr.Dataset:
    """A cohort that is already stored, with the columns that `id_pattern` and `metadata` give."""
    if not options.metadata and not options.id_pattern:
        return cohort
    notes: list[str] = []
    for name, cells in _added_columns(_id_columns(cohort), options, notes):
        cohort = cohort.assign({schema.input_name(name, cohort.variables): (ID, as_numpy(typed(cells)))})
    return schema.noted(cohort, *notes)


def _id_columns(cohort: xr.Dataset) -> dict[str, pa.Array]:
    """A cohort's ids as they were read, before repeats got a suffix."""
    names = {ID: schema.ORIGINAL_ID.name if schema.ORIGINAL_ID.name in cohort else ID}
    names |= {name: name for name in _TEXT_COLUMNS if name in cohort}
    return {key: as_text(schema.column(cohort, name)) for key, name in names.items()}


def as_cohort(
    pool: Pool, columns: Mapping[str, pa.Array], notes: list[str], held: Callable[[Any], Any] = as_numpy
) -> xr.Dataset:
    """The cohort, with unique ids and with numbers as numbers. `held` gives the form of each array."""
    ids, repeated = made_unique(columns[ID])
    variables = schema.SOURCE_FILE(held(columns[schema.SOURCE_FILE.name]))
    if repeated or schema.ORIGINAL_ID.name in columns:
        original = pc.coalesce(columns.get(schema.ORIGINAL_ID.name, columns[ID]), columns[ID])
        variables |= schema.ORIGINAL_ID(held(original))
    if repeated:
        notes = [*notes, f"ids that repeat are kept, with #2, #3 and so on added: {few(repeated)}"]
    for name, cells in columns.items():
        if name not in (ID, *variables) and cells.null_count < len(cells):
            variables[name] = xr.Variable(ID, held(cells if name in _TEXT_COLUMNS else typed(cells)))
    cohort = schema.cohort(held(pool.coordinates), held(ids), variables, pool.landmarks)
    counted = {schema.CURVE_LANDMARKS: schema.landmark_names(cohort)} if pool.attrs.get("curves") else {}
    return schema.noted(cohort.assign_attrs(pool.attrs | counted), *pool.notes, *notes)


def _each_file(
    locations: list[Location], options: Read, scratch: Scratch
) -> Iterator[tuple[Location, Specimens | NotLandmarksError]]:
    """Small files are read by tasks, many to each. A large one is cut up here, and tasks parse its pieces."""
    small: Iterable[Specimens | NotLandmarksError | None] = [None] * len(locations)
    if len(locations) > 1:
        size = len(InputFile(locations[0], options).head) + 1
        step = min(max(PIECE_BYTES // size, 1), _MOST_FILES_PER_TASK)
        calls = (
            partial(_read_small, locations[at : at + step], options) for at in range(0, len(locations), step)
        )
        small = (result for results in _in_waves(calls) for result in results)
    for location, result in zip(locations, small, strict=True):
        yield location, result or _attempt(InputFile(location, options, _in_waves, scratch))


def _read_small(locations: list[Location], options: Read) -> list[Specimens | NotLandmarksError | None]:
    files = (InputFile(location, options) for location in locations)
    return [_attempt(file) if file.is_small else None for file in files]


def _attempt(file: InputFile) -> Specimens | NotLandmarksError:
    if is_store(file.location):
        raise file.fault("is a Zarr store: open it alone, with `load`")
    try:
        return read_file(file)
    except NotLandmarksError as error:
        return error


def _in_waves(calls: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """The results of calls that each hold a piece of a file."""
    return run_in_windows(calls, _MOST_PIECES_HELD)
