"""The specimens: what was read, what became of it, and how it lies after alignment."""

from dataclasses import replace

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.report.content import Assessment, Figure, Section, Table
from infoshape_dask.report.drawing.marks import Array, on_one_scale
from infoshape_dask.report.figures import charts, shapes
from infoshape_dask.report.figures.sample import Sample, taken
from infoshape_dask.report.wording import listed

_MOST_ODD = 6
_MOST_IDS = 8
_MANY = 0.1  # of the specimens

# flag: what was done, why, and the clause for the methods
_FLAGS = {
    schema.INCOMPLETE.name: (
        "left out",
        "Landmarks are missing, so there is no shape to compare. Their label is −1.",
        "left out for missing landmarks",
    ),
    schema.ESTIMATED.name: (
        "completed",
        "Their missing landmarks were estimated from the complete specimens.",
        "completed by estimating missing landmarks",
    ),
    schema.MIRRORED.name: (
        "reflected",
        "They are mirror images of the others, as a left wing is of a right one.",
        "reflected to match the others' handedness",
    ),
    schema.OUTLIER.name: (
        "flagged as outliers",
        "No other shape is near them, which often means a slip in digitising. They get labels and distances, "
        "but stay out of means and variances.",
        "kept out of means and variances for being isolated",
    ),
    schema.DUPLICATE_OF.name: (
        "found to be duplicates",
        "An earlier specimen has exactly the same coordinates. Both were used.",
        "kept despite duplicating another",
    ),
    schema.SWAPPED.name: (
        "suspected of a swap",
        "Two landmarks fit far better in each other's place. Nothing was changed.",
        "kept although two landmarks seemed swapped",
    ),
}


def marked(flags: Array) -> Array:
    """The rows that a flag marks, whether it is true or false, or text that is mostly empty."""
    return np.flatnonzero(flags if flags.dtype == bool else flags != "")


def extent(sample: Sample) -> str:
    """Such as "189 specimens of 42 landmarks in 2-D"."""
    specimens = schema.counted(sample.cohort.sizes["specimen"], "specimen")
    return f"{specimens} of {schema.counted(len(sample.mean), 'landmark')} in {sample.mean.shape[1]}-D"


def section(sample: Sample) -> Section:
    cohort = sample.cohort
    flagged = {name: marked(cohort[name].values) for name in _FLAGS if name in cohort}
    flagged = {name: rows for name, rows in flagged.items() if len(rows)}
    columns = schema.user_columns(cohort)
    text = [f"The job read {extent(sample)}" + (f", with the columns {listed(columns)}." if columns else ".")]
    variances = np.trace(cohort[schema.LANDMARK_COVARIANCE.name].values, axis1=1, axis2=2)
    if len(variances) > 3 and variances.any():
        share = np.sort(variances)[-3:].sum() / variances.sum()
        text.append(
            f"Variation is greatest at {sample.views.greatest(variances)}, which hold {share:.0%} of it."
        )
    caption = (
        "Grey dots are the specimens' landmarks, and blue ones the mean shape. Each ellipse would hold 95% of a "
        "Gaussian with that landmark's covariance."
    )
    caption += sample.caveat(shapes.scattered(sample.views))
    title = "The aligned landmarks" if cohort.attrs.get("alignment") else "The landmarks, as they were given"
    blocks: list[Figure | Table] = [Figure(title, caption, [shapes.landmarks(sample)], 1)]
    if flagged:
        rows = [
            (
                _FLAGS[name][0].capitalize(),
                len(at),
                _FLAGS[name][1],
                listed(_named(cohort, name, at[:_MOST_IDS]), _MOST_IDS, len(at)),
            )
            for name, at in flagged.items()
        ]
        where = "Each has a column in specimens.csv."
        blocks.append(
            Table("Specimens that were treated differently", where, ("What", "Count", "Why", "Which"), rows)
        )
    for flag, title in ((schema.OUTLIER, "outliers"), (schema.SWAPPED, "suspected swaps")):
        if flag.name in flagged:
            blocks.append(_odd(sample, flag.name, flagged[flag.name], title))
    if schema.ASYMMETRY.name in cohort:
        panel = charts.histogram(sample.take(schema.ASYMMETRY.name), "Asymmetry")
        caption = "Each specimen's distance from its own symmetric component, which is what was analysed."
        blocks.append(Figure("Asymmetry", caption + sample.caveat(len(sample.rows)), [panel]))
    return Section(
        "The specimens", blocks, _method(sample, flagged), checks=_checks(sample, flagged), text=text
    )


