"""Where a job runs: on threads, on worker processes, under Slurm or on a scheduler that is already up."""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.jobs.capacity import Capacity
from infoshape_dask.jobs.slurm import Slurm, slurm_cluster
from infoshape_dask.options import Options

if TYPE_CHECKING:
    from distributed import Client, Security

log = logging.getLogger(__name__)

# The options that each kind of cluster heeds. Any other kind is a scheduler's address.
_HEEDED = {
    "threads": {"threads"},
    "local": {"workers", "threads", "memory", "wait"},
    "slurm": {"workers", "threads", "memory", "wait", "slurm"},
}
# Dask always opens a plain HTTP port, even under TLS. It stays on loopback and serves no page.
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_NO_ROUTES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
# Our tasks hold little, so a small worker is mostly its imports. One that paused for memory would never wake, and
# one that spilled for it would send every result through the disk. What tasks leave with it still spills.
_NO_PAUSING = {"distributed.worker.memory.pause": False, "distributed.worker.memory.spill": False}
# With no dashboard to show them, profiles and a 20 ms pulse only keep every process busy.
_NO_PROFILING = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}
_WORKER_ENVIRONMENT = {
    # Slurm's workers get no other configuration.
    **{
        f"DASK_{key.upper().replace('.', '__')}": str(value)
        for key, value in (_NO_PAUSING | _NO_PROFILING).items()
    },
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # Dask would have glibc return every freed tile to the system, and page faults take a fifth of a sweep's time.
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
}


def _in_bytes(size: object) -> object:
    from dask.utils import parse_bytes

    return parse_bytes(size) if isinstance(size, str) else size


