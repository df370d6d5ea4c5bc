"""Ours beside the peers, in one table. Usage: python -m benchmarks [NAME ...]"""

import statistics
import sys
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import alignment, distances, kmeans, reducers
from benchmarks.cohorts import Case, leaves, skulls
from benchmarks.timing import header, row


class Row(NamedTuple):
    work: str
    peer: str
    goal: float
    measure: Callable  # from a cohort to our seconds and the peer's
    cases: list[Case]
    wide_goal: float | None = None  # from WIDE landmarks, where that is lower


WIDE = 100
# Half of each cohort is measured against the other half.
PAIRS = [Case(6000), Case(16_000), Case(8000, 21, 3), Case(4000, 200), leaves(9000), skulls(6000)]
MIDDLE = [Case(20_000), Case(20_000, 8), Case(20_000, 100), Case(10_000, 21, 3), leaves(20_000)]
LARGE = [Case(1_000_000), Case(1_000_000, 8, 3), Case(200_000, 100), leaves(1_000_000)]
RAW = [Case(20_000), Case(20_000, 8), Case(20_000, 100), Case(20_000, 21, 3), leaves(20_000), skulls(20_000)]

ROWS = {
    "cdist": Row("distances, one thread", "SciPy `cdist`, Euclidean", 2, distances.against_cdist, PAIRS),
    "numpy": Row(
        "the same", "float32 NumPy, same formula", 8, distances.against_numpy, PAIRS[:1] + PAIRS[2:]
    ),
    "geomstats": Row(
        "the same", "geomstats, batched", 1000, distances.against_geomstats, PAIRS[:1] + PAIRS[2:]
    ),
    "matrix": Row(
        "Zarr to a matrix in Zarr, on workers", "dask-ml", 2.5, distances.against_dask_ml, MIDDLE, 1.1
    ),
    "kmeans-workers": Row(
        "K-means, 20 iterations, on workers", "dask-ml", 5, kmeans.against_dask_ml, LARGE, 3
    ),
    "kmeans-threads": Row("the same, on threads", "scikit-learn", 1.3, kmeans.against_scikit_learn, LARGE, 1),
    "kmeans-defaults": Row(
        "K-means, our defaults", "scikit-learn, 10 starts", 10, kmeans.against_ten_restarts, LARGE
    ),
    "silhouette": Row("silhouette", "scikit-learn", 3, reducers.silhouette, MIDDLE),
    "neighbors": Row(
        "10 nearest neighbours",
        "scikit-learn, brute force",
        3,
        reducers.neighbors,
        [*MIDDLE, skulls(20_000)],
        2,
    ),
    "linkage": Row("average linkage", "`pdist` and fastcluster", 2, reducers.average_linkage, MIDDLE),
    "align": Row("alignment, our defaults", "ktch", 300, alignment.against_ktch, RAW, 150),
}


def ratios(name):
    """How many times as fast we are, in each case. Details go to standard error as they come."""
    found = {}
    for case in (case for case in ROWS[name].cases if case.available):
        ours, theirs = ROWS[name].measure(case.raw() if name == "align" else case.aligned())
        found[case] = theirs / ours
        print(
            f"{name}, {case}: {ours:.3f} s against {theirs:.3f} s, {found[case]:.2f}",
            file=sys.stderr,
            flush=True,
        )
    return found


if __name__ == "__main__":
    measured = {name: ratios(name) for name in sys.argv[1:] or ROWS}
    header("work", "peer", "goal", "median", "worst", "worst case", f"goal from {WIDE} landmarks", "worst")
    for name, found in measured.items():
        work, peer, goal, *_, wide_goal = ROWS[name]
        narrow = {case: ratio for case, ratio in found.items() if case.landmarks < WIDE}
        wide = min((ratio for case, ratio in found.items() if case not in narrow), default="")
        worst = min(narrow, key=narrow.get)
        row(
            work,
            peer,
            goal,
            statistics.median(narrow.values()),
            narrow[worst],
            worst,
            wide_goal or goal,
            wide,
        )
