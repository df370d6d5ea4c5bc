"""What every stage costs besides its own work, and how much of a stage the workers can share.

`python -m benchmarks.plan` sets these estimates beside what jobs take.
"""

import math
from dataclasses import replace

import numpy as np

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Cost, Size
from infoshape_dask.analyses.clustering.base import Labeller
from infoshape_dask.engine import columns
from infoshape_dask.engine.scheduling import SAMPLE_COPIES, beyond_baseline, spare_memory
from infoshape_dask.geometry.simd import WIDTH
from infoshape_dask.jobs.clusters import Execution

PROCESS_BYTES = 330_000_000  # imports and compiled kernels

_BYTES_A_SECOND = 5e8  # that a disk or a bucket takes from one worker
_STAGE_SECONDS = 0.1  # to open a stage's input and commit its result
_TASK_SECONDS = 0.25  # of work that is not cut further
_SCHEDULING = 0.004  # of the driver's time, for each second of the workers'
_BLOCK_SECONDS = 7e-4  # of the driver's time, for each block in all of a stage's passes
_BLOCK_COPIES = 8  # that a task may hold at once, as it reads, changes and writes a block
_PANELS = 6  # of features, each of which has room for 32 specimens however few a block has
_CACHED_COPIES = 2.6  # of the coordinates: as they are, as features, and the piece that is being made
_CELL_SECONDS, _CELL_BYTES = 8e-8, 10  # in the table
_LEARNT_FROM, _LEARNING_SECONDS = 1000, 1e-6  # specimens, and the time for each of their coordinates
_ARRAYS = 8  # in a result, as a rule


def analysis(options: Analysis, size: Size) -> Cost:
    """An analysis's own estimate. Any that makes a model also learns components from a sample, in one task."""
    cost = options.cost(size)
    if not isinstance(options, Labeller):
        return cost
    learnt_from = min(_sample_bytes(size) / 8, _LEARNT_FROM * size.landmarks * size.dim)
    return replace(cost, serial_seconds=cost.serial_seconds + learnt_from * _LEARNING_SECONDS)


def table(size: Size, analyses: int) -> Cost:
    """Workers write its parts, which exist twice while one of them joins them."""
    cells = size.specimens * (10 + 2 * analyses)
    disk, shared = cells * _CELL_BYTES, size.specimens > schema.INDEXED_SPECIMENS
    return Cost(
        seconds=shared * cells * _CELL_SECONDS,
        serial_seconds=disk / _BYTES_A_SECOND if shared else cells * _CELL_SECONDS,
        disk=disk * (1 + shared),
        files=1,
        worker_memory=64 << 20,
    )


def report(size: Size) -> Cost:
    """Its figures come from a sample, which the workers gather."""
    drawing = 0.3 + 2e-5 * size.landmarks * size.dim + min(size.values, 10**6) * 5e-7
    return Cost(size.values * 3e-9, serial_seconds=drawing, disk=10**6, files=1, driver_memory=200 << 20)


def completed(cost: Cost, size: Size, execution: Execution) -> Cost:
    """A stage's own estimate, with what the engine adds to it."""
    rows = min(schema.block_rows(size.landmarks, size.dim), size.specimens)
    block = 8 * rows * size.landmarks * size.dim * (1 + size.own_sigma * size.dim)
    panels = _PANELS * 4 * WIDTH * size.landmarks * size.dim
    scheduling = size.specimens / rows * _BLOCK_SECONDS + cost.seconds * _SCHEDULING
    # Each array has its metadata, and a file for each block of rows or of bytes.
    files = _ARRAYS * (1 + math.ceil(size.specimens / columns.ROWS)) + cost.disk // (4 << 20)
    return replace(
        cost,
        serial_seconds=cost.serial_seconds + _STAGE_SECONDS + scheduling,
        driver_memory=cost.driver_memory + (SAMPLE_COPIES + 3) * _sample_bytes(size),
        files=files if cost.files is None else cost.files,
        worker_memory=max(cost.worker_memory, _BLOCK_COPIES * block + panels),
    )


def _sample_bytes(size: Size) -> int:
    """The most that an analysis gathers as its sample."""
    each = 8 * size.landmarks * size.dim
    return each * min(size.specimens, int(np.clip((32 << 20) // each, 300, 20_000)))


def start_seconds(execution: Execution) -> float:
    """Of imports, and of starting worker processes. A queue's delay is not known."""
    return 1.5 if execution.cluster == "threads" else 7.0


def wall_seconds(cost: Cost, execution: Execution) -> float:
    """A stage's time on the cluster."""
    capacity = execution.capacity()
    computing = max(cost.seconds / (capacity.workers * capacity.threads), min(cost.seconds, _TASK_SECONDS))
    disks = 1 if execution.cluster in ("threads", "local") else capacity.workers
    return cost.serial_seconds + max(computing, cost.disk / _BYTES_A_SECOND / disks)


def cached(size: Size, execution: Execution) -> int:
    """The most that one worker takes on because it has the room: blocks kept between passes, or a sample."""
    capacity = execution.capacity()
    wanted = _CACHED_COPIES * 8 * size.values * (1 + size.own_sigma * size.dim) / capacity.workers
    spare, samples = spare_memory(capacity.memory), SAMPLE_COPIES * _sample_bytes(size) * capacity.threads
    return int(max(min(wanted, spare), samples * (samples <= beyond_baseline(capacity.memory))))
