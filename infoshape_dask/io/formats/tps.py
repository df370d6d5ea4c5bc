"""TPS (Rohlf 2015): records of `LM=n`, n lines of coordinates, and further `KEY=value` lines."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Format, Specimens, begins, declared_count, file_name, require_alike
from infoshape_dask.io.inputs import InputFile, Origin, Piece
from infoshape_dask.io.numerals import numbers
from infoshape_dask.io.scratch import Array

_RECORD = re.compile(r"\n[ \t]*LM3?[ \t]*=", re.IGNORECASE)
_TEXT_KEYS = ("ID", "IMAGE", "SCALE", "COMMENT", "VARIABLES")
# Outlines as radii or chain codes, and comments that run on: their lines are not points.
_PASSED_OVER = ("RADII", "RADIIXY", "CHAIN", "COMMENT", "VARIABLES")


@dataclass
class _Records:
    """The records of a piece, before their coordinates are read."""

    lines: list[int] = field(default_factory=list)
    counts: list[tuple[int, ...]] = field(default_factory=list)  # fixed landmarks, then each curve's points
    text: dict[str, dict[int, str]] = field(default_factory=lambda: {key: {} for key in _TEXT_KEYS})
    wanted: list[bool] = field(default_factory=list)  # for each key line: are the lines below it read?
    three_d: bool = False
    ignored: int = 0


@dataclass
class _Part:
    """A parsed piece."""

    points: Array  # (points, d)
    layouts: list[str]
    counts: tuple[int, ...]
    records: pa.Table
    ignored: int
    marked: int  # points at -1
    negative: bool  # whether any other coordinate is below zero


def read(file: InputFile) -> Specimens:
    """All records, which must have the same landmarks."""
    calls = (partial(_parse, piece, file.origin) for piece in file.pieces(_last_record))
    parts = [replace(part, points=file.scratch.keep(part.points)) for part in file.run(calls) if part]
    if not parts:
        raise file.fault("holds no record that begins with LM=")
    records = pa.concat_tables([part.records for part in parts], promote_options="default")
    column = {name: records[name].combine_chunks() for name in records.column_names}
    require_alike(
        file.origin,
        [layout for part in parts for layout in part.layouts],
        lambda index: _describe(records.slice(index, 1).to_pylist()[0], index),
    )
    # tpsDig marks a missing landmark with -1, which is a real position in centred data.
    marked, negative = sum(part.marked for part in parts), any(part.negative for part in parts)
    notes = (
        [f"{marked:,} points at -1 are kept, as other coordinates are negative too"]
        if marked and negative
        else []
    )
    points = file.scratch.stack([part.points for part in parts])
    return Specimens(
        points.reshape(len(records), sum(parts[0].counts), points.shape[1]),
        ids=column.get("ID"),
        images=column.get("IMAGE"),
        missing_code=-1 if marked and not negative else None,
        columns={key.lower(): column[key] for key in ("COMMENT", "VARIABLES") if key in column},
        scale=column["SCALE"].to_numpy(zero_copy_only=False),
        curves=parts[0].counts[1:],
        ignored_curve_points=max(part.ignored for part in parts),
        notes=notes,
    )


def _last_record(text: str) -> int:
    end = len(text)
    while (end := text.rfind("\n", 0, end)) > 0 and not _RECORD.match(text, end):
        pass
    return end + 1 if end > 0 else 0


def _describe(record: dict[str, Any], index: int) -> str:
    name = record.get("IMAGE") or record.get("ID")
    return f"record {index + 1} (line {record['line']}{f', {name}' if name else ''})"


def _parse(piece: Piece, origin: Origin) -> _Part | None:
    """Python sees only the lines with a key; Arrow splits and converts the others."""
    lines = pc.utf8_trim(pc.split_pattern(pa.array([piece.text]), "\n").flatten(), " \t\x1a\xa0\ufeff")
    is_key = pc.match_substring(lines, "=").to_numpy(zero_copy_only=False)
    used = ~pc.or_(pc.equal(lines, ""), pc.starts_with(lines, "#")).to_numpy(zero_copy_only=False)
    keys, data = np.flatnonzero(used & is_key), np.flatnonzero(used & ~is_key)
    if not len(keys):
        return None
    below = np.diff(np.searchsorted(data, keys), append=len(data))
    title, data = np.split(data, [len(data) - below.sum()])
    if len(title) and re.match(r"[-+.\d\s,]+$", lines[title[-1]].as_py()):
        raise origin.fault("coordinates come before the first LM=", piece.line + int(title[-1]))
    records = _scan(lines.take(keys).to_pylist(), (keys + piece.line).tolist(), below.tolist(), origin)
    if not records.lines:
        return None
    data = data[np.repeat(records.wanted, below)]
    values = _points(lines.take(data), data + piece.line, origin, records.three_d)
    marks = (values == -1).all(axis=1)
    layouts = {counts: _layout(counts, values.shape[1]) for counts in set(records.counts)}
    return _Part(
        values,
        [layouts[counts] for counts in records.counts],
        records.counts[0],
        _table(records, origin),
        records.ignored,
        marked=int(marks.sum()),
        negative=bool((values < 0).sum() > marks.sum() * values.shape[1]),
    )


def _layout(counts: tuple[int, ...], dim: int) -> str:
    curves = f" and curves of {', '.join(map(str, counts[1:]))} points" if counts[1:] else ""
    return f"{counts[0]} landmarks{curves} in {dim}-D"


def _scan(keys: list[str], lines: list[int], below: list[int], origin: Origin) -> _Records:
    records, record, ignored = _Records(), -1, 0
    text, append_curves = records.text, origin.options.curve_points
    for entry, line, rows in zip(keys, lines, below, strict=True):
        key, _, value = entry.partition("=")
        key, value, wanted = key.rstrip().upper(), value.lstrip(), False
        if key in ("LM", "LM3"):
            record, wanted, ignored = record + 1, True, 0
            if value != str(rows) and (name := _check_count(key, value, rows, origin, line)):
                text["ID"][record] = re.sub(r"(?i)^ID\s*=\s*", "", name)
            records.lines.append(line)
            records.counts.append((rows,))
            records.three_d |= key == "LM3"
        elif record < 0:
            if key in ("ID", "IMAGE", "SCALE", "POINTS"):
                raise origin.fault(f"{key}= comes before the first LM=; a record begins with LM=", line)
        elif key == "POINTS":
            if value != str(rows):
                _check_count(key, value, rows, origin, line)
            # A record without fixed landmarks has nothing else to read.
            if wanted := append_curves or not records.counts[-1][0]:
                records.counts[-1] += (rows,) if rows else ()
            else:
                ignored += rows
                records.ignored = max(records.ignored, ignored)
        else:
            if rows and key not in _PASSED_OVER:
                raise origin.fault(f"the line after {key:.20}= has no key; is an LM= missing?", line)
            if value and key in text:
                text[key][record] = value
        records.wanted.append(wanted)
    return records


def _check_count(key: str, value: str, rows: int, origin: Origin, line: int) -> str:
    """Some programs write the specimen's name after the count; this returns it."""
    count, *name = re.split(r"[\s,;]+", value, maxsplit=1)
    if declared_count(origin, count, line) != rows:
        raise origin.fault(f"{key}={count} is followed by {rows} lines of coordinates", line)
    return "".join(name)


