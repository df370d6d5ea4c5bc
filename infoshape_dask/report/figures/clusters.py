"""A clustering's groups under their own numbers or names, and the gaps between them."""

import numpy as np
import pandas as pd
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.clustering import gaps
from infoshape_dask.analyses.clustering.numbering import numbers
from infoshape_dask.analyses.clustering.separation import BINS
from infoshape_dask.report.drawing.marks import Array, Axis, Key, Panel, boxes, counting, shortened
from infoshape_dask.report.figures.charts import HEIGHT
from infoshape_dask.report.figures.sample import Groups, style, taken


def titles(result: xr.Dataset) -> list[str]:
    """Such as "Cluster 0", for each row of a clustering."""
    return [f"Cluster {name}" for name in numbers(result)]


def groups_of(result: xr.Dataset, rows: Array) -> Groups:
    """The clusters of the specimens in `rows`, coded by their rows in `result`."""
    labels = taken(result[schema.LABEL.name], rows, result.sizes["specimen"])
    return Groups(pd.Index(numbers(result)).get_indexer(labels), titles(result))


def valley(result: xr.Dataset, pair: tuple[int, int], gap: float, counts: Array) -> Panel:
    """The `counts` (2, bins) of a pair of rows along the axis that parts them."""
    tops, margin, names = counts.cumsum(axis=0), 0.05 * (BINS[1] - BINS[0]), numbers(result)[list(pair)]
    marks = [
        boxes(BINS[:-1] + margin, BINS[1:] - margin, top - own, top, style(cluster)[0])
        for cluster, own, top in zip(pair, counts, tops, strict=True)
    ]
    count = Axis("Individuals", counting("", np.arange(tops.max() + 1), 6).ticks, (0, 1.05 * tops.max()))
    legend = [Key(shortened(titles(result)[cluster]), *style(cluster)) for cluster in pair]
    title = f"{' and '.join(shortened(str(name)) for name in names)}: gap {gap:.1f}"
    return Panel(marks, Axis("Discriminant score"), count, title, legend, HEIGHT)


def valleys(result: xr.Dataset, most: int) -> list[Panel]:
    """The stored gap of each of the first `most` clusters, with each pair drawn once."""
    widths, neighbours, counts = (
        result[item.name].values for item in (gaps.GAP, gaps.NEIGHBOUR, gaps.COUNTS)
    )
    rows = {
        frozenset((row, other)): row
        for row, other in reversed(list(enumerate(neighbours[:most])))
        if other >= 0
    }
    return [valley(result, (row, neighbours[row]), widths[row], counts[row]) for row in sorted(rows.values())]
