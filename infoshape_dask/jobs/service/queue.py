"""The job root: a folder or bucket prefix that submitters and servers share. It holds data only.

queue/ID                  there until the job has ended, so that a server lists only unfinished jobs
jobs/ID/spec.json         the job
jobs/ID/cohort.zarr       its input, if that was submitted from memory
jobs/ID/output/           its results, unless it names another place
jobs/ID/lease/            which server has it
jobs/ID/attempts/N.json   each attempt's progress, with its log in N.log
jobs/ID/outcome.json      how it ended; the first to create this decides
"""

import html
import json
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.service.sharing import make_shared_folder

Ending = Literal["succeeded", "failed", "cancelled"]

HEARTBEAT = 10  # seconds between a server's notes on an attempt that has nothing new
_SILENCE = 12 * HEARTBEAT  # wide, since it compares two machines' clocks
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")


class Attempt(BaseModel):
    """What a server has noted of one try at a job."""

    server: str = ""
    noted: float = 0
    stage: str = ""
    done: int = 0
    total: int | None = None
    # One whose server died stays "running". Only a "stopped" one is not held against the job.
    state: Literal["running", "stopped", "crashed"] = "running"
    error: str = ""


class Outcome(BaseModel):
    """How a job ended."""

    state: Ending
    error: str = ""
    output: str = ""


@dataclass(frozen=True)
class Status:
    """Where a job stands. A running one has finished `done` of the `total` steps of its `stage`."""

    id: str
    state: Literal["queued", "running"] | Ending
    attempts: int = 0
    server: str = ""
    stage: str = ""
    done: int = 0
    total: int | None = None
    error: str = ""
    output: str = ""

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def detail(self) -> str:
        """The progress, the error or the output, whichever there is."""
        if self.ended:
            return self.error or self.output
        if self.state == "queued":
            return "to be resumed" if self.attempts else ""
        steps = f"{self.done:,}/{self.total:,}" if self.total else ""
        again = f"(attempt {self.attempts})" if self.attempts > 1 else ""
        return " ".join(filter(None, [self.stage, steps, f"on {self.server}", again]))

    def raise_unless_succeeded(self) -> None:
        if self.state != "succeeded":
            cause = f"failed: {self.error}" if self.state == "failed" else f"is {self.state}"
            raise InfoshapeError(f"job {self.id} {cause}")

    def __str__(self) -> str:
        return f"{self.id}  {self.state:<9}  {self.detail}".rstrip()

    def _repr_html_(self) -> str:
        bar = f'<progress value="{self.done}" max="{self.total}"></progress> ' if self.total else ""
        return (
            f"<div>Job <code>{self.id}</code> <strong>{self.state}</strong><br>"
            f'{bar}<span style="white-space: pre-wrap">{html.escape(self.detail)}</span></div>'
        )


def refuse_execution(spec: Mapping[str, Any]) -> None:
    """`execution` would let a submitter start processes, or call other hosts, as the server."""
    if spec.get("execution") is not None:
        raise InfoshapeError("a submitted job runs on the server's cluster: remove its `execution`")


@dataclass(frozen=True)
class Entry:
    """One job's files."""

    root: Location
    id: str

    @property
    def folder(self) -> Location:
        return self.root / "jobs" / self.id

    @property
    def cohort(self) -> Location:
        return self.folder / "cohort.zarr"

    @property
    def output(self) -> Location:
        return self.folder / "output"

    def enqueue(self, spec: Mapping[str, Any]) -> None:
        """Store the job, and then show it to the servers."""
        (self.folder / "spec.json").write(json.dumps(spec, indent=2).encode())
        (self.root / "queue" / self.id).write(b"")

    def dequeue(self) -> None:
        (self.root / "queue" / self.id).delete()

    def spec(self) -> dict[str, Any]:
        """The job as stored, with its own cohort and output where it names none."""
        try:
            stored = json.loads((self.folder / "spec.json").read() or b"")
            # Filled in late, because the submitter may have the root mounted at another path.
            return {"input": str(self.cohort), "output": str(self.output), **stored}
        except (ValueError, TypeError):
            raise InfoshapeError(f"{self.folder}/spec.json is missing or damaged") from None

    def note(self, number: int, attempt: Attempt) -> None:
        attempt.noted = time.time()
        (self.folder / "attempts" / f"{number}.json").write(attempt.model_dump_json().encode())

    def write_log(self, number: int, text: bytes) -> None:
        (self.folder / "attempts" / f"{number}.log").write(text)

    def attempts(self) -> list[Attempt]:
        attempts = []
        for file in self._numbered("json"):
            try:
                attempts.append(Attempt.model_validate_json(file.read() or b""))
            except ValidationError:  # emptied by a power cut
                attempts.append(Attempt())
        return attempts

    def logs(self) -> str:
        return b"".join(file.read() or b"" for file in self._numbered("log")).decode(errors="replace")

    def outcome(self) -> Outcome | None:
        file = self.folder / "outcome.json"
        try:
            return None if (content := file.read()) is None else Outcome.model_validate_json(content)
        except ValidationError:
            return Outcome(state="failed", error=f"{file} is damaged")

    def end(self, outcome: Outcome) -> bool:
        """End the job, unless it has ended already."""
        first = (self.folder / "outcome.json").create(outcome.model_dump_json().encode())
        self.dequeue()
        return first

    def status(self) -> Status:
        outcome, attempts = self.outcome(), self.attempts()
        if outcome:
            output = outcome.output or (str(self.output) if outcome.state == "succeeded" else "")
            return Status(self.id, outcome.state, len(attempts), error=outcome.error, output=output)
        last = attempts[-1] if attempts else None
        if last is None or last.state != "running" or time.time() - last.noted > _SILENCE:
            return Status(self.id, "queued", len(attempts))
        return Status(self.id, "running", len(attempts), last.server, last.stage, last.done, last.total)

    def _numbered(self, ending: str) -> list[Location]:
        folder = self.folder / "attempts"
        found = (re.fullmatch(rf"([0-9]+)\.{ending}", name) for name in folder.names())
        return [folder / f"{number}.{ending}" for number in sorted(int(name[1]) for name in found if name)]


class JobRoot:
    """The jobs under `location`, oldest first."""

    def __init__(self, location: Location) -> None:
        self.location = location
        # A listing costs nothing on a disk, and a request on an object store.
        self.poll_seconds = 0.05 if location.path else 1.0

    def create(self) -> None:
        """Make the root's folders, if it is on a disk and lacks them."""
        if self.location.path:
            with self.location.writing():
                self.location.path.mkdir(parents=True, exist_ok=True)
                for name in ("jobs", "queue"):
                    make_shared_folder(self.location.path / name)

    def new_entry(self) -> Entry:
        now = datetime.now(UTC)
        return Entry(self.location, f"{now:%Y%m%d-%H%M%S}-{now.microsecond:05x}{secrets.token_hex(2)[1:]}")

    def entry(self, id: str) -> Entry:
        entry = Entry(self.location, id)
        if not _ID.fullmatch(str(id)) or "spec.json" not in entry.folder.names():
            raise InfoshapeError(f"there is no job {id!r} in {self.location}")
        return entry

    def entries(self) -> list[Entry]:
        """Every job. A folder whose submitter was killed while it stored a cohort is none."""
        return [entry for entry in self._listed("jobs") if "spec.json" in entry.folder.names()]

    def unfinished(self) -> list[Entry]:
        return self._listed("queue")

    def _listed(self, folder: str) -> list[Entry]:
        return [
            Entry(self.location, name) for name in (self.location / folder).names() if _ID.fullmatch(name)
        ]
