"""What is noted of a submitted job: its ticket, its attempts and its end; and its status, which sums these up."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.options import Options

Ending = Literal["succeeded", "failed", "cancelled"]

HEARTBEAT = 10  # seconds between a server's notes on an attempt that has nothing new


def in_seconds(duration: str | float) -> float:
    """A duration that is given in seconds, or as text such as `90m`, `12h` or `30d`."""
    from dask.utils import parse_timedelta

    try:
        if (seconds := float(parse_timedelta(duration))) >= 0:
            return seconds
    except (ValueError, KeyError, IndexError, TypeError):
        pass
    raise InfoshapeError(f"{duration!r} is not a duration such as 90m, 12h or 30d")


class Ticket(Options):
    """How a job is listed and scheduled. None of it changes the results."""

    name: str = Field("", max_length=200)
    owner: str = ""
    priority: int = Field(0, ge=-(10**9), le=10**9)
    time_limit: Annotated[float, Field(gt=0), BeforeValidator(in_seconds)] | None = None
    retried_after: int = 0  # attempts that no longer count


class Attempt(BaseModel):
    """What a server has noted of one try at a job."""

    server: str = ""
    started: float = 0
    noted: float = 0
    mark: str = ""  # of what the job had stored when this began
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
    try_again: bool = False  # the fault was not the job's
    output: str = ""
    ended: float = 0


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
    try_again: bool = False
    name: str = ""
    owner: str = ""
    priority: int = 0
    submitted: str = ""  # times are in UTC, as ISO 8601
    started: str = ""
    finished: str = ""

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
            raise (TryAgainError if self.try_again else InfoshapeError)(f"job {self.id} {cause}")

    def __str__(self) -> str:
        times = (("started", self.started), ("finished", self.finished))  # the id tells when it was submitted
        moments = [f"{event} {moment[:16].replace('T', ' ')}" for event, moment in times if moment]
        cells = [self.id, f"{self.state:<9}", self.name, self.owner, *moments, self.detail]
        return "  ".join(filter(None, cells)).rstrip()

    def _repr_html_(self) -> str:
        bar = f'<progress value="{self.done}" max="{self.total}"></progress> ' if self.total else ""
        return (
            f"<div>Job <code>{self.id}</code> {html.escape(self.name)} <strong>{self.state}</strong><br>"
            f'{bar}<span style="white-space: pre-wrap">{html.escape(self.detail)}</span></div>'
        )


def setbacks(attempts: Sequence[Attempt]) -> list[Attempt]:
    """The attempts that crashed since the job last stored anything."""
    found: list[Attempt] = []
    mark = ""
    for attempt in attempts:
        if mark and attempt.mark not in ("", mark):
            found = []
        mark = attempt.mark or mark
        found += [attempt] * (attempt.state != "stopped")
    return found
