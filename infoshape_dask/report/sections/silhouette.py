"""Silhouettes."""

import numpy as np

from infoshape_dask.analyses.distances.silhouette import GROUP_MEAN, SILHOUETTE
from infoshape_dask.report.content import Assessment, Figure, Section, Step
from infoshape_dask.report.drawing.colours import INK
from infoshape_dask.report.drawing.marks import Array, Axis, Lines, Mark, Panel, pairs, segments, shortened
from infoshape_dask.report.figures import charts
from infoshape_dask.report.figures.clusters import groups_of
from infoshape_dask.report.figures.paths import stills
from infoshape_dask.report.figures.sample import Groups, style
from infoshape_dask.report.wording import distance

_MOST_STEPS = 150  # in a group's outline
_MANY_MISPLACED = 0.1


def profile(values: Array, groups: Groups) -> Panel:
    """Each group's silhouettes as bars, longest first, and a line at their mean."""
    known = np.isfinite(values) & (groups.codes >= 0)
    gap, top = 0.025 * known.sum(), 0.0
    marks: list[Mark] = []
    ticks = {}
    for group in np.unique(groups.codes[known])[: charts.MOST_GROUPS]:
        own = -np.sort(-values[known & (groups.codes == group)])
        shown = own[stills(len(own), _MOST_STEPS)]
        edges = np.linspace(top, top + len(own), len(shown) + 1)
        outline = pairs(np.concatenate([[0], shown.repeat(2), [0]]), edges.repeat(2))
        marks.append(Lines(outline[None], style(group)[0], 0, 1))
        ticks[top + len(own) / 2] = shortened(groups.names[group])
        top += len(own) + gap
    mean = values[known].mean()
    marks.append(segments(pairs(mean, -gap), pairs(mean, top), INK, dashed=True))
    height = max(charts.HEIGHT, 20 * len(ticks))
    return Panel(marks, Axis("Silhouette"), Axis("", ticks, (top, -gap)), height=height)


def section(step: Step) -> Section:
    name, sample = step.options["labels"], step.sample
    values, earlier = step.result[SILHOUETTE.name].values, step.job.get(name)
    clustered = earlier is not None and earlier.is_clustering
    groups = groups_of(earlier.result, sample.rows) if earlier and clustered else Groups.of(step.labels(name))
    names = [f"Cluster {each}" if clustered else str(each) for each in step.result["group"].values]
    panels = [
        profile(sample.take(values), groups),
        charts.bars(step.result[GROUP_MEAN.name].values, names, "Mean silhouette"),
    ]
    caption = (
        "A specimen's silhouette is near 1 if it is much closer to its own group than to any other, 0 if it lies "
        "between two, and negative if another is closer. The dashed line is the mean. With many landmarks, even "
        f"distinct groups stay well under 1.{sample.caveat(len(sample.rows))}"
    )
    misplaced = (values < 0).sum() / np.isfinite(values).sum()
    evidence = (
        f"In the groups of “{name}”, {misplaced:.0%} have a negative silhouette, and the mean is "
        f"{np.nanmean(values):.2f}."
    )
    # A clustering puts specimens with the nearest group, whether or not there are groups.
    check = Assessment(
        "note" if clustered else "good", "Most specimens are nearest to their own group.", evidence
    )
    if misplaced > _MANY_MISPLACED:
        check = Assessment("caution", "Many specimens are nearer to another group.", evidence)
    return Section(
        "Silhouettes",
        [Figure("How well each specimen fits its group", caption, panels)],
        f"The groups were scored by their silhouettes (Rousseeuw 1987) under {distance(step.options)}.",
        checks=[check],
    )
