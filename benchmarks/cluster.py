"""The time of `cluster` on small cohorts, and a large one on small workers: `python -m benchmarks.cluster [N]`."""

import sys

from distributed import Client
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import infoshape_dask as isd
from benchmarks.timing import header, race, row, watched


def small(n):
    cohort = isd.align(isd.simulate(n, separation=6).compute())
    flat = cohort.coordinates.values.reshape(n, -1)
    flat = flat / flat.std(axis=0).mean()
    # As many starts as `cluster` makes, of the nearest model that scikit-learn has.
    peer = GaussianMixture(3, covariance_type="tied", n_init=12, random_state=0)
    times, _ = race(
        lambda: peer.fit_predict(flat),
        lambda: isd.cluster(cohort, 3),
        lambda: isd.cluster(cohort),
        lambda: isd.classify(cohort, "group"),
        rounds=2,
    )
    row(f"{n:,}", *times)


def large(n):
    cohort = isd.simulate(n, clusters=5)
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "500MB", "host": "127.0.0.1"}
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(**options, **loopback) as client:
        started = set(client.nthreads())
        with watched() as usage:
            result = isd.cluster(cohort, 5)
        lost = len(started - set(client.nthreads()))
    header(
        "specimens",
        "seconds, with alignment",
        "passes",
        "peak MB in all",
        "workers lost",
        "adjusted Rand index",
    )
    score = adjusted_rand_score(cohort.group, result.label)
    row(f"{n:,}", usage.seconds, int(result.iterations), usage.peak / 1e6, lost, score)


if __name__ == "__main__":
    header("specimens", "tied Gaussian mixture, s", "`cluster`, s", "choosing the number, s", "`classify`, s")
    for count in (200, 2000, 20_000):
        small(count)
    large(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
