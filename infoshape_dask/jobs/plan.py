"""What a job will need, worked out before any of it is done."""

import shutil
from dataclasses import dataclass, replace
from typing import Self

from infoshape_dask.analyses.base import Cost, Size
from infoshape_dask.analyses.preparation.align import Align
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.jobs import costs
from infoshape_dask.jobs.output import Output
from infoshape_dask.jobs.spec import Job

_BUCKET_BYTES = 10**12
_SMALL_BYTES = 7 * 10**8  # for less, it is not worth importing distributed to ask what this machine has


@dataclass(frozen=True)
class Stage:
    """One step of a job."""

    name: str
    cost: Cost
    # It runs on a cohort that an earlier stage makes, which may be smaller. It is judged when that exists.
    at_most: bool = False


@dataclass(frozen=True)
class Plan:
    """The stages of the job that writes `output`, for a cohort of `size`."""

    output: Output
    size: Size
    stages: list[Stage]

    @classmethod
    def of(cls, output: Output, size: Size, after: str | None = None) -> Self:
        """The plan of the whole job, or of what follows the analysis `after`."""
        job, at_most = output.job, False
        names = list(job.analyses)[list(job.analyses).index(after) + 1 if after else 0 :]
        stages = [] if after else [Stage("align", (job.align or Align()).cost(size))]
        for name in names:
            try:
                stages.append(Stage(name, costs.analysis(job.analyses[name], size), at_most))
            except InfoshapeError as error:
                raise InfoshapeError(f"{name}: {error}") from None
            at_most |= job.analyses[name].replaces_cohort
        stages += [Stage("table", costs.table(size, len(job.analyses))), Stage("report", costs.report(size))]
        completed = (
            replace(stage, cost=costs.completed(stage.cost, size, job.execution)) for stage in stages
        )
        return cls(output, size, list(completed))

    @property
    def job(self) -> Job:
        return self.output.job

    @property
    def seconds(self) -> float:
        """The expected time on the job's cluster."""
        execution = self.job.execution
        return costs.start_seconds(execution) + sum(
            costs.wall_seconds(each.cost, execution) for each in self.stages
        )

    def worker_memory(self, cost: Cost) -> int:
        """What a worker needs for a stage, with a task on each of its threads."""
        return costs.PROCESS_BYTES + self.job.execution.capacity().threads * cost.worker_memory

    def driver_memory(self, cost: Cost) -> int:
        """What this process needs for a stage. On threads it is also the worker."""
        own = self.worker_memory(cost) if self.job.execution.cluster == "threads" else costs.PROCESS_BYTES
        return own + cost.driver_memory

    @property
    def cached(self) -> int:
        """The most that a worker uses besides, which it does only where it has the room."""
        return costs.cached(self.size, self.job.execution)

    def check(self) -> None:
        """Refuse a job that cannot fit, saying what to do instead."""
        stages = [stage for stage in self.stages if not stage.at_most]
        for stage in stages:
            self._check_memory(stage)
        needed, (room, limit) = sum(stage.cost.disk for stage in stages), self._room()
        if needed > room:
            largest = max(stages, key=lambda stage: stage.cost.disk)
            raise _refusal(largest, f"the job would store {in_bytes(needed)}, and {limit}")

    def _room(self) -> tuple[int, str]:
        most, path = self.job.max_stored, self.output.folder.path
        if path is not None:
            disk = shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists()))
            free = disk.free + self.output.stored_bytes()
            if most is None or free < most:
                return free, f"the disk of {path} has {in_bytes(free)} free"
        limit = _BUCKET_BYTES if most is None else most
        return limit, f"max_stored is {in_bytes(limit)}"

    def _check_memory(self, stage: Stage) -> None:
        execution, cost = self.job.execution, stage.cost
        worker, driver = self.worker_memory(cost), self.driver_memory(cost)
        if execution.cluster in ("local", "slurm") and worker > (has := execution.capacity().memory):
            raise _refusal(
                stage,
                f"each worker needs {in_bytes(worker)} and has {in_bytes(has)}. "
                "Raise execution.memory or lower execution.threads",
            )
        if driver > _SMALL_BYTES:
            from distributed.system import MEMORY_LIMIT

            if driver > MEMORY_LIMIT:
                raise _refusal(
                    stage, f"it needs {in_bytes(driver)} of memory here, of {in_bytes(MEMORY_LIMIT)}"
                )

    def __str__(self) -> str:
        size, capacity = self.size, self.job.execution.capacity()
        rows = [
            ("stage", "tile", "worker memory", "driver memory", "disk", "files", "shared time", "serial time")
        ]
        for stage in self.stages:
            cost, bound = stage.cost, "at most " * stage.at_most
            tile = f"{cost.tile:,} x {cost.tile:,}" if cost.tile else "-"
            memory = in_bytes(self.worker_memory(cost)), in_bytes(self.driver_memory(cost))
            stored = bound + in_bytes(cost.disk), f"{cost.files:,}"
            times = bound + in_time(cost.seconds), in_time(cost.serial_seconds)
            rows.append((stage.name, tile, *memory, *stored, *times))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        disk = in_bytes(sum(stage.cost.disk for stage in self.stages))
        files = sum(stage.cost.files or 0 for stage in self.stages)
        serial = sum(stage.cost.serial_seconds for stage in self.stages)
        return "\n".join(
            [
                f"{size.specimens:,} specimens of {size.landmarks:,} landmarks in {size.dim}-D",
                "",
                *table,
                "",
                f"In all: {disk} in {files:,} files in {self.output.folder}, and about {in_time(self.seconds)} on "
                f"{capacity.workers * capacity.threads} threads (cluster: {self.job.execution.cluster}).",
                f"Threads divide the shared time, but not the {in_time(serial)} that is serial. A worker with room to "
                f"spare uses up to {in_bytes(self.cached)} more.",
            ]
        )


def _refusal(stage: Stage, cause: str) -> InfoshapeError:
    instead = f" Or: {stage.cost.instead}." * bool(stage.cost.instead)
    return InfoshapeError(f"{stage.name} does not fit: {cause}.{instead}")


def in_bytes(size: float) -> str:
    """A size in decimal units, as disks are sold."""
    return _scaled(size, {"PB": 1e15, "TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def in_time(seconds: float) -> str:
    """A duration in its largest unit."""
    return _scaled(max(seconds, 0.1), {"days": 86400, "h": 3600, "min": 60, "s": 1})


def _scaled(value: float, units: dict[str, float]) -> str:
    unit = next((unit for unit, step in units.items() if value >= step), list(units)[-1])
    scaled = value / units[unit]
    return f"{scaled:,.0f} {unit}" if scaled >= 10 else f"{scaled:.2g} {unit}"
