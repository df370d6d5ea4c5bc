"""Telling the user about distances that their metric does not vouch for."""

from typing import Any

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.geometry.metrics.base import Metric


def with_flagged(result: xr.Dataset, metric: Metric[Any], count: int) -> xr.Dataset:
    """`result` with the number of flagged pairs as an attribute, such as `unconverged_pairs`, and a note if any."""
    if metric.flag is None:
        return result
    result = result.assign_attrs({f"{metric.flag}_pairs": count})
    note = f"{schema.counted(count, f'{metric.flag} distance')} went into the {result.attrs['kind']} result."
    return schema.noted(result, note) if count else result
