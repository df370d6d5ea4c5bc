"""Whole jobs, each measured in a process of its own so that its peaks are its own. Linux only."""

import json
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

import infoshape_dask as isd
from benchmarks.cohorts import worker_processes

_IDLE_SECONDS = 3


def measured(job, workers=0, memory=None):
    """The `seconds` of a job, and the peak bytes of its `driver` and of its largest `worker`.

    With `workers`, these are started and warmed beforehand, and the result also has the processor seconds of
    the driver with its scheduler and of the workers, and the scheduler's `tasks` and `messages`.
    """
    command = [sys.executable, "-m", "benchmarks.jobs", json.dumps([job, workers, memory])]
    peaks = {}
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for process in [driver, *driver.children(recursive=True)]:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[process.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
            time.sleep(0.2)
        assert driver.returncode == 0
        found = json.loads(driver.stdout.read().splitlines()[-1])
    return SimpleNamespace(**found, driver=peaks.pop(driver.pid), worker=max(peaks.values(), default=0))


def _processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def _traffic(dask_scheduler):
    streams = [*dask_scheduler.stream_comms.values(), *dask_scheduler.client_comms.values()]
    return dask_scheduler.n_tasks, sum(stream.message_count for stream in streams)


def _counters(client):
    workers = client.run(_processor_seconds)
    totals = (
        time.perf_counter(),
        _processor_seconds(),
        sum(workers.values()),
        *client.run_on_scheduler(_traffic),
    )
    return dict(
        zip(("seconds", "driver_seconds", "worker_seconds", "tasks", "messages"), totals, strict=True)
    )


def _spent(client, work):
    before = _counters(client)
    work()
    return {name: value - before[name] for name, value in _counters(client).items()}


def _on_workers(job, workers, memory):
    with worker_processes(workers, memory) as client:
        started = set(client.nthreads())
        isd.run(job | {"input": {"simulate": {"n": 300}}, "output": job["output"] + "-warm"})
        idle = _spent(client, lambda: time.sleep(_IDLE_SECONDS))
        spent = _spent(client, lambda: isd.run(job))
        assert set(client.nthreads()) == started, "a worker was lost"
    # Heartbeats go by the clock, however many specimens there are.
    return spent | {"idle_seconds": idle["driver_seconds"] / idle["seconds"] * spent["seconds"]}


def _as_it_says(job):
    start = time.perf_counter()
    isd.run(job)
    children = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return {
        "seconds": time.perf_counter() - start,
        "driver_seconds": _processor_seconds(),
        "worker_seconds": children,
    }


if __name__ == "__main__":
    given, count, limit = json.loads(sys.argv[1])
    found = _on_workers(given, count, limit) if count else _as_it_says(given)
    time.sleep(0.4)  # for one more look at the peak
    print(json.dumps(found))
