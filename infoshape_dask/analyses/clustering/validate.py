"""What a clustering's clusters look like, how stable they are, and how well they match known labels."""

from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.clustering import gaps, stability
from infoshape_dask.analyses.clustering.base import Clustering, clustering_named, clustering_of, configured
from infoshape_dask.analyses.clustering.centres import distances_to, landmark_shares, mean_shapes
from infoshape_dask.analyses.clustering.labels import MAX_TABULATED, Grouping, agreement, grouping
from infoshape_dask.analyses.distances.flags import with_flagged
from infoshape_dask.analyses.distances.measure import MetricOptions
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.engine import checkpoints
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.options import takes

_EACH = ("cluster",)
SIZE = schema.Variable("size", _EACH, "the cluster's specimens")
TYPICAL = schema.Variable("typical", _EACH, "the id of the member nearest to the cluster's mean shape")
SHARE = schema.Variable(
    "landmark_share", ("cluster", "landmark"), "the landmark's share of the distances to the other centres"
)
STABILITY = schema.Variable("stability", _EACH, "the mean Jaccard index with its best match in a resample")
RESAMPLED = schema.Variable("resampled_rand_index", ("resample",), "the resample's adjusted Rand index")
DISTINCT = schema.Variable(
    "distinct_groups", (), "the groups that remain if clusters without a gap are joined"
)
CONFUSION = schema.Variable("confusion", ("cluster", "known"), "specimens by cluster and known label")
MATCHED = schema.Variable("matched", _EACH, "the known label that the cluster stands for")
RAND_INDEX = schema.Variable(
    "adjusted_rand_index", (), "agreement with the known labels: 1 at best, 0 by chance"
)
MISCLASSIFIED = schema.Variable(
    "misclassified", (), "specimens outside the cluster that stands for their label"
)

_METRIC_OPTIONS = frozenset(MetricOptions.model_fields)
_DOUBTFUL = 0.75  # the least Jaccard index of a cluster that counts as stable
_LISTED = 8  # clusters in the summary


