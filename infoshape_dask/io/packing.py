"""Compressed files and zip archives, unpacked as they are read, up to a limit."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from typing import IO, Any

from infoshape_dask.errors import InfoshapeError

ZIP = b"PK\x03\x04"
ENDINGS = (".gz", ".bz2", ".xz")
# Text of numbers shrinks to a tenth at best.
MAX_RATIO = 100
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def inner_name(name: str) -> str:
    """A file's name without the ending that its compression added."""
    return name.rpartition(".")[0] if name.lower().endswith(ENDINGS) else name


def unpacked(stream: IO[bytes], name: str, allowance: int) -> IO[bytes]:
    """`stream`, or what it holds if it is compressed: `allowance` bytes, or more if it is large itself."""
    magic = stream.read(6)
    opener = next((opener for pattern, opener in _OPENERS.items() if re.match(pattern, magic)), None)
    limit = max(allowance, MAX_RATIO * stream.seek(0, io.SEEK_END)) if opener else 0
    stream.seek(0)
    return guarded(opener(stream), name, limit) if opener else stream


def guarded(stream: IO[bytes], name: str, limit: int) -> IO[bytes]:
    """A stream that unpacks, with a message if it is damaged or goes past `limit` bytes."""
    return io.BufferedReader(_Guarded(stream, name, limit))


def too_large(name: str, limit: int) -> InfoshapeError:
    return InfoshapeError(f"{name}: unpacks to over {limit >> 20:,} MB; if that is right, unpack it first")


class _Guarded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], name: str, limit: int) -> None:
        self._stream, self._name, self._limit, self._place = stream, name, limit, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self.read(1 << 20):
            pass
        target = offset + (self._place if whence else 0)
        if target < self._place:
            self._place = self._stream.seek(0)
        while self._place < target and self.read(min(target - self._place, 1 << 20)):
            pass
        return self._place

    def readinto(self, buffer: Any) -> int:
        try:
            piece = self._stream.read(len(buffer))
        except Exception as error:  # each method of compression has errors of its own
            if type(error).__module__.startswith("obstore") or getattr(error, "errno", None):
                raise
            raise InfoshapeError(f"{self._name}: is damaged, and cannot be unpacked ({error})") from None
        self._place += len(piece)
        if self._place > self._limit:
            raise too_large(self._name, self._limit)
        buffer[: len(piece)] = piece
        return len(piece)
