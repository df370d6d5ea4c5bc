"""3D Slicer's fiducial lists: comment lines that name the frame and the columns, then CSV."""

import re
from dataclasses import replace

from infoshape_dask.io.delimited import split_rows
from infoshape_dask.io.formats.base import Format, Specimens, begins
from infoshape_dask.io.formats.single import UNPLACED, Point, specimen
from infoshape_dask.io.inputs import InputFile

_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FRAMES = {"0": "RAS", "ras": "RAS", "1": "LPS", "lps": "LPS"}
# Slicer 5 adds a cell that its header does not name: 0 is undefined, 1 a preview, 2 placed and 3 skipped.
_STATUS, _NOT_PLACED = 14, ("0", "1", "3")


def read(file: InputFile) -> Specimens:
    """One specimen."""
    # A carriage return that strayed into a row's last text would start a row of the cells after it.
    text = re.sub(r"\n(,\d,\d)$", r"\1\n", file.text(), flags=re.MULTILINE)
    header = {key.lower(): value for key, value in re.findall(r'(?m)^"?#\s*(\w+)\s*=[ \t]*(.*)', text)}
    columns = header.get("columns", _COLUMNS).lower()
    delimiter = max(",;\t", key=columns.count)
    names = [name.strip(' "') for name in columns.split(delimiter)]
    if not {"x", "y", "z"} <= set(names):
        raise file.fault("its `# columns` line does not name x, y and z")
    points = []
    for line, cells in split_rows(re.sub(r'(?m)^"?#.*', "", text), 1, delimiter, file.origin):
        if any(cell.strip() for cell in cells):
            row = dict(zip(names, cells, strict=False))
            placed = len(cells) != _STATUS + 2 or cells[_STATUS].strip() not in _NOT_PLACED
            position = [row[axis] for axis in "xyz" if axis in row] if placed else UNPLACED
            if len(position) < 3:
                raise file.fault("the row ends before x, y and z", line)
            points.append(Point(position, row.get("label", ""), line))
    frame = _FRAMES.get(header.get("coordinatesystem", "ras").strip(' ",;\t').lower())
    return replace(specimen(file.origin, points), frame=frame)


FORMAT = Format((".fcsv",), begins(r'"?#\s*(Markups fiducial file|Fiducial List file|columns\s*=)'), read)
