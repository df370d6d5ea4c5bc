"""TPS (Rohlf 2015): records of `LM=n`, n lines of coordinates, and further `KEY=value` lines."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask.io.formats import ragged
from infoshape_dask.io.formats.base import Format, Specimens, begins, declared_count, require_alike
from infoshape_dask.io.inputs import InputFile, Origin, Piece, last_line
from infoshape_dask.io.numerals import numbers
from infoshape_dask.io.scratch import Array, Scratch, slabs

_RECORD = r"LM3?[ \t]*="
_OPENS_RECORD = re.compile(rf"[ \t]*{_RECORD}".encode(), re.IGNORECASE)
_SPACE = " \t\x1a\xa0\ufeff"  # with the marks that joined files keep from their ends and starts
_NOTES = ("COMMENT", "VARIABLES")
# Outlines as radii or chain codes, and notes that run on: the lines below them are not points.
_PASSED_OVER = ("RADII", "RADIIXY", "CHAIN", *_NOTES)

Flags = NDArray[np.bool_]
Counts = NDArray[np.intp]


@dataclass(frozen=True)
class _Part:
    """A parsed piece."""

    points: Array  # (points, d), of the records that have any
    records: pa.Table
    counts: Counts  # for each digitised record in turn: its fixed landmarks, then the points of each curve
    ignored: int  # curve points in a record
    stray: list[int]  # lines that were passed over


class _Entries:
    """The `KEY=value` lines of a piece, each with the number of other lines below it."""

    def __init__(self, text: pa.Array, lines: Counts, below: Counts) -> None:
        pairs = pc.split_pattern(text, "=", max_splits=1)
        keys = pc.list_element(pairs, 0).dictionary_encode()
        self._keys = [key.rstrip().upper() for key in keys.dictionary.to_pylist()]
        self._codes = keys.indices.to_numpy()
        self.values = pc.utf8_ltrim(pc.list_element(pairs, 1), _SPACE)
        self.lines, self.below = lines, below
        self.opens = self.under("LM", "LM3")
        self.record = np.cumsum(self.opens) - 1
        self.count = int(self.opens.sum())

    def key(self, index: int) -> str:
        return str(self._keys[self._codes[index]])

    def under(self, *keys: str) -> Flags:
        return np.asarray(np.array([key in keys for key in self._keys], bool)[self._codes])

    def column(self, key: str) -> pa.Array:
        """Each record's value for `key`, or null."""
        given = self.under(key) & (self.record >= 0) & (pc.binary_length(self.values).to_numpy() > 0)
        chosen = np.full(self.count, -1)
        chosen[self.record[given]] = np.flatnonzero(given)
        return self.values.take(pa.array(chosen, mask=chosen < 0))


def read(file: InputFile) -> Specimens:
    """All records, which must have the same landmarks."""
    calls = (partial(_parse, piece) for piece in file.pieces(_last_record))
    parts = [replace(part, points=file.scratch.keep(part.points)) for part in file.run(calls) if part]
    if not parts:
        raise file.fault("holds no record that begins with LM=")
    records = pa.concat_tables([part.records for part in parts])
    placed = records.filter(records["placed"])
    describe = partial(_describe, placed.append_column("number", [np.flatnonzero(records["placed"]) + 1]))
    if uneven := pc.count_distinct(placed["layout"]).as_py() > 1:
        # Records may differ in the lengths of what is resampled.
        lengths = r"\d+(,| points| landmarks)" if ragged.is_asked(file.options) else r"\d+(,| points)"
        layouts = pc.replace_substring_regex(placed["layout"], lengths, r"some\1")
        require_alike(file.origin, layouts.to_pylist(), describe)
    points, counts = file.scratch.stack([part.points for part in parts]), np.zeros((1, 1), np.intp)
    if len(placed):
        counts = np.concatenate([part.counts for part in parts]).reshape(len(placed), -1)
    if uneven or (len(placed) and ragged.is_asked(file.options)):
        found = ragged.records(file.origin, file.scratch, points, counts, describe)
    else:
        found = Specimens(
            points.reshape(len(placed), counts[0].sum(), points.shape[1]), curves=counts[0, 1:].tolist()
        )
    stray = [f"{line:,}" for part in parts for line in part.stray]
    passed = f"a lone word or number after ID= or IMAGE= is passed over, on line {', '.join(stray[:5])}"
    return replace(
        found,
        coordinates=_with_unplaced(found.coordinates, np.asarray(records["placed"]), file.scratch),
        ids=records["ID"].combine_chunks(),
        images=records["IMAGE"].combine_chunks(),
        columns={
            key.lower(): records[key].combine_chunks()
            for key in _NOTES
            if records[key].null_count < len(records)
        },
        counted=True,
        scale=records["SCALE"].to_numpy(),
        ignored_curve_points=max(part.ignored for part in parts),
        notes=found.notes + [passed + " and others" * (len(stray) > 5)] * bool(stray),
    )


