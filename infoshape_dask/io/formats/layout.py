"""Which rows and columns of a table hold what, found from its first rows."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise

from infoshape_dask.io.formats import headings
from infoshape_dask.io.formats.base import dimension, require_extent
from infoshape_dask.io.formats.headings import ASK, plain
from infoshape_dask.io.inputs import Origin
from infoshape_dask.io.numerals import is_numeral, is_words
from infoshape_dask.io.rows import Body, Table, filled, usual
from infoshape_dask.io.tables import distinct

# Headings that only count the coordinates: MorphoJ's, and the defaults of R and pandas.
_COUNTING = ("rawcoord", "proccoord", "symmcoord", "coord", "v", "x", "")
SLICER_AXES = {"lps": "LPS", "ras": "RAS"}


@dataclass(frozen=True)
class Layout:
    """A long table has a row for each landmark, and a wide one a row for each specimen."""

    names: list[str]
    line: int  # the first line of data
    sample: list[list[str]]  # the first rows of data
    coordinates: tuple[int, ...] = ()
    dim: int = 0
    landmarks: list[str] | None = None  # of a wide table
    specimen: int | None = None
    landmark: int | None = None
    unused: tuple[int, ...] = ()

    @property
    def long(self) -> bool:
        return len(self.coordinates) == self.dim

    @property
    def body(self) -> Body:
        return Body(self.line, len(self.names), needed=max(self.coordinates) + 1)

    @cached_property
    def others(self) -> dict[str, int]:
        """The user's own columns."""
        taken = {*self.coordinates, *self.unused, self.specimen, self.landmark}
        if not self.names[0] and not any(map(is_words, self.cells(0))):  # row numbers
            taken.add(0)
        return {name: index for index, name in enumerate(distinct(self.names)) if index not in taken}

    def cells(self, index: int) -> list[str]:
        """The first cells of a column."""
        return [row[index] for row in self.sample if index < len(row)]

    def is_numeric(self, index: int) -> bool:
        cells = self.cells(index)
        return sum(map(is_numeral, cells)) > sum(map(is_words, cells))

    def is_distinct(self, index: int) -> bool:
        return len(set(self.cells(index))) == len(self.sample)


