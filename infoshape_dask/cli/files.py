"""The commands that describe, convert and rebuild files."""

import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cli.flags import Command, Flags
from infoshape_dask.cli.running import show
from infoshape_dask.cli.terminal import progress_shown, say
from infoshape_dask.cohorts.exporting import Export, export
from infoshape_dask.cohorts.frame import has_landmarks, is_aligned
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.cohorts.reading import Read
from infoshape_dask.engine.saving import verify
from infoshape_dask.io.folder import REPORT, RESULT
from infoshape_dask.io.latest import followed
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.clusters import Execution, connected, on_threads
from infoshape_dask.jobs.inputs import describe, opened
from infoshape_dask.jobs.record import Record
from infoshape_dask.jobs.results import Results
from infoshape_dask.report.appearance import Appearance

_READ = Flags(Read, "Reading")
_EXECUTION = Flags(Execution, "Execution", skip={"slurm"})
_FIGURES = Flags(Appearance, "Figures")
_EXPORT = Flags(Export)
_inputs = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")


@_READ.attach
@click.command(cls=Command)
@_inputs
@click.option(
    "--verify", "verified", is_flag=True, help="Also read every stored chunk, and test its checksum."
)
def info(inputs: tuple[str, ...], verified: bool, **flags: Any) -> None:
    """Describe landmark files, a Zarr cohort or result, or a job's output folder."""
    record = _record(inputs)
    if record and record.state != "succeeded":
        say(f"The job's state is {record.state}{f': {record.error}' if record.error else ''}.")
        say(f"Finished stages: {', '.join(record.timings) or 'none'}. Running it again continues it.")
        return
    if record:
        results = Results(inputs[0])
        groups = [results.cohort, *results.values()]  # opening them finds a missing chunk
        say(f"The job succeeded at {record.finished}.")
        show(results)
        with on_threads(), progress_shown():
            for dataset in groups if verified else ():
                verify(dataset)
    else:
        with _opened(inputs, flags) as dataset:
            say("\n".join(_contents(dataset)))
            if verified:
                verify(dataset)
    if verified:
        say("No damage was found.")


@_EXECUTION.attach
@_READ.attach
@click.command("import", cls=Command)
@_inputs
@click.option("-o", "--output", required=True, metavar="COHORT.zarr", help="The store to make.")
@click.option("--append", is_flag=True, help="Add the specimens to the cohort that is there.")
def import_command(inputs: tuple[str, ...], output: str, append: bool, **flags: Any) -> None:
    """Read landmark files into a Zarr cohort, which jobs then open at once."""
    options = Read.parse(_READ.given(flags))
    with connected(Execution.parse(_EXECUTION.given(flags))), progress_shown():
        cohort = import_landmarks(inputs, output, options, append)
    say(f"{output} holds {describe(cohort)[0]}")


@_READ.attach
@_EXPORT.attach
@click.command("export", cls=Command)
@_inputs
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="A name that ends in .tps, .csv, .tsv or .txt."
)
@click.option(
    "--aligned", "aligns", is_flag=True, help="Align the specimens first, with the default options."
)
def export_command(inputs: tuple[str, ...], output: str, aligns: bool, **flags: Any) -> None:
    """Write coordinates or a distance matrix for other programs.

    INPUT is landmark files, a Zarr cohort, a job's output folder (for its aligned coordinates) or
    OUTPUT/result.zarr/distances (for its matrix).
    """
    with _opened(inputs, flags) as dataset:
        if schema.COORDINATES.name in dataset and not has_landmarks(dataset):
            aligns = True  # only then do its points correspond
        export(aligned(dataset) if aligns else dataset, output, **_EXPORT.given(flags))
    say(f"Wrote {output}")
    record = _record(inputs)
    for name, result in Results(inputs[0]).items() if record and record.state == "succeeded" else ():
        if any(item.dims == ("specimen", "other") for item in result.data_vars.values()):
            source = shlex.quote(str(Location(inputs[0]) / RESULT / name))
            say(
                f"That is the job's aligned coordinates. For its matrix: infoshape export {source} -o {name}.csv"
            )


@_FIGURES.attach
@click.command(cls=Command)
@click.argument("output")
def report(output: str, **flags: Any) -> None:
    """Rebuild report.html in the OUTPUT folder of a finished job."""
    from infoshape_dask.report.page import write_report

    folder = Results(output).output
    with on_threads():
        write_report(folder, Appearance.parse(_FIGURES.given(flags)))
    say(f"Wrote {folder / REPORT}")


def _record(inputs: tuple[str, ...]) -> Record | None:
    """The job's record, if the one input is an output folder."""
    return Record.read(followed(Location(inputs[0]))) if len(inputs) == 1 else None


@contextmanager
def _opened(inputs: tuple[str, ...], flags: dict[str, Any]) -> Iterator[xr.Dataset]:
    """A stored result, or a cohort in any form."""
    options = Read.parse(_READ.given(flags))
    with tempfile.TemporaryDirectory() as room, on_threads(), progress_shown():
        yield opened(inputs, options, Location(room))


def _contents(dataset: xr.Dataset) -> list[str]:
    if schema.COORDINATES.name not in dataset or "specimen" not in dataset[schema.COORDINATES.name].dims:
        arrays = (
            f"  {name}({', '.join(f'{dim}: {size:,}' for dim, size in item.sizes.items())})"
            for name, item in dataset.data_vars.items()
        )
        return [f"A result of {dataset.attrs.get('kind')}, with:", *arrays]
    extent, *notes = describe(dataset)
    return [
        f"{extent} They are {'aligned' if is_aligned(dataset) else 'not aligned'}.",
        f"Ids: {schema.named(dataset, range(dataset.sizes['specimen']))}",
        f"Columns: {', '.join(schema.user_columns(dataset)) or 'none'}",
        *notes,
    ]
