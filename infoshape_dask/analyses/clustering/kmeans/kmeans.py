"""K-means under the Fisher-Rao and Wasserstein geometries (De Sanctis and Gattone 2020, section 5)."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.clustering.kmeans.assignment import Geometry, Members, Rule, unassigned
from infoshape_dask.analyses.clustering.kmeans.lloyd import AllBlocks, Lloyd, too_few_shapes
from infoshape_dask.analyses.clustering.kmeans.nearest import Assignment, joined, unmeasured
from infoshape_dask.analyses.clustering.kmeans.restarts import Restart, Restarts, objective
from infoshape_dask.analyses.distances.measure import MetricOptions
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.engine import progress
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.checkpoints import Checkpoint
from infoshape_dask.engine.shape_blocks import bytes_of, gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.metrics.euclidean import Euclidean
from infoshape_dask.geometry.metrics.panels import PanelMetric
from infoshape_dask.geometry.partitions import adjusted_rand_index, largest_first
from infoshape_dask.options import takes

CENTRE_COVARIANCE = schema.Variable(
    "centre_covariance",
    ("cluster", "landmark", "axis", "other_axis"),
    "the covariances that each centre carries",
)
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
_MOST_TYPE2_MOVES = 20


class KMeans(MetricOptions):
    """K-means. Under `procrustes` it is the ordinary K-means of the aligned coordinates."""

    metric: Literal["fisher-rao", "wasserstein", "procrustes"] = "fisher-rao"
    """The distance between shapes. The mixture metrics have no centres: use hierarchical with them."""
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

    @model_validator(mode="before")
    @classmethod
    def _has_centres(cls, values: Any) -> Any:
        if isinstance(values, dict) and str(values.get("metric")).startswith("mixture"):
            raise ValueError("the mixture metrics have no centres: use hierarchical, or metric='fisher-rao'")
        return values

    @model_validator(mode="after")
    def _has_variances(self) -> Self:
        if self.algorithm == "type2" and self.metric == "procrustes":
            raise ValueError("procrustes has no variances for Type 2: use fisher-rao or wasserstein")
        return self

    def geometry(self, cohort: xr.Dataset) -> Geometry:
        """How an aligned cohort's shapes are compared with centres."""
        if self.metric == "procrustes":
            return Geometry(self.clusters, Euclidean(self.setting(cohort)))
        metric = self.measure(cohort)
        assert isinstance(metric, PanelMetric)
        if self.algorithm == "type1":
            return Geometry(self.clusters, metric)
        if schema.COVARIANCE.name in cohort:
            raise InfoshapeError(
                "Type 2 would replace the specimens' own sigma with their cluster's: use type1"
            )
        return Geometry(self.clusters, metric, type(metric)(replace(metric.setting, unequal=True)))

    def fit(self, cohort: xr.Dataset, start: ArrayLike | None = None) -> xr.Dataset:
        """The clustering, from the labels `start` if they are given."""
        cohort = aligned(cohort)
        fitted = schema.fitted(cohort, self.clusters)
        geometry, rows = self.geometry(cohort), rows_of(cohort)
        starts = Blocks.holding(range(0, len(fitted), rows))
        members = shape_blocks(cohort).zip(Blocks.of(fitted, rows), starts).map(geometry.members)
        members = members.cache(bytes_of(cohort) * 3 // 2)
        whole = AllBlocks(geometry, members, Blocks.holding([None] * len(members)))
        if start is None and self.init not in _SEEDINGS:
            if self.init not in cohort:
                raise InfoshapeError(f"init must be k-means++, random or a column, not {self.init!r}")
            start = schema.column(cohort, self.init)
        checkpoint = Checkpoint("kmeans")
        run, agreement = self._begin(whole, rows, fitted, start, checkpoint)
        while not run.stopped:
            checkpoint.offer(
                lambda: run.state() | {"labels": whole.collected().labels, "agreement": agreement}
            )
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
        fitted: NDArray[np.bool_],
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
        sample = sample_rows(fitted, max(_SAMPLE, _SAMPLE_PER_CLUSTER * self.clusters), self.seed)
        shapes = gather(whole.members.map(_shapes), rows, sample)
        held = Blocks.holding([(shapes, np.ones(len(sample), bool), 0)]).map(geometry.members).cache()
        restarts = Restarts(
            geometry, self.init == "random", self.max_iter, self.tolerance * len(sample), self.seed
        )
        jobs = held.select([0] * self.restarts).zip(Blocks.holding(range(self.restarts)))
        tried: list[Restart] = list(replace(jobs, span=1).map(restarts.one).tracked("K-means restarts"))
        best = min(tried, key=lambda restart: restart.objective)
        scores = [adjusted_rand_index(best.labels, other.labels) for other in tried if other is not best]
        agreement = float(np.mean(scores)) if scores else np.nan
        assert best.run.centres is not None
        total = whole.relabel(geometry.nearest(best.run.centres))
        if geometry.type2:
            total = total.after(
                whole.relabel(partial(_resume_type2, geometry.rule(best.run.centres), sample, best.labels))
            )
        # Where the sample was the cohort, that run is the result, and the next step only confirms it.
        return Lloyd(total, best.run.seen[:-1] if len(sample) == fitted.sum() else []), agreement

    def _numbered(self, start: ArrayLike, fitted: NDArray[np.bool_]) -> NDArray[np.int32]:
        labels = np.asarray(start)
        if labels.shape != fitted.shape:
            raise InfoshapeError(
                f"init has the shape {labels.shape}; it needs one label for each of {len(fitted):,} specimens"
            )
        if labels.dtype.kind not in "iu" or labels.max() >= self.clusters:
            labels, names = schema.codes(labels)
            if len(names) > self.clusters:
                raise InfoshapeError(f"init has {len(names):,} different labels for {self.clusters} clusters")
        return np.where(fitted, labels, schema.LEFT_OUT).astype(np.int32)

    def _result(
        self, cohort: xr.Dataset, fitted: NDArray[np.bool_], whole: AllBlocks, run: Lloyd, agreement: float
    ) -> xr.Dataset:
        assert run.centres is not None
        assignment = whole.collected()
        labels, order = largest_first(assignment.labels, self.clusters)
        centres = run.centres.take(order)
        variables = (
            schema.LABEL(labels)
            | schema.DISTANCE(assignment.distances)
            | schema.CENTRE(centres.coordinates)
            | (CENTRE_COVARIANCE(centres.covariance) if centres.covariance is not None else {})
            | ITERATIONS(run.iterations)
            | OBJECTIVE(objective(whole.geometry, run.centres, whole, assignment, fitted))
            | AGREEMENT(agreement)
        )
        return schema.model(
            "kmeans", variables, cohort, options=self.model_dump(mode="json"), stopped=run.stopped
        )

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.fit(cohort)

    def cost(self, size: Size) -> Cost:
        schema.require_specimens(size.specimens, self.clusters)
        steps = 30 * (size.specimens + self.restarts * min(size.specimens, _SAMPLE))
        seconds = steps * (self.clusters + 8) * self.pair_seconds(size)
        return Cost(
            seconds, disk=size.specimens * 16, worker_memory=48 << 20, driver_memory=size.specimens * 32
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        ending = {
            "converged": "converged after",
            "cycle": "began to cycle after",
            "max_iter": "was stopped at",
        }
        lines = [
            f"K-means ({self.metric}) found {schema.cluster_sizes(result)}.",
            f"It {ending[result.attrs['stopped']]} {schema.counted(int(result[ITERATIONS.name]), 'iteration')}.",
        ]
        if np.isfinite(agreement := float(result[AGREEMENT.name])):
            lines.append(
                f"The other starts agree with the best one at an adjusted Rand index of {agreement:.2f}."
            )
        return lines


def _shapes(members: Members) -> Shapes:
    return members.shapes


def _resume_type2(
    rule: Rule,
    sample: NDArray[np.intp],
    labels: NDArray[np.int32],
    members: Members,
    before: Assignment,
) -> Assignment:
    """The sample keeps its labels, on which its variances depend; the others take one step from their nearest."""
    after = rule(members, before)
    here = (sample >= members.start) & (sample < members.start + len(after.labels))
    after.labels[sample[here] - members.start] = labels[here]
    return after


@takes(KMeans)
def kmeans(cohort: xr.Dataset, clusters: int, **options: Any) -> xr.Dataset:
    """Cluster a cohort by K-means.

    The result has each specimen's `label` (from 0, largest cluster first; -1 if left out) and `distance`, each
    cluster's `centre`, `iterations`, `objective`, the restarts' `agreement`, and all that `predict` needs.
    """
    start = None if isinstance(options.get("init", ""), str) else options.pop("init")
    return KMeans.parse({"clusters": clusters, **options}).fit(cohort, start)


def assign(model: xr.Dataset, cohort: xr.Dataset) -> Assignment:
    """The clusters of a K-means `model` for a cohort that is already in its frame."""
    geometry = KMeans.parse(model.attrs["options"]).geometry(cohort)
    covariance = model[CENTRE_COVARIANCE.name].values if CENTRE_COVARIANCE.name in model else None
    if covariance is not None and geometry.type2 is None and schema.COVARIANCE.name not in cohort:
        raise InfoshapeError(
            "this model was fitted to specimens with their own sigma, so new ones need theirs too"
        )
    blocks = shape_blocks(cohort).map(_settle, geometry, Shapes(model[schema.CENTRE.name].values, covariance))
    return joined(blocks.tracked("assigning"))


def _settle(shapes: Shapes, geometry: Geometry, centres: Shapes) -> Assignment:
    """Under Type 2 a new specimen starts in the nearest cluster, and then follows the rule until it stays."""
    members = geometry.members((shapes, np.ones(len(shapes), bool), 0))
    now = geometry.nearest(centres)(members, unassigned(members))
    if geometry.type2 is None:
        return now.bare()
    rule = geometry.rule(centres)
    for _ in range(_MOST_TYPE2_MOVES):
        before, now = now, rule(members, now)
        if np.array_equal(before.labels, now.labels):
            break
    return now.bare()
