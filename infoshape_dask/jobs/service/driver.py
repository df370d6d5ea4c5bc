"""The process that runs one attempt at a submitted job. It tells its server how that goes, through a pipe."""

import faulthandler
import logging
import os
import signal
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from infoshape_dask.engine import progress
from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.io.contents import InputChangedError
from infoshape_dask.io.lease import LeaseHeld, LeaseLost
from infoshape_dask.jobs.clusters import Execution, Scheduler, attached
from infoshape_dask.jobs.logbook import logged_progress
from infoshape_dask.jobs.service.confinement import Confinement
from infoshape_dask.jobs.service.queue import Entry
from infoshape_dask.jobs.service.states import Outcome
from infoshape_dask.jobs.stopping import Stopped, stop_on_signals
from infoshape_dask.schema import log

GRACE = 20  # seconds that a driver gets to stop by itself
_REPORT_EVERY = 0.2  # seconds


@dataclass(frozen=True)
class DriverSetup:
    """What a server lends to each of its drivers."""

    confinement: Confinement
    execution: Execution
    scheduler: Scheduler | None


@dataclass(frozen=True)
class Interruption:
    """An attempt has ended and the job has not. Without an error, it was told to stop."""

    error: str = ""


@dataclass(frozen=True)
class Start:
    """The `mark` of what the job had stored when this attempt began."""

    mark: str


def drive(entry: Entry, setup: DriverSetup, server: Connection, output: Connection, silence: float) -> None:
    """Run the job, sending `server` its progress and then an `Outcome` or an `Interruption`."""
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    faulthandler.enable(2)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", force=True)
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the server too, which stops us in order
    threading.Thread(target=_stop_without_server, args=(server, silence), daemon=True).start()

    ending: Outcome | Interruption
    try:
        with stop_on_signals():
            ending = _run(entry, setup, server)
    except Stopped:
        ending = Interruption()
    except (LeaseHeld, LeaseLost, InputChangedError) as error:
        # An earlier driver may still be on its way out.
        ending = Interruption(str(error))
    except InfoshapeError as error:
        ending = Outcome(state="failed", error=str(error), try_again=isinstance(error, TryAgainError))
    except Exception as error:
        traceback.print_exc()
        ending = Interruption(f"{type(error).__name__}: {error}")
    with suppress(OSError):
        server.send(ending)


def _run(entry: Entry, setup: DriverSetup, server: Connection) -> Outcome:
    # Late, since the server imports this module too.
    from infoshape_dask.jobs.output import Output
    from infoshape_dask.jobs.run import run_into

    last_sent, last_stage = 0.0, ""

    def report(event: progress.Progress) -> None:
        nonlocal last_sent, last_stage
        if event.stage != last_stage or time.monotonic() - last_sent > _REPORT_EVERY:
            last_sent, last_stage = time.monotonic(), event.stage
            server.send(event)

    target = Output(setup.confinement.admit(entry))
    server.send(Start(target.progress_mark()))
    with attached(setup.scheduler, setup.execution), progress.listening(report), logged_progress():
        output = run_into(target).output
    return Outcome(state="succeeded", output="" if output == entry.output else output.url)


def _stop_without_server(server: Connection, silence: float) -> None:
    """End this process once its server has died or frozen, so that the next driver finds the output free."""
    with suppress(EOFError, OSError):
        while server.poll(silence):
            server.recv_bytes()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE)
    os.kill(os.getpid(), signal.SIGKILL)
