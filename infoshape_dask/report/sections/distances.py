"""The distance matrix, ordered so that groups show as blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from infoshape_dask.analyses.distances.distances import DISTANCE
from infoshape_dask.report.content import Figure, Section, Step, first_clustering
from infoshape_dask.report.drawing.colours import shade, shades
from infoshape_dask.report.drawing.marks import Array, Key, Mark, Panel, Raster, boxes
from infoshape_dask.report.figures import charts
from infoshape_dask.report.figures.clusters import groups_of
from infoshape_dask.report.figures.paths import stills
from infoshape_dask.report.figures.sample import Groups, style, taken, thinned
from infoshape_dask.report.wording import distance, number

_MOST_SIDE = 400  # specimens
_MOST_STRIPS = 10  # of tiles along a side: a scattered sample would read the whole matrix
_BAND = 0.025  # of the side


@dataclass
class Excerpt:
    """Some rows and columns of a matrix, without those of incomplete specimens."""

    values: Array
    rows: Array
    within: bool  # one cohort against itself

    @classmethod
    def of(cls, matrix: xr.DataArray) -> Self:
        chunks = matrix.chunks or [(side,) for side in matrix.shape]
        rows = _spread(chunks[0])
        ids = [
            taken(matrix[dim], rows, len(matrix)) for dim in matrix.dims if matrix.sizes[dim] == len(matrix)
        ]
        within = len(ids) == 2 and np.array_equal(ids[0], ids[1])
        columns = rows if within else _spread(chunks[1])
        values = np.asarray(matrix.data[rows][:, columns], float)
        known = np.isfinite(values)
        return cls(values[known.any(axis=1)][:, known.any(axis=0)], rows[known.any(axis=1)], within)

    def ordered(self, groups: Groups) -> Panel:
        """By group, and within one along the line between two remote specimens."""
        values = self.values
        row, column = np.unravel_index(values.argmax(), values.shape)
        down = np.lexsort((values[:, values[row].argmin()] - values[:, column], groups.codes))
        across = down if self.within else np.argsort(values[values[:, column].argmin()] - values[row])
        far = float(np.quantile(values, 0.99)) or 1.0
        height = (
            len(down) if self.within else len(across) * float(np.clip(len(down) / len(across), 0.25, 1.5))
        )
        corners = np.array([(0, height), (len(across), 0)])
        marks: list[Mark] = [Raster(corners, shades(1 - values[down][:, across] / far))]
        legend = [
            Key(f"distance {number(share * far) if share else 0}", shade(1 - share), "square")
            for share in (0.0, 0.4, 0.8)
        ]
        if len(groups.names) > 1:
            codes, starts = np.unique(groups.codes[down], return_index=True)
            edges, band = np.append(starts, len(down)) * height / len(down), _BAND * len(across)
            for code, start, stop in zip(codes, edges, edges[1:], strict=False):
                marks.append(boxes(-1.3 * band, -0.3 * band, height - start, height - stop, style(code)[0]))
            legend += [Key(key.label, key.colour, "line") for key in groups.legend()]
        return Panel(marks, legend=legend)

    def histogram(self) -> Panel:
        values = self.values[np.triu_indices(len(self.values), 1)] if self.within else self.values.ravel()
        return charts.histogram(values, "Distance", of="Pairs")


def _spread(chunks: tuple[int, ...]) -> Array:
    ends = np.cumsum(chunks)
    strips = stills(len(chunks), _MOST_STRIPS)
    rows = np.concatenate([np.arange(ends[strip] - chunks[strip], ends[strip]) for strip in strips])
    return np.asarray(rows[thinned(len(rows), _MOST_SIDE)])


def section(step: Step) -> Section:
    matrix, clustering = step.result[DISTANCE], first_clustering(step.job.values(), step.sample)
    excerpt = Excerpt.of(matrix)
    method = f"Pairs of shapes were compared by {distance(step.options)}."
    if excerpt.values.size < 2:
        return Section("Distances", method=method)
    groups = Groups.one(len(excerpt.rows))
    if clustering is not None:
        groups = groups_of(clustering, excerpt.rows)
    order = "likeness" if clustering is None else "cluster and then by likeness"
    caption = (
        f"Each row and column is a specimen, ordered by {order}. Dark is "
        "near, so distinct groups show as dark blocks. The histogram counts the same distances."
    )
    if max(matrix.shape) > _MOST_SIDE:
        caption += " Drawn from a sample of {} × {}.".format(*excerpt.values.shape)
    return Section(
        "Distances",
        [Figure("The ordered matrix", caption, [excerpt.ordered(groups), excerpt.histogram()])],
        method,
    )
