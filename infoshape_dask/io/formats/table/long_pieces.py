"""The rows of a long table, parsed piece by piece, with their specimens and landmarks as numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import require_extent
from infoshape_dask.io.formats.table.headings import in_order
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.rows import Rows, Table
from infoshape_dask.io.scratch import Array
from infoshape_dask.io.spreadsheet import unguarded

Codes = NDArray[np.integer]


@dataclass(frozen=True)
class _Part:
    """A piece of the table. A run is a stretch of rows of one specimen."""

    runs: Array  # (2, runs): each one's place in `ids`, and its length
    ids: pa.Array
    marks: Array  # each row's place in `landmarks`
    landmarks: pa.Array
    values: Array
    lines: Array
    columns: dict[str, pa.Array | None]  # the value for each of `ids`, or None where its rows disagree
    repeats: Codes  # for each of `ids`


class LongRows:
    """All the rows. `repeats` says, for each piece's rows, which specimen of those that share an id is meant."""

    def __init__(
        self, file: InputFile, table: Table, layout: Layout, repeats: Sequence[Codes] | None
    ) -> None:
        loaders = zip(table.loaders(layout.body), repeats or repeat(None), strict=False)
        calls = (partial(_parse, load, layout, own, file.origin) for load, own in loaders)
        self._parts = [
            replace(
                part,
                **{
                    name: file.scratch.keep(getattr(part, name))
                    for name in ("runs", "marks", "values", "lines")
                },
            )
            for part in file.run(calls)
        ]
        self.values = [part.values for part in self._parts]
        self.ids, self._owners = self._identify(file.origin)
        names, marks = _encoded(pa.concat_arrays([part.landmarks for part in self._parts]))
        require_extent(file.origin, len(self.ids), len(names))
        order = in_order(names.to_pylist())
        self.landmarks: list[str] = names.take(pa.array(order, pa.int64())).to_pylist()
        self._marks = np.argsort(order)[marks]

    def _identify(self, origin: Origin) -> tuple[pa.Array, Codes]:
        pieces, last = [], None
        for part in self._parts:
            # An id may stand on its specimen's first row alone, which can be in the piece before.
            if part.ids.null_count and last is None:
                raise origin.fault("the specimen's id is empty", int(part.lines[0]))
            pieces.append(part.ids.fill_null(last) if part.ids.null_count else part.ids)
            last = pieces[-1][int(part.runs[0, -1])] if len(part.ids) else last
        ids, _, owners = _numbered(
            pa.concat_arrays(pieces), np.concatenate([part.repeats for part in self._parts])
        )
        return ids, owners

    def __iter__(self) -> Iterator[tuple[Codes, Codes, Array]]:
        """The specimens, landmarks and lines of each piece's rows."""
        owners, marks = self._owners, self._marks
        for part in self._parts:
            places, lengths = part.runs[:]
            yield np.repeat(owners[places], lengths), marks.take(part.marks[:]), part.lines
            owners, marks = owners[len(part.ids) :], marks[len(part.landmarks) :]

    def counts(self) -> Codes:
        """How many rows each specimen has."""
        rows = [np.bincount(*part.runs[:]).astype(np.int64) for part in self._parts]
        return np.bincount(self._owners, np.concatenate(rows)).astype(np.int64)

    def columns(self) -> dict[str, pa.Array | None]:
        """The user's columns, with a value for each specimen; None for those that vary within one."""
        pieces = {name: [part.columns[name] for part in self._parts] for name in self._parts[0].columns}
        return {
            name: None
            if any(piece is None for piece in cells)
            else _agreed(pa.concat_arrays(cells), self._owners, len(self.ids))
            for name, cells in pieces.items()
        }

    def name(self, specimen: int) -> str:
        return f"specimen {self.ids[specimen]}" if str(self.ids[specimen]) else "the specimen"


def _parse(load: Callable[[], Rows], layout: Layout, repeats: Codes | None, origin: Origin) -> _Part:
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
    return _Part(np.stack([places, lengths]), ids, marks, landmarks, values, rows.lines, columns, own_repeats)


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
        return names, np.zeros(len(names), np.int64), codes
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
