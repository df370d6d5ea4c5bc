"""The commands of the batch service. ROOT is a job root: a folder or a bucket prefix."""

import json
import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from infoshape_dask.cli.flags import Command, Flags
from infoshape_dask.cli.json_output import json_line
from infoshape_dask.cli.terminal import printable
from infoshape_dask.client import Client, SubmittedJob
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.clusters import Execution
from infoshape_dask.jobs.service.states import in_seconds
from infoshape_dask.jobs.slurm import Slurm

_EXECUTION = Flags(Execution, "Cluster", skip={"slurm"})
_SLURM = Flags(Slurm, "Slurm")
_timeout = click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Give up after this.")
_priority = click.option("--priority", type=int, metavar="N", help="Higher ones start first.  [default: 0]")
_time_limit = click.option(
    "--time-limit", metavar="DURATION", help="Fail a job that has run for this long, such as 90m or 12h."
)


@_SLURM.attach
@_EXECUTION.attach
@click.command(cls=Command)
@click.argument("root")
@click.option("--drain", is_flag=True, help="Exit when nothing is queued or running.")
@click.option(
    "--allow",
    multiple=True,
    metavar="PREFIX",
    help="A folder or URL prefix that jobs may read and write, besides the root. May be repeated.",
)
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Jobs at a time.  [default: 1]")
@_time_limit
@click.option(
    "--release",
    default="5m",
    metavar="DURATION",
    help="Give Slurm workers back after this long idle.  [default: 5m]",
)
@click.option(
    "--health-file", type=Path, metavar="FILE", help="A local file to touch, for `infoshape health`."
)
def serve(root: str, allow: tuple[str, ...], time_limit: str | None, release: str, **flags: Any) -> None:
    """Run the jobs that are queued under ROOT, a folder or URL. Several servers may share one root."""
    from infoshape_dask.jobs.service import server

    if "" in allow:  # an unset shell variable must not open up the working directory
        raise InfoshapeError("--allow needs a folder or a URL")
    execution = Execution.parse({**_EXECUTION.given(flags), "slurm": _SLURM.given(flags) or None})
    server.serve(
        Location(root),
        execution,
        allow=[*map(Location, allow)],
        time_limit=math.inf if time_limit is None else in_seconds(time_limit),
        release=in_seconds(release),
        **{name: flags[name] for name in ("jobs", "drain", "health_file")},
    )


@click.command()
@click.argument("root")
@click.argument("job")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a value of the job file.")
@click.option("--wait", is_flag=True, help="Wait for the job to end, as `infoshape wait` does.")
@click.option("--name", metavar="TEXT", help="What `status` calls the job.  [default: the file's name]")
@_priority
@_time_limit
def submit(
    root: str,
    job: str,
    settings: tuple[str, ...],
    wait: bool,
    name: str | None,
    priority: int | None,
    time_limit: str | None,
) -> None:
    """Queue the job file JOB under ROOT, and print its id."""
    from infoshape_dask.jobs.spec import Job

    spec = Job.load(job, settings)
    submitted = Client(root).submit(
        spec, name=name or Location(job).name, priority=priority or 0, time_limit=time_limit
    )
    click.echo(submitted.id)
    if wait:
        submitted.wait().raise_unless_succeeded()


@click.command()
@click.argument("root")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each job.")
def status(root: str, ids: tuple[str, ...], as_json: bool) -> None:
    """Show the state and progress of these jobs, or of all under ROOT."""
    client = _existing(root)
    jobs = [client.job(id) for id in ids] or client.jobs()
    for job in jobs:
        click.echo(json.dumps(asdict(job.status())) if as_json else printable(str(job.status())))
    if not jobs:
        click.echo(f"There are no jobs in {root}.", err=True)


@click.command()
@click.argument("root")
@click.argument("id")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the job has ended.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each line.")
def logs(root: str, id: str, follow: bool, as_json: bool) -> None:
    """Print a job's log."""
    job, shown = _job(root, id), 0
    while True:
        last = not follow or job.status().ended
        text = job.logs()
        new = text[shown : len(text) if last else text.rfind("\n") + 1]
        click.echo("".join(map(json_line, new.splitlines())) if as_json else printable(new), nl=False)
        shown += len(new)
        if last:
            return
        time.sleep(1)


@click.command()
@click.argument("root")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@_priority
@_time_limit
def retry(root: str, ids: tuple[str, ...], priority: int | None, time_limit: str | None) -> None:
    """Queue failed or cancelled jobs again. They continue where they stopped."""
    for job in [_job(root, id) for id in ids]:
        job.retry(priority=priority, time_limit=time_limit)
        click.echo(printable(str(job.status())))


@click.command()
@click.argument("root")
@click.option("--older-than", required=True, metavar="DURATION", help="Since a job's end, such as 30d.")
def prune(root: str, older_than: str) -> None:
    """Delete jobs that have ended, with their results under ROOT, and print their ids."""
    for id in _existing(root).prune(older_than):
        click.echo(id)


@click.command()
@click.argument("file", type=Path)
@click.option("--within", default="10m", metavar="DURATION", help="The longest silence.  [default: 10m]")
def health(file: Path, within: str) -> None:
    """Fail unless a server has lately touched FILE, its --health-file."""
    if (silence := time.time() - file.stat().st_mtime) > in_seconds(within):
        raise InfoshapeError(f"the server has been silent for {silence:,.0f} s")


@click.command()
@click.argument("root")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
def cancel(root: str, ids: tuple[str, ...]) -> None:
    """Stop queued or running jobs. One that has ended stays as it is."""
    for job in [_job(root, id) for id in ids]:
        job.cancel()
        click.echo(printable(str(job.status())))


@click.command()
@click.argument("root")
@click.argument("id")
@_timeout
def wait(root: str, id: str, timeout: float | None) -> None:
    """Wait for a job to end. The exit status is 0 only if it has succeeded."""
    ended = _job(root, id).wait(timeout)
    ended.raise_unless_succeeded()
    click.echo(printable(str(ended)))


@click.command()
@click.argument("root")
@click.argument("id")
@_timeout
def result(root: str, id: str, timeout: float | None) -> None:
    """Wait for a job, and print the folder or URL of its results."""
    click.echo(_job(root, id).result(timeout).output)


def _existing(root: str) -> Client:
    """The client of a root that is there. A mistyped one must not be created, nor look like an empty one."""
    path = Location(root).path
    if path and not (path / "jobs").is_dir():
        raise InfoshapeError(f"{root} is not a job root")
    return Client(root)


def _job(root: str, id: str) -> SubmittedJob:
    return _existing(root).job(id)
