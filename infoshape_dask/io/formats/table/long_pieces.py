"""The rows of a long table, parsed piece by piece, with their specimens and landmarks as numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import require_extent
from infoshape_dask.io.formats.table.headings import in_order, listed
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.rows import Rows, Table
from infoshape_dask.io.scratch import Array
from infoshape_dask.io.spreadsheet import unguarded

Codes = NDArray[np.integer]
_FEW_IDS = 1 << 18


@dataclass(frozen=True)
class _Roster:
    """Specimens, each once."""

    ids: pa.Array
    repeats: Codes
    columns: dict[str, pa.Array | None]  # None where a specimen's rows disagree


@dataclass(frozen=True)
class _Part:
    """A piece of the table. A run is a stretch of rows of one specimen."""

    runs: Array  # (2, runs): each one's place in a roster, and its length
    marks: Array  # each row's place in `landmarks`
    landmarks: pa.Array
    values: Array
    lines: Array


class LongRows:
    """All the rows. `repeats` says, for each piece's rows, which specimen of those that share an id is meant."""

    def __init__(
        self, file: InputFile, table: Table, layout: Layout, repeats: Sequence[Codes] | None = None
    ) -> None:
        loaders = zip(table.loaders(layout.body), repeats or repeat(None), strict=False)
        parsed = file.run(partial(_parse, load, layout, own, file.origin) for load, own in loaders)
        self._parts: list[_Part] = []
        rosters: list[_Roster] = []  # the merged one, then those of the last parts
        for part, roster in _with_every_id(parsed, file.origin):
            arrays = {name: getattr(part, name) for name in ("runs", "marks", "values", "lines")}
            self._parts.append(
                replace(part, **{name: file.scratch.keep(array) for name, array in arrays.items()})
            )
            rosters.append(roster)
            # In a shuffled table every piece names most specimens, so the rosters must not pile up.
            if sum(len(item.ids) for item in rosters) > 2 * len(rosters[0].ids) + _FEW_IDS:
                rosters = [self._merged(rosters)]
        roster = self._merged(rosters)
        if not len(roster.ids):
            raise file.fault("has headings but no coordinates")
        self.ids = roster.ids
        self.columns = {name: cells for name, cells in roster.columns.items() if cells is not None}
        self.varying = [name for name, cells in roster.columns.items() if cells is None]
        self.values = [part.values for part in self._parts]
        names, marks = _encoded(pa.concat_arrays([part.landmarks for part in self._parts]))
        require_extent(file.origin, len(self.ids), len(names))
        order = in_order(names.to_pylist())
        self.landmarks: list[str] = names.take(pa.array(order, pa.int64())).to_pylist()
        self._marks = np.argsort(order)[marks]

    def _merged(self, rosters: list[_Roster]) -> _Roster:
        """One roster, in which the first keeps its places. The runs of the last parts then refer to it."""
        ids, repeats, places = _numbered(
            pa.concat_arrays([item.ids for item in rosters]),
            np.concatenate([item.repeats for item in rosters]),
        )
        later = np.split(places, np.cumsum([len(item.ids) for item in rosters[:-1]], dtype=int))[1:]
        for part, own in zip(self._parts[len(self._parts) - len(later) :], later, strict=True):
            if len(own):
                part.runs[0] = own[part.runs[0]]
        columns: dict[str, pa.Array | None] = {}
        for name in rosters[0].columns:
            cells = [item.columns[name] for item in rosters]
            varies = any(piece is None for piece in cells)
            columns[name] = None if varies else _agreed(pa.concat_arrays(cells), places, len(ids))
        return _Roster(ids, repeats, columns)

    def __iter__(self) -> Iterator[tuple[Codes, Codes, Array]]:
        """The specimens, landmarks and lines of each piece's rows."""
        marks = self._marks
        for part in self._parts:
            yield np.repeat(*part.runs[:]), marks.take(part.marks[:]), part.lines
            marks = marks[len(part.landmarks) :]

    def notes(self) -> list[str]:
        """The note on the columns that are left out, if any are."""
        note = f"columns that vary within a specimen are left out: {listed(self.varying)}"
        return [note] if self.varying else []

    def counts(self) -> Codes:
        """How many rows each specimen has."""
        counts = np.zeros(len(self.ids), np.int64)
        for part in self._parts:
            np.add.at(counts, *part.runs[:])
        return counts

    def name(self, specimen: int) -> str:
        return f"specimen {self.ids[specimen]}" if str(self.ids[specimen]) else "the specimen"


