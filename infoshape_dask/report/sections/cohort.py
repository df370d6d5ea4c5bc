"""The specimens: what was read, what became of it, and how it lies after alignment."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.mistakes import marks
from infoshape_dask.analyses.preparation.steps.matching import OUTLINES, POINT_SETS
from infoshape_dask.cohorts.flags import captions
from infoshape_dask.engine import columns, taking
from infoshape_dask.report.content import Assessment, Figure, Section, Table
from infoshape_dask.report.drawing.marks import on_one_scale
from infoshape_dask.report.figures import charts, shapes
from infoshape_dask.report.figures.sample import Sample
from infoshape_dask.report.wording import listed

_MOST_ODD = 6
_MOST_IDS = 8
_MANY = 0.1  # of the specimens

# flag: what was done, why, and the clause for the methods
_FLAGS = {
    schema.INCOMPLETE: (
        "left out",
        "Landmarks are missing, so there is no shape to compare. Their label is −1.",
        "left out for missing landmarks",
    ),
    schema.ESTIMATED: (
        "completed",
        "Their missing landmarks were estimated from the complete specimens.",
        "completed by estimating missing landmarks",
    ),
    schema.RELABELLED: (
        "put back in order",
        "Their landmarks were digitised in another order than most. In the majority's, they are ordinary specimens.",
        "relabelled to the majority's order of landmarks",
    ),
    schema.MIRRORED: (
        "reflected",
        "They are mirror images of the others, as a left wing is of a right one.",
        "reflected to match the others' handedness",
    ),
    schema.BAD_FIT: (
        "badly fitted",
        "The template fits them much worse than it fits most, so their points may not correspond. They were used.",
        "kept although the template fitted badly",
    ),
    schema.OUTLIER: (
        "flagged as outliers",
        "No other shape is near them, which often means a slip in digitising. They get labels and distances, "
        "but stay out of means and variances.",
        "kept out of means and variances for being isolated",
    ),
    schema.DUPLICATE_OF: (
        "found to be duplicates",
        "An earlier specimen has exactly the same coordinates. Both were used.",
        "kept despite duplicating another",
    ),
    schema.SWAPPED: (
        "suspected of a swap",
        "Two landmarks fit far better in each other's place, but not beyond doubt. Nothing was changed.",
        "kept although two landmarks seemed swapped",
    ),
    schema.OTHER_UNIT: (
        "suspected of another unit",
        "Their sizes lie far apart from the others'. Their shapes were used, and nobody's size.",
        "of a size that suggested another unit",
    ),
}
_UNDONE = (schema.MIRRORED, schema.RELABELLED)  # no reason for doubt, however many
_DRAWN = {
    schema.RELABELLED: "relabelled specimens",
    schema.OUTLIER: "outliers",
    schema.SWAPPED: "suspected swaps",
}


class Flagged(NamedTuple):
    """The specimens that have one flag."""

    total: int
    rows: columns.Rows  # the first few
    captions: list[str]  # their ids, each with what the flag says of it


Findings = dict[schema.Variable, Flagged]


def _findings(cohort: xr.Dataset) -> Findings:
    found = {}
    for flag in (flag for flag in _FLAGS if flag.name in cohort):
        column, details = marks(cohort, flag)
        rows, total = taking.marked(column, _MOST_IDS)
        if total:
            found[flag] = Flagged(total, rows, captions(cohort, rows, details))
    return found


def extent(sample: Sample) -> str:
    """Such as "189 specimens of 42 landmarks in 2-D"."""
    specimens = schema.counted(sample.cohort.sizes["specimen"], "specimen")
    return f"{specimens} of {schema.counted(len(sample.mean), 'landmark')} in {sample.mean.shape[1]}-D"


def section(sample: Sample) -> Section:
    cohort = sample.cohort
    flagged, own = _findings(cohort), schema.user_columns(cohort)
    text = [f"The job read {extent(sample)}" + (f", with the columns {listed(own)}." if own else ".")]
    variances = np.trace(cohort[schema.LANDMARK_COVARIANCE.name].values, axis1=1, axis2=2)
    if len(variances) > 3 and variances.any():
        share = np.sort(variances)[-3:].sum() / variances.sum()
        text.append(
            f"Variation is greatest at {sample.views.greatest(variances)}, which hold {share:.0%} of it."
        )
    if sample.views.is_outline:
        caption = "Grey lines are the specimens' outlines, and the blue one is the mean shape."
    else:
        caption = "Grey dots are the specimens' landmarks, and blue ones the mean shape."
    if sample.views.is_numbered:
        caption += " Each ellipse would hold 95% of a Gaussian with that landmark's covariance."
    caption += sample.caveat(shapes.scattered(sample.views))
    title = "The aligned landmarks" if cohort.attrs.get("alignment") else "The landmarks, as they were given"
    blocks: list[Figure | Table] = [Figure(title, caption, [shapes.landmarks(sample)], 1)]
    if flagged:
        rows = [
            (
                _FLAGS[flag][0].capitalize(),
                found.total,
                _FLAGS[flag][1],
                listed(found.captions, _MOST_IDS, found.total),
            )
            for flag, found in flagged.items()
        ]
        where = "Each has a column in specimens.csv."
        blocks.append(
            Table("Specimens that were treated differently", where, ("What", "Count", "Why", "Which"), rows)
        )
    blocks += [_odd(sample, flag, flagged[flag]) for flag in _DRAWN if flag in flagged]
    if schema.ASYMMETRY.name in cohort:
        panel = charts.histogram(sample.take(schema.ASYMMETRY.name), "Asymmetry")
        caption = "Each specimen's distance from its own symmetric component, which is what was analysed."
        blocks.append(Figure("Asymmetry", caption + sample.caveat(len(sample.rows)), [panel]))
    return Section(
        "The specimens", blocks, _method(sample, flagged), checks=_checks(sample, flagged), text=text
    )


def _odd(sample: Sample, flag: schema.Variable, found: Flagged) -> Figure:
    shown, what = found.rows[:_MOST_ODD], _DRAWN[flag]
    panels, names = [], list(enumerate(sample.views.names))
    for title, shape in zip(found.captions, sample.shapes_at(shown), strict=False):
        told = re.search(r"\((.+?) (?:and|to) (.+?)(?: reversed.*| started at .+)?\)$", title)
        pair = [at for at, name in names if told and name in told.groups()]
        panels.append(
            replace(shapes.against_mean(sample.views, shape, np.array(pair) if pair else None), title=title)
        )
    which = "farthest from their place" if flag is schema.OUTLIER else "that its title gives"
    caption = (
        f"Each specimen's landmarks (red) are tied to the mean shape's (grey). The two {which} are named."
    )
    title = (
        f"The {what}" if len(shown) == found.total else f"The first {len(shown)} of {found.total:,} {what}"
    )
    return Figure(title, caption, on_one_scale(panels), sample.views.across)


def _checks(sample: Sample, flagged: Findings) -> list[Assessment]:
    count, checks = sample.cohort.sizes["specimen"], []
    for flag, found in flagged.items():
        doubtful = flag is schema.OTHER_UNIT or (flag not in _UNDONE and found.total > _MANY * count)
        claim = f"{_FLAGS[flag][0].capitalize()}: {found.total:,} of {schema.counted(count, 'specimen')}."
        checks.append(Assessment("caution" if doubtful else "note", claim, _FLAGS[flag][1]))
    if not flagged:
        checks.append(
            Assessment(
                "good", "Every specimen was used as it is.", "None was left out, reflected or flagged."
            )
        )
    # A flag's own note ends with the ids that the table lists.
    told = [f": {captions(sample.cohort, found.rows[:1])[0]}" for found in flagged.values()]
    notes = [
        note
        for note in sample.cohort.attrs.get("notes", [])
        if not (re.match(r"\d|The landmarks that|Size cannot", note) and any(part in note for part in told))
    ]
    return checks + [Assessment("note", "", note) for note in notes]


def _method(sample: Sample, flagged: Findings) -> str:
    alignment = sample.cohort.attrs.get("alignment")
    sentences = [f"We analysed {extent(sample)}."]
    steps = {step["step"] for step in sample.cohort.attrs.get(schema.STEPS, [])}
    if OUTLINES in steps:
        sentences.append(
            "These were spaced evenly along each outline, from the start and in the direction that best matched a "
            "template."
        )
    if POINT_SETS in steps:
        sentences.append(
            "These were the centres of a mixture of Gaussians, fitted to each point set by coherent point drift "
            "(Myronenko and Song 2010)."
        )
    if not alignment:
        sentences.append("The coordinates were taken as already registered.")
    else:
        size = "scaled to unit centroid size" if alignment["scale"] else "with their size kept"
        sentences.append(f"They were superimposed by generalised Procrustes analysis (Goodall 1991), {size}.")
        if over := [name for name in ("curves", "surfaces") if alignment.get(name)]:
            criterion = (
                "bending energy" if alignment["sliding"] == "bending-energy" else "the Procrustes distance"
            )
            sentences.append(f"Semilandmarks were slid along their {listed(over)} to minimise {criterion}.")
        if alignment["pairs"]:
            sentences.append("Only the symmetric component of each shape was kept.")
    if flagged:
        clauses = (
            f"{found.total:,} {'was' if found.total == 1 else 'were'} {_FLAGS[flag][2]}"
            for flag, found in flagged.items()
        )
        sentences.append(f"Of the specimens, {listed(clauses)}.")
    return " ".join(sentences)