class Validate(MetricOptions):
    """A clustering's description, stability and agreement with known labels."""

    clustering: str | None = None
    """An earlier clustering of the job, a column, or a method to run, such as kmeans.
    By default the job's latest clustering, or else cluster."""
    clusters: int | None = Field(default=None, ge=1, le=MAX_TABULATED)
    """The number of clusters, for a method that is run here."""
    labels: str | None = None
    """A column of known labels to score the clusters against."""
    resamples: int = Field(default=20, ge=0, le=10_000)
    """How many times to fit the clustering again, to 80% of the specimens or 5,000 of them."""
    seed: int = Field(default=0, ge=0)
    """The seed of the resamples, and of a method that is run here."""

    def judge(self, cohort: xr.Dataset, clustering: Any, labels: Any) -> xr.Dataset:
        """Each of `clustering` and `labels` is a name or an array; the former may also be a result."""
        cohort = aligned(cohort)
        known = None if labels is None else grouping(cohort, labels, "labels", MAX_TABULATED)
        if (method := clustering_named(clustering)) and clustering not in cohort:
            clustering = self._fitted(cohort, clustering, method)
        elif self.clusters:
            raise InfoshapeError("clusters applies only when clustering names a method to run")
        groups = grouping(cohort, clustering, "clustering", MAX_TABULATED)
        method = clustering_of(clustering)
        chosen = self._under(clustering.attrs["options"]) if method else self
        metric = chosen.measure(cohort)
        variables, flagged = chosen._described(cohort, groups, metric)
        if method and len(groups.names) > 1:
            variables |= DISTINCT(gaps.distinct_groups(method.with_gaps(clustering, cohort)))
        if method and len(groups.names) > 1 and self.resamples:
            rand, jaccard = stability.resampled(cohort, clustering, groups, self.resamples, self.seed)
            variables |= RESAMPLED(rand) | STABILITY(
                np.ma.masked_invalid(jaccard).mean(axis=0).filled(np.nan)
            )
        if known:
            found = agreement(groups.codes, len(groups.names), known)
            variables |= CONFUSION(found.confusion) | RAND_INDEX(found.adjusted_rand_index)
            variables |= MISCLASSIFIED(found.misclassified)
            variables |= MATCHED(np.array([*map(str, known.names), ""], object)[found.matched])
        result = schema.dataset("validate", variables, cohort, options=chosen.model_dump(mode="json"))
        result = result.assign_coords({"cluster": groups.names} | ({"known": known.names} if known else {}))
        return with_flagged(result, metric, flagged)

    def _fitted(self, cohort: xr.Dataset, name: str, method: type[Clustering]) -> xr.Dataset:
        if not self.clusters and method.model_fields["clusters"].is_required():
            raise InfoshapeError(f"{name} needs clusters")
        with checkpoints.scope(name):
            return configured(method, self.model_dump(include={"clusters", "seed", *_METRIC_OPTIONS})).fit(
                cohort
            )

    def _under(self, options: dict[str, Any]) -> "Validate":
        """These options with a clustering's own metric, unless the user has chosen one."""
        if self.model_fields_set & _METRIC_OPTIONS:
            return self
        return self.model_copy(update={name: options[name] for name in _METRIC_OPTIONS & set(options)})

    def _described(
        self, cohort: xr.Dataset, groups: Grouping, metric: Metric[Any]
    ) -> tuple[dict[str, Any], int]:
        centres = mean_shapes(cohort, groups.codes, len(groups.names))
        distances, flagged = distances_to(centres, cohort, groups.codes, metric)
        order = np.lexsort((distances, groups.codes))
        typical = order[groups.codes[order].searchsorted(np.arange(len(groups.names)))]
        variables = (
            SIZE(groups.sizes)
            | schema.CENTRE(centres.coordinates)
            | TYPICAL(cohort["specimen"].variable[typical].values.astype(object))
            | SHARE(landmark_shares(centres, metric))
        )
        return variables, flagged

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        earlier = [name for name, result in job.results.items() if clustering_of(result)]
        name = self.clustering or (earlier[-1] if earlier and not self.clusters else "cluster")
        return self.judge(cohort, job.results.get(name, name), self.labels)

    def cost(self, size: Size) -> Cost:
        # The plan does not know the clustering's method, so it takes a linkage's cost for a resample's.
        sample = min(size.specimens, stability.LARGEST_SAMPLE)
        return Cost(
            seconds=size.values * 1e-8 + self.resamples * (0.05 + sample**2 * self.pair_seconds(size)),
            worker_memory=96 << 20,
            driver_memory=40 * size.specimens + sample * (6 * sample + 80 * size.landmarks * size.dim),
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        lines = []
        if result.sizes["cluster"] == 1:
            lines.append("There is one cluster, so there is nothing to validate.")
        if RAND_INDEX.name in result:
            lines.append(
                f"Against {self.labels or 'the known labels'}, the adjusted Rand index is "
                f"{float(result[RAND_INDEX.name]):.2f}, with {int(result[MISCLASSIFIED.name]):,} of "
                f"{int(result[CONFUSION.name].values.sum()):,} specimens misclassified."
            )
        if STABILITY.name in result:
            doubtful = int((result[STABILITY.name].values < _DOUBTFUL).sum())
            lines.append(
                f"Resamples agree with the clustering at an adjusted Rand index of "
                f"{result[RESAMPLED.name].values.mean():.2f}. Unstable clusters (Jaccard index under "
                f"{_DOUBTFUL}): {doubtful or 'none'}."
            )
        if is_cut(result):
            groups = schema.counted(int(result[DISTINCT.name]), "group")
            lines.append(f"A cut can be stable too: gaps show only {groups} in these clusters.")
        listed = (result[name].values[:_LISTED] for name in ("cluster", SIZE.name, TYPICAL.name, SHARE.name))
        for name, size, typical, shares in zip(*listed, strict=True):
            line = f"Cluster {name} has {schema.counted(size, 'specimen')}; the most typical is {typical}."
            if np.isfinite(shares).all():
                landmark = result["landmark"].values[shares.argmax()]
                line += f" Landmark {landmark} sets it apart most ({shares.max():.0%})."
            lines.append(line)
        return lines


def is_cut(result: xr.Dataset) -> bool:
    """Whether some of the validated clusters have no clear gap between them."""
    return DISTINCT.name in result and int(result[DISTINCT.name]) < result.sizes["cluster"]


@takes(Validate)
def validate(
    cohort: xr.Dataset,
    clustering: Any = "cluster",
    *,
    labels: Any = None,
    metric: str | None = None,
    covariance: Form | None = None,
    sigma: float | None = None,
    quantile: float | None = None,
    alpha: float | None = None,
    clusters: int | None = None,
    resamples: int = 20,
    seed: int = 0,
) -> xr.Dataset:
    """Describe a clustering, and test its stability.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    clustering
        A result, a method's name, a column's name or an array.
    labels
        Known labels to score the clusters against: a column's name or an array.
    metric, covariance, sigma, quantile, alpha
        The distance between shapes, as for `distances`.
    clusters
        The number of clusters, for a method that is run here.
    resamples
        How many times to fit the clustering again, to 80% of the specimens or 5,000 of them.
    seed
        The seed of the resamples, and of a method that is run here.

    Returns
    -------
    For each cluster its `size`, `centre`, most `typical` specimen and `landmark_share`, under the clustering's
    own metric unless one is given. A result or a method with several clusters is also fitted to resamples, for
    `stability` and `resampled_rand_index`, and has its `distinct_groups` counted. Known `labels` add
    `adjusted_rand_index`, `confusion`, `matched` and `misclassified`.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> result = isd.validate(cohort, isd.kmeans(cohort, 3), labels="group", resamples=2)
    >>> int(result["misclassified"])
    0
    """
    given = {name: value for name, value in locals().items() if name in Validate.model_fields}
    arrays = {name for name in ("clustering", "labels") if not isinstance(given[name], str)}
    # Naming a metric counts even if it is the default one, since it overrides the clustering's own.
    options = {name: value for name, value in given.items() if value is not None and name not in arrays}
    return Validate.parse(options).judge(cohort, clustering, labels)
