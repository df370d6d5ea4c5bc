"""Long and wide tables, in delimited text, Excel or Parquet."""

from infoshape_dask.io.formats.base import Format, Specimens
from infoshape_dask.io.formats.table.finding import find_layout
from infoshape_dask.io.formats.table.long import read_long
from infoshape_dask.io.formats.table.wide import read_wide
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.tables import open_table


def read(file: InputFile) -> Specimens:
    """The specimens of a table of either layout."""
    table = open_table(file)
    layout = find_layout(table, file.origin)
    return (read_long if layout.long else read_wide)(file, table, layout)


FORMAT = Format(
    (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"), lambda _: True, read
)
