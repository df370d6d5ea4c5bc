"""Large jobs, and what they cost the driver, on worker processes.

Usage: python -m benchmarks.scale [driver] [many-workers] [ten-million] [hundred-million] [growth] [workers]
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import infoshape_dask as isd
from benchmarks.cohorts import Case, worker_processes
from benchmarks.jobs import measured
from benchmarks.timing import header, race, row, watched
from infoshape_dask.geometry.partitions import adjusted_rand_index

SMALL_WORKERS = "500MB"
CHECKED = 1_000_000  # specimens whose labels are compared with their groups


def clustered(specimens, analysis="kmeans", landmarks=21, workers=2, stored=True, warm=True):
    """The measures of a job that aligns a raw cohort, finds its three groups and draws the report."""
    with tempfile.TemporaryDirectory() as name:
        folder, simulation = Path(name), {"n": specimens, "landmarks": landmarks}
        job = {
            "input": {"simulate": simulation},
            "output": str(folder / "out"),
            "analyses": {analysis: {"clusters": 3}},
        }
        if stored:
            job["input"] = str(folder / "cohort.zarr")
            isd.save(isd.simulate(**simulation), job["input"])
        if warm:
            found = measured(job, workers, SMALL_WORKERS)
        else:
            cluster = {"cluster": "local", "workers": workers, "threads": 1, "memory": SMALL_WORKERS}
            found = measured(job | {"execution": cluster})
        labels, groups = (
            isd.load(folder / "out/result.zarr" / analysis).label,
            isd.simulate(**simulation).group,
        )
        assert adjusted_rand_index(labels[-CHECKED:].values, groups[-CHECKED:].values) > 0.99
        assert (folder / "out/report.html").exists()
    return found


def _for_each_added(small, large, specimens):
    """The driver's microseconds without its heartbeats and with them, its bytes, and the workers' microseconds."""
    added = {name: (value - vars(small)[name]) / specimens for name, value in vars(large).items()}
    busy = added["driver_seconds"] - added["idle_seconds"]
    return busy * 1e6, added["driver_seconds"] * 1e6, added["driver"], added["worker_seconds"] * 1e6


def driver(sizes=(1_000_000, 5_000_000)):
    header("for each added specimen", "driver, µs", "with heartbeats", "driver, bytes", "workers, µs")
    for analysis in ("kmeans", "cluster"):
        small, large = (clustered(size, analysis) for size in sizes)
        row(f"align and `{analysis}`", *_for_each_added(small, large, sizes[1] - sizes[0]))


def many_workers(sizes=(4096, 16_384), rows=64):
    """Blocks are a 512th of their size, so that there are as many as in jobs of 134 and 537 million specimens."""
    header("workers", "tasks", "for each added block", "messages", "for each added block", "driver, s")
    with mock.patch.dict(os.environ, DASK_INFOSHAPE__BLOCK_BYTES=str(rows * 10 * 16)):
        for count in (2, 32):
            small, large = (clustered(blocks * rows, "cluster", 10, count, stored=False) for blocks in sizes)
            added = sizes[1] - sizes[0]
            tasks, messages = (large.tasks - small.tasks) / added, (large.messages - small.messages) / added
            row(
                count, large.tasks, tasks, large.messages, messages, large.driver_seconds - large.idle_seconds
            )


def _large(title, found):
    header(
        "job, on two workers of 500 MB",
        "seconds",
        "driver, GB",
        "worker, GB",
        "speed-up that the driver allows",
        "without its heartbeats",
    )
    total, idle = found.driver_seconds + found.worker_seconds, getattr(found, "idle_seconds", 0)
    allowed = total / found.driver_seconds, (total - idle) / (found.driver_seconds - idle)
    row(title, found.seconds, found.driver / 1e9, found.worker / 1e9, *allowed)


def ten_million():
    _large("align and `kmeans`, 10 million of 21 landmarks", clustered(10_000_000, warm=False))


def hundred_million():
    """It needs 60 GB of disk, where TMPDIR points."""
    _large("align and `cluster`, 100 million of 10 landmarks", clustered(100_000_000, "cluster", 10))


def sweep(cohort):
    return isd.silhouette(cohort, "group")


def growth():
    header(
        "sweep (silhouette), two workers", "seconds", "million pairs a second", "peak of all processes, GB"
    )
    with worker_processes():
        sweep(Case(10_000).aligned())
        for specimens in (10_000, 100_000):
            cohort = Case(specimens).aligned()
            with watched() as usage:
                sweep(cohort)
            row(f"{specimens:,}²", usage.seconds, specimens**2 / 2e6 / usage.seconds, usage.peak / 1e9)


def workers():
    header("sweep of 60,000²", "seconds", "speed-up")
    cohort, seconds = Case(60_000).aligned(), []
    for count in (1, 2):
        with worker_processes(count):
            seconds += race(lambda: sweep(cohort), rounds=2)[0]
        row(f"{count} worker process{'es' * (count - 1)}", seconds[-1], seconds[0] / seconds[-1])


if __name__ == "__main__":
    every = (driver, many_workers, ten_million, hundred_million, growth, workers)
    parts = {part.__name__.replace("_", "-"): part for part in every}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
