"""Tables whose specimens stand in columns: one each, as Viewbox writes them, or one for each axis, as R does."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.formats.table import headings
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.numerals import is_numeral, is_words
from infoshape_dask.io.rows import Body, Rows, Table
from infoshape_dask.io.spreadsheet import unguarded

# The rows' labels: in the first column, after R's row numbers, or as a landmark and an axis.
_LABELS = ((0,), (1,), (0, 1))


def label_columns(table: Table) -> tuple[int, ...]:
    """The columns that label each row as one coordinate, such as `X nasion`; or none."""
    for columns in _LABELS:
        rows = [cells for _, cells in table.head if len(cells) > columns[-1] + 1]
        labels = [" ".join(cells[index] for index in columns) for cells in rows]
        if headings.are_coordinates(labels) and any(is_numeral(cells[columns[-1] + 1]) for cells in rows):
            return columns
    return ()


def read_columns(file: InputFile, table: Table, labels: tuple[int, ...]) -> Specimens:
    """A specimen for each column after the `labels`. Rows that are not coordinates are the user's columns."""
    first = table.first_full_row()
    start, width = table.head[first][0], len(table.names(first))
    # R's write.table gives the labels no heading, so the first row is one cell short.
    short = width > len(table.head[first][1])
    body = Body(table.line_after(first) if short or table.headed else start, width, needed=1)
    pieces = [load() for load in table.loaders(body)]
    cells = [pa.concat_arrays(column) for column in zip(*(piece.columns for piece in pieces), strict=True)]
    lines = np.concatenate([piece.lines for piece in pieces])
    parts = (unguarded(cells[index]).fill_null("").to_pylist() for index in labels)
    names = [" ".join(label).strip() for label in zip(*parts, strict=True)]
    landmarks = headings.landmark_columns(names, file.origin)
    rows = [row for own in landmarks.values() for row in own]
    taken = [
        index for index in range(labels[-1] + 1, width) if unguarded(cells[index]).null_count < len(lines)
    ]
    if not rows or not taken:
        raise file.fault("has its specimens in columns, but no rows of x and y below them")
    chosen = Rows([column.take(rows) for column in cells], lines[rows])
    values = chosen.coordinates(taken, file.origin).T.reshape(len(taken), len(landmarks), -1)
    others = {
        row: unguarded(pa.array([cells[index][row].as_py() for index in taken]))
        for row in sorted(set(range(len(names))) - set(rows))
    }
    ids = (
        [table.names(first)[index] or None for index in taken]
        if short or table.headed
        else others.pop(0, None)
    )
    return Specimens(
        np.ascontiguousarray(values),
        ids=ids,
        columns={names[row]: column for row, column in others.items() if names[row]},
        landmarks=list(landmarks),
    )


def with_lettered_axes(table: Table) -> Table | None:
    """The table of a p x k x n array whose axes R has numbered, X1.name and X2.name, with x and y for those."""
    (line, (first, *names)), *rest = table.head
    found = [match for name in names if (match := re.fullmatch(r"X?([123])\.(?![XYZxyz]$)(.+)", name))]
    in_turn = re.fullmatch("(12){3,}|(123){3,}", "".join(match[1] for match in found))
    if len(found) < len(names) or not in_turn or not any(map(is_words, names)):
        return None
    lettered = [f"{'xyz'[int(match[1]) - 1]} {match[2]}" for match in found]
    return replace(table, head=[(line, [first, *lettered]), *rest])


def oriented(file: InputFile, layout: Layout, found: Specimens, told: str | None) -> Specimens:
    """The specimens of a wide table, or of its columns if each row turns out to be a landmark, or is `told` to be."""
    is_landmark = headings.find(layout.names, headings.LANDMARK, layout.coordinates)
    if told == "rows" or (not told and not layout.landmarks):
        return found
    if told or (is_landmark == 0 and layout.specimen in (None, 0) and layout.is_distinct(0)):
        return _turned(file, found)
    # write.csv heads the columns of a p x k x n array X.name and Y.name, which could as well be landmarks.
    from_r = not layout.names[0] and all(re.match(r"[XYZxyz]\.", name) for name in layout.names[1:])
    if not from_r or not file.is_small or len(found.coordinates) < 3:
        return found
    shapes = found.coordinates[:]
    if _unlikeness(shapes.swapaxes(0, 1)) < _unlikeness(shapes):
        note = "each row is taken as a landmark, as R writes an array; if it is a specimen, set `specimens_in` to rows"
        return replace(_turned(file, found), notes=[note])
    return replace(
        found, notes=["each row is taken as a specimen; if it is a landmark, set `specimens_in` to columns"]
    )


def _turned(file: InputFile, found: Specimens) -> Specimens:
    file.require_room(8 * int(np.prod(found.coordinates.shape)))
    names = [] if found.ids is None else pa.array(found.ids).to_pylist()
    are_names = all(names) and len(set(names)) == len(names) and any(map(is_words, names))
    coordinates = np.ascontiguousarray(found.coordinates[:].swapaxes(0, 1))
    return Specimens(coordinates, ids=found.landmarks, landmarks=names if are_names else None)


def _unlikeness(shapes: NDArray[np.float64]) -> float:
    """How much the points' distances from their centroid vary among shapes of unit size."""
    with np.errstate(all="ignore"):
        whole = np.isfinite(shapes).all(axis=2)
        centred = shapes - np.nansum(shapes, axis=1, keepdims=True) / whole.sum(axis=1)[:, None, None]
        radii = np.ma.masked_invalid(np.linalg.norm(centred, axis=2))
        return float((radii / radii.mean(axis=1, keepdims=True)).std(axis=0, ddof=1).mean() or 0)
