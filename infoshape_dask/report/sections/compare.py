"""Every metric and method against known labels."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.compare import CONFUSION, METHOD, METRIC, MISCLASSIFIED, RAND_INDEX
from infoshape_dask.report.content import Assessment, Figure, Section, Step, Table
from infoshape_dask.report.drawing.marks import Panel, shortened
from infoshape_dask.report.figures import charts


def ranking(result: xr.Dataset) -> Panel:
    """The methods' scores, best first."""
    scores = result[RAND_INDEX.name].values
    order = np.argsort(-scores, kind="stable")
    names = [
        name.replace("kmeans ", "").replace("fisher-rao", "FR") for name in result["trial"].values[order]
    ]
    return charts.bars(
        scores[order], [name.replace("hierarchical", "tree") for name in names], "Adjusted Rand index"
    )


def section(step: Step) -> Section:
    result, column = step.result, step.options["labels"]
    scores, wrong, counts = (result[item.name].values for item in (RAND_INDEX, MISCLASSIFIED, CONFUSION))
    trials, methods, metrics = (result[name].values for name in ("trial", METHOD.name, METRIC.name))
    best = scores.argmax()
    known, found = list(map(str, result["known"].values)), list(map(str, range(counts.shape[1])))
    table = charts.confusion(counts[best].T, known, found, shortened(column), "Cluster")
    caption = (
        "The adjusted Rand index is 1 for a perfect match and 0 for chance. FR is Fisher-Rao, tree is "
        "hierarchical clustering, and type1 and type2 are K-means. The table counts the best method's specimens."
    )
    rows = [(methods[at], metrics[at], f"{scores[at]:.3f}", int(wrong[at])) for at in range(len(trials))]
    finding = (
        f"Its adjusted Rand index is {scores[best]:.2f}, with {wrong[best]:,} of {counts[best].sum():,} specimens "
        "misclassified."
    )
    ties = int((scores == scores[best]).sum())
    headline = f"Of {len(trials)} methods, “{trials[best]}” recovers “{column}” best"
    headline += f", level with {schema.counted(ties - 1, 'other')}." if ties > 1 else "."
    evidence = "It was picked with the labels in hand, so it may do less well on other specimens."
    return Section(
        "Methods compared",
        [
            Figure(f"How well each method recovers {column}", caption, [ranking(result), table]),
            Table(
                "Every method's score",
                "Clusters are matched to labels one to one, so that the fewest specimens are misclassified.",
                ("Method", "Metric", "Adjusted Rand index", "Misclassified"),
                rows,
            ),
        ],
        f"Clusterings under the distances of De Sanctis and Gattone (2020) were compared with {column} by the "
        "adjusted Rand index (Hubert and Arabie 1985).",
        headline,
        [finding],
        [Assessment("note", "The best score flatters its method.", evidence)],
        [headline, finding],
    )
