"""Charts of components, clusterings and distances."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from infoshape_dask import schema
from infoshape_dask.analyses.clustering import gaps
from infoshape_dask.analyses.clustering.base import clusterings
from infoshape_dask.analyses.clustering.numbering import by_position
from infoshape_dask.analyses.clustering.separation import FEWEST
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.plot.arguments import grouped, result_of, row_of
from infoshape_dask.report.drawing.axes import draw
from infoshape_dask.report.figures import relations
from infoshape_dask.report.figures.clusters import valley
from infoshape_dask.report.figures.sample import Groups, Sample
from infoshape_dask.report.sections import classify as classify_figures
from infoshape_dask.report.sections import cluster as cluster_figures
from infoshape_dask.report.sections import compare as compare_figures
from infoshape_dask.report.sections import distances as distance_figures
from infoshape_dask.report.sections import hierarchical as tree_figures
from infoshape_dask.report.sections import pca as pca_figures
from infoshape_dask.report.sections import silhouette as silhouette_figures
from infoshape_dask.report.sections import validate as validate_figures


def _clustered(cohort: xr.Dataset, clustering: xr.Dataset) -> tuple[Sample, Groups]:
    sample = Sample(aligned(cohort))
    return sample, grouped(result_of(clustering, *clusterings()), sample.rows, cohort.sizes["specimen"])


def scree(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each principal component's share of the variance."""
    return draw(pca_figures.scree(result_of(result, "pca")), ax)


def gap(
    cohort: xr.Dataset,
    clustering: xr.Dataset,
    pair: tuple[int | str, int | str] = (0, 1),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Two clusters on the cross-validated axis that best parts them."""
    sample, _ = _clustered(cohort, clustering)
    rows = row_of(clustering, pair[0]), row_of(clustering, pair[1])
    space = clusterings()[clustering.attrs["kind"]].space(clustering)
    found = gaps.between(by_position(clustering), sample.cohort, rows, space)
    if rows[0] == rows[1] or np.isnan(found.gap):
        raise InfoshapeError(f"a gap needs two clusters of at least {FEWEST} individuals")
    return draw(valley(clustering, rows, *found), ax)


def relation(
    cohort: xr.Dataset,
    clustering: xr.Dataset,
    column: str = schema.CENTROID_SIZE.name,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The clusters against a column: a table of counts for categories, and boxes for a measurement."""
    sample, groups = _clustered(cohort, clustering)
    found = relations.relation(column, sample.take(column), groups)
    if found is None:
        raise InfoshapeError(f"{column} is the same for all specimens, or differs for nearly all")
    return draw(found.panel(), ax)


def candidates(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The score of each number of clusters that `cluster` tried."""
    result_of(result, "cluster", having="score", when=" that chose its number")
    return draw(cluster_figures.candidates(result), ax)


def dendrogram(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The tree of a `hierarchical` result, coloured by cluster; of a large one, the top."""
    return draw(tree_figures.dendrogram(result_of(result, "hierarchical")), ax)


def distances(matrix: xr.DataArray | xr.Dataset, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """The distance matrix, ordered by the rows' `labels` and by likeness."""
    matrix = matrix if isinstance(matrix, xr.DataArray) else result_of(matrix, "distances")["distance"]
    if matrix.dims != ("specimen", "other"):
        raise InfoshapeError("this figure needs a result of distances")
    excerpt = distance_figures.Excerpt.of(matrix)
    return draw(excerpt.ordered(grouped(labels, excerpt.rows, len(matrix))), ax)


def silhouette(values: xr.DataArray | xr.Dataset, labels: Any, *, ax: Axes | None = None) -> Axes:
    """The silhouettes that `silhouette` gave for these `labels`."""
    scores = np.asarray(
        result_of(values, "silhouette")["silhouette"] if isinstance(values, xr.Dataset) else values
    )
    return draw(silhouette_figures.profile(scores, grouped(labels, np.arange(len(scores)), len(scores))), ax)


def confusion(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Known labels against the predictions of `classify`, or against the clusters in `validate`."""
    result_of(result, "classify", "validate", having="confusion", when=" with known labels")
    figures = classify_figures if result.attrs["kind"] == "classify" else validate_figures
    return draw(figures.confusion(result), ax)


def comparison(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The methods that `compare` tried, best first."""
    return draw(compare_figures.ranking(result_of(result, "compare")), ax)
