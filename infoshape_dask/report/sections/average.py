"""Averages of replicates or groups."""

import numpy as np

from infoshape_dask.analyses.preparation.average import REPEATABILITY
from infoshape_dask.report.content import Figure, Section, Step
from infoshape_dask.report.figures import shapes
from infoshape_dask.report.wording import listed


def section(step: Step) -> Section:
    share = float(step.result[REPEATABILITY.name])
    method = f"Aligned specimens were averaged by {listed(step.options['by'])}"
    method += f" (repeatability {share:.2f})." if np.isfinite(share) else "."
    caption = (
        "Each landmark's 95% ellipse, over the specimens and over their averages. What the grey ones add is "
        "variation within the groups. Later analyses use the averages."
    )
    panel = shapes.variation_left(step.sample, step.result, ("specimens", "averages"))
    return Section("Averages", [Figure("The variation that remains", caption, [panel], 1)], method)
