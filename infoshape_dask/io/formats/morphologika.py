"""Morphologika (O'Higgins and Jones 1998): sections under [headings], with comments after an apostrophe."""

import re
from collections import defaultdict

from infoshape_dask.io.formats.base import (
    Format,
    Specimens,
    begins,
    declared_count,
    numbered_lines,
    split_numbers,
)
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.numerals import numbers
from infoshape_dask.schema import MAX_LANDMARKS, MAX_SPECIMENS

_HEADING = re.compile(r"\[\s*(\w+)\s*\]\s*(.*)")
Lines = list[tuple[int, str]]


def read(file: InputFile) -> Specimens:
    """All specimens, with their groups and labels as columns."""
    sections: dict[str, Lines] = defaultdict(list)
    starts, section = [], ""  # where a comment stands among the points
    for number, line in numbered_lines(file.text()):
        if found := _HEADING.fullmatch(line):
            section, line = found[1].lower(), found[2]
        if line.startswith("'"):
            starts += [len(sections[section])] if section == "rawpoints" else []
        elif line:
            sections[section].append((number, line))
    count, landmarks, dim = (
        _count(file, sections, *section)
        for section in (("individuals", MAX_SPECIMENS), ("landmarks", MAX_LANDMARKS), ("dimensions", 3))
    )
    rows = [(number, split_numbers(line.partition("'")[0])) for number, line in sections["rawpoints"]]
    _require_whole(file, rows, sorted(set(starts) - {len(rows)}), count, landmarks * dim)
    lines = [number for number, cells in rows for _ in cells]
    values = numbers([cell for _, cells in rows for cell in cells], file.origin, lines.__getitem__)
    names = [name for _, name in sections["names"]]
    if len(names) not in (0, count):
        raise file.fault(f"has {len(names)} [names] for {count} individuals")
    columns = _groups(sections["groups"], count) | _labels(sections["labels"], sections["labelvalues"])
    unfit = [name for name, cells in columns.items() if len(cells) != count]
    return Specimens(
        values.reshape(count, landmarks, dim),
        ids=names or None,
        columns={name: cells for name, cells in columns.items() if name not in unfit},
        links=_links(sections["wireframe"], landmarks),
        notes=[f"{name} is left out, as it does not have one value for each individual" for name in unfit],
    )


def _count(file: InputFile, sections: dict[str, Lines], name: str, limit: int) -> int:
    if not sections[name]:
        raise file.fault(f"has no [{name}] section")
    number, line = sections[name][0]
    if count := declared_count(file.origin, line.partition("'")[0], number, name, limit):
        return count
    raise file.fault(f"[{name}] is zero", number)


def _require_whole(
    file: InputFile, rows: list[tuple[int, list[str]]], starts: list[int], count: int, each: int
) -> None:
    if len(starts) == count:  # a comment heads each individual, so a short one can be named
        for number, (start, stop) in enumerate(zip(starts, [*starts[1:], len(rows)], strict=True), 1):
            if (found := sum(len(cells) for _, cells in rows[start:stop])) != each:
                raise file.fault(f"individual {number} has {found} coordinates, not {each}", rows[start][0])
    if (found := sum(len(cells) for _, cells in rows)) != count * each:
        raise file.fault(
            f"declares {count} x {each} = {count * each} coordinates, but [rawpoints] holds {found}"
        )


def _links(lines: Lines, landmarks: int) -> list[list[int]]:
    """Pairs of landmarks, which are numbered from 1."""
    rows = (re.findall(r"\d{1,9}", line.partition("'")[0]) for _, line in lines)
    pairs = ([int(number) - 1 for number in row] for row in rows if len(row) == 2)
    return [pair for pair in pairs if min(pair) >= 0 and max(pair) < landmarks]


def _groups(lines: Lines, count: int) -> dict[str, list[str]]:
    """Pairs of a name and how many individuals, in order, belong to it."""
    pairs = re.findall(r"(\S.*?)[\s,]+(\d{1,9})(?![^\s,]),?", " ".join(line for _, line in lines)[: 1 << 12])
    if sum(int(size) for _, size in pairs) != count:
        return {"group": []} if lines else {}
    return {"group": [name for name, size in pairs for _ in range(int(size))]}


def _labels(headings: Lines, values: Lines) -> dict[str, list[str]]:
    names = [name for _, line in headings for name in (line.split("\t") if "\t" in line else line.split())]
    if len(names) == 1:
        return {names[0]: [line for _, line in values]}
    cells = [cell for _, line in values for cell in (line.split("\t") if "\t" in line else line.split())]
    return {name: cells[index :: len(names)] for index, name in enumerate(names)}


FORMAT = Format((".txt",), begins(r"\[\s*(individuals|rawpoints)\s*\]"), read)
