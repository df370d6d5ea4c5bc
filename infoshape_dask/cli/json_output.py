"""Plans and logs for other programs to read."""

import json
import logging
import re
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from infoshape_dask.jobs.plan import Plan
    from infoshape_dask.jobs.spec import Job

json_flag = click.option(
    "--json", "as_json", is_flag=True, help="Print the plan, the findings and the log as JSON."
)
AS_JSON = "infoshape.json"  # in click's context: the command's error is logged like the rest

_TIMED = re.compile(r"(?:(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) )?(.*)", re.DOTALL)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        return json.dumps({"time": moment, "level": record.levelname.lower(), "message": record.getMessage()})


def json_line(line: str) -> str:
    """A line of a submitted job's log, as a line of JSON."""
    match = _TIMED.fullmatch(line)
    assert match
    return json.dumps({"time": match[1] and match[1].replace(" ", "T"), "message": match[2]}) + "\n"


def execute_as_json(job: "Job", dry_run: bool, overwrite: bool) -> None:
    """Print the job's plan or findings as one object, and its log as an object to a line."""
    from infoshape_dask.jobs.logbook import logged_progress
    from infoshape_dask.jobs.output import Output
    from infoshape_dask.jobs.run import make_plan, run_into

    click.get_current_context().meta[AS_JSON] = True
    for handler in logging.getLogger("infoshape_dask").handlers:
        handler.setFormatter(_Formatter())
    with logged_progress():
        output = Output(job, overwrite)
        if dry_run:
            standing, plan = output.standing(), make_plan(output)
            planned = {"output": output.folder.url, "standing": standing, **_planned(plan)}
            click.echo(json.dumps(planned, default=float))
            plan.check()
        else:
            click.echo(json.dumps({"output": output.folder.url, "summary": run_into(output).record.summary}))


def _planned(plan: "Plan") -> dict[str, Any]:
    """The plan as plain values, with sizes in bytes. A stage's `seconds` are on one core, the job's on its cluster."""
    stages = [
        {"name": stage.name, "at_most": stage.at_most}
        | {key: value for key, value in asdict(stage.cost).items() if key != "instead"}
        | {"worker_memory": plan.worker_memory(stage.cost)}
        for stage in plan.stages
    ]
    size = {name: getattr(plan.size, name) for name in ("specimens", "landmarks", "dim")}
    return size | {
        "stages": stages,
        "seconds": plan.seconds,
        "disk": sum(stage.cost.disk for stage in plan.stages),
    }
