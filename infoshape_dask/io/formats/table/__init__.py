"""Long and wide tables, in delimited text, workbooks or Parquet."""

from infoshape_dask.io.formats.base import Format, Specimens
from infoshape_dask.io.formats.ragged import is_asked
from infoshape_dask.io.formats.table import across
from infoshape_dask.io.formats.table.finding import find_layout, is_headed
from infoshape_dask.io.formats.table.imagej import without_roi_names
from infoshape_dask.io.formats.table.long import read_long
from infoshape_dask.io.formats.table.long_ragged import read_ragged
from infoshape_dask.io.formats.table.tracks import find_tracks, read_tracks
from infoshape_dask.io.formats.table.wide import read_wide
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.rows import Table
from infoshape_dask.io.tables import open_table


def read(file: InputFile) -> Specimens:
    """The specimens of a file that holds a table."""
    return read_rows(file, open_table(file))


def read_rows(file: InputFile, table: Table) -> Specimens:
    """The specimens of a table of any layout."""
    if tracks := find_tracks(table):
        return read_tracks(file, table, tracks)
    labels = () if file.options.specimens_in == "rows" else across.label_columns(table)
    if labels and not is_headed(table, file.origin):
        return across.read_columns(file, table, labels)
    lettered = across.with_lettered_axes(table)
    layout = find_layout(lettered or table, file.origin)
    if layout.long:
        return (read_ragged if is_asked(file.options) else read_long)(file, *without_roi_names(table, layout))
    told = file.options.specimens_in or ("columns" if lettered else None)
    return across.oriented(file, layout, read_wide(file, table, layout), told)


FORMAT = Format(
    (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"), lambda _: True, read
)
