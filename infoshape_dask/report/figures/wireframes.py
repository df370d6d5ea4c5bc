"""Which landmarks a figure joins, so that a shape looks like its organism."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.correspondence import curves_of
from infoshape_dask.report.drawing.marks import Array

_MOST_IN_ORDER, _MOST_GUESSED = 2_000, 600  # landmarks
_CANDIDATES = 12  # nearest landmarks
_DENT = np.cos(np.radians(105))  # the widest that an edge may look from a landmark inside, and still stay
_GUESSED = (
    "In all figures of shapes, the lines are a guess from the mean shape. The option links draws your own."
)


class Wireframe(NamedTuple):
    links: Array  # (m, 2) indices of landmarks
    note: str = ""  # for a caption, where the links are our guess


def wireframe(reference: Array, source: xr.Dataset) -> Wireframe:
    """The user's links, or an outline's, or else the input's curves and a guess from the (K, d) `reference`."""
    count, place = len(reference), {name: at for at, name in enumerate(schema.landmark_names(source))}
    given = [(place[a], place[b]) for a, b in source.attrs.get(schema.LINKS, []) if a in place and b in place]
    if given or source.attrs.get(schema.POINT_SET):
        return Wireframe(_array(given))
    if kind := source.attrs.get(schema.OUTLINE):
        return Wireframe(_array(pairwise([*range(count), 0] if kind == "closed" else range(count))))
    if curves := [link for curve in curves_of(source) for link in pairwise(curve)]:
        return Wireframe(_array(curves))
    if not 3 <= count <= _MOST_IN_ORDER or not np.ptp(reference, axis=0).any():
        return Wireframe(_array([]))
    gaps = np.linalg.norm(reference[:, None] - reference, axis=2)
    links = _in_order(gaps)
    if not links and count <= _MOST_GUESSED:
        links = _flat(reference, gaps) if reference.shape[1] == 2 else _relative_neighbours(gaps)
    return Wireframe(_array(links), _GUESSED if links else "")


def _array(links: Iterable[tuple[int, int]]) -> Array:
    return np.array(list(links), int).reshape(-1, 2)


def _in_order(gaps: Array) -> list[tuple[int, int]]:
    """Each landmark to the next, if nearly all follow a neighbour, as along an outline."""
    order = np.arange(len(gaps))
    if len(order) < 7:
        return []
    following = np.roll(order, -1)
    near = gaps[order, following] <= np.sort(gaps, axis=1)[:, 3 if len(order) < 10 else 4]
    return list(zip(order[near], following[near], strict=True)) if near.mean() >= 0.95 else []


def _flat(points: Array, gaps: Array) -> list[tuple[int, int]]:
    """A hull that follows the dents, and the shortest branches from it to the landmarks inside."""
    ring = convex_hull(points)
    free = ~np.isin(np.arange(len(points)), ring)
    pending, links = list(pairwise([*ring, ring[0]])), []
    while pending:
        a, b = pending.pop(int(np.argmax([gaps[edge] for edge in pending])))
        products = ((points[a] - points) * (points[b] - points)).sum(axis=1)
        cosines = products / np.maximum(gaps[a] * gaps[b], 1e-300)
        (x, y), offsets = points[b] - points[a], points - points[a]
        cosines[x * offsets[:, 1] - y * offsets[:, 0] < 0] = 1  # outside
        if free[widest := int(cosines.argmin())] and cosines[widest] < _DENT:
            free[widest] = False
            pending += [(a, widest), (widest, b)]
        else:
            links.append((a, b))
    while free.any():
        inside, joined = np.flatnonzero(free), np.flatnonzero(~free)
        new, old = divmod(int(gaps[np.ix_(inside, joined)].argmin()), len(joined))
        links.append((inside[new], joined[old]))
        free[inside[new]] = False
    return links


def convex_hull(points: Array) -> list[int]:
    """The convex hull, anticlockwise. Importing SciPy's would cost a small job a tenth of its time."""
    order, xy, ring = np.lexsort(points.T[::-1]).tolist(), points.tolist(), []
    for side in (order, order[::-1]):
        chain: list[int] = []
        for at in side:
            while len(chain) > 1:
                (ax, ay), (bx, by), (x, y) = xy[chain[-2]], xy[chain[-1]], xy[at]
                if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                    break
                chain.pop()
            chain.append(at)
        ring += chain[:-1]
    return ring


def _relative_neighbours(gaps: Array) -> list[tuple[int, int]]:
    """Pairs such that no third landmark is nearer to both than they are to each other (Toussaint 1980)."""
    near = np.argsort(gaps, axis=1, kind="stable")[:, 1 : _CANDIDATES + 1]
    pairs = {(min(a, b), max(a, b)) for a, row in enumerate(near.tolist()) for b in row}
    # The slack keeps ties, so that both sides of a symmetric shape get the same lines.
    return [(a, b) for a, b in sorted(pairs) if 0.9 * gaps[a, b] <= np.maximum(gaps[a], gaps[b]).min()]
