"""Zip archives, which are read like folders."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO

from infoshape_dask.io import inputs, packing
from infoshape_dask.io.inputs import InputFile

_DOCUMENT = {"[Content_Types].xml", "mimetype", "xl/workbook.xml"}


@contextmanager
def zipped(file: InputFile) -> Iterator[zipfile.ZipFile]:
    """The open archive."""
    with file.open() as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
            raise file.fault(f"is a damaged zip archive or workbook ({error})") from None
        yield archive


def is_archive(file: InputFile) -> bool:
    """Whether this is a zip file, other than a workbook or another document in that form."""
    if not file.head.startswith(packing.ZIP):
        return False
    with zipped(file) as archive:
        return _DOCUMENT.isdisjoint(archive.namelist())


def members(file: InputFile, pick: Callable[[list[str]], Iterable[str]]) -> Iterator[tuple[str, InputFile]]:
    """The files at any depth that `pick` chooses, or else the only one. Each can be read until the next comes."""
    with zipped(file) as archive:
        held = {item.filename: item for item in archive.infolist() if not item.filename.endswith("/")}
        names = list(pick(list(held)) or (held if len(held) == 1 else ()))
        if file.suffix == ".npz":
            arrays = {name.removesuffix(".npy"): name for name in names}
            names = [arrays[file.origin.chosen_array(list(arrays))]]
        if not names:
            raise file.origin.foreign("is a zip archive without landmark files")
        limit = max(inputs.MAX_BYTES, packing.MAX_RATIO * file.location.size())
        if sum(held[name].file_size for name in names) > limit:
            raise packing.too_large(file.origin.name, limit)
        for name in names:
            source = partial(_opened, file, archive, held[name])
            yield name, replace(file, location=file.location / name, source=source)


def _opened(file: InputFile, archive: zipfile.ZipFile, item: zipfile.ZipInfo) -> IO[bytes]:
    name = f"{file.origin.name}/{item.filename}"
    try:
        return packing.guarded(archive.open(item), name, item.file_size)
    except (zipfile.BadZipFile, RuntimeError, OSError, ValueError):
        cause = "has a password" if item.flag_bits & 1 else "is damaged, or packed in an unusual way"
        raise file.fault(f"{item.filename} {cause}; unpack it first") from None
