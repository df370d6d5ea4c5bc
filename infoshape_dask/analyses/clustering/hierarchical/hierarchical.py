"""Agglomerative clustering under any metric (De Sanctis and Gattone 2020, section 4), exact at any size."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import ByteSize, Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.clustering.base import Clustering, Like, Trial, Verdict
from infoshape_dask.analyses.clustering.centres import distances_to, mean_shapes
from infoshape_dask.analyses.clustering.hierarchical.linking import Linker, fits, linkage_matrix
from infoshape_dask.analyses.clustering.hierarchical.newick import newick_text
from infoshape_dask.analyses.clustering.numbering import by_position
from infoshape_dask.analyses.distances.flags import with_flagged
from infoshape_dask.analyses.distances.measure import MetricOptions, MetricRecord, variants
from infoshape_dask.analyses.distances.nearest import nearest
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.engine.grouped import largest_first
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.agglomeration import Forest, Linkage
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.options import takes

LINKAGE = schema.Variable("linkage", ("merge", "field"), "as in SciPy: two nodes, the height and the size")
LEAF_INDEX = schema.Variable("leaf_index", ("leaf",), "each leaf's row in the cohort")

# A new specimen takes the label of its nearest one, so a result keeps them all.
_KEPT = (schema.COORDINATES, schema.COVARIANCE, schema.INCOMPLETE, schema.OUTLIER)
_SMALL_MATRIX, _LARGE_MATRIX = 10**8, 2 * 10**9
_USUAL_SWEEPS = 15


class Hierarchical(MetricOptions, Clustering):
    """Agglomerative clustering."""

    title: ClassVar[str] = "agglomerative clustering"

    clusters: int = Field(ge=1)
    """The number of clusters into which the tree is cut."""
    linkage: Linkage = "ward"
    """The distance between two clusters."""
    matrix_memory: ByteSize | None = Field(default=None, ge=1000)
    """The largest matrix to hold, in bytes or as "500MB": by default 2 GB, or a quarter of the memory there is.
    With less, the same tree takes longer."""

    def _memory(self, specimens: int) -> int:
        if self.matrix_memory or fits(specimens, _SMALL_MATRIX):  # not worth importing distributed to ask
            return self.matrix_memory or _SMALL_MATRIX
        from distributed.system import MEMORY_LIMIT

        return min(_LARGE_MATRIX, int(MEMORY_LIMIT) // 4)

    def fit(self, cohort: xr.Dataset) -> xr.Dataset:
        """The tree over the complete specimens, and its cut."""
        cohort = aligned(cohort)
        fitted, metric = np.asarray(fitted_flags(cohort, self.clusters)), self.measure(cohort)
        leaves = np.flatnonzero(~schema.column(cohort, schema.INCOMPLETE.name))
        kept = {item.name: cohort.variables[item.name] for item in _KEPT if item.name in cohort}
        complete = xr.Dataset(kept) if len(leaves) == len(fitted) else xr.Dataset(kept).isel(specimen=leaves)
        forest, flagged = Linker(complete, metric, self.linkage, self._memory(len(leaves))).link()
        labels = np.full(len(fitted), schema.LEFT_OUT, np.int32)
        labels[leaves] = self._cut(forest, fitted[leaves], complete, metric)
        centres = mean_shapes(cohort, labels, self.clusters)
        distances, more = distances_to(centres, cohort, labels, metric)
        variables = (
            schema.LABEL(labels)
            | schema.DISTANCE(distances)
            | schema.CENTRE(centres.coordinates)
            | LINKAGE(linkage_matrix(forest, self.linkage))
            | LEAF_INDEX(leaves)
        )
        result = schema.model("hierarchical", variables | kept, cohort, **self.stored())
        return with_flagged(result, metric, flagged + more)

    def _cut(
        self, forest: Forest, fitted: NDArray[np.bool_], cohort: xr.Dataset, metric: Metric[Any]
    ) -> Labels:
        """Undo the highest merges. A branch of outliers alone is no cluster: each joins its nearest specimen's."""
        dividing = np.flatnonzero(forest.nodes(fitted.astype(float))[:, 2:].all(axis=1))
        root = forest.roots(dividing[1 - self.clusters] if self.clusters > 1 else None)
        real = np.unique(root[fitted])
        if len(strays := np.flatnonzero(~np.isin(root, real))):
            found = nearest(cohort.isel(specimen=strays), cohort.isel(specimen=fitted), metric, 1, "outliers")
            root[strays] = root[fitted][found.column[:, 0]]
        return np.asarray(largest_first(real.searchsorted(root), self.clusters)[0])

    @classmethod
    def assign(cls, model: xr.Dataset, cohort: xr.Dataset) -> Verdict:
        """Each specimen takes the label of its nearest one in the model."""
        metric = MetricRecord.of(model).metric_for(model, cohort)
        own = by_position(model)[schema.LABEL.name].values
        labels = np.append(own, np.int32(schema.LEFT_OUT))[nearest(cohort, model, metric, 1).column[:, 0]]
        centres = mean_shapes(model, own, model.sizes["cluster"])
        return Verdict(labels, distances_to(centres, cohort, labels, metric)[0])

    @classmethod
    def references(cls, model: xr.Dataset) -> int:
        return model.sizes["specimen"]

    @classmethod
    def trials(cls, own_sigma: bool) -> Iterator[Trial]:
        return (Trial("hierarchical", name, options) for name, options, _ in variants())

    def cost(self, size: Size) -> Cost:
        schema.require_specimens(size.specimens, self.clusters)
        memory, entries = self._memory(size.specimens), size.specimens**2
        whole = fits(size.specimens, memory)
        return Cost(
            seconds=entries * (self.pair_seconds(size) / 2 + 1e-9) * (1 if whole else _USUAL_SWEEPS)
            + entries * 2e-9,
            disk=8 * size.values + 100 * size.specimens,
            worker_memory=96 << 20,
            driver_memory=6 * entries if whole else memory + 24 * size.values,
            instead="lower matrix_memory, or use cluster or kmeans",
        )

    @property
    def subject(self) -> str:
        return f"{self.linkage.capitalize()} linkage ({self.metric})"

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        return {".nwk": newick(result)}


