"""The places that a submitted job may read and write, since it runs under the server's account."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import DATE
from infoshape_dask.io.latest import followed
from infoshape_dask.io.listing import is_pattern, matches
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.service.queue import Entry, refuse_execution

if TYPE_CHECKING:
    from infoshape_dask.jobs.spec import Job


@dataclass(frozen=True)
class Confinement:
    """The folders and URL prefixes that jobs are held to: the root, and those that the server allows."""

    prefixes: tuple[Location, ...]

    def admit(self, entry: Entry) -> "Job":
        """The job in `entry`, once all that it names has been checked."""
        from infoshape_dask.jobs.series import Series
        from infoshape_dask.jobs.spec import Job

        self.check(entry.folder)
        spec = entry.spec()
        refuse_execution(spec)
        # Normalised, so that the paths that are opened are the ones that were checked.
        job = Job.load(spec).with_sources(lambda path: Location(path).url)
        for source in job.sources():
            self.check(Location(source))
        job = job.with_sources(lambda path: followed(Location(path)).url)
        for source in job.sources():
            self.check(Location(source))
            if Location(source).path and is_pattern(Location(source)):
                for match in matches(Location(source)):
                    self.check(match)

        output = Location(job.output or entry.output)
        self.check(output)
        if DATE in output.url:  # the day's folder, and the record of earlier days, lie below this one
            self.check(Series(output).parent)
        if output != entry.output and any(_within(output, entry.root / own) for own in ("jobs", "queue")):
            raise InfoshapeError(f"{output} is among the root's own files: choose another output, or none")
        return job.model_copy(update={"output": output.url})

    def check(self, place: Location) -> None:
        """Refuse `place` unless it, and all that links below it lead to, lies within the prefixes."""
        pending, seen = [place], set()
        while pending:
            place = pending.pop()
            if not self.allows(place):
                raise InfoshapeError(
                    f"{place} is, or leads to, a place that this server does not allow. It allows: "
                    f"{', '.join(map(str, self.prefixes))} (see `infoshape serve --allow`)"
                )
            if place.path and (target := os.path.realpath(place.path)) not in seen:
                seen.add(target)
                pending.extend(_links(target))

    def allows(self, place: Location) -> bool:
        return any(_within(place, prefix) for prefix in self.prefixes)


def _within(place: Location, prefix: Location) -> bool:
    if place.path and prefix.path:
        return Path(os.path.realpath(place.path)).is_relative_to(os.path.realpath(prefix.path))
    return f"{place.url}/".startswith(f"{prefix.url}/") and ".." not in place.url.split("/")


def _links(folder: str) -> Iterator[Location]:
    for parent, folders, files in os.walk(folder):
        paths = (Path(parent, name) for name in (*folders, *files))
        yield from (Location(str(path)) for path in paths if path.is_symlink())
