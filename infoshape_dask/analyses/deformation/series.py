"""Shapes in time: their variables, the option that lists times, and the metrics that have paths."""

from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, Field

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.metrics import METRICS, metric_class, metrics_where

_SERIES = ("time", "landmark", "axis")
COORDINATES = schema.Variable(schema.COORDINATES.name, _SERIES, "the shape at each time")
SIGMA = schema.Variable("sigma", _SERIES, "each coordinate's standard deviation at each time")

DEFAULT_TIMES = 21
_MOST_VALUES = 50_000_000

# A number or any array of numbers.
Times = Annotated[
    tuple[float, ...], BeforeValidator(lambda value: np.atleast_1d(value).tolist()), Field(min_length=1)
]


def require_paths(metric: Any, *found_by: str) -> Any:
    """`metric`, for a validator to return, if its geodesics are `found_by` one of these means."""
    if not isinstance(metric, str) or metric not in METRICS or metric_class(metric).paths not in found_by:
        usable = (metrics_where(lambda kind, means=means: kind.paths == means) for means in found_by)  # type: ignore[misc]
        raise ValueError(f"{metric!r} gives no such path: use {' or '.join(usable)}")
    return metric


def require_room(shapes: int, values: int) -> None:
    """Refuse a result of so many shapes, of so many coordinates each, if it is too large to hold."""
    if shapes * values > _MOST_VALUES:
        raise InfoshapeError(
            f"{shapes:,} shapes of {values:,} coordinates are past the limit of {_MOST_VALUES:,} values: "
            "use fewer times or groups"
        )


def series_csv(result: xr.Dataset) -> bytes:
    """A long table: a row for each landmark at each time, with its coordinates and their σ."""
    columns = {
        f"{prefix}{axis}": result[variable.name].isel(axis=index, drop=True, missing_dims="ignore")
        for prefix, variable in (("", COORDINATES), ("sigma_", SIGMA))
        for index, axis in enumerate(result["axis"].values)
    }
    return table_csv(xr.Dataset(columns), result[COORDINATES.name].dims[:-1])


def table_csv(table: xr.Dataset, dims: Any) -> bytes:
    """A row for each combination of `dims`."""
    from infoshape_dask.io.spreadsheet import csv_bytes

    rows = table.to_dataframe(dims).reset_index()
    return csv_bytes({str(name): rows[name].to_numpy() for name in rows if name in table.variables})
