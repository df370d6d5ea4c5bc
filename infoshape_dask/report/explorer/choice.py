"""Which specimens of a large cohort the explorer holds: some of every group and flag, and a random rest."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from infoshape_dask.engine import columns, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import sample_rows
from infoshape_dask.report.drawing.marks import Array

MOST_GROUPS = 500  # a column with more values is no grouping
_PER_GROUP = 3


def chosen_rows(
    count: int, most: int, groupings: Iterable[Any], flags: Iterable[Any], sample: Array
) -> Array:
    """At `most` so many ascending rows. Groups and flags may each take a third, and the rest is of the `sample`."""
    if count <= most:
        return np.arange(count)
    members = [rows for column in groupings for rows in _first_of_each(column)]
    flagged = [taking.marked(column, most)[0] for column in flags]
    needed = np.union1d(_in_turn(members, most // 3), _in_turn(flagged, most // 3))
    rest = np.setdiff1d(sample, needed)
    return np.union1d(needed, rest[sample_rows(np.ones(len(rest), bool), most - len(needed))])


def _in_turn(lists: list[Array], most: int) -> Array:
    """Up to `most` rows: the first of each list, then the second, so that a long list crowds out no short one."""
    rows = np.concatenate([np.empty(0, np.intp), *lists])
    ranks = np.concatenate([np.empty(0, np.intp), *(np.arange(len(each)) for each in lists)])
    return np.asarray(pd.unique(rows[np.argsort(ranks, kind="stable")])[:most])


def _first_of_each(column: Any) -> list[Array]:
    blocks = Blocks.of(column, columns.ROWS).zip(Blocks.ranges(len(column), columns.ROWS))
    found = blocks.map(_of_block).fold(_joined)
    groups = [rows.to_numpy() for rows in found.groupby(found, sort=False).groups.values()]
    return groups if len(groups) <= MOST_GROUPS else []


def _of_block(block: tuple[Any, ...]) -> "pd.Series[Any]":
    return _joined(pd.Series(block[0], pd.RangeIndex(block[1])))


def _joined(*parts: "pd.Series[Any]") -> "pd.Series[Any]":
    """The first few of each value, by row, until there are too many values."""
    values = pd.concat(parts)
    return pd.Series(values.groupby(values, sort=False).head(_PER_GROUP).head(_PER_GROUP * (MOST_GROUPS + 1)))
