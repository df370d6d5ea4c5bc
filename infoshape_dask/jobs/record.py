"""`job.json`: what was asked, what was read, and how far the job has come."""

import platform
import sys
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from infoshape_dask import __version__
from infoshape_dask.io.folder import RECORD
from infoshape_dask.io.location import Location

_LIBRARIES = ("dask", "numba", "numpy", "xarray", "zarr")


def now() -> str:
    """The time in UTC, as ISO 8601."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    """The versions of this package, of Python and of the libraries that computed and stored the results."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"infoshape-dask": __version__, "python": platform.python_version(), **loaded}


class Record(BaseModel):
    """The content of `job.json`."""

    model_config = ConfigDict(defer_build=True)

    # "running" may also be a killed run. Nothing in a "void" folder is a result, so any job may clear it.
    state: Literal["running", "stopped", "failed", "void", "succeeded"]
    error: str | None = None
    job: dict[str, Any]  # what the user set, which runs it again
    spec: dict[str, Any]  # with every default filled in
    identity: str
    method: str | None = None  # the identity of all but the input
    fingerprint: dict[str, str]  # by source
    snapshots: dict[str, dict[str, Any]] = {}  # of the cohorts that may grow, until the job has succeeded
    previous: str | None = None  # the date of the run that a dated job carries on from
    versions: dict[str, str]
    attempts: int = 0
    started: str = Field(default_factory=now)
    finished: str | None = None
    timings: dict[str, float] = {}  # seconds of each stage, in the attempt that finished it
    summary: dict[str, list[str]] = {}  # the findings in words, for the cohort and each analysis
    files: list[str] = []  # further files that the job put in the folder
    stored: str | None = None  # the fingerprint of the results

    @classmethod
    def read(cls, folder: Location) -> Self | None:
        """The record in `folder`, unless there is none or it is another program's."""
        try:
            return cls.model_validate_json((folder / RECORD).read() or b"")
        except ValidationError:
            return None

    def write(self, folder: Location) -> None:
        (folder / RECORD).write(self.content())

    def content(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"

    def findings(self) -> str:
        """The summary as text: what the job was for, and then what has not been said of its preparation and cohort."""
        from infoshape_dask.report.content import prepares

        kinds = {name: options["analysis"] for name, options in self.spec["analyses"].items()}
        ranks = {name: prepares(kinds[name]) if name in kinds else 2 for name in self.summary}
        parts, said = [], set[str]()
        for name in sorted(ranks, key=ranks.__getitem__):
            if lines := [line for line in self.summary[name] if not ranks[name] or line not in said]:
                parts.append("\n".join([f"{name}:", *lines]).replace("\n", "\n  "))
            said.update(lines)
        return "\n".join(parts)
