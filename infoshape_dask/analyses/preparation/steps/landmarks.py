"""Options that list landmarks, by name or by number from 1, in place or in a table."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError

Rows = tuple[tuple[int | str, ...], ...]
# As a function takes them: a table's path, or rows of names or numbers.
Landmarks = str | os.PathLike[str] | Iterable[Iterable[int | str]]


def _plain(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        if isinstance(value, os.PathLike):
            return handler(os.fspath(value))
        if isinstance(value, str | None):
            return handler(value)
        rows = value.to_numpy() if hasattr(value, "to_numpy") else value
        return handler([np.asarray(row, object).tolist() for row in rows])
    except (TypeError, ValueError):
        raise ValueError(
            f"give rows of landmarks, such as [[1, 2], [3, 4]], or a table's path, not {value!r:.80}"
        ) from None


# Takes arrays, ranges and path objects too, and gives one message where pydantic gives one for each type.
PLAIN = WrapValidator(_plain)


def indices(cohort: xr.Dataset, given: Rows | str, option: str, headings: tuple[str, ...]) -> list[list[int]]:
    """The rows of an `option` as indices from 0. A table has these `headings`, or else is read in order."""
    from infoshape_dask.cohorts.selection import landmark_index

    rows = _table(given, option, headings) if isinstance(given, str) else given
    if not rows:
        raise InfoshapeError(f"{option} lists no landmarks")
    names = schema.landmark_names(cohort)
    return [[landmark_index(names, str(landmark), option) for landmark in row] for row in rows]


def name(cohort: xr.Dataset, index: int) -> str:
    return str(cohort["landmark"].values[index])


def _table(path: str, option: str, headings: tuple[str, ...]) -> Rows:
    from infoshape_dask.io.tables import read_table

    table = {heading.lower(): column for heading, column in read_table(path).items()}
    width = len(headings)
    columns = [table[heading] for heading in (headings if table.keys() >= set(headings) else table)]
    if len(columns) == width + 1 and np.array_equal(columns[0], np.arange(len(columns[0])) + 1):
        del columns[0]  # R's row names
    if len(columns) != width:
        raise InfoshapeError(f"{option}: {path} has {len(columns)} columns, and needs {width}")
    return tuple(zip(*(column.tolist() for column in columns), strict=True))
