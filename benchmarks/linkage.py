"""Exact linkage of a cohort whose matrix does not fit: its peak memory, and its time in sweeps of that matrix.

python -m benchmarks.linkage [SPECIMENS] [LINKAGE ...]
"""

import sys
import time

import infoshape_dask as isd
from benchmarks.reducers import check_heights
from benchmarks.timing import header, row, watched
from infoshape_dask.analyses.distances.distances import Distances
from infoshape_dask.engine.sweep import Accumulator, accumulate
from infoshape_dask.engine.tiles import strips

FULL_SIZE = 100_000


class Discard(Accumulator):
    """The cheapest sweep: each distance of one half of the matrix is computed, and nothing is kept."""

    def empty(self, rows):
        return ()

    def add(self, partial, tile):
        assert tile.distances.size

    def merge(self, first, second):
        return ()


def timed(work):
    """Its result, its `watched` usage, and its processor seconds, which other programs disturb less."""
    start = time.process_time()
    with watched() as usage:
        result = work()
    return result, usage, time.process_time() - start


def main(specimens=FULL_SIZE, linkages=("average", "ward")):
    cohort = isd.align(isd.simulate(specimens).compute())
    metric = Distances().measure(cohort)
    # A smaller trial keeps the same share of its matrix, so that it takes the same path.
    memory = int(2e9 * min(specimens / FULL_SIZE, 1) ** 2)
    header(
        "linkage",
        "specimens",
        "peak (GB)",
        "time (s)",
        "one sweep (s)",
        "sweeps",
        "sweeps, by processor time",
    )
    for linkage in linkages:
        isd.hierarchical(cohort.isel(specimen=slice(600)), 3, linkage=linkage, matrix_memory=10**5)
        _, unit, unit_work = timed(
            lambda: accumulate(strips(cohort, metric), None, metric, Discard(), "sweep")
        )
        result, usage, work = timed(
            lambda linkage=linkage: isd.hierarchical(cohort, 3, linkage=linkage, matrix_memory=memory)
        )
        check_heights(cohort, result)
        sweeps = usage.seconds / unit.seconds
        row(
            linkage, f"{specimens:,}", usage.peak / 1e9, usage.seconds, unit.seconds, sweeps, work / unit_work
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *filter(None, [sys.argv[2:]]))
