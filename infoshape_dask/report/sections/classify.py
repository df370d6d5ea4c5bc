"""A model of known groups."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture.classify import (
    CONFUSION,
    VARIATE_EFFECT,
    VARIATE_SHARE,
    VARIATES,
)
from infoshape_dask.report.content import Assessment, Figure, Section, Step
from infoshape_dask.report.drawing.colours import INK
from infoshape_dask.report.drawing.marks import Array, Panel, on_one_scale, shortened
from infoshape_dask.report.figures import charts, shapes
from infoshape_dask.report.figures.sample import Groups, style, taken
from infoshape_dask.report.wording import JOINT_MODEL, listed

_MOST_DRAWN = 6  # groups
_POOR = 0.7  # of a group's held-out specimens


def variates(model: xr.Dataset, groups: Groups, rows: Array, ids: Array | None = None) -> Panel:
    """The specimens in `rows` on the first two canonical variates."""
    count = model.sizes["specimen"]
    shares, scores = model[VARIATE_SHARE.name].values[:2], taken(model[VARIATES.name][:, :2], rows, count)
    labels = [f"Variate {number} ({share:.0%} between groups)" for number, share in enumerate(shares, 1)]
    return charts.ordination(scores, labels, groups, ids)


def confusion(model: xr.Dataset) -> Panel:
    """The held-out specimens' known groups against those that they were given."""
    names = [str(name) for name in model["cluster"].values]
    return charts.confusion(model[CONFUSION.name].values, names, names, "Known group", "Group given")


def _shapes(step: Step, groups: Groups) -> list[Figure]:
    views, model = step.sample.views, step.result
    centres, names = model[schema.CENTRE.name].values[:_MOST_DRAWN], Groups.of(model["cluster"].values).names
    factor = shapes.magnification(views, centres)
    colours = {name: style(group)[0] for group, name in enumerate(groups.names)}
    grids = [
        shapes.deformation(views, centre, factor, colours.get(name, INK), shortened(name))
        for name, centre in zip(names, centres, strict=False)
    ]
    which = f" These are the first {len(grids)} of {len(names):,}." * (len(grids) < len(names))
    caption = f"Each grid bends the overall mean shape into a group's. {shapes.enlarged(factor)}{which}"
    figures = [Figure("The groups' mean shapes", caption, on_one_scale(grids), views.for_panels(len(grids)))]
    if len(names) > 2:  # between two groups, the variate is the difference that has just been drawn
        scores = step.sample.take(model[VARIATES.name][:, :2])
        ends = views.reference + scores.max(axis=0)[:, None, None] * model[VARIATE_EFFECT.name].values[:2]
        factor = shapes.magnification(views, ends)
        grids = [shapes.deformation(views, end, factor, INK, f"Variate {n}") for n, end in enumerate(ends, 1)]
        caption = (
            f"Each grid bends the mean shape into the one at a variate's high end. {shapes.enlarged(factor)}"
        )
        figures.append(Figure("What the variates mean", caption, on_one_scale(grids), views.for_panels(2)))
    return figures


def _checks(step: Step) -> list[Assessment]:
    counts, names = step.result[CONFUSION.name].values, step.result["cluster"].values
    evidence = f"Specimens were labelled by fits that never saw them, in {step.options['folds']} folds. "
    if individuals := step.options["individuals"]:
        evidence += f"Those of one {individuals} were held out together."
    else:
        evidence += "If several come from one individual, set individuals, or the accuracy will be too high."
    checks = [Assessment("good", "The accuracy is cross-validated.", evidence)]
    poor = np.flatnonzero(counts.diagonal() < _POOR * counts.sum(axis=1))
    if len(poor):
        which = listed((f"{names[at]} ({counts[at, at]:,} of {counts[at].sum():,})" for at in poor), 5)
        checks.append(Assessment("caution", "Some groups are often missed.", f"Rightly labelled: {which}."))
    return checks


def section(step: Step) -> Section:
    model, column = step.result, step.options["labels"]
    groups, counts = Groups.of(step.labels(column)), model[CONFUSION.name].values
    caption = (
        "Canonical variates are the axes that best part the known groups; fitted to these same specimens, they "
        "exaggerate the gaps. The table is the fair test: it counts held-out specimens, with the right answers "
        "on its diagonal."
    )
    panels = [variates(model, groups, step.sample.rows, step.sample.ids), confusion(model)]
    across = 1 if model.sizes["cluster"] > 8 else 2
    right, tested = int(counts.trace()), int(counts.sum())
    guess = counts.sum(axis=1).max() / max(tested, 1)
    return Section(
        "Known groups",
        [
            Figure(f"How shape tells {column} apart", caption + step.sample.caveat(), panels, across),
            *_shapes(step, groups),
        ],
        f"The groups of {column} were modelled by {JOINT_MODEL}, and tested by {step.options['folds']}-fold "
        "cross-validation.",
        f"Shape gives the right “{column}” for {right:,} of {tested:,} held-out specimens." if tested else "",
        [f"That is {right / tested:.1%}; always naming the largest group would give {guess:.1%}."]
        if tested
        else [],
        _checks(step) if tested else [],
    )