def _named(cohort: xr.Dataset, flag: str, rows: Array) -> list[str]:
    """The ids in `rows`, each with what the flag says of it."""
    ids, details = (taken(cohort[name], rows, cohort.sizes["specimen"]) for name in ("specimen", flag))
    return [
        name if details.dtype == bool else f"{name} ({detail})"
        for name, detail in zip(ids, details, strict=True)
    ]


def _odd(sample: Sample, flag: str, rows: Array, what: str) -> Figure:
    shown = rows[:_MOST_ODD]
    panels, names = [], list(enumerate(sample.views.names))
    for title, shape in zip(_named(sample.cohort, flag, shown), sample.shapes_at(shown), strict=True):
        pair = [at for at, name in names if f"({name} and " in title or title.endswith(f" and {name})")]
        panels.append(
            replace(shapes.against_mean(sample.views, shape, np.array(pair) if pair else None), title=title)
        )
    which = "that seem swapped" if flag == schema.SWAPPED.name else "farthest from their place"
    caption = (
        f"Each specimen's landmarks (red) are tied to the mean shape's (grey). The two {which} are named."
    )
    title = f"The {what}" if len(shown) == len(rows) else f"The first {len(shown)} of {len(rows):,} {what}"
    return Figure(title, caption, on_one_scale(panels), sample.views.across)


def _checks(sample: Sample, flagged: dict[str, Array]) -> list[Assessment]:
    count, checks = sample.cohort.sizes["specimen"], []
    for name, rows in flagged.items():
        doubtful = name != schema.MIRRORED.name and len(rows) > _MANY * count
        claim = f"{_FLAGS[name][0].capitalize()}: {len(rows):,} of {schema.counted(count, 'specimen')}."
        checks.append(Assessment("caution" if doubtful else "note", claim, _FLAGS[name][1]))
    if not flagged:
        checks.append(
            Assessment(
                "good", "Every specimen was used as it is.", "None was left out, reflected or flagged."
            )
        )
    # A flag's own note ends with the ids that the table lists.
    told = [f": {schema.named(sample.cohort, rows[:1])}" for rows in flagged.values()]
    notes = [
        note
        for note in sample.cohort.attrs.get("notes", [])
        if not (note[0].isdigit() and any(part in note for part in told))
    ]
    return checks + [Assessment("note", "", note) for note in notes]


def _method(sample: Sample, flagged: dict[str, Array]) -> str:
    alignment = sample.cohort.attrs.get("alignment")
    sentences = [f"We analysed {extent(sample)}."]
    if not alignment:
        sentences.append("The coordinates were taken as already registered.")
    else:
        size = "scaled to unit centroid size" if alignment["scale"] else "with their size kept"
        sentences.append(f"They were superimposed by generalised Procrustes analysis (Goodall 1991), {size}.")
        if alignment["curves"]:
            criterion = (
                "bending energy" if alignment["sliding"] == "bending-energy" else "the Procrustes distance"
            )
            sentences.append(f"Semilandmarks were slid along their curves to minimise {criterion}.")
        if alignment["pairs"]:
            sentences.append("Only the symmetric component of each shape was kept.")
    if flagged:
        clauses = (
            f"{len(at):,} {'was' if len(at) == 1 else 'were'} {_FLAGS[name][2]}"
            for name, at in flagged.items()
        )
        sentences.append(f"Of the specimens, {listed(clauses)}.")
    return " ".join(sentences)