def _points(rows: pa.Array, lines: NDArray[np.intp], origin: Origin, three_d: bool) -> NDArray[np.float64]:
    if not len(rows):
        return np.empty((0, 2))
    first = rows[0].as_py()
    if len(first.split()) == 1 or re.search(r";|,\s", first):
        rows = pc.replace_substring(rows, ";" if ";" in first else ",", " ")
    cells = pc.ascii_split_whitespace(rows)
    widths = pc.list_value_length(cells).to_numpy()
    dim = 3 if three_d or np.count_nonzero(widths == 3) > len(widths) / 2 else 2
    if (widths != dim).any():
        odd = int((widths != dim).argmax())
        raise origin.fault(
            f"expected {dim} coordinates, but found {rows[odd].as_py()!r:.60}", int(lines[odd])
        )
    return numbers(cells.flatten(), origin, lambda index: int(lines[index // dim])).reshape(-1, dim)


def _table(records: _Records, origin: Origin) -> pa.Table:
    count, text = len(records.lines), records.text
    text["IMAGE"] = {record: file_name(path) for record, path in text["IMAGE"].items()}
    scale, given = np.full(count, np.nan), list(text["SCALE"])
    if given:
        # A scale is never written with a mark for thousands.
        cells = [value.replace(",", origin.options.decimal or ".") for value in text["SCALE"].values()]
        scale[given] = numbers(cells, origin, lambda index: records.lines[given[index]])
    columns = {
        key: pa.array(list(map(values.get, range(count))), pa.string())
        for key, values in text.items()
        if values
    }
    return pa.table({**columns, "SCALE": np.where(scale > 0, scale, np.nan), "line": records.lines})


FORMAT = Format((".tps",), begins(r"LM3?[ \t]*="), read)
