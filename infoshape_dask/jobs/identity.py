"""What makes two runs the same job: the spec, less where it runs and writes, and the content that it reads."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import RESULT
from infoshape_dask.io.listing import input_files
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import is_whole
from infoshape_dask.jobs.spec import Job

_CIRCUMSTANCES = {"output", "execution", "max_stored"}


@dataclass(frozen=True)
class Identity:
    """A job's digest, and the fingerprint of each of its sources."""

    digest: str
    fingerprints: dict[str, str]

    @classmethod
    def of(cls, job: Job) -> Self:
        """Sources count by content and file name, so a job is the same from any directory."""
        with ThreadPoolExecutor(8) as pool:
            fingerprints = {source: _fingerprint(source, pool) for source in job.sources()}
        spec = job.with_sources(fingerprints.__getitem__)
        # Naming a default can count: it has an aligned input aligned again, for one.
        named = [
            sorted(part.model_fields_set - {"seed"}) for part in (job.align, *job.analyses.values()) if part
        ]
        return cls(_digest([spec.model_dump(mode="json", exclude=_CIRCUMSTANCES), named]), fingerprints)


def _fingerprint(source: str, pool: ThreadPoolExecutor) -> str:
    for store in (Location(source), Location(source) / RESULT):
        if is_whole(store):  # too large to read, so known by each chunk's name, size and version
            return _digest(sorted(store.files().items()))
    return _digest(list(pool.map(_hashed, input_files(source))))


def _hashed(file: Location) -> tuple[str, str]:
    digest = hashlib.sha256()
    with file.reading(), suppress(FileNotFoundError), file.open() as stream:
        while piece := stream.read(4 << 20):
            digest.update(piece)
        return file.name, digest.hexdigest()
    raise InfoshapeError(f"{file}: no such file")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
