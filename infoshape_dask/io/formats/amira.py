"""The landmark sets of Amira and Avizo, as text: a header that declares sections, then each after its @number."""

import re
from dataclasses import replace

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

_COUNT = re.compile(r"(?:define\s+|n)Markers\s+(\S+)")
_SET = re.compile(r"Markers\s*\{\s*(?:float|double)\s*\[\s*[23]\s*\]\s*(Coordinates\d*)\s*\}\s*=?\s*(@\d+)")


def read(file: InputFile) -> Specimens:
    """One specimen."""
    text = file.text()
    count, sets = _COUNT.search(text), dict(_SET.findall(text))
    if not count or not sets:
        raise file.origin.foreign("is an Amira file, but not a set of landmarks")
    wanted, inside, points = sets[file.origin.chosen_array(list(sets))], False, []
    for number, line in numbered_lines(text, "#"):
        if line.startswith("@"):
            inside = line.split()[0] == wanted
        elif inside:
            points.append(Point(split_numbers(line), line=number))
    if len(points) != declared_count(file.origin, count[1], text.count("\n", 0, count.start()) + 1):
        raise file.fault(f"declares {count[1]} landmarks, but holds {len(points)}")
    unit = re.search(r'Units\s*\{\s*Coordinates\s*"(\w+)"', text)
    return replace(specimen(file.origin, points), unit=unit[1] if unit else None)


FORMAT = Format((".landmarkascii", ".am"), begins(r"#\s*(AmiraMesh|Avizo|HyperMesh)\b.*\bASCII"), read)
