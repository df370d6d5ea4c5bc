"""Digitising mistakes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.mistakes import marks
from infoshape_dask.engine import columns, summaries
from infoshape_dask.report.content import Section, Step

_MISTAKES = (
    schema.INCOMPLETE,
    schema.RELABELLED,
    schema.OUTLIER,
    schema.DUPLICATE_OF,
    schema.SWAPPED,
    schema.OTHER_UNIT,
)


def section(step: Step) -> Section:
    flags = [marks(step.result, flag)[0] for flag in _MISTAKES if flag.name in step.result]
    count, total = summaries.count(columns.derived(_any, bool, *flags)), step.result.sizes["specimen"]
    headline = f"{count:,} of {total:,} specimens need{'s' * (count == 1)} a second look."
    return Section(
        "Digitising mistakes",
        method="Specimens were screened for mirror images, outliers, duplicates, wrong orders and mixed units.",
        headline=headline if count else f"No digitising mistake was found in the {total:,} specimens.",
        findings=step.summary,
        text=["What was found is listed and drawn with the specimens, below."],
    )


def _any(*flags: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.any([flag.astype(bool) for flag in flags], axis=0))
