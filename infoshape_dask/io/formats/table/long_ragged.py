"""Long tables of outlines or point sets, whose specimens have any numbers of rows."""

from dataclasses import replace

import numpy as np

from infoshape_dask.io.formats import ragged
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.formats.table.long_pieces import LongRows
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.rows import Table
from infoshape_dask.io.scratch import Array


def read_ragged(file: InputFile, table: Table, layout: Layout) -> Specimens:
    """The specimens, whose points follow their numbers if a column numbers them, and otherwise their rows."""
    rows = LongRows(file, table, layout)
    points = _in_order(file, rows, numbered=layout.landmark is not None and not file.options.point_sets)
    found = ragged.as_asked(file.origin, file.scratch, points, rows.counts(), rows.name)
    ids = None if layout.specimen is None else rows.ids
    return replace(found, ids=ids, columns=rows.columns, notes=found.notes + rows.notes())


def _in_order(file: InputFile, rows: LongRows, numbered: bool) -> Array:
    """All the points, specimen by specimen. Only a shuffled table has to be held in memory."""
    width, last, points = len(rows.landmarks), np.array([-1]), file.scratch.stack(rows.values)
    for specimens, marks, _ in rows:
        last = np.concatenate([last[-1:], specimens.astype(np.int64) * width + marks * numbered])
        if (np.diff(last) < numbered).any():
            break
    else:
        return points
    keys = np.concatenate(
        [specimens.astype(np.int64) * width + marks * numbered for specimens, marks, _ in rows]
    )
    order = np.argsort(keys, kind="stable")
    if numbered and len(twice := keys[order][1:][np.diff(keys[order]) == 0]):
        specimen, mark = divmod(int(twice[0]), width)
        raise file.fault(
            f"{rows.name(specimen)} has point {rows.landmarks[mark]} twice; if another column tells the outlines "
            "apart, set `id_column`"
        )
    return points[:][order]
