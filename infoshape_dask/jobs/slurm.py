"""Workers as Slurm jobs, through dask-jobqueue."""

import asyncio
import logging
import math
import operator
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.jobs.capacity import Capacity
from infoshape_dask.options import Options

if TYPE_CHECKING:
    from distributed import Security

log = logging.getLogger(__name__)

# These end up in a job script, where a space or a new line would start another directive or command.
Word = Annotated[str, Field(pattern=r"^\w[\w.,:@+-]*$")]
Flag = Annotated[str, Field(pattern=r"^--[a-z][a-z-]*(=[^\r\n]+)?$")]
_WALLTIME = r"^((\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE)$"
# sbatch puts its variables above a script's directives. These say where a site's jobs go, and who pays; any other
# would change the workers' size, time or manner of submission.
_SITE_DEFAULTS = ("ACCOUNT", "CLUSTERS", "CONSTRAINT", "PARTITION", "QOS", "RESERVATION", "WCKEY")
_KEPT = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", *(f"SBATCH_{name}" for name in _SITE_DEFAULTS)}


class Slurm(Options):
    """What each worker's job asks of Slurm, besides its threads and memory."""

    partition: Word | None = None
    """The partition of the worker jobs."""
    account: Word | None = None
    """The account that they are charged to."""
    walltime: Annotated[Word, Field(pattern=_WALLTIME)] = "01:00:00"
    """The time limit of each (in quotes in a job file). A worker retires before it, and is replaced."""
    interface: Word | None = None
    """The network interface that the scheduler and the workers listen on, such as `ib0`, or `lo` on a
    single node. By default, the one that this node's host name leads to."""
    flags: tuple[Flag, ...] = ()
    """More flags for `sbatch`, such as `--qos=long`."""
    logs: str | None = None
    """A shared folder for the workers' logs. By default they are dropped."""


@contextmanager
def slurm_cluster(
    options: Slurm, size: Capacity, security: "Security", scheduler_options: Mapping[str, Any]
) -> Iterator[Any]:
    """A scheduler in this process, and worker jobs that are replaced when lost and cancelled at the end."""
    if not shutil.which("sbatch"):
        raise InfoshapeError("cluster: slurm needs the sbatch command, which is not on the PATH")
    try:
        from dask_jobqueue.slurm import SLURMCluster, SLURMJob
    except ImportError:
        raise InfoshapeError("cluster: slurm needs dask-jobqueue; install the `slurm` extra") from None
    from distributed import Status

    # As flags, since only these go above the environment.
    chosen = [f"--{name}={value}" for name in ("partition", "account") if (value := getattr(options, name))]
    sbatch = [
        "sbatch",
        "--export=ALL",
        "--no-requeue",
        f"--output={_log_pattern(options)}",
        *chosen,
        *options.flags,
    ]
    environment = _worker_environment(security)

    class WorkerJob(SLURMJob):  # type: ignore[misc]
        async def _submit_job(self, script: str) -> Any:
            return await self._call([*sbatch, script], env=environment)

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # dask-jobqueue omits this, and a closing cluster asserts it

    class Cluster(SLURMCluster):  # type: ignore[misc]
        job_cls = WorkerJob

        def _get_worker_security(self, security: "Security") -> None:
            """Writes no key files, which a killed driver would leave behind."""

    place = {"interface": options.interface} if options.interface else {"host": socket.gethostname()}
    with Cluster(
        cores=size.threads,
        processes=1,
        memory=size.memory,
        walltime=options.walltime,
        interface=options.interface,
        job_name="infoshape-worker",
        python=shlex.quote(sys.executable),
        security=security,
        scheduler_options={**scheduler_options, **place},
        worker_extra_args=[
            "--no-dashboard",
            "--dashboard-address",
            scheduler_options["dashboard_address"],
            *_lifetime(options),
        ],
    ) as cluster:
        # Jobs are submitted in the background, where a refusal would look like a long queue.
        trial = subprocess.run(
            [*sbatch, "--test-only"],
            input=cluster.job_script(),
            env=environment,
            capture_output=True,
            text=True,
        )
        if trial.returncode:
            kind = TryAgainError if re.search("Unable to contact|timed out", trial.stderr) else InfoshapeError
            raise kind(f"Slurm refuses the workers' jobs: {' '.join(trial.stderr.split())}")
        cluster.adapt(minimum_jobs=size.workers, maximum_jobs=size.workers)  # scale() replaces no lost job
        mending = asyncio.run_coroutine_threadsafe(_replace_unheard(cluster, size), cluster.loop.asyncio_loop)
        try:
            yield cluster
        finally:
            mending.cancel()


async def _replace_unheard(cluster: Any, size: Capacity) -> None:
    """Replace the jobs that end before their worker connects, such as in the queue, which Dask never hears of.

    The tries are few, since a job that cannot start a worker at all would fail in the same way each time.
    """
    import dask.config
    from dask.utils import parse_timedelta

    pause = 2 * parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    tries, heard = 3 * size.workers, set()
    while tries > 0:
        await asyncio.sleep(pause)
        jobs = dict(cluster.workers)
        heard |= {job.job_id for name, job in jobs.items() if name in cluster.observed}
        if unheard := {name: job for name, job in jobs.items() if job.job_id not in heard}:
            with suppress(RuntimeError):  # Slurm's controller is away
                listed = await cluster.job_cls._call(["squeue", "--me", "--all", "--noheader", "--format=%i"])
                for name, job in unheard.items():
                    if job.job_id not in listed.split() and cluster.workers.get(name) is job:
                        log.warning(
                            f"Slurm job {job.job_id} ended before its worker connected; see `slurm.logs`"
                        )
                        await cluster.workers.pop(name).close()
                        tries -= 1


def _lifetime(options: Slurm) -> list[str]:
    """Flags that have the workers retire one by one. Dask holds a death at the wall time against the worker's tasks."""
    flagged = [flag.removeprefix("--time=") for flag in options.flags if flag.startswith("--time=")]
    if not (seconds := _in_seconds(flagged[-1] if flagged else options.walltime)):
        return []
    margin = min(seconds / 4, 600)  # for starting and for leaving
    stagger = min(seconds / 10, 600)
    return ["--lifetime", f"{seconds - margin - stagger:.0f}s", "--lifetime-stagger", f"{stagger:.0f}s"]


def _in_seconds(walltime: str) -> int:
    """The seconds of M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, rounded up to minutes as Slurm does; 0 for no limit."""
    if not walltime[0].isdecimal() or not re.fullmatch(_WALLTIME, walltime):
        return 0
    days, _, clock = walltime.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return 60 * math.ceil((86400 * int(days or 0) + sum(map(operator.mul, parts, units))) / 60)


def _log_pattern(options: Slurm) -> str:
    if options.logs is None:
        return os.devnull
    folder = Path(options.logs).expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return f"{str(folder).replace('%', '%%')}/worker-%j.log"


def _worker_environment(security: "Security") -> dict[str, str]:
    """This process's environment and the cluster's keys, which Slurm shows only to the job's owner."""
    # Inside a batch job, its own requests would otherwise pass to the workers' jobs.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SLURM_", "SBATCH_")) or name in _KEPT
    }
    keys = security.get_tls_config_for_role("worker")
    return inherited | {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": keys["ca_file"],
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT": keys["cert"],
        "DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY": keys["key"],
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    }
