"""The server: it claims a root's queued jobs, by priority and then by age, and runs them on its cluster."""

import math
import multiprocessing.connection
import multiprocessing.forkserver
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from infoshape_dask.analyses import ANALYSES, analysis_module
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.lease import Lease
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.clusters import Execution, Scheduler, started
from infoshape_dask.jobs.service.confinement import Confinement
from infoshape_dask.jobs.service.driver import GRACE, DriverSetup
from infoshape_dask.jobs.service.queue import Entry, JobRoot
from infoshape_dask.jobs.service.states import Outcome, setbacks
from infoshape_dask.jobs.service.supervision import OUT_OF_TIME, Supervisor
from infoshape_dask.schema import log

MOST_CRASHES = 3  # in a row, without the job storing anything


def serve(
    root: Location,
    execution: Execution,
    *,
    allow: Sequence[Location] = (),
    jobs: int = 1,
    drain: bool = False,
    time_limit: float = math.inf,
    release: float = 300,
    health_file: Path | None = None,
) -> None:
    """Run up to `jobs` of the root's jobs at a time: for ever, or with `drain` until all have ended.

    Slurm workers are given back after `release` seconds without a job. `health_file` is touched at every turn.
    """
    queue = JobRoot(root)
    queue.create()
    if not queue.unfinished() and drain:  # a root that cannot be read fails here, before a cluster starts
        return
    _prepare_drivers(execution)
    with closing(_Cluster(execution, release if execution.cluster == "slurm" else math.inf)) as cluster:
        scheduler = cluster.scheduler()  # now, so that wrong flags are refused at once
        server = _Server(queue, Confinement((root, *allow)), cluster, jobs, time_limit)
        log.info(f"Serving {root} on {scheduler.address if scheduler else 'threads'}")
        try:
            while server.turn() or not drain:
                if health_file:
                    health_file.touch()
                server.rest()
        finally:
            server.hand_back()


def _prepare_drivers(execution: Execution) -> None:
    """Start the process that drivers are forked from. It warms up while the cluster starts."""
    ours = [*map(analysis_module, ANALYSES), f"{__package__}.driver", f"{__package__}.warm_up"]
    theirs = [] if execution.cluster == "threads" else ["distributed"]
    multiprocessing.set_forkserver_preload([*ours, *theirs])
    multiprocessing.forkserver.ensure_running()


class _Cluster:
    """The server's cluster, which is stopped when it has not been needed for `release` seconds."""

    def __init__(self, execution: Execution, release: float) -> None:
        self.execution, self._release = execution, release
        self._stack, self._needed_at = ExitStack(), time.monotonic()
        self._is_up = False
        self._scheduler: Scheduler | None = None

    def scheduler(self) -> Scheduler | None:
        if not self._is_up:
            self._scheduler, self._is_up = self._stack.enter_context(started(self.execution)), True
        return self._scheduler

    def tend(self, needed: bool) -> None:
        if needed:
            self._needed_at = time.monotonic()
        elif self._is_up and time.monotonic() - self._needed_at > self._release:
            log.info("Releasing the idle workers")
            self.close()

    def close(self) -> None:
        self._is_up = False
        self._stack.close()


class _Server:
    def __init__(
        self, queue: JobRoot, confinement: Confinement, cluster: _Cluster, slots: int, time_limit: float
    ) -> None:
        self._queue, self._confinement, self._cluster = queue, confinement, cluster
        self._slots, self._time_limit = slots, time_limit
        self._running: dict[Entry, Supervisor] = {}
        self._watched: dict[Entry, Lease] = {}  # kept, since a lease expires only for one who has watched it
        self._busy_at = time.monotonic()
        self._last_warning = ""

    def turn(self) -> bool:
        """Tend the running jobs and start others. Whether any job has yet to end."""
        self._cluster.tend(needed=bool(self._running))
        self._tend()
        busy = True
        if len(self._running) < self._slots:
            with self._surviving():
                unfinished = self._queue.unfinished()
                self._watched = {
                    entry: self._watched[entry] for entry in unfinished if entry in self._watched
                }
                for entry in unfinished:
                    if len(self._running) < self._slots and entry not in self._running:
                        with self._surviving():
                            self._claim(entry)
                busy = bool(unfinished or self._running)
        if busy:
            self._busy_at = time.monotonic()
        return busy

    def rest(self) -> None:
        """Sleep until the next look at the queue, or until a driver ends."""
        drivers = [supervisor.process.sentinel for supervisor in self._running.values()]
        multiprocessing.connection.wait(drivers, self._queue.pause(time.monotonic() - self._busy_at))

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
            self._watched[entry] = entry.lease()
        lease = self._watched[entry]
        if not lease.try_acquire():
            return
        try:
            if entry.outcome():
                entry.dequeue()
            elif refusal := self._start(entry, lease):
                _end(entry, refusal)
        finally:
            if entry not in self._running:
                lease.release()

    def _start(self, entry: Entry, lease: Lease) -> Outcome | None:
        """Begin an attempt, or say why there will be no more."""
        ticket = entry.ticket()
        attempts = entry.attempts()[ticket.retried_after :]
        if len(crashes := setbacks(attempts)) >= MOST_CRASHES:
            cause = crashes[-1].error or f"its server {crashes[-1].server} died"
            return Outcome(state="failed", error=f"gave up after {len(crashes)} crashes; the last: {cause}")
        used = sum(attempt.noted - attempt.started for attempt in attempts if attempt.started)
        if (seconds := min(ticket.time_limit or math.inf, self._time_limit) - used) <= 0:
            return OUT_OF_TIME
        try:
            setup = DriverSetup(self._confinement, self._cluster.execution, self._cluster.scheduler())
        except InfoshapeError as error:
            return Outcome(state="failed", error=str(error), try_again=True)
        self._running[entry] = Supervisor(entry, lease, setup, seconds)
        return None

    def _may_write(self, entry: Entry) -> bool:
        """Whether no link in the job's folder would lead the server's notes elsewhere. Any other job is dropped."""
        confinement = self._confinement
        try:
            confinement.check(entry.folder)
        except InfoshapeError as error:
            if confinement.allows(entry.folder):
                _end(entry, Outcome(state="failed", error=str(error)))
            else:
                log.warning(f"{entry.id} dropped: {error}")
                entry.dequeue()
            return False
        return True

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Log an error and go on: a store that is away or full, or one job's damage, must not end the server."""
        try:
            yield
        except (OSError, InfoshapeError) as error:
            if str(error) != self._last_warning:
                self._last_warning = str(error)
                log.warning(f"{error}; trying again")
            time.sleep(1)


def _end(entry: Entry, failure: Outcome) -> None:
    if entry.end(failure):
        log.info(f"{entry.id} failed: {failure.error}")
