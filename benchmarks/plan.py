"""The plan beside what jobs take, on two worker processes. Usage: python -m benchmarks.plan [CASE ...]"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import infoshape_dask as isd
from benchmarks.jobs import measured
from benchmarks.timing import header, row
from infoshape_dask.jobs.output import Output
from infoshape_dask.jobs.run import make_plan
from infoshape_dask.jobs.spec import Job

CLUSTERINGS = {"kmeans": {"clusters": 3}, "cluster": {"clusters": 3}}
PAIRS = {"distances": {}, "neighbors": {}}
REPLICATED = {
    "anova": {"formula": "side", "individuals": "wing"},
    "asymmetry": {"individuals": "wing", "side": "side"},
    "average": {"by": "wing"},
}
# Specimens, landmarks, dimensions, the analyses, and each worker's memory.
CASES = {
    "small": (200, 8, 2, CLUSTERINGS | PAIRS | {"pca": {}}, "500MB"),
    "wide": (200, 20_000, 3, CLUSTERINGS | PAIRS, "500MB"),
    "pairs": (20_000, 21, 2, PAIRS | {"silhouette": {"labels": "group"}}, "600MB"),
    "tall": (1_000_000, 21, 2, CLUSTERINGS | {"pca": {}}, "500MB"),
    "type2": (100_000, 100, 2, {"kmeans": {"clusters": 8, "algorithm": "type2"}}, "2GB"),
    "replicates": (1_000_000, 8, 2, REPLICATED, "500MB"),
    "wide-tests": (200, 20_000, 3, {"anova": {"formula": "factor(group)"}}, "500MB"),
}


def simulated(specimens, landmarks, dim):
    """Every four specimens share a `wing`, of which each `side` has two."""
    wing, side = np.divmod(np.arange(specimens) // 2, 2)
    cohort = isd.simulate(specimens, landmarks=landmarks, dim=dim)
    return cohort.assign(wing=("specimen", wing), side=("specimen", np.array(["L", "R"], object)[side]))


def compared(specimens, landmarks, dim, analyses, memory):
    """The planned and the measured seconds, and megabytes of the driver and of a worker."""
    with tempfile.TemporaryDirectory() as name:
        cohort, output = (str(Path(name) / part) for part in ("cohort.zarr", "out"))
        isd.save(simulated(specimens, landmarks, dim), cohort)
        execution = {"cluster": "local", "workers": 2, "threads": 1, "memory": memory}
        job = {"input": cohort, "output": output, "analyses": analyses, "execution": execution}
        # The plan leaves out compiling, which only the first job on a machine does.
        isd.save(simulated(300, 8, dim), warm := f"{output}-few")
        isd.run({"input": warm, "output": f"{output}-warm", "analyses": analyses})
        plan, found = make_plan(Output(Job.load(job))), measured(job)
    driver, worker = (
        max(need(stage.cost) for stage in plan.stages) for need in (plan.driver_memory, plan.worker_memory)
    )
    megabytes = (size / 1e6 for size in (driver, found.driver, worker + plan.cached, found.worker))
    return plan.seconds, found.seconds, *megabytes


if __name__ == "__main__":
    header("job", "planned, s", "took", "driver, planned MB", "peak", "worker, planned MB", "peak")
    for case in sys.argv[1:] or CASES:
        count, points, axes, work, _ = CASES[case]
        row(f"{count:,} × {points:,} × {axes}: {', '.join(work)}", *compared(*CASES[case]))
