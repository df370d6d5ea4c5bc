"""Tables with a row for each specimen."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.rows import Rows, Table
from infoshape_dask.io.spreadsheet import unguarded


def read_wide(file: InputFile, table: Table, layout: Layout) -> Specimens:
    """Every row as a specimen."""
    others = layout.others
    kept = [*others.values(), *([] if layout.specimen is None else [layout.specimen])]
    calls = (
        partial(_parse, load, layout.coordinates, layout.dim, kept, file.origin)
        for load in table.loaders(layout.body)
    )
    parts = [(file.scratch.keep(values), cells, lines) for values, cells, lines in file.run(calls)]
    columns = [pa.concat_arrays(pieces) for pieces in zip(*(cells for _, cells, _ in parts), strict=True)]
    return Specimens(
        file.scratch.stack([values for values, _, _ in parts]),
        ids=None if layout.specimen is None else columns[-1],
        columns=dict(zip(others, columns, strict=False)),
        landmarks=layout.landmarks,
        lines=np.concatenate([lines for _, _, lines in parts]) if others else None,
    )


def _parse(
    load: Callable[[], Rows], coordinates: tuple[int, ...], dim: int, kept: list[int], origin: Origin
) -> tuple[NDArray[Any], list[pa.Array], NDArray[np.int64]]:
    rows = load()
    values = rows.coordinates(coordinates, origin).reshape(-1, len(coordinates) // dim, dim)
    return values, [unguarded(rows.columns[index]) for index in kept], rows.lines
