"""The recommended clustering: the joint model, started from the consensus of many fits to a sample."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.clustering import gaps
from infoshape_dask.analyses.clustering.base import Clustering, Like, Trial
from infoshape_dask.analyses.clustering.centres import mean_shapes
from infoshape_dask.analyses.clustering.labels import Grouping, lazy_grouping
from infoshape_dask.analyses.clustering.separation import Gaps
from infoshape_dask.analyses.clustering.student_mixture import alternatives
from infoshape_dask.analyses.clustering.student_mixture.consensus import LEAST_AGREEMENT
from infoshape_dask.analyses.clustering.student_mixture.divisions import Division, Sample
from infoshape_dask.analyses.clustering.student_mixture.model import (
    CUT,
    PROBABILITY,
    Model,
    StudentLabeller,
    with_probability,
)
from infoshape_dask.analyses.clustering.student_mixture.naming import named, some_of_each
from infoshape_dask.analyses.clustering.student_mixture.number import candidate_scores
from infoshape_dask.analyses.clustering.student_mixture.passes import ITERATIONS, improve
from infoshape_dask.analyses.clustering.student_mixture.sampling import POOL, SAMPLE, Pool, sampled
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.analyses.clustering.student_mixture.space import Space
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.engine import checkpoints, columns, grouped, summaries, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.scheduling import working_on
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.options import takes
from infoshape_dask.stats.sizes import usable_sizes

AGREEMENT = schema.Variable("agreement", (), "mean adjusted Rand index between the result and its starts")
SCORE = schema.Variable("score", ("candidate",), "how well the starts agree on each number of clusters")

MAX_CLUSTERS = 200
_SAMPLE_PER_CLUSTER = 10
_LEAST_MEAN_SIZE = 4  # of the clusters, when their number is chosen


class Cluster(StudentLabeller, Clustering):
    """Groups of whole shapes that share one covariance."""

    title: ClassVar[str] = "a mixture of Student distributions"

    clusters: int | None = Field(default=None, ge=1, le=MAX_CLUSTERS)
    """The number of clusters. By default, as many as are parted by gaps, which may be 1."""
    max_clusters: int = Field(default=30, ge=1, le=MAX_CLUSTERS)
    """The greatest number that may be chosen."""
    size: bool = False
    """Let centroid size count as much as the main axis of shape. All specimens must be in one unit."""
    known: str | None = None
    """A column with the groups of a few specimens, and blanks. The clusters grow from those, and bear their names."""
    seed: int = Field(default=0, ge=0)
    """The seed of the starts and of the sample."""

    def fit(self, cohort: xr.Dataset, known: Any = None) -> xr.Dataset:
        """The clustering. An array of `known` groups stands for the column."""
        cohort = aligned(cohort)
        fitted = fitted_flags(cohort, self.clusters or 1)
        given = self._known(cohort, self.known if known is None else known)
        sizes = usable_sizes(cohort, "use size") if self.size else None
        axis = SizeAxis.of(sizes) if sizes else None
        start = checkpoints.once("sample", lambda: self._start(cohort, given, axis))
        model, iterations = Model.restored(start), 0
        if (
            start["sampled"] < summaries.count(fitted) and not given
        ):  # passes would drift from the known labels
            strays = columns.scattered(len(fitted), start["strays"], True, False)
            taking_part = columns.derived(_taking_part, np.int32, fitted, strays)
            model, iterations = improve(model, cohort, taking_part, known=False)
        variables, order = _labelled(model, cohort, given)
        variables |= ITERATIONS(iterations) | AGREEMENT(start[AGREEMENT.name]) | CUT(start[CUT.name])
        result = schema.model("cluster", variables, cohort, options=self.model_dump(mode="json"))
        if given:
            result = named(result, given.names)
        elif self.clusters is None:
            found = Gaps(*(start[item.name] for item in gaps.STORED)).reordered(order)
            result = result.assign(gaps.variables(found) | SCORE(start[SCORE.name]))
            result = result.assign_coords(candidate=np.arange(1, result.sizes["candidate"] + 1))
            result = alternatives.offered(result, cohort, model.space, start)
            result.attrs[gaps.REPLICATES] = str(start[gaps.REPLICATES])
        elif start[AGREEMENT.name] < LEAST_AGREEMENT:
            result = schema.noted(
                result,
                f"The cohort has no {self.clusters} clear groups: fits from different starts disagree.",
            )
        return schema.noted(result, *sizes.notes) if sizes else result

    def _known(self, cohort: xr.Dataset, known: Any) -> Grouping | None:
        if known is None:
            return None
        given = lazy_grouping(cohort, known, "known", MAX_CLUSTERS)
        if (self.clusters or len(given.names)) < max(len(given.names), 2):
            raise InfoshapeError(
                f"known names {schema.counted(len(given.names), 'group')}, "
                f"so clusters must be at least {max(len(given.names), 2)}"
            )
        return given

    def _start(self, cohort: xr.Dataset, known: Grouping | None, size: SizeAxis | None) -> dict[str, Any]:
        """All that is learnt from the sample."""
        clusters = self.clusters or (len(known.names) if known else None)
        most = clusters or self.max_clusters
        complete = columns.derived(np.logical_not, bool, cohort[schema.INCOMPLETE.name].data)
        rows = sampled(cohort, complete, POOL, most, self.seed)
        if known:
            held = some_of_each(known, self.seed)
            rows = np.union1d(rows, held)
        pool = Pool.of(cohort, rows, self.individuals, size)
        if known:
            pool.known[rows.searchsorted(held)] = taking.take(known.codes, held)
        most = clusters or max(min(most, len(rows) // _LEAST_MEAN_SIZE), 1)
        count = max(SAMPLE, _SAMPLE_PER_CLUSTER * most)
        with working_on(pool.shapes.nbytes):
            sample = Blocks.holding([pool]).map(Sample.of, count, most, self.seed, size).cache()
            if clusters:
                learning = sample.map(self._given_number, clusters)
            else:
                (distinct,) = sample.map(_distinct)
                learning = sample.map(
                    self._chosen_number, candidate_scores(sample, min(most, distinct), self.seed)
                )
            (learnt,) = learning.tracked("starting on a sample")
        return learnt | {gaps.REPLICATES: pool.how}

    def _given_number(self, sample: Sample, clusters: int) -> dict[str, Any]:
        return self._learnt(sample, (sample.grown if self.known else sample.divided)(clusters, self.seed))

    def _chosen_number(self, sample: Sample, scores: Array) -> dict[str, Any]:
        ranked = np.argsort(-scores, kind="stable")[: alternatives.COUNT + 1] + 2
        best = [sample.divided(number, self.seed) for number in ranked.tolist()]
        division, found = sample.supported(best, self.max_clusters, self.seed)
        others = [each.groups for each in best if len(each.groups.means) != len(found.gap)]
        return (
            self._learnt(sample, division)
            | gaps.variables(found)
            | SCORE(np.append(np.nan, scores))
            | alternatives.packed(others)
        )

    def _learnt(self, sample: Sample, division: Division) -> dict[str, Any]:
        model, cut = sample.calibrated(division, self.seed)
        members = sample.members
        counted = {"sampled": (~members.outliers).sum(), "strays": members.rows[members.outliers]}
        return model.variables() | AGREEMENT(division.agreement) | CUT(cut) | counted

    @classmethod
    def space(cls, result: xr.Dataset) -> Space:
        return Model.restored(result).space

    @classmethod
    def trials(cls, own_sigma: bool) -> Iterator[Trial]:
        yield Trial("cluster", "joint", {})

    def cost(self, size: Size) -> Cost:
        schema.require_specimens(size.specimens, self.clusters or 1)
        clusters, sample = self.clusters or 10, min(size.specimens, SAMPLE)
        start = sample * (1e-3 + 1e-4 * clusters) * (1 if self.clusters else 8)
        return Cost(
            start + 10 * (size.values * 1e-8 + size.specimens * clusters * 5e-8),
            disk=size.specimens * 4 * (2 + alternatives.COUNT + clusters),
            worker_memory=128 << 20,
            driver_memory=size.held * 64,
        )

    @property
    def subject(self) -> str:
        return "The recommended method"

    def details(self, result: xr.Dataset) -> list[str]:
        lines, several = [], result.sizes["cluster"] > 1
        if self.known:
            lines.append(
                f"The clusters grew from the specimens whose {self.known} is known, and bear those names."
            )
        elif self.clusters is None and not several:
            lines.append("The cohort is one group: no division of it has a clear gap.")
        if several and np.isfinite(agreement := float(result[AGREEMENT.name])):
            lines.append(f"Its starts agree with the result at an adjusted Rand index of {agreement:.2f}.")
        return lines + alternatives.summary(result)

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return with_probability(result) | alternatives.table_columns(result)


def _distinct(sample: Sample) -> int:
    return sample.distinct


def _taking_part(fitted: NDArray[np.bool_], strays: NDArray[np.bool_]) -> NDArray[np.int32]:
    return (fitted | strays).astype(np.int32) - 1


def _labelled(
    model: Model, cohort: xr.Dataset, known: Grouping | None
) -> tuple[dict[str, xr.Variable], NDArray[np.intp]]:
    """What the model says of the cohort, and the model's row for each cluster. Known specimens keep their groups."""
    clusters, (labels, distances, probabilities) = len(model.groups.means), model.judge_all(cohort)
    if known:
        labels, order = np.where(known.codes >= 0, known.codes, labels), np.arange(clusters)
        certain = grouped.by_label(np.eye(clusters, dtype=np.float32), known.codes)
        probabilities = np.where(known.codes[:, None] >= 0, certain, probabilities)
    else:
        labels, order = grouped.largest_first(labels, clusters)
    variables = (
        schema.LABEL(labels)
        | schema.DISTANCE(distances)
        | PROBABILITY(columns.derived(partial(np.take, indices=order, axis=1), np.float32, probabilities))
        | schema.CENTRE(mean_shapes(cohort, labels, clusters).coordinates)
        | replace(model, groups=model.groups.reordered(order)).variables()
    )
    return variables, order


