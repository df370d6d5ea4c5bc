"""The recommended clustering: the joint model, started from the consensus of many fits to a sample."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.clustering.base import Clustering, Trial
from infoshape_dask.analyses.clustering.centres import mean_shapes
from infoshape_dask.analyses.clustering.kmeans.lloyd import too_few_shapes
from infoshape_dask.analyses.clustering.student_mixture.consensus import LEAST_AGREEMENT, Ensemble
from infoshape_dask.analyses.clustering.student_mixture.held_out import calibrated_cut
from infoshape_dask.analyses.clustering.student_mixture.model import (
    CUT,
    PROBABILITY,
    Model,
    StudentLabeller,
    with_probability,
)
from infoshape_dask.analyses.clustering.student_mixture.number import candidate_scores
from infoshape_dask.analyses.clustering.student_mixture.passes import ITERATIONS, improve
from infoshape_dask.analyses.clustering.student_mixture.sampling import (
    POOL,
    representatives,
    sampled,
    shapes_at,
)
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import largest_first
from infoshape_dask.options import takes

AGREEMENT = schema.Variable("agreement", (), "mean adjusted Rand index between the result and its starts")
SCORE = schema.Variable(
    "score", ("candidate",), "how clear each number of clusters is; the highest is chosen"
)

MAX_CLUSTERS = 200
_SAMPLE, _SAMPLE_PER_CLUSTER = 1000, 10
_LEAST_MEAN_SIZE = 4  # of the clusters, when their number is chosen


class Cluster(StudentLabeller, Clustering):
    """Groups of whole shapes that share one covariance."""

    title: ClassVar[str] = "a mixture of Student distributions"

    clusters: int | None = Field(default=None, ge=1, le=MAX_CLUSTERS)
    """The number of clusters. By default it is chosen, and may be 1."""
    max_clusters: int = Field(default=30, ge=1, le=MAX_CLUSTERS)
    """The greatest number that may be chosen."""
    seed: int = Field(default=0, ge=0)
    """The seed of the starts and of the sample."""

    def fit(self, cohort: xr.Dataset) -> xr.Dataset:
        """The clustering."""
        cohort = aligned(cohort)
        fitted = schema.fitted(cohort, self.clusters or 1)
        start = checkpoints.once("start", lambda: self._start(cohort, fitted))
        model, iterations = Model.restored(start), 0
        if start["sampled"] < fitted.sum():
            model, iterations = improve(model, cohort, fitted.astype(np.int32) - 1, known=False)

        clusters, verdict = len(model.groups.means), model.judge_all(cohort)
        labels, order = largest_first(verdict.labels, clusters)
        variables = (
            schema.LABEL(labels)
            | schema.DISTANCE(verdict.distances)
            | PROBABILITY(verdict.probabilities[:, order])
            | schema.CENTRE(mean_shapes(cohort, labels, clusters).coordinates)
            | ITERATIONS(iterations)
            | AGREEMENT(start[AGREEMENT.name])
            | CUT(start[CUT.name])
            | Model(model.space, model.groups.reordered(order)).variables()
        )
        result = schema.model("cluster", variables, cohort, options=self.model_dump(mode="json"))
        if self.clusters is None:
            scores = start[SCORE.name]
            result = result.assign(SCORE(scores)).assign_coords(candidate=np.arange(1, len(scores) + 1))
        if start[AGREEMENT.name] < LEAST_AGREEMENT:
            return schema.noted(
                result, f"The cohort has no {clusters} clear groups: fits from different starts disagree."
            )
        return result

    def _start(self, cohort: xr.Dataset, fitted: NDArray[np.bool_]) -> dict[str, Any]:
        """All that is learnt from the sample."""
        most = self.clusters or self.max_clusters
        pool = Blocks.holding([shapes_at(cohort, sampled(cohort, fitted, POOL, most, self.seed))])
        (shapes,) = pool.map(representatives, max(_SAMPLE, _SAMPLE_PER_CLUSTER * most), self.seed)
        distinct = _distinct(shapes)
        if self.clusters is None:
            most = max(min(most, len(shapes) // _LEAST_MEAN_SIZE, distinct), 1)
        elif distinct < self.clusters:
            raise too_few_shapes(self.clusters)
        sample = Blocks.holding([shapes]).map(Ensemble.of, most).cache()
        scores = np.empty(0) if self.clusters else candidate_scores(sample, shapes, most, self.seed)
        clusters = self.clusters or int(scores.argmax()) + 1
        (learnt,) = sample.map(partial(_settle, shapes=shapes, clusters=clusters, seed=self.seed)).tracked(
            "starting on a sample"
        )
        return learnt | {SCORE.name: scores, "sampled": len(shapes)}

    @classmethod
    def trials(cls, own_sigma: bool) -> Iterator[Trial]:
        yield Trial("cluster", "joint", {})

    def cost(self, size: Size) -> Cost:
        schema.require_specimens(size.specimens, self.clusters or 1)
        clusters, sample = self.clusters or 10, min(size.specimens, _SAMPLE)
        start = sample * (1e-3 + 1e-4 * clusters) * (1 if self.clusters else 8)
        return Cost(
            start + 10 * (size.values * 1e-8 + size.specimens * clusters * 5e-8),
            disk=size.specimens * 4 * (2 + clusters),
            worker_memory=128 << 20,
            driver_memory=size.specimens * 32,
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        lines = [f"The recommended method found {schema.cluster_sizes(result)}."]
        if self.clusters is None:
            lines.append(f"That number scored best of those from 1 to {result.sizes['candidate']}.")
        if result.sizes["cluster"] > 1:
            agreement = float(result[AGREEMENT.name])
            lines.append(f"Its starts agree with the result at an adjusted Rand index of {agreement:.2f}.")
        return lines

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return with_probability(result)


def _distinct(shapes: Array) -> int:
    """How many shapes differ by more than alignment's rounding, judged along one arbitrary direction."""
    direction = np.random.default_rng(0).standard_normal(shapes[0].size)
    places = np.sort(shapes.reshape(len(shapes), -1) @ direction)
    return 1 + int((np.diff(places) > 1e-13 * np.linalg.norm(shapes[0])).sum())


def _settle(sample: Ensemble, shapes: Array, clusters: int, seed: int) -> dict[str, Any]:
    groups, clarity = sample.consensus(clusters, seed)
    labels = groups.labels(sample.scores)
    if len(np.unique(labels)) < clusters:
        raise too_few_shapes(clusters)
    model = Model(sample.space, groups)
    cut = calibrated_cut(model, shapes, labels, np.arange(len(labels)), seed)
    return model.variables() | {AGREEMENT.name: clarity.agreement, CUT.name: cut}


@takes(Cluster)
def cluster(
    cohort: xr.Dataset, clusters: int | None = None, *, max_clusters: int = 30, seed: int = 0
) -> xr.Dataset:
    """Cluster a cohort with the recommended method, and choose the number of clusters if none is given.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    clusters
        The number of clusters. By default it is chosen, and may be 1.
    max_clusters
        The greatest number that may be chosen.
    seed
        The seed of the starts and of the sample.

    Returns
    -------
    Each specimen's `label` (from 0, largest cluster first; -1 if left out), its `probability` for each cluster
    and its Mahalanobis `distance`, each cluster's `centre`, the starts' `agreement`, the `score` of each
    `candidate` number where that was chosen, and all that `predict` needs.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.cluster(cohort).sizes["cluster"]
    3
    """
    return Cluster.given(locals()).fit(cohort)
