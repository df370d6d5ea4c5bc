"""The regression of shape on covariates: fitted, removed, put back, and repeated on other specimens.

A cohort lists its adjustments in an attribute, and holds their slopes one after another in `covariate_effect`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.covariates import Covariate, design, value_blocks
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.cohorts.moments import coordinate_blocks, fitted_moments, joined_like
from infoshape_dask.engine import columns
from infoshape_dask.engine.levels import combinations, in_order
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.io.seals import sealed
from infoshape_dask.stats.design import Design
from infoshape_dask.stats.formula import Formula, Term
from infoshape_dask.stats.linear_model import LinearModel, difference
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.shape_fit import ShapeFit
from infoshape_dask.stats.units import Units


@dataclass(frozen=True)
class Adjustment:
    """One regression that was removed."""

    covariates: list[Covariate]
    within: str | None
    effect: Array  # (terms, K, d)
    settled: bool = False  # the specimens were averaged since, so it cannot be put back

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.covariates]


def of(source: xr.Dataset) -> list[Adjustment]:
    """The adjustments of a cohort or a model, in order."""
    found, start = [], 0
    for entry in source.attrs.get(schema.ADJUSTMENTS, []):
        covariates = [Covariate(**item) for item in entry["covariates"]]
        stop = start + sum(len(item.centre) for item in covariates)
        effect = source[schema.COVARIATE_EFFECT.name].values[start:stop]
        found.append(Adjustment(covariates, entry["within"], effect, entry["settled"]))
        start = stop
    return found


def recorded(cohort: xr.Dataset, adjustments: Sequence[Adjustment]) -> xr.Dataset:
    """`cohort`, said to have had exactly these `adjustments`."""
    cohort = cohort.drop_vars(schema.COVARIATE_EFFECT.name, errors="ignore")
    cohort.attrs = {key: value for key, value in cohort.attrs.items() if key != schema.ADJUSTMENTS}
    if not adjustments:
        return cohort
    entries = [
        {"covariates": list(map(asdict, item.covariates)), "within": item.within, "settled": item.settled}
        for item in adjustments
    ]
    effect = schema.COVARIATE_EFFECT(np.concatenate([item.effect for item in adjustments]))
    return cohort.assign(effect).assign_attrs({schema.ADJUSTMENTS: entries})


def same(first: xr.Dataset, second: xr.Dataset) -> bool:
    """Whether two cohorts or models had the very same effects removed."""
    ours, theirs = of(first), of(second)
    return len(ours) == len(theirs) and all(
        a.covariates == b.covariates and np.array_equal(a.effect, b.effect)
        for a, b in zip(ours, theirs, strict=True)
    )


def adjusted(cohort: xr.Dataset, names: Sequence[str], within: str | None) -> tuple[xr.Dataset, float]:
    """An aligned `cohort` less its regression on the covariates `names`, with the variances that are left.

    Also the share of the variance that went: of that within the groups, if there are any.
    """
    new, share = _fitted(cohort, names, within)
    cohort = recorded(_shifted(cohort, new, -1), [*of(cohort), new])
    return cohort.assign(schema.LANDMARK_COVARIANCE(fitted_moments(cohort).covariance)), share


def undone(cohort: xr.Dataset) -> tuple[xr.Dataset, list[Adjustment]]:
    """`cohort` with its effects put back, and the adjustments that remain because they are settled."""
    adjustments = of(cohort)
    for item in adjustments:
        cohort = cohort if item.settled else _shifted(cohort, item, 1)
    return recorded(cohort, []), [item for item in adjustments if item.settled]


def repeated(frame: xr.Dataset, cohort: xr.Dataset, settled: list[Adjustment]) -> xr.Dataset:
    """A `cohort` on the mean of `frame` with the frame's adjustments, of which it has had the `settled` ones."""
    wanted, count = of(frame), len(settled)
    if [item.names for item in wanted[:count]] != [item.names for item in settled]:
        raise InfoshapeError(
            "these specimens were adjusted and averaged, and those that they are compared with were not adjusted "
            "for the same covariates"
        )
    for item in wanted[count:]:
        cohort = _shifted(cohort, item, -1)
    return recorded(cohort, [replace(item, settled=index < count) for index, item in enumerate(wanted)])


def relearnt(source: xr.Dataset, cohort: xr.Dataset, settled: int) -> xr.Dataset:
    """`cohort` adjusted as `source` was, by slopes of its own. It has had the first `settled` adjustments."""
    adjustments = of(source)
    cohort = recorded(cohort, adjustments[:settled])
    for item in adjustments[settled:]:
        cohort = adjusted(cohort, item.names, item.within)[0]
    return cohort


def _fitted(cohort: xr.Dataset, names: Sequence[str], within: str | None) -> tuple[Adjustment, float]:
    """An intercept for each group gives the pooled slopes."""
    fitted = columns.given(fitted_flags(cohort))
    covariates = [Covariate.named(cohort, name) for name in names]
    groups = None if within is None else in_order(columns.named(cohort, within))[0]
    units = Units.each(fitted if groups is None else fitted & (groups >= 0))
    if not units.count:
        raise InfoshapeError(f"within: no specimen has a value of {within}")
    predictors, usual = [item.predictor(cohort) for item in covariates], Subset(fitted)
    covariates = [
        item.centred(usual.of(each.values)) for item, each in zip(covariates, predictors, strict=True)
    ]
    predictors = [each.on(units) for each in predictors]
    intercepts = None if groups is None else combinations(units.shared(groups))
    model = LinearModel(Design.of(Formula.of(*predictors)), intercepts)
    for term in model.terms:
        if not len(model.hypothesis(term, []).tested):
            where = f" within any {within}" if within else ""
            raise InfoshapeError(f"the covariate {term[0]} does not vary{where}, so it has no slope")
    if model.residual_df < 1:
        raise InfoshapeError(
            "these covariates would fit every specimen exactly: use fewer, or more specimens"
        )
    rows = [row for pair in zip(covariates, predictors, strict=True) for row in _steps(model.design, *pair)]
    fit = ShapeFit.of(cohort, units, model)
    share = 1 - fit.residual.sum() / fit.total.sum() if fit.total.sum() > 0 else 0.0
    return Adjustment(covariates, within, fit.changes(model.estimators(rows)[0])), share


def _steps(design: Design, covariate: Covariate, predictor: Predictor) -> Iterator[dict[Term, Array]]:
    """The change in the design for each of a covariate's terms. A level that only outliers have makes none."""
    name, present = predictor.name, predictor.levels or ()
    if covariate.levels is None:
        yield difference(design.row({name: 1}), design.row({name: 0}))
    for level in covariate.levels or ():
        yield difference(design.row({name: present.index(level)} if level in present else {}), design.row({}))


def _shifted(cohort: xr.Dataset, adjustment: Adjustment, sign: int) -> xr.Dataset:
    blocks = coordinate_blocks(cohort).zip(value_blocks(cohort, adjustment.covariates))
    blocks_after = blocks.map(_plus_effect, adjustment.covariates, sign * adjustment.effect)
    before = cohort[schema.COORDINATES.name].data
    return sealed(cohort.assign(schema.COORDINATES(joined_like(before, blocks_after, rows_of(cohort)))))


def _plus_effect(block: tuple[Any, ...], covariates: list[Covariate], effect: Array) -> Array:
    coordinates, values = block
    return np.asarray(coordinates + np.tensordot(design(values, covariates), effect, 1))
