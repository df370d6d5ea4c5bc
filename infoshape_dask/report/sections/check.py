"""Digitising mistakes."""

import numpy as np

from infoshape_dask import schema
from infoshape_dask.report.content import Section, Step
from infoshape_dask.report.sections import cohort

_MISTAKES = (schema.INCOMPLETE, schema.OUTLIER, schema.DUPLICATE_OF, schema.SWAPPED)


def section(step: Step) -> Section:
    rows = [cohort.marked(step.result[flag.name].values) for flag in _MISTAKES if flag.name in step.result]
    count, total = len(np.unique(np.concatenate(rows))), step.result.sizes["specimen"]
    headline = f"{count:,} of {total:,} specimens need{'s' * (count == 1)} a second look."
    return Section(
        "Digitising mistakes",
        method="Specimens were screened for mirror images, outliers, duplicates and swapped landmarks.",
        headline=headline if count else f"No digitising mistake was found in the {total:,} specimens.",
        findings=step.summary,
        text=["What was found is listed and drawn with the specimens, below."],
    )
