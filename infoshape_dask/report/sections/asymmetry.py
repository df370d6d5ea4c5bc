"""Individuals, asymmetry and digitising error."""

import numpy as np
import xarray as xr

from infoshape_dask.analyses.statistics.asymmetry import DIRECTIONAL, FLUCTUATING, LANDMARK_SS, REPEATABILITY
from infoshape_dask.analyses.statistics.sides import INTERACTION, SIDE
from infoshape_dask.analyses.statistics.significance import DF, LEVEL, MEAN, RESIDUALS, P
from infoshape_dask.engine import taking
from infoshape_dask.engine.shape_blocks import sample_rows
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.report.content import Assessment, Figure, Section, Step, Table
from infoshape_dask.report.drawing.colours import BLUE, INK, ORANGE
from infoshape_dask.report.drawing.marks import Key, Mark, Panel, shortened
from infoshape_dask.report.figures import charts, shapes, significance
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import times
from infoshape_dask.schema import INDEXED_SPECIMENS

_REPEATABLE = 0.8


def _require_sides(result: xr.Dataset) -> None:
    if DIRECTIONAL.name not in result:
        raise InfoshapeError("this result has no sides: give asymmetry side or pairs")


def directional_asymmetry(result: xr.Dataset, views: Views | None = None) -> list[Panel]:
    """The grid that takes one side of an `asymmetry` to the other, on average."""
    _require_sides(result)
    views, (first, second) = views or significance.views_of(result), result.attrs["sides"]
    target = views.reference + result[DIRECTIONAL.name].values
    factor = shapes.magnification(views, target)
    title = f"From {shortened(first)} to {shortened(second)}{times(factor)}"
    return [shapes.deformation(views, target, factor, INK, title)]


def fluctuating_asymmetry(result: xr.Dataset) -> list[Panel]:
    """The distribution of the individuals' fluctuating asymmetry."""
    _require_sides(result)
    values = result.variables[FLUCTUATING.name].data
    values = taking.take(values, sample_rows(values >= 0, INDEXED_SPECIMENS))
    return [charts.histogram(values, "Fluctuating asymmetry", of="Individuals")]


def landmark_errors(result: xr.Dataset, views: Views | None = None) -> list[Panel]:
    """Circles as large as each landmark's fluctuating asymmetry and digitising error, in an `asymmetry`."""
    views, marks, legend = views or significance.views_of(result), list[Mark](), []
    df, (_, dim) = result[DF.name], result[MEAN.name].shape
    kinds = {
        INTERACTION: ("fluctuating asymmetry, with the error", BLUE),
        RESIDUALS: ("digitising error", ORANGE),
    }
    squares = {
        term: result[LANDMARK_SS.name].sel(term=term).values / int(df.sel(term=term)) / dim
        for term in kinds
        if term in df["term"] and df.sel(term=term)
    }
    factor = shapes.magnification(views, views.reference + 3 * np.sqrt(np.max(list(squares.values())) / dim))
    for term, variance in squares.items():
        label, colour = kinds[term]
        marks.append(
            shapes.ellipses(views, views.reference, factor**2 * variance[:, None, None] * np.eye(dim), colour)
        )
        legend.append(Key(label, colour, "line"))
    marks += [*views.shape(views.reference, INK, 3), views.labels(views.reference), *views.titles()]
    return [Panel(marks, title=f"At each landmark{times(factor)}", legend=legend)]


def _checks(result: xr.Dataset, of: str) -> list[Assessment]:
    if REPEATABILITY.name not in result:
        return []
    value = float(result[REPEATABILITY.name])
    evidence = f"The repeatability of {of} is {value:.2f}."
    if value >= _REPEATABLE:
        return [Assessment("good", "Digitising error is small.", evidence)]
    return [
        Assessment("caution", "Digitising error is large.", f"{evidence} Digitise more often, and average.")
    ]


def section(step: Step) -> Section:
    result, options, sided = step.result, step.options, DIRECTIONAL.name in step.result
    meaning = "Side is directional asymmetry, and individual:side fluctuating asymmetry. " * sided
    meaning += "The residuals are digitising error."
    # A symmetric object's own mean has no directional asymmetry in it.
    views = significance.views_of(result) if options["pairs"] else step.sample.views
    blocks: list[Figure | Table] = [
        Figure("Where the variation lies", meaning, significance.shares(result), 1),
        significance.term_table(result, meaning),
        Figure(
            "The scatter at each landmark",
            "The circles would hold 95% of round scatter.",
            landmark_errors(result, views),
            1,
        ),
    ]
    if sided and result[P.name].sel(term=SIDE) <= LEVEL:
        caption = "The grid bends the mean shape by the mean difference between the sides."
        blocks.append(Figure("Directional asymmetry", caption, directional_asymmetry(result, views), 1))
    if sided:
        caption = "The distance between an individual's sides, once the directional asymmetry is taken out."
        blocks.append(Figure("Fluctuating asymmetry", caption, fluctuating_asymmetry(result), 1))
    parts = "individuals, sides, their interaction" if sided else "individuals"
    source = "Klingenberg, Barluenga and Meyer 2002" if options["pairs"] else "Klingenberg and McIntyre 1998"
    method = (
        f"Variation was divided among {parts} and digitising error by Procrustes analysis of variance ({source}), "
        f"and tested by {significance.randomised(options)}."
    )
    checks = _checks(result, "fluctuating asymmetry" if sided else "shape")
    title, lead = "Asymmetry" if sided else "Measurement error", 1 if sided else len(step.summary) - 1
    findings = [line for at, line in enumerate(step.summary) if at != lead]
    return Section(title, blocks, method, step.summary[lead], findings, checks)
