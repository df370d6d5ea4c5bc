"""The XML of dlib's imglab: images, which hold boxes, which hold named parts."""

import numpy as np

from infoshape_dask.io.formats.base import Format, Specimens, has, require_dense
from infoshape_dask.io.formats.markup import xml_root
from infoshape_dask.io.formats.table.headings import in_order
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.numerals import numbers


def read(file: InputFile) -> Specimens:
    """A specimen for each box that has parts. A part that a box lacks is missing."""
    images: list[str | None] = []
    names: list[str] = []
    labels, rows, cells = [], [], []
    for image in xml_root(file).iter("image"):
        for box in image.findall("box"):
            parts = {part.get("name", ""): part for part in box.findall("part")}
            if len(parts) < len(box.findall("part")):
                raise file.fault(f"a box of {image.get('file')} has two parts of one name")
            if parts:
                rows += [len(images)] * len(parts)
                names += parts
                cells += [part.get(axis, "") for part in parts.values() for axis in "xy"]
                images.append(image.get("file") or None)
                labels.append(box.findtext("label"))
    found = list(dict.fromkeys(names))
    places = {found[index]: place for place, index in enumerate(in_order(found))}
    require_dense(file.origin, len(images) * len(places), len(names))
    coordinates = np.full((len(images), len(places), 2), np.nan)
    points = numbers(cells, file.origin, lambda _: None).reshape(-1, 2)
    coordinates[rows, [places[name] for name in names]] = points
    return Specimens(
        coordinates, images=images, columns={"label": labels}, landmarks=list(places), omits_missing=True
    )


FORMAT = Format((".xml",), has(r"<(!DOCTYPE\s+)?dataset\b"), read)
