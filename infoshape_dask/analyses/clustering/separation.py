"""Which clusters are parted by gaps. Any method returns clusters, and all its starts cut a continuum alike.

The thresholds are empirical: `python -m benchmarks.recovery continua` measures their false findings.
"""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture, held_out_squares
from infoshape_dask.analyses.clustering.student_mixture.points import (
    indicators,
    means_by,
    squared_distances,
    squared_lengths,
)
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.stats.principal_curve import principal_curve
from infoshape_dask.stats.valleys import gap_between, hole_depth, valley_depth

CLEAR = 2.6  # the gap that each of several distinct groups has
DECISIVE = 3.0  # the gap that one of them must have, since the widest was sought among many
FEWEST = 3  # individuals in a cluster whose gap can be measured
BINS = np.linspace(-0.7, 1.7, 25)  # of the places that are kept for figures

_TWO_NEIGHBOURS = 8  # members from which a cluster is compared with its two nearest, and not one
_FACING_SHARE, _LEAST_FACING, _FACING_LOSS = 0.3, 40, 1.0
# A series is so many times as long, within each side, as it is wide. Its valley must be this much deeper.
_SERIES, _SERIES_LOSS = 1.4, 1.0
_FEWEST_IN_SERIES, _MOST_OF_A_SIDE = 20, 500
_ENOUGH = 300  # specimens for a covariance
_MANY = 30  # clusters, beyond which several pairs are merged at a time

Rows = NDArray[np.intp]
Part = tuple[int, ...]  # clusters that have been joined


class Valley(NamedTuple):
    """Two clusters on the axis that best parts them."""

    gap: float  # NaN if either has too few individuals
    counts: NDArray[np.int32]  # (2, bins): the first's places, about 0, and the second's, about 1


class Gaps(NamedTuple):
    """For each cluster."""

    gap: Array  # the least to any of its neighbours
    neighbour: Rows  # the cluster at that gap; -1 if there is none
    counts: NDArray[np.int32]  # (k, 2, bins) its own places, and that neighbour's
    group: Rows  # the distinct group, from 0, that it is part of

    def reordered(self, order: Rows) -> Self:
        neighbour = np.append(np.argsort(order), -1)[self.neighbour[order]]
        return type(self)(self.gap[order], neighbour, self.counts[order], self.group[order])


@dataclass(frozen=True)
class Evidence:
    """A random sample of a cohort, on which divisions of it are judged."""

    scores: Array  # (n, p) in a `Space`
    individuals: Labels  # (n,) from 0

    def gaps(self, labels: Labels, clusters: int) -> Gaps:
        """The gaps between the clusters, which are merged until only distinct groups remain."""
        within, members = self.residuals(labels), _members(labels, clusters)
        white = self.scores @ StudentMixture.of(within, np.ones((len(within), 1))).whitener
        parts: dict[Part, Rows] = {(cluster,): rows for cluster, rows in enumerate(members) if len(rows)}
        known: dict[tuple[Part, Part], Valley] = {}
        found = Gaps(
            np.full(clusters, np.nan),
            np.full(clusters, -1),
            np.zeros((clusters, 2, len(BINS) - 1), np.int32),
            np.zeros(clusters, np.intp),
        )
        while len(parts) > 1:
            pairs, first_round = _neighbours(white, parts), not known
            known |= {
                pair: self.valley(parts[pair[0]], parts[pair[1]], within)
                for pair in pairs
                if pair not in known
            }
            if first_round:
                _note_narrowest(found, {pair: known[pair] for pair in pairs})
            widths = {pair: np.nan_to_num(known[pair].gap) for pair in pairs}
            weak = sorted(pairs, key=lambda pair: max(widths[pair], 0))  # among equals, the nearest first
            least = {part: widths[pair] for pair in reversed(weak) for part in pair}
            if widths[weak[0]] >= CLEAR and max(least.values()) >= DECISIVE:
                break
            more = len(parts) // 3 if len(parts) > _MANY else 0
            for one, other in [weak[0], *islice((pair for pair in weak[1:] if widths[pair] < CLEAR), more)]:
                if one in parts and other in parts:
                    parts[one + other] = np.concatenate([parts.pop(one), parts.pop(other)])
        for number, part in enumerate(sorted(parts, key=min)):
            found.group[list(part)] = number
        return found

    def residuals(self, labels: Labels) -> Array:
        """The scores less their clusters' means."""
        return np.asarray(self.scores - means_by(self.scores, labels)[labels])

    def valley(self, first: Rows, second: Rows, within: Array) -> Valley:
        """Between two sets of rows. If those are few, the others' residuals `within` clusters help the covariance."""
        # One that is on both sides does not make the division: its poses or its sides do.
        shared = np.intersect1d(self.individuals[first], self.individuals[second])
        sides = [self._merged(rows, shared) for rows in (first, second)]
        if min(map(len, sides)) < FEWEST:
            return Valley(np.nan, np.zeros((2, len(BINS) - 1), np.int32))
        others = np.flatnonzero(~np.isin(self.individuals, self.individuals[np.append(first, second)]))
        lacking = min(max(_ENOUGH - sum(map(len, sides)), 0), len(others))
        places = _places(sides, within[others[np.linspace(0, len(others) - 1, lacking).astype(np.intp)]])
        gap = gap_between(*places)
        if gap >= CLEAR and sum(map(len, sides)) >= 4 * _LEAST_FACING:
            gap = min(
                gap, valley_depth(np.concatenate(_places(_facing(sides, places), within[:0]))) + _FACING_LOSS
            )
        gap = min(gap, _along_series(sides)) if gap >= CLEAR else gap
        counts = [np.histogram(each.clip(BINS[0], BINS[-1]), BINS)[0] for each in places]
        return Valley(max(gap, 0.0), np.array(counts, np.int32))

    def _merged(self, rows: Rows, apart: Labels) -> Array:
        """The scores in `rows`, with each individual's averaged, except for those that are kept `apart`."""
        own = self.individuals[rows]
        distinct, unit = np.unique(np.where(np.isin(own, apart), -1 - rows, own), return_inverse=True)
        return self.scores[rows] if len(distinct) == len(rows) else means_by(self.scores[rows], unit)


