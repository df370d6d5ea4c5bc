"""The gaps that every clustering stores, and what they say of it."""

from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.separation import CLEAR, FEWEST, Evidence, Gaps, Valley
from infoshape_dask.analyses.clustering.student_mixture.consensus import learnt_space
from infoshape_dask.analyses.clustering.student_mixture.sampling import POOL, SAMPLE, Pool, sampled
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.engine import columns, grouped, taking
from infoshape_dask.engine.blocks import run
from infoshape_dask.engine.scheduling import working_on
from infoshape_dask.engine.shape_blocks import sample_rows
from infoshape_dask.geometry.partitions import Labels, group_sizes
from infoshape_dask.stats.replicates import AUTO

_EACH = ("cluster",)
GAP = schema.Variable("gap", _EACH, "standard errors by which specimens thin out towards the next cluster")
NEIGHBOUR = schema.Variable("gap_neighbour", _EACH, "the row of that cluster; -1 if there is none")
COUNTS = schema.Variable(
    "gap_counts", ("cluster", "gap_side", "gap_bin"), "individuals of the two along the axis that parts them"
)
GROUP = schema.Variable("distinct_group", _EACH, "the same for clusters that no clear gap parts")
STORED = (GAP, NEIGHBOUR, COUNTS, GROUP)
REPLICATES = "replicates"  # the attribute that says how they were found

_LEAST_SAMPLE, _OF_THE_SMALLEST = 2000, 30  # specimens in all, and of the smallest cluster
_MOST_MEASURED = 1000  # clusters
_NUMERALS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def variables(gaps: Gaps) -> dict[str, xr.Variable]:
    """`gaps` as a result has them."""
    return GAP(gaps.gap) | NEIGHBOUR(gaps.neighbour) | COUNTS(gaps.counts) | GROUP(gaps.group)


def measured(
    result: xr.Dataset, cohort: xr.Dataset, individuals: str | None, space: Space | None
) -> tuple[dict[str, xr.Variable], str]:
    """The gaps of a clustering that is labelled by position, and how replicates were found."""
    pool, labels = _drawn(result, cohort, individuals, space)
    with working_on(pool.shapes.nbytes):
        (found,) = run([partial(_measured, pool, labels, result.sizes["cluster"], space)])
    return variables(found), pool.how


def _drawn(
    result: xr.Dataset, cohort: xr.Dataset, individuals: str | None, space: Space | None
) -> tuple[Pool, Labels]:
    """Enough specimens to see the smallest cluster, and their labels. Outliers count only in a cluster of them."""
    labels, clusters = result[schema.LABEL.name].data, min(result.sizes["cluster"], _MOST_MEASURED)
    sizes = grouped.sizes(labels, clusters)
    wanted = np.clip(_OF_THE_SMALLEST * sizes.sum() // max(sizes[:clusters].min(), 1), _LEAST_SAMPLE, POOL)
    rows = sampled(
        cohort, columns.derived(partial(_among_first, clusters), bool, labels), int(wanted), clusters, 0
    )
    pool = Pool.of(cohort, rows, individuals, space.size if space else None)
    labels = taking.take(labels, rows)
    kept = ~pool.outliers | (group_sizes(labels[~pool.outliers], clusters) < FEWEST)[labels]
    return pool.take(kept), labels[kept]


def _among_first(clusters: int, labels: Labels) -> NDArray[np.bool_]:
    return (labels >= 0) & (labels < clusters)


def _evidence(pool: Pool, space: Space | None) -> Evidence:
    """The specimens in a clustering's own `space`, or else in that which `cluster` would learn from them."""
    space = space or learnt_space(pool.shapes[sample_rows(np.ones(len(pool.shapes), bool), SAMPLE)])
    return Evidence(space.project(pool.shapes, pool.sizes)[0], pool.individuals)


def _measured(pool: Pool, labels: Labels, clusters: int, space: Space | None) -> Gaps:
    return _evidence(pool, space).gaps(labels, clusters)


def between(result: xr.Dataset, cohort: xr.Dataset, pair: tuple[int, int], space: Space | None) -> Valley:
    """The gap between any two clusters of a result that is labelled by position."""
    pool, labels = _drawn(result, cohort, AUTO, space)
    evidence, (first, second) = _evidence(pool, space), (np.flatnonzero(labels == each) for each in pair)
    return evidence.valley(first, second, evidence.residuals(labels))


def distinct_groups(result: xr.Dataset) -> int:
    """How many groups remain when the clusters that no clear gap parts are joined."""
    return int(result[GROUP.name].values.max()) + 1


def is_measured(result: xr.Dataset) -> bool:
    """Whether any two neighbouring clusters had enough individuals to look for a gap."""
    return bool(np.isfinite(result[GAP.name].values).any())


def in_parts(count: int) -> str:
    """Such as "in three"."""
    return f"in {_NUMERALS[count - 2]}" if count - 2 < len(_NUMERALS) else f"into {count:,} parts"


def _cluster_sizes(result: xr.Dataset, most: int = 12) -> str:
    """Such as "2 clusters, of 945 and 934 specimens"."""
    members = grouped.sizes(result.variables[schema.LABEL.name].data)
    sizes = [f"{size:,}" for size in sorted(members, reverse=True) if size]
    listed = sizes if len(sizes) <= most else [*sizes[:most], "fewer"]
    text = " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))
    return f"{schema.counted(len(sizes), 'cluster')}, of {text} specimens"


def finding(method: str, result: xr.Dataset) -> list[str]:
    """What `method` found, as far as the gaps bear it out. The result is labelled by position."""
    clusters, sizes = result.sizes["cluster"], _cluster_sizes(result)
    if clusters == 1 or GAP.name not in result:
        return [f"{method} gave {sizes}."]
    groups, gaps = distinct_groups(result), result[GAP.name].values
    if not is_measured(result):
        return [
            f"{method} made {sizes}.",
            f"Nothing shows that they are groups: a gap takes {FEWEST} individuals on each side.",
        ]
    extent = " to ".join(dict.fromkeys(f"{gap:.1f}" for gap in (np.nanmin(gaps), np.nanmax(gaps))))
    measured = (
        f"The gaps between neighbouring clusters measure {extent}; distinct groups have {CLEAR} or more."
    )
    if groups == clusters:
        return [f"{method} found {sizes}.", measured]
    if groups == 1:
        return [
            f"{method} found no clear gap, and cut one continuum {in_parts(clusters)}: {sizes}.",
            measured,
        ]
    return [f"{method} made {sizes}, but clear gaps part only {groups} groups of them.", measured]
