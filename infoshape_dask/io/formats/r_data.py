"""R's .rds and .rda files: p x k x n arrays as geomorph has them, lists of matrices, and tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from infoshape_dask.io.formats.base import Format, Specimens, dimension, require_alike
from infoshape_dask.io.formats.table import headings, read_rows
from infoshape_dask.io.inputs import R_DATA, InputFile
from infoshape_dask.io.r_objects import RValue, r_root
from infoshape_dask.io.rows import Table
from infoshape_dask.io.tables import distinct

_DEEPEST = 4
Names = list[str | None]


@dataclass(frozen=True)
class _Found:
    """A value that may hold landmarks."""

    value: RValue
    beside: list[tuple[str, RValue]]  # the other elements of its list
    rank: int  # 0 if it can hardly be anything else, 1 for a table, 2 for one matrix of points


def read(file: InputFile) -> Specimens:
    """The specimens of the one value that holds landmarks, or of that which `array` names."""
    try:
        found = dict(_search("", r_root(file), [], 0))
        best = min((item.rank for item in found.values()), default=0)
        names = [name for name, item in found.items() if item.rank == best or file.options.array]
        return _specimens(file, found[file.origin.chosen_array(names)])
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise file.fault(f"is a damaged R file ({error!r:.80})") from None


def _search(
    name: str, value: RValue, beside: list[tuple[str, RValue]], depth: int
) -> Iterator[tuple[str, _Found]]:
    """Named as in R, such as plethodon$land."""
    items = [] if value.is_frame or depth > _DEEPEST else value.items()
    shapes = (
        value.kind == "VEC" and len(items) > 2 and all(item.dims[1:] in ((2,), (3,)) for _, item in items)
    )
    if len(value.dims) == 3 or shapes:
        yield name or "1", _Found(value, beside, 0 if shapes or value.dims[1] in (2, 3) else 2)
    elif value.is_frame or len(value.dims) == 2:
        yield name or "1", _Found(value, beside, 1 if value.is_frame or value.dims[1] > 3 else 2)
    else:
        for own, item in items:
            # A workspace's objects need have nothing to do with each other.
            yield from _search(
                f"{name}${own}".removeprefix("$"), item, items * (value.kind == "VEC"), depth + 1
            )


def _specimens(file: InputFile, found: _Found) -> Specimens:
    value = found.value
    if value.is_frame:
        return _of_frame(file, value)
    if value.kind == "VEC":
        ids, matrices = value.labels("names"), [item for _, item in value.items()]
        kinds = [f"{item.dims[0]} landmarks in {item.dims[1]}-D" for item in matrices]
        require_alike(file.origin, kinds, lambda index: f"specimen {value.items()[index][0]}")
        coordinates, landmarks = np.stack([item.array() for item in matrices]), matrices[0].dimnames(0)
    elif len(value.dims) == 3:
        if value.dims[1] not in (2, 3):
            raise file.fault(
                f"its array is {value.dims}; use aperm to make it landmarks, 2 or 3 axes, specimens"
            )
        coordinates, ids, landmarks = value.array().transpose(2, 0, 1), value.dimnames(2), value.dimnames(0)
    elif value.dims[1] <= 3:
        coordinates, ids, landmarks = value.array()[None], [], value.dimnames(0)
    else:
        coordinates, ids, landmarks = _of_rows(file, value)
    return Specimens(
        np.ascontiguousarray(coordinates),
        ids=ids or None,
        landmarks=[str(name) for name in landmarks] if all(landmarks) and _are_unique(landmarks) else None,
        columns=dict(_columns(found.beside, ids, coordinates.shape)) if len(coordinates) > 1 else {},
        links=_links(dict(found.beside).get("links"), coordinates.shape[1]),
    )


def _of_rows(file: InputFile, matrix: RValue) -> tuple[np.ndarray, Names, Names]:
    """A row for each specimen, as two.d.array gives."""
    values = matrix.array()
    if named := headings.landmark_columns([name or "" for name in matrix.dimnames(1)], file.origin):
        return values[:, list(named.values())], matrix.dimnames(0), list(named)
    if not file.options.dim:
        raise file.fault(
            f"has a matrix of {values.shape[1]} columns; if they are coordinates, set `dim` to 2 or 3"
        )
    return values.reshape(len(values), -1, dimension(file.origin, values.shape[1])), matrix.dimnames(0), []


def _of_frame(file: InputFile, frame: RValue) -> Specimens:
    columns = [[name, *item.text()] for name, item in frame.items() if item.is_column]
    columns = [["", *frame.row_names()]] * bool(frame.row_names()) + columns
    rows = [
        (line, [cell or "" for cell in cells]) for line, cells in enumerate(zip(*columns, strict=True), 1)
    ]
    if len(rows) < 2:
        raise file.origin.foreign("holds an empty data frame")
    return read_rows(file, Table.of(rows, file.origin, headed=True))


def _columns(
    beside: list[tuple[str, RValue]], ids: Names, shape: tuple[int, ...]
) -> Iterator[tuple[str, Names]]:
    """The vectors and data frames of the same list that have a value for each specimen."""
    vectors = [(name, item, item.labels("names")) for name, item in beside if item.is_column]
    for _, frame in beside:
        if frame.is_frame and len(frame) < shape[1] * shape[2]:  # a wider one repeats the coordinates
            vectors += [(name, item, frame.row_names()) for name, item in frame.items() if item.is_column]
    vectors = [vector for vector in vectors if len(vector[1]) == shape[0]]
    for name, (_, item, own) in zip(distinct([name for name, _, _ in vectors]), vectors, strict=True):
        cells = item.text()
        if _are_unique(own) and set(own) == set(ids):  # named, perhaps in another order
            by_id = dict(zip(own, cells, strict=True))
            cells = [by_id[specimen] for specimen in ids]
        yield name, cells


def _links(value: RValue | None, landmarks: int) -> list[list[int]]:
    pairs = value.array() - 1 if value is not None and value.dims[1:] == (2,) else np.empty((0, 2))
    return [[int(end) for end in pair] for pair in pairs if ((pair >= 0) & (pair < landmarks)).all()]


def _are_unique(names: Names) -> bool:
    return bool(names) and len(set(names)) == len(names)


FORMAT = Format((".rds", ".rda", ".rdata"), lambda file: bool(R_DATA.match(file.head)), read)