@takes(Cluster)
def cluster(
    cohort: xr.Dataset,
    clusters: int | None = None,
    *,
    max_clusters: int = 30,
    individuals: Any = "auto",
    size: bool = False,
    known: Any = None,
    like: Like = None,
    seed: int = 0,
) -> xr.Dataset:
    """Cluster a cohort with the recommended method: into a given number, or into the groups that gaps part.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    clusters
        The number of clusters. By default, as many as are parted by gaps, which may be 1.
    max_clusters
        The greatest number that may be chosen.
    individuals
        A column's name or an array with each specimen's individual, whose replicates cannot alone make a group.
        By default they are recognised from columns, ids and shapes; None turns that off.
    size
        Let centroid size count as much as the main axis of shape. All specimens must be in one unit.
    known
        A column's name or an array with the groups of a few specimens, and blanks. The clusters grow from those,
        and bear their names.
    like
        An earlier result, a store that holds one, or a job's output folder, whose cluster numbers are kept.
    seed
        The seed of the starts and of the sample.

    Returns
    -------
    Each specimen's `label` (from 0, largest cluster first; -1 if left out), its `probability` for each cluster
    and its Mahalanobis `distance`; each cluster's `centre` and `gap`; the starts' `agreement`; and all that
    `predict` needs. Where the number was chosen, also the `score` of each `candidate`, and an `alternative_label`
    for each of the three best other numbers.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.cluster(cohort).sizes["cluster"]
    3
    """
    options = Cluster.given(locals(), known=known if isinstance(known, str | None) else "known")
    return options.find(cohort, like, individuals, known=known)
