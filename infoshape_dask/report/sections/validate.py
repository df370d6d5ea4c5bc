"""A clustering's stability, and its agreement with known labels."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.clustering import validate
from infoshape_dask.report.content import Assessment, Figure, Section, Step, Table
from infoshape_dask.report.drawing.marks import Panel, shortened
from infoshape_dask.report.figures import charts
from infoshape_dask.report.sections import clusters
from infoshape_dask.report.wording import listed


def confusion(result: xr.Dataset) -> Panel:
    """The known labels against the clusters."""
    known, found = (list(map(str, result[dim].values)) for dim in ("known", "cluster"))
    label = shortened(result.attrs["options"]["labels"] or "Known label")
    return charts.confusion(result[validate.CONFUSION.name].values.T, known, found, label, "Cluster")


def _table(result: xr.Dataset) -> Table:
    shares, landmarks = result[validate.SHARE.name].values, result["landmark"].values
    columns = {
        "Cluster": [str(name) for name in result["cluster"].values],
        "Specimens": result[validate.SIZE.name].values.tolist(),
        "Most typical": result[validate.TYPICAL.name].values.tolist(),
        "Set apart by landmarks": [
            listed(f"{landmarks[at]} ({row[at]:.0%})" for at in np.argsort(-row)[:3] if row[at] > 0)
            for row in shares
        ],
    }
    caption = "A landmark's percentage is its share of the cluster's distance to the others."
    if validate.STABILITY.name in result:
        columns["Stability"] = [f"{value:.2f}" for value in result[validate.STABILITY.name].values]
        caption += " Stability is the Jaccard index with the best match in a resample: under 0.75, doubt the cluster."
    if validate.MATCHED.name in result:
        columns["Stands for"] = result[validate.MATCHED.name].values.tolist()
    return Table("The clusters", caption, list(columns), list(zip(*columns.values(), strict=True)))


def section(step: Step) -> Section:
    result, column = step.result, step.options["labels"]
    blocks: list[Figure | Table] = [_table(result)]
    methods, checks, headline = [], [], ""
    if validate.CONFUSION.name in result:
        caption = "Each cell counts specimens, and is shaded by their share of the row."
        blocks.insert(0, Figure(f"The clusters against {column}", caption, [confusion(result)]))
        methods.append(
            f"Agreement with {column} was measured by the adjusted Rand index (Hubert and Arabie 1985)."
        )
        headline = step.summary[0]
    if validate.RESAMPLED.name in result:
        index = float(result[validate.RESAMPLED.name].values.mean())
        subsets = f"{step.options['resamples']} random subsets of the specimens"
        claims = "The clusters survive resampling.", "The clusters change when specimens are left out."
        evidence = f"Fitted again to {subsets}, they agree at an adjusted Rand index of {index:.2f}."
        check = clusters.agreement(index, claims, evidence)
        if check.verdict == "good" and validate.is_cut(result):
            check = Assessment("note", claims[0], f"{evidence} A cut through a continuum survives it too.")
        checks.append(check)
        methods.append(f"Stability was assessed by clustering {subsets} again.")
    # The rest of the summary is in the table.
    text = [line for line in step.summary if not line.startswith("Cluster ")] or step.summary[:1]
    return Section("Validation", blocks, " ".join(methods), headline, checks=checks, text=text)
