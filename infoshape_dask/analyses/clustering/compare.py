"""Tables 1 and 2 of De Sanctis and Gattone (2020) for any cohort: every metric and method against known labels."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses import analysis_class
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.clustering import stability
from infoshape_dask.analyses.clustering.labels import MAX_TABULATED, Grouping, agreement, grouping
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.errors import InfoshapeError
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

_METRICS: dict[str, dict[str, Any]] = {
    "fisher-rao diagonal": {},
    "fisher-rao round Q1": {"covariance": "round", "quantile": 0.25},
    "fisher-rao round Q2": {"covariance": "round", "quantile": 0.5},
    "fisher-rao round Q3": {"covariance": "round", "quantile": 0.75},
    "wasserstein": {"metric": "wasserstein"},
    "procrustes": {"metric": "procrustes"},
}
_USUAL_CLUSTERS = 3  # for the plan, which has not read the labels


class _Trial(NamedTuple):
    method: str
    metric: str
    analysis: str
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.method}, {self.metric}"


class Compare(Analysis):
    """How well each metric and method recovers known labels."""

    labels: str
    """The column of known labels. Specimens with a blank one are clustered, but not scored."""
    clusters: int | None = Field(default=None, ge=2, le=MAX_TABULATED)
    """The number of clusters. By default, the number of different labels."""
    linkage: Linkage = "ward"
    """The linkage of the hierarchical clusterings."""
    seed: int = Field(default=0, ge=0)
    """The seed of K-means and of cluster."""

    def _trials(self, clusters: int, own_sigma: bool) -> Iterator[_Trial]:
        seeded = {"clusters": clusters, "seed": self.seed}
        for metric, options in _METRICS.items():
            tree = options | {"clusters": clusters, "linkage": self.linkage}
            yield _Trial("hierarchical", metric, "hierarchical", tree)
        for metric, options in _METRICS.items():
            yield _Trial("kmeans type1", metric, "kmeans", options | seeded)
        for metric, options in _METRICS.items():
            if metric != "procrustes" and not own_sigma:  # Type 2 needs variances that it may replace
                yield _Trial("kmeans type2", metric, "kmeans", options | seeded | {"algorithm": "type2"})
        yield _Trial("cluster", "joint", "cluster", seeded)

    def score(self, cohort: xr.Dataset, labels: Any) -> xr.Dataset:
        """The tables for `labels`: a column's name or an array."""
        cohort = aligned(cohort)
        known = grouping(cohort, labels, "labels", MAX_TABULATED)
        if len(known.names) < 2:
            raise InfoshapeError("labels has only 1 value, so there is nothing to recover")
        trials = list(self._trials(self.clusters or len(known.names), schema.COVARIANCE.name in cohort))
        found = [
            checkpoints.once(trial.name, partial(_scored, trial, cohort, known))
            for trial in progress.track(trials, "comparing", len(trials))
        ]
        variables = METHOD(np.array([trial.method for trial in trials], object))
        variables |= METRIC(np.array([trial.metric for trial in trials], object))
        for variable in (RAND_INDEX, MISCLASSIFIED, CONFUSION):
            variables |= variable(np.array([each[variable.name] for each in found]))
        along = schema.labels(trial=[trial.name for trial in trials], known=known.names)
        return schema.dataset("compare", variables, along, options=self.model_dump(mode="json"))

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.score(cohort, self.labels)

    def cost(self, size: Size) -> Cost:
        trials = self._trials(self.clusters or min(_USUAL_CLUSTERS, size.specimens), own_sigma=False)
        costs = [analysis_class(trial.analysis).parse(trial.options).cost(size) for trial in trials]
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


def _scored(trial: _Trial, cohort: xr.Dataset, known: Grouping) -> dict[str, Any]:
    with checkpoints.scope(trial.name):
        labels = stability.fit(trial.analysis, cohort, trial.options)[schema.LABEL.name].values
    found = agreement(labels, trial.options["clusters"], known)
    order = np.lexsort((found.matched, found.matched < 0))
    return {
        RAND_INDEX.name: found.adjusted_rand_index,
        MISCLASSIFIED.name: found.misclassified,
        CONFUSION.name: found.confusion[order],
    }


@takes(Compare)
def compare(cohort: xr.Dataset, labels: Any, **options: Any) -> xr.Dataset:
    """Score each metric and method against known `labels`: a column's name or an array.

    For each `trial` the result has its `method`, `metric`, `adjusted_rand_index`, number `misclassified` and
    `confusion` matrix.
    """
    analysis = Compare.parse({"labels": labels if isinstance(labels, str) else "labels", **options})
    return analysis.score(cohort, labels)
