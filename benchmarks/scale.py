"""Memory, growth and the scheduler's cost, on worker processes.

Usage: python -m benchmarks.scale [five-million] [ten-million] [growth] [workers] [scheduler]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import infoshape_dask as isd
from benchmarks.cohorts import Case, worker_processes
from benchmarks.timing import header, race, row, watched
from infoshape_dask.engine import blocks, progress
from infoshape_dask.geometry.partitions import adjusted_rand_index


def clustered(specimens, memory, **simulation):
    """Align and cluster a raw Zarr cohort as a job. Returns the seconds and the peak of all processes together."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        isd.save(isd.simulate(specimens, **simulation), folder / "cohort.zarr")
        job = {
            "input": str(folder / "cohort.zarr"),
            "output": str(folder / "out"),
            "analyses": {"kmeans": {"clusters": 3}},
        }
        job["execution"] = {"cluster": "local", "workers": 2, "threads": 1, "memory": memory}
        with watched() as usage:
            labels = isd.run(job)["kmeans"].label
        assert adjusted_rand_index(labels.values, isd.load(folder / "cohort.zarr").group.values) > 0.99
    row(
        f"align and K-means, {specimens:,} specimens",
        f"2 × {memory}",
        specimens * 336 / 1e9,
        usage.seconds,
        usage.peak / 1e9,
    )


def five_million():
    header("job", "workers", "data, GB", "seconds", "peak of all processes, GB")
    clustered(5_000_000, "500MB")


def ten_million():
    header("job", "workers", "data, GB", "seconds", "peak of all processes, GB")
    for specimens in (1_000_000, 10_000_000):
        clustered(specimens, "500MB")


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


def scheduler():
    """The scheduler shares this process, so its cost for a task includes the client's."""
    header("measure", "value")
    with tempfile.TemporaryDirectory() as name, worker_processes() as client:
        list(blocks.run([int] * 100))
        start = time.process_time()
        list(blocks.run([int] * 4000))
        per_task = (time.process_time() - start) / 4000
        row("driver and scheduler CPU for a task, ms", per_task * 1e3)
        row("workers that sweep tasks of 0.25 s could keep busy (estimate)", 0.25 / per_task)

        isd.save(Case(1_000_000).aligned(), Path(name) / "cohort")
        cohort, marks = isd.load(Path(name) / "cohort"), []

        def mark(event):
            if event.stage == "K-means iterations":
                marks.append(
                    (
                        time.perf_counter(),
                        _loopback_bytes(),
                        client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks),
                    )
                )

        with progress.listening(mark):
            isd.kmeans(
                cohort, 8, init=np.random.default_rng(0).integers(8, size=1_000_000), max_iter=20, tolerance=0
            )
        seconds, moved, tasks = np.median(np.diff(marks, axis=0), axis=0)
        row("K-means iteration, a million specimens: kB on the network", moved / 1e3)
        row("the same: tasks", tasks)
        row("the same: ms", seconds * 1e3)


def _loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


if __name__ == "__main__":
    parts = {
        part.__name__.replace("_", "-"): part
        for part in (five_million, ten_million, growth, workers, scheduler)
    }
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
