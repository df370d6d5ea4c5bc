"""Sliding semilandmarks: against ktch, and as the cohort grows. `python -m benchmarks.sliding [SPECIMENS]`"""

import os
import sys
import warnings
from functools import partial

import numpy as np
from ktch.landmark import GeneralizedProcrustesAnalysis

import infoshape_dask as isd
from benchmarks.timing import header, race, row

LANDMARKS, ROUNDS = 60, 5
# Six fixed landmarks on a closed outline, with nine semilandmarks between each two.
SLIDERS = np.array([[k - 1, k, (k + 1) % LANDMARKS] for k in range(LANDMARKS) if k % 10])
CRITERIA = {"bending-energy": "bending_energy", "procrustes": "procrustes_distance"}


def outlines(n, dim):
    """Smooth outlines of one pose, as ktch needs them, with the semilandmarks spaced unevenly."""
    rng = np.random.default_rng(0)
    jitter = rng.uniform(-0.3, 0.3, (n, LANDMARKS)) * (np.arange(LANDMARKS) % 10 > 0)
    angle = (np.arange(LANDMARKS) + jitter) * 2 * np.pi / LANDMARKS
    radius = 1 + sum(rng.normal(0.05, 0.02, (n, 1)) * np.cos(wave * angle + wave) for wave in (2, 3, 4))
    return np.stack(
        [1.4 * radius * np.cos(angle), radius * np.sin(angle), 0.3 * np.cos(2 * angle)][:dim], axis=2
    )


def ours(x, criterion):
    return isd.align(
        isd.from_array(x), curves=SLIDERS + 1, sliding=criterion, rounds=ROUNDS
    ).coordinates.values


def theirs(x, criterion, jobs):
    gpa = GeneralizedProcrustesAnalysis(
        tol=-1,
        max_iter=ROUNDS,
        n_dim=x.shape[2],
        curves=SLIDERS,
        sliding_criterion=CRITERIA[criterion],
        n_jobs=jobs,
    )
    with warnings.catch_warnings(action="ignore"):  # that it stopped at max_iter
        return gpa.fit_transform(x.reshape(len(x), -1)).reshape(x.shape)


def largest_gap(first, second):
    """The largest Procrustes distance between the two versions of a specimen."""
    first, second = (x / np.linalg.norm(x, axis=(1, 2), keepdims=True) for x in (first, second))
    left, _, right = np.linalg.svd(first.swapaxes(1, 2) @ second)
    return float(np.linalg.norm(first @ left @ right - second, axis=(1, 2)).max())


def main(n=2000):
    header(
        "dim",
        "criterion",
        "specimens",
        "infoshape (s)",
        "ktch at its best n_jobs (s)",
        "ratio",
        "largest gap",
    )
    for dim in (2, 3):
        x = outlines(n, dim)
        for criterion in CRITERIA:
            runners = [partial(ours, criterion=criterion)]
            runners += [partial(theirs, criterion=criterion, jobs=jobs) for jobs in (None, os.cpu_count())]
            for runner in runners:
                runner(x[:20])
            (own, *peer), results = race(*(partial(runner, x) for runner in runners), rounds=2, warm=False)
            row(dim, criterion, n, own, min(peer), min(peer) / own, largest_gap(*results[:2]))
    header("specimens", "seconds", "microseconds a specimen")
    for size in (4 * n, 16 * n, 64 * n):
        (seconds,), _ = race(partial(ours, outlines(size, 2), "bending-energy"), rounds=1, warm=False)
        row(size, seconds, 1e6 * seconds / size)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
