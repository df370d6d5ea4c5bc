"""Stopping on a signal by unwinding, so that clusters close and leases are released."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Slurm and Kubernetes send TERM, `sbatch --signal` usually USR1, and a closed terminal HUP.
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1", "SIGHUP") if hasattr(signal, name)]


class Stopped(SystemExit):
    """The process was told to stop. Uncaught, it exits with the shell's status for that signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.signal = number


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Raise `Stopped` in the main thread on a signal that would otherwise end the process at once."""
    in_main = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _SIGNALS if in_main and signal.getsignal(number) is signal.SIG_DFL]
    repeats: list[threading.Timer] = []

    def stop(number: int, _: object) -> None:
        if _unwinding():
            return
        # Python drops an exception that is raised in a finaliser or a callback from C, so send it again.
        repeats.append(threading.Timer(1, signal.raise_signal, [number]))
        repeats[-1].start()
        raise Stopped(number)

    for number in unhandled:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for repeat in repeats:
            repeat.cancel()
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def _unwinding() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, Stopped):
        error = error.__context__
    return error is not None
