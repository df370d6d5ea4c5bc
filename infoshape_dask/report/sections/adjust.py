"""The effect of covariates, and what is left without it."""

import numpy as np

from infoshape_dask.analyses.preparation.adjust import VARIANCE_REMOVED
from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.report.content import Figure, Section, Step
from infoshape_dask.report.drawing.colours import INK
from infoshape_dask.report.drawing.marks import Array, on_one_scale, shortened
from infoshape_dask.report.figures import shapes
from infoshape_dask.report.wording import listed, number

_MOST_EFFECTS = 6


def _effects(step: Step) -> dict[str, Array]:
    """The shapes that the regression expects: at a number's least and greatest, and for each category."""
    removed, sample, found, start = adjustment.of(step.result)[-1], step.sample, {}, 0
    for covariate in removed.covariates:
        slopes, start = removed.effect[start : start + len(covariate.centre)], start + len(covariate.centre)
        if covariate.levels is None:
            values = sample.take(covariate.values(sample.cohort))
            cases = np.array([values.min(), values.max()])
            names = [number(value) for value in (np.exp(cases) if covariate.log else cases)]
        else:
            cases, names = np.arange(len(covariate.levels), dtype=float), covariate.levels
        for name, terms in zip(names, covariate.terms(cases), strict=True):
            title = f"{shortened(covariate.column)} {shortened(name)}"
            found[title] = sample.mean + np.tensordot(terms, slopes, 1)
    return dict(list(found.items())[:_MOST_EFFECTS])


def section(step: Step) -> Section:
    views, effects, options = step.sample.views, _effects(step), step.options
    factor = shapes.magnification(views, np.array(list(effects.values())))
    grids = [shapes.deformation(views, shape, factor, INK, title) for title, shape in effects.items()]
    left = shapes.variation_left(step.sample, step.result, ("before", "after"))
    within = f", pooled within {options['within']}" if options["within"] else ""
    return Section(
        "Adjustment",
        [
            Figure(
                "The effect that was removed",
                f"Each grid bends the mean shape into the one that the regression expects. {shapes.enlarged(factor)}",
                on_one_scale(grids),
                views.for_panels(len(grids)),
            ),
            Figure(
                "The variation that remains",
                "Each landmark's 95% ellipse. Later analyses use the adjusted shapes.",
                [left],
                1,
            ),
        ],
        f"Shapes were replaced by their residuals from a regression on {listed(options['covariates'])}{within}, "
        f"which removed {float(step.result[VARIANCE_REMOVED.name]):.0%} of the variance"
        f"{' within those groups' * bool(within)}.",
    )
