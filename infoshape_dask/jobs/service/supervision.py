"""A server's side of one attempt: it starts the driver, copies its news to the root, and ends the job."""

import math
import multiprocessing
import os
import signal
import socket
import time
from contextlib import suppress

from infoshape_dask.engine.progress import Progress
from infoshape_dask.io.lease import Lease
from infoshape_dask.jobs.service.driver import GRACE, DriverSetup, Interruption, Start, drive
from infoshape_dask.jobs.service.queue import Entry
from infoshape_dask.jobs.service.states import HEARTBEAT, Attempt, Outcome
from infoshape_dask.schema import log

_LOG_BYTES = 1 << 20  # of each attempt; the end is kept
_NOTE_EVERY = 0.5  # seconds
OUT_OF_TIME = Outcome(state="failed", error="it reached its time limit; `retry` continues it")


class Supervisor:
    """Runs the job in `entry`, whose `lease` the caller has acquired, for at most `seconds`."""

    def __init__(self, entry: Entry, lease: Lease, setup: DriverSetup, seconds: float) -> None:
        self.entry, self._lease = entry, lease
        self._attempt = Attempt(
            server=f"{socket.gethostname()}:{os.getpid()}", stage="starting", started=time.time()
        )
        self._deadline = time.monotonic() + seconds
        self._ending: Outcome | Interruption | None = None
        self._log = bytearray()
        self._news = self._new_log = False
        self._noted_at, self._kill_at = time.monotonic(), math.inf
        # First, so that a job which brings its server down is counted.
        entry.note(lease.number, self._attempt)

        context = multiprocessing.get_context("forkserver")
        self._driver, far_end = context.Pipe()
        self._output, far_output = context.Pipe(duplex=False)
        self.process = context.Process(target=drive, args=(entry, setup, far_end, far_output, lease.expiry))
        with far_end, far_output:
            self.process.start()
        self._tell(f"started on {self._attempt.server}")

    def tend(self) -> bool:
        """Do what is due. False once the attempt is over, and its end is recorded."""
        alive = self.process.is_alive()
        self._listen()
        if not alive:
            self._conclude()
            return False
        if time.monotonic() > self._kill_at:
            self.process.kill()
        if time.monotonic() > self._deadline:
            self._ending = self._ending or OUT_OF_TIME
            self.stop()
        if self._lease.lost.is_set():
            self.stop()
        elif time.monotonic() - self._noted_at > _NOTE_EVERY:
            with suppress(OSError):
                self._driver.send_bytes(b"")  # the sign of life that the driver waits for
            if self.entry.outcome():  # cancelled
                self.stop()
            self._publish()
        return True

    def stop(self) -> None:
        """Ask the driver to stop. `tend` kills it if it does not."""
        if self._kill_at == math.inf:
            self._kill_at = time.monotonic() + GRACE
            self.process.terminate()

    def _listen(self) -> None:
        while self._output.poll() and (text := os.read(self._output.fileno(), 1 << 16)):
            self._append(text)
        with suppress(EOFError, OSError):
            while self._driver.poll():
                match self._driver.recv():
                    case Progress(stage, done, total):
                        self._attempt.stage, self._attempt.done, self._attempt.total = stage, done, total
                        self._news = True
                    case Start(mark):
                        self._attempt.mark, self._news = mark, True
                    case Interruption() if self._ending is OUT_OF_TIME:
                        pass
                    case ending:
                        self._ending = ending

    def _tell(self, line: str) -> None:
        """Write a line into both the server's log and the job's."""
        log.info(f"{self.entry.id} {line}")
        self._append(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n".encode(errors="replace"))

    def _append(self, text: bytes) -> None:
        self._log += text
        del self._log[:-_LOG_BYTES]
        self._new_log = True

    def _publish(self) -> None:
        if self._new_log:
            self.entry.write_log(self._lease.number, bytes(self._log))
        if self._news or time.time() - self._attempt.noted > HEARTBEAT:
            self.entry.note(self._lease.number, self._attempt)
        self._news = self._new_log = False
        self._noted_at = time.monotonic()

    def _conclude(self) -> None:
        """Record how the attempt ended, and release the job. Safe to call again after the store has failed."""
        ending = self._ending or Interruption("" if self._kill_at < math.inf else self._cause_of_death())
        if self._attempt.state == "running":
            crashed = isinstance(ending, Interruption) and ending.error
            self._attempt.state, self._attempt.error = "crashed" if crashed else "stopped", ending.error
            word = ending.state if isinstance(ending, Outcome) else self._attempt.state
            self._tell(f"{word}: {ending.error}" if ending.error else word)
        # The log goes first, so that whoever sees the outcome finds it whole.
        if self._new_log:
            self.entry.write_log(self._lease.number, bytes(self._log))
        if isinstance(ending, Interruption):
            self.entry.note(self._lease.number, self._attempt)
        elif ending.state == "succeeded" or not self._lease.lost.is_set():
            self.entry.end(ending)
        self._lease.release()

    def _cause_of_death(self) -> str:
        code = self.process.exitcode or 0
        if code == -signal.SIGKILL:
            return "the driver was killed (SIGKILL), as happens when memory runs out"
        return f"the driver died: {signal.strsignal(-code)}" if code < 0 else f"the driver exited with {code}"
