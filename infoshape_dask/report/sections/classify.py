"""A model of known groups."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture import findings
from infoshape_dask.analyses.clustering.student_mixture.classify import (
    VARIATE_EFFECT,
    VARIATE_SHARE,
    VARIATES,
)
from infoshape_dask.engine import taking
from infoshape_dask.report.content import Assessment, Figure, Section, Step
from infoshape_dask.report.drawing.colours import INK
from infoshape_dask.report.drawing.marks import Array, Panel, on_one_scale, shortened
from infoshape_dask.report.figures import charts, shapes
from infoshape_dask.report.figures.sample import MOST_POINTS, Groups, caveat, style, taken, thinned
from infoshape_dask.report.wording import JOINT_MODEL, listed

_MOST_DRAWN = 6  # groups
_POOR = 0.7  # of a group's held-out specimens


def drawn_rows(model: xr.Dataset, most: int = MOST_POINTS) -> Array:
    """The specimens that `variates` can show: those that were held out, if the model stored their scores."""
    rows = model[findings.TESTED.name].values if _has_held_out(model) else np.arange(model.sizes["specimen"])
    return rows[thinned(len(rows), most)]


def _has_held_out(model: xr.Dataset) -> bool:
    return bool(model.sizes.get("tested"))


def known_groups(model: xr.Dataset, rows: Array) -> Groups:
    """The groups of some `drawn_rows`: as known, or as given if the model did not store those."""
    if not _has_held_out(model):
        return Groups.of(taken(model[schema.LABEL.name], rows, model.sizes["specimen"]))
    return Groups(_of_tested(model, findings.TESTED_GROUP, rows), _names(model))


def _of_tested(model: xr.Dataset, variable: schema.Variable, rows: Array) -> Array:
    return model[variable.name].values[model[findings.TESTED.name].values.searchsorted(rows)]


def variates(model: xr.Dataset, rows: Array, groups: Groups | None = None, ids: Array | None = None) -> Panel:
    """Some `drawn_rows` on the first two canonical variates, by default in their known groups."""
    if _has_held_out(model):
        scores, kind = _of_tested(model, findings.HELD_OUT_VARIATES, rows)[:, :2], "Held-out variate"
    else:
        scores, kind = taken(model[VARIATES.name][:, :2], rows, model.sizes["specimen"]), "Variate"
    shares = model[VARIATE_SHARE.name].values[:2]
    labels = [f"{kind} {number} ({share:.0%} between groups)" for number, share in enumerate(shares, 1)]
    return charts.ordination(scores, labels, groups or known_groups(model, rows), ids)


def _names(model: xr.Dataset) -> list[str]:
    return Groups.of(model["cluster"].values).names


def confusion(model: xr.Dataset) -> Panel:
    """The held-out specimens' known groups against those that they were given."""
    names = [str(name) for name in model["cluster"].values]
    return charts.confusion(model[findings.CONFUSION.name].values, names, names, "Known group", "Group given")


def _shapes(step: Step) -> list[Figure]:
    views, model = step.sample.views, step.result
    centres, names = model[schema.CENTRE.name].values[:_MOST_DRAWN], _names(model)
    factor = shapes.magnification(views, centres)
    grids = [
        shapes.deformation(views, centre, factor, style(group)[0], shortened(name))
        for group, (name, centre) in enumerate(zip(names, centres, strict=False))
    ]
    which = f" These are the first {len(grids)} of {len(names):,}." * (len(grids) < len(names))
    caption = f"Each grid bends the overall mean shape into a group's. {shapes.enlarged(factor)}{which}"
    caption += " Differences like these can come by chance." * (findings.p_value(model) > findings.LEVEL)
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
    model = step.result
    counts, names = model[findings.CONFUSION.name].values, model["cluster"].values
    if reason := model.attrs.get(findings.UNTESTABLE):
        return [Assessment("note", "The accuracy is no evidence that the groups are real.", reason)]
    evidence = f"Specimens were labelled by fits that never saw them, in {step.options['folds']} folds. "
    if how := model.attrs.get(findings.REPLICATES):
        evidence += f"{how} Those of one individual were held out together."
    else:
        evidence += "Each was taken as an individual of its own."
    if np.isnan(findings.p_value(model)):
        return [Assessment("note", "The accuracy is cross-validated, but was not tested.", evidence)]
    if not findings.beats_chance(model):
        return [
            Assessment("caution", "The model does no better than always naming the largest group.", evidence)
        ]
    checks = [Assessment("good", "The accuracy is cross-validated, and better than chance.", evidence)]
    poor = np.flatnonzero(counts.diagonal() < _POOR * counts.sum(axis=1))
    if len(poor):
        which = listed((f"{names[at]} ({counts[at, at]:,} of {counts[at].sum():,})" for at in poor), 5)
        checks.append(Assessment("caution", "Some groups are often missed.", f"Rightly labelled: {which}."))
    return checks


def section(step: Step) -> Section:
    model, column, cohort = step.result, step.options["labels"], step.sample.cohort
    rows, tested = drawn_rows(model), int(model[findings.CONFUSION.name].sum())
    caption = "Canonical variates are the axes that best part the known groups. " + (
        "Each specimen is placed by a fit that never saw it. "
        if _has_held_out(model)
        else "Fitted to these same specimens, they exaggerate the gaps. "
    )
    caption += "The table counts held-out specimens, with the right answers on its diagonal."
    caption += caveat(len(rows), tested)
    rows = rows[~taking.take(cohort.variables[schema.OUTLIER.name].data, rows)]
    ids = None if step.sample.ids is None else taking.take(cohort.variables["specimen"].data, rows)
    panels = [variates(model, rows, ids=ids), confusion(model)]
    across = 1 if model.sizes["cluster"] > 8 else 2
    size = " and log centroid size" * bool(step.options.get("size"))
    return Section(
        "Known groups",
        [Figure(f"How shape{size} parts “{column}”", caption, panels, across), *_shapes(step)],
        f"The groups of {column} were modelled by {JOINT_MODEL}{size}, and tested by {step.options['folds']}-fold "
        "cross-validation, on which the probabilities were calibrated.",
        findings.headline(model, column) if tested and not np.isnan(findings.p_value(model)) else "",
        findings.figures(model),
        _checks(step) if tested else [],
    )
