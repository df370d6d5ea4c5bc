"""The delay that a job root adds to a small job: `python -m benchmarks.service [JOBS]`."""

import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import infoshape_dask as isd
from benchmarks.timing import header, race, row

JOB = {"input": {"simulate": {"n": 300}}, "analyses": {"kmeans": {"clusters": 3}}}


def main(jobs=50):
    with tempfile.TemporaryDirectory() as scratch:
        folder, numbers = Path(scratch), count()
        client, infoshape = isd.Client(folder / "root"), [sys.executable, "-m", "infoshape_dask"]
        (folder / "job.yaml").write_text(str(JOB))

        def command():
            settings = [f"--set=output={folder}/{next(numbers)}"]
            subprocess.run(
                [*infoshape, "run", folder / "job.yaml", *settings], check=True, capture_output=True
            )

        def until_claimed():
            job, start = client.submit(JOB), time.perf_counter()
            while job.status().state == "queued":
                time.sleep(0.002)
            delay = time.perf_counter() - start
            job.result()
            return delay

        def batch():
            for job in [client.submit(JOB) for _ in range(jobs)]:
                job.result()

        server = subprocess.Popen(
            [*infoshape, "serve", folder / "root", "--jobs=2"], stderr=subprocess.DEVNULL
        )
        try:
            (submitted, direct), _ = race(lambda: client.submit(JOB).result(), command)
            delay = sum(until_claimed() for _ in range(5)) / 5
            (all_jobs,), _ = race(batch, rounds=1, warm=False)
        finally:
            server.terminate()
            server.wait()
    header("K-means of 300 specimens, with its report", "seconds")
    row("`infoshape run`", direct)
    row("from `submit` to `result`, on an idle server", submitted)
    row("of which in the queue", delay)
    row(f"{jobs} jobs, two at a time", all_jobs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
