"""What the report adds to a job: `python -m benchmarks.report [SPECIMENS...]`.

Each job runs in a new process, so the time includes the report's imports.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import header, row

MOST_SECONDS, MOST_MEGABYTES = 10, 5


def measure(specimens):
    """The seconds of the report and of the whole job's stages, and the page's megabytes."""
    with tempfile.TemporaryDirectory() as name:
        job, output = Path(name, "job.json"), Path(name, "out")
        analyses = {"kmeans": {"clusters": 8}, "pca": {}}
        source = {"simulate": {"n": specimens, "clusters": 8}}
        job.write_text(json.dumps({"input": source, "output": str(output), "analyses": analyses}))
        subprocess.run([sys.executable, "-m", "infoshape_dask", "run", job], check=True, capture_output=True)
        timings, page = (
            json.loads((output / "job.json").read_text())["timings"],
            (output / "report.html").read_bytes(),
        )
    assert b"What sets each cluster apart" in page
    assert b"could not be drawn" not in page
    return timings["report"], sum(timings.values()), len(page) / 1e6


if __name__ == "__main__":
    header("specimens", "report, seconds", "all stages, seconds", "report, MB")
    for count in map(int, sys.argv[1:] or (200, 10_000, 1_000_000)):
        seconds, whole, megabytes = measure(count)
        row(f"{count:,}", seconds, whole, megabytes)
        assert seconds < MOST_SECONDS
        assert megabytes < MOST_MEGABYTES
