"""Running a job, or continuing it."""

import tempfile

from infoshape_dask.engine.scheduling import one_blas_thread
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.clusters import connected, on_threads
from infoshape_dask.jobs.inputs import Inputs
from infoshape_dask.jobs.output import Output
from infoshape_dask.jobs.plan import Plan, in_time
from infoshape_dask.jobs.results import Results
from infoshape_dask.jobs.spec import Job, JobLike
from infoshape_dask.jobs.stages import Stages
from infoshape_dask.jobs.stopping import stop_on_signals
from infoshape_dask.schema import log

_LONG_SECONDS = 600


def run(job: JobLike, *, overwrite: bool = False) -> Results:
    """Run a job. Running it again continues where it stopped, and returns at once if it had finished.

    Parameters
    ----------
    job
        A YAML file's path, a mapping or a `Job`.
    overwrite
        Replace another job's results in the output, which is otherwise refused.

    Returns
    -------
    Each analysis's Dataset, by name.

    Examples
    --------
    >>> job = {"input": {"simulate": {"n": 60}}, "analyses": {"kmeans": {"clusters": 3}}, "output": "out"}
    >>> isd.run(job)["kmeans"].sizes["cluster"]
    3
    """
    return run_into(Output(Job.load(job), overwrite))


def run_into(output: Output) -> Results:
    """Run the job that writes `output`."""
    if output.series:
        output.remember_files()
    if output.standing() == "finished":
        log.info("The job has already finished, and its input has not changed")
    else:
        _attempt(output)
    if output.series:
        output.series.conclude(output.job.keep)
    return Results(output.folder)


def _attempt(output: Output) -> None:
    inputs = Inputs(output.identity, output.imports, output.series.memory if output.series else None)
    with on_threads():
        if inputs.open_quickly:  # then bad input, or a job that cannot fit, leaves the output untouched
            Plan.of(output, inputs.size()).check()
    with stop_on_signals(), output.lease() as lease:
        if output.standing() != "finished":  # another run may have finished it meanwhile
            with connected(output.job.execution), one_blas_thread():
                _require_fit(output, inputs)
                with output.claimed(lease) as claim:
                    Stages(output, claim, inputs).complete()


def _require_fit(output: Output, inputs: Inputs) -> None:
    try:
        plan = Plan.of(output, inputs.size())
        plan.check()
    except InfoshapeError:
        output.imports.delete()  # large, hidden, and of no use to a job that cannot run
        raise
    if plan.seconds > _LONG_SECONDS:
        log.warning(f"This job may take {in_time(plan.seconds)}; --dry-run shows where the time goes")


def make_plan(output: Output) -> Plan:
    """The plan of the job that writes `output`. Landmark files have to be read for it."""
    with tempfile.TemporaryDirectory() as room, on_threads():
        return Plan.of(output, Inputs(output.identity, Location(room)).size())
