"""The silhouette (Rousseeuw 1987): how much nearer a specimen is to its own group than to the next."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, OneGroupError, Size
from infoshape_dask.analyses.clustering.labels import Grouping, grouping
from infoshape_dask.analyses.distances.flags import with_flagged
from infoshape_dask.analyses.distances.measure import MetricOptions
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.engine.sweep import Accumulator, Partial, accumulate
from infoshape_dask.engine.tiles import Tile, strips
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel, read_only
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.geometry.transposition import row_major
from infoshape_dask.options import takes

SILHOUETTE = schema.Variable("silhouette", ("specimen",), "from -1 to 1; NaN for a specimen without a group")
GROUP_MEAN = schema.Variable("group_mean", ("group",), "the mean silhouette of the group's members")

_MOST_GROUPS = 128  # in one sweep, so that the sums stay small however many groups there are


@dataclass(frozen=True)
class _GroupSums(Accumulator):
    """Each row's summed distance to each group. The columns' state is their group."""

    groups: int

    def empty(self, rows: int) -> Partial:
        return (np.zeros((rows, self.groups), order="F"),)

    def add(self, partial: Partial, tile: Tile) -> None:
        _add_rows(read_only(row_major(tile.distances.T)), read_only(tile.columns.state), partial[0].T)

    def merge(self, first: Partial, second: Partial) -> Partial:
        return (first[0] + second[0],)


@kernel
def _add_rows(values: Array, groups: Labels, sums: Array) -> None:
    for row in range(len(values)):
        if groups[row] >= 0:
            total = sums[groups[row]]
            for column in range(len(total)):
                total[column] += values[row, column]


class Silhouette(MetricOptions):
    """Each specimen's silhouette, from all its distances."""

    labels: str
    """The groups: a column, or the name of an earlier clustering of the job."""

    def score(self, cohort: xr.Dataset, labels: Any) -> xr.Dataset:
        """The silhouettes under `labels`: a column's name, an array or a clustering."""
        cohort = aligned(cohort)
        groups, metric = grouping(cohort, labels, "labels"), self.measure(cohort)
        if len(groups.names) < 2:
            raise OneGroupError("a silhouette needs at least 2 groups, and labels has 1")
        inside, outside, flagged = _mean_distances(cohort, groups, metric)
        placed, sizes = groups.codes >= 0, groups.sizes
        # By convention, 0 for the only member of a group, and among copies.
        scored = placed & (sizes[groups.codes] > 1) & (np.maximum(inside, outside) > 0)
        scores = np.where(placed, 0.0, np.nan)
        np.divide(outside - inside, np.maximum(inside, outside), out=scores, where=scored)
        means = np.bincount(groups.codes[placed], scores[placed]) / sizes
        options = self.model_dump(mode="json")
        result = schema.dataset("silhouette", SILHOUETTE(scores) | GROUP_MEAN(means), cohort, options=options)
        return with_flagged(result.assign_coords(group=groups.names), metric, flagged)

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.score(cohort, self.labels)

    def cost(self, size: Size) -> Cost:
        return Cost(
            seconds=size.specimens**2 * (self.pair_seconds(size) / 2 + 3e-10),
            disk=8 * size.specimens,
            worker_memory=96 << 20,
            driver_memory=size.specimens * 16 * _MOST_GROUPS,
            instead="select fewer specimens",
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        scores = result[SILHOUETTE.name].values
        return [
            f"The mean silhouette of {self.labels} ({self.metric}) is {np.nanmean(scores):.2f}, with "
            f"{schema.counted(int((scores < 0).sum()), 'specimen')} nearer to another group."
        ]

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return {"": result[SILHOUETTE.name]}


def _mean_distances(cohort: xr.Dataset, groups: Grouping, metric: Metric[Any]) -> tuple[Array, Array, int]:
    """Each specimen's mean distance to the rest of its group and to the nearest other; and the flagged pairs."""
    codes, flagged = groups.codes, 0
    inside, outside = np.zeros(len(codes)), np.full(len(codes), np.inf)
    rows, several = strips(cohort, metric, state=codes), len(groups.names) > _MOST_GROUPS
    for first in range(0, len(groups.names), _MOST_GROUPS):
        sizes = groups.sizes[first : first + _MOST_GROUPS]
        members = np.flatnonzero((codes >= first) & (codes < first + len(sizes)))
        own = codes[members] - first
        columns = strips(cohort.isel(specimen=members), metric, state=own) if several else None
        stage = f"silhouette (groups from {first})" if several else "silhouette"
        (sums,), count = accumulate(rows, columns, metric, _GroupSums(len(sizes)), stage)
        inside[members] = sums[members, own] / np.maximum(sizes[own] - 1, 1)
        sums[members, own] = np.inf
        outside, flagged = np.minimum(outside, (sums / sizes).min(axis=1)), flagged + count
    return inside, outside, -(-flagged // 2) if several else flagged  # several sweeps meet each pair twice


@takes(Silhouette)
def silhouette(
    cohort: xr.Dataset,
    labels: Any,
    *,
    metric: str = "fisher-rao",
    covariance: Form = "diagonal",
    sigma: float | None = None,
    quantile: float = 0.5,
    alpha: float = 0.0,
) -> xr.DataArray:
    """Score how well each specimen fits its group.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    labels
        A column's name, an array or a clustering.
    metric, covariance, sigma, quantile, alpha
        The distance between shapes, as for `distances`.

    Returns
    -------
    Each specimen's exact silhouette. Those with missing landmarks, or with a blank label or -1, have NaN and
    count for no other.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> float(isd.silhouette(cohort, "group").mean()) > 0.3
    True
    """
    analysis = Silhouette.given(locals(), labels=labels if isinstance(labels, str) else "labels")
    result = analysis.score(cohort, labels)
    return result[SILHOUETTE.name].assign_attrs(result.attrs)
