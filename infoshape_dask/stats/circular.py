"""Labels that were found in the shapes. The shapes differ between such groups by construction, so no test is valid."""

from typing import Any

import xarray as xr

from infoshape_dask import schema

_MARK = "found_in_shapes"


def marked(variables: dict[str, xr.Variable]) -> dict[str, xr.Variable]:
    """`variables` with a mark that they keep as columns and in stores. A clustering's `label` needs none."""
    for variable in variables.values():
        variable.attrs[_MARK] = 1
    return variables


def found_in_shapes(cohort: xr.Dataset, labels: Any) -> bool:
    """Whether `labels` (a column's name, an array or a result) came from a clustering or from a model."""
    if isinstance(labels, str):
        labels = cohort.variables.get(labels)
    elif isinstance(labels, xr.Dataset):
        labels = labels.variables.get(schema.LABEL.name)
    attrs = getattr(labels, "attrs", {})
    return _MARK in attrs or attrs.get("long_name") == schema.LABEL.meaning
