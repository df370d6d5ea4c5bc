"""One command for each analysis: its options as flags, and the flags that all of them share."""

import inspect
import tempfile
from typing import Any

import click

from infoshape_dask.analyses import ANALYSES, analysis_class
from infoshape_dask.analyses.base import Analysis
from infoshape_dask.analyses.clustering.base import Clustering
from infoshape_dask.analyses.preparation.align import Align
from infoshape_dask.cli.flags import Command, Flag, Flags, typed
from infoshape_dask.cli.json_output import execute_as_json, json_flag
from infoshape_dask.cli.running import dry_run_flag, execute, overwrite_flag
from infoshape_dask.cohorts.reading import Read
from infoshape_dask.jobs.clusters import Execution
from infoshape_dask.jobs.spec import Job
from infoshape_dask.report.appearance import Appearance


def analysis_command(name: str) -> click.Command:
    """The command that runs the analysis `name` as a job of its own."""
    model = analysis_class(name)
    own = Flags(model, skip={"seed"})
    params = [click.Argument(["inputs"], nargs=-1, required=True, metavar="INPUT..."), *own.params]
    params += _shared_flags(model)
    sections = {}
    for key, options, heading in (
        ("read", Read, "Reading"),
        ("align", Align, "Alignment"),
        ("execution", Execution, "Execution"),
    ):
        sections[key] = Flags(options, heading, skip={"slurm"}, beside=params)
        params += sections[key].params
    figures = Flags(Appearance, "Figures", beside=params)
    params += figures.params

    def callback(dry_run: bool, overwrite: bool, as_json: bool, **flags: Any) -> None:
        analyses = {name: own.given(flags)}
        if flags.get("distances"):
            analyses["distances"] = _matrix_like(analyses[name])
        values: dict[str, Any] = {key: section.given(flags) or None for key, section in sections.items()}
        values |= {"input": flags["inputs"], "analyses": analyses, "seed": flags.get("seed")}
        values |= figures.given(flags) | _selection(flags["select"], flags["drop_landmarks"])
        if flags["no_align"]:
            if values["align"]:
                raise click.UsageError("--no-align leaves the other alignment flags nothing to do")
            values["align"] = False
        if flags["output"] is not None:
            job = Job.load({**values, "output": flags["output"]})
            (execute_as_json if as_json else execute)(job, dry_run, overwrite)
        elif as_json:
            raise click.UsageError("--json needs an output: give -o")
        else:
            _print_only(values, dry_run)

    text = f"{inspect.getdoc(model)}\n\nINPUT is a landmark file, a folder, a pattern or a Zarr cohort."
    command = Command(name, params=params, callback=callback, help=text, short_help=ANALYSES[name][2])
    return json_flag(overwrite_flag(dry_run_flag(command)))


def _shared_flags(model: type[Analysis]) -> list[click.Parameter]:
    flags: list[click.Parameter] = [
        Flag(["-o", "--output"], metavar="FOLDER", required=not model.printed, help="Where the results go."),
        Flag(
            ["--select"],
            multiple=True,
            metavar="COLUMN=VALUE,...",
            help="Keep only the specimens that have one of these values. May be repeated.",
            heading="Reading",
        ),
        Flag(
            ["--drop-landmarks"],
            multiple=True,
            metavar="NAME,...",
            help=Job.model_fields["drop_landmarks"].description,
            heading="Reading",
        ),
    ]
    if "seed" in model.model_fields:
        flags.append(
            Flag(["--seed"], type=int, metavar="N", help="The seed of all random choices.  [default: 0]")
        )
    if issubclass(model, Clustering):
        flags.append(Flag(["--distances"], is_flag=True, help="Also store the matrix of distances."))
    text = "Take the coordinates as they are: already registered, or not geometric."
    flags.append(Flag(["--no-align"], is_flag=True, help=text, heading="Alignment"))
    return flags


def _matrix_like(clustering: dict[str, Any]) -> dict[str, Any]:
    """The options of the matrix under the clustering's own metric."""
    return {
        key: value for key, value in clustering.items() if key in analysis_class("distances").model_fields
    }


def _selection(conditions: tuple[str, ...], dropped: tuple[str, ...]) -> dict[str, Any]:
    where: dict[str, list[Any]] = {}
    for condition in conditions:
        column, equals, values = condition.partition("=")
        if not equals:
            raise click.BadParameter(f"{condition!r} is not COLUMN=VALUE", param_hint="--select")
        where.setdefault(column, []).extend(map(typed, values.split(",")))
    landmarks = [name.strip() for names in dropped for name in names.split(",")]
    return {"select": where or None, "drop_landmarks": landmarks or None}


def _print_only(values: dict[str, Any], dry_run: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="infoshape-") as folder:
        job = Job.load({**values, "output": folder})
        if job.execution.cluster not in ("threads", "local"):
            raise click.UsageError("workers on other machines need an output that they can reach: give -o")
        execute(job, dry_run, overwrite=False, kept=False)
