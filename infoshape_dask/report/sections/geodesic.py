"""The geodesic between two specimens."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.deformation.geodesic import TRACK
from infoshape_dask.report.content import Figure, Section, Step
from infoshape_dask.report.drawing.colours import INK
from infoshape_dask.report.drawing.marks import Panel, on_one_scale
from infoshape_dask.report.figures import paths, shapes
from infoshape_dask.report.figures.views import Views
from infoshape_dask.report.wording import distance


def path(result: xr.Dataset) -> Panel:
    """The way of each landmark from one end to the other."""
    track = result[TRACK.name].values
    return paths.tracks(Views(track[0], result), track, result.attrs["ends"])


def section(step: Step) -> Section:
    result = step.result
    start, end = result.attrs["ends"]
    track, series = result[TRACK.name].values, result[schema.COORDINATES.name].values
    views = Views(track[0], result)
    shown = paths.stills(len(series))
    shown = shown[np.isfinite(series[shown]).all(axis=(1, 2))]
    factor = shapes.magnification(views, series[shown])
    grids = [
        shapes.deformation(views, series[at], factor, INK, f"Time {result['time'].values[at]:g}", label=False)
        for at in shown
    ]
    caption = (
        f"Each grid bends {start} into the shape at that time; {end} is at time 1. {shapes.enlarged(factor)}"
    )
    moved = views.greatest(np.linalg.norm(track[-1] - track[0], axis=1))
    return Section(
        "Geodesic",
        [
            Figure(
                f"From {start} to {end}", "Each landmark's way along the shortest path.", [path(result)], 1
            ),
            Figure("Shapes along the path", caption, on_one_scale(grids), views.across),
        ],
        f"The shortest path from {start} to {end} was found under {distance(step.options)}.",
        f"From {start} to {end}, the shape changes most at {moved}.",
        step.summary,
    )
