"""K-medoids under any metric: PAM (Kaufman and Rousseeuw 1990) on a sample, and then one sweep."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.clustering.base import Clustering, Like, Trial, Verdict
from infoshape_dask.analyses.clustering.kmeans.lloyd import too_few_shapes
from infoshape_dask.analyses.distances.flags import with_flagged
from infoshape_dask.analyses.distances.measure import MetricOptions, MetricRecord, variants
from infoshape_dask.analyses.distances.nearest import nearest
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import run
from infoshape_dask.engine.grouped import largest_first
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.engine.small_matrix import square_matrix
from infoshape_dask.engine.tiles import strips
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.geometry.metrics.base import Metric, Shapes
from infoshape_dask.options import takes

MEDOID = schema.Variable("medoid", ("cluster",), "the id of the specimen that stands for the cluster")
CENTRE = schema.Variable(schema.CENTRE.name, schema.CENTRE.dims, "each medoid's shape")
OBJECTIVE = schema.Variable("objective", (), "the sum of distances to the medoids")

MAX_CLUSTERS = 500
_SAMPLE, _SAMPLE_SECONDS, _LEAST_SAMPLE, _LEAST_PER_CLUSTER = 2000, 60.0, 100, 4


class KMedoids(MetricOptions, Clustering):
    """K-medoids: each cluster's centre is one of its specimens, so any metric will do."""

    title: ClassVar[str] = "K-medoids (Kaufman and Rousseeuw 1990)"

    clusters: int = Field(ge=1, le=MAX_CLUSTERS)
    """The number of clusters."""
    sample: int | None = Field(default=None, ge=1, le=10_000)
    """The specimens among which the medoids are sought: by default 2,000, and fewer under a costly metric."""
    seed: int = Field(default=0, ge=0)
    """The seed of the sample."""

    def fit(self, cohort: xr.Dataset) -> xr.Dataset:
        cohort = aligned(cohort)
        fitted, metric = np.asarray(fitted_flags(cohort, self.clusters)), self.measure(cohort)
        found = checkpoints.once("medoids", lambda: self._search(cohort, fitted, metric))
        rows = found["rows"]
        medoids = gather(shape_blocks(cohort), rows_of(cohort), rows)
        verdict, flagged = _nearest_medoids(medoids, cohort, metric)
        labels, order = largest_first(verdict.labels, self.clusters)
        medoids = medoids.take(order)
        variables = (
            schema.LABEL(labels)
            | schema.DISTANCE(verdict.distances)
            | MEDOID(cohort["specimen"].variable[rows].values.astype(object)[order])
            | CENTRE(medoids.coordinates)
            | ({} if medoids.covariance is None else schema.CENTRE_COVARIANCE(medoids.covariance))
            | OBJECTIVE(verdict.distances.sum(dtype=float, where=fitted))
        )
        result = schema.model("kmedoids", variables, cohort, **self.stored())
        return with_flagged(result, metric, flagged + int(found["flagged"]))

    def _sample_size(self, pair_seconds: float) -> int:
        affordable = min(max(int(math.sqrt(2 * _SAMPLE_SECONDS / pair_seconds)), _LEAST_SAMPLE), _SAMPLE)
        return max(self.sample or affordable, _LEAST_PER_CLUSTER * self.clusters)

    def _search(self, cohort: xr.Dataset, fitted: NDArray[np.bool_], metric: Metric[Any]) -> dict[str, Any]:
        count = self._sample_size(metric.pair_seconds(*metric.setting.mean_shape.shape))
        rows = sample_rows(fitted, count, self.seed)
        held = _as_cohort(gather(shape_blocks(cohort), rows_of(cohort), rows))
        matrix, flagged = square_matrix(strips(held, metric), metric, "distances within a sample")
        (medoids,) = run([partial(partition_around_medoids, matrix, self.clusters)])
        return {"rows": np.sort(rows[medoids]), "flagged": flagged}

    @classmethod
    def assign(cls, model: xr.Dataset, cohort: xr.Dataset) -> Verdict:
        own = model.get(schema.CENTRE_COVARIANCE.name)
        medoids = Shapes(model[CENTRE.name].values, None if own is None else own.values)
        reference = _as_cohort(medoids).assign(schema.frame_variables(model))
        return _nearest_medoids(medoids, cohort, MetricRecord.of(model).metric_for(reference, cohort))[0]

    @classmethod
    def trials(cls, own_sigma: bool) -> Iterator[Trial]:
        return (Trial("kmedoids", name, options) for name, options, _ in variants())

    def cost(self, size: Size) -> Cost:
        schema.require_specimens(size.specimens, self.clusters)
        pair = self.pair_seconds(size)
        entries = min(self._sample_size(pair), size.specimens) ** 2
        return Cost(
            entries * (pair / 2 + 1e-8 * self.clusters) + size.specimens * max(self.clusters * pair, 1e-6),
            disk=size.specimens * 8,
            worker_memory=(48 << 20) + 12 * entries,
            driver_memory=size.specimens * 40 + 4 * entries,
            instead="lower sample",
        )

    @property
    def subject(self) -> str:
        return f"K-medoids ({self.metric})"

    def details(self, result: xr.Dataset) -> list[str]:
        medoids = ", ".join(result[MEDOID.name].values[:8]) + " and others" * (result.sizes["cluster"] > 8)
        return [f"The medoids are {medoids}."]


