"""A job's output folder: which one it is, whether the job may write there, and the claim on it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from infoshape_dask import __version__
from infoshape_dask.engine.saving import verify
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.chunks import DamagedStoreError
from infoshape_dask.io.contents import InputChangedError, digest_of
from infoshape_dask.io.folder import COHORT, DATE, HIDDEN, RECORD, RESULT, TABLE
from infoshape_dask.io.latest import followed
from infoshape_dask.io.lease import Lease
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import is_whole, load
from infoshape_dask.jobs import belongings
from infoshape_dask.jobs.belongings import IMPORTS, RESERVE, WORK
from infoshape_dask.jobs.clusters import on_threads
from infoshape_dask.jobs.identity import Identity
from infoshape_dask.jobs.record import Record, now, versions
from infoshape_dask.jobs.series import Series
from infoshape_dask.jobs.sources import of_listing
from infoshape_dask.jobs.spec import Job
from infoshape_dask.schema import log

# Larger results are read again only if a file's size or version has changed.
_ALWAYS_VERIFIED_BYTES = 64 << 20
_ERROR_BYTES = 1 << 14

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
        return self.folder / WORK / name

    def save(self) -> None:
        self.record.write(self.folder)

    def reserve(self) -> None:
        if self.folder.path:
            (self.folder / RESERVE).write(bytes(len(self.record.content()) + _ERROR_BYTES))

    def save_last(self) -> None:
        """Save the record in the room that was reserved for it, since the disk may be full."""
        reserve = (self.folder / RESERVE).path
        if reserve is None or not reserve.exists():
            self.save()
            return
        with (self.folder / RECORD).writing():
            with reserve.open("r+b") as file:
                file.truncate(file.write(self.record.content()))
            reserve.replace(reserve.parent.parent / RECORD)


class Output:
    """The folder that `job` writes to. Nothing is written there before it is claimed."""

    def __init__(self, job: Job, overwrite: bool = False) -> None:
        if job.output is None:
            raise InfoshapeError("output: is required; name a folder or URL for the results")
        self.folder = Location(job.output)
        self.job, self.overwrite = job.with_sources(_followed), overwrite
        self.series = Series(self.folder) if DATE in self.folder.url else None
        self._digests = (self.series.memory if self.series else self.folder / HIDDEN) / "digests"
        self._known: dict[str, str] = {}
        with suppress(ValueError):  # there is none, or a power cut has emptied it
            self._known = json.loads(self._digests.read() or b"")
        self.identity = Identity.of(self.job, self._known)
        self._damage: dict[str | None, str | None] = {}
        if self.series:
            self.folder = self.series.choose(self.identity.matches, overwrite)
        elif not overwrite:
            self.identity = self._as_begun() or self.identity
        for source in self.job.sources():
            if Location(source).is_within(self.folder):
                raise InfoshapeError(f"{source} is read by the job but lies in its output; write elsewhere")

    def standing(self) -> Standing:
        """What the folder holds for this job. Raises `InfoshapeError` if the job may not write there."""
        record = Record.read(self.folder)
        if record is None:
            self._require_vacant()
            return "new"
        if self.overwrite or record.state == "void":
            return "replaced"
        if not self.identity.matches(record):
            if record.state == "failed" and self._is_bare(record):
                return "replaced"
            same_input = self.identity.has_input_of(record)
            cause = f"a job with other {'options' if same_input else 'input, or whose input has changed'}"
        elif record.state == "succeeded" and not self._damage_to(record):
            return "finished"
        elif (version := record.versions.get("infoshape-dask")) != __version__ or record.method is None:
            cause = f"{'a damaged' if record.finished else 'an unfinished'} run of version {version}"
        else:
            return "unfinished"
        raise InfoshapeError(
            f"{self.folder} holds the results of {cause}. Choose another output, or pass --overwrite"
        )

    @property
    def imports(self) -> Location:
        """Where this job's large input files are kept as Zarr until it succeeds."""
        return self.folder / IMPORTS / self.identity.digest[:16]

    def stored_bytes(self) -> int:
        """The space that earlier attempts take up, all of which this one uses or frees."""
        return sum(size for name in (RESULT, WORK) for size, _ in (self.folder / name).files().values())

    def progress_mark(self) -> str:
        """A value that changes whenever an attempt stores something that the next can use."""
        chunks = [name for name in (self.folder / RESULT).files() if not name.endswith(".partial")]
        return digest_of([sorted(chunks), of_listing(self.folder / WORK)])[:16]

    def remember_files(self) -> None:
        """Spare the next run from reading the files that have not changed."""
        if (digests := self.identity.digests) != self._known:
            self._digests.write(json.dumps(digests).encode())
            self._known = digests

    def lease(self) -> Lease:
        return belongings.lease_on(self.folder)

    @contextmanager
    def claimed(self, lease: Lease) -> Iterator[Claim]:
        """Begin an attempt, discarding any other job's results, and record how it ends."""
        claim = self._begin(self.standing(), lease)
        record = claim.record
        try:
            yield claim
            belongings.tidy(claim.folder, record.attempts)
            record.stored = of_listing(claim.folder / RESULT)
            lease.check()
        except BaseException as error:
            record.state = "stopped"
            if isinstance(error, Exception):
                record.state = "void" if isinstance(error, InputChangedError) else "failed"
                record.error = str(error)
            with suppress(InfoshapeError):  # the store may be away, or the folder no longer ours
                claim.save_last()
            raise
        record.state, record.finished, record.snapshots = "succeeded", now(), {}
        claim.save_last()

    def _as_begun(self) -> Identity | None:
        """The identity of an interrupted run here, if its cohorts have only grown since."""
        record = Record.read(self.folder)
        if not record or record.state not in ("running", "stopped") or not record.snapshots:
            return None
        if record.snapshots != self.identity.snapshots:
            with suppress(DamagedStoreError):
                if (begun := Identity.of(self.job, self._known, record.snapshots)).matches(record):
                    log.warning(
                        "The input has grown; the job continues on the specimens that it started with"
                    )
                    return begun
        return None

    def _begin(self, standing: Standing, lease: Lease) -> Claim:
        lease.check()
        folder, earlier = belongings.taken_over(self.folder), Record.read(self.folder)
        job = self.job.absolute().model_copy(update={"output": folder.url, "keep": None})
        record = Record(
            state="running",
            job={key: value for key, value in job.document().items() if key != "keep"},
            spec=job.model_dump(mode="json", by_alias=True),
            identity=self.identity.digest,
            method=self.identity.method,
            fingerprint=self.identity.fingerprints,
            snapshots=self.identity.snapshots,
            previous=earlier.previous if earlier else None,
            versions=versions(),
        )
        if earlier and standing == "unfinished":
            kept = {name: getattr(earlier, name) for name in ("attempts", "started", "timings", "files")}
            record = record.model_copy(update=kept)
        else:
            if earlier:
                belongings.clear(folder, earlier)
            if self.series and not record.previous and (last := self.series.last_success(folder)):
                record.previous = last.label
        record.attempts += 1
        claim = Claim(folder, record)
        claim.reserve()
        self.remember_files()
        claim.save()
        return claim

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
        """Whether a job failed here before any analysis stored anything, as bad input makes it do."""
        begun = {*(self.folder / RESULT).names(), *(self.folder / WORK).names()}
        return begun.isdisjoint(record.spec["analyses"])

    def _damage_to(self, record: Record) -> str | None:
        if record.finished not in self._damage:
            if damage := _damage(self.folder, record):
                log.warning(damage)
            self._damage[record.finished] = damage
        return self._damage[record.finished]


def _followed(source: str) -> str:
    place = Location(source)
    return source if (target := followed(place)) == place else target.url


def _damage(folder: Location, record: Record) -> str | None:
    """What a finished job has lost. Files that are there may have been edited on purpose, and are left alone."""
    results, present = folder / RESULT, folder.files(deep=False)
    groups = [results / name for name in (COHORT, *record.spec["analyses"])]
    lost = [folder / name for name in (TABLE, *record.files) if name not in present]
    if lost := lost + [group for group in (results, *groups) if not is_whole(group)]:
        return f"{lost[0]} is missing"
    is_small = sum(size for size, _ in results.files().values()) < _ALWAYS_VERIFIED_BYTES
    in_doubt = is_small or record.stored not in (None, of_listing(results))
    try:
        with on_threads():
            for dataset in map(load, groups):  # opening finds a missing chunk
                if in_doubt:
                    verify(dataset)
    except DamagedStoreError as error:
        return str(error)
    return None
