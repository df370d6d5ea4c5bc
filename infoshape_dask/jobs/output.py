"""A job's output folder: which one it is, whether the job may write there, and the claim on it."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Literal

from infoshape_dask import __version__
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import REPORT, RESULT, TABLE
from infoshape_dask.io.lease import Lease
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.identity import Identity
from infoshape_dask.jobs.record import Record, now, versions
from infoshape_dask.jobs.spec import Job

DATE = "{date}"
_CLAIMS, _RUN_ID, _WORK = ".infoshape/claims", ".infoshape/run", ".infoshape/work"
_IMPORTS = ".infoshape/imports"
_LAST_WRITE_SECONDS = 2  # for a write that passed the fence just before it moved

Standing = Literal["new", "unfinished", "finished", "replaced"]


@dataclass(frozen=True)
class Claim:
    """The right to write an output. Writes through `folder` fail once another run has claimed it."""

    folder: Location
    record: Record

    def group(self, name: str) -> Location:
        """Where an analysis's result goes."""
        return self.folder / RESULT / name

    def work(self, name: str) -> Location:
        """Room for what is needed only until the job succeeds."""
        return self.folder / _WORK / name

    def save(self) -> None:
        self.record.write(self.folder)


class Output:
    """The folder that `job` writes to. Nothing is written before it is claimed."""

    def __init__(self, job: Job, overwrite: bool = False) -> None:
        if job.output is None:
            raise InfoshapeError("output: is required; name a folder or URL for the results")
        self.job, self.overwrite, self.identity = job, overwrite, Identity.of(job)
        self.folder = Location(job.output)
        if DATE in self.folder.url:
            self.folder = self._dated(self.folder.url)
        for source in job.sources():
            if _resolved(Location(source)).startswith(_resolved(self.folder)):
                raise InfoshapeError(f"{source} is read by the job but lies in its output; write elsewhere")

    def standing(self) -> Standing:
        """What the folder holds for this job. Raises `InfoshapeError` if the job may not write there."""
        record = Record.read(self.folder)
        if record is None:
            self._require_vacant()
            return "new"
        if self.overwrite or record.state == "void" or (record.state == "failed" and self._is_bare(record)):
            return "replaced"
        if record.identity != self.identity.digest:
            same_input = list(record.fingerprint.values()) == list(self.identity.fingerprints.values())
            cause = f"a job with other {'options' if same_input else 'input, or whose input has changed'}"
        elif record.state == "succeeded":
            return "finished"
        elif (version := record.versions.get("infoshape-dask")) != __version__:
            cause = f"an unfinished run of version {version}"
        else:
            return "unfinished"
        raise InfoshapeError(
            f"{self.folder} holds the results of {cause}. Choose another output, or pass --overwrite"
        )

    @property
    def imports(self) -> Location:
        """Where this job's large input files are kept as Zarr until it succeeds."""
        return self.folder / _IMPORTS / self.identity.digest[:16]

    def stored_bytes(self) -> int:
        """The space that earlier attempts take up, all of which this one uses or frees."""
        folders = (self.folder / RESULT, self.folder / _WORK)
        return sum(size for folder in folders for size, _ in folder.files().values())

    def lease(self) -> Lease:
        """Held from before anything is written until the run ends."""
        return Lease(self.folder / _CLAIMS, str(self.folder))

    @contextmanager
    def claimed(self, lease: Lease) -> Iterator[Claim]:
        """Begin an attempt, discarding any other job's results, and record how it ends."""
        claim = self._begin(self.standing(), lease)
        try:
            yield claim
            _tidy(claim)
            lease.check()
        except BaseException as error:
            if claim.record.state == "running":
                claim.record.state = "failed" if isinstance(error, Exception) else "stopped"
            claim.record.error = str(error) if isinstance(error, Exception) else None
            with suppress(InfoshapeError):  # the disk may be full, or the folder no longer ours
                claim.save()
            raise
        claim.record.state, claim.record.finished = "succeeded", now()
        claim.save()

    def _begin(self, standing: Standing, lease: Lease) -> Claim:
        lease.check()
        # A new run id shuts out the drivers and workers of all earlier runs.
        run_id = uuid.uuid4().hex.encode()
        (self.folder / _RUN_ID).write(run_id)
        folder, earlier = self.folder.fenced(self.folder / _RUN_ID, run_id), Record.read(self.folder)
        job = self.job.absolute().model_copy(update={"output": folder.url})
        record = Record(
            state="running",
            job=job.document(),
            spec=job.model_dump(mode="json", by_alias=True),
            identity=self.identity.digest,
            fingerprint=self.identity.fingerprints,
            versions=versions(),
        )
        if earlier and standing == "unfinished":
            kept = {name: getattr(earlier, name) for name in ("attempts", "started", "timings", "files")}
            record = record.model_copy(update=kept)
        elif earlier:
            _clear(folder, earlier)
        record.attempts += 1
        record.write(folder)
        return Claim(folder, record)

    def _require_vacant(self) -> None:
        if self.folder.path and self.folder.path.is_file():
            raise InfoshapeError(f"{self.folder} is a file; the output must be a folder")
        others = [name for name in self.folder.names() if not name.startswith(".") and name != "lost+found"]
        if others and Record.read(self.folder) is None:  # a run may have begun since we last looked
            raise InfoshapeError(
                f"{self.folder} holds something other than a job's results ({', '.join(others[:3])}), "
                "which is never overwritten. Choose a new or empty folder"
            )

    def _is_bare(self, record: Record) -> bool:
        """Whether another job failed here before any analysis stored anything, as bad input makes it do."""
        begun = {*(self.folder / RESULT).names(), *(self.folder / _WORK).names()} & set(
            record.spec["analyses"]
        )
        return record.identity != self.identity.digest and not begun

    def _dated(self, pattern: str) -> Location:
        """The latest dated folder if it holds this same job, and otherwise a new one of today."""
        start, _, end = pattern.partition(DATE)
        parent, _, prefix = start.rpartition("/")
        if parent.endswith(":/"):
            raise InfoshapeError(f"output: {DATE} cannot be part of a bucket's name")
        suffix = re.escape(end.partition("/")[0]).replace(re.escape(DATE), r"\1")
        form = re.compile(rf"{re.escape(prefix)}((\d{{4}}-\d\d-\d\d)(?:\.(\d+))?){suffix}")
        found = [match for name in Location(parent or "/").names() if (match := form.fullmatch(name))]
        for match in sorted(found, key=lambda match: (match[2], int(match[3] or 1)), reverse=True):
            folder = Location(pattern.replace(DATE, match[1]))
            if record := Record.read(folder):
                if record.identity == self.identity.digest and not self.overwrite:
                    return folder
                break
        today = datetime.now(UTC).date().isoformat()
        folders = (Location(pattern.replace(DATE, f"{today}.{n}" if n > 1 else today)) for n in count(1))
        return next(folder for folder in folders if self.overwrite or Record.read(folder) is None)


def _resolved(location: Location) -> str:
    return f"{location.path.resolve() if location.path else location}/"


def _clear(folder: Location, record: Record) -> None:
    """Remove what a job wrote, and nothing that the user has added."""
    record.model_copy(update={"state": "void"}).write(folder)
    if record.state in ("running", "stopped"):
        time.sleep(_LAST_WRITE_SECONDS)
    for name in (_WORK, *{RESULT, TABLE, REPORT, *record.files}.intersection(folder.names())):
        (folder / name).delete()


def _tidy(claim: Claim) -> None:
    for name in (_WORK, _IMPORTS):
        (claim.folder / name).delete()
    if claim.record.attempts > 1:
        for name in claim.folder.files():
            if name.endswith(".partial") and name.startswith((RESULT, ".")) and not name.startswith(_CLAIMS):
                (claim.folder / name).delete()  # a killed writer left it
