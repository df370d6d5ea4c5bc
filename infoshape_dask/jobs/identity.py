"""What makes two runs the same job: what the user set, less where it runs and writes, and the content that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.contents import at_once, digest_of
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import Document
from infoshape_dask.jobs.record import Record
from infoshape_dask.jobs.sources import Files, Store, of_listing, pinned
from infoshape_dask.jobs.spec import Job

_CIRCUMSTANCES = {"output", "execution", "max_stored", "keep"}


@dataclass(frozen=True)
class Identity:
    """A job with its sources as they were when it started."""

    job: Job
    sources: dict[str, Files | Store]
    fingerprints: dict[str, str]
    digest: str
    method: str  # the digest of all but the input

    @classmethod
    def of(cls, job: Job, known: Mapping[str, str], states: Mapping[str, Document] | None = None) -> Self:
        """Sources count by content and file name, so a job is the same from any directory.

        `known` gives the digests of files by their stamps, and `states` earlier `snapshots` to go back to.
        """
        paths = job.sources()
        found = at_once(lambda path: pinned(path, known, (states or {}).get(Location(path).url)), paths)
        sources = dict(zip(paths, found, strict=True))
        fingerprints = {path: source.fingerprint for path, source in sources.items()}
        asked = _asked(job.with_sources(fingerprints.__getitem__))
        return cls(job, sources, fingerprints, digest_of(asked), digest_of(asked | {"input": None}))

    @property
    def _stores(self) -> dict[str, Store]:
        return {path: source for path, source in self.sources.items() if isinstance(source, Store)}

    @property
    def snapshots(self) -> dict[str, Document]:
        """The state of each cohort that may grow, by its URL."""
        return {Location(path).url: store.state for path, store in self._stores.items() if store.state}

    @property
    def digests(self) -> dict[str, str]:
        """The digest of each file, by its stamp."""
        files = (source for source in self.sources.values() if isinstance(source, Files))
        return {content.stamp: content.digest for each in files for content in each.contents.values()}

    def matches(self, record: Record) -> bool:
        """Whether `record` is of this same job."""
        if record.method is not None:
            return record.identity == self.digest
        # The first releases hashed every default, so their digests cannot be made again.
        try:
            theirs = Job.load(record.job)
        except InfoshapeError:
            return False
        asked, recorded = (
            _asked(job.with_sources(lambda path: Location(path).name)) for job in (self.job, theirs)
        )
        return asked == recorded and self.has_input_of(record)

    def has_input_of(self, record: Record) -> bool:
        found = dict(self.fingerprints)
        if record.method is None:
            found |= {path: of_listing(store.place) for path, store in self._stores.items()}
        return sorted(found.values()) == sorted(record.fingerprint.values())


def _asked(job: Job) -> dict[str, Any]:
    """The options that the user set, so that a release with more of them leaves a job the same."""
    asked = job.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=_CIRCUMSTANCES)
    # Here, naming a default can count: it has an aligned input aligned again, for one.
    named = job.document()
    analyses = {
        name: {key: value for key, value in options.items() if (key, value) != ("seed", 0)}
        for name, options in named.get("analyses", {}).items()
    }
    asked |= {"align": named.get("align", {}), "analyses": analyses, "read": asked.get("read", {})}
    return dict(_in_order(asked), order=list(analyses))


def _in_order(value: Any) -> Any:
    """Sorted by key, since a release may declare its options in another order."""
    return {key: _in_order(value[key]) for key in sorted(value)} if isinstance(value, dict) else value
