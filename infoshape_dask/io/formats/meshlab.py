"""MeshLab's picked points."""

from infoshape_dask.io.formats.base import Format, Specimens, has
from infoshape_dask.io.formats.markup import xml_root
from infoshape_dask.io.formats.single import UNPLACED, Point, specimen
from infoshape_dask.io.inputs import InputFile


def read(file: InputFile) -> Specimens:
    """One specimen. A point that was skipped is stored at the origin, and is not active."""
    points = []
    for point in xml_root(file).iter("point"):
        cells = [point.attrib[axis] for axis in "xyz" if axis in point.attrib]
        points.append(Point(UNPLACED if point.get("active") == "0" else cells, point.get("name", "")))
    return specimen(file.origin, points)


FORMAT = Format((".pp",), has(r"<(!DOCTYPE\s+)?PickedPoints\b"), read)