def _with_unplaced(shapes: Array, placed: Flags, scratch: Scratch) -> Array:
    """The records' points. A record with LM=0 is not digitised yet, and has them all missing."""
    if placed.all():
        return shapes
    coordinates, rows = scratch.missing((len(placed), *shapes.shape[1:])), np.flatnonzero(placed)
    for part in slabs(shapes.shape):
        coordinates[rows[part]] = shapes[part]
    return coordinates


def _last_record(raw: bytes) -> int:
    start = last_line(raw)
    while start and not _OPENS_RECORD.match(raw, start):
        start = last_line(raw, start - 1)
    return start


def _describe(records: pa.Table, index: int) -> str:
    record = records.slice(index, 1).to_pylist()[0]
    name = record["IMAGE"] or record["ID"]
    return f"record {record['number']} (line {record['line']}{f', {name}' if name else ''})"


def _parse(piece: Piece) -> _Part | None:
    origin = piece.origin
    text = pc.split_pattern(pa.array([piece.utf8()], pa.string()), "\n").flatten()
    text = pc.utf8_trim(text, _SPACE)
    is_entry = _flags(pc.match_substring(text, "="))
    used = ~_flags(pc.or_(pc.equal(text, ""), pc.starts_with(text, "#")))
    keyed, data = np.flatnonzero(used & is_entry), np.flatnonzero(used & ~is_entry)
    below = np.diff(np.searchsorted(data, keyed), append=len(data))
    title, data = np.split(data, [len(data) - below.sum()])
    if len(title) and re.fullmatch(r"[-+.,\d]+\s[-+.,\d\s]+", text[title[-1]].as_py()):
        raise origin.fault("coordinates come before the first LM=", piece.line + int(title[-1]))
    entries = _Entries(text.take(keyed), keyed + piece.line, below)
    if not entries.count:
        return None
    lone = np.flatnonzero(entries.under("ID", "IMAGE") & (below == 1))
    stray = data[np.cumsum(below)[lone] - 1]
    is_word = _flags(pc.match_substring_regex(text.take(stray), r"^[^\s,;]+$"))
    names = _check(entries, lone[is_word], origin)

    fixed, curves = below[entries.opens], entries.under("POINTS") & (below > 0)
    # A record without fixed landmarks has nothing else to read.
    appended = curves & (origin.options.curve_points | (fixed[entries.record] == 0))
    data = data[np.repeat(entries.opens | appended, below)]
    points = _points(text.take(data), data + piece.line, origin, three_d=bool(entries.under("LM3").any()))
    placed = np.bincount(entries.record[entries.opens | appended], below[entries.opens | appended]) > 0
    records = _records(entries, names, _layouts(entries, appended, points.shape[1]), origin)
    ignored = np.bincount(entries.record[curves & ~appended], below[curves & ~appended], minlength=1)
    return _Part(
        points,
        records.append_column("placed", [placed]),
        below[(entries.opens | appended) & placed[entries.record]],
        int(ignored.max()),
        (stray[is_word] + piece.line).tolist(),
    )


