"""The report's figures, for matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

A 3-D shape is drawn as three views on one pair of axes. A large cohort is sampled. `labels` is a clustering,
or one value for each specimen.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from infoshape_dask import schema
from infoshape_dask.analyses.clustering import gaps
from infoshape_dask.analyses.clustering.base import (
    clustering_of,
    clusterings,
    labellers,
)
from infoshape_dask.analyses.clustering.numbering import by_position, numbers
from infoshape_dask.analyses.clustering.separation import FEWEST
from infoshape_dask.analyses.deformation.ends import pick, shape_of
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.statistics.pca import MEAN
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.plane_map import PlaneMap
from infoshape_dask.report.drawing.axes import draw
from infoshape_dask.report.drawing.marks import Array
from infoshape_dask.report.figures import relations, shapes
from infoshape_dask.report.figures.clusters import groups_of, titles, valley
from infoshape_dask.report.figures.sample import MOST_POINTS, Groups, Sample, style, taken, thinned
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.sections import classify as classify_figures
from infoshape_dask.report.sections import cluster as cluster_figures
from infoshape_dask.report.sections import compare as compare_figures
from infoshape_dask.report.sections import distances as distance_figures
from infoshape_dask.report.sections import evolve as evolve_figures
from infoshape_dask.report.sections import geodesic as geodesic_figures
from infoshape_dask.report.sections import hierarchical as tree_figures
from infoshape_dask.report.sections import pca as pca_figures
from infoshape_dask.report.sections import silhouette as silhouette_figures
from infoshape_dask.report.sections import validate as validate_figures
from infoshape_dask.report.sections import warp as warp_figures
from infoshape_dask.report.wording import listed, times

__all__ = [
    "candidates",
    "comparison",
    "component",
    "confusion",
    "deformation",
    "dendrogram",
    "distances",
    "evolution",
    "gap",
    "geodesic",
    "landmarks",
    "mean_shapes",
    "members",
    "pca",
    "relation",
    "scree",
    "silhouette",
    "specimen",
    "variates",
    "warp",
]


def _result(value: Any, *kinds: str, having: str | None = None, when: str = "") -> xr.Dataset:
    if (
        not isinstance(value, xr.Dataset)
        or value.attrs.get("kind") not in kinds
        or (having and having not in value)
    ):
        raise InfoshapeError(f"this figure needs a result of {' or '.join(kinds)}{when}")
    return value


def _groups(labels: Any, rows: Array, count: int) -> Groups:
    if labels is None:
        return Groups.one(len(rows))
    if isinstance(labels, xr.Dataset):
        clustered = clustering_of(_result(labels, *labellers(), "predict"))
        values = taken(labels[schema.LABEL.name], rows, count)  # also refuses another cohort's
        return groups_of(labels, rows) if clustered else Groups.of(values)
    return Groups.of(taken(labels, rows, count))


def _clustered(cohort: xr.Dataset, clustering: xr.Dataset) -> tuple[Sample, Groups]:
    sample = Sample(aligned(cohort))
    return sample, _groups(_result(clustering, *clusterings()), sample.rows, cohort.sizes["specimen"])


def _row(clustering: xr.Dataset, cluster: int | str) -> int:
    names = numbers(_result(clustering, *clusterings())).tolist()
    if cluster not in names:
        raise InfoshapeError(f"the clusters are numbered or named {listed(names)}")
    return int(names.index(cluster))


def _centres(clustering: xr.Dataset) -> tuple[Views, Array]:
    centres = _result(clustering, *clusterings())[schema.CENTRE.name].values
    return Views(clustering[schema.MEAN_SHAPE.name].values, clustering), centres


def landmarks(cohort: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The aligned landmarks, with the mean shape and each landmark's 95% ellipse."""
    return draw(shapes.landmarks(Sample(aligned(cohort))), ax)


def specimen(cohort: xr.Dataset, name: str, *, ax: Axes | None = None) -> Axes:
    """The specimen with this id, against the mean shape."""
    cohort = aligned(cohort)
    views = Views(cohort[schema.MEAN_SHAPE.name].values, cohort)
    return draw(replace(shapes.against_mean(views, shape_of(pick(cohort, name), "specimen")), title=name), ax)


def pca(
    result: xr.Dataset, labels: Any = None, *, components: Sequence[int] = (1, 2), ax: Axes | None = None
) -> Axes:
    """The specimens of a `pca` result on two `components`, coloured by `labels`."""
    count = _result(result, "pca").sizes["specimen"]
    rows = thinned(count, MOST_POINTS)
    return draw(
        pca_figures.scores(result.isel(specimen=rows), _groups(labels, rows, count), None, components), ax
    )


