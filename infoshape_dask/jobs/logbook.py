"""Progress as plain log lines, for runs that nobody watches."""

import time
from contextlib import AbstractContextManager

from infoshape_dask.engine.progress import Progress, listening
from infoshape_dask.schema import log


def logged_progress(interval: float = 10) -> AbstractContextManager[None]:
    """Log how far the work inside has come, at most every `interval` seconds."""
    last = time.monotonic()

    def note(event: Progress) -> None:
        nonlocal last
        if time.monotonic() - last >= interval:
            last = time.monotonic()
            log.info(f"{event.stage}: {event.done:,}" + (f" of {event.total:,}" if event.total else ""))

    return listening(note)