class Execution(Options):
    """Where a job runs. It may change between attempts, since results do not depend on it."""

    cluster: str = "threads"
    """`threads` (in this process, or on the Dask client that is already active), `local` (worker
    processes), `slurm`, or a scheduler's address such as `tls://head:8786`."""
    workers: PositiveInt | None = None
    """Worker processes, or Slurm jobs. By default they fill this machine's cores; on Slurm, 4."""
    threads: PositiveInt | None = None
    """Threads of each worker. By default they fill this machine's cores; on Slurm, 4."""
    memory: Annotated[int, Field(ge=250_000_000), BeforeValidator(_in_bytes)] | None = None
    """Memory of each worker, such as `4GB`. By default its share of this machine; on Slurm, 4 GiB."""
    wait: PositiveFloat | None = None
    """Seconds without any worker, at the start or later, after which the job fails. By default 300;
    on Slurm, where workers stand in a queue, 21600."""
    slurm: Slurm | None = None
    """What the worker jobs ask of Slurm."""

    @field_validator("cluster")
    @classmethod
    def _is_known(cls, cluster: str) -> str:
        if cluster not in _HEEDED and not re.fullmatch(r"(tcp|tls)://[^\s/@]+:\d+", cluster):
            raise ValueError(f"{cluster!r} is not threads, local, slurm or an address like tls://head:8786")
        return cluster

    @model_validator(mode="after")
    def _all_are_heeded(self) -> Self:
        for name, value in self:
            if value is not None and name not in {"cluster", *_HEEDED.get(self.cluster, {"wait"})}:
                kinds = " or ".join(kind for kind, heeded in _HEEDED.items() if name in heeded)
                raise ValueError(f"{name} has no effect on cluster {self.cluster}; it is for {kinds}")
        return self

    @property
    def patience(self) -> float:
        """`wait`, with its default."""
        return self.wait or (21600 if self.cluster == "slurm" else 300)

    def capacity(self) -> Capacity:
        """The workers that this starts. For an address, whose workers are unknown, this machine."""
        import psutil
        from dask.system import CPU_COUNT

        if self.cluster == "slurm":
            return Capacity(self.workers or 4, self.threads or 4, self.memory or 4 * 2**30)
        workers = self.workers or (max(1, CPU_COUNT // (self.threads or 1)) if self.cluster == "local" else 1)
        threads = self.threads or max(1, CPU_COUNT // workers)
        return Capacity(workers, threads, self.memory or psutil.virtual_memory().total // workers)


@dataclass(frozen=True)
class Scheduler:
    """How to reach a running scheduler. Without `security`, Dask's configuration names the keys."""

    address: str
    security: "Security | None" = None


@contextmanager
def connected(execution: Execution) -> Iterator[None]:
    """Run Dask's work on the cluster that `execution` describes, which is stopped at the end."""
    with started(execution) as scheduler, attached(scheduler, execution):
        yield


@contextmanager
def on_threads(threads: int | None = None) -> Iterator[None]:
    """Run Dask's work on this process's threads, unless a client is already active."""
    import dask.config

    from infoshape_dask.engine.scheduling import active_client, on_driver

    limit = dask.config.set({"num_workers": threads} if threads else {})
    with limit, nullcontext() if active_client() else on_driver():
        yield


@contextmanager
def started(execution: Execution) -> Iterator[Scheduler | None]:
    """Start the cluster, with keys of its own that live in memory. Threads have no scheduler."""
    if execution.cluster not in ("local", "slurm"):
        yield None if execution.cluster == "threads" else Scheduler(execution.cluster)
        return

    import dask
    from distributed import LocalCluster, Security
    from distributed.system import MEMORY_LIMIT

    cluster: AbstractContextManager[Any]
    size, security = execution.capacity(), Security.temporary()
    with (
        dask.config.set(_NO_ROUTES | _NO_PAUSING | _NO_PROFILING),
        _environment_for_workers(),
        _main_hidden(),
    ):
        if execution.cluster == "slurm":
            cluster = slurm_cluster(execution.slurm or Slurm(), size, security, _NO_DASHBOARD)
        else:
            cluster = LocalCluster(
                n_workers=size.workers,
                threads_per_worker=size.threads,
                memory_limit=execution.memory or MEMORY_LIMIT // size.workers,
                host="127.0.0.1",
                security=security,
                scheduler_kwargs=_NO_DASHBOARD,
                silence_logs=logging.ERROR,
                preload=["infoshape_dask.jobs.worker_logs"],
            )
        with cluster as running:
            yield Scheduler(running.scheduler_address, security)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned worker would run the user's script again, unless that guards itself. A job needs nothing from it."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _environment_for_workers() -> Iterator[None]:
    """Workers inherit it. Dask's own defaults yield to a value that is set there."""
    before = {name: os.environ[name] for name in _WORKER_ENVIRONMENT if name in os.environ}
    os.environ.update(_WORKER_ENVIRONMENT)
    try:
        yield
    finally:
        for name in _WORKER_ENVIRONMENT:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def attached(scheduler: Scheduler | None, execution: Execution) -> Iterator[None]:
    """Make `scheduler` the active one, once it has a worker."""
    if scheduler is None:
        with on_threads(execution.threads):
            yield
        return

    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler.address, security=scheduler.security, timeout=min(execution.patience, 60))
    except (OSError, RuntimeError, TypeError) as error:  # TypeError: a tls:// address without keys
        kind = TryAgainError if isinstance(error, OSError) else InfoshapeError
        raise kind(f"cannot connect to the scheduler at {scheduler.address}: {error}") from None
    with client, _staffed(client, scheduler.address, execution.patience):
        try:
            yield
        except KilledWorker as error:
            raise InfoshapeError(
                f"one task brought down {error.allowed_failures + 1} workers in turn, most likely for lack "
                "of memory. Raise execution.memory or lower execution.threads, and run the job again"
            ) from None


@contextmanager
def _staffed(client: "Client", address: str, patience: float) -> Iterator[None]:
    """Fail once the cluster has had no worker for `patience` seconds; Dask itself would wait for ever."""
    from distributed import Future

    finished, deserted = threading.Event(), threading.Event()
    no_workers = TryAgainError(
        f"the cluster at {address} had no worker for {patience:g} s (execution.wait), or only ones paused for lack "
        "of memory. Finished work is kept: run the job again when there are workers"
    )

    def watch() -> None:
        seen = time.monotonic()
        while not finished.wait(min(patience / 4, 2)):
            with suppress(Exception):  # a client that loses its scheduler cancels its own work
                workers = client.scheduler_info(n_workers=-1)["workers"].values()
                if any(worker["status"] == "running" for worker in workers):
                    seen = time.monotonic()
                elif time.monotonic() - seen > patience:
                    deserted.set()
                    # Closing the client instead would send the next stage to this process's threads.
                    client.cancel([Future(key, client) for key in list(client.futures)])

    if not client.nthreads():
        log.info(f"Waiting up to {patience:g} s for a worker")
        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise no_workers from None
    threading.Thread(target=watch, name="worker-watch", daemon=True).start()
    try:
        yield
    except Exception:
        if deserted.is_set():
            raise no_workers from None
        if client.status != "running":
            raise TryAgainError(f"lost the scheduler at {address}; run the job again to resume") from None
        raise
    finally:
        finished.set()