def scree(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each principal component's share of the variance."""
    return draw(pca_figures.scree(_result(result, "pca")), ax)


def component(result: xr.Dataset, number: int = 1, *, deviations: float = 2, ax: Axes | None = None) -> Axes:
    """The grid from the mean shape to the shape so many standard `deviations` along a principal component."""
    views = Views(_result(result, "pca")[MEAN.name].values, result)
    return draw(pca_figures.end(result, views, number, deviations), ax)


def mean_shapes(clustering: xr.Dataset, *, magnify: float = 1, ax: Axes | None = None) -> Axes:
    """The clusters' mean shapes on top of each other, with their differences `magnify` times their size."""
    views, centres = _centres(clustering)
    return draw(
        shapes.overlay(views, centres, Groups(np.arange(len(centres)), titles(clustering)), magnify), ax
    )


def deformation(
    clustering: xr.Dataset, cluster: int | str, *, magnify: float = 1, ax: Axes | None = None
) -> Axes:
    """The grid from the overall mean shape to a cluster's, with the three landmarks that move farthest named."""
    (views, centres), row = _centres(clustering), _row(clustering, cluster)
    title = f"Cluster {cluster}{times(magnify)}"
    return draw(shapes.deformation(views, centres[row], magnify, style(row)[0], title), ax)


def members(
    cohort: xr.Dataset, clustering: xr.Dataset, cluster: int | str, *, ax: Axes | None = None
) -> Axes:
    """The landmarks of a cluster's members, about their mean shape."""
    (sample, groups), (views, centres) = _clustered(cohort, clustering), _centres(clustering)
    row = _row(clustering, cluster)
    own = sample.shapes[groups.codes == row]
    return draw(shapes.members(views, own, centres[row], row, f"Cluster {cluster}"), ax)


def gap(
    cohort: xr.Dataset,
    clustering: xr.Dataset,
    pair: tuple[int | str, int | str] = (0, 1),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Two clusters on the cross-validated axis that best parts them."""
    rows = _row(clustering, pair[0]), _row(clustering, pair[1])
    space = clusterings()[clustering.attrs["kind"]].space(clustering)
    found = gaps.between(by_position(clustering), _clustered(cohort, clustering)[0].cohort, rows, space)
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
    return draw(
        cluster_figures.candidates(_result(result, "cluster", having="score", when=" that chose its number")),
        ax,
    )


def dendrogram(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The tree of a `hierarchical` result, coloured by cluster; of a large one, the top."""
    return draw(tree_figures.dendrogram(_result(result, "hierarchical")), ax)


def distances(matrix: xr.DataArray | xr.Dataset, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """The distance matrix, ordered by the rows' `labels` and by likeness."""
    matrix = matrix if isinstance(matrix, xr.DataArray) else _result(matrix, "distances")["distance"]
    if matrix.dims != ("specimen", "other"):
        raise InfoshapeError("this figure needs a result of distances")
    excerpt = distance_figures.Excerpt.of(matrix)
    return draw(excerpt.ordered(_groups(labels, excerpt.rows, len(matrix))), ax)


def silhouette(values: xr.DataArray | xr.Dataset, labels: Any, *, ax: Axes | None = None) -> Axes:
    """The silhouettes that `silhouette` gave for these `labels`."""
    scores = np.asarray(
        _result(values, "silhouette")["silhouette"] if isinstance(values, xr.Dataset) else values
    )
    return draw(silhouette_figures.profile(scores, _groups(labels, np.arange(len(scores)), len(scores))), ax)


def variates(model: xr.Dataset, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """The specimens of a `classify` model on its first two canonical variates, by default in the groups it gives."""
    count = _result(model, "classify").sizes["specimen"]
    rows = thinned(count, MOST_POINTS)
    return draw(
        classify_figures.variates(model, _groups(model if labels is None else labels, rows, count), rows), ax
    )


def confusion(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Known labels against the predictions of `classify`, or against the clusters in `validate`."""
    _result(result, "classify", "validate", having="confusion", when=" with known labels")
    return draw(
        (classify_figures if result.attrs["kind"] == "classify" else validate_figures).confusion(result), ax
    )


def comparison(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The methods that `compare` tried, best first."""
    return draw(compare_figures.ranking(_result(result, "compare")), ax)


def geodesic(path: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each landmark's way along a `geodesic`."""
    return draw(geodesic_figures.path(_result(path, "geodesic")), ax)


def evolution(result: xr.Dataset, group: object = None, *, ax: Axes | None = None) -> Axes:
    """Each landmark's way through the mean shapes that `evolve` gave, for one `group` if it had groups."""
    return draw(evolve_figures.path(_result(result, "evolve"), group), ax)


def warp(plane: PlaneMap | xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """A square grid under a `warp`, with the landmarks' moves."""
    if isinstance(plane, PlaneMap):
        return draw(warp_figures.warped(plane(plane.grid()), plane.source, plane.target), ax)
    return draw(warp_figures.after(_result(plane, "warp")), ax)
