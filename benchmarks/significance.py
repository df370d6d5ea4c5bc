"""The tests of significance: their speed, their growth, and how often they find what is not there.

Usage: python -m benchmarks.significance [leaves] [distance] [million] [null]
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import dask
import numpy as np

import infoshape_dask as isd
from benchmarks.cohorts import Case, flat
from benchmarks.timing import header, row, watched
from infoshape_dask.io.folder import RECORD

GEOMORPH_SECONDS = 10.0  # procD.lm in geomorph 4.1.0, on one core with OpenBLAS


def core_seconds(work, rounds=3):
    """The least processor time of some runs on one thread, and the result."""
    times = []
    with dask.config.set(num_workers=1):
        for _ in range(rounds):
            start, result = time.process_time(), work()
            times.append(time.process_time() - start)
    return min(times), result


def leaves():
    cohort = isd.align(
        isd.read_landmarks(Path(os.environ["INFOSHAPE_DATA"]) / "cohorts/grapevine_leaves.csv")
    ).compute()
    seconds, result = core_seconds(lambda: isd.anova(cohort, "log(centroid_size) + species"))
    np.testing.assert_allclose(result.ss, [11.718, 47.136, 249.304], rtol=2e-3)
    header("`grapevine_leaves`, 999 permutations", "seconds of one core", "times as fast as geomorph")
    row("log(centroid_size) + species", seconds, GEOMORPH_SECONDS / seconds)


def distance():
    from scipy.spatial.distance import pdist
    from skbio import DistanceMatrix
    from skbio.stats.distance import permanova

    cohort = Case(10_000).aligned()
    header(
        "10,000 specimens, 999 permutations", "ours, Fisher-Rao", "`pdist` and `permanova`", "times as fast"
    )
    for groups in (3, 20):
        cohort["kind"] = "specimen", np.random.default_rng(0).integers(groups, size=10_000)
        isd.anova(cohort.isel(specimen=slice(2100)), "factor(kind)", metric="fisher-rao", permutations=9)
        ours = core_seconds(lambda: isd.anova(cohort, "factor(kind)", metric="fisher-rao"), 1)[0]
        theirs = core_seconds(
            lambda: permanova(DistanceMatrix(pdist(flat(cohort)), validate=False), cohort.kind.values), 1
        )[0]
        row(f"{groups} groups", ours, theirs, theirs / ours)


def million():
    header(
        "job on two workers of 500 MB, 999 permutations",
        "seconds of the test",
        "of the job",
        "peak of all processes, GB",
    )
    for specimens in (250_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder, watched() as usage:
            job = {
                "input": {"simulate": {"n": specimens}},
                "output": folder,
                "analyses": {"anova": {"formula": "log(centroid_size) + factor(group)"}},
                "execution": {"cluster": "local", "workers": 2, "threads": 1, "memory": "500MB"},
            }
            isd.run(job)
            seconds = json.loads((Path(folder) / RECORD).read_text())["timings"]["anova"]
        row(f"{specimens:,} specimens, two terms", seconds, usage.seconds, usage.peak / 1e9)


def null(runs=2000):
    from tests.analyses.statistics.studies import NULLS

    header("with nothing to find", f"p ≤ 0.05, in % of {runs:,} runs")
    for name, p_of in NULLS.items():
        row(name, 100 * float(np.mean([p_of(seed) <= 0.05 for seed in range(runs)])))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (leaves, distance, million, null)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
