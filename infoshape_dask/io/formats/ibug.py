"""The .pts files of the iBUG face data sets: a count, then points between braces."""

import re

from infoshape_dask.io.formats.base import (
    Format,
    Specimens,
    begins,
    declared_count,
    numbered_lines,
    split_numbers,
)
from infoshape_dask.io.formats.single import Point, specimen
from infoshape_dask.io.inputs import InputFile

_COUNT = r"n_points\s*:"


def read(file: InputFile) -> Specimens:
    """One specimen, with its values as stored."""
    count, points, inside = 0, [], False
    for number, line in numbered_lines(file.text(), "//"):
        if found := re.match(_COUNT, line, re.IGNORECASE):
            count = declared_count(file.origin, line[found.end() :].strip(" \t{"), number)
        elif inside and (cells := split_numbers(line.rstrip("}"))):
            points.append(Point(cells, line=number))
        inside = (inside or line.endswith("{")) and not line.endswith("}")
    if len(points) != count or inside:
        raise file.fault(
            f"declares {count} points, but holds {len(points)}{' and no closing brace' * inside}"
        )
    return specimen(file.origin, points)


FORMAT = Format((".pts",), begins(_COUNT), read)
