"""Submitting jobs to a root, and following them from any process."""

import getpass
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from infoshape_dask.io.location import Location
from infoshape_dask.jobs.service.queue import Entry, JobRoot, refuse_execution
from infoshape_dask.jobs.service.states import Outcome, Status, Ticket, in_seconds

if TYPE_CHECKING:
    from infoshape_dask.jobs.results import Results
    from infoshape_dask.jobs.spec import JobLike


class SubmittedJob:
    """A job in a root. It holds no state of its own: every call asks the root."""

    def __init__(self, root: JobRoot, entry: Entry) -> None:
        self.id = entry.id
        self._root, self._entry = root, entry

    def status(self) -> Status:
        """The job's `state` (queued, running, succeeded, failed or cancelled) and its progress."""
        return self._entry.status()

    def wait(self, timeout: float | None = None) -> Status:
        """The status once the job has ended, in whichever way. Raises `TimeoutError` after `timeout` seconds."""
        start, most = time.monotonic(), math.inf if timeout is None else timeout
        while self._entry.outcome() is None:
            if (waited := time.monotonic() - start) >= most:
                raise TimeoutError(f"job {self.id} is still {self.status().state} after {timeout:g} s")
            time.sleep(min(self._root.pause(waited), most - waited))
        return self.status()

    def result(self, timeout: float | None = None) -> "Results":
        """Wait, and return each analysis's Dataset by its name. Raises the job's error if it has failed."""
        from infoshape_dask.jobs.results import Results

        status = self.wait(timeout)
        status.raise_unless_succeeded()
        return Results(Location(status.output))

    def cancel(self) -> bool:
        """End the job; a server that is running it stops within seconds. False if it had already ended."""
        return self._entry.end(Outcome(state="cancelled"))

    def retry(self, *, priority: int | None = None, time_limit: str | float | None = None) -> bool:
        """Queue a failed or cancelled job again, to continue where it stopped. False for any other job."""
        changes = {"priority": priority, "time_limit": time_limit}
        return self._entry.retry({key: value for key, value in changes.items() if value is not None})

    def logs(self) -> str:
        """What the job's attempts have logged so far."""
        return self._entry.logs()

    def __repr__(self) -> str:
        return f"<job {self.status()}>"

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()


class Client:
    """The jobs under `root`, a folder or URL that `infoshape serve` runs. It is created if need be."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._root = JobRoot(Location(root))
        self._root.create()

    def submit(
        self,
        job: "JobLike",
        *,
        name: str | None = None,
        priority: int = 0,
        time_limit: str | float | None = None,
    ) -> SubmittedJob:
        """Check and store a job (a path, dict or spec), and return without waiting for a server.

        In a dict, `input` may be a cohort, which is stored with the job. Without an `output`, the results
        are kept under the root. `name` is for `status`, and by default the job file's. Jobs of a higher
        `priority` start first. A job fails once it has run for `time_limit`: seconds, or text such as "12h".
        """
        import xarray as xr

        from infoshape_dask.engine.saving import save
        from infoshape_dask.jobs.spec import Job

        name = name or (Location(job).name if isinstance(job, str | os.PathLike) else "")
        ticket = Ticket.parse(
            {"name": name, "owner": _user(), "priority": priority, "time_limit": time_limit}
        )
        entry, cohort = self._root.new_entry(), None
        if isinstance(job, Mapping) and isinstance(job.get("input"), xr.Dataset):
            cohort, job = job["input"], {**job, "input": entry.cohort.url}
        spec = {key: value for key, value in Job.load(job).absolute().document().items() if value is not None}
        refuse_execution(spec)
        if cohort is not None:
            save(cohort, entry.cohort)
            del spec["input"]
        entry.enqueue(spec, ticket)
        return SubmittedJob(self._root, entry)

    def job(self, id: str) -> SubmittedJob:
        """The job with this id, whoever submitted it."""
        return SubmittedJob(self._root, self._root.entry(id))

    def jobs(self) -> list[SubmittedJob]:
        """Every job, oldest first."""
        return [SubmittedJob(self._root, entry) for entry in self._root.entries()]

    def prune(self, older_than: str | float) -> list[str]:
        """Delete the jobs that ended longer ago than this (seconds, or text such as "30d"), and return their ids.

        Results under the root go with them, unless a job that stays reads them. Outputs elsewhere stay.
        """
        return [entry.id for entry in self._root.prune(in_seconds(older_than))]

    def __repr__(self) -> str:
        return f"Client({self._root.location.url!r})"


def _user() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return ""
