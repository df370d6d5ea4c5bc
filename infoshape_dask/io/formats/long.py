"""Tables with a row for each landmark of each specimen, in any order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Specimens, require_alike, require_dense, require_extent
from infoshape_dask.io.formats.headings import in_order, listed, plain
from infoshape_dask.io.formats.layout import SLICER_AXES, Layout
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.rows import Rows, Table
from infoshape_dask.io.scratch import Array
from infoshape_dask.io.spreadsheet import unguarded

Codes = NDArray[np.integer]
_COPY = "\0"  # between an id and the number of its repeat


@dataclass(frozen=True)
class _Part:
    """A piece of the table. Its specimens and landmarks are numbered within the piece."""

    keys: Array  # (rows, 3): specimen, landmark and line
    values: Array  # (rows, d)
    ids: pa.Array
    landmarks: pa.Array
    columns: dict[str, pa.Array | None]  # each specimen's value, or None where its rows disagree


class _Pooled:
    """The pieces, with specimens and landmarks numbered across the table."""

    def __init__(self, file: InputFile, table: Table, layout: Layout, copies: Sequence[Codes] | None) -> None:
        calls = (
            partial(_parse, load, replace(layout, sample=[]), layout.others(), copy, file.origin)
            for load, copy in zip(table.loaders(layout.body), copies or repeat(None), strict=False)
        )
        keep = file.scratch.keep
        self.parts = [
            replace(part, keys=keep(part.keys), values=keep(part.values)) for part in file.run(calls)
        ]
        self.ids, self.owners = _encoded(pa.concat_arrays([part.ids for part in self.parts]))
        names, marks = _encoded(pa.concat_arrays([part.landmarks for part in self.parts]))
        require_extent(file.origin, len(self.ids), len(names))
        order = in_order(names.to_pylist())
        self.landmarks: list[str] = names.take(pa.array(order, pa.int64())).to_pylist()
        self._marks = np.argsort(order)[marks]

    def rows(self) -> Iterator[tuple[Codes, Codes, Codes]]:
        """Each piece's specimens, landmarks and lines."""
        owners, marks = self.owners, self._marks
        for part in self.parts:
            specimen, landmark, line = part.keys[:].T
            yield owners[specimen], marks[landmark], line
            owners, marks = owners[len(part.ids) :], marks[len(part.landmarks) :]

    def name(self, specimen: int) -> str:
        return f"specimen {str(self.ids[specimen]).partition(_COPY)[0]}".strip()


def read_long(
    file: InputFile, table: Table, layout: Layout, copies: Sequence[Codes] | None = None
) -> Specimens:
    """The specimens in the order of their first rows. A row that is absent is a missing landmark."""
    pooled = _Pooled(file, table, layout, copies)
    counts = np.zeros(len(pooled.ids), np.int64)
    for specimens, _, _ in pooled.rows():
        np.add.at(counts, specimens, 1)
    if not len(counts):
        raise file.fault("has headings but no coordinates")
    columns = {name: _merged(pooled, name) for name in pooled.parts[0].columns}
    varying = [name for name, cells in columns.items() if cells is None]
    coordinates, notes = (_in_sequence if layout.landmark is None else _by_name)(file, pooled, counts)
    if coordinates is None:
        if layout.specimen is None and varying:
            raise file.fault(f"landmarks repeat; if one of {listed(varying)} holds the ids, set `id_column`")
        return read_long(file, table, layout, _copies(pooled, file.origin))
    if layout.landmark is None:
        _require_plain_sequence(layout, varying, coordinates.shape[1], file.origin)
    if varying:
        notes.append(f"columns that vary within a specimen are left out: {listed(varying)}")
    ids = pc.list_element(pc.split_pattern(pooled.ids, _COPY), 0) if copies else pooled.ids
    return Specimens(
        coordinates,
        ids=None if layout.specimen is None else ids,
        columns={name: cells for name, cells in columns.items() if cells is not None},
        landmarks=None if layout.landmark is None else pooled.landmarks,
        omits_missing=layout.landmark is not None,
        frame=SLICER_AXES.get("".join(plain(layout.names[i]) for i in layout.coordinates)),
        notes=notes,
    )


def _parse(
    load: Callable[[], Rows], layout: Layout, others: dict[str, int], copies: Codes | None, origin: Origin
) -> _Part:
    rows = load()
    values = rows.numbers(layout.coordinates, origin)
    specimens, landmarks = (_key(rows, index, layout, origin) for index in (layout.specimen, layout.landmark))
    if copies is not None:
        specimens = _encoded(
            pc.binary_join_element_wise(
                specimens[0].take(specimens[1]), pa.array(copies).cast(pa.string()), _COPY
            )
        )
    return _Part(
        np.column_stack([specimens[1], landmarks[1], rows.lines]),
        values,
        specimens[0],
        landmarks[0],
        {
            name: _agreed(rows.columns[index], specimens[1], len(specimens[0]))
            for name, index in others.items()
        },
    )


def _key(rows: Rows, index: int | None, layout: Layout, origin: Origin) -> tuple[pa.Array, Codes]:
    """The distinct ids or landmark names in a column, and each row's place among them."""
    if index is None:
        return _encoded(pa.repeat("", len(rows.lines)))
    raw, codes = _encoded(rows.columns[index])
    names, places = _encoded(unguarded(raw))
    if names.null_count:
        empty = pc.index(names.is_null(), True).as_py()
        line = int(rows.lines[(places[codes] == empty).argmax()])
        raise origin.fault(f"the cell under {layout.names[index] or index + 1} is empty", line)
    return names, places[codes]