def find_layout(table: Table, origin: Origin) -> Layout:
    """The layout that the options, the headings or else the cells establish."""
    layout = _as_told(table, origin) if origin.options.coordinate_columns else _by_headings(table, origin)
    layout = _with_keys(layout or _bare(_unheaded(table), origin), origin)
    require_extent(origin, 1, len(layout.coordinates) // layout.dim)
    return layout


def _below(table: Table, row: int) -> Layout:
    names = table.names(row)
    if row and not table.headed and len(above := table.head[row - 1][1]) == len(names) and filled(above) > 2:
        names = [name or upper for name, upper in zip(names, above, strict=True)]  # a header of two rows
    return Layout(names, table.head[row][0] + 1, [cells for _, cells in table.head[row + 1 :]])


def _unheaded(table: Table) -> Layout:
    """The table below its first full row, or from that row if it holds data."""
    row = table.first_full_row()
    line, cells = table.head[row]
    headed, counted = _below(table, row), [cell for cell in cells if cell]
    is_data = sum(is_numeral(cell) for cell in cells) >= 2 and not any(
        is_words(cell) and headed.is_numeric(index) for index, cell in enumerate(cells[1:], 1)
    )
    counts = any(counted == [str(n + first) for n in range(len(counted))] for first in (0, 1))
    if table.headed or not is_data or (counts and len(counted) > 3):
        return headed
    sample = [cells for _, cells in table.head[row:]]
    return Layout([""] * usual(map(len, sample)), line, sample)


def _as_told(table: Table, origin: Origin) -> Layout:
    layout, chosen = _unheaded(table), list[int]()
    for wanted in origin.options.coordinate_columns:
        ends = [wanted] if wanted in layout.names else wanted.split(":", 1)
        first, last = (headings.column(layout.names, end.strip(), origin) for end in (ends[0], ends[-1]))
        chosen += range(first, last + 1)
    if len(chosen) < 2:
        raise origin.fault("`coordinate_columns` must name at least two columns")
    if len(chosen) <= 3:
        return replace(layout, coordinates=tuple(chosen), dim=len(chosen))
    kept = set(chosen)
    found = headings.landmark_columns(
        [name if i in kept else "" for i, name in enumerate(layout.names)], origin
    )
    if sum(map(len, found.values())) == len(chosen):
        return _wide(layout, found)
    return replace(layout, coordinates=tuple(chosen), dim=dimension(origin, len(chosen)))


def _wide(layout: Layout, landmarks: dict[str, list[int]]) -> Layout:
    columns = tuple(chain.from_iterable(landmarks.values()))
    return replace(layout, coordinates=columns, dim=len(columns) // len(landmarks), landmarks=list(landmarks))


def _by_headings(table: Table, origin: Origin) -> Layout | None:
    for row in range(1 if table.headed else len(table.head)):
        cells = table.head[row][1]
        if sum(map(is_numeral, cells)) > 0.75 * len(cells):  # the data have begun
            break
        layout = _below(table, row)
        if found := headings.landmark_columns(layout.names, origin):
            return _wide(layout, found)
        names = [plain(name) for name in layout.names]
        slicer = [1, 2, 3] if "".join(names[1:4]) in SLICER_AXES else []
        if axes := headings.axes(layout.names, origin) or slicer:
            return replace(layout, coordinates=tuple(axes), dim=len(axes))
        # Above a row of x and y, merged headings are only the first half of the header.
        if (
            layout.sample
            and filled(layout.sample[0]) > 2 * sum(map(is_words, layout.sample[0]))
            and (found := _merged(layout))
        ):
            return _wide(layout, found)
    return None


def _merged(layout: Layout) -> dict[str, list[int]]:
    """Landmarks whose one heading spans their two or three columns."""
    names = layout.names
    starts = [index for index, name in enumerate(names) if name]
    ends = [*starts[1:], max(index + 1 for row in layout.sample for index, cell in enumerate(row) if cell)]
    spans = [range(start, end) for start, end in zip(starts, ends, strict=True) if end - start > 1]
    regular = {len(span) for span in spans} in ({2}, {3}) and all(
        a.stop == b.start for a, b in pairwise(spans)
    )
    if len(spans) < 3 or not regular or not all(layout.is_numeric(index) for span in spans for index in span):
        return {}
    return dict(zip(distinct([names[span.start] for span in spans]), map(list, spans), strict=True))


def _bare(layout: Layout, origin: Origin) -> Layout:
    """Numbers without headings, or with headings that only count them."""
    columns = list(range(len(layout.names)))
    if any(layout.names):
        series: dict[str, dict[int, int]] = {prefix: {} for prefix in _COUNTING}
        for index, name in enumerate(layout.names):
            if (match := re.fullmatch(r"(\D*)(\d{1,9})", plain(name))) and match[1] in series:
                series[match[1]][int(match[2])] = index
        prefix = next((prefix for prefix, found in series.items() if len(found) > 1), None)
        if prefix is None:
            raise origin.foreign(
                f"no columns are headed as coordinates (it has: {headings.listed(layout.names)}); "
                f"if it holds coordinates, {ASK}"
            )
        columns = [index for _, index in sorted(series[prefix].items())]
        if "coord" in prefix:
            unused = tuple(i for name, found in series.items() if "coord" in name for i in found.values())
            return replace(
                layout, coordinates=tuple(columns), dim=dimension(origin, len(columns)), unused=unused
            )
    numeric = [place for place, index in enumerate(columns) if layout.is_numeric(index)]
    if len(numeric) < 2:
        raise origin.foreign("is not a landmark file of any known format, nor a table of coordinates")
    columns = columns[numeric[0] : numeric[-1] + 1]
    if origin.options.id_column or origin.options.landmark_column:
        told = (origin.options.id_column, origin.options.landmark_column)
        keys = [headings.column(layout.names, name, origin) for name in told if name]
        columns = [index for index in columns if index not in keys]
    elif len(columns) > 2 and _counts_up(layout.cells(columns[0])):
        columns = columns[1:]
    return _matrix(layout, columns, origin)


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and any(cells == [str(n + first) for n in range(len(cells))] for first in (0, 1))


def _matrix(layout: Layout, columns: list[int], origin: Origin) -> Layout:
    dim, count = origin.options.dim, len(columns)
    if count < 2 or count in (4, 5) or any(is_words(layout.cells(i)[0]) for i in columns if layout.cells(i)):
        raise origin.fault(f"it is not clear which columns are coordinates; {ASK}")

    def whole(index: int) -> bool:
        return all(cell.isdecimal() for cell in layout.cells(index))

    # Whole numbers that differ, before fractions, are more likely ids than the first x.
    numbered = whole(columns[0]) and len(set(layout.cells(columns[0]))) > 1
    if count <= 3:
        if count == 3 and numbered and dim != 3 and not whole(columns[1]):
            raise origin.fault(f"the first of three columns may be x or a number; set `dim` to 3, or {ASK}")
        return replace(layout, coordinates=tuple(columns), dim=count)
    if dim is None:
        raise origin.fault(f"rows of {count} numbers without headings may be 2-D or 3-D; set `dim` to 2 or 3")
    if count % dim == 1:
        if numbered and not all(map(whole, columns[1:-1])):
            columns = columns[1:]
        elif not numbered and not any(cell.startswith("-") for cell in layout.cells(columns[-1])):
            columns = columns[:-1]  # the centroid size, as the IMP programs write it
    if len(columns) % dim:
        raise origin.fault(f"rows of {count} numbers are not {dim}-D landmarks alone; {ASK}")
    return replace(layout, coordinates=tuple(columns), dim=dim)


def _with_keys(layout: Layout, origin: Origin) -> Layout:
    """The layout with its columns of specimen ids and of landmark names."""
    names, options, taken = layout.names, origin.options, layout.coordinates
    specimen, landmark = (
        headings.column(names, name, origin) if name else None
        for name in (options.id_column, options.landmark_column)
    )
    if layout.long and landmark is None:
        landmark = headings.find(names, headings.LANDMARK, (*taken, specimen))
    if specimen is not None:
        return replace(layout, specimen=specimen, landmark=landmark)
    specimen = headings.find(names, headings.SPECIMEN, (*taken, landmark))
    free = sorted(set(range(len(names))) - {*taken, *layout.unused, landmark})
    worded = [index for index in free if any(map(is_words, layout.cells(index)))]
    if not layout.long and specimen is None:
        unnamed = [index for index in free if index < min(taken) and not plain(names[index]).strip("xv01")]
        specimen = next(iter([index for index in worded if layout.is_distinct(index)] + unnamed), None)
    if layout.long and landmark is None:
        # In a file of one specimen, `name`, `label` or a bare column of words names the landmarks.
        first = specimen if specimen is not None else next(iter(worded), None)
        if first is not None and plain(names[first]) in ("", "id", "name", "label"):
            specimen, landmark = (None, first) if layout.is_distinct(first) else (first, None)
    return replace(layout, specimen=specimen, landmark=landmark)
