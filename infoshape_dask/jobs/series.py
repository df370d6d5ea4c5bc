"""The output folders of a `{date}` job: choosing tonight's, naming the latest, and pruning the old."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.contents import digest_of
from infoshape_dask.io.folder import DATE, HIDDEN
from infoshape_dask.io.latest import LABEL, LATEST, label_in
from infoshape_dask.io.lease import LeaseHeld
from infoshape_dask.io.location import Location
from infoshape_dask.jobs import belongings
from infoshape_dask.jobs.record import Record
from infoshape_dask.schema import log

_RECENT = 10  # folders; older ones have been looked at on earlier nights


class Run(NamedTuple):
    """One dated folder that holds a job."""

    label: str
    folder: Location
    record: Record


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class Series:
    """The folders that `pattern` stands for."""

    def __init__(self, pattern: Location) -> None:
        self.pattern = dated = pattern
        while DATE in dated.parent.url:
            dated = dated.parent
        self.parent = dated.parent
        if self.parent.url.endswith(":"):
            raise InfoshapeError(f"output: {DATE} cannot be part of a bucket's name")
        prefix, _, suffix = map(re.escape, dated.name.partition(DATE))
        self._form = re.compile(prefix + f"({LABEL})" + suffix.replace(re.escape(DATE), r"\1"))

    @property
    def memory(self) -> Location:
        """Where the runs share what they have learnt about their input files."""
        return self.parent / HIDDEN / digest_of(self.pattern.url.removeprefix(self.parent.url))[:16]

    def folder(self, label: str) -> Location:
        return Location(self.pattern.url.replace(DATE, label))

    def runs(self) -> Iterator[Run]:
        """The folders that hold a job, newest first."""
        for label, _, _ in self._labels():
            if record := Record.read(self.folder(label)):
                yield Run(label, self.folder(label), record)

    def last_success(self, besides: Location | None = None) -> Run | None:
        return next(
            (run for run in self.runs() if run.record.state == "succeeded" and run.folder != besides), None
        )

    def choose(self, is_same: Callable[[Record], bool], overwrite: bool) -> Location:
        """The newest folder if it holds the same job, and otherwise the next one of today."""
        newest, day = next(self.runs(), None), today()
        if newest and (newest.label.startswith(day) if overwrite else is_same(newest.record)):
            return newest.folder
        taken = (
            number
            for label, date, number in self._labels()
            if date == day and any(not name.startswith(".") for name in self.folder(label).names())
        )
        last = next(taken, 0)
        return self.folder(f"{day}.{last + 1}" if last else day)

    def conclude(self, keep: int | None) -> None:
        """After a success: move `latest`, and then prune. Safe to repeat."""
        if last := self.last_success():
            self._point_at(last.label)
        for folder in chain(self._abandoned(), self._spare(keep) if keep else ()):
            with suppress(LeaseHeld):
                belongings.remove(folder)
                log.info(f"Pruned {folder}")
        for file in self.memory.path.glob("*.partial") if self.memory.path else ():
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > 86400:  # so its writer was killed
                    file.unlink()

    def _abandoned(self) -> Iterator[Location]:
        """Folders of the last days whose run was killed before it had a record, as it imported its input."""
        recent = [label for label, day, _ in self._labels()[:_RECENT] if day < today()]
        return (folder for folder in map(self.folder, recent) if folder.names() == [HIDDEN])

    def _labels(self) -> list[tuple[str, str, int]]:
        """The dated names that exist, each with its day and its number, newest first."""
        found = (match for name in self.parent.names() if (match := self._form.fullmatch(name)))
        labels = [(each[1], each[2], int(each[3] or 1)) for each in found]
        return sorted(labels, key=lambda row: row[1:], reverse=True)

    def _point_at(self, label: str) -> None:
        pointer = self.folder(LATEST)
        current = label_in(pointer)
        if current is None and (pointer.size() or pointer.occupied()):
            log.warning(f"{pointer} is not this job's, and is left as it is")
        elif current != label:
            pointer.write(f"{label}\n".encode())

    def _spare(self, keep: int) -> Iterator[Location]:
        """All older than the `keep` newest successes, and those that a success has overtaken; unless they are read."""
        successes, read = 0, list[Location]()
        for run in self.runs():
            succeeded = run.record.state == "succeeded"
            surplus = successes >= (keep if succeeded else 1)
            if surplus and not any(place.is_within(run.folder) for place in read):
                yield run.folder
                if Record.read(run.folder) is None:
                    continue
            successes += succeeded
            read += map(Location, run.record.fingerprint)
            if run.record.previous and run.record.state == "running":
                read.append(self.folder(run.record.previous))
