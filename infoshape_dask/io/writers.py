"""Blocks of specimens as the text that other programs read. Numbers keep every digit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.io.numerals import as_text
from infoshape_dask.io.spreadsheet import cells, csv_bytes, header_row, joined

Columns = Mapping[str, NDArray[Any]]  # the ids first


def tps(
    coordinates: NDArray[Any], ids: NDArray[Any], scales: NDArray[Any] | None, curves: Sequence[int] = ()
) -> bytes:
    """TPS records, whose last landmarks make `curves` of these lengths.

    A missing value is NA, since -1 would be a real position among aligned coordinates.
    """
    _, landmarks, dim = coordinates.shape
    lengths = [landmarks - sum(curves), *curves]
    openings = [f"LM{'3' if dim == 3 else ''}={lengths[0]}\n", *(f"\nPOINTS={length}\n" for length in curves)]
    pieces: list[Any] = []
    for number, points in enumerate(np.split(coordinates, np.cumsum(lengths)[:-1], axis=1)):
        lines = _runs(as_text(points.ravel()).fill_null("NA"), dim, " ")
        pieces += [
            f"\nCURVES={len(curves)}" * (number == 1),
            openings[number],
            _runs(lines, lengths[number], "\n"),
        ]
    pieces += ["\nID=", pc.replace_substring_regex(as_text(ids), r"[\r\n]+", " ")]
    return joined(pieces + ([] if scales is None else ["\nSCALE=", as_text(scales)]), "")


def long_rows(
    coordinates: NDArray[Any], columns: Columns, landmarks: Sequence[str], delimiter: str, header: bool
) -> bytes:
    """A row for each landmark of each specimen."""
    count, _, dim = coordinates.shape
    (first, ids), *others = columns.items()
    table = {first: np.repeat(ids, len(landmarks)), "landmark": np.tile(np.array(landmarks, object), count)}
    table |= dict(zip(schema.AXES, coordinates.reshape(-1, dim).T, strict=False))
    for name, values in others:
        table[f"{name}_input" if name.lower() in schema.AXES else name] = np.repeat(values, len(landmarks))
    return csv_bytes(table, header, delimiter)


def coordinate_headings(landmarks: Sequence[str], dim: int) -> list[str]:
    """x1, y1 and so on, or nasion_x, nasion_y."""
    pattern = "{axis}{name}" if all(name.isdecimal() for name in landmarks) else "{name}_{axis}"
    return [pattern.format(name=name, axis=axis) for name in landmarks for axis in schema.AXES[:dim]]


def wide_rows(
    values: NDArray[Any], columns: Columns, headings: Sequence[str], delimiter: str, header: bool
) -> bytes:
    """A row for each specimen: its id, its `values` under `headings`, then its other columns."""
    ids, *others = (cells(column, delimiter) for column in columns.values())
    rows = joined([ids, _runs(cells(values.ravel()), len(headings), delimiter), *others], delimiter)
    first, *names = columns
    return header_row([first, *headings, *names], delimiter) + rows if header else rows


def _runs(text: pa.Array, length: int, separator: str) -> pa.Array:
    """Each run of `length` cells as one."""
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, len(text) + 1, length), text), separator)
