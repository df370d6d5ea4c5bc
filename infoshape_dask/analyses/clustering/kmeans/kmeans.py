"""K-means under the Fisher-Rao and Wasserstein geometries (De Sanctis and Gattone 2020, section 5)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import add, attrgetter
from typing import Any, ClassVar, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.clustering.base import Clustering, Like, Trial, Verdict
from infoshape_dask.analyses.clustering.kmeans.assignment import Geometry, Members
from infoshape_dask.analyses.clustering.kmeans.lloyd import AllBlocks, Lloyd, too_few_shapes
from infoshape_dask.analyses.clustering.kmeans.nearest import Assignment, unmeasured
from infoshape_dask.analyses.clustering.kmeans.restarts import Restart, Restarts, objective, type1_distances
from infoshape_dask.analyses.clustering.kmeans.variants import geometry_of, resume_type2, settle
from infoshape_dask.analyses.distances.measure import MetricOptions, MetricRecord, variants
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.engine import columns, grouped, progress, summaries
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.checkpoints import Checkpoint, State
from infoshape_dask.engine.scheduling import working_on
from infoshape_dask.engine.shape_blocks import bytes_of, gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.geometry.metrics import metrics_where
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.partitions import adjusted_rand_index
from infoshape_dask.geometry.simd import WIDTH
from infoshape_dask.options import takes

ITERATIONS = schema.Variable("iterations", (), "assignment steps of the run that was kept")
OBJECTIVE = schema.Variable(
    "objective", (), "the sum of distances to the centres (squared, under procrustes)"
)
AGREEMENT = schema.Variable(
    "agreement", (), "mean adjusted Rand index between the best restart and the others"
)

MAX_CLUSTERS = 10_000
_SEEDINGS = ("k-means++", "random")
_SAMPLE, _SAMPLE_PER_CLUSTER = 20_000, 100
_SAMPLE_VALUES, _LEAST_PER_CLUSTER = 3 << 20, 10
_USUAL_ITERATIONS = 8
_TALLIES = 12  # that are held at once


class KMeans(MetricOptions, Clustering):
    """K-means. Under `procrustes` it is the ordinary K-means of the aligned coordinates."""

    title: ClassVar[str] = "K-means"

    clusters: int = Field(ge=1, le=MAX_CLUSTERS)
    """The number of clusters."""
    algorithm: Literal["type1", "type2"] = "type1"
    """All shapes carry the cohort's variances (type1), or each cluster has its own (type2)."""
    init: str = "k-means++"
    """How to start: k-means++, random (a random partition), or a column of labels (in Python also an array)."""
    restarts: int = Field(default=10, ge=1, le=10_000)
    """Starts to try, on a sample of a large cohort. The best goes on to the whole cohort."""
    max_iter: int = Field(default=300, ge=1)
    """The most iterations of one run."""
    tolerance: float = Field(default=1e-4, ge=0, lt=1)
    """Stop when no more than this share of the labels changes."""
    seed: int = Field(default=0, ge=0)
    """The seed of the starts and of the sample."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not self.metric_kind.has_centres:
            usable = metrics_where(lambda kind: kind.has_centres)
            raise ValueError(f"{self.metric} has no centres: use kmedoids or hierarchical, or else {usable}")
        if self.algorithm == "type2" and not self.metric_kind.gaussian:
            usable = metrics_where(lambda kind: kind.gaussian)
            raise ValueError(f"{self.metric} has no variances for Type 2: use {usable}")
        return self

    def record(self) -> MetricRecord:
        return replace(super().record(), cluster_variances=self.algorithm == "type2")

    def geometry(self, cohort: xr.Dataset) -> Geometry:
        """How an aligned cohort's shapes are compared with centres."""
        return geometry_of(self.record(), self.clusters, cohort)

    def fit(self, cohort: xr.Dataset, start: ArrayLike | None = None) -> xr.Dataset:
        """The clustering, from the labels `start` if they are given."""
        cohort = aligned(cohort)
        fitted, count = fitted_flags(cohort, self.clusters), cohort.sizes["specimen"]
        geometry, rows = self.geometry(cohort), rows_of(cohort)
        blocks = shape_blocks(cohort).zip(Blocks.of(fitted, rows), Blocks.ranges(count, rows))
        # Features take half the room of the coordinates, but are padded to a whole panel.
        members = blocks.map(geometry.members).cache(bytes_of(cohort) * (5 + 3 * max(WIDTH // rows, 1)) // 5)
        whole = AllBlocks(geometry, members, Blocks.numbers(len(members)).map(_unlabelled))
        if start is None and self.init not in _SEEDINGS:
            if self.init not in cohort:
                raise InfoshapeError(f"init must be k-means++, random or a column, not {self.init!r}")
            start = schema.column(cohort, self.init)
        checkpoint = Checkpoint("kmeans")
        run, agreement = self._begin(whole, rows, fitted, start, checkpoint)

        def state() -> State:
            labels = whole.assignment.map(attrgetter("labels")).to_dask(rows, (count,), np.int32)
            return run.state() | {"labels": labels, "agreement": agreement}

        while not run.stopped:
            checkpoint.offer(state)
            progress.report("K-means iterations", run.iterations)
            run.iterate(whole, geometry, self.max_iter, self.tolerance * len(fitted))
        progress.report("K-means iterations", run.iterations, run.iterations)
        if not run.total.counts.all():
            raise too_few_shapes(self.clusters)
        return self._result(cohort, fitted, whole, run, agreement)

    def _begin(
        self,
        whole: AllBlocks,
        rows: int,
        fitted: columns.Column,
        start: ArrayLike | None,
        checkpoint: Checkpoint,
    ) -> tuple[Lloyd, float]:
        """Give every specimen its first label: from a checkpoint, from `start`, or from the best restart."""
        geometry = whole.geometry
        if saved := checkpoint.load():
            whole.assignment = Blocks.of(saved["labels"], rows).map(unmeasured)
            return Lloyd.restored(saved), float(saved["agreement"])
        if start is not None:
            return Lloyd(whole.start_from(Blocks.of(self._numbered(start, fitted), rows)), []), np.nan
        sample = sample_rows(fitted, self._sample_size(geometry.metric.setting.mean_shape.size), self.seed)
        shapes = gather(whole.members.map(_shapes), rows, sample)
        with working_on(shapes.coordinates.nbytes):
            held = (
                Blocks.holding([(shapes, np.ones(len(sample), bool), range(len(sample)))])
                .map(geometry.members)
                .cache()
            )
            restarts = Restarts(
                geometry, self.init == "random", self.max_iter, self.tolerance * len(sample), self.seed
            )
            tried: list[Restart] = list(
                held.broadcast(range(self.restarts)).singly().map(restarts.one).tracked("K-means restarts")
            )
        best = min(tried, key=lambda restart: restart.objective)
        scores = [adjusted_rand_index(best.labels, other.labels) for other in tried if other is not best]
        agreement = float(np.mean(scores)) if scores else np.nan
        assert best.run.centres is not None
        total = whole.relabel(geometry.nearest(best.run.centres))
        if geometry.type2:
            total = total.after(
                whole.relabel(partial(resume_type2, geometry.rule(best.run.centres), sample, best.labels))
            )
        # Where the sample was the cohort, that run is the result, and the next step only confirms it.
        return Lloyd(total, best.run.seen[:-1] if len(sample) == summaries.count(fitted) else []), agreement

    def _numbered(self, start: ArrayLike, fitted: columns.Column) -> NDArray[np.int32]:
        labels = np.asarray(start)
        if labels.shape != fitted.shape:
            raise InfoshapeError(
                f"init has the shape {labels.shape}; it needs one label for each of {len(fitted):,} specimens"
            )
        if labels.dtype.kind not in "iu" or labels.max() >= self.clusters:
            labels, names = schema.codes(labels)
            if len(names) > self.clusters:
                raise InfoshapeError(f"init has {len(names):,} different labels for {self.clusters} clusters")
        return np.where(np.asarray(fitted), labels, schema.LEFT_OUT).astype(np.int32)

    def _result(
        self, cohort: xr.Dataset, fitted: columns.Column, whole: AllBlocks, run: Lloyd, agreement: float
    ) -> xr.Dataset:
        assert run.centres is not None
        own, geometry, rows = whole.assignment, whole.geometry, rows_of(cohort)
        scored = own.map(attrgetter("distances"))
        if geometry.type2:
            scored = whole.members.zip(own).map(type1_distances, geometry, run.centres)
        outcomes = own.zip(scored, Blocks.of(fitted, rows)).map(_outcome, geometry)
        found, score = columns.kept_and_folded(outcomes, add, rows, len(fitted), "assigning")
        labels, order = grouped.largest_first(found[schema.LABEL.name], self.clusters)
        centres = run.centres.take(order)
        variables = (
            schema.LABEL(labels)
            | schema.DISTANCE(found[schema.DISTANCE.name])
            | schema.CENTRE(centres.coordinates)
            | (schema.CENTRE_COVARIANCE(centres.covariance) if centres.covariance is not None else {})
            | ITERATIONS(run.iterations)
            | OBJECTIVE(score)
            | AGREEMENT(agreement)
        )
        return schema.model("kmeans", variables, cohort, **self.stored(), stopped=run.stopped)

    @classmethod
    def assign(cls, model: xr.Dataset, cohort: xr.Dataset) -> Verdict:
        geometry = geometry_of(MetricRecord.of(model), model.sizes["cluster"], cohort)
        carried = model.get(schema.CENTRE_COVARIANCE.name)
        if carried is not None and geometry.type2 is None and schema.COVARIANCE.name not in cohort:
            raise InfoshapeError(
                "this model was fitted to specimens with their own sigma, so new ones need theirs too"
            )
        centres = Shapes(model[schema.CENTRE.name].values, None if carried is None else carried.values)
        settled = shape_blocks(cohort).map(settle, geometry, centres).map(Assignment.columns)
        found = columns.kept(settled, rows_of(cohort), cohort.sizes["specimen"], "assigning")
        return Verdict(found[schema.LABEL.name], found[schema.DISTANCE.name])

    @classmethod
    def trials(cls, own_sigma: bool) -> Iterator[Trial]:
        centred = [(name, options, kind) for name, options, kind in variants() if kind.has_centres]
        yield from (Trial("kmeans type1", name, options) for name, options, _ in centred)
        for name, options, kind in centred:
            if kind.gaussian and not own_sigma:  # Type 2 needs variances that it may replace
                yield Trial("kmeans type2", name, options | {"algorithm": "type2"})

    def cost(self, size: Size) -> Cost:
        schema.require_specimens(size.specimens, self.clusters)
        width = size.landmarks * size.dim
        sample = min(size.specimens, self._sample_size(width))
        steps = _USUAL_ITERATIONS * (size.specimens + self.restarts * sample)
        return Cost(
            steps * (self.clusters + 4) * self.pair_seconds(size) + size.values * 3e-8,
            serial_seconds=0.3,
            disk=size.specimens * 20,
            worker_memory=(32 << 20) + 8 * width * _TALLIES * self.clusters,
            driver_memory=8 * width * _TALLIES * self.clusters,
        )

    def _sample_size(self, width: int) -> int:
        """Fewer specimens if they have so many coordinates that a task could not hold them."""
        room = max(_SAMPLE_VALUES // width, _LEAST_PER_CLUSTER * self.clusters)
        return min(max(_SAMPLE, _SAMPLE_PER_CLUSTER * self.clusters), room)

    @property
    def subject(self) -> str:
        return f"K-means ({self.metric})"

    def details(self, result: xr.Dataset) -> list[str]:
        ending = {
            "converged": "converged after",
            "cycle": "began to cycle after",
            "max_iter": "was stopped at",
        }
        lines = [
            f"It {ending[result.attrs['stopped']]} {schema.counted(int(result[ITERATIONS.name]), 'iteration')}.",
        ]
        if np.isfinite(agreement := float(result[AGREEMENT.name])):
            lines.append(
                f"The other starts agree with the best one at an adjusted Rand index of {agreement:.2f}."
            )
        return lines


def _unlabelled(_: int) -> None:
    return None


def _outcome(block: tuple[Any, ...], geometry: Geometry) -> tuple[dict[str, NDArray[Any]], float]:
    own, scored, fitted = block
    return own.columns(), objective(geometry, scored, fitted & (own.labels >= 0))


def _shapes(members: Members) -> Shapes:
    return members.shapes


@takes(KMeans)
def kmeans(
    cohort: xr.Dataset,
    clusters: int,
    *,
    metric: str = "fisher-rao",
    covariance: Form = "diagonal",
    sigma: float | None = None,
    quantile: float = 0.5,
    alpha: float = 0.0,
    algorithm: Literal["type1", "type2"] = "type1",
    init: str | ArrayLike = "k-means++",
    restarts: int = 10,
    max_iter: int = 300,
    tolerance: float = 0.0001,
    seed: int = 0,
    individuals: Any = "auto",
    like: Like = None,
) -> xr.Dataset:
    """Cluster a cohort by K-means.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    clusters
        The number of clusters.
    metric, covariance, sigma, quantile, alpha
        The distance between shapes, as for `distances`.
    algorithm
        All shapes carry the cohort's variances (type1), or each cluster has its own (type2).
    init
        How to start: k-means++, random (a random partition), or a column of labels (in Python also an array).
    restarts
        Starts to try, on a sample of a large cohort. The best goes on to the whole cohort.
    max_iter
        The most iterations of one run.
    tolerance
        Stop when no more than this share of the labels changes.
    seed
        The seed of the starts and of the sample.
    individuals, like
        Which specimens are replicates, and an earlier result whose numbers are kept, as for `cluster`.

    Returns
    -------
    Each specimen's `label` (from 0, largest cluster first; -1 if left out) and `distance`, each cluster's
    `centre` and `gap`, `iterations`, `objective`, the restarts' `agreement`, and all that `predict` needs.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.kmeans(cohort, 3)["centre"].shape
    (3, 8, 2)
    """
    if isinstance(init, str):
        return KMeans.given(locals()).find(cohort, like, individuals)
    return KMeans.given(locals(), init=_SEEDINGS[0]).find(cohort, like, individuals, start=init)
