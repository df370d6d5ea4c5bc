"""The mixture geodesic against gradient descent, and its bound against the geodesic, at 50 landmarks.

    python -m benchmarks.mixture [PAIRS]

The shapes are corpus callosum outlines from INFOSHAPE_DATA. All runs are on one core.
"""

import os
import sys
import time
from itertools import count
from math import comb
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import infoshape_dask as isd
from benchmarks.timing import header, race, row
from infoshape_dask.geometry.mixture import solver
from infoshape_dask.geometry.mixture.width import mixture_width

ACCURACY = 1e-3
SPACING = 0.8  # the coarsest grid that is accurate enough


def energy(path, axes):
    """A polygonal path's squared speeds and its energy's gradient, Peter and Rangarajan's (4).

    The Gaussians are separable, so this takes only matrix products, and neither the tensor nor its derivatives.
    """
    steps, middle = len(path) - 1, (path[1:] + path[:-1]) / 2
    velocity = np.diff(path, axis=0) * steps
    factors = []
    for axis, grid in enumerate(axes):
        offset, speed = grid - middle[..., axis, None], velocity[..., axis, None]
        bell = np.exp(offset * offset / -2)
        factors.append((offset, speed, bell, offset * bell, offset * bell * speed))
    (*_, bell_x, _, rate_x), (*_, bell_y, _, rate_y) = factors
    rate = rate_x.mT @ bell_y + bell_x.mT @ rate_y
    ratio = rate / (bell_x.mT @ bell_y + 1e-300)
    square, weight = ratio * ratio, SPACING**2 / (2 * np.pi * path.shape[1])
    sums = [(bell_y @ ratio.mT, 2 * rate_y @ ratio.mT - bell_y @ square.mT)]
    sums.append((bell_x @ ratio, 2 * rate_x @ ratio - bell_x @ square))
    gradient = np.zeros_like(path)
    for axis, ((offset, speed, bell, slope, moving), (one, two)) in enumerate(
        zip(factors, sums, strict=True)
    ):
        by_position = np.vecdot(2 * one, moving * offset - bell * speed) + np.vecdot(two, slope)
        by_velocity = 2 * np.vecdot(one, slope)
        gradient[1:-1, :, axis] = (by_position[1:] + by_position[:-1]) / (2 * steps) - np.diff(
            by_velocity, axis=0
        )
    return np.vecdot(ratio, rate).sum(axis=1) * weight, gradient * weight


def subdivided(path, parts):
    shares = np.arange(parts)[:, None, None] / parts
    inner = path[:-1, None] * (1 - shares) + path[1:, None] * shares
    return np.concatenate([inner.reshape(-1, *path.shape[1:]), path[-1:]])


def gradient_descent(a, b, true_length):
    """Seconds for equation (6), with an adaptive step, to come within ACCURACY; None if it never does.

    It is helped in three ways. It is told when it is near enough, so it needs no checks of its own. It is
    charged only for its steps. And each finer path starts from the coarser one, once that has stalled.
    """
    both = np.concatenate([a, b])
    axes = [
        np.arange(low - 5, high + 5 + SPACING, SPACING)
        for low, high in zip(both.min(0), both.max(0), strict=True)
    ]
    path, seconds = subdivided(np.stack([a, b]), 4), 0.0
    while len(path) <= 65:
        (squares, gradient), step, last = energy(path, axes), len(a) / (4 * len(path)), np.inf
        for turn in count(1):
            start = time.perf_counter()
            tried = energy(path - step * gradient, axes)
            if tried[0].sum() < squares.sum():
                path, (squares, gradient), step = path - step * gradient, tried, step * 1.1
            else:
                step /= 2
            seconds += time.perf_counter() - start
            if turn % 10 == 0:
                length = np.sqrt(energy(subdivided(path, 4), axes)[0]).mean()
                if length < true_length * (1 + ACCURACY):
                    return seconds
                if length > last * (1 - 1e-6):
                    break
                last = length
        path = subdivided(path, 2)
    return None


def pairs_a_second(cohort, metric):
    """Distinct pairs, through `distances`."""
    (seconds,), _ = race(lambda: isd.distances(cohort, metric=metric).compute(scheduler="sync"))
    return comb(cohort.sizes["specimen"], 2) / seconds


def main(pairs=30):
    cohort = isd.align(
        isd.read_landmarks(Path(os.environ["INFOSHAPE_DATA"], "cohorts/corpus_callosum_adhd200.csv"))
    )
    shapes = cohort.load()["coordinates"].values / mixture_width(cohort["mean_shape"].values, None)
    chosen = shapes[np.random.default_rng(0).choice(len(shapes), (pairs, 2), replace=False)]
    with patch.object(solver, "AGREEMENT", 1e-4):
        true = np.array([solver.solve(a, b).length for a, b in chosen])
    ours, lengths = np.array([race(lambda ends=ends: solver.solve(*ends).length) for ends in chosen])[
        ..., 0
    ].T
    theirs = np.array(
        [gradient_descent(*ends, length) for ends, length in zip(chosen, true, strict=True)], float
    )
    done = np.isfinite(theirs)
    header("pairs both solved", "ours, ms", "worst error", "gradient descent, ms", "ratio", "median ratio")
    row(
        f"{done.sum()} of {pairs}",
        ours[done].mean() * 1e3,
        f"{np.abs(lengths / true - 1).max():.1e}",
        theirs[done].mean() * 1e3,
        theirs[done].sum() / ours[done].sum(),
        np.median((theirs / ours)[done]),
    )
    rates = [
        pairs_a_second(cohort.isel(specimen=slice(40)), "mixture"),
        pairs_a_second(cohort, "mixture-bound"),
    ]
    header("mixture, pairs/s", "mixture-bound, pairs/s", "ratio")
    row(*rates, rates[1] / rates[0])


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
