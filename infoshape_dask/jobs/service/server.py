"""The server: it claims a root's queued jobs, oldest first, and runs them on its cluster."""

import multiprocessing.connection
import multiprocessing.forkserver
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from infoshape_dask.analyses import ANALYSES, analysis_module
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.lease import Lease
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.clusters import Execution, started
from infoshape_dask.jobs.service.confinement import Confinement
from infoshape_dask.jobs.service.driver import GRACE, DriverSetup
from infoshape_dask.jobs.service.queue import Entry, JobRoot, Outcome
from infoshape_dask.jobs.service.supervision import Supervisor
from infoshape_dask.schema import log

MOST_CRASHES = 3


def serve(
    root: Location,
    execution: Execution,
    *,
    allow: Sequence[Location] = (),
    jobs: int = 1,
    drain: bool = False,
) -> None:
    """Run up to `jobs` of the root's jobs at a time: for ever, or with `drain` until all have ended."""
    queue = JobRoot(root)
    queue.create()
    if not queue.unfinished() and drain:  # a root that cannot be read fails here, before a cluster starts
        return
    _prepare_drivers(execution)
    with started(execution) as scheduler:
        server = _Server(queue, DriverSetup(Confinement((root, *allow)), execution, scheduler), jobs)
        log.info(f"Serving {root} on {scheduler.address if scheduler else 'threads'}")
        try:
            while server.turn() or not drain:
                server.rest()
        finally:
            server.hand_back()


def _prepare_drivers(execution: Execution) -> None:
    """Start the process that drivers are forked from. It warms up while the cluster starts."""
    ours = [*map(analysis_module, ANALYSES), f"{__package__}.driver", f"{__package__}.warm_up"]
    theirs = [] if execution.cluster == "threads" else ["distributed"]
    multiprocessing.set_forkserver_preload([*ours, *theirs])
    multiprocessing.forkserver.ensure_running()


class _Server:
    def __init__(self, queue: JobRoot, setting: DriverSetup, slots: int) -> None:
        self._queue, self._setting, self._slots = queue, setting, slots
        self._running: dict[Entry, Supervisor] = {}
        self._watched: dict[Entry, Lease] = {}  # kept, since a lease expires only for one who has watched it
        self._last_warning = ""

    def turn(self) -> bool:
        """Tend the running jobs and start others. Whether any job has yet to end."""
        self._tend()
        if len(self._running) == self._slots:
            return True
        with self._surviving():
            unfinished = self._queue.unfinished()
            self._watched = {entry: self._watched[entry] for entry in unfinished if entry in self._watched}
            for entry in unfinished:
                if len(self._running) < self._slots and entry not in self._running:
                    with self._surviving():
                        self._claim(entry)
            return bool(unfinished or self._running)
        return True

    def rest(self) -> None:
        """Sleep until the next look at the queue, or until a driver ends."""
        drivers = [supervisor.process.sentinel for supervisor in self._running.values()]
        multiprocessing.connection.wait(drivers, self._queue.poll_seconds)

    def hand_back(self) -> None:
        """Stop the running jobs, so that another server resumes them at once."""
        for supervisor in self._running.values():
            supervisor.stop()
        deadline = time.monotonic() + GRACE + 5
        while self._running and time.monotonic() < deadline:
            self.rest()
            self._tend()

    def _tend(self) -> None:
        for entry, supervisor in list(self._running.items()):
            with self._surviving():
                if not supervisor.tend():
                    del self._running[entry]

    def _claim(self, entry: Entry) -> None:
        if entry not in self._watched:
            if not self._may_write(entry):
                return
            self._watched[entry] = Lease(entry.folder / "lease", f"job {entry.id}")
        lease = self._watched[entry]
        if not lease.try_acquire():
            return
        try:
            crashes = [attempt for attempt in entry.attempts() if attempt.state != "stopped"]
            if entry.outcome():
                entry.dequeue()
            elif len(crashes) >= MOST_CRASHES:
                cause = crashes[-1].error or f"its server {crashes[-1].server} died"
                _fail(entry, f"gave up after {len(crashes)} crashes; the last: {cause}")
            else:
                self._running[entry] = Supervisor(entry, lease, self._setting)
        finally:
            if entry not in self._running:
                lease.release()

    def _may_write(self, entry: Entry) -> bool:
        """A link in a job's folder would lead the server's own notes elsewhere."""
        confinement = self._setting.confinement
        try:
            confinement.check(entry.folder)
        except InfoshapeError as error:
            if confinement.allows(entry.folder):
                _fail(entry, str(error))
            else:
                log.warning(f"{entry.id} dropped: {error}")
                entry.dequeue()
            return False
        return True

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """A store that is away or full, or one job's damaged files, must not end the server."""
        try:
            yield
        except (OSError, InfoshapeError) as error:
            if str(error) != self._last_warning:
                self._last_warning = str(error)
                log.warning(f"{error}; trying again")
            time.sleep(1)


def _fail(entry: Entry, error: str) -> None:
    log.info(f"{entry.id} failed: {error}")
    entry.end(Outcome(state="failed", error=error))
