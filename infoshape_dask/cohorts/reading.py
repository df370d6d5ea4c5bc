"""Landmark files to a cohort."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.metadata import joined
from infoshape_dask.cohorts.naming import ID, IMAGE, RECORD_ID, described, located, made_unique, repeat_notes
from infoshape_dask.cohorts.parsing import Parser, chosen_files, each_file, gathered
from infoshape_dask.cohorts.patterns import id_parts
from infoshape_dask.cohorts.pooling import Pool, pooled
from infoshape_dask.cohorts.strays import without_strays
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import FileOptions, InputFile
from infoshape_dask.io.listing import Paths, listed_files
from infoshape_dask.io.location import Location
from infoshape_dask.io.numerals import as_numpy, as_text, typed
from infoshape_dask.io.scratch import Scratch
from infoshape_dask.options import Source, takes

_TEXT_COLUMNS = (IMAGE, RECORD_ID)


class Read(FileOptions):
    """How to read landmark files."""

    metadata: Annotated[str, Source] | None = None
    """A table whose columns are joined to the specimens by id."""
    metadata_id: str | None = None
    """The column of that table that holds the ids."""
    id_pattern: str | None = None
    """A regular expression whose named groups become columns, such as (?P<individual>.+)_(?P<side>[LR])."""
    skip_bad_files: bool = False
    """Go on without the files that cannot be read or have other landmarks than most, and note which they are."""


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
    array: str | None = None,
    specimens_in: Literal["rows", "columns"] | None = None,
    min_likelihood: float | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    missing_code: float | None = None,
    outlines: int | None = None,
    closed: bool | None = None,
    smallest_area: int = 20,
    point_sets: int | None = None,
    points_per_curve: int | Sequence[int] = (),
    metadata: str | PathLike[str] | None = None,
    metadata_id: str | None = None,
    id_pattern: str | None = None,
    skip_bad_files: bool = False,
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
        The name of the workbook's sheet to read, where several hold data.
    array
        The array to read, where an R file, a .npz file or a Zarr group holds several; or a category of COCO.
    specimens_in
        Whether each row of a wide table is a specimen, or each pair or triple of its columns.
    min_likelihood
        A keypoint with a lower likelihood or score is missing. By default 0.6 for DeepLabCut, and otherwise 0.
    decimal
        The decimal mark, where numbers such as 1,234 could be read either way.
    encoding
        The text encoding, such as cp1251, if it is not UTF-8, UTF-16 or Windows Western.
    missing_code
        A number that stands for a missing landmark, besides 9999, -9999 and -999.
    outlines
        Read each specimen as an outline, with this many evenly spaced points. Masks and polygons get 64 unasked.
    closed
        Whether the outlines are closed. By default they are if most of them end near their start.
    smallest_area
        Leave out the objects of a mask that have fewer pixels than this.
    point_sets
        Read each specimen as points in no order, and keep at most this many. Meshes get 256 unasked.
    points_per_curve
        Resample the curves between their ends to this many points: one number for all, or one for each.
    metadata
        A table whose columns are joined to the specimens by id.
    metadata_id
        The column of that table that holds the ids.
    id_pattern
        A regular expression whose named groups become columns, such as (?P<individual>.+)_(?P<side>[LR]).
    skip_bad_files
        Go on without the files that cannot be read or have other landmarks than most, and note which they are.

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


def read_cohort(
    paths: Paths | Mapping[Location, bool], options: Read, parse: Parser = each_file
) -> xr.Dataset:
    """As `read_landmarks`, with options that are already checked."""
    scratch = Scratch()
    files, columns, notes = read_files(paths, options, scratch, parse)
    return as_cohort(pooled(files, options, scratch), columns, notes)


def read_files(
    paths: Paths | Mapping[Location, bool], options: Read, scratch: Scratch, parse: Parser = each_file
) -> tuple[dict[str, Specimens], dict[str, pa.Array], list[str]]:
    """Each file's specimens, the columns of them all, and notes for the user."""
    listed = dict(paths) if isinstance(paths, Mapping) else listed_files(paths)
    if options.metadata and len(listed) > 1:
        listed.pop(Location(options.metadata), None)
    files, notes = gathered(chosen_files(listed, options), options, scratch, parse, options.skip_bad_files)
    columns = described(files, options.id_column)
    for name in [name for name in columns if name not in (ID, schema.SOURCE_FILE.name, *_TEXT_COLUMNS)]:
        columns[name], blanked = without_strays(name, columns[name], partial(located, files))
        notes += blanked
    counted = any(part.counted for part in files.values())
    for name, cells in _added_columns(columns, options, notes, counted):
        columns[schema.input_name(name, columns)] = cells
    return files, columns, notes


def _added_columns(
    ids: Mapping[str, pa.Array], options: Read, notes: list[str], counted: bool
) -> Iterator[tuple[str, pa.Array]]:
    if options.id_pattern:
        for name, parts in id_parts(ids[ID].to_pylist(), options.id_pattern).items():
            yield name, pa.array(parts, pa.string())
    if options.metadata:
        file = InputFile(Location(options.metadata), FileOptions(encoding=options.encoding))
        columns, unmatched = joined(ids, file, options.metadata_id, counted and not options.id_column)
        notes += unmatched
        yield from columns.items()


def with_metadata(cohort: xr.Dataset, options: Read) -> xr.Dataset:
    """A cohort that is already stored, with the columns that `id_pattern` and `metadata` give."""
    if not options.metadata and not options.id_pattern:
        return cohort
    notes: list[str] = []
    ids = _id_columns(cohort)
    sources = ids.get(schema.SOURCE_FILE.name, pa.array([], pa.string()))
    counted = bool(pc.any(pc.match_substring(sources, ".tps", ignore_case=True)).as_py())
    for name, cells in _added_columns(ids, options, notes, counted):
        cohort = cohort.assign({schema.input_name(name, cohort.variables): (ID, as_numpy(typed(cells)))})
    return schema.noted(cohort, *notes)


def _id_columns(cohort: xr.Dataset) -> dict[str, pa.Array]:
    """A cohort's ids as they were read, before repeats got a suffix."""
    names = {ID: schema.ORIGINAL_ID.name if schema.ORIGINAL_ID.name in cohort else ID}
    names |= {name: name for name in (*_TEXT_COLUMNS, schema.SOURCE_FILE.name) if name in cohort}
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
    for name, cells in columns.items():
        if name not in (ID, *variables) and cells.null_count < len(cells):
            variables[name] = xr.Variable(ID, held(cells if name in _TEXT_COLUMNS else typed(cells)))
    cohort = schema.cohort(held(pool.coordinates), held(ids), variables, pool.landmarks)
    counted = {schema.CURVE_LANDMARKS: schema.landmark_names(cohort)} if pool.attrs.get("curves") else {}
    return schema.noted(
        cohort.assign_attrs(pool.attrs | counted), *pool.notes, *notes, *repeat_notes(repeated)
    )
