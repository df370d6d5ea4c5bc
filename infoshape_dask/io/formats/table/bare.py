"""The layout of a table whose numbers have no headings, or headings that only count them."""

import math
import re
from collections import defaultdict
from dataclasses import replace

from infoshape_dask.io.formats.base import dimension
from infoshape_dask.io.formats.table import headings
from infoshape_dask.io.formats.table.headings import ASK
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.inputs import Origin
from infoshape_dask.io.numerals import is_numeral, is_words, numbers

_MORPHOJ = ("rawcoord", "proccoord", "symmcoord", "coord")
_DEFAULTS = ("v", "x", "")  # what R and pandas call columns without names
_UNCLEAR = f"it is not clear which columns are coordinates; {ASK}"


def bare_layout(layout: Layout, origin: Origin) -> Layout:
    """`layout` with its coordinates, which must be beyond doubt."""
    series = _series(layout.names)
    if sets := [series[prefix] for ending in _MORPHOJ for prefix in series if prefix.endswith(ending)]:
        unused = tuple(index for columns in sets for index in columns)
        return replace(layout, coordinates=tuple(sets[0]), dim=dimension(origin, len(sets[0])), unused=unused)
    columns = next((series[prefix] for prefix in _DEFAULTS if prefix in series), None)
    if columns is None and (pairs := headings.paired_landmarks(layout.names)):
        raise origin.foreign(
            f"has columns for {' and '.join(pairs)} alone, and a shape needs 3 landmarks; if there are more, {ASK}"
        )
    if columns is None and any(layout.names):
        raise origin.foreign(
            f"no columns are headed as coordinates (it has: {headings.listed(layout.names)}); "
            f"if it holds coordinates, {ASK}"
        )
    told = (origin.options.id_column, origin.options.landmark_column)
    keys = [headings.column(layout.names, name, origin) for name in told if name]
    columns = [index for index in columns or range(len(layout.names)) if index not in keys]
    numeric = [place for place, index in enumerate(columns) if layout.is_numeric(index)]
    if len(numeric) < 2:
        raise origin.foreign("is not a landmark file of any known format, nor a table of coordinates")
    columns = columns[numeric[0] : numeric[-1] + 1]
    if len(columns) > len(numeric) and any(
        is_words(cell) for index in columns for cell in layout.cells(index)[:1]
    ):
        raise origin.fault(_UNCLEAR)
    if len(columns) > 2 and not keys and _are_ids(layout.cells(columns[0])):
        del columns[0]
    if len(columns) > 3:
        return _rows_of_specimens(layout, columns, origin)
    if len(columns) == 3 and origin.options.dim != 3 and _may_be_ids(layout, columns):
        raise origin.fault(f"the first of three columns may be x or a number; set `dim` to 3, or {ASK}")
    return replace(layout, coordinates=tuple(columns), dim=len(columns))


def _series(names: list[str]) -> dict[str, list[int]]:
    """The columns of each run of headings such as V1, V2, V3."""
    found = defaultdict(list)
    for index, name in enumerate(names):
        if match := headings.NUMBERED.fullmatch(headings.plain(name)):
            found[match[1]].append((int(match[2]), index))
    return {
        prefix: [index for _, index in sorted(pairs)]
        for prefix, pairs in found.items()
        if len(pairs) > 1
        and all(max(places) - min(places) == len(pairs) - 1 for places in zip(*pairs, strict=True))
    }


def counts_up(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 or 1, 2, 3 and so on."""
    return len(cells) > 2 and any(cells == [str(n + first) for n in range(len(cells))] for first in (0, 1))


def _are_ids(cells: list[str]) -> bool:
    coded = any(is_words(cell) or re.match(r"0\d", cell) for cell in cells)
    return counts_up(cells) or (coded and all(cell.isalnum() or is_words(cell) for cell in cells))


def _may_be_ids(layout: Layout, columns: list[int]) -> bool:
    """Whole numbers that differ, before columns that all have fractions."""
    first, *others = (layout.cells(index) for index in columns)
    whole = [all(cell.isdecimal() for cell in cells) for cells in (first, *others[:6])]
    return whole[0] and len(set(first)) > 1 and not any(whole[1:])


def _rows_of_specimens(layout: Layout, columns: list[int], origin: Origin) -> Layout:
    dim, count = origin.options.dim, len(columns)
    if count < 6:
        raise origin.fault(_UNCLEAR)
    if dim is None:
        raise origin.fault(f"rows of {count} numbers without headings may be 2-D or 3-D; set `dim` to 2 or 3")
    if count % dim == 1 and _may_be_ids(layout, columns):
        del columns[0]
    elif count % dim == 1 and _ends_in_size(layout, columns, dim, origin):
        del columns[-1]
    elif count % dim or (len(layout.sample) > 5 and _may_be_ids(layout, columns)):
        raise origin.fault(f"rows of {count} numbers do not seem to be {dim}-D landmarks alone; {ASK}")
    return replace(layout, coordinates=tuple(columns), dim=dim)


def _ends_in_size(layout: Layout, columns: list[int], dim: int, origin: Origin) -> bool:
    """Whether rows end in a centroid size, as IMP's do: that of raw coordinates, or one above all the aligned ones."""
    for row in layout.sample:
        cells = [row[index] for index in columns if index < len(row) and is_numeral(row[index])]
        values = numbers(cells, origin, lambda _: None)
        if len(values) == len(columns):
            points = values[:-1].reshape(-1, dim)
            if math.isclose(math.hypot(*(points - points.mean(axis=0)).ravel()), values[-1], rel_tol=1e-3):
                continue
        if len(values) and abs(values).argmax() < len(values) - 1:
            return False
    return True
