"""Hierarchical clustering, and its dendrogram."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.hierarchical.hierarchical import LEAF_INDEX, LINKAGE
from infoshape_dask.report.content import Figure, Section, Step
from infoshape_dask.report.drawing.colours import GREY
from infoshape_dask.report.drawing.marks import Array, Axis, Lines, Mark, Panel, categories, pairs
from infoshape_dask.report.figures.clusters import groups_of
from infoshape_dask.report.figures.sample import style, taken
from infoshape_dask.report.sections import clusters
from infoshape_dask.report.wording import distance

_MOST_TIPS = 200
_MOST_NAMED = 56
_MIXED = -2  # the group of a branch that holds several


def dendrogram(result: xr.Dataset) -> Panel:
    """The tree, coloured by cluster. Of a large one only the top is drawn, and a tip stands for a branch."""
    linkage, rows = result[LINKAGE.name].values, result[LEAF_INDEX.name].values
    children, count = linkage[:, :2].astype(np.intp), len(rows)
    sizes = np.concatenate([np.ones(count), linkage[:, 3]]).astype(int)
    first = 2 * count - min(count, _MOST_TIPS)  # the lowest node that is drawn as a merge
    tips = _tips(children, count, first)
    members = rows[[_some_leaf(children, sizes, count, tip) for tip in tips]]
    groups, ids = groups_of(result, members), taken(result["specimen"], members, result.sizes["specimen"])
    places = {tip: (float(at), 0.0, int(groups.codes[at])) for at, tip in enumerate(tips)}
    forks: dict[int, list[Array]] = {}
    for node in range(first, 2 * count - 1):
        (left, low, one), (right, high, other) = (places[child] for child in children[node - count])
        top, group = linkage[node - count, 2], one if one == other else _MIXED
        places[node] = ((left + right) / 2, top, group)
        forks.setdefault(one, []).append(pairs([left] * 2, [low, top]))
        forks.setdefault(other, []).append(pairs([right] * 2, [high, top]))
        forks.setdefault(group, []).append(pairs([left, right], top))
    marks: list[Mark] = [
        Lines(np.array(lines), GREY if group == _MIXED else style(group)[0], 1.3)
        for group, lines in forks.items()
    ]
    names = np.array(
        [f"{sizes[tip]:,} specimens" if tip >= count else ids[at] for at, tip in enumerate(tips)]
    )
    marks += groups.points(pairs(np.arange(len(tips)), 0), names, size=4.5)
    across = categories("", list(names)) if count <= _MOST_NAMED else None
    return Panel(marks, across, Axis("Height of the merge"), legend=groups.legend(), height=280)


def _tips(children: Array, count: int, first: int) -> list[int]:
    """The nodes below `first` that hang from those above it, from left to right."""
    tips, pending = [], [2 * count - 2]
    while pending:
        node = pending.pop()
        if node < first:
            tips.append(node)
        else:
            pending.extend(children[node - count, ::-1].tolist())
    return tips


def _some_leaf(children: Array, sizes: Array, count: int, node: int) -> int:
    # By the smaller child, since single linkage makes chains as long as the cohort.
    while node >= count:
        node = min(children[node - count], key=lambda child: sizes[child])
    return node


def section(step: Step) -> Section:
    linkage, count = step.options["linkage"], step.result.sizes["leaf"]
    name = "Ward's (1963) linkage" if linkage == "ward" else f"{linkage} linkage"
    caption = "Branches join at the distance between them, so a long stem marks a group that stands apart. "
    if count > _MOST_TIPS:
        caption += (
            f"Only the last {_MOST_TIPS - 1} of {count - 1:,} merges are drawn: a tip stands for a branch."
        )
    else:
        caption += "Each tip is a specimen."
    return clusters.section(
        step,
        "Hierarchical clusters",
        f"A tree was built by {name} under {distance(step.options)} and cut into "
        f"{schema.counted(step.options['clusters'], 'cluster')}.",
        blocks=[Figure("The dendrogram", caption, [dendrogram(step.result)], 1)],
    )
