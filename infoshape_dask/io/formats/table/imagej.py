"""ImageJ's tables of results, in which each point's label is its image and its ROI, as in wing.jpg:0031-0120."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from infoshape_dask.io.formats.table.headings import plain
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.rows import Rows, Table

# ImageJ names a ROI by its position, after its slice in a stack. The slice's own label may follow.
_BY_POSITION = r":(\d{4,}-)?\d{4,}-\d{4,}(?:-\d{1,3})?(:|$)"
_BY_NAME = r":([^:/\\]+)$"


def without_roi_names(table: Table, layout: Layout) -> tuple[Table, Layout]:
    """A long table whose labels name the image alone, if they told each point apart; else the same."""
    label = next((index for index, name in enumerate(layout.names) if plain(name) == "label"), None)
    if label is None or layout.specimen not in (None, label):
        return table, layout
    cells = layout.cells(label)
    if 2 * len({cell for cell in cells if re.search(_BY_NAME, cell)}) <= len(cells):
        return table, layout
    named = layout.landmark in (None, label) and not any(re.search(_BY_POSITION, cell) for cell in cells)
    names = {cell.rpartition(":")[2] for cell in cells}
    images = {cell.rpartition(":")[0] for cell in cells}
    # Names are those of landmarks only if the images share them.
    named = named and (len(images) == 1 or len(names) < len(cells))
    width = len(layout.names)
    landmark = width if named else None if layout.landmark == label else layout.landmark
    split = Table(table.head, lambda body: (partial(_split, load, label) for load in table.loaders(body)))
    return split, replace(layout, specimen=label, landmark=landmark)


def _split(load: Callable[[], Rows], label: int) -> Rows:
    """The rows with the image in place of the label, and the ROI's name as a last column."""
    rows = load()
    cells = pc.utf8_trim_whitespace(rows.columns[label].cast(pa.string()))
    placed = pc.replace_substring_regex(cells, _BY_POSITION, r":\1\2")
    images = pc.if_else(
        pc.equal(placed, cells),
        pc.replace_substring_regex(cells, _BY_NAME, ""),
        pc.replace_substring(pc.utf8_rtrim(pc.replace_substring(placed, "-:", ":"), ":-"), "::", ":"),
    )
    columns = [*rows.columns, pc.replace_substring_regex(cells, "^.*:", "")]
    columns[label] = images
    return Rows(columns, rows.lines)
