"""Known groups, judged by fits that never saw the specimen."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from logging import LogRecord
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.student_mixture.known import Teaching, Variates, fit_known
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import group_sizes


class HeldOut(NamedTuple):
    """What each specimen's fold made of it: `LEFT_OUT` and NaN, if the fold could not be fitted."""

    labels: NDArray[np.int32]
    probabilities: Array  # (n, k), zero for a group that the other folds lack
    variates: Array  # (n, v)
    faults: list[str]


def cross_validate(
    cohort: xr.Dataset,
    teaching: Teaching,
    fold: NDArray[np.intp],
    learn: Callable[[xr.Dataset], xr.Dataset],
    places: Array,
) -> HeldOut:
    """Each fold is judged as `predict` would judge it, in a frame that `learn` makes from the other folds alone.

    Each has variates of its own, which are turned to put the groups' centres nearest to `places` (k, v).
    """

    def judged(held: NDArray[np.bool_]) -> dict[str, Any]:
        with checkpoints.kept_in(None), _unannounced():
            training = learn(cohort.isel(specimen=~held))
            incomplete = schema.column(training, schema.INCOMPLETE.name)
            codes, present = schema.codes(np.where(incomplete, schema.LEFT_OUT, teaching.labels[~held]))
            model = fit_known(training, teaching._replace(labels=codes, units=teaching.units[~held]))
            tested = align_to(training, cohort.isel(specimen=held))
            verdict = model.judge_all(tested)
            variates = Variates.of(model.groups, group_sizes(codes))
            scores = np.concatenate(list(model.space.blocks(tested).map(variates.of_block, model.space)))
        probabilities = np.zeros((len(scores), len(places)))
        probabilities[:, present] = verdict.probabilities
        return {
            "labels": np.append(present, schema.LEFT_OUT)[verdict.labels],
            "probabilities": probabilities,
            "variates": _turned(scores, variates.places, places[present]),
        }

    count, folds = len(fold), int(fold.max()) + 1
    blank = np.full(count, schema.LEFT_OUT, np.int32)
    found = HeldOut(
        blank, np.full((count, len(places)), np.nan), np.full((count, places.shape[1]), np.nan), []
    )
    for number in progress.track(range(folds), "cross-validating", folds):
        held = fold == number
        try:
            for name, values in checkpoints.once(f"fold {number}", partial(judged, held)).items():
                getattr(found, name)[held] = values
        except InfoshapeError as error:  # such as a covariate's level that only this fold has
            found.faults.append(f"Fold {number + 1} is left out of the cross-validation: {error}")
    return found


def _turned(scores: Array, centres: Array, targets: Array) -> Array:
    """`scores` under the rigid motion that brings `centres` nearest to `targets`."""
    ours, theirs = centres.mean(axis=0), targets.mean(axis=0)
    left, _, right = np.linalg.svd((centres - ours).T @ (targets - theirs), full_matrices=False)
    return np.asarray((scores - ours) @ left @ right + theirs)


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