def _encoded(cells: pa.Array) -> tuple[pa.Array, Codes]:
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def _agreed(cells: pa.Array, owners: Codes, count: int) -> pa.Array | None:
    """Each owner's one value, or None if some owner has two. An empty cell agrees with any."""
    raw, codes = _encoded(cells)
    values, places = _encoded(unguarded(raw))
    given = values.is_valid().to_numpy(zero_copy_only=False)[places][codes]
    owners, codes = owners[given], places[codes[given]]
    chosen = np.full(count, -1)
    chosen[owners] = codes
    return values.take(pa.array(chosen, mask=chosen < 0)) if (chosen[owners] == codes).all() else None


def _merged(pooled: _Pooled, name: str) -> pa.Array | None:
    pieces = [part.columns[name] for part in pooled.parts]
    if any(piece is None for piece in pieces):
        return None
    return _agreed(pa.concat_arrays(pieces), pooled.owners, len(pooled.ids))


def _by_name(file: InputFile, pooled: _Pooled, counts: Codes) -> tuple[Array | None, list[str]]:
    """The coordinates, or None if a specimen has a landmark twice."""
    shape, sample = (len(counts), len(pooled.landmarks)), pooled.parts[0].values
    require_dense(file.origin, shape[0] * shape[1], int(counts.sum()))
    coordinates, seen = file.scratch.missing((*shape, sample.shape[1]), sample.dtype), np.zeros(shape, bool)
    for part, (specimens, landmarks, _) in zip(pooled.parts, pooled.rows(), strict=True):
        coordinates[specimens, landmarks] = part.values[:]
        seen[specimens, landmarks] = True
    if np.count_nonzero(seen) < counts.sum():
        return None, []
    short = np.flatnonzero(counts < shape[1])
    if not len(short):
        return coordinates, []
    absent = pooled.landmarks[seen[short[0]].argmin()]
    more = f", and {len(short) - 1:,} more lack rows" * (len(short) > 1)
    return coordinates, [
        f"{pooled.name(short[0])} has no row for landmark {absent}{more}; these count as missing"
    ]


def _in_sequence(file: InputFile, pooled: _Pooled, counts: Codes) -> tuple[Array, list[str]]:
    """Without a column of landmarks, a specimen's rows stand together and in order."""
    kinds = {count: f"{count} rows" for count in np.unique(counts).tolist()}
    require_alike(file.origin, [kinds[count] for count in counts.tolist()], pooled.name)
    require_extent(file.origin, len(counts), int(counts[0]))
    start = 0
    for specimens, _, lines in pooled.rows():
        astray = specimens != np.arange(start, start := start + len(specimens)) // counts[0]
        if astray.any():
            cause = "a specimen's rows are not together; name the column of landmarks with `landmark_column`"
            raise file.fault(cause, int(lines[astray.argmax()]))
    return file.scratch.stack([part.values for part in pooled.parts]).reshape(len(counts), counts[0], -1), []


def _require_plain_sequence(layout: Layout, varying: list[str], landmarks: int, origin: Origin) -> None:
    """Refuse where an unrecognised column seems to hold the ids, or to put the rows in another order."""
    for name in varying:
        cells = layout.cells(layout.others()[name])
        runs = 1 + sum(a != b for a, b in pairwise(cells))
        if layout.specimen is None and runs <= len(cells) / 3 and (runs > 1 or len(cells) < landmarks):
            raise origin.fault(f"column {name} may hold the specimen ids; if so, set `id_column`")
        first, second = cells[:landmarks], cells[landmarks : 2 * landmarks]
        if first != second and sorted(first) == sorted(second):
            raise origin.fault(f"column {name} may name the landmarks; if so, set `landmark_column`")


def _copies(pooled: _Pooled, origin: Origin) -> list[Codes]:
    """For each piece's rows, which repeat of its id it belongs to: an id may repeat as a whole block only."""
    width = len(pooled.landmarks)
    seen, copies = np.zeros(len(pooled.ids) * width, np.uint16), []
    previous = np.array([-1])
    blocks = np.zeros(len(pooled.ids), np.int64)  # runs of rows with one id and one repeat
    again = np.zeros((len(pooled.ids), 2), np.int64)  # a repeated row's landmark and line
    for specimens, landmarks, lines in pooled.rows():
        cells = specimens.astype(np.int64) * width + landmarks
        order = np.argsort(cells, kind="stable")
        copy = seen[cells].astype(np.int64)
        copy[order] += np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
        np.add.at(seen, cells, 1)
        block = np.concatenate([previous[-1:], copy * len(pooled.ids) + specimens])
        np.add.at(blocks, specimens[np.diff(block) != 0], 1)
        again[specimens[copy > 0]] = np.column_stack([landmarks, lines])[copy > 0]
        previous = block
        copies.append(copy.astype(np.uint16))
    times = seen.reshape(-1, width)
    most = times.max(axis=1)
    faulty = (most > 1) & ((times.min(axis=1) != most) | (blocks != most))
    if faulty.any():
        landmark, line = again[specimen := int(faulty.argmax())]
        raise origin.fault(
            f"{pooled.name(specimen)} has landmark {pooled.landmarks[landmark]} twice", int(line)
        )
    return copies
