"""The regression of shape on covariates: fitted, removed, put back, and repeated on other specimens.

A cohort lists its adjustments in an attribute, and holds their slopes one after another in `covariate_effect`.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from operator import add
from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.covariates import Covariate, design, value_blocks
from infoshape_dask.cohorts.moments import coordinate_blocks, fitted_moments, joined_like
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.io.seals import sealed

_COLLINEAR = 1e-11  # of a sum of squares: less is rounding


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


def adjusted(cohort: xr.Dataset, names: Sequence[str], within: str | None) -> xr.Dataset:
    """An aligned `cohort` less its regression on the covariates `names`, with the variances that are left."""
    new = _fitted(cohort, names, within)
    cohort = recorded(_shifted(cohort, new, -1), [*of(cohort), new])
    return cohort.assign(schema.LANDMARK_COVARIANCE(fitted_moments(cohort).covariance))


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
        cohort = adjusted(cohort, item.names, item.within)
    return cohort


def _fitted(cohort: xr.Dataset, names: Sequence[str], within: str | None) -> Adjustment:
    """Centring the covariates within groups gives the pooled slopes, with no need for the groups' mean shapes."""
    fitted, mean = schema.fitted(cohort), cohort[schema.MEAN_SHAPE.name].values
    covariates = [Covariate.named(cohort, name).centred(cohort, fitted) for name in names]
    groups = (
        np.zeros(len(fitted), np.int32) if within is None else schema.codes(schema.column(cohort, within))[0]
    )
    groups[~fitted] = schema.LEFT_OUT
    if groups.max() < 0:
        raise InfoshapeError(f"within: no specimen has a value of {within}")
    means = np.hstack([item.means(item.values(cohort), groups) for item in covariates])
    blocks = coordinate_blocks(cohort).zip(
        value_blocks(cohort, covariates), Blocks.of(groups, rows_of(cohort))
    )
    sums = blocks.map(_products, covariates, means, mean).fold(add, "fitting the regression")
    total, gram, cross = np.split(sums, [1, 1 + len(sums)], axis=1)
    varies = np.diagonal(gram) > _COLLINEAR * total[:, 0]
    start = 0
    for item in covariates:
        if not varies[start : start + len(item.centre)].any():
            where = f" within any {within}" if within else ""
            raise InfoshapeError(f"the covariate {item.name} does not vary{where}, so it has no slope")
        start += len(item.centre)
    # At a common scale, so that a covariate in small units is not taken for a collinear one.
    scale = (varies / np.sqrt(np.where(varies, np.diagonal(gram), 1.0)))[:, None]
    slopes, _, rank, _ = np.linalg.lstsq(scale * gram * scale.T, scale * cross, rcond=_COLLINEAR)
    if rank >= np.count_nonzero(groups >= 0) - np.count_nonzero(group_sizes(groups)):
        raise InfoshapeError(
            "these covariates would fit every specimen exactly: use fewer, or more specimens"
        )
    return Adjustment(covariates, within, (scale * slopes).reshape(-1, *mean.shape))


def _products(block: tuple[Any, ...], covariates: list[Covariate], means: Array, mean: Array) -> Array:
    """For each term: its sum of squares before centring, and its products with the terms and the coordinates."""
    coordinates, values, groups = (part[block[2] >= 0] for part in block)
    terms = design(values, covariates)
    total = np.square(terms).sum(axis=0) + len(terms) * _COLLINEAR * np.square(_centres(covariates))
    terms -= means[groups]
    return np.column_stack([total, terms.T @ terms, terms.T @ (coordinates - mean).reshape(-1, mean.size)])


def _centres(covariates: list[Covariate]) -> Array:
    return np.concatenate([item.centre for item in covariates])


def _shifted(cohort: xr.Dataset, adjustment: Adjustment, sign: int) -> xr.Dataset:
    blocks = coordinate_blocks(cohort).zip(value_blocks(cohort, adjustment.covariates))
    blocks_after = blocks.map(_plus_effect, adjustment.covariates, sign * adjustment.effect)
    before = cohort[schema.COORDINATES.name].data
    return sealed(cohort.assign(schema.COORDINATES(joined_like(before, blocks_after, rows_of(cohort)))))


def _plus_effect(block: tuple[Any, ...], covariates: list[Covariate], effect: Array) -> Array:
    coordinates, values = block
    return np.asarray(coordinates + np.tensordot(design(values, covariates), effect, 1))
