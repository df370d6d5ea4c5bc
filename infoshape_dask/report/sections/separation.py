"""What the page says of a clustering's stored gaps."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.clustering import gaps
from infoshape_dask.analyses.clustering.numbering import numbers
from infoshape_dask.analyses.clustering.separation import CLEAR, DECISIVE, FEWEST
from infoshape_dask.report.content import Assessment, Figure
from infoshape_dask.report.drawing.marks import Array
from infoshape_dask.report.figures.clusters import valleys
from infoshape_dask.report.wording import listed

METHOD = (
    "Clusters counted as distinct groups where individuals thinned out between them on a leave-one-out discriminant, "
    f"by at least {CLEAR} standard errors for every cluster and {DECISIVE:g} for one."
)

_MOST_DRAWN = 12


def headline(result: xr.Dataset, sizes: Array, chosen: bool) -> str:
    """The finding, which claims no more groups than the gaps show."""
    least, most, groups = sizes.min(), sizes.max(), gaps.distinct_groups(result)
    extent = f"{least:,} to {most:,}" if len(sizes) > 3 or most > 999 else listed(sizes)
    found = f"{len(sizes):,} clusters of {f'{most:,}' if least == most else extent} specimens"
    if groups == len(sizes):
        return (
            f"The cohort falls into {found}." if chosen else f"As asked, the cohort was divided into {found}."
        )
    if not gaps.is_measured(result):
        return f"The cohort was divided into {found}, with too few individuals to show a gap."
    if groups == 1:
        return f"One continuum was cut {gaps.in_parts(len(sizes))}: no clear gap parts the {found}."
    return f"The cohort was divided into {found}, but clear gaps part only {groups} groups of them."


def check(result: xr.Dataset) -> Assessment:
    """Whether the clusters are groups."""
    names, group = numbers(result), result[gaps.GROUP.name].values
    if not gaps.is_measured(result):
        evidence = f"That takes {FEWEST} individuals on each side."
        return Assessment("caution", "The clusters are too small to look for gaps between them.", evidence)
    if gaps.distinct_groups(result) == len(names):
        least = np.nanmin(result[gaps.GAP.name].values)
        evidence = (
            f"Specimens thin out between each and its neighbours, by {least:.1f} standard errors or more."
        )
        return Assessment("good", "The clusters are separated by gaps.", evidence)
    claim, where = "No clear gap separates the clusters.", "neighbouring clusters"
    if group.any():
        joined = [
            listed(names[group == each]) for each in np.flatnonzero(np.bincount(group) > 1)[:_MOST_DRAWN]
        ]
        claim, where = "Some clusters run into each other.", f"clusters {'; or '.join(joined)}"
    evidence = (
        f"Specimens do not clearly thin out between {where}. They may be parts of one continuous range of shapes, "
        "or too few to show a gap."
    )
    return Assessment("caution", claim, evidence)


def figures(result: xr.Dataset) -> list[Figure]:
    """Each cluster's narrowest gap."""
    caption = (
        "Each cluster and the neighbour from which it is least parted, on the axis that parts them best; every "
        "individual is placed by a fit that left it out. Separate groups give two humps with a valley between, and "
        f"a gap of {CLEAR} or more. One hump in two colours is a continuum that was cut. A large cohort is sampled."
    )
    panels = valleys(result, _MOST_DRAWN)
    return [Figure("Is there a gap between them?", caption, panels, 2 + (len(panels) > 2))] if panels else []
