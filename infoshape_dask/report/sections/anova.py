"""Which terms affect shape, at which landmarks, and how."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.statistics.anova import LANDMARK_P, is_blocks
from infoshape_dask.analyses.statistics.effects import GROUP_MEAN, GROUP_TERM, PAIR_DISTANCE
from infoshape_dask.analyses.statistics.significance import LEVEL, F, P
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.report.content import Figure, Section, Step, Table
from infoshape_dask.report.drawing.marks import Panel, on_one_scale, shortened
from infoshape_dask.report.figures import shapes, significance
from infoshape_dask.report.figures.sample import Groups
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import distance, listed, times

_MOST_TERMS, _MOST_GROUPS = 6, 8  # that are drawn


def _chosen(term: str | None, among: list[str]) -> list[str]:
    if term is not None and term not in among:
        raise InfoshapeError(
            f"there is no such figure of {term!r}; there is of: {', '.join(among) or 'no term'}"
        )
    return among[:_MOST_TERMS] if term is None else [term]


def landmark_maps(result: xr.Dataset, term: str | None = None, views: Views | None = None) -> list[Panel]:
    """The landmarks that differ with one term of an `anova`, or with each, corrected for their number."""
    if LANDMARK_P.name not in result:
        raise InfoshapeError("a test under a distance has no map of landmarks: leave out metric")
    views = views or significance.views_of(result)
    tested = result["term"].values[np.isfinite(result[P.name].values)]
    meaning = f"differs (corrected p ≤ {LEVEL})", "no evidence"
    return [
        significance.marked(views, result[LANDMARK_P.name].sel(term=name).values <= LEVEL, name, meaning)
        for name in _chosen(term, tested.tolist())
    ]


def adjusted_means(result: xr.Dataset, term: str | None = None, views: Views | None = None) -> list[Panel]:
    """The adjusted mean shapes of a term's first groups, or of each term's. A covariate has its two ends."""
    views, terms, panels = views or significance.views_of(result), result[GROUP_TERM.name].values, []
    known = np.isfinite(result[GROUP_MEAN.name].values).all(axis=(1, 2))
    for name in _chosen(term, list(dict.fromkeys(terms[known]))):
        rows = np.flatnonzero(known & (terms == name))[:_MOST_GROUPS]
        means, names = result[GROUP_MEAN.name].values[rows], result["group"].values[rows].tolist()
        factor = shapes.magnification(views, means)
        panels.append(shapes.overlay(views, means, Groups(np.arange(len(rows)), names), factor))
        panels[-1].title = shortened(name) + times(factor)
    return panels


def _headline(found: list[str], absent: list[str]) -> str:
    if found:
        others = f" There is no evidence for {listed(absent)}." if absent else ""
        return f"Shape differs with {listed(found)}.{others}"
    return f"There is no evidence that shape differs with {listed(absent)}." * bool(absent)


def section(step: Step) -> Section:
    result, options, views = step.result, step.options, step.sample.views
    terms, p = result["term"].values, result[P.name].values
    found, blocks = terms[p <= LEVEL].tolist(), list[Figure | Table]()
    if found and LANDMARK_P.name in result:
        maps = on_one_scale([landmark_maps(result, name, views)[0] for name in found[:_MOST_TERMS]])
        caption = (
            f"With no effect, the chance that any landmark is marked is {LEVEL:.0%}. Superimposition spreads a "
            "change over the whole shape, so a marked landmark need not be where the change arose."
        )
        blocks.append(Figure("Where the shapes differ", caption, maps, views.for_panels(len(maps))))
    caption = "The shares need not add up to 100% where terms go together."
    blocks.append(Figure("What accounts for the variation", caption, significance.shares(result), 1))
    blocks.append(significance.term_table(result, f"Sums of squares of type {options['sums']}."))
    if "pair" in result.dims:
        blocks.append(significance.pair_table(result, PAIR_DISTANCE.name, "Distance"))
    # Magnified noise would look like a finding.
    drawn = terms[np.isfinite(result[F.name].values) & ~(p > LEVEL)]
    known = result[GROUP_TERM.name].values[np.isfinite(result[GROUP_MEAN.name].values).all(axis=(1, 2))]
    for name in [name for name in drawn if name in known][:_MOST_TERMS]:
        caption = f"What the model expects, with the other terms held equal. At most {_MOST_GROUPS} groups are drawn."
        blocks.append(
            Figure(f"Mean shapes by {shortened(name)}", caption, adjusted_means(result, name, views), 1)
        )
    under = f" under {distance(options)}, following McArdle and Anderson (2001)" if options["metric"] else ""
    within = f" within {options['within']}" if options["within"] else ""
    corrected = ["landmarks"] * (not options["metric"]) + ["pairs of groups"] * bool(options["pairwise"])
    method = (
        f"The model {options['formula']} was tested by Procrustes analysis of variance (Goodall 1991){under}, with "
        f"sums of squares of type {options['sums']} and {significance.randomised(options)}{within}."
        + significance.on_replicates(result)
        + f" Tests of single {listed(corrected)} were corrected by the greatest statistic of each permutation "
        "(Westfall and Young 1993)." * bool(corrected)
    )
    headline = _headline(found, terms[(p > LEVEL) & ~is_blocks(result)].tolist())
    return Section("Analysis of variance", blocks, method, headline, step.summary)
