"""Groups as users give them, and how well two divisions of a cohort agree."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns, grouped
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import recoded
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.partitions import adjusted_rand_index
from infoshape_dask.geometry.tallies import Labels

MAX_TABULATED = 2000  # groups along one side of a table


class Grouping(NamedTuple):
    """Each specimen's group, from 0 and with none empty, or -1; and the groups' names."""

    codes: Column
    names: NDArray[Any]
    sizes: NDArray[np.intp]


def grouping(cohort: xr.Dataset, labels: Any, option: str, most: int = schema.MAX_SPECIMENS) -> Grouping:
    """As `lazy_grouping`, in memory."""
    with columns.held(True):
        return lazy_grouping(cohort, labels, option, most)


def lazy_grouping(cohort: xr.Dataset, labels: Any, option: str, most: int) -> Grouping:
    """The groups of an aligned cohort's complete specimens, from a column's name, an array or a clustering."""
    if isinstance(labels, str):
        labels = schema.variable(cohort, labels)
    if isinstance(labels, xr.Dataset) and schema.LABEL.name in labels:
        labels = labels[schema.LABEL.name]
    schema.require_each(cohort, labels, option, "a column's name, a clustering, or one label")
    complete = Subset(~columns.named(cohort, schema.INCOMPLETE.name))
    codes, names = recoded(schema.codes, complete.of(columns.given(labels)))
    if not 0 < len(names) <= most:
        limit = f"; the limit is {most:,}" if len(names) else ""
        raise InfoshapeError(
            f"{option} has {len(names):,} different values among the complete specimens{limit}"
        )
    return Grouping(complete.spread(codes), _storable(names), grouped.sizes(codes, len(names)))


def _storable(names: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers (with True as 1), real numbers, or text."""
    kind = pd.Series(names).infer_objects().dtype.kind
    if kind in "biuf":
        return names.astype(float if kind == "f" else np.int64)
    return np.array([str(name) for name in names], object)


class Agreement(NamedTuple):
    """Of clusters with known classes, over the specimens that have both."""

    confusion: NDArray[np.intp]  # (clusters, classes)
    matched: NDArray[np.intp]  # the class that each cluster stands for; -1 where they have run out
    adjusted_rand_index: float
    misclassified: int


def cross_table(first: Labels, second: Labels, shape: tuple[int, int]) -> NDArray[np.intp]:
    """How many specimens have each pair of labels."""
    both = (first >= 0) & (second >= 0)
    cells = np.ravel_multi_index((first[both], second[both]), shape)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def agreement(labels: Labels, clusters: int, known: Grouping) -> Agreement:
    """Clusters are matched to classes one to one, so that as few specimens as possible are misclassified."""
    from scipy.optimize import linear_sum_assignment

    confusion = cross_table(labels, known.codes, (clusters, len(known.names)))
    if not confusion.any():
        raise InfoshapeError("no specimen has both a cluster and a known label")
    rows, columns = linear_sum_assignment(confusion, maximize=True)
    matched = np.full(clusters, schema.LEFT_OUT)
    matched[rows] = columns
    wrong = int(confusion.sum() - confusion[rows, columns].sum())
    return Agreement(confusion, matched, adjusted_rand_index(labels, known.codes), wrong)


def by_name(names: NDArray[Any], codes: Column) -> Column:
    """The groups' names for `codes`. A specimen that was left out has a blank, NaN or -1."""
    blank = {"i": schema.LEFT_OUT, "f": np.nan}.get(names.dtype.kind, "")
    return grouped.by_label(np.append(names, np.array(blank, names.dtype)), codes)
