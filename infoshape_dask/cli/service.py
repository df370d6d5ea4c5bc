"""The commands of the batch service. ROOT is a job root: a folder or a bucket prefix."""

import json
import time
from dataclasses import asdict
from typing import Any

import click

from infoshape_dask.cli.flags import Command, Flags
from infoshape_dask.cli.terminal import printable
from infoshape_dask.client import Client, SubmittedJob
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.clusters import Execution
from infoshape_dask.jobs.slurm import Slurm

_EXECUTION = Flags(Execution, "Cluster", skip={"slurm"})
_SLURM = Flags(Slurm, "Slurm")
_timeout = click.option("--timeout", type=click.FloatRange(0), metavar="SECONDS", help="Give up after this.")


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
def serve(root: str, drain: bool, allow: tuple[str, ...], jobs: int, **flags: Any) -> None:
    """Run the jobs that are queued under ROOT, a folder or URL. Several servers may share one root."""
    from infoshape_dask.jobs.service import server

    if "" in allow:  # an unset shell variable must not open up the working directory
        raise InfoshapeError("--allow needs a folder or a URL")
    execution = Execution.parse({**_EXECUTION.given(flags), "slurm": _SLURM.given(flags) or None})
    server.serve(Location(root), execution, allow=[*map(Location, allow)], jobs=jobs, drain=drain)


@click.command()
@click.argument("root")
@click.argument("job")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change a value of the job file.")
@click.option("--wait", is_flag=True, help="Wait for the job to end, as `infoshape wait` does.")
def submit(root: str, job: str, settings: tuple[str, ...], wait: bool) -> None:
    """Queue the job file JOB under ROOT, and print its id."""
    from infoshape_dask.jobs.spec import Job

    spec = Job.load(job, settings)
    submitted = Client(root).submit(spec)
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
def logs(root: str, id: str, follow: bool) -> None:
    """Print a job's log."""
    job, shown = _job(root, id), 0
    while True:
        last = not follow or job.status().ended
        text = job.logs()
        click.echo(printable(text[shown:]), nl=False)
        shown = len(text)
        if last:
            return
        time.sleep(1)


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
    """A mistyped root must not be created, nor look like an empty one."""
    path = Location(root).path
    if path and not (path / "jobs").is_dir():
        raise InfoshapeError(f"{root} is not a job root")
    return Client(root)


def _job(root: str, id: str) -> SubmittedJob:
    return _existing(root).job(id)
