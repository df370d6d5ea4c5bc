"""A finished job's results."""

import html
from collections.abc import Iterator, Mapping

import xarray as xr

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import COHORT, RECORD, RESULT
from infoshape_dask.io.latest import followed
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.store import is_whole, load
from infoshape_dask.jobs.record import Record


class Results(Mapping[str, xr.Dataset]):
    """The lazy Dataset of each analysis, by name, from the output folder of a job that has succeeded."""

    def __init__(self, output: Place) -> None:
        self.output = followed(Location(output))
        record = Record.read(self.output)
        if record is None:
            raise InfoshapeError(f"{self.output} is not a job's output folder: it has no {RECORD}")
        if record.state != "succeeded":
            raise InfoshapeError(f"the job in {self.output} has not finished; run it again to continue it")
        if not is_whole(self.output / RESULT):
            raise InfoshapeError(f"{self.output} has lost its {RESULT}; run the job again")
        self.record = record

    def __getitem__(self, name: str) -> xr.Dataset:
        if name not in self:
            raise KeyError(name)
        return load(self.output / RESULT / name)

    def __contains__(self, name: object) -> bool:
        return name in self.record.spec["analyses"]

    def __iter__(self) -> Iterator[str]:
        yield from self.record.spec["analyses"]

    def __len__(self) -> int:
        return len(self.record.spec["analyses"])

    @property
    def cohort(self) -> xr.Dataset:
        """The aligned cohort."""
        return load(self.output / RESULT / COHORT)

    def __repr__(self) -> str:
        return f"Results in {self.output}\n{self.record.findings()}"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<dt>{html.escape(name)}</dt><dd><pre>{html.escape(chr(10).join(lines))}</pre></dd>"
            for name, lines in self.record.summary.items()
        )
        return f"<strong>Results in {html.escape(str(self.output))}</strong><dl>{rows}</dl>"
