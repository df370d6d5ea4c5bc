"""What the page says of any clustering."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from infoshape_dask import schema
from infoshape_dask.analyses.clustering import gaps
from infoshape_dask.analyses.clustering.base import clustering_of
from infoshape_dask.analyses.clustering.numbering import by_position, numbers
from infoshape_dask.engine import grouped, summaries
from infoshape_dask.report.content import Assessment, Figure, Section, Step, Table
from infoshape_dask.report.drawing.marks import Array, on_one_scale, shortened
from infoshape_dask.report.figures import shapes
from infoshape_dask.report.figures.clusters import groups_of
from infoshape_dask.report.figures.relations import SIZE, Relation, relations
from infoshape_dask.report.figures.sample import Groups, Sample, caveat, style
from infoshape_dask.report.sections import pca, separation
from infoshape_dask.report.wording import distance, listed

_MOST_DRAWN = 12  # clusters that get panels of their own
_MOST_DRAWN_SOLID = 6
_FEW = 5  # specimens in a cluster
_STRONG, _MODERATE = 0.7, 0.3  # relations to a column
_CLOSE = 0.8  # an adjusted Rand index


def agreement(index: float, claims: tuple[str, str], evidence: str) -> Assessment:
    """A check that an adjusted Rand index passes or fails, with the claim for each case."""
    return (
        Assessment("good", claims[0], evidence)
        if index >= _CLOSE
        else Assessment("caution", claims[1], evidence)
    )


def starts(index: float) -> Assessment:
    """The check on how well a method's starts agree."""
    return agreement(
        index,
        ("Different starts find the same clusters.", "The clusters depend on the start."),
        f"The starts agree with the result at an adjusted Rand index of {index:.2f} (1: identical; 0: chance).",
    )


def section(
    step: Step,
    title: str,
    method: str,
    checks: Sequence[Assessment] = (),
    blocks: Sequence[Figure | Table] = (),
) -> Section:
    """The section of a clustering, around the `checks` and `blocks` that are particular to its method."""
    sample, kind = step.sample, clustering_of(step.result)
    assert kind is not None
    result = kind.with_gaps(step.result, sample.cohort)  # an earlier release stored none
    sizes, groups = grouped.sizes(by_position(result)[schema.LABEL.name].data), groups_of(result, sample.rows)
    chosen = step.options["clusters"] is None
    how = result.attrs.get(gaps.REPLICATES)
    replicates = [Assessment("note", "Replicates count once.", how)] if how else []
    if len(sizes) == 1 or sample.components is None:
        headline = "The cohort is one group: no division of it has a clear gap." if chosen else ""
        return Section(title, blocks, method, headline, checks=[*checks, *replicates])
    centres = result[schema.CENTRE.name].values
    drawn = _MOST_DRAWN_SOLID if sample.views.solid else _MOST_DRAWN
    related = relations(sample, groups)
    if gaps.distinct_groups(result) < len(sizes):  # every start agrees on where to cut a continuum
        checks = [check for check in checks if check.verdict != "good"]
    return Section(
        title,
        [
            _overview(sample, groups, centres[:drawn]),
            *blocks,
            *_portraits(sample, groups, centres[:drawn], sizes),
            *separation.figures(result),
            *_relations(sample, related),
        ],
        f"{method} {separation.METHOD}",
        separation.headline(result, sizes, chosen),
        [*_meaning(related), _difference(sample, centres, sizes)],
        [separation.check(result), *checks, *replicates, *_size_checks(sizes, numbers(result), related)],
    )


def plain_section(step: Step) -> Section:
    """The section of a clustering that has none of its own."""
    method = clustering_of(step.result)
    assert method is not None
    under = f" under {distance(step.options)}" if "metric" in step.options else ""
    sentence = (
        f"Specimens were divided into {step.result.sizes['cluster']} clusters by {method.title}{under}."
    )
    return section(step, f"Clusters by {method.title.partition(' (')[0]}", sentence)


def _overview(sample: Sample, groups: Groups, centres: Array) -> Figure:
    assert sample.components is not None
    factor = shapes.magnification(sample.views, centres)
    panels = [
        replace(pca.scores(sample.components, groups, sample.ids), title="Specimens"),
        shapes.overlay(sample.views, centres, groups, factor),
    ]
    caption = (
        "The specimens lie on the two main axes of shape variation; clusters that overlap here may part on other "
        f"axes.{sample.caveat()} Each mean shape's landmarks are tied to the overall mean's. {shapes.enlarged(factor)}"
    )
    return Figure("The clusters and their mean shapes", caption, panels, sample.views.for_panels(2))


