"""Finding a table's layout from its first rows."""

from dataclasses import replace
from itertools import chain, pairwise

from infoshape_dask.io.formats.base import dimension, require_extent
from infoshape_dask.io.formats.table import headings
from infoshape_dask.io.formats.table.bare import bare_layout, counts_up
from infoshape_dask.io.formats.table.headings import SLICER_AXES, plain
from infoshape_dask.io.formats.table.layout import Layout
from infoshape_dask.io.inputs import Origin
from infoshape_dask.io.numerals import is_numeral, is_words
from infoshape_dask.io.rows import Table, filled, usual
from infoshape_dask.io.tables import distinct


def find_layout(table: Table, origin: Origin) -> Layout:
    """The layout that the options, the headings or else the cells establish."""
    layout = _as_told(table, origin) if origin.options.coordinate_columns else _by_headings(table, origin)
    layout = _with_keys(layout or bare_layout(_unheaded(table), origin), origin)
    require_extent(origin, 1, len(layout.coordinates) // layout.dim)
    return layout


def is_headed(table: Table, origin: Origin) -> bool:
    """Whether the headings alone say which columns are coordinates."""
    return _by_headings(table, origin) is not None


def _below(table: Table, row: int) -> Layout:
    names = table.names(row)
    if row and not table.headed and len(above := table.head[row - 1][1]) == len(names) and filled(above) > 2:
        names = [name or upper for name, upper in zip(names, above, strict=True)]  # a header of two rows
    if row + 1 < len(table.head) and headings.are_units(table.head[row + 1][1]):
        row += 1
    return Layout(names, table.line_after(row), [cells for _, cells in table.head[row + 1 :]])


def _unheaded(table: Table) -> Layout:
    """The table below its first full row, or from that row if it holds data."""
    row = table.first_full_row()
    line, cells = table.head[row]
    headed, counted = _below(table, row), [cell for cell in cells if cell]
    is_data = sum(is_numeral(cell) for cell in cells) >= 2 and not any(
        is_words(cell) and headed.is_numeric(index) for index, cell in enumerate(cells[1:], 1)
    )
    if table.headed or not is_data or (counts_up(counted) and len(counted) > 3):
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
    last = max(
        (index for row in layout.sample for index, cell in enumerate(row[: len(names)]) if cell), default=0
    )
    ends = [*starts[1:], last + 1]
    spans = [range(start, end) for start, end in zip(starts, ends, strict=True) if end - start > 1]
    adjacent = all(a.stop == b.start for a, b in pairwise(spans))
    regular = adjacent and {len(span) for span in spans} in ({2}, {3})
    if len(spans) < 3 or not regular or not all(layout.is_numeric(index) for span in spans for index in span):
        return {}
    return dict(zip(distinct([names[span.start] for span in spans]), map(list, spans), strict=True))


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
