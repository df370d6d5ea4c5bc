"""Nearest neighbours."""

import numpy as np

from infoshape_dask.analyses.distances.neighbors import DISTANCE, NEAREST
from infoshape_dask.report.content import Figure, Section, Step, Table
from infoshape_dask.report.figures import charts
from infoshape_dask.report.figures.sample import taken
from infoshape_dask.report.wording import distance

_LISTED = 8


def section(step: Step) -> Section:
    result, sample = step.result, step.sample
    nearest = result[DISTANCE.name][:, 0].values
    panel = charts.histogram(sample.take(nearest), "Distance to the nearest neighbour", step.clusters())
    caption = "A specimen far to the right has no close match, and one at 0 has a copy."
    rows = np.argsort(-nearest)[: min(_LISTED, np.isfinite(nearest).sum())]
    ids, others = (taken(result[name], rows, len(nearest)) for name in ("specimen", NEAREST.name))
    among = " in a reference cohort" * bool(step.options["reference"])
    return Section(
        "Nearest neighbours",
        [
            Figure("How near the nearest is", caption + sample.caveat(len(sample.rows)), [panel]),
            Table(
                "The most isolated specimens",
                "specimens.csv has every specimen's nearest neighbour.",
                ("Specimen", "Its nearest", "Distance"),
                list(zip(ids, others, nearest[rows].tolist(), strict=True)),
            ),
        ],
        f"Each specimen's nearest neighbours{among} were found under {distance(step.options)}.",
    )