def _with_every_id(
    parsed: Iterable[tuple[_Part, _Roster]], origin: Origin
) -> Iterator[tuple[_Part, _Roster]]:
    """The pieces with no id left empty. One may stand on its specimen's first row alone, in the piece before."""
    last = None
    for part, roster in parsed:
        if roster.ids.null_count:
            if last is None:
                raise origin.fault("the specimen's id is empty", int(part.lines[0]))
            roster = replace(roster, ids=roster.ids.fill_null(last))
        last = roster.ids[int(part.runs[0, -1])] if len(roster.ids) else last
        yield part, roster


def _parse(
    load: Callable[[], Rows], layout: Layout, repeats: Codes | None, origin: Origin
) -> tuple[_Part, _Roster]:
    rows = load()
    values, count = rows.coordinates(layout.coordinates, origin), len(rows.lines)
    named, labels = (
        pa.repeat("", count) if index is None else rows.columns[index]
        for index in (layout.specimen, layout.landmark)
    )
    raw, marks = _encoded(labels)
    landmarks = raw if layout.landmark is None else _landmark_names(raw)
    if landmarks.null_count:
        row = (marks == pc.index(landmarks.is_null(), True).as_py()).argmax()
        raise origin.fault("the landmark's name is empty", int(rows.lines[row]))

    # Most rows repeat the id and the labels of the row above, so only the others are looked at.
    repeats = np.zeros(count, np.uint8) if repeats is None else repeats
    opens = _changes(named)
    opens[1:] |= repeats[1:] != repeats[:-1]
    starts = np.flatnonzero(opens)
    given = (
        named.take(starts) if layout.specimen is None else pc.fill_null_forward(unguarded(named.take(starts)))
    )
    ids, own_repeats, places = _numbered(given, repeats[starts])
    lengths = np.diff(starts, append=count)
    owners, columns = np.repeat(places, lengths), {}
    for name, index in layout.others.items():
        telling = np.flatnonzero(opens | _changes(rows.columns[index]))
        columns[name] = _agreed(unguarded(rows.columns[index].take(telling)), owners[telling], len(ids))
    part = _Part(np.stack([places, lengths]), marks, landmarks, values, rows.lines)
    return part, _Roster(ids, own_repeats, columns)


def _landmark_names(cells: pa.Array) -> pa.Array:
    names = unguarded(cells)
    whole = pc.any(pc.ends_with(names, ".0")).as_py()  # pandas writes 1.0 for 1 in a column that had gaps
    return pc.replace_substring_regex(names, r"^(\d+)\.0$", r"\1") if whole else names


def _changes(cells: pa.Array) -> NDArray[np.bool_]:
    changes = np.ones(len(cells), bool)
    changes[1:] = pc.not_equal(cells[1:], cells[:-1]).fill_null(True).to_numpy(zero_copy_only=False)
    return changes


def _encoded(cells: pa.Array) -> tuple[pa.Array, Codes]:
    """The distinct cells in the order in which they come, and each cell's place among them."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def _numbered(ids: pa.Array, repeats: Codes) -> tuple[pa.Array, Codes, Codes]:
    """The distinct pairs of an id and a repeat, and each given pair's place among them."""
    names, codes = _encoded(ids)
    if not repeats.any():
        return names, np.zeros(len(names), np.uint8), codes
    pairs, places = _encoded(pa.array(repeats.astype(np.int64) * len(names) + codes))
    repeats, codes = np.divmod(pairs.to_numpy(), len(names))
    return names.take(codes), repeats, places


def _agreed(cells: pa.Array, owners: Codes, count: int) -> pa.Array | None:
    """Each owner's one value, or None if some owner has two. An empty cell agrees with any."""
    given = np.flatnonzero(cells.is_valid())
    chosen = np.full(count, -1)
    chosen[owners[given]] = given
    values = cells.take(pa.array(chosen, mask=chosen < 0))
    differs = (
        len(given) > np.count_nonzero(chosen >= 0)
        and pc.any(pc.not_equal(cells, values.take(owners))).as_py()
    )
    return None if differs else values
