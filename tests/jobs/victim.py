"""A run that sends itself a signal in the middle of its work.

Usage: python -m tests.jobs.victim JOB.yaml SIGNAL STAGE COUNT. The signal follows the COUNTth progress event whose
stage starts with STAGE. Every event is printed, so that a test can see what work was done.
"""

import os
import signal
import sys

import infoshape_dask as isd
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.jobs import inputs, series

if __name__ == "__main__":
    job, name, stage, count = sys.argv[1:]
    # A small job then takes the paths of a large one.
    inputs._IN_MEMORY_BYTES = checkpoints._WORK_PER_SAVE = 0
    if day := os.environ.get("VICTIM_DATE"):
        series.today = lambda: day
    seen = []

    def listen(event):
        print(event.stage, event.done, sep="\t", flush=True)
        seen.extend([event] * event.stage.startswith(stage))
        if len(seen) == int(count) and event.stage.startswith(stage):
            os.kill(os.getpid(), getattr(signal, name))

    with progress.listening(listen):
        isd.run(job)
