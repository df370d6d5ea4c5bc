"""Tables with a row for each landmark of each specimen, in any order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import AS_OUTLINES, Specimens, require_alike, require_dense
from infoshape_dask.io.formats.table.headings import SLICER_AXES, listed, plain
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.formats.table.long_pieces import Codes, LongRows
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.rows import Table
from infoshape_dask.io.scratch import Array

_FEWEST_TRACED = 20


def read_long(
    file: InputFile, table: Table, layout: Layout, repeats: Sequence[Codes] | None = None
) -> Specimens:
    """The specimens in the order of their first rows. A row that is absent is a missing landmark."""
    rows = LongRows(file, table, layout, repeats)
    columns, varying, notes = rows.columns, rows.varying, list[str]()
    if layout.landmark is None:
        coordinates = _in_sequence(file, rows)
        _require_plain_sequence(layout, varying, coordinates.shape[1], file.origin)
        if layout.specimen is None and (size := _block_size(file, rows, notes)):
            coordinates, columns = coordinates.reshape(-1, size, layout.dim), {}
    elif (placed := _by_name(file, rows, notes)) is not None:
        coordinates = placed
    elif layout.specimen is None and varying:
        raise file.fault(f"landmarks repeat; if one of {listed(varying)} holds the ids, set `id_column`")
    else:
        # Specimens that share an id may differ in their other columns, so the table is parsed again.
        return read_long(file, table, layout, _repeats(rows, file.origin))
    return Specimens(
        coordinates,
        ids=None if layout.specimen is None else rows.ids,
        columns=columns,
        landmarks=None if layout.landmark is None else rows.landmarks,
        omits_missing=layout.landmark is not None,
        frame=SLICER_AXES.get("".join(plain(layout.names[index]) for index in layout.coordinates)),
        notes=notes + rows.notes(),
    )


def _by_name(file: InputFile, rows: LongRows, notes: list[str]) -> Array | None:
    """The coordinates, or None if a specimen has a landmark twice."""
    counts, width = rows.counts(), len(rows.landmarks)
    size, dim, dtype = len(counts) * width, rows.values[0].shape[1], rows.values[0].dtype
    require_dense(file.origin, size, int(counts.sum()))
    coordinates, seen = file.scratch.missing((size, dim), dtype), np.zeros(size, bool)
    for values, (specimens, landmarks, _) in zip(rows.values, rows, strict=True):
        cells = specimens.astype(np.int64) * width + landmarks
        places = slice(cells[0], cells[-1] + 1) if len(cells) and (np.diff(cells) == 1).all() else cells
        coordinates[places], seen[places] = values[:], True
    if np.count_nonzero(seen) < counts.sum():
        return None
    if len(short := np.flatnonzero(counts < width)):
        _require_one_length(seen.reshape(-1, width), file.origin)
        _require_shared_names(seen.reshape(-1, width), rows, file.origin)
        absent = rows.landmarks[seen.reshape(-1, width)[short[0]].argmin()]
        more = f", and {len(short) - 1:,} more lack rows" * (len(short) > 1)
        notes.append(f"{rows.name(short[0])} has no row for landmark {absent}{more}; these count as missing")
    return coordinates.reshape(-1, width, dim)


def _require_one_length(seen: NDArray[np.bool_], origin: Origin) -> None:
    """Refuse specimens that mostly stop short, at many different points: their rows only count the points."""
    lengths = seen.sum(axis=1)
    unbroken = (seen[:, :-1] >= seen[:, 1:]).all()
    if unbroken and _FEWEST_TRACED <= np.median(lengths) < seen.shape[1] and len(np.unique(lengths)) > 3:
        raise origin.fault(
            f"its specimens have from {lengths.min()} to {lengths.max()} points; {AS_OUTLINES}. If they are "
            "landmarks, give the missing ones rows with NA"
        )


def _require_shared_names(seen: NDArray[np.bool_], rows: LongRows, origin: Origin) -> None:
    """Refuse a landmark that all the other specimens lack, as a mistyped name would be."""
    for landmark in np.flatnonzero(seen.sum(axis=0) == 1) if len(seen) > 2 else ():
        if not seen[specimen := int(seen[:, landmark].argmax())].all():
            raise origin.fault(
                f"only {rows.name(specimen)} has a landmark {rows.landmarks[landmark]!r}; is it mistyped?"
            )


def _in_sequence(file: InputFile, rows: LongRows) -> Array:
    """The coordinates without a column of landmarks, where a specimen's rows stand together and in order."""
    counts, start = rows.counts(), 0
    if counts.min() < counts.max():
        require_alike(file.origin, [f"{count} rows" for count in counts], rows.name)
    for specimens, _, lines in rows:
        astray = specimens != np.arange(start, start := start + len(specimens)) // counts[0]
        if astray.any():
            cause = "a specimen's rows are not together; name the column of landmarks with `landmark_column`"
            raise file.fault(cause, int(lines[astray.argmax()]))
    return file.scratch.stack(rows.values).reshape(len(counts), counts[0], -1)


