"""ImageJ's regions of interest: one .roi file, or a set of them in a .zip."""

import re
import struct
import zipfile
import zlib
from collections import Counter
from dataclasses import replace

from infoshape_dask.extras import require
from infoshape_dask.io.formats import ragged
from infoshape_dask.io.formats.base import Format, Specimens
from infoshape_dask.io.inputs import InputFile

_MAGIC = b"Iout"
_SET = re.compile(rb"PK\x03\x04.{26}[^\0]{0,500}?\.roi", re.DOTALL)  # the first member's name
_AREAS, _LINES = ("POLYGON", "FREEHAND", "TRACED", "OVAL", "RECT"), ("POLYLINE", "FREELINE")


def read(file: InputFile) -> Specimens:
    """One specimen for each area or curve."""
    roifile, stem = require("roifile", "imagej"), file.location.name.rpartition(".")[0]
    lines, ids, kinds, tallies = [], [], set(), Counter[str]()
    try:
        for name, content in _members(file):
            region = roifile.ImagejRoi.frombytes(content)
            if region.roitype.name not in _AREAS + _LINES:
                tallies["regions left out, as they are points, angles or straight lines"] += 1
                continue
            pieces = region.coordinates(multi=True)
            tallies[ragged.IN_PIECES] += len(pieces) > 1
            lines.append(ragged.largest(pieces))
            ids.append(f"{stem}_{name}" if name else stem)
            kinds.add(region.roitype.name in _AREAS)
    except (zipfile.BadZipFile, zlib.error, struct.error, RuntimeError, TypeError, ValueError) as error:
        raise file.fault(f"is damaged, or holds no regions of ImageJ's ({error})") from None
    if len(kinds) > 1 and file.options.closed is None:
        raise file.fault("holds both areas and lines; to read them all alike, set `closed`")
    found = ragged.polygons(file.origin, lines, lambda at: f"region {ids[at]}", kinds == {True} or None)
    return replace(found, ids=ids, tallies=tallies)


def _members(file: InputFile) -> list[tuple[str, bytes]]:
    if file.head.startswith(_MAGIC):
        return [("", file.content())]
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        members = [item for item in archive.infolist() if re.search(r"(^|/)[^./][^/]*\.roi$", item.filename)]
        file.require_room(sum(item.file_size for item in members))
        return [(item.filename.removesuffix(".roi"), archive.read(item)) for item in members]


FORMAT = Format((".roi",), lambda file: file.head.startswith(_MAGIC) or bool(_SET.match(file.head)), read)
