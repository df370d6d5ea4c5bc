"""The joint model fitted to known groups, and its canonical variates."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture
from infoshape_dask.analyses.clustering.student_mixture.held_out import calibrated_cut
from infoshape_dask.analyses.clustering.student_mixture.model import Model
from infoshape_dask.analyses.clustering.student_mixture.passes import improve
from infoshape_dask.analyses.clustering.student_mixture.sampling import sampled, shapes_at
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.analyses.clustering.student_mixture.tuning import tuned, with_ridge
from infoshape_dask.engine import grouped, taking
from infoshape_dask.engine.blocks import run
from infoshape_dask.engine.columns import Column
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.stats.group_means import without_outliers

_SAMPLE = 4000  # specimens that give the components


class Teaching(NamedTuple):
    """What is known of a cohort's specimens besides their shapes."""

    labels: Column  # with no group empty
    units: Column  # the individuals
    size: SizeAxis | None
    seed: int


class _Sample(NamedTuple):
    """Some ordinary specimens of every group."""

    shapes: Array
    labels: Labels
    units: Labels
    sizes: Array | None  # if those are used


def fit_known(cohort: xr.Dataset, teaching: Teaching) -> Model:
    """The model of an aligned cohort."""
    labels, (shapes, own, units, sizes) = _ordinary(cohort, teaching)
    ((start, ridge),) = run([partial(tuned, shapes, sizes, teaching.size, own, units)])
    groups, counts = improve(start, cohort, labels, known=True)[0].groups, grouped.sizes(labels)
    return replace(start, groups=replace(with_ridge(groups, ridge), shares=counts / counts.sum()))


def known_cut(model: Model, cohort: xr.Dataset, teaching: Teaching) -> float:
    """The distance beyond which a specimen is atypical of the groups that `fit_known` found."""
    shapes, labels, units, sizes = _ordinary(cohort, teaching)[1]
    (cut,) = run([partial(calibrated_cut, model, shapes, labels, units, teaching.seed, sizes)])
    return cut


def _ordinary(cohort: xr.Dataset, teaching: Teaching) -> tuple[Column, _Sample]:
    """The labels without the outliers', and a sample of the rest."""
    groups = len(grouped.sizes(teaching.labels))
    # Every member of a tiny, distinct group is isolated. Those are no mistakes.
    labels = without_outliers(cohort, teaching.labels, groups, share=0.5)
    rows = sampled(cohort, labels >= 0, _SAMPLE, groups, teaching.seed)
    if len(rarest := np.setdiff1d(range(groups), taking.take(labels, rows))):
        rows = np.union1d(rows, grouped.firsts(labels, groups)[rarest])
    sizes = taking.take(teaching.size.sizes(cohort), rows) if teaching.size else None
    own, units = taking.take(labels, rows), taking.take(teaching.units, rows)
    return labels, _Sample(shapes_at(cohort, rows), own, units, sizes)


class Variates(NamedTuple):
    """The directions in which the groups differ most for their spread."""

    origin: Array  # (p,) the mean score
    axes: Array  # (p, v) each with unit variance within groups
    shares: Array  # (v,) of the variance between groups
    places: Array  # (k, v) of the groups' centres

    @classmethod
    def of(cls, groups: StudentMixture, sizes: NDArray[np.intp]) -> "Variates":
        origin = np.average(groups.means, axis=0, weights=sizes)
        between = np.sqrt(sizes)[:, None] * (groups.means - origin) @ groups.whitener
        left, spread, right = np.linalg.svd(between, full_matrices=False)
        count = min(len(sizes) - 1, len(spread))
        signs = np.where(left[0, :count] > 0, -1, 1)  # the first group lies on the negative side
        shares = spread[:count] ** 2 / (np.square(spread).sum() or 1.0)
        axes = groups.whitener @ right[:count].T * signs
        return cls(origin, axes, shares, (groups.means - origin) @ axes)

    def of_block(self, block: tuple[Array, ...], space: Space) -> NDArray[np.float32]:
        return np.asarray((space.project(*block)[0] - self.origin) @ self.axes, np.float32)
