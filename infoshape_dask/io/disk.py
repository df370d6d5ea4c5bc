"""Paths and whole-file writes that behave alike on every system and file system."""

import errno
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")

_SHARING_SECONDS = 2.0
_IN_USE = (5, 32)  # Windows's "access is denied" and "used by another process"


def absolute(path: str, system: ModuleType = os.path) -> str:
    """`path` from its root, with forward slashes on Windows too, so that paths and URLs are cut up alike."""
    if system.splitdrive(path) == (path, ""):  # what is left of C:/wings when its name is cut off
        path += "/"
    return str(system.abspath(system.expanduser(path))).replace(system.sep, "/")


def is_in_use(error: OSError) -> bool:
    """Whether Windows refused because another program may have the file open."""
    return getattr(error, "winerror", None) in _IN_USE


def may_pass(error: OSError) -> bool:
    """Whether the disk was full, failing or busy, so that the same access may succeed later."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE) or is_in_use(error)


def patiently(action: Callable[[], T]) -> T:
    """`action`, repeated for a moment on Windows, where a reader or a virus scanner briefly locks a file."""
    deadline = time.monotonic() + _SHARING_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if os.name != "nt" or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


@contextmanager
def staged(path: Path, content: bytes | Iterable[bytes]) -> Iterator[Path]:
    """A temporary file beside `path` that holds `content`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def replace(path: Path, content: bytes | Iterable[bytes]) -> None:
    with staged(path, content) as temporary:
        patiently(lambda: temporary.replace(path))


def create(path: Path, content: bytes) -> bool:
    """Write `path` only if it is absent. Without hard links, it is empty for a moment before it is whole."""
    with staged(path, content) as temporary, suppress(FileExistsError):
        try:
            path.hardlink_to(temporary)
        except FileExistsError:
            raise
        except (
            OSError
        ):  # exFAT, network shares and bucket mounts each refuse links with an error of their own
            path.touch(exist_ok=False)
            patiently(lambda: temporary.replace(path))
        return True
    return False
