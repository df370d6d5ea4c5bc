"""Each specimen's id, source file and other columns, as one table of text."""

import os
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.formats.base import Cells, Specimens
from infoshape_dask.io.location import Location

ID, IMAGE, RECORD_ID = "specimen", "image", "tps_id"
_EXTENSION = re.compile(r"(?<=.)(\.mrk)?\.\w+(\.(gz|bz2|xz))?$", re.IGNORECASE)


def described(files: Mapping[str, Specimens], id_column: str | None) -> dict[str, pa.Array]:
    """The columns of all the files' specimens. Their ids may still repeat."""
    parts = list(files.values())
    sizes = [len(part.coordinates) for part in parts]
    owner = np.repeat(np.arange(len(parts)), sizes)
    folder = os.path.commonprefix(list(files)).rpartition("/")[0]  # noqa: RUF071
    sources = pa.array([name.removeprefix(f"{folder}/") for name in files]).take(owner)
    given = stacked([part.ids for part in parts], sizes)
    images = stacked([part.images for part in parts], sizes)

    if len(parts) > 1 and all(part.detected for part in parts) and images.null_count == len(images):
        # Every video has a frame 0.
        given = pc.binary_join_element_wise(
            _from_file_names(list(files), [1] * len(parts)).take(owner), given, "_"
        )

    columns = {ID: given, schema.SOURCE_FILE.name: sources}
    if images.null_count < len(images):
        columns[IMAGE] = images = without_folders(images)
        if not any(part.detected for part in parts) and _prefers_images(given, images, id_column):
            columns |= {ID: images} | ({RECORD_ID: given} if given.null_count < len(given) else {})
        columns[ID] = pc.coalesce(columns[ID], given, images)
    elif len(parts) == len(given) > 1 and not id_column and _distinct(given) == 1:
        # Digitised one to a file, every specimen is the first of its file.
        columns[ID] = pa.nulls(len(given), pa.string())
    if columns[ID].null_count:
        columns[ID] = pc.coalesce(columns[ID], _from_file_names(list(files), sizes))
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        columns[schema.input_name(name, columns)] = stacked([part.columns.get(name) for part in parts], sizes)
    return columns


def stacked(pieces: list[Cells | None], sizes: list[int]) -> pa.Array:
    """One column from its pieces, null where a piece is absent."""
    columns = []
    for piece, size in zip(pieces, sizes, strict=True):
        cells = pa.nulls(size, pa.string()) if piece is None else piece
        columns.append(cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string()))
    return pa.concat_arrays(columns)


def without_folders(paths: pa.Array) -> pa.Array:
    parts = pc.split_pattern(pc.replace_substring(paths, "\\", "/"), "/", max_splits=1, reverse=True)
    return parts.values.take(pa.array(parts.offsets.to_numpy()[1:] - 1, mask=np.array(paths.is_null())))


def _distinct(cells: pa.Array) -> int:
    return len(cells.drop_null().unique())


def _prefers_images(ids: pa.Array, images: pa.Array, id_column: str | None) -> bool:
    if id_column and id_column.lower() in ("id", IMAGE):
        return id_column.lower() == IMAGE
    if id_column:
        raise InfoshapeError(f"`id_column` must be ID or IMAGE for this input, not {id_column!r}")
    return _distinct(images) > _distinct(ids) or (only_count(ids) and _distinct(images) == _distinct(ids))


def only_count(ids: pa.Array) -> bool:
    """Whether these are whole numbers from 0 or 1, as a program gives them to its records."""
    whole = pc.all(pc.match_substring_regex(ids, r"^(0|[1-9]\d*)$")).as_py()
    return bool(whole and pc.any(pc.is_in(ids, pa.array(["0", "1"]))).as_py())


def located(files: Mapping[str, Specimens], row: int) -> str:
    """Which specimen stands in this row of the files, for a message."""
    for name, part in files.items():
        if row < len(part.coordinates):
            own = f"specimen {described({name: part}, None)[ID][row]}"
            return own if part.lines is None else f"{own}, line {part.lines[row]}"
        row -= len(part.coordinates)
    raise IndexError(row)


def _from_file_names(names: list[str], sizes: list[int]) -> pa.Array:
    stems = (_EXTENSION.sub("", Location(name).name) for name in names)
    return pa.array(
        (
            f"{stem}_{number + 1}" if size > 1 else stem
            for stem, size in zip(stems, sizes, strict=True)
            for number in range(size)
        ),
        pa.string(),
    )


def made_unique(ids: pa.Array) -> tuple[pa.Array, list[str]]:
    """`ids`, the repeats of each followed by #2, #3 and so on; and the ids that repeat."""
    if _distinct(ids) == len(ids):
        return ids, []
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for original in ids.to_pylist():
        name = original
        while name in unique:
            repeats[original] += 1
            name = f"{original}#{repeats[original] + 1}"
        unique[name] = None
    return pa.array(list(unique), pa.string()), list(repeats)


def repeat_notes(repeated: list[str]) -> list[str]:
    """The note on the ids that `made_unique` found to repeat, if any did."""
    return [f"ids that repeat are kept, with #2, #3 and so on added: {few(repeated)}"] if repeated else []


def few(ids: pa.Array | list[str], most: int = 5) -> str:
    """The first few ids, for a message."""
    return ", ".join(str(item) for item in ids[:most]) + f" and {len(ids) - most:,} more" * (len(ids) > most)