def _members(labels: Labels, clusters: int) -> list[Rows]:
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=clusters).cumsum()[:-1])


def _neighbours(white: Array, parts: dict[Part, Rows]) -> list[tuple[Part, Part]]:
    """Each part paired with its nearest one or two, the closest pairs first."""
    names, means = list(parts), np.array([white[rows].mean(axis=0) for rows in parts.values()])
    squares = squared_distances(means, means)
    np.fill_diagonal(squares, np.inf)
    pairs = {
        (min(one, other), max(one, other))
        for one, nearest in enumerate(np.argsort(squares, axis=1)[:, :-1])
        for other in nearest[: 1 + (len(parts[names[one]]) >= _TWO_NEIGHBOURS)]
    }
    return [(names[one], names[other]) for one, other in sorted(pairs, key=lambda at: (squares[at], at))]


def _note_narrowest(found: Gaps, valleys: dict[tuple[Part, Part], Valley]) -> None:
    for ((one,), (other,)), (gap, counts) in valleys.items():
        for cluster, neighbour, seen in ((one, other, counts), (other, one, counts[::-1, ::-1])):
            if np.isfinite(gap) and not found.gap[cluster] <= gap:
                found.gap[cluster], found.neighbour[cluster], found.counts[cluster] = gap, neighbour, seen


def _places(sides: list[Array], residuals: Array) -> list[Array]:
    """Each specimen on the discriminant of a fit without it, scaled so that the sides' medians are 0 and 1."""
    scores, sizes = np.concatenate(sides), [*map(len, sides), len(residuals)]
    memberships = indicators(np.repeat([0, 1, 2], sizes), 2 + bool(len(residuals)))
    squares = held_out_squares(np.concatenate([scores - scores.mean(axis=0), residuals]), memberships)
    first, second, _ = np.split(squares[:, 0] - squares[:, 1], np.cumsum(sizes[:2]))
    low, high = np.median(first), np.median(second)
    if high <= low:  # the fit cannot tell them apart
        return [np.full(len(side), 0.5) for side in sides]
    return [(side - low) / (high - low) for side in (first, second)]


def _facing(sides: list[Array], places: list[Array]) -> list[Array]:
    """The part of each side that is nearest to the border.

    A discriminant crosses a curved series so fast that it seems to thin out. A short stretch of it is straight.
    """
    border = np.concatenate(sides)[np.argsort(abs(np.concatenate(places) - 0.5))[:10]].mean(axis=0)
    return [
        side[np.argsort(squared_lengths(side - border))[: max(int(_FACING_SHARE * len(side)), _LEAST_FACING)]]
        for side in sides
    ]


def _along_series(sides: list[Array]) -> float:
    """The gap along the curve on which both sides lie; infinite unless they are a long, thin series.

    Such a series can be cut anywhere, and its bends give a discriminant further directions that part the pieces.
    """
    if sum(map(len, sides)) < _FEWEST_IN_SERIES:
        return np.inf
    sides = [side[:: -(-len(side) // _MOST_OF_A_SIDE)] for side in sides]
    curve = principal_curve(np.concatenate(sides))
    first, second = np.split(curve.places, [len(sides[0])])
    low, high = np.median(first), np.median(second)
    along = np.append(first - first.mean(), second - second.mean()).std()
    # A curve may wind through a round group, so the sides must also be long in a straight line.
    straight = np.sqrt(
        sum(np.linalg.norm(side - side.mean(axis=0), 2) ** 2 for side in sides) / len(curve.places)
    )
    if min(along, straight) <= _SERIES * curve.width or low == high:
        return np.inf
    first, second = ((side - low) / (high - low) for side in (first, second))
    return max(hole_depth(np.append(first, second)), gap_between(first, second) - _SERIES_LOSS)
