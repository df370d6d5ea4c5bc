"""Cohorts and distance matrices as files for other programs."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.correspondence import curves_of
from infoshape_dask.cohorts.frame import has_landmarks, is_aligned
from infoshape_dask.cohorts.naming import few
from infoshape_dask.engine.progress import track
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import writers
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.scratch import slabs
from infoshape_dask.io.spreadsheet import csv_bytes
from infoshape_dask.options import Options, takes

MAX_MATRIX_CELLS = 50_000**2
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_MORPHOJ_MISSING = 9999.0
_BOOKKEEPING = (schema.SOURCE_FILE.name, schema.ORIGINAL_ID.name, schema.FRAME_CHECK.name)
_WITHOUT_COLUMNS = ("tps", "morphoj")


class Export(Options):
    """How to write a file."""

    layout: Literal["wide", "long", "morphoj"] | None = None
    """A table's rows: one for each specimen (wide, the default), for each landmark (long), or for each
    specimen with only its id and coordinates (morphoj, the default for .txt)."""
    outliers: Literal["keep", "omit"] = "keep"
    """Whether to write the outliers of an aligned cohort, which other programs will not set aside."""
    sizes: bool = False
    """Give each aligned specimen of a TPS file the SCALE that restores its centroid size."""
    overwrite: bool = False
    """Replace the file if it exists."""


@takes(Export)
def export(
    data: xr.Dataset | xr.DataArray,
    path: Place,
    *,
    layout: Literal["wide", "long", "morphoj"] | None = None,
    outliers: Literal["keep", "omit"] = "keep",
    sizes: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a cohort or a distance matrix for other programs, and say what the format cannot hold.

    Parameters
    ----------
    data
        A cohort, raw or aligned, or a distance matrix.
    path
        A file whose name ends in .tps, .csv, .tsv or .txt.
    layout
        A table's rows: one for each specimen (wide, the default), for each landmark (long), or for each specimen
        with only its id and coordinates (morphoj, the default for .txt).
    outliers
        Whether to write the outliers of an aligned cohort, which other programs will not set aside.
    sizes
        Give each aligned specimen of a TPS file the SCALE that restores its centroid size.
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
    _require_free(location, chosen)
    if matrix is None:
        if isinstance(data, xr.Dataset) and not (has_landmarks(data) or data.attrs.get("aligned")):
            schema.log.warning(
                "These points do not correspond yet: export `align(cohort)` for points that do."
            )
        _export_cohort(schema.require_cohort(data, "what is exported"), location, suffix, chosen)
    elif chosen.layout:
        raise InfoshapeError("`layout` is for coordinates; a distance matrix is always written square")
    else:
        location.write(_matrix_pieces(matrix, _DELIMITERS[suffix]))


def _require_free(location: Location, chosen: Export) -> None:
    if not chosen.overwrite and location.exists():
        raise InfoshapeError(f"{location} already exists: choose another name, or set `overwrite`")


def _export_cohort(cohort: xr.Dataset, location: Location, suffix: str, chosen: Export) -> None:
    """Write a cohort. An aligned one's columns go into a table beside a file that has no room for them."""
    layout = chosen.layout or {".tps": "tps", ".txt": "morphoj"}.get(suffix, "wide")
    columns = [
        str(name) for name, item in cohort.items() if item.dims == ("specimen",) and name not in _BOOKKEEPING
    ]
    aligned, beside, notes = is_aligned(cohort), None, list[str]()
    if chosen.sizes and not (layout == "tps" and aligned and schema.CENTROID_SIZE.name in cohort):
        raise InfoshapeError("`sizes` is for writing an aligned cohort as TPS")
    if layout in _WITHOUT_COLUMNS and columns and aligned:
        _require_free(beside := Location(f"{location}.csv"), chosen)
        notes.append(f"has no room for {few(columns, 8)}: they are in {beside.name}, in the same order.")
        if layout == "tps" and not chosen.sizes:
            notes[-1] += " To have the sizes in the file itself, set `sizes`."
    elif layout in _WITHOUT_COLUMNS and columns:
        notes.append(f"has no room for {few(columns, 8)}; a .csv file has.")
    flagged = aligned and schema.OUTLIER.name in cohort
    if flagged and (flags := schema.column(cohort, schema.OUTLIER.name)).any():
        rows = np.flatnonzero(flags)
        named = f"{schema.counted(len(rows), 'outlier')} ({schema.named(cohort, rows)})"
        if chosen.outliers == "omit":
            cohort = cohort.isel(specimen=np.flatnonzero(~flags))
            notes.append(f"is without {named}.")
        else:
            notes.append(
                f"holds {named} that our fits leave out, so other programs' results will differ: to leave them "
                "out there too, set `outliers` to omit."
            )
    curves = _trailing_curves(cohort) if layout == "tps" else []
    is_scaled = chosen.sizes or (bool(cohort.attrs.get("scaled")) and not aligned)

    def text(block: xr.Dataset, first: bool) -> bytes:
        # Widened first: the shortest digits of a float32 would be read back as another float64.
        coordinates = block[schema.COORDINATES.name].to_numpy().astype(float)
        if layout == "tps":
            scales = _scales(block, coordinates) if chosen.sizes else np.ones(len(coordinates))
            return writers.tps(
                coordinates, block["specimen"].to_numpy(), scales if is_scaled else None, curves
            )
        own = _values(block, [] if layout == "morphoj" else columns)
        return _table_rows(coordinates, own, schema.landmark_names(block), layout, _DELIMITERS[suffix], first)

    location.write(text(*block) for block in _blocks(cohort[[schema.COORDINATES.name, *columns]], cohort))
    if beside:
        beside.write(
            csv_bytes(_values(block, columns), first) for block, first in _blocks(cohort[columns], cohort)
        )
    for note in notes + _lost_structure(cohort, curves):
        schema.log.warning(f"{location.name} {note}")