@takes(Hierarchical)
def hierarchical(
    cohort: xr.Dataset,
    clusters: int,
    *,
    metric: str = "fisher-rao",
    covariance: Form = "diagonal",
    sigma: float | None = None,
    quantile: float = 0.5,
    alpha: float = 0.0,
    linkage: Linkage = "ward",
    matrix_memory: int | str | None = None,
    individuals: Any = "auto",
    like: Like = None,
) -> xr.Dataset:
    """Build a cohort's tree, and cut it into clusters.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    clusters
        The number of clusters into which the tree is cut.
    metric, covariance, sigma, quantile, alpha
        The distance between shapes, as for `distances`.
    linkage
        The distance between two clusters.
    matrix_memory
        The largest matrix to hold, in bytes or as "500MB": by default 2 GB, or a quarter of the memory there is.
        With less, the same tree takes longer.
    individuals, like
        Which specimens are replicates, and an earlier result whose numbers are kept, as for `cluster`.

    Returns
    -------
    The SciPy `linkage` over the complete specimens, whose rows are `leaf_index`; each specimen's `label` (from 0,
    largest cluster first; -1 if left out) and `distance`; each cluster's `centre` and `gap`; and all that `predict`
    needs, which includes the aligned coordinates.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.hierarchical(cohort, 3)["linkage"].shape
    (59, 4)
    """
    return Hierarchical.given(locals()).find(cohort, like, individuals)


def newick(result: xr.Dataset) -> str:
    """Write a tree as Newick text.

    Parameters
    ----------
    result
        A result of `hierarchical`.

    Returns
    -------
    The tree, with the specimens' ids at its tips.

    Examples
    --------
    >>> isd.newick(isd.hierarchical(isd.simulate(9), 2)).count(",")
    8
    """
    if not isinstance(result, xr.Dataset) or LINKAGE.name not in result:
        raise InfoshapeError("newick takes a result of hierarchical")
    ids = result["specimen"].values[result[LEAF_INDEX.name].values]
    return newick_text(result[LINKAGE.name].values, [str(item) for item in ids])
