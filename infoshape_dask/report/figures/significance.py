"""What the sections on tests of significance share: their tables, and maps of landmarks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask.analyses.statistics.significance import LEVEL, MEAN, PAIR_CORRECTED, PAIR_P, R2, TABLE
from infoshape_dask.report.content import Table
from infoshape_dask.report.drawing.colours import GREY, RED
from infoshape_dask.report.drawing.marks import Array, Key, Mark, Panel, Points, shortened
from infoshape_dask.report.figures import charts
from infoshape_dask.report.figures.views import Views

_MOST_LABELLED = 12


def views_of(result: xr.Dataset) -> Views:
    return Views(result[MEAN.name].values, result)


def shares(result: xr.Dataset) -> list[Panel]:
    """Each term's share of the variation, in the table of `anova`, `allometry` or `asymmetry`."""
    percents, terms = 100 * result[R2.name].values, result["term"].values.tolist()
    return [charts.bars(percents, terms, "Share of the variation (%)")]


def marked(views: Views, chosen: Array, title: str, meaning: tuple[str, str]) -> Panel:
    """The mean shape with the `chosen` landmarks in red, and named if they are few. `meaning` is for the legend."""
    at = np.flatnonzero(chosen)
    marks: list[Mark] = [*views.shape(views.reference, GREY, 4), *views.titles()]
    if len(at):
        marks.append(Points(views.dots(views.reference[at]), RED, 10 if len(chosen) <= 64 else 5))
    if 0 < len(at) <= _MOST_LABELLED:
        marks.append(views.labels(views.reference, at))
    return Panel(marks, title=shortened(title), legend=[Key(meaning[0], RED), Key(meaning[1], GREY)])


def p_cell(p: float) -> str:
    return "–" if np.isnan(p) else f"{p:.3f}" if p >= 0.001 else f"{p:.5f}".rstrip("0")


def term_table(result: xr.Dataset, caption: str) -> Table:
    """The analysis of variance."""
    columns = (result[item.name].values.tolist() for item in TABLE)
    rows = [
        [term, df, ss, r2, f, z, p_cell(p), error if np.isnan(error) else int(error)]
        for term, df, ss, r2, f, z, p, error in zip(result["term"].values, *columns, strict=True)
    ]
    caption += f" Z is the size of the effect among the permutations. A p over {LEVEL} is no evidence of one."
    return Table("Analysis of variance", caption, ["Term", "df", "SS", "R²", "F", "Z", "p", "Error df"], rows)


def pair_table(result: xr.Dataset, measure: str, heading: str) -> Table:
    """The pairs of groups with one `measure` of their difference, the clearest first."""
    names, values, p, corrected = (
        result[name].values for name in ("pair", measure, PAIR_P.name, PAIR_CORRECTED.name)
    )
    order = np.lexsort((-np.abs(values), corrected))
    return Table(
        "The groups in pairs",
        "Go by the corrected p, which allows for the number of pairs.",
        ["Pair", heading, "p", "Corrected p"],
        [[names[at], values[at], p_cell(p[at]), p_cell(corrected[at])] for at in order],
    )


def randomised(options: Mapping[str, Any]) -> str:
    """How the test was randomised, for the methods paragraph."""
    return f"{options['permutations']:,} permutations of residuals (Collyer and Adams 2018)"


def on_replicates(result: xr.Dataset) -> str:
    """A sentence for the methods paragraph, if there were replicates."""
    sentence = " Replicates of one individual were not counted as independent."
    return sentence if result.attrs.get("replicated") else ""
