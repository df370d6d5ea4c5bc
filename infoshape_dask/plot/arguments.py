"""What the figures' functions make of their arguments."""

from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.base import clustering_of, labellers
from infoshape_dask.analyses.clustering.numbering import numbers
from infoshape_dask.analyses.preparation.steps.landmarks import Landmarks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.report.appearance import Appearance
from infoshape_dask.report.drawing.marks import Array
from infoshape_dask.report.figures.clusters import groups_of
from infoshape_dask.report.figures.sample import Groups, taken
from infoshape_dask.report.wording import listed

Group = int | float | str  # a cluster's number, or a known group's name


def result_of(value: Any, *kinds: str, having: str | None = None, when: str = "") -> xr.Dataset:
    """`value`, if one of these analyses made it."""
    if (
        not isinstance(value, xr.Dataset)
        or value.attrs.get("kind") not in kinds
        or (having and having not in value)
    ):
        raise InfoshapeError(f"this figure needs a result of {' or '.join(kinds)}{when}")
    return value


def grouped(labels: Any, rows: Array, count: int) -> Groups:
    """The groups of some `rows` of `count` specimens, from a model, from their values, or from None."""
    if labels is None:
        return Groups.one(len(rows))
    if isinstance(labels, xr.Dataset):
        values = taken(result_of(labels, *labellers(), "predict")[schema.LABEL.name], rows, count)
        return groups_of(labels, rows) if clustering_of(labels) else Groups.of(values)
    return Groups.of(taken(labels, rows, count))


def row_of(model: xr.Dataset, group: Group) -> int:
    """Where a model keeps a group."""
    names = numbers(result_of(model, *labellers())).tolist()
    if group not in names:
        raise InfoshapeError(f"the groups are numbered or named {listed(names)}")
    return int(names.index(group))


def styled(source: xr.Dataset, links: Landmarks | None, turn: ArrayLike, flip: bool) -> xr.Dataset:
    return Appearance.parse({"links": links, "turn": turn, "flip": flip}).applied(source)