def _flags(mask: pa.Array) -> Flags:
    return np.asarray(mask.to_numpy(zero_copy_only=False))


def _check(entries: _Entries, excused: Counts, origin: Origin) -> dict[int, str]:
    """Refuse lines that are out of place. Returns the names that some programs write after `LM=n`."""
    counted, inside = entries.opens | entries.under("POINTS"), entries.record >= 0
    followed = entries.below > 0
    followed[excused] = False
    for faulty, cause in (
        (entries.under("ID", "IMAGE", "SCALE", "POINTS") & ~inside, "comes before the first LM="),
        (followed & inside & ~counted & ~entries.under(*_PASSED_OVER), "has lines below it, but no LM="),
    ):
        if faulty.any():
            index = int(faulty.argmax())
            raise origin.fault(f"{entries.key(index):.20}= {cause}", int(entries.lines[index]))
    names = {}
    plain = _flags(pc.equal(entries.values, pa.array(entries.below).cast(pa.string())))
    for index in np.flatnonzero(counted & ~plain).tolist():
        count, *name = re.split(r"[\s,;]+", entries.values[index].as_py(), maxsplit=1)
        line, rows = int(entries.lines[index]), entries.below[index]
        if declared_count(origin, count, line) != rows:
            raise origin.fault(
                f"{entries.key(index)}={count} is followed by {rows} lines of coordinates", line
            )
        if entries.opens[index] and any(name):
            names[int(entries.record[index])] = re.sub(r"(?i)^ID\s*=\s*", "", name[0])
    return names


def _points(rows: pa.Array, lines: Counts, origin: Origin, three_d: bool) -> NDArray[np.float64]:
    if not len(rows):
        return np.empty((0, 2))
    first = rows[0].as_py()
    if len(first.split()) == 1 or re.search(r";|,\s", first):
        rows = pc.ascii_trim_whitespace(pc.replace_substring(rows, ";" if ";" in first else ",", " "))
    cells = pc.ascii_split_whitespace(rows)
    widths = pc.list_value_length(cells).to_numpy()
    dim = 3 if three_d or np.count_nonzero(widths == 3) > len(widths) / 2 else 2
    if (widths != dim).any():
        odd = int((widths != dim).argmax())
        raise origin.fault(
            f"expected {dim} coordinates, but found {rows[odd].as_py()!r:.60}", int(lines[odd])
        )
    return numbers(cells.flatten(), origin, lambda index: int(lines[index // dim])).reshape(-1, dim)


def _layouts(entries: _Entries, appended: Flags, dim: int) -> pa.Array:
    """What each record holds, in words."""
    counts = pa.array(entries.below).cast(pa.string())
    offsets = np.searchsorted(entries.record[appended], np.arange(entries.count + 1))
    curves = pc.binary_join(pa.ListArray.from_arrays(offsets, counts.filter(appended)), ", ")
    curves = pc.if_else(
        np.diff(offsets) > 0, pc.binary_join_element_wise(" and curves of ", curves, " points", ""), ""
    )
    return pc.binary_join_element_wise(counts.filter(entries.opens), " landmarks", curves, f" in {dim}-D", "")


def _records(entries: _Entries, names: dict[int, str], layouts: pa.Array, origin: Origin) -> pa.Table:
    lines = entries.lines[entries.opens]
    columns: dict[str, Any] = {key: entries.column(key) for key in ("ID", "IMAGE", *_NOTES)}
    if names:
        columns["ID"] = pc.coalesce(
            columns["ID"], pa.array(map(names.get, range(entries.count)), pa.string())
        )
    # A scale is never written with a mark for thousands.
    scales = pc.replace_substring(entries.column("SCALE"), ",", origin.options.decimal or ".")
    scale = numbers(
        scales,
        origin,
        lambda index: int(entries.lines[entries.under("SCALE") & (entries.record == index)][-1]),
    )
    return pa.table(
        {**columns, "SCALE": np.where(scale > 0, scale, np.nan), "line": lines, "layout": layouts}
    )


FORMAT = Format((".tps",), begins(_RECORD), read)
