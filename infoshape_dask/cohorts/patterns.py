"""Columns taken from the specimens' ids."""

import re

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError


def with_id_columns(cohort: xr.Dataset, pattern: str, unnamed: str | None = None) -> xr.Dataset:
    """`cohort` with a text column for each named group of `pattern`, which is searched for in the ids as read.

    Given a name for it, a pattern with no named group makes one column: its first group, or all that it matches.
    """
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InfoshapeError(f"the pattern {pattern!r} is not a regular expression: {error}") from None
    groups = dict(expression.groupindex) or ({unnamed: min(expression.groups, 1)} if unnamed else {})
    if not groups:
        raise InfoshapeError(
            f"the pattern {pattern!r} names no column: write (?P<individual>...) around a part"
        )
    ids = schema.column(cohort, schema.ORIGINAL_ID.name if schema.ORIGINAL_ID.name in cohort else "specimen")
    columns = {name: np.empty(len(ids), object) for name in groups}
    for row, text in enumerate(ids):
        if not (match := expression.search(str(text))):
            raise InfoshapeError(f"specimen {text}: the id does not match the pattern {pattern!r}")
        for name, group in groups.items():
            columns[name][row] = match[group] or ""
    for name, values in columns.items():
        if name in schema.user_columns(cohort):
            cohort = cohort.rename_vars({name: schema.input_name(name, cohort.variables)})
        cohort = cohort.assign({schema.input_name(name): ("specimen", values)})
    return cohort
