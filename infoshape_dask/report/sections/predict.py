"""New specimens, labelled by a stored model."""

import numpy as np

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.novelty import CHANCE, NOVEL
from infoshape_dask.analyses.clustering.predict import ATYPICAL
from infoshape_dask.analyses.clustering.student_mixture.model import CUT
from infoshape_dask.engine import taking
from infoshape_dask.report.content import MOST_ROWS, Assessment, Figure, Section, Step, Table
from infoshape_dask.report.drawing.colours import INK
from infoshape_dask.report.drawing.marks import pairs, segments
from infoshape_dask.report.figures import charts
from infoshape_dask.report.figures.sample import Groups, taken
from infoshape_dask.report.wording import listed

_MANY = 0.1  # of the specimens


def _novelty(step: Step, count: int) -> list[Assessment]:
    if NOVEL.name not in step.result:
        return []
    rows, novel = taking.marked(step.result[NOVEL.name].data, 5)
    if not novel:
        return []
    claim = f"{novel:,} of {count:,} specimens {'is' if novel == 1 else 'are'} novel."
    names = listed(taking.take(step.result.variables["specimen"].data, rows), 5, novel)
    evidence = (
        f"Their neighbours are other new specimens rather than the model's: {names}. That shows a new kind, or "
        f"another way of digitising; chance alone marks up to {CHANCE:.0%}."
    )
    return [Assessment("caution" if novel > max(_MANY * count, 2) else "note", claim, evidence)]


def section(step: Step) -> Section:
    result, kind = step.result, step.result.attrs["model"]
    groups = (Groups.of if "cluster" in result.coords else Groups.clusters)(result[schema.LABEL.name].values)
    distances, atypical = result[schema.DISTANCE.name].values, int(result[ATYPICAL.name].values.sum())
    count = int(groups.sizes.sum())
    order = np.argsort(-groups.sizes, kind="stable")[: np.count_nonzero(groups.sizes)]
    spread = charts.histogram(distances, "Distance to the centre of the group given")
    if np.isfinite(cut := float(result[CUT.name])):
        line = segments(pairs(cut, 0), pairs(cut, spread.corners()[1, 1]), INK, dashed=True)
        spread.marks = [*spread.marks, line]
    panels = [charts.bars(groups.sizes[order], [groups.names[at] for at in order], "Specimens"), spread]
    caption = "Every specimen gets its nearest group. One beyond the dashed line is atypical even of that."
    rows = np.argsort(-distances)[: min(count, MOST_ROWS)]
    ids = taken(result["specimen"], rows, len(distances))
    farthest = [
        (
            name,
            groups.names[groups.codes[row]],
            float(distances[row]),
            "atypical" * bool(distances[row] > cut),
        )
        for name, row in zip(ids, rows, strict=True)
    ]
    check = Assessment(
        "good", "No specimen is atypical.", "Each is as near to its group as the model's own specimens are."
    )
    if atypical:
        evidence = (
            "They are unlike any of the model's groups, and so may be of a kind that it has never seen."
        )
        claim = f"{atypical:,} of {count:,} specimens {'is' if atypical == 1 else 'are'} atypical."
        check = Assessment("caution" if atypical > _MANY * count else "note", claim, evidence)
    return Section(
        "Predictions",
        [
            Figure("The labels given", caption, panels),
            Table(
                "The specimens farthest from their group",
                "specimens.csv has every specimen's label.",
                ("Specimen", "Label", "Distance", ""),
                farthest,
            ),
        ],
        f"Specimens were put into the frame of a stored {kind} model, and labelled by it.",
        f"The model labelled {schema.counted(count, 'specimen')}, and found {atypical or 'none'} atypical.",
        step.summary[:1],
        [check, *_novelty(step, count)],
    )
