"""`infoshape run`, and how every command runs the job that it has built."""

import click

from infoshape_dask.cli.json_output import execute_as_json, json_flag
from infoshape_dask.cli.terminal import notes_once, progress_shown, say
from infoshape_dask.jobs.output import Output
from infoshape_dask.jobs.results import Results
from infoshape_dask.jobs.run import make_plan, run
from infoshape_dask.jobs.spec import Job

dry_run_flag = click.option("--dry-run", is_flag=True, help="Print the plan, and write nothing.")
overwrite_flag = click.option(
    "--overwrite", is_flag=True, help="Discard an earlier job's results in the output, and start afresh."
)
set_flag = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one value of the job, as in --set analyses.kmeans.clusters=4. May be repeated.",
)

_STANDINGS = {
    "unfinished": "The output holds an unfinished run of this job, which would be continued.",
    "finished": "The job has already finished, so a run would do nothing.",
    "replaced": "What an earlier job left in the output would be discarded.",
}


@click.command("run")
@click.argument("job_file", metavar="JOB.yaml")
@set_flag
@dry_run_flag
@overwrite_flag
@json_flag
def run_command(
    job_file: str, settings: tuple[str, ...], dry_run: bool, overwrite: bool, as_json: bool
) -> None:
    """Run a job file. Running it again continues where it stopped."""
    (execute_as_json if as_json else execute)(Job.load(job_file, settings), dry_run, overwrite)


def execute(job: Job, dry_run: bool, overwrite: bool, kept: bool = True) -> None:
    """Print the job's plan, or run it and print what it found."""
    if dry_run:
        _show_plan(Output(job, overwrite))
        return
    with notes_once() as printed, progress_shown():
        results = run(job, overwrite=overwrite)
        printed += [line for lines in results.record.summary.values() for line in lines]
    if kept:
        show(results)
    else:
        say(results.record.findings())


def show(results: Results) -> None:
    """Print a finished job's findings, and where they are."""
    say(results.record.findings())
    names = [name for name in results.output.names() if not name.startswith(".")]
    say(f"\nIn {results.output}: {', '.join(names)}")


def _show_plan(output: Output) -> None:
    standing = output.standing()
    with progress_shown():
        plan = make_plan(output)
    say(plan)
    if standing in _STANDINGS:
        say(_STANDINGS[standing])
    plan.check()