def _trailing_curves(cohort: xr.Dataset) -> list[int]:
    """The lengths of the curves, if TPS can mark them: they must follow the fixed landmarks, in order."""
    curves, count = [curve for curve in curves_of(cohort) if curve], cohort.sizes["landmark"]
    points = [point for curve in curves for point in curve]
    fits = len(points) < count and points == list(range(count - len(points), count))
    return [len(curve) for curve in curves] if fits else []


def _lost_structure(cohort: xr.Dataset, written: list[int]) -> list[str]:
    ignored = cohort.attrs.get("ignored_curve_points", 0)
    lost = {
        "has curves, which geomorph reads with readcurves = TRUE, and we with `curve_points`.": written,
        "has the points of curves as plain landmarks.": cohort.attrs.get("curves") and not written,
        f"lacks the input's {ignored} curve points: to have them, read it with `curve_points`.": ignored,
        "lacks the specimens' own covariances; `save` keeps them.": schema.COVARIANCE.name in cohort,
    }
    return [note for note, applies in lost.items() if applies]


def _scales(block: xr.Dataset, coordinates: NDArray[Any]) -> NDArray[Any]:
    """The SCALE that restores each size; 1 if incomplete, since geomorph applies no scale unless all have one."""
    sizes = np.linalg.norm(coordinates - coordinates.mean(axis=1, keepdims=True), axis=(1, 2))
    return np.asarray(np.nan_to_num(block[schema.CENTROID_SIZE.name].to_numpy() / sizes, nan=1))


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


def _blocks(wanted: xr.Dataset, cohort: xr.Dataset) -> Iterator[tuple[xr.Dataset, bool]]:
    """Some variables of `cohort` in memory, a block at a time; and whether the block is the first."""
    count, step = cohort.sizes["specimen"], schema.block_rows(cohort.sizes["landmark"], cohort.sizes["axis"])
    for start in track(starts := range(0, count, step), "exporting", len(starts)):
        yield wanted.isel(specimen=slice(start, start + step)).compute(), not start


def _values(block: xr.Dataset, columns: list[str]) -> writers.Columns:
    return {name: block[name].to_numpy() for name in ("specimen", *columns)}


def _table_rows(
    coordinates: NDArray[Any],
    columns: writers.Columns,
    landmarks: list[str],
    layout: str,
    delimiter: str,
    header: bool,
) -> bytes:
    if layout == "long":
        return writers.long_rows(coordinates, columns, landmarks, delimiter, header)
    if layout == "morphoj":
        coordinates[np.isnan(coordinates).any(axis=2)] = _MORPHOJ_MISSING
    headings = writers.coordinate_headings(landmarks, coordinates.shape[2])
    return writers.wide_rows(coordinates, columns, headings, delimiter, header)
