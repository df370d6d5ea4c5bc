"""Figures of shapes."""

from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.base import clustering_of, labellers
from infoshape_dask.analyses.clustering.numbering import numbers
from infoshape_dask.analyses.deformation.ends import pick, shape_of
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.preparation.steps.landmarks import Landmarks
from infoshape_dask.analyses.statistics.pca import MEAN
from infoshape_dask.geometry.plane_map import PlaneMap
from infoshape_dask.plot.arguments import Group, result_of, row_of, styled
from infoshape_dask.report.drawing.axes import draw
from infoshape_dask.report.drawing.marks import Array, shortened
from infoshape_dask.report.figures import shapes
from infoshape_dask.report.figures.clusters import titles
from infoshape_dask.report.figures.sample import Groups, Sample, style
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.sections import evolve as evolve_figures
from infoshape_dask.report.sections import geodesic as geodesic_figures
from infoshape_dask.report.sections import pca as pca_figures
from infoshape_dask.report.sections import warp as warp_figures
from infoshape_dask.report.wording import times


def _centres(
    model: xr.Dataset, links: Landmarks | None, turn: ArrayLike, flip: bool
) -> tuple[Views, Array, list[str]]:
    """A model's layout, and its groups' mean shapes and titles."""
    model = styled(result_of(model, *labellers()), links, turn, flip)
    names = titles(model) if clustering_of(model) else list(map(str, numbers(model)))
    return Views(model[schema.MEAN_SHAPE.name].values, model), model[schema.CENTRE.name].values, names


def landmarks(
    cohort: xr.Dataset,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The aligned landmarks, with the mean shape and each landmark's 95% ellipse."""
    return draw(shapes.landmarks(Sample(styled(aligned(cohort), links, turn, flip))), ax)


def specimen(
    cohort: xr.Dataset,
    name: str,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The specimen with this id, against the mean shape."""
    cohort = styled(aligned(cohort), links, turn, flip)
    views = Views(cohort[schema.MEAN_SHAPE.name].values, cohort)
    return draw(replace(shapes.against_mean(views, shape_of(pick(cohort, name), "specimen")), title=name), ax)


def component(
    result: xr.Dataset,
    number: int = 1,
    *,
    deviations: float = 2,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The grid from the mean shape to the shape so many standard `deviations` along a principal component."""
    result = styled(result_of(result, "pca"), links, turn, flip)
    return draw(pca_figures.end(result, Views(result[MEAN.name].values, result), number, deviations), ax)


def mean_shapes(
    clustering: xr.Dataset,
    *,
    magnify: float = 1,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The mean shapes of a clustering or of `classify`, with their differences `magnify` times their size."""
    views, centres, names = _centres(clustering, links, turn, flip)
    return draw(shapes.overlay(views, centres, Groups(np.arange(len(centres)), names), magnify), ax)


def deformation(
    clustering: xr.Dataset,
    cluster: Group,
    *,
    against: Group | None = None,
    magnify: float = 1,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The grid to one group's mean shape, from the overall mean or from the group that it is drawn `against`.

    The groups are those of a clustering or of `classify`. The three landmarks that move farthest are named.
    """
    (views, centres, names), row = _centres(clustering, links, turn, flip), row_of(clustering, cluster)
    title = shortened(names[row])
    if against is not None:
        other = row_of(clustering, against)
        views, title = views.about(centres[other]), f"{title} against {shortened(names[other])}"
    return draw(shapes.deformation(views, centres[row], magnify, style(row)[0], title + times(magnify)), ax)


def members(
    cohort: xr.Dataset,
    clustering: xr.Dataset,
    cluster: Group,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The landmarks of a group's members, about their mean shape."""
    sample, (views, centres, names) = Sample(aligned(cohort)), _centres(clustering, links, turn, flip)
    row = row_of(clustering, cluster)
    own = sample.shapes[sample.take(clustering[schema.LABEL.name]) == cluster]
    return draw(shapes.members(views, own, centres[row], row, names[row]), ax)


def geodesic(
    path: xr.Dataset,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Each landmark's way along a `geodesic`."""
    return draw(geodesic_figures.path(styled(result_of(path, "geodesic"), links, turn, flip)), ax)


def evolution(
    result: xr.Dataset,
    group: object = None,
    *,
    links: Landmarks | None = None,
    turn: ArrayLike = (),
    flip: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Each landmark's way through the mean shapes that `evolve` gave, for one `group` if it had groups."""
    return draw(evolve_figures.path(styled(result_of(result, "evolve"), links, turn, flip), group), ax)


def warp(plane: PlaneMap | xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """A square grid under a `warp`, with the landmarks' moves."""
    if isinstance(plane, PlaneMap):
        return draw(warp_figures.warped(plane(plane.grid()), plane.source, plane.target), ax)
    return draw(warp_figures.after(result_of(plane, "warp")), ax)
