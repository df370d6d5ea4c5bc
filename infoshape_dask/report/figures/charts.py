"""Charts of scores, counts and values."""

from collections.abc import Sequence

import numpy as np

from infoshape_dask.report.drawing.colours import BLUE, FAINT, GREY, INK, WHITE, shades
from infoshape_dask.report.drawing.marks import (
    Array,
    Axis,
    Mark,
    Panel,
    Points,
    Raster,
    Texts,
    boxes,
    categories,
    counting,
    pairs,
    segments,
)
from infoshape_dask.report.figures.sample import Groups, style

MOST_GROUPS = 24  # in a table or a chart
HEIGHT = 200


def ordination(scores: Array, labels: Sequence[str], groups: Groups, ids: Array | None = None) -> Panel:
    """Two columns of scores against each other, on one scale; or the distribution of a single column."""
    if scores.shape[1] == 1:
        return histogram(scores[:, 0], labels[0], groups)
    # A nearly flat scatter would leave no room for the name of its second axis.
    width = np.nanmax(scores[:, 0]) - np.nanmin(scores[:, 0])
    bounds = np.nanmean(scores, axis=0) + np.outer((-0.3, 0.3), (0, width))
    marks = list(groups.points(scores, ids))
    return Panel(marks, Axis(labels[0]), Axis(labels[1]), legend=groups.legend(), bounds=bounds)


def histogram(
    values: Array, label: str, groups: Groups | None = None, title: str = "", of: str = "Specimens"
) -> Panel:
    """The distribution of `values`, with the groups stacked."""
    groups = groups or Groups.one(len(values))
    finite = np.isfinite(values)
    edges = np.histogram_bin_edges(values[finite], int(np.clip(2 * np.sqrt(finite.sum()), 8, 40)))
    marks, base, gap = [], np.zeros(len(edges) - 1), 0.05 * (edges[1] - edges[0])
    for group in np.unique(groups.styles):
        top = base + np.histogram(values[finite & (groups.styles == group)], edges)[0]
        marks.append(boxes(edges[:-1] + gap, edges[1:] - gap, base, top, style(group)[0]))
        base = top
    count = Axis(of, limits=(0, 1.05 * base.max()))
    if base.max() < 6:
        count.ticks = counting("", np.arange(int(base.max()) + 1)).ticks
    return Panel(marks, Axis(label), count, title, groups.legend(), HEIGHT)


def by_group(values: Array, label: str, groups: Groups) -> Panel:
    """Each group's values, with a box around the middle half and a line at the median."""
    names = groups.names[:MOST_GROUPS]
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
    shown = (groups.codes >= 0) & (groups.codes < len(names)) & np.isfinite(values)
    xy = pairs(np.where(shown, values, np.nan), groups.codes + jitter)
    marks: list[Mark] = list(groups.points(xy, size=4 if len(xy) < 500 else 2.5))
    for group in np.unique(groups.codes[shown]):
        low, median, high = np.quantile(values[shown & (groups.codes == group)], (0.25, 0.5, 0.75))
        box = boxes(low, high, group - 0.36, group + 0.36, INK, 0.04)
        box.width = 1
        marks += [box, segments(pairs(median, group - 0.36), pairs(median, group + 0.36), INK, 2.2)]
    height = min(52 * len(names), 150 + 14 * len(names))
    return Panel(marks, Axis(label), categories("", names, downward=True), height=height)


def confusion(counts: Array, rows: Sequence[str], columns: Sequence[str], y: str = "", x: str = "") -> Panel:
    """A table of counts, shaded by their share of the row. The smallest of many groups are pooled."""
    counts, rows = _pooled(counts, rows)
    across, columns = _pooled(counts.T, columns)
    counts = across.T
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    marks: list[Mark] = [Raster(np.array([(0, 0), counts.shape[::-1]]) - 0.5, shades(shares))]
    for colour, chosen in ((INK, shares <= 0.55), (WHITE, shares > 0.55)):
        at = np.argwhere(chosen & (counts > 0))
        marks.append(Texts(at[:, ::-1], [f"{counts[tuple(cell)]:,}" for cell in at], colour))
    borders = np.arange(len(rows) + 1) - 0.5
    marks.append(segments(pairs(-0.5, borders), pairs(len(columns) - 0.5, borders), FAINT, 0.5))
    height = min(44 * len(rows), 100 + 17 * len(rows))
    return Panel(marks, categories(x, columns), categories(y, rows, downward=True), height=height)


def _pooled(counts: Array, names: Sequence[str]) -> tuple[Array, Sequence[str]]:
    if len(names) <= MOST_GROUPS:
        return counts, names
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: MOST_GROUPS - 1])
    rest = np.delete(counts, kept, axis=0)
    names = [*(names[row] for row in kept), f"{len(rest):,} others"]
    return np.vstack([counts[kept], rest.sum(axis=0)]), names


def bars(values: Array, names: Sequence[str], label: str) -> Panel:
    """A bar for each name, from the top down."""
    at = np.arange(min(len(values), MOST_GROUPS))
    marks = [boxes(0, values[at], at - 0.36, at + 0.36, GREY)]
    rows = categories("", names[: len(at)], downward=True)
    return Panel(marks, Axis(label), rows, height=min(34 * len(at), 60 + 15 * len(at)))


def curve(x: Array, y: Array, colour: str = BLUE, dashed: bool = False) -> list[Mark]:
    """Points joined by a line, which breaks where a value is missing."""
    xy = pairs(x, y)
    return [segments(xy[:-1], xy[1:], colour, 1.6, dashed), Points(xy, colour, 6)]
