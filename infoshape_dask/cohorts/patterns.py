"""Columns taken from the specimens' ids."""

import time
from collections.abc import Iterable
from operator import itemgetter

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.engine import columns
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.errors import InfoshapeError

_SECONDS, _SECONDS_PER_ID = 2, 1e-4


def id_parts(ids: Iterable[object], pattern: str, unnamed: str | None = None) -> dict[str, list[str]]:
    """What each named group of `pattern` matches in each id.

    Given a name for it, a pattern with no named group makes one column: its first group, or all that it matches.
    """
    import regex  # unlike re, it can give up

    try:
        expression = regex.compile(pattern)
    except regex.error as error:
        raise InfoshapeError(f"the pattern {pattern!r} is not a regular expression: {error}") from None
    groups = dict(expression.groupindex) or ({unnamed: min(expression.groups, 1)} if unnamed else {})
    if not groups:
        raise InfoshapeError(
            f"the pattern {pattern!r} names no column: write (?P<individual>...) around a part"
        )
    found: dict[str, list[str]] = {name: [] for name in groups}
    start = time.process_time()
    for count, text in enumerate(ids):
        left = _SECONDS + count * _SECONDS_PER_ID - (time.process_time() - start)
        try:
            match = expression.search(str(text), timeout=max(left, 0))
        except TimeoutError:
            raise InfoshapeError(
                f"specimen {text}: the pattern {pattern!r} takes too long; simplify it"
            ) from None
        if not match:
            raise InfoshapeError(f"specimen {text}: the id does not match the pattern {pattern!r}")
        for name, group in groups.items():
            found[name].append(match[group] or "")
    return found


def with_id_columns(cohort: xr.Dataset, pattern: str, unnamed: str | None = None) -> xr.Dataset:
    """`cohort` with a text column for each of the `id_parts` of its ids as they were read."""
    ids = columns.named(cohort, schema.ORIGINAL_ID.name if schema.ORIGINAL_ID.name in cohort else "specimen")
    if columns.is_lazy(ids):
        parts = Blocks.of(ids, columns.ROWS).map(id_parts, pattern, unnamed)
        found: dict[str, columns.Column] = {
            name: parts.map(itemgetter(name)).map(np.array, object).to_dask(columns.ROWS, ids.shape, object)
            for name in id_parts([], pattern, unnamed)
        }
    else:
        found = {name: np.array(values, object) for name, values in id_parts(ids, pattern, unnamed).items()}
    for name, values in found.items():
        if name in schema.user_columns(cohort):
            cohort = cohort.rename_vars({name: schema.input_name(name, cohort.variables)})
        cohort = cohort.assign({schema.input_name(name): ("specimen", values)})
    return cohort
