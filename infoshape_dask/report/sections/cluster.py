"""The recommended clustering."""

import xarray as xr

from infoshape_dask.analyses.clustering.student_mixture.cluster import AGREEMENT, SCORE
from infoshape_dask.report.content import Assessment, Figure, Section, Step
from infoshape_dask.report.drawing.colours import BLUE, ORANGE
from infoshape_dask.report.drawing.marks import Axis, Key, Panel, Points, counting, pairs
from infoshape_dask.report.figures import charts
from infoshape_dask.report.sections import clusters
from infoshape_dask.report.wording import JOINT_MODEL, listed

_NEARLY = 0.05  # as good as the best score


def candidates(result: xr.Dataset) -> Panel:
    """The score of each number of clusters."""
    numbers, scores = result["candidate"].values, result[SCORE.name].values
    best = Points(pairs(numbers, scores)[[scores.argmax()]], ORANGE, 12, "diamond")
    return Panel(
        [*charts.curve(numbers, scores, BLUE), best],
        counting("Number of clusters", numbers, 15),
        Axis("Score"),
        legend=[Key("chosen", ORANGE, "diamond")],
        height=charts.HEIGHT,
    )


def section(step: Step) -> Section:
    result, checks, blocks = step.result, [], []
    method = f"Specimens were clustered by {JOINT_MODEL}, fitted from the consensus of many starts"
    if result.sizes["cluster"] > 1:
        checks.append(clusters.starts(float(result[AGREEMENT.name])))
    if SCORE.name in result:
        numbers, scores = result["candidate"].values, result[SCORE.name].values
        method += (
            f"; of 1 to {len(numbers)} clusters, the number on which the starts agreed most clearly was kept"
        )
        caption = (
            "A number scores well if unlike starts agree on it and specimens belong clearly to one cluster. The score "
            "at 1 is the bar that any division has to pass."
        )
        blocks.append(Figure("How many clusters?", caption, [candidates(result)]))
        rivals = numbers[(scores >= scores.max() - _NEARLY) & (numbers != numbers[scores.argmax()])]
        evidence = f"The score is nearly as good for {listed(rivals)}. Set clusters to see another division."
        checks.append(
            Assessment("caution", "The number of clusters is uncertain.", evidence)
            if len(rivals)
            else Assessment(
                "good",
                "The number of clusters stands out.",
                f"None other from 1 to {len(numbers)} comes close.",
            )
        )
    else:
        method += f", with the number of clusters set to {step.options['clusters']}"
    return clusters.section(step, "Clusters", f"{method}.", checks, blocks)
