"""How much the groups vary."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.statistics.disparity import COUNT, DIFFERENCE, LOWER, UPPER, VARIANCE
from infoshape_dask.report.content import Figure, Section, Step, Table
from infoshape_dask.report.drawing.colours import BLUE
from infoshape_dask.report.drawing.marks import Axis, Mark, Panel, Points, categories, pairs, segments
from infoshape_dask.report.figures import charts, significance


def variances(result: xr.Dataset) -> list[Panel]:
    """The Procrustes variances of a `disparity`'s largest groups, with their intervals."""
    shown = np.sort(np.argsort(-result[COUNT.name].values, kind="stable")[: charts.MOST_GROUPS])
    variance, lower, upper = (result[item.name].values[shown] for item in (VARIANCE, LOWER, UPPER))
    at, ranged = np.arange(len(shown)), np.isfinite(upper)
    marks: list[Mark] = [
        segments(pairs(lower, at)[ranged], pairs(upper, at)[ranged], BLUE, 2),
        Points(pairs(variance, at), BLUE, 9),
    ]
    across = Axis("Procrustes variance", limits=(0, 1.05 * np.nanmax([*upper, *variance])))
    down = categories("", result["group"].values[shown].tolist(), downward=True)
    return [Panel(marks, across, down, height=min(44 * len(at), 80 + 15 * len(at)))]


def section(step: Step) -> Section:
    result, options = step.result, step.options
    names = ("group", *(item.name for item in (COUNT, VARIANCE, LOWER, UPPER)))
    blocks: list[Figure | Table] = [
        Figure("How much each group varies", "The lines are 95% intervals.", variances(result), 1),
        Table(
            "Procrustes variances",
            "The mean squared distance of a group's members from their mean shape.",
            ["Group", "Members", "Variance", "Lower", "Upper"],
            list(zip(*(result[name].values.tolist() for name in names), strict=True)),
        ),
        significance.pair_table(result, DIFFERENCE.name, "Difference"),
    ]
    method = (
        f"The disparity of each {options['by']} was measured as its Procrustes variance. Pairs were compared by "
        f"{options['permutations']:,} permutations of the squared distances from the groups' means, corrected for "
        f"their number (Westfall and Young 1993).{significance.on_replicates(result)}"
    )
    return Section("Disparity", blocks, method)
