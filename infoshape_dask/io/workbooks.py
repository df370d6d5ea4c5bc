"""The rows of a workbook's sheet of data, from .xlsx, .xls or .ods."""

import os
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.archives import zipped
from infoshape_dask.io.inputs import XLS, InputFile
from infoshape_dask.io.rows import Row, filled

_EXCEL_ROWS = 1 << 20

Sheet = tuple[str, bool, Iterable[Iterable[Any]]]  # its name, whether it is visible, and its cells


def sheet_rows(file: InputFile) -> list[Row]:
    """The sheet asked for, or else the one that is visible and holds more than a column of notes."""
    wanted, names, sheets = file.options.sheet, [], dict[str, list[Row]]()
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            for name, visible, cells in _xls(file) if file.head.startswith(XLS) else _zipped(file):
                names.append(name)
                if name == wanted or (visible and not wanted):
                    rows = list(_rows(cells, file))
                    sheets |= {name: rows} if any(filled(cells) > 1 for _, cells in rows) else {}
    except InfoshapeError:
        raise
    except Exception as error:  # damage surfaces as any error of zlib, XML or the library
        raise file.fault(
            f"is not a readable workbook ({error}); if it opens, save it as .xlsx or CSV"
        ) from None
    if wanted and wanted not in names:
        raise file.fault(f"has no sheet {wanted!r}; it has: {', '.join(names)}")
    if len(sheets) > 1:
        raise file.fault(f"has several sheets of data; set `sheet` to one of: {', '.join(sheets)}")
    return next(iter(sheets.values()), [])


def _zipped(file: InputFile) -> Iterator[Sheet]:
    with zipped(file) as archive:
        file.require_room(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
    if "word/document.xml" in names:
        raise file.fault("is a Word document; save its table as CSV")
    return _ods(file) if "content.xml" in names else _xlsx(file)


def _xlsx(file: InputFile) -> Iterator[Sheet]:
    from openpyxl import load_workbook

    workbook: Any = load_workbook(BytesIO(file.content()), read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some writers state them wrongly
        yield sheet.title, sheet.sheet_state == "visible", sheet.iter_rows(values_only=True)


def _xls(file: InputFile) -> Iterator[Sheet]:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, workbook.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    with Path(os.devnull).open("w") as log:
        workbook = xlrd.open_workbook(file_contents=file.content(), logfile=log, ragged_rows=True)
    for sheet in workbook.sheets():
        yield sheet.name, not sheet.visibility, (map(value, row) for row in sheet.get_rows())


def _ods(file: InputFile) -> Iterator[Sheet]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(BytesIO(file.content()))
    for item in workbook.sheets_metadata:
        sheet = workbook.get_sheet_by_name(item.name)
        file.require_room(8 * (sheet.total_height + 1) * (sheet.total_width + 1))
        yield item.name, item.visible == SheetVisibleEnum.Visible, sheet.to_python(skip_empty_area=False)


def _rows(sheet: Iterable[Iterable[Any]], file: InputFile) -> Iterator[Row]:
    widest = count = 0
    for line, row in enumerate(islice(sheet, _EXCEL_ROWS), 1):
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            widest, count = max(widest, len(cells)), count + 1
            file.require_room(8 * widest * count)  # empty cells take no room in the file, but do here
            yield line, cells


def _text(cell: Any) -> str:
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    if isinstance(cell, float):  # the older formats have no whole numbers, and an id of 7 is not 7.0
        return str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
