"""What a job keeps in its output folder besides its results, and removing all that it wrote there."""

import time
import uuid
from contextlib import suppress

from infoshape_dask.io.folder import HIDDEN, RECORD, REPORT, RESULT, TABLE
from infoshape_dask.io.lease import Lease
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.record import Record

CLAIMS = f"{HIDDEN}/claims"
WORK = f"{HIDDEN}/work"  # checkpoints
IMPORTS = f"{HIDDEN}/imports"  # large input files, as Zarr
LIKE = f"{HIDDEN}/like"  # the cluster numbers of the run before
ROWS = f"{HIDDEN}/rows"  # a hash of each specimen that a model has labelled
RESERVE = f"{HIDDEN}/reserve"  # room for the record, should the disk fill
_RUN_ID = f"{HIDDEN}/run"
_LAST_WRITE_SECONDS = 2  # for a write that passed the fence just before it moved


def lease_on(folder: Location) -> Lease:
    """The lease on an output folder, which a run holds from before it writes anything until it ends."""
    return Lease(folder / CLAIMS, str(folder))


def taken_over(folder: Location) -> Location:
    """`folder` with a new run id, which shuts out the drivers and workers of all earlier runs."""
    run_id = uuid.uuid4().hex.encode()
    (folder / _RUN_ID).write(run_id)
    return folder.fenced(folder / _RUN_ID, run_id)


def clear(folder: Location, record: Record) -> None:
    """Remove a job's results, and nothing that the user has added."""
    record.model_copy(update={"state": "void"}).write(folder)
    if record.state in ("running", "stopped"):
        time.sleep(_LAST_WRITE_SECONDS)
    for name in (WORK, ROWS, *{RESULT, TABLE, REPORT, *record.files}.intersection(folder.names())):
        (folder / name).delete()


def remove(folder: Location) -> None:
    """Remove every trace of the job in `folder`. Raises `LeaseHeld` if it is running."""
    with lease_on(folder):
        if record := Record.read(folder):
            clear(taken_over(folder), record)
    for name in (HIDDEN, RECORD):  # the record last: it marks a folder that a kill has left half removed
        (folder / name).delete()
    if folder.path:
        with suppress(OSError):  # it holds files of the user's
            folder.path.rmdir()


def tidy(folder: Location, attempts: int) -> None:
    """Remove what a job that has succeeded no longer needs."""
    for name in (WORK, IMPORTS):
        (folder / name).delete()
    for name in folder.files() if attempts > 1 else ():
        if name.endswith(".partial") and name.startswith((RESULT, ".")) and not name.startswith(CLAIMS):
            (folder / name).delete()  # a killed writer left it
