"""The job root: a folder or bucket prefix that submitters and servers share. It holds data only.

queue/ID[@PRIORITY]       there until the job has ended, so that a server lists only unfinished jobs
jobs/ID/spec.json         the job
jobs/ID/ticket.json       its name, owner, priority and time limit
jobs/ID/cohort.zarr       its input, if that was submitted from memory
jobs/ID/output/           its results, unless it names another place
jobs/ID/lease/            which server has it
jobs/ID/attempts/N.json   each attempt's progress, with its log in N.log
jobs/ID/outcome.json      how it ended; the first to create this decides
"""

import json
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.lease import Lease, LeaseHeld
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.service.sharing import make_shared_folder
from infoshape_dask.jobs.service.states import HEARTBEAT, Attempt, Outcome, Status, Ticket

_SILENCE = 12 * HEARTBEAT  # wide, since it compares two machines' clocks
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_QUEUED = re.compile(rf"({_ID.pattern})(?:@(-?[0-9]+))?")  # with its priority


def refuse_execution(spec: Mapping[str, Any]) -> None:
    """Refuse a job with `execution`, which would let it start processes, or call other hosts, as the server."""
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

    @property
    def submitted(self) -> float:
        return datetime.strptime(self.id[:15] + "Z", "%Y%m%d-%H%M%S%z").timestamp()

    def lease(self) -> Lease:
        return Lease(self.folder / "lease", f"job {self.id}")

    def enqueue(self, spec: Mapping[str, Any], ticket: Ticket | None = None) -> None:
        """Store the job, and then show it to the servers."""
        (self.folder / "ticket.json").write((ticket or Ticket()).model_dump_json().encode())
        (self.folder / "spec.json").write(json.dumps(spec, indent=2).encode())
        self._show()

    def _show(self) -> None:
        priority = self.ticket().priority
        (self.root / "queue" / (f"{self.id}@{priority}" if priority else self.id)).write(b"")

    def retry(self, changes: Mapping[str, Any]) -> bool:
        """Queue a job that failed or was cancelled, with `changes` to its ticket. Its past no longer counts."""
        outcome = self.outcome()
        if outcome and outcome.state == "succeeded":
            return False
        if outcome:
            ticket = self.ticket().model_dump() | {"retried_after": len(self.attempts()), **changes}
            (self.folder / "ticket.json").write(Ticket.parse(ticket).model_dump_json().encode())
            (self.folder / "outcome.json").delete()
        self._show()  # in any case: an earlier retry may have been killed here
        return outcome is not None

    def remove(self) -> bool:
        """Delete a job that has ended, unless its driver is still stopping."""
        with suppress(LeaseHeld):
            with self.lease():
                if not self.outcome():  # it was retried meanwhile
                    return False
                for large in (self.output, self.cohort):
                    large.delete()
            self.folder.delete()
            return True
        return False

    def ticket(self) -> Ticket:
        try:
            return Ticket.model_validate_json((self.folder / "ticket.json").read() or b"")
        except (ValidationError, InfoshapeError):  # the first releases wrote none
            return Ticket()

    def dequeue(self) -> None:
        for name in (self.root / "queue").names():
            if name.partition("@")[0] == self.id:
                (self.root / "queue" / name).delete()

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
            if (content := file.read()) == b"":  # a disk without hard links shows it before it is filled
                time.sleep(1)
                content = file.read()
            return None if content is None else Outcome.model_validate_json(content)
        except ValidationError:
            return Outcome(state="failed", error=f"{file} is damaged")

    def end(self, outcome: Outcome) -> bool:
        """End the job, unless it has ended already."""
        content = outcome.model_copy(update={"ended": time.time()}).model_dump_json().encode()
        first = (self.folder / "outcome.json").create(content)
        self.dequeue()
        return first

    def status(self) -> Status:
        outcome, attempts, ticket = self.outcome(), self.attempts(), self.ticket()
        queued = Status(
            self.id,
            "queued",
            len(attempts),
            name=ticket.name,
            owner=ticket.owner,
            priority=ticket.priority,
            submitted=_moment(self.submitted),
            started=_moment(attempts[0].started if attempts else 0),
        )
        if outcome:
            output = outcome.output or (str(self.output) if outcome.state == "succeeded" else "")
            ending = outcome.model_dump(include={"state", "error", "try_again"})
            return replace(queued, output=output, finished=_moment(outcome.ended), **ending)
        last = attempts[-1] if attempts[ticket.retried_after :] else None
        if last is None or last.state != "running" or time.time() - last.noted > _SILENCE:
            return queued
        return replace(
            queued, state="running", **last.model_dump(include={"server", "stage", "done", "total"})
        )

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

    def pause(self, waited: float) -> float:
        """The time until the next look, which grows with the seconds that nothing has happened."""
        return min(max(self.poll_seconds, waited / 20), 20 * self.poll_seconds)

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
        ids = filter(_ID.fullmatch, (self.location / "jobs").names())
        listed = (Entry(self.location, id) for id in ids)
        return [entry for entry in listed if "spec.json" in entry.folder.names()]

    def unfinished(self) -> list[Entry]:
        """The jobs that have yet to end, in the order in which they should start."""
        found = map(_QUEUED.fullmatch, (self.location / "queue").names())
        ranked = sorted((-int(match[2] or 0), match[1]) for match in found if match)
        return list(dict.fromkeys(Entry(self.location, id) for _, id in ranked))

    def prune(self, seconds: float) -> list[Entry]:
        """Delete the jobs that ended over `seconds` ago, unless a job that stays reads from their folders."""
        spare, read = [], list[bytes]()
        for entry in reversed(self.entries()):  # a job reads from older ones
            outcome = entry.outcome()
            is_old = outcome and time.time() - (outcome.ended or entry.submitted) >= seconds
            if is_old and not any(entry.id.encode() in spec for spec in read):
                spare.append(entry)
            else:
                read.append((entry.folder / "spec.json").read() or b"")
        return [entry for entry in reversed(spare) if entry.remove()]


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else ""
