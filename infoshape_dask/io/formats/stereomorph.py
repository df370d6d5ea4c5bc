"""StereoMorph's shape files, which look like XML but have unquoted attributes."""

import re
from dataclasses import dataclass, replace

import numpy as np

from infoshape_dask.io.formats.base import Format, Specimens, begins, numbered_lines
from infoshape_dask.io.formats.single import Point, specimen
from infoshape_dask.io.inputs import InputFile

_OPENING = re.compile(r"<(?P<name>[^>/][^>]{0,200}?)(?P<attributes>(?: [\w.]+=[^>]*)?)>(?P<rest>.*)")
# The best first: reconstructed in 3-D, scaled by the ruler (with y upward), or in pixels.
_KINDS = ("", ".scaled", ".pixel")


@dataclass
class _Block:
    path: tuple[str, ...]
    attributes: dict[str, str]
    points: list[Point]


def read(file: InputFile) -> Specimens:
    """One specimen. Landmarks that were not placed have no row."""
    blocks = _matrices(file)
    for kind in _KINDS:
        fixed = [point for block in blocks if block.path[-1] == f"landmarks{kind}" for point in block.points]
        named = {b.path[-1]: b.points for b in blocks if f"curves{kind}" in b.path[:-1] and b.points}
        curves = list(named.values())
        if any(point.cells[0] != "NA" for points in (fixed, *curves) for point in points):
            break
    found = specimen(file.origin, fixed, curves)
    names = [point.label for point in fixed]
    by_name = all(names) and len(set(names)) == len(names)
    unit = re.search(r"<scaling\.units[^>]*>([^<]+)<", file.text())
    return replace(
        found,
        landmarks=names if by_name else None,
        omits_missing=by_name,
        curve_names=list(named) if by_name and found.curves else (),
        scale=np.array([np.nan if kind == ".pixel" else 1.0]),
        unit=unit[1] if unit and kind != ".pixel" else None,
    )


def _matrices(file: InputFile) -> list[_Block]:
    opened: list[_Block] = []
    matrices = []
    for number, line in numbered_lines(file.text()):
        if line.startswith("</") and opened:
            block = opened.pop()
            if block.attributes.get("nrow", str(len(block.points))) != str(len(block.points)):
                cause = (
                    f"{block.path[-1]} declares {block.attributes['nrow']} rows, but has {len(block.points)}"
                )
                raise file.fault(cause, number)
            matrices += [block] * bool(block.points)
        elif found := _OPENING.match(line):
            if "</" not in found["rest"]:
                path = (*(opened[-1].path[-1:] if opened else ()), found["name"])
                opened.append(_Block(path, dict(re.findall(r" (\w+)=(\S+)", found["attributes"])), []))
        elif opened and (block := opened[-1]).attributes.get("type") == "matrix":
            if block.attributes.get("colnames") == "TRUE":
                del block.attributes["colnames"]
            elif block.attributes.get("rownames") == "TRUE":
                label, *cells = line.rsplit(maxsplit=_columns(block, line))
                block.points.append(Point(cells or [""], label, number))
            else:
                block.points.append(Point(line.split(), line=number))
    if opened:
        raise file.fault(f"ends inside {opened[-1].path[-1]}")
    return matrices


def _columns(block: _Block, line: str) -> int:
    """A matrix's number of columns, which the first versions did not state."""
    return 3 if block.attributes.get("ncol", str(line.count("\t"))) == "3" else 2


FORMAT = Format((".txt",), begins(r"<(shapes|landmarks[.\w]*) type=(list|matrix)|<shapes>"), read)
