"""Stratovan Checkpoint's specimen files: sections under [headings], of which one lists the landmarks."""

import re
from dataclasses import replace

from infoshape_dask.io.formats.base import Format, Specimens, begins, declared_count, numbered_lines
from infoshape_dask.io.formats.single import UNPLACED, Point, specimen
from infoshape_dask.io.inputs import InputFile

# Its number and kind, N or M for missing, flags, the position, the surface's normal, and the name.
_POINT = re.compile(r'\d+:\s+\d+\s+(?P<state>[A-Z])\s+0x\w+\s+(?P<numbers>[^"]*)(?:"(?P<name>.*)".*)?')


def read(file: InputFile) -> Specimens:
    """One specimen. The program has already sampled its curves and patches, so their points are landmarks."""
    section, count, unit, points = "", None, None, []
    for number, line in numbered_lines(file.text()):
        key, _, value = line.partition(":")
        if line.startswith("["):
            section = line.lower()
        elif section != "[landmarks]":
            continue
        elif key == "NumberOfPoints":
            count = declared_count(file.origin, value, number)
        elif key == "Units":
            unit = value.strip() or None
        elif (found := _POINT.fullmatch(line)) and len(cells := found["numbers"].split()) >= 3:
            points.append(
                Point(UNPLACED if found["state"] == "M" else cells[:3], found["name"] or "", number)
            )
        elif key.isdecimal():
            raise file.fault(f"expected a landmark, but found {line!r:.60}", number)
    if count is None:
        raise file.fault("has no [Landmarks] section with a NumberOfPoints")
    one = specimen(file.origin, points)
    # Rows that were deleted can be told by their names, unless the file is simply cut short.
    lacks_rows = len(points) < count and section != "[landmarks]" and bool(one.landmarks)
    if len(points) != count and not lacks_rows:
        raise file.fault(f"declares {count} landmarks, but holds {len(points)}")
    notes = [f"declares {count} landmarks, but holds {len(points)}"] * lacks_rows
    return replace(one, unit=unit, omits_missing=bool(one.landmarks), notes=notes)


FORMAT = Format((".ckpt",), begins(r"Stratovan Checkpoint \(TM\)"), read)
