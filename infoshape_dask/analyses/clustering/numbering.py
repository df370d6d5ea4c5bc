"""Giving clusters the numbers that they had in an earlier result.

A renumbered result has those numbers in `label` and in the coordinate `cluster`. Its rows stay largest first. It
also keeps the centres of groups that have vanished, so that a chain of results needs only its last link.
"""

from collections.abc import Iterator
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.labels import cross_table
from infoshape_dask.engine import columns, grouped, summaries, taking
from infoshape_dask.engine.joins import looked_up
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.io.folder import RESULT
from infoshape_dask.io.latest import followed
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.store import is_whole, load

PREVIOUS = schema.Variable("previous_label", ("specimen",), "the cluster in the earlier result; -1 if none")
RETIRED = schema.Variable(
    "retired_centre", ("retired", "landmark", "axis"), "the centres of vanished clusters"
)

_NEXT, _CHANGES = "next_number", "changes"  # attributes
_MOST_RETIRED = 1000
_MOST_LISTED = 12

Numbers = NDArray[np.integer[Any]]


def numbers(result: xr.Dataset) -> NDArray[Any]:
    """The number of the cluster in each row of a clustering."""
    return np.asarray(result["cluster"].values)  # without a coordinate, xarray counts from 0


def by_position(result: xr.Dataset) -> xr.Dataset:
    """A clustering whose labels are rows of its centres, as they are before they are renumbered or named."""
    if "cluster" not in result.coords:
        return result
    return result.drop_vars("cluster").assign(schema.LABEL(_rows(result)))


def changes(result: xr.Dataset) -> list[str]:
    """How a renumbered clustering differs from the earlier one, in sentences."""
    return list(result.attrs.get(_CHANGES, []))


def is_numbered(result: xr.Dataset) -> bool:
    """Whether a result has groups that bear numbers, not the user's names."""
    needed = (schema.LABEL.name, schema.CENTRE.name)
    return all(name in result for name in needed) and (
        "cluster" not in result.coords or _NEXT in result.attrs
    )


def remembered(result: xr.Dataset) -> xr.Dataset:
    """All that `numbered_like` reads of an earlier result."""
    kept = (schema.LABEL, schema.CENTRE, schema.MEAN_SHAPE, RETIRED)
    return result[[item.name for item in kept if item.name in result]]


def numbered_like(result: xr.Dataset, like: xr.Dataset | Place | None) -> xr.Dataset:
    """A clustering with the numbers of the earlier one, `like`. A new group gets a number that was never used."""
    if like is None or not is_numbered(result):
        return result
    earlier = (
        like if isinstance(like, xr.Dataset) else _opened(followed(Location(like)), result.attrs["kind"])
    )
    if not is_numbered(earlier):
        raise InfoshapeError("like must be the result of a clustering")
    live, rows = numbers(earlier), _rows(result)
    before = looked_up(result["specimen"].data, earlier["specimen"].data, _rows(earlier))
    retired, centres = _known_groups(earlier, result)
    known = np.concatenate([live, retired])
    shared = summaries.folded(
        partial(cross_table, shape=(len(known), result.sizes["cluster"])), add, before, rows
    )
    sizes = grouped.sizes(rows, result.sizes["cluster"])
    source = _matched(shared, sizes, _same_shape(centres, len(live), result[schema.CENTRE.name].values))

    unused = int(earlier.attrs.get(_NEXT, len(live)))
    given = np.where(source >= 0, known[source], unused - 1 + np.cumsum(source < 0)).astype(np.int32)
    labels, previous = (np.append(*pair).astype(np.int32) for pair in ((given, -1), (live, -1)))
    labels, previous = grouped.by_label(labels, rows), grouped.by_label(previous, before)
    renumbered = result.assign(schema.LABEL(labels) | PREVIOUS(previous)).assign_coords(cluster=given)
    gone = np.flatnonzero(~np.isin(known, given))[:_MOST_RETIRED]
    if len(gone) and centres is not None:
        renumbered = renumbered.assign(RETIRED(centres[gone])).assign_coords(retired=known[gone])
    lines = [*_group_changes(shared[: len(live)], sizes, live, retired, given), _moves(renumbered)]
    return renumbered.assign_attrs({_NEXT: unused + int((source < 0).sum()), _CHANGES: lines})


def _opened(place: Location, kind: str) -> xr.Dataset:
    """A stored result; of a job's output folder, its only clustering, or else its only one of this `kind`."""
    if not is_whole(place / RESULT):
        return load(place)
    groups = (place / RESULT / name for name in (place / RESULT).names())
    found = {str(group): each for group in groups if is_whole(group) and is_numbered(each := load(group))}
    alike = [each for each in found.values() if len(found) == 1 or each.attrs["kind"] == kind]
    if len(alike) != 1:
        advice = f"several clusterings; name one of: {', '.join(found)}" if found else "no clustering"
        raise InfoshapeError(f"like: {place} holds {advice}")
    return alike[0]


