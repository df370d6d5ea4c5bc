"""The recommended clustering."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.clustering.student_mixture import alternatives
from infoshape_dask.analyses.clustering.student_mixture.cluster import AGREEMENT, SCORE
from infoshape_dask.report.content import Assessment, Figure, Section, Step
from infoshape_dask.report.drawing.colours import BLUE, ORANGE
from infoshape_dask.report.drawing.marks import Axis, Key, Panel, Points, counting, pairs
from infoshape_dask.report.figures import charts
from infoshape_dask.report.sections import clusters
from infoshape_dask.report.wording import JOINT_MODEL, listed


def candidates(result: xr.Dataset) -> Panel:
    """The score of each number of clusters from 2, with the number that the gaps support marked."""
    numbers, scores = result["candidate"].values[1:], result[SCORE.name].values[1:]
    chosen = pairs(numbers, scores)[numbers == result.sizes["cluster"]]
    return Panel(
        [*charts.curve(numbers, scores, BLUE), Points(chosen, ORANGE, 12, "diamond")],
        counting("Number of clusters", numbers, 15),
        Axis("Score"),
        legend=[Key("parted by gaps", ORANGE, "diamond")] * len(chosen),
        height=charts.HEIGHT,
    )


def section(step: Step) -> Section:
    result, options, checks, blocks = step.result, step.options, [], []
    method = f"Specimens were clustered by {JOINT_MODEL}"
    if options.get("size"):
        method += ", with log centroid size as a further variable"
    if options.get("known"):
        method += f", started from the specimens whose {options['known']} was known and keeping their labels"
    elif options["clusters"]:
        method += f", fitted from the consensus of many starts, with {options['clusters']} clusters asked for"
    else:
        method += (
            f", fitted from the consensus of many starts for up to {result.sizes['candidate']} clusters. In the four "
            "divisions on which the starts agreed best, clusters without a gap between them were joined, and the "
            "division with the most groups left was kept"
        )
    if result.sizes["cluster"] > 1 and np.isfinite(index := float(result[AGREEMENT.name])):
        checks.append(clusters.starts(index))
    if result.sizes.get("candidate", 0) > 1:
        caption = (
            "A number scores well if unlike starts agree on it and specimens belong clearly to one cluster. A cut "
            "through a continuum can score well too, so only gaps decide how many groups are reported."
        )
        blocks.append(Figure("How many clusters?", caption, [candidates(result)]))
    if others := alternatives.numbers(result):
        evidence = (
            f"Real groups that overlap, or have few members, leave no gap. The table of specimens also has the "
            f"divisions into {listed(others)}, for cutting a continuum or for comparing with what you know."
        )
        checks.append(Assessment("note", "Other divisions are offered.", evidence))
    return clusters.section(step, "Clusters", f"{method}.", checks, blocks)
