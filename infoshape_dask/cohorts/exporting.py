"""Cohorts and distance matrices as files for other programs."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.frame import is_aligned
from infoshape_dask.engine.progress import track
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import writers
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.scratch import slabs
from infoshape_dask.options import Options, takes

MAX_MATRIX_CELLS = 50_000**2
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_MORPHOJ_MISSING = 9999.0


class Export(Options):
    """How to write a file."""

    layout: Literal["wide", "long", "morphoj"] | None = None
    """A table's rows: one for each specimen (wide, the default), for each landmark (long), or for each
    specimen with only its id and coordinates (morphoj, the default for .txt)."""
    overwrite: bool = False
    """Replace the file if it exists."""


@takes(Export)
def export(
    data: xr.Dataset | xr.DataArray,
    path: Place,
    *,
    layout: Literal["wide", "long", "morphoj"] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a cohort or a distance matrix for other programs.

    Parameters
    ----------
    data
        A cohort, raw or aligned, or a distance matrix.
    path
        A file whose name ends in .tps, .csv, .tsv or .txt.
    layout
        A table's rows: one for each specimen (wide, the default), for each landmark (long), or for each specimen
        with only its id and coordinates (morphoj, the default for .txt).
    overwrite
        Replace the file if it exists.

    Returns
    -------
    Nothing.

    Examples
    --------
    >>> isd.export(isd.simulate(5), "five.tps")
    """
    chosen, location = Export.given(locals()), Location(path)
    suffix = PurePosixPath(location.name).suffix.lower()
    matrix = _matrix(data)
    endings = [*_DELIMITERS, ".tps"] if matrix is None and not chosen.layout else list(_DELIMITERS)
    if suffix not in endings:
        raise InfoshapeError(f"{location}: the name must end in one of {', '.join(endings)}")
    if not chosen.overwrite and location.exists():
        raise InfoshapeError(f"{location} already exists: choose another name, or set `overwrite`")
    if matrix is None:
        written = chosen.layout or {".tps": "tps", ".txt": "morphoj"}.get(suffix, "wide")
        pieces = _cohort_pieces(
            schema.require_cohort(data, "what is exported"), written, _DELIMITERS.get(suffix, "")
        )
    elif chosen.layout:
        raise InfoshapeError("`layout` is for coordinates; a distance matrix is always written square")
    else:
        pieces = _matrix_pieces(matrix, _DELIMITERS[suffix])
    location.write(pieces)


def _matrix(data: Any) -> xr.DataArray | None:
    arrays = data.data_vars.values() if isinstance(data, xr.Dataset) else [data]
    matrix = next((item for item in arrays if getattr(item, "dims", ()) == ("specimen", "other")), None)
    if matrix is not None and not 0 < matrix.size <= MAX_MATRIX_CELLS:
        raise InfoshapeError(
            f"a matrix of {matrix.size:,} distances cannot be written as text (the limit is "
            f"{MAX_MATRIX_CELLS:,}); read its Zarr store instead"
        )
    return matrix


def _matrix_pieces(matrix: xr.DataArray, delimiter: str) -> Iterator[bytes]:
    ids, headings = matrix["specimen"].to_numpy(), [str(name) for name in matrix["other"].values]
    # A whole row of tiles at a time, so that none is read or computed twice.
    step = matrix.chunks[0][0] if matrix.chunks else len(ids)
    for start in track(starts := range(0, len(ids), step), "exporting", len(starts)):
        stripe = matrix.variable[start : start + step].to_numpy()
        for rows in slabs(stripe.shape):
            columns = {"specimen": ids[start:][rows]}
            yield writers.wide_rows(
                stripe[rows], columns, headings, delimiter, header=start + rows.start == 0
            )


def _cohort_pieces(cohort: xr.Dataset, layout: str, delimiter: str) -> Iterator[bytes]:
    count, _, dim = cohort[schema.COORDINATES.name].shape
    landmarks = [str(name) for name in cohort["landmark"].values]
    headings = writers.coordinate_headings(landmarks, dim)
    names = ["specimen"]
    if layout in ("wide", "long"):
        bookkeeping = (schema.SOURCE_FILE.name, schema.ORIGINAL_ID.name)
        names += [
            str(name)
            for name, item in cohort.items()
            if item.dims == ("specimen",) and name not in bookkeeping
        ]
    wanted, step = cohort[[schema.COORDINATES.name, *names[1:]]], schema.block_rows(len(landmarks), dim)
    for start in track(starts := range(0, count, step), "exporting", len(starts)):
        block = wanted.isel(specimen=slice(start, start + step)).compute()
        # Widened first: the shortest digits of a float32 would be read back as another float64.
        coordinates = block[schema.COORDINATES.name].to_numpy().astype(float)
        columns = {name: block[name].to_numpy() for name in names}
        if layout == "tps":
            scaled = bool(cohort.attrs.get("scaled")) and not is_aligned(cohort)
            yield writers.tps(coordinates, columns["specimen"], scaled)
        elif layout == "long":
            yield writers.long_rows(coordinates, columns, landmarks, delimiter, header=not start)
        else:
            if layout == "morphoj":
                coordinates[np.isnan(coordinates).any(axis=2)] = _MORPHOJ_MISSING
            yield writers.wide_rows(coordinates, columns, headings, delimiter, header=not start)