def _rows(result: xr.Dataset) -> columns.Column:
    return columns.derived(partial(_places, numbers(result)), np.int32, columns.of(result, schema.LABEL.name))


def _places(names: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.int32]:
    return np.asarray(pd.Index(names).get_indexer(pd.Index(labels)), np.int32)


def _known_groups(earlier: xr.Dataset, result: xr.Dataset) -> tuple[Numbers, Array | None]:
    """The retired numbers; and the earlier centres, then the retired ones, in the frame of `result`."""
    mean, target = (each[schema.MEAN_SHAPE.name].values for each in (earlier, result))
    if mean.shape != target.shape:
        return np.empty(0, np.int32), None
    parts = [earlier[item.name].values for item in (schema.CENTRE, RETIRED) if item.name in earlier]
    centres = np.concatenate(parts)
    if result.attrs.get("alignment"):
        left, _, right = np.linalg.svd(mean.T @ target)  # with reflection, since the commoner hand may change
        centres = centres @ (left @ right)
    return earlier["retired"].values if len(parts) > 1 else np.empty(0, np.int32), centres


def _same_shape(known: Array | None, live: int, found: Array) -> NDArray[np.bool_] | bool:
    """Which known and found centres are each other's nearest, and twice as near as any other earlier cluster."""
    from scipy.spatial.distance import cdist

    if known is None:
        return False
    known = known.reshape(len(known), -1)
    apart = np.nan_to_num(cdist(known, found.reshape(len(found), -1)), nan=np.inf)
    spacing = cdist(known, known[:live])
    np.fill_diagonal(spacing, np.inf)
    nearest = (apart == apart.min(axis=0)) & (apart == apart.min(axis=1, keepdims=True))
    return np.asarray(nearest & (2 * apart < np.nanmin(spacing, axis=1, keepdims=True)))


def _matched(shared: Numbers, sizes: Numbers, same_shape: NDArray[np.bool_] | bool) -> Numbers:
    """The known group that each cluster continues, or -1.

    Shape decides where it is plain, since a returning group has no members to go by, and ids may only count.
    Otherwise as many specimens as possible keep their number, among pairs that share half of either one.
    """
    from scipy.optimize import linear_sum_assignment

    substantial = 2 * shared >= np.minimum(shared.sum(axis=1, keepdims=True), sizes)
    merit = shared * substantial + same_shape * (shared.sum() + 1)
    groups, clusters = linear_sum_assignment(merit, maximize=True)
    source = np.full(len(sizes), -1)
    source[clusters] = np.where(merit[groups, clusters] > 0, groups, -1)
    return source


def _group_changes(
    shared: Numbers, sizes: Numbers, live: Numbers, retired: Numbers, given: Numbers
) -> list[str]:
    def sentences() -> Iterator[str]:
        for row in np.flatnonzero(~np.isin(given, live)):
            cluster = f"Cluster {given[row]} ({schema.counted(sizes[row], 'specimen')})"
            event = "has returned" if given[row] in retired else "has appeared"
            split = 2 * shared[:, row].max() > sizes[row]
            yield f"{cluster} {event}{f': it split from cluster {live[shared[:, row].argmax()]}' * int(split)}."
        for row in np.flatnonzero(~np.isin(live, given)):
            merged = 2 * shared[row].max() > shared[row].sum()
            event = f"merged into cluster {given[shared[row].argmax()]}" if merged else "vanished"
            yield f"Cluster {live[row]} has {event}."

    lines = list(sentences())
    more = [f"{len(lines) - _MOST_LISTED:,} more clusters have come or gone."] * (len(lines) > _MOST_LISTED)
    return lines[:_MOST_LISTED] + more or [
        "The clusters are those of the earlier result, under the same numbers."
    ]


def _moves(result: xr.Dataset) -> str:
    labels, previous = (result[item.name].data for item in (schema.LABEL, PREVIOUS))
    both = (labels >= 0) & (previous >= 0)
    shown, moved = taking.marked(both & (labels != previous), 5)
    among = f"Of the {schema.counted(summaries.count(both), 'specimen')} that both results label"
    if not moved:
        return f"{among}, none moved."
    moves = zip(
        *(taking.take(each, shown) for each in (result["specimen"].data, previous, labels)), strict=True
    )
    more = f" and {moved - len(shown):,} more" * (moved > len(shown))
    return f"{among}, {moved:,} moved: {', '.join(f'{name} ({old} to {new})' for name, old, new in moves)}{more}."
