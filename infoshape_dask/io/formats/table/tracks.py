"""The tables of DeepLabCut and SLEAP: a row for each frame, with columns for each point of each animal."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask.io.formats.base import Specimens, require_extent
from infoshape_dask.io.formats.table.headings import are_units, listed, plain
from infoshape_dask.io.inputs import InputFile, Origin
from infoshape_dask.io.rows import Body, Rows, Table
from infoshape_dask.io.spreadsheet import unguarded

DEEPLABCUT_CUT = 0.6  # the `pcutoff` of a new project
_SLEAP_COLUMN = re.compile(r"(?:(inst\d+)\.)?(.+)\.(x|y|score)", re.IGNORECASE)
_SLEAP_KEYS = {"video": "videopath", "frame": "frameidx", "track": "track"}

_Columns = dict[str, dict[str, dict[str, int]]]  # by animal, then by point, then by x, y, z or score


@dataclass(frozen=True)
class Tracks:
    """Where such a table keeps what."""

    body: Body
    columns: _Columns
    keys: dict[str, int]  # the columns that say which frame a row is
    cut: float


def find_tracks(table: Table) -> Tracks | None:
    """The layout, if the headings are those of either program."""
    rows = {cells[0].lower(): row for row, (_, cells) in reversed(list(enumerate(table.head[:8])))}
    if "bodyparts" in rows and "coords" in rows:
        return _deeplabcut(table, rows)
    names = table.head[row := table.first_full_row()][1]
    words = [plain(name) for name in names]
    keys = {key: words.index(word) for key, word in _SLEAP_KEYS.items() if word in words}
    columns: _Columns = {}
    for index, name in enumerate(names if "frameidx" in words else ()):
        if (found := _SLEAP_COLUMN.fullmatch(name)) and found[2].lower() != "instance":
            columns.setdefault(found[1] or "", {}).setdefault(found[2], {})[found[3].lower()] = index
    if not columns:
        return None
    row += any(are_units(cells) for _, cells in table.head[row + 1 : row + 2])
    return Tracks(Body(table.line_after(row), len(names), len(names)), columns, keys, cut=0)


def _deeplabcut(table: Table, rows: dict[str, int]) -> Tracks:
    fields = [cell.lower() for cell in table.head[rows["coords"]][1]]
    animals, points = (
        _spanning(table.head[rows[level]][1] if level in rows else [], len(fields))
        for level in ("individuals", "bodyparts")
    )
    columns: _Columns = {}
    for index, field in enumerate(fields):
        if field in ("x", "y", "z", "likelihood"):
            point = columns.setdefault(animals[index], {}).setdefault(points[index], {})
            point["score" if field == "likelihood" else field] = index
    # Labelled images are listed by their paths: in one column, or as folder, video and name.
    keys = {"video": 1, "frame": 2} if fields[1:3] == ["", ""] else {"frame": 0}
    used = max(index for index, field in enumerate(fields) if field) + 1
    return Tracks(Body(table.line_after(rows["coords"]), len(fields), used), columns, keys, DEEPLABCUT_CUT)


def _spanning(cells: list[str], width: int) -> list[str]:
    """A row of headings, each carried over the empty cells after it, as where a workbook merges them."""
    spread = [""]
    for cell in (cells + [""] * width)[1:width]:
        spread.append(cell or spread[-1])
    return spread


def read_tracks(file: InputFile, table: Table, tracks: Tracks) -> Specimens:
    """A specimen for each frame and animal."""
    animals, landmarks, notes = _animals(tracks.columns, file.origin)
    points = [tracks.columns[animal][name] for animal in animals for name in landmarks]
    axes = "xyz" if any("z" in point for point in points) else "xy"
    for name, point in zip(landmarks * len(animals), points, strict=True):
        if lacking := [axis for axis in axes if axis not in point]:
            raise file.fault(f"the point {name} has no column for {lacking[0]}")
    require_extent(file.origin, len(animals), len(landmarks))
    cut = tracks.cut if file.options.min_likelihood is None else file.options.min_likelihood
    scores = [point["score"] for point in points] if cut and all("score" in point for point in points) else []
    places = np.reshape([point[axis] for point in points for axis in axes], (len(animals), -1, len(axes)))
    parse = partial(_parse, places, scores, cut, tracks.keys, file.origin)
    floats = () if file.options.decimal else tuple(index for point in points for index in point.values())
    calls = (partial(parse, load) for load in table.loaders(replace(tracks.body, floats=floats)))
    parts = [(file.scratch.keep(values), cells) for values, cells in file.run(calls)]
    columns = {name: pa.concat_arrays([cells[name] for _, cells in parts]) for name in tracks.keys}
    if animals != [""]:
        frames = len(columns["frame"])
        columns = {
            name: cells.take(np.arange(frames).repeat(len(animals))) for name, cells in columns.items()
        }
        columns["individual"] = pa.array(animals).take(np.tile(np.arange(len(animals)), frames))
    telling = [cells for name, cells in columns.items() if name != "video" or len(cells.unique()) > 1]
    ids = telling[0]
    for cells in telling[1:]:
        ids = pc.coalesce(pc.binary_join_element_wise(ids, cells, "_"), ids, cells)
    is_image = pc.any(pc.match_substring_regex(columns["frame"][:100], r"\.\pL\w{1,3}$")).as_py()
    return Specimens(
        file.scratch.stack([values for values, _ in parts]),
        ids=ids,
        images=columns.pop("frame") if is_image else None,
        columns=columns,
        landmarks=landmarks,
        detected=True,
        notes=notes,
    )


def _animals(columns: _Columns, origin: Origin) -> tuple[list[str], list[str], list[str]]:
    """The animals, their points, and notes. DeepLabCut keeps the points of the arena under the name `single`."""
    animals = [animal for animal in columns if animal != "single"] or list(columns)
    if not animals:
        raise origin.fault("has no columns of x and y")
    points = list(columns[animals[0]])
    for animal in animals:
        if odd := sorted(columns[animal].keys() ^ set(points)):
            raise origin.fault(f"only one of the animals {animals[0]} and {animal} has the point {odd[0]}")
    if len(animals) == len(columns):
        return animals, points, []
    return animals, points, [f"left out, as they are no animal's points: {listed(list(columns['single']))}"]


def _parse(
    places: NDArray[np.intp],
    scores: list[int],
    cut: float,
    keys: dict[str, int],
    origin: Origin,
    load: Callable[[], Rows],
) -> tuple[NDArray[Any], dict[str, pa.Array]]:
    rows = load()
    values = rows.coordinates(places.ravel().tolist(), origin).reshape(-1, *places.shape[1:])
    if scores:
        values[rows.coordinates(scores, origin).reshape(values.shape[:2]) < cut] = np.nan
    return values, {name: unguarded(rows.columns[index]) for name, index in keys.items()}
