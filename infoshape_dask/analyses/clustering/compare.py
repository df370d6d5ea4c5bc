"""Tables 1 and 2 of De Sanctis and Gattone (2020) for any cohort: every metric and method against known labels."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, OneGroupError, Size
from infoshape_dask.analyses.clustering.base import Clustering, Trial, clusterings, configured
from infoshape_dask.analyses.clustering.labels import MAX_TABULATED, Grouping, agreement, grouping
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.geometry.agglomeration import Linkage
from infoshape_dask.options import takes

_EACH = ("trial",)
METHOD = schema.Variable("method", _EACH, "the clustering method")
METRIC = schema.Variable("metric", _EACH, "the distance that it used")
RAND_INDEX = schema.Variable("adjusted_rand_index", _EACH, "agreement with the known labels")
MISCLASSIFIED = schema.Variable(
    "misclassified", _EACH, "specimens outside the cluster matched to their label"
)
CONFUSION = schema.Variable(
    "confusion", ("trial", "cluster", "known"), "specimens by cluster, in the order of the matched labels"
)

_USUAL_CLUSTERS = 3  # for the plan, which has not read the labels


class Compare(Analysis):
    """How well each metric and method recovers known labels."""

    printed: ClassVar[bool] = True

    labels: str
    """The column of known labels. Specimens with a blank one are clustered, but not scored."""
    clusters: int | None = Field(default=None, ge=2, le=MAX_TABULATED)
    """The number of clusters. By default, the number of different labels."""
    linkage: Linkage = "ward"
    """The linkage of the hierarchical clusterings."""
    seed: int = Field(default=0, ge=0)
    """The seed of the methods that make random choices."""

    def _trials(self, clusters: int, own_sigma: bool) -> Iterator[tuple[Trial, Clustering]]:
        """In the papers' order, which ends in the method that the registry recommends first."""
        shared = {"clusters": clusters, "seed": self.seed, "linkage": self.linkage}
        for method in reversed(clusterings().values()):
            for trial in method.trials(own_sigma):
                yield trial, configured(method, shared | trial.options)

    def score(self, cohort: xr.Dataset, labels: Any) -> xr.Dataset:
        """The tables for `labels`: a column's name or an array."""
        cohort = aligned(cohort)
        known = grouping(cohort, labels, "labels", MAX_TABULATED)
        if len(known.names) < 2:
            raise OneGroupError("labels has only 1 value, so there is nothing to recover")
        trials = list(self._trials(self.clusters or len(known.names), schema.COVARIANCE.name in cohort))
        found = [
            checkpoints.once(trial.name, partial(_scored, trial, method, cohort, known))
            for trial, method in progress.track(trials, "comparing", len(trials))
        ]
        variables = METHOD(np.array([trial.method for trial, _ in trials], object))
        variables |= METRIC(np.array([trial.metric for trial, _ in trials], object))
        for variable in (RAND_INDEX, MISCLASSIFIED, CONFUSION):
            variables |= variable(np.array([each[variable.name] for each in found]))
        along = schema.labels(trial=[trial.name for trial, _ in trials], known=known.names)
        return schema.dataset("compare", variables, along, options=self.model_dump(mode="json"))

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.score(cohort, self.labels)

    def cost(self, size: Size) -> Cost:
        trials = self._trials(self.clusters or min(_USUAL_CLUSTERS, size.specimens), own_sigma=False)
        costs = [method.cost(size) for _, method in trials]
        return Cost(
            seconds=sum(cost.seconds for cost in costs),
            worker_memory=max(cost.worker_memory for cost in costs),
            driver_memory=max(cost.driver_memory for cost in costs),
            instead="select fewer specimens",
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        names, scores = result["trial"].values, result[RAND_INDEX.name].values
        total, width = int(result[CONFUSION.name].values[0].sum()), max(map(len, names))
        rows = zip(names, scores, result[MISCLASSIFIED.name].values, strict=True)
        return [
            f"Against {self.labels}, the best is {names[scores.argmax()]}. "
            f"Adjusted Rand index, and misclassified of {total:,}:",
            *(f"{name:<{width}}  {score:6.3f}  {wrong:>{len(f'{total:,}')},}" for name, score, wrong in rows),
        ]

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        from infoshape_dask.io.spreadsheet import csv_bytes

        scores = {item.name: result[item.name].values for item in (METHOD, METRIC, RAND_INDEX, MISCLASSIFIED)}
        confusion = result[CONFUSION.name].values
        trial, cluster = np.indices(confusion.shape[:2]).reshape(2, -1)
        cells = {item.name: scores[item.name][trial] for item in (METHOD, METRIC)} | {"cluster": cluster}
        for index, name in enumerate(result["known"].values):
            cells[f"{self.labels}={name}"] = confusion[trial, cluster, index]
        return {".csv": csv_bytes(scores), ".confusion.csv": csv_bytes(cells)}


def _scored(trial: Trial, method: Clustering, cohort: xr.Dataset, known: Grouping) -> dict[str, Any]:
    with checkpoints.scope(trial.name):
        result = method.fit(cohort)
    found = agreement(result[schema.LABEL.name].values, result.sizes["cluster"], known)
    order = np.lexsort((found.matched, found.matched < 0))
    return {
        RAND_INDEX.name: found.adjusted_rand_index,
        MISCLASSIFIED.name: found.misclassified,
        CONFUSION.name: found.confusion[order],
    }


@takes(Compare)
def compare(
    cohort: xr.Dataset, labels: Any, *, clusters: int | None = None, linkage: Linkage = "ward", seed: int = 0
) -> xr.Dataset:
    """Score each metric and method against known labels.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    labels
        A column's name or an array. Specimens with a blank one are clustered, but not scored.
    clusters
        The number of clusters. By default, the number of different labels.
    linkage
        The linkage of the hierarchical clusterings.
    seed
        The seed of the methods that make random choices.

    Returns
    -------
    For each `trial` its `method`, `metric`, `adjusted_rand_index`, number `misclassified` and `confusion` matrix.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> float(isd.compare(cohort, "group")["adjusted_rand_index"].max())
    1.0
    """
    return Compare.given(locals(), labels=labels if isinstance(labels, str) else "labels").score(
        cohort, labels
    )
