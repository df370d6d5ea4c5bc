"""Bending energies from one specimen to the others."""

from infoshape_dask.analyses.deformation.bending_energy import BENDING
from infoshape_dask.analyses.distances.distances import DISTANCE
from infoshape_dask.report.content import Figure, Section, Step
from infoshape_dask.report.drawing.marks import Axis, Panel, pairs
from infoshape_dask.report.figures import charts
from infoshape_dask.report.wording import distance

_LABEL = "Bending energy"


def section(step: Step) -> Section:
    sample, reference, groups = step.sample, step.result.attrs["reference"], step.clusters()
    energies = sample.take(step.result[BENDING.name])
    panels = [charts.histogram(energies, _LABEL, groups)]
    caption = f"How much a thin plate must bend to take {reference} into each other specimen."
    method = f"The bending energy of the thin-plate spline (Bookstein 1989) was measured from {reference}"
    if step.options["metric"]:
        points = groups.points(pairs(energies, sample.take(step.result[DISTANCE])), sample.ids)
        panels.append(
            Panel(list(points), Axis(_LABEL), Axis("Distance"), legend=groups.legend(), height=charts.HEIGHT)
        )
        caption += " Stretching and shearing cost no bending, so a distant shape can have a low energy."
        method += f", beside {distance(step.options)}"
    blocks = [Figure(f"The energy from {reference}", caption + sample.caveat(), panels)]
    return Section(_LABEL, blocks, f"{method}.", step.summary[0])
