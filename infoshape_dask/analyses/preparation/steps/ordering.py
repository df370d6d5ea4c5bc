"""Putting landmarks back in order: an exchanged pair, or a curve that was reversed or started elsewhere.

A better fit is no proof, since real forms differ too. So every move is judged along the displacement that it would
cause, on which a specimen in order lies at 0 and one out of order at 1. The cohort must keep close to 0 there.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import Learnt, Step
from infoshape_dask.analyses.preparation.steps.mean import Flags
from infoshape_dask.cohorts.missing import gap_patterns
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.reordering import Moves, Orders, best_moves, crossed, orders, reordered
from infoshape_dask.geometry.superimposition import at_unit_size, products, unit

_GAIN, _GAIN_OF_ALL = 1.1, 2.0  # by which a move must cut the distance; the second if most landmarks move
# It must end within so many times the cohort's lower quartile, or within this share of the cohort.
_REACH, _ORDINARY = 3.5, 0.95
_LEAST_USUAL = 1e-3  # that quartile, for a cohort of copies
# Along a displacement: the cohort's greatest robust deviation, and the share of it that may lie beyond _NEAR.
_DEVIATION, _NEAR, _STRAYS = 1 / 8, 0.25, 0.02
_DEVIATIONS, _LEAST_DEVIATION = 4.0, 0.02  # the specimen lies within so many
# The search costs K², so it needs a sign: a distance of so many lower quartiles, or a landmark that is so many
# times as far out as usual and has crossed another, by this share of the squared distance (half the least gain).
_FAR, _STRAYED, _SHARE = 2.5, 3.0, 0.08
FEWEST_LANDMARKS = 6  # with fewer, another order often fits by chance

ORDERING = "ordering"


@dataclass(frozen=True)
class Ordering(Step):
    """Undoes at most one move in each specimen; in one with missing landmarks, only a convention."""

    template: Array  # (K, d), at unit size
    offsets: Array  # (m, K, d), of specimens that are in order
    curves: NDArray[np.intp]
    conventions: Moves

    def record(self) -> dict[str, Any]:
        """The step as a frame stores it beside the template.

        The offsets are text, and no variable, since joining two cohorts would copy them for every specimen.
        """
        return {
            "step": ORDERING,
            "curves": self.curves.tolist(),
            "conventions": self.conventions.tolist(),
            "offsets": b64encode(self.offsets.astype("<f2").tobytes()).decode(),
        }

    @classmethod
    def restored(cls, known: Mapping[str, Any]) -> Self:
        template = known[schema.ORDER_TEMPLATE.name]
        offsets = np.frombuffer(b64decode(known["offsets"]), "<f2").astype(float).reshape(-1, *template.shape)
        conventions = np.array(known["conventions"], np.int32).reshape(-1, 4)
        return cls(template, offsets, np.array(known["curves"]), conventions)

    def apply(self, shapes: Shapes, measures: Learnt) -> Shapes:
        rows, moves = self.corrections(shapes.coordinates, measures.get(schema.RELABELLED.name))
        measures[schema.RELABELLED.name] = np.zeros(len(shapes), bool)
        measures[schema.RELABELLED.name][rows] = True
        order = orders(moves, len(self.template))
        covariance = None if shapes.covariance is None else corrected(shapes.covariance, rows, order)
        return Shapes(corrected(shapes.coordinates, rows, order), covariance)

    def corrections(self, coordinates: Array, among: Flags | None = None) -> tuple[NDArray[np.intp], Moves]:
        """The rows that are surely out of order, and the move that restores each. Look only `among` some, if known."""
        looked_at = np.arange(len(coordinates)) if among is None else np.flatnonzero(among)
        given = coordinates if among is None else coordinates[among]
        moves = self._of_incomplete(given)
        rows, within = self.suspects(given)
        shapes = unit(given[rows])
        for convention in self.conventions:
            follow = self.follow(shapes, convention)
            moves[rows[follow]] = convention
            rows, within, shapes = rows[~follow], within[~follow], shapes[~follow]
        best, rival = best_moves(shapes, self.template, self.curves, within)
        if (sure := self.plausible(shapes, best)).any():
            sure[sure] = self._stand_out(shapes[sure], best[sure], rival[sure])
            moves[rows[sure]] = best[sure]
        changed = np.flatnonzero(moves[:, 1])
        return looked_at[changed], moves[changed]

    def suspects(self, coordinates: Array) -> tuple[NDArray[np.intp], Flags]:
        """The rows that are worth a search, and whether for more than another start, which a rotation can hide."""
        fit = products(coordinates, self.template).nearer_fit()
        squares = 2 - 2 * fit.cosine
        within = crossed(coordinates, fit, self.template, self._leeway, _SHARE * squares)
        within |= squares > (2 * self._reach) ** 2  # so far off that the pose tells nothing
        rows = np.flatnonzero(within | (squares > (_FAR * self.usual) ** 2))
        return rows, within[rows]

    def gain(self, shapes: Array, moves: Moves) -> tuple[Flags, Array]:
        """Whether each move cuts its specimen's distance enough, and the offsets that it leaves."""
        order = orders(moves, len(self.template))
        before, after = self.offsets_of(shapes), self.offsets_of(reordered(shapes, order))
        return lengths(before) > np.where(_moves_most(order), _GAIN_OF_ALL, _GAIN) * lengths(after), after

    def plausible(self, shapes: Array, moves: Moves) -> Flags:
        """Whether each move makes an ordinary specimen of one that no ordinary variation explains."""
        place, spread = self._places(shapes, moves, np.full(len(shapes), self._reach))
        return np.asarray(np.abs(place) < np.minimum(_NEAR, spread))

    def follow(self, shapes: Array, convention: Moves) -> Flags:
        """Whether each specimen follows a convention. That others do is evidence, so it need not be as ordinary."""
        reach = np.maximum(2 * self._reach, distances(shapes, self.template) / _GAIN_OF_ALL)
        place, _ = self._places(shapes, np.broadcast_to(convention, (len(shapes), 4)), reach)
        return np.asarray(np.abs(place) < _NEAR)

    def offsets_of(self, shapes: Array) -> Array:
        """The specimens' offsets from the template, in their nearer hand."""
        return at_unit_size(shapes, products(shapes, self.template).nearer_fit()) - self.template

    @cached_property
    def usual(self) -> float:
        """The lower quartile of the distances from the template."""
        return max(float(np.sort(lengths(self.offsets))[len(self.offsets) // 4]), _LEAST_USUAL)

    @cached_property
    def _reach(self) -> float:
        """The distance within which a specimen is ordinary, even one of a small distant group."""
        distances = np.sort(lengths(self.offsets))
        return max(_REACH * self.usual, float(distances[int(_ORDINARY * len(distances)) - 1]))

    @cached_property
    def _leeway(self) -> Array:
        """The square of how far each landmark strays before it might be another."""
        radii = np.vecdot(self.template, self.template)
        spans = radii[:, None] + radii - 2 * self.template @ self.template.T
        np.fill_diagonal(spans, np.inf)
        squares = np.sort(np.einsum("nkd,nkd->kn", self.offsets, self.offsets, order="C"))
        return np.asarray(np.maximum(spans.min(axis=1) / 4, _STRAYED**2 * squares[:, squares.shape[1] // 2]))

    def _places(self, shapes: Array, moves: Moves, reach: Array) -> Array:
        """What `_along` says (2, n) of the shapes after their moves; NaN unless they gain and end within `reach`."""
        found, rows = np.full((2, len(shapes)), np.nan), np.flatnonzero(moves[:, 1])
        if len(rows):
            gained, after = self.gain(shapes[rows], moves[rows])
            gained &= lengths(after) <= reach[rows]
            found[:, rows[gained]] = self._along(
                after[gained], orders(moves[rows[gained]], len(self.template))
            )
        return found

    def _of_incomplete(self, coordinates: Array) -> Moves:
        """For specimens with gaps, the convention under which their other landmarks fit far better, if any."""
        moves = np.zeros((len(coordinates), 4), np.int32)
        for missing, rows in zip(*gap_patterns(coordinates), strict=True) if len(self.conventions) else ():
            if np.count_nonzero(~missing) < FEWEST_LANDMARKS:
                continue
            templates = [self.template, *self.template[np.argsort(orders(self.conventions, len(missing)))]]
            given, *after = (
                distances(coordinates[rows][:, ~missing], unit(each[~missing])) for each in templates
            )
            sure = np.min(after, axis=0) < np.minimum(given / _GAIN_OF_ALL, self._reach)
            moves[rows[sure]] = self.conventions[np.argmin(after, axis=0)[sure]]
        return moves

    def _stand_out(self, shapes: Array, best: Moves, rival: Moves) -> Flags:
        """Whether the `best` moves are as surely right against the next best, and against a start one place along."""
        order, other = (orders(moves, len(self.template)) for moves in (best, rival))
        after, whole = self.offsets_of(reordered(shapes, order)), _moves_most(order)
        sure = self._along(after, reordered(np.argsort(other), order))[0] < _NEAR
        for step in (-1, 1):
            along = np.roll(np.arange(order.shape[1]), step)
            sure[whole] &= self._along(after[whole], np.tile(along, (whole.sum(), 1)))[0] < _NEAR
        # A rival may differ from an exchange only among landmarks that lie too close to tell apart. The exchange
        # moves the fewest, so it stands if it leaves the specimen well inside the cohort's variation.
        exchanged = np.flatnonzero((best[:, 3] == 0) & ~sure)
        sure[exchanged] = np.abs(self._along(after[exchanged], order[exchanged])[0]) < _DEVIATION
        return np.asarray(sure)

    def _along(self, offsets: Array, order: Orders) -> tuple[Array, Array]:
        """Where `offsets` lie along the displacements to the template in each `order`, and how far the cohort's do.

        The place is NaN where the cohort itself varies too much in that direction.
        """
        if not len(order):
            return np.empty(0), np.empty(0)
        keys = np.ascontiguousarray(order).view(f"V{order.itemsize * order.shape[1]}").ravel()
        _, distinct, which = np.unique(keys, return_index=True, return_inverse=True)
        shifts = self.offsets_of(self.template[order[distinct]]).reshape(len(distinct), -1)
        shifts /= np.maximum(np.vecdot(shifts, shifts), 1e-18)[:, None]
        cohort = shifts @ self.offsets.reshape(len(self.offsets), -1).T
        ranked = np.sort(np.abs(cohort))
        deviation = np.maximum(1.4826 * ranked[:, ranked.shape[1] // 2], _LEAST_DEVIATION)
        spread = np.maximum(_DEVIATIONS * deviation, ranked[:, int((1 - _STRAYS) * ranked.shape[1]) - 1])
        narrow = (deviation <= _DEVIATION) & ((cohort > _NEAR).mean(axis=1) <= _STRAYS)
        place = np.vecdot(offsets.reshape(len(offsets), -1), shifts[which])
        return np.where(narrow[which], place, np.nan), spread[which]


def corrected(values: Array, rows: NDArray[np.intp], order: Orders) -> Array:
    """`values` (n, K, ...) with each of `rows` in its `order`."""
    if len(rows):
        values = values.copy()
        values[rows] = reordered(values[rows], order)
    return values


def _moves_most(order: Orders) -> Flags:
    return np.asarray((order != np.arange(order.shape[1])).mean(axis=1) > 0.75)


def lengths(offsets: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("nkd,nkd->n", offsets, offsets)))


def distances(shapes: Array, template: Array) -> Array:
    """From the template at unit size, in each shape's nearer hand."""
    return np.sqrt(np.maximum(2 - 2 * products(shapes, template).nearer_fit().cosine, 0))
