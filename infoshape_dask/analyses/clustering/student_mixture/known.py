"""The joint model fitted to known groups, its cross-validation and its canonical variates."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from logging import LogRecord
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture
from infoshape_dask.analyses.clustering.student_mixture.held_out import calibrated_cut
from infoshape_dask.analyses.clustering.student_mixture.model import Model
from infoshape_dask.analyses.clustering.student_mixture.passes import improve
from infoshape_dask.analyses.clustering.student_mixture.points import indicators
from infoshape_dask.analyses.clustering.student_mixture.sampling import sampled, shapes_at
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.engine.blocks import run
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.geometry.tallies import Labels

_COMPONENTS = 200  # labels can tell which faint directions matter, so more are kept than for clustering
_SAMPLE = 4000  # specimens that give the components


def fit_known(cohort: xr.Dataset, labels: Labels, seed: int) -> Model:
    """For an aligned cohort whose `labels` leave no group empty."""
    labels, rows = _ordinary(cohort, labels, seed)
    sizes = group_sizes(labels)
    (start,) = run([partial(_start, shapes_at(cohort, rows), labels[rows], len(sizes))])
    model = improve(start, cohort, labels, known=True)[0]
    return Model(model.space, replace(model.groups, shares=sizes / sizes.sum()))


def known_cut(model: Model, cohort: xr.Dataset, labels: Labels, units: NDArray[np.intp], seed: int) -> float:
    """The distance beyond which a specimen is atypical of the groups that `fit_known` found."""
    labels, rows = _ordinary(cohort, labels, seed)
    (cut,) = run([partial(calibrated_cut, model, shapes_at(cohort, rows), labels[rows], units[rows], seed)])
    return cut


def _ordinary(cohort: xr.Dataset, labels: Labels, seed: int) -> tuple[Labels, NDArray[np.intp]]:
    """The labels without the outliers', and the rows of a sample of the rest."""
    outlier = schema.column(cohort, schema.OUTLIER.name)
    # Every member of a tiny, distinct group is isolated. Those are no mistakes.
    mostly_isolated = group_sizes(labels, weights=outlier) >= group_sizes(labels) / 2
    labels = np.where(outlier & ~mostly_isolated[labels], np.int32(schema.LEFT_OUT), labels)
    return labels, sampled(cohort, labels >= 0, _SAMPLE, len(mostly_isolated), seed)


def _start(shapes: Array, labels: Labels, count: int) -> Model:
    space = Space.learn(shapes, labels, _COMPONENTS)
    return Model(space, StudentMixture.of(space.project(shapes)[0], indicators(labels, count)))


def cross_validate(
    cohort: xr.Dataset,
    labels: Labels,
    fold: NDArray[np.intp],
    learn: Callable[[xr.Dataset], xr.Dataset],
    seed: int,
) -> tuple[Labels, list[str]]:
    """Each fold is judged as `predict` would judge it, in a frame that `learn` makes from the other folds alone.

    Returns the labels given, and a note on each fold that could not be fitted, whose specimens are `LEFT_OUT`.
    """

    def judged(held: NDArray[np.bool_]) -> dict[str, Any]:
        with checkpoints.kept_in(None), _unannounced():
            training = learn(cohort.isel(specimen=~held))
            own = np.where(schema.column(training, schema.INCOMPLETE.name), schema.LEFT_OUT, labels[~held])
            codes, present = schema.codes(own)
            verdict = fit_known(training, codes, seed).judge_all(
                align_to(training, cohort.isel(specimen=held))
            )
        return {"labels": np.append(present, schema.LEFT_OUT)[verdict.labels]}

    given, faults = np.full(len(labels), schema.LEFT_OUT, np.int32), []
    for number in progress.track(range(fold.max() + 1), "cross-validating", int(fold.max()) + 1):
        held = fold == number
        try:
            given[held] = checkpoints.once(f"fold {number}", partial(judged, held))["labels"]
        except InfoshapeError as error:  # such as a covariate's level that only this fold has
            faults.append(f"Fold {number + 1} is left out of the cross-validation: {error}")
    return given, faults


@contextmanager
def _unannounced() -> Iterator[None]:
    """The user has been told about mirror images and outliers once, and not again for every fold."""
    ours = threading.get_ident()

    def from_elsewhere(record: LogRecord) -> bool:
        return record.thread != ours

    schema.log.addFilter(from_elsewhere)
    try:
        yield
    finally:
        schema.log.removeFilter(from_elsewhere)


class Variates(NamedTuple):
    """The directions in which the groups differ most for their spread."""

    origin: Array  # (p,) the mean score
    axes: Array  # (p, v) each with unit variance within groups
    shares: Array  # (v,) of the variance between groups

    @classmethod
    def of(cls, groups: StudentMixture, sizes: NDArray[np.intp]) -> "Variates":
        origin = np.average(groups.means, axis=0, weights=sizes)
        between = np.sqrt(sizes)[:, None] * (groups.means - origin) @ groups.whitener
        left, spread, right = np.linalg.svd(between, full_matrices=False)
        count = min(len(sizes) - 1, len(spread))
        signs = np.where(left[0, :count] > 0, -1, 1)  # the first group lies on the negative side
        shares = spread[:count] ** 2 / (np.square(spread).sum() or 1.0)
        return cls(origin, groups.whitener @ right[:count].T * signs, shares)

    def of_shapes(self, shapes: Array, space: Space) -> NDArray[np.float32]:
        return np.asarray((space.project(shapes)[0] - self.origin) @ self.axes, np.float32)
