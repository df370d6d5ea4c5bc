"""Learning the order of landmarks from a sample: the majority's, and the others that are in common use."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.analyses.preparation.steps.ordering import (
    FEWEST_LANDMARKS,
    Ordering,
    corrected,
    distances,
    lengths,
)
from infoshape_dask.cohorts.correspondence import curves_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.reordering import Moves, best_moves, orders
from infoshape_dask.geometry.superimposition import at_unit_size, principal_frame, products, unit

_FEWEST_SPECIMENS, _MOST_LANDMARKS = 10, 1000  # the search costs K²
# The specimens to learn from, and the most pairs of landmarks that they may have in all.
_FEWEST_KEPT, _MOST_KEPT, _SEARCHED = 32, 256, 1 << 24
_SEEDS = 9
_CONTESTED = 0.35  # with this share of the specimens out of order, the template's may be the minority's
_TIE = 0.03  # a smaller margin may be that of a few specimens that are like neither
_FEWEST_FOLLOWERS, _MOST_CONVENTIONS = 4, 4
_NO_MOVES: Moves = np.empty((0, 4), np.int32)


def learn_order(sample: Array, curves: NDArray[np.intp]) -> Ordering | None:
    """The step for a `sample` of complete specimens as they lie, unless it is too small to tell an order."""
    count, landmarks, _ = sample.shape
    if count < _FEWEST_SPECIMENS or not FEWEST_LANDMARKS <= landmarks <= _MOST_LANDMARKS:
        return None
    wanted = np.clip(_SEARCHED // landmarks**2, _FEWEST_KEPT, _MOST_KEPT)
    shapes = unit(sample[np.random.default_rng(0).permutation(count)[:wanted]])
    found = _around(core(shapes, shapes), shapes, curves)
    for convention in found.conventions:
        followers = found.follow(shapes, convention)
        if followers.mean() > _CONTESTED and _outvotes(sample, core(shapes[followers], shapes), found):
            return _around(core(shapes[followers], shapes), shapes, curves)
    return found


def restartable(cohort: xr.Dataset) -> NDArray[np.intp]:
    """The first and last landmark of the whole shape, and of each of the input's curves that is one run."""
    runs = []
    with suppress(InfoshapeError):  # that the curves' landmarks are no longer known matters only to sliding
        runs = [curve for curve in curves_of(cohort) if len(curve) > 3 and (np.diff(curve) == 1).all()]
    return np.unique([(0, cohort.sizes["landmark"] - 1), *((run[0], run[-1]) for run in runs)], axis=0)


def core(seeds: Array, shapes: Array) -> Array:
    """A template of one order: the mean of the quarter of `shapes` around the most central of some `seeds`."""
    fits = [products(shapes, seed).nearer_fit() for seed in seeds[:_SEEDS]]
    quarter = len(shapes) // 4 + 1
    fit = max(fits, key=lambda each: float(np.sort(each.cosine)[-quarter]))
    return unit(at_unit_size(shapes, fit)[np.argsort(fit.cosine)[-quarter:]].mean(axis=0))


def _outvotes(sample: Array, rival: Array, ordering: Ordering) -> bool:
    """Whether most specimens are nearer the `rival` template. The first one settles a tie."""
    votes = np.sign(distances(sample, ordering.template) - distances(sample, rival))
    return bool((votes[0] if abs(votes.mean()) < _TIE else votes.mean()) > 0)


def _around(template: Array, shapes: Array, curves: NDArray[np.intp]) -> Ordering:
    """The step whose order is the `template`'s. Its offsets are measured after every move that gains, sure or not."""
    found = _fitted(template, shapes, curves)
    # As many as half may be out of order, so at first only the nearest show what is usual.
    nearest = np.argsort(lengths(found.offsets))[: len(shapes) * 2 // 5]
    found = replace(found, offsets=found.offsets[nearest])
    for _ in range(2):
        rows, within = found.suspects(shapes)
        moves = best_moves(shapes[rows], found.template, curves, within)[0]
        gained, _ = found.gain(shapes[rows], moves)
        rows, moves = rows[gained], moves[gained]
        ordered = corrected(shapes, rows, orders(moves, len(template)))
        median = found.template + np.sort(found.offsets_of(ordered), axis=0)[len(shapes) // 2]
        found = _fitted(principal_frame(unit(median), proper=False), ordered, curves)
        if not len(rows):
            break
    plausible = found.plausible(shapes[rows], moves)
    return replace(found, conventions=_conventions(found, shapes[rows[plausible]], moves[plausible]))


def _fitted(template: Array, shapes: Array, curves: NDArray[np.intp]) -> Ordering:
    found = Ordering(template, np.empty((0, *template.shape)), curves, _NO_MOVES)
    return replace(found, offsets=found.offsets_of(shapes))


def _conventions(ordering: Ordering, shapes: Array, moves: Moves) -> Moves:
    """The moves that many of these `shapes`, each with its own best one, have in common.

    On a dense curve one specimen's best start may be a place or two out. The mean of many is not, and it is
    trusted if two halves of them give the same move. Arbitrary starts have a mean too, so that move must also be
    the best for half of them, or a plain reversal: of all points, or of all but the first.
    """
    found = _NO_MOVES
    while len(shapes) >= _FEWEST_FOLLOWERS and len(found) < _MOST_CONVENTIONS:
        distinct, counts = np.unique(moves, axis=0, return_counts=True)
        rows = ordering.follow(shapes, distinct[counts.argmax()])
        if rows.sum() < max(_FEWEST_FOLLOWERS, len(shapes) / 3):
            break
        followers = at_unit_size(shapes[rows], products(shapes[rows], shapes[rows][0]).nearer_fit())
        halves = unit(np.stack([followers[::2].mean(axis=0), followers[1::2].mean(axis=0)]))
        first, second = best_moves(halves, ordering.template, ordering.curves)[0]
        plain = first[3] == -1 and first[2] in (0, first[1] - first[0])
        # Another start on a run that has a convention would be learnt from that one's most unusual followers.
        new = not (found[:, [0, 1, 3]] == first[[0, 1, 3]]).all(axis=1).any()
        if (
            new
            and np.array_equal(first, second)
            and (plain or (moves[rows] == first).all(axis=1).mean() >= 0.5)
        ):
            found = np.vstack([found, first])
        shapes, moves = shapes[~rows], moves[~rows]
    return found
