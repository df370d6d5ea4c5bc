"""Running `infoshape`, in this process or as a real one, and reading what it left."""

import os
import subprocess
import sys
from pathlib import Path

import yaml
from click.testing import CliRunner

import infoshape_dask as isd
from infoshape_dask.cli import main
from infoshape_dask.io.location import Location

COMMAND = [sys.executable, "-m", "infoshape_dask"]


def infoshape(*arguments, status=0):
    """What the command printed. An exception that would reach the user as a traceback fails the test."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def started(*arguments, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes, **settings)


def completed(*arguments, status=0):
    """What the command printed, as a real process."""
    process = started(*arguments)
    printed = process.communicate()[0]
    assert process.returncode == status, printed
    assert "Traceback" not in printed
    return printed


def victim(file, name="SIGKILL", stage="nothing", count=1, **environment):
    """A run of the job `file` that sends itself a signal; see `tests.jobs.victim`."""
    return subprocess.Popen(
        [sys.executable, "-m", "tests.jobs.victim", file, name, stage, str(count)],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def job_file(folder, job):
    (folder / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
    return folder / "job.yaml"


def wings(folder, n=60, name="wings.tps", **simulation):
    isd.export(isd.simulate(n, **simulation), folder / name, overwrite=True)
    return folder / name


def contents(folder):
    return {name: (Location(folder) / name).read() for name in Location(folder).files()}


def results_in(output):
    """The bytes of everything that a job computed."""
    return contents(output / "result.zarr") | {"table": Location(output / "specimens.csv").read()}