def _portraits(sample: Sample, groups: Groups, centres: Array, sizes: Array) -> list[Figure]:
    views, grids, scatters = sample.views, [], []
    factor = shapes.magnification(views, centres)
    for group, centre in enumerate(centres):
        title = f"{shortened(groups.names[group])} ({sizes[group]:,})"
        grids.append(shapes.deformation(views, centre, factor, style(group)[0], title))
        scatters.append(shapes.members(views, sample.shapes[groups.codes == group], centre, group, title))
    which = "" if len(centres) == len(sizes) else f" These are the {len(centres)} largest of {len(sizes):,}."
    across = views.for_panels(len(centres))
    return [
        Figure(
            "What sets each cluster apart",
            "Each grid bends the overall mean shape into a cluster's. A landmark's tail shows where it came from, and "
            f"the three that move farthest are named. {shapes.enlarged(factor)}{which}",
            on_one_scale(grids),
            across,
        ),
        Figure(
            "How the members scatter",
            "The members' landmarks (coloured; a sample of a large cluster) about their mean (black) and the "
            f"overall mean (grey), true to scale.{which}",
            on_one_scale(scatters),
            across,
        ),
    ]


def _difference(sample: Sample, centres: Array, sizes: Array) -> str:
    spread = np.einsum("g,gkd->k", sizes, (centres - sample.mean) ** 2)
    names = sample.views.greatest(spread)
    within = np.trace(sample.cohort[schema.LANDMARK_COVARIANCE.name].values, axis1=1, axis2=2).sum()
    share = min(spread.sum() / sizes.sum() / within, 1)
    return f"The clusters account for {share:.0%} of the variation in shape, and differ most at {names}."


def _size_checks(sizes: Array, names: Array, related: list[Relation]) -> list[Assessment]:
    checks = []
    if len(few := names[sizes < _FEW]):
        claim = f"Cluster {few[0]} has" if len(few) == 1 else f"Clusters {listed(few)} have"
        checks.append(
            Assessment(
                "caution", f"{claim} under {_FEW} specimens.", "So few can be odd specimens, not a group."
            )
        )
    for size in (each for each in related if each.column == SIZE and each.strength >= _STRONG):
        evidence = (
            f"They account for {size.strength**2:.0%} of the variation in centroid size, so the differences in shape "
            "may follow from size. To see what remains without size, run adjust first."
        )
        checks.append(Assessment("note", "The clusters also differ in size.", evidence))
    return checks


def _meaning(related: list[Relation]) -> list[str]:
    own = [each for each in related if each.column != SIZE]
    if not own:
        return []
    best = max(own, key=lambda each: np.nan_to_num(each.rand_index))
    if best.rand_index >= _CLOSE:
        return [
            f"They match your column {best.name} (adjusted Rand index {best.rand_index:.2f}; 1 is a perfect match)."
        ]
    if own[0].strength < _MODERATE:
        return ["None of your columns has more than a weak relation to them."]
    words = _strength(own[0].strength)
    return [f"Of your columns, {own[0].name} has the closest relation to them: a {words} one."]


def _strength(value: float) -> str:
    return "strong" if value >= _STRONG else "moderate" if value >= _MODERATE else "weak"


def _relations(sample: Sample, related: list[Relation]) -> list[Figure | Table]:
    if not related:
        return []
    own = [each for each in related if each.column != SIZE]
    shown = [each for at, each in enumerate(own[:3]) if not at or each.strength >= _MODERATE]
    shown += [each for each in related if each.column == SIZE]
    sampled = caveat(len(sample.rows), sample.population)
    outliers = " Outliers are left out." * bool(summaries.count(sample.cohort[schema.OUTLIER.name].data))
    legends = {
        True: "A table counts specimens, shaded by their share of the row.",
        False: "A box spans the middle half of a cluster, with a line at the median.",
    }
    caption = " ".join(dict.fromkeys(legends[isinstance(each.values, Groups)] for each in shown))
    rows = [
        (each.name.strip("“”"), _strength(each.strength), f"{each.strength:.2f}", _index(each.rand_index))
        for each in related
    ]
    return [
        Figure(
            "How the clusters relate to what you know",
            caption + outliers + sampled,
            [each.panel() for each in shown],
        ),
        Table(
            "The relation to each column",
            "Strength runs from 0 (none) to 1: Cramér's V for categories and the correlation ratio η for "
            "measurements, both corrected for chance. The adjusted Rand index is 1 only if the column's groups are "
            f"the clusters.{sampled}",
            ("Column", "Relation", "Strength", "Adjusted Rand index"),
            rows,
        ),
    ]


def _index(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:z.2f}".replace("-", "−")