def partition_around_medoids(matrix: Array, clusters: int) -> NDArray[np.intp]:
    """The medoids of a matrix of distances: chosen greedily, then swapped for as long as that lowers the total.

    One pass over the matrix prices every swap (Schubert and Rousseeuw 2021).
    """
    medoids, near = np.empty(clusters, np.intp), np.full(len(matrix), np.inf, matrix.dtype)
    for number in range(clusters):
        if not near.max() > 0:
            raise too_few_shapes(clusters)
        medoids[number] = np.minimum(matrix, near).sum(axis=1, dtype=float).argmin()
        near = np.minimum(near, matrix[medoids[number]])
    while clusters > 1:
        labels = matrix[medoids].argmin(axis=0)
        near, second = np.partition(matrix[medoids], 1, axis=0)[:2]
        # Any specimen may move to the candidate. Those of the medoid that goes take it or their second nearest.
        totals = np.minimum(matrix, near).sum(axis=1, dtype=float)[:, None]
        members = (labels[:, None] == np.arange(clusters)).astype(matrix.dtype)
        totals = totals + (np.clip(matrix, near, second) - near) @ members
        candidate, leaving = np.unravel_index(totals.argmin(), totals.shape)
        swapped = np.where(np.arange(clusters) == leaving, candidate, medoids)
        if not matrix[swapped].min(axis=0).sum(dtype=float) < near.sum(dtype=float):
            break
        medoids = swapped
    return medoids


def _as_cohort(shapes: Shapes) -> xr.Dataset:
    own = {} if shapes.covariance is None else schema.COVARIANCE(shapes.covariance)
    return xr.Dataset(schema.COORDINATES(shapes.coordinates) | own)


def _nearest_medoids(medoids: Shapes, cohort: xr.Dataset, metric: Metric[Any]) -> tuple[Verdict, int]:
    distance, column, flagged = nearest(cohort, _as_cohort(medoids), metric, 1, "assigning")
    labels = column[:, 0].astype(np.int32)
    return Verdict(labels, np.where(labels < 0, np.nan, distance[:, 0]).astype(np.float32)), flagged


@takes(KMedoids)
def kmedoids(
    cohort: xr.Dataset,
    clusters: int,
    *,
    metric: str = "fisher-rao",
    covariance: Form = "diagonal",
    sigma: float | None = None,
    quantile: float = 0.5,
    alpha: float = 0.0,
    sample: int | None = None,
    seed: int = 0,
    individuals: Any = "auto",
    like: Like = None,
) -> xr.Dataset:
    """Cluster a cohort around medoids, under any metric.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    clusters
        The number of clusters.
    metric, covariance, sigma, quantile, alpha
        The distance between shapes, as for `distances`.
    sample
        The specimens among which the medoids are sought: by default 2,000, and fewer under a costly metric.
    seed
        The seed of the sample.
    individuals, like
        Which specimens are replicates, and an earlier result whose numbers are kept, as for `cluster`.

    Returns
    -------
    Each specimen's `label` (from 0, largest cluster first; -1 if left out) and `distance`, each cluster's
    `medoid` (an id) with its shape as `centre`, its `gap`, the `objective`, and all that `predict` needs.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.kmedoids(cohort, 3, metric="mixture-bound")["medoid"].shape
    (3,)
    """
    return KMedoids.given(locals()).find(cohort, like, individuals)
