"""Shapes: scatters of landmarks, their variance ellipses, and deformation grids."""

import math

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.geometry.spline import thin_plate_spline
from infoshape_dask.report.drawing.colours import BLUE, FAINT, GREY, INK, RED
from infoshape_dask.report.drawing.marks import Array, Key, Lines, Mark, Panel, Points, pairs, shortened
from infoshape_dask.report.figures.sample import Groups, Sample, style, thinned
from infoshape_dask.report.figures.views import MOST_DRAWN, Views
from infoshape_dask.report.wording import times

_ELLIPSE_RADIUS = math.sqrt(-2 * math.log(0.05))  # holds 95% of a Gaussian in the plane
_MOST_DOTS = 9_000
_MOST_KNOTS = 120  # landmarks that a grid's spline passes through: its cost is their cube
_GRID_CELLS = 14
_CLEAR_MOVE = 0.09  # of the shape's extent
_FACTORS = (1, 2, 3, 5, 10, 20, 50, 100)


def scattered(views: Views) -> int:
    """How many specimens a scatter of landmarks shows."""
    return max(_MOST_DOTS // len(views.dots(views.reference)), 1)


def cloud(views: Views, shapes: Array, colour: str, most: int) -> Mark:
    """The landmarks of up to `most` of the (m, K, d) shapes, or their outlines."""
    if views.is_outline:
        lines = views.flat(
            shapes[thinned(len(shapes), most)][:, np.append(views.links[:, 0], views.links[-1, 1])]
        )
        return Lines(lines.reshape(-1, *lines.shape[-2:]), colour, 0.3)
    return Points(views.dots(shapes[thinned(len(shapes), most)]), colour, 2.0, opacity=0.5)


def ellipses(views: Views, centres: Array, covariance: Array, colour: str) -> Lines:
    """The 95% ellipse of each landmark in each view, from (K, d) centres and (K, d, d) covariances."""
    some = slice(None, None, -(-len(centres) // MOST_DRAWN))
    turned = views.turn.T @ covariance[some] @ views.turn
    planar = turned[:, views.planes[:, :, None], views.planes[:, None, :]].swapaxes(0, 1)
    outlines = views.flat(centres[some])[..., None, :] + ellipse_outlines(planar)
    return Lines(outlines.reshape(-1, *outlines.shape[-2:]), colour, 1, 0.1)


def ellipse_outlines(covariance: Array) -> Array:
    """The 95% ellipses (..., points, 2) about the origin, of covariances (..., 2, 2)."""
    variances, axes = np.linalg.eigh(covariance)
    turns = np.linspace(0, 2 * np.pi, 37)
    circle = _ELLIPSE_RADIUS * pairs(np.cos(turns), np.sin(turns))
    return np.asarray(circle * np.sqrt(np.maximum(variances, 0))[..., None, :] @ axes.swapaxes(-1, -2))


def landmarks(sample: Sample) -> Panel:
    """The aligned landmarks, with the mean shape and each landmark's ellipse."""
    views, covariance = sample.views, sample.cohort[schema.LANDMARK_COVARIANCE.name].values
    return Panel(
        [
            cloud(views, sample.shapes, GREY, scattered(views)),
            *([ellipses(views, sample.mean, covariance, BLUE)] if views.is_numbered else []),
            *views.shape(sample.mean, BLUE),
            views.labels(sample.mean),
            *views.titles(),
        ]
    )


def variation_left(sample: Sample, after: xr.Dataset, names: tuple[str, str]) -> Panel:
    """The landmarks' ellipses in the sample's cohort, and in one that was made from it."""
    views = sample.views
    marks: list[Mark] = [
        ellipses(views, sample.mean, cohort[schema.LANDMARK_COVARIANCE.name].values, colour)
        for cohort, colour in ((sample.cohort, GREY), (after, BLUE))
    ]
    marks += [*views.shape(sample.mean, INK, 4), views.labels(sample.mean), *views.titles()]
    return Panel(marks, legend=[Key(names[0], GREY, "line"), Key(names[1], BLUE, "line")])


def members(views: Views, shapes: Array, centre: Array, group: int, title: str = "") -> Panel:
    """A group's specimens about their mean shape, over the whole cohort's."""
    marks = [
        cloud(views, shapes, style(group)[0], max(scattered(views) // 3, 1)),
        *views.shape(views.reference, FAINT, 5),
        *views.shape(centre, INK, 4.5),
    ]
    return Panel([*marks, *views.titles()], title=shortened(title))


def magnification(views: Views, targets: Array) -> int:
    """A round factor that makes the moves from the reference to the (..., K, d) `targets` plain to see."""
    largest = np.nanmax(np.linalg.norm(targets - views.reference, axis=-1), initial=0.0)
    fitting = [factor for factor in _FACTORS if factor * largest <= 1.3 * _CLEAR_MOVE * views.extent]
    return max(fitting, default=1) if largest > 1e-9 * views.extent else 1


def enlarged(factor: int) -> str:
    """The sentence by which a caption gives the magnification."""
    if factor > 1:
        return f"Differences are drawn {factor} times their size."
    return "Differences are true to scale."


def farthest(source: Array, target: Array, count: int = 3) -> Array:
    """The landmarks that move most, first."""
    return np.argsort(-np.linalg.norm(target - source, axis=-1), kind="stable")[:count]


def deformation(
    views: Views, target: Array, factor: float = 1, colour: str = BLUE, title: str = "", label: bool = True
) -> Panel:
    """The thin-plate spline's grid from the reference to `target`, with the moves `factor` times their size."""
    source = views.reference
    target = source + factor * (target - source)
    marks = [
        *_grid(views, target),
        *views.shape(source, GREY)[:1] * views.is_outline,
        views.ties(source, target, INK, 1.2 if views.is_numbered else 0.4),
        *views.shape(target, colour),
        *views.titles(),
    ]
    if label:
        marks.append(views.labels(target, farthest(source, target), np.linspace(source, target, 6)))
    return Panel(marks, title=title)


def _grid(views: Views, target: Array) -> list[Mark]:
    """A square grid on each view's plane through the middle of the shape, bent with the whole space."""
    cell = views.extent / _GRID_CELLS
    cells = np.ceil(views.sides / cell).astype(int) + 2
    rulings = []
    for view, plane in enumerate(views.planes):
        for along, across in (plane, plane[::-1]):
            lines = np.tile(views.centre, (cells[across] + 1, 2 * cells[along] + 1, 1))
            lines[..., along] += cell * np.linspace(-0.5, 0.5, lines.shape[1]) * cells[along]
            lines[..., across] += cell * np.linspace(-0.5, 0.5, len(lines))[:, None] * cells[across]
            rulings.append((view, lines @ views.turn.T))
    knots = slice(None, None, -(-len(target) // _MOST_KNOTS))
    points = [lines.reshape(-1, target.shape[1]) for _, lines in rulings]
    bent = thin_plate_spline(views.reference[knots], target[knots], np.concatenate(points))
    parts = np.split(views.flat(bent), np.cumsum([len(part) for part in points])[:-1], axis=1)
    return [
        Lines(part[view].reshape(len(lines), -1, 2), FAINT, 0.9)
        for (view, lines), part in zip(rulings, parts, strict=True)
    ]


def overlay(views: Views, centres: Array, groups: Groups, factor: float = 1) -> Panel:
    """The groups' mean shapes on top of each other."""
    moved = views.reference + factor * (centres - views.reference)
    marks: list[Mark] = [views.ties(views.reference, moved, FAINT)]
    for group, centre in reversed(list(enumerate(moved))):
        links, points = views.shape(centre, style(group)[0])
        assert isinstance(points, Points)
        points.marker = style(group)[1]
        marks += [links, points]
    return Panel([*marks, *views.titles()], title=f"Mean shapes{times(factor)}", legend=groups.legend())


def against_mean(views: Views, shape: Array, named: Array | None = None) -> Panel:
    """One odd specimen, tied to the mean shape. By default the farthest two are `named`."""
    named = farthest(views.reference, shape, 2) if named is None else named
    marks = [
        views.ties(views.reference, shape, RED),
        *views.shape(views.reference, FAINT),
        *views.shape(shape, RED, 5),
        views.labels(shape, named, np.linspace(views.reference, shape, 6)),
    ]
    return Panel([*marks, *views.titles()])
