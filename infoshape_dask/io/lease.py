"""A numbered lease: one holder at a time, on any store that can create a key if it is absent.

The highest number in the lease's folder is the claim in force. Its holder rewrites it every few seconds,
and another process takes over by creating the next number. Only the watcher's own clock is used.
"""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

import dask.config

from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.io.location import Location
from infoshape_dask.schema import log

_RENEWALS = 15  # within the time that a claim takes to expire


class LeaseHeld(TryAgainError):
    """A live process has the lease."""


class LeaseLost(TryAgainError):
    """Another process has taken the lease over."""


class Lease:
    """The claim kept in `folder`. As a context manager, it is acquired if need be, and then released."""

    def __init__(self, folder: Location, what: str = "") -> None:
        self.folder = folder
        self.what = what or str(folder)  # what is claimed, for messages
        self.expiry = float(dask.config.get("infoshape.lease-seconds", 30))
        self.number = 0  # of our claim, from 1; 0 while we hold none
        self.lost = threading.Event()
        self._seen: tuple[int, dict[str, Any]] = (0, {})
        self._seen_at = 0.0
        self._released = threading.Event()
        self._renewer: threading.Thread | None = None

    def try_acquire(self) -> bool:
        """Take the lease if it is free, or has stood still since an earlier call for as long as `expiry`."""
        number = self._newest()
        claim = self._read(number)
        if (number, claim) != self._seen:
            self._seen, self._seen_at = (number, claim), time.monotonic()
        expired = time.monotonic() - self._seen_at >= self.expiry
        free = not number or claim.get("released") or expired or _died_here(claim)
        if not free or not (self.folder / str(number + 1)).create(_claim(renewal=0)):
            return False
        self.number = number + 1
        self.lost.clear()
        self._released.clear()
        self._renewer = threading.Thread(target=self._renew, name="lease", daemon=True)
        self._renewer.start()
        return True

    def acquire(self) -> None:
        """Take the lease, watching any claim until it expires. Raises `LeaseHeld` if that is renewed."""
        watched = None
        while not self.try_acquire():
            number, claim = self._seen
            holder = f"process {claim.get('pid')} on {claim.get('host')}"
            if watched is None and claim and not claim.get("released"):
                watched = self._seen
                log.info(f"{self.what} is claimed by {holder}; waiting up to {self.expiry:g} s for it")
            elif watched is not None and number == watched[0] and claim != watched[1]:
                raise LeaseHeld(f"{self.what} is being written by {holder}; wait for it, or stop it")
            elif watched is not None and number != watched[0]:
                watched = None
            time.sleep(self.expiry / _RENEWALS / 4)

    def check(self) -> None:
        """Raise `LeaseLost` unless our claim is still the one in force."""
        if self.lost.is_set() or self._newest() != self.number:
            self.lost.set()
            raise LeaseLost(f"another run has taken over {self.what}, so this one has stopped")

    def release(self) -> None:
        """Give the lease up. Its number stays, so that no number is used twice."""
        if self._renewer is None:
            return
        self._released.set()
        self._renewer.join()
        # If the store is away or full, the claim expires by itself.
        with suppress(OSError, InfoshapeError):
            if self._newest() == self.number:
                (self.folder / str(self.number)).write(_claim(released=True))
        self.number, self._renewer = 0, None

    def __enter__(self) -> Self:
        if not self.number:
            self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _newest(self) -> int:
        return max((int(name) for name in self.folder.names() if name.isdecimal()), default=0)

    def _read(self, number: int) -> dict[str, Any]:
        with suppress(ValueError):  # a claim that a power cut left empty expires like any other
            if number and isinstance(claim := json.loads((self.folder / str(number)).read() or b""), dict):
                return claim
        return {}

    def _renew(self) -> None:
        for renewal in count(1):
            if self._released.wait(self.expiry / _RENEWALS) or self.lost.is_set():
                return
            with suppress(OSError, InfoshapeError):  # the store may be back by the next turn
                self.check()
                (self.folder / str(self.number)).write(_claim(renewal=renewal))


def _claim(**state: Any) -> bytes:
    holder = {"host": socket.gethostname(), "pid": os.getpid(), "pid_space": _pid_space()}
    return json.dumps(holder | state).encode()


def _pid_space() -> str:
    """Where a process id means the same process. Containers and cloned machines can share a host name."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


def _died_here(claim: dict[str, Any]) -> bool:
    if claim.get("pid_space") != _pid_space() or not isinstance(pid := claim.get("pid"), int):
        return False
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return not psutil.pid_exists(pid)