def _block_size(file: InputFile, rows: LongRows, notes: list[str]) -> int | None:
    """The rows of each specimen, where empty lines part the specimens of a table without ids."""
    steps = np.diff(np.concatenate([lines[:] for _, _, lines in rows]))
    # Every line may be followed by an empty one.
    ends = np.flatnonzero(steps > steps.min(initial=1 << 30)) + 1
    sizes = np.diff(ends, prepend=0, append=len(steps) + 1)
    if len(sizes) == 1 or np.median(sizes) < 3:
        return None
    if len(set(sizes)) == len(sizes):
        notes.append(f"is read as one specimen, since its {len(sizes)} blocks of rows differ in length")
        return None
    require_alike(
        file.origin, [f"{size} rows" for size in sizes], lambda at: f"block {at + 1} between empty lines"
    )
    notes.append(f"each of the {len(sizes):,} blocks between its empty lines is read as a specimen")
    return int(sizes[0])


def _require_plain_sequence(layout: Layout, varying: list[str], landmarks: int, origin: Origin) -> None:
    """Refuse where an unrecognised column seems to hold the ids, or to put the rows in another order."""
    for name in varying:
        cells = layout.cells(layout.others[name])
        runs = 1 + sum(a != b for a, b in pairwise(cells))
        # ImageJ gives all the slices of a stack one label.
        is_stack = plain(name) in ("slice", "frame") and runs > 1
        if (layout.specimen is None or is_stack) and runs <= len(cells) / 3:
            raise origin.fault(f"column {name} may hold the specimen ids; if so, set `id_column`")
        first, second = cells[:landmarks], cells[landmarks : 2 * landmarks]
        if first != second and sorted(first) == sorted(second):
            raise origin.fault(f"column {name} may name the landmarks; if so, set `landmark_column`")


def _repeats(rows: LongRows, origin: Origin) -> list[Codes]:
    """For each piece's rows, how often their id came before. It may come again only as a whole block of rows."""
    count, width = len(rows.ids), len(rows.landmarks)
    seen, repeats, last = np.zeros(count * width, np.uint32), list[Codes](), np.array([-1])
    blocks = np.zeros(count, np.int64)
    again = np.zeros((count, 2), np.int64)  # the landmark and line of a row that came before
    for specimens, landmarks, lines in rows:
        cells = specimens.astype(np.int64) * width + landmarks
        order, before = np.argsort(cells, kind="stable"), seen[cells].astype(np.int64)
        before[order] += np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
        np.add.at(seen, cells, np.uint32(1))
        last = np.concatenate([last[-1:], before * count + specimens])
        np.add.at(blocks, specimens[np.diff(last) != 0], 1)
        again[specimens[before > 0]] = np.column_stack([landmarks, lines[:]])[before > 0]
        repeats.append(before.astype(np.min_scalar_type(before.max(initial=0))))
    times = seen.reshape(-1, width)
    most = times.max(axis=1)
    if (faulty := (most > 1) & ((times.min(axis=1) != most) | (blocks != most))).any():
        landmark, line = again[specimen := int(faulty.argmax())]
        raise origin.fault(f"{rows.name(specimen)} has landmark {rows.landmarks[landmark]} twice", int(line))
    return repeats
