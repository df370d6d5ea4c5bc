"""The polygons of a COCO annotation file, as outlines."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from infoshape_dask.io.formats import ragged
from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import InputFile


def read_polygons(file: InputFile, document: dict[str, Any]) -> Specimens:
    """One specimen for each annotation that has a polygon."""
    lines, ids, tallies = [], [], Counter[str]()
    columns: dict[str, list[str | None]] = {"image": [], "category": []}
    try:
        images = {image["id"]: image.get("file_name") for image in document.get("images", ())}
        categories = {category["id"]: category.get("name") for category in document.get("categories", ())}
        for number, annotation in enumerate(document["annotations"], 1):
            pieces = annotation.get("segmentation")
            if not pieces or not isinstance(pieces, list):
                tallies["annotations left out, as they have a box or run lengths but no polygon"] += 1
                continue
            tallies[ragged.IN_PIECES] += len(pieces) > 1
            lines.append(ragged.largest([np.reshape(piece, (-1, 2)) for piece in pieces]))
            ids.append(str(annotation.get("id", number)))
            columns["image"].append(images.get(annotation.get("image_id")))
            columns["category"].append(categories.get(annotation.get("category_id")))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise file.fault(f"does not follow COCO's rules for polygons ({error!r})") from None
    found = ragged.polygons(file.origin, lines, lambda at: f"annotation {ids[at]}", closed=True)
    return replace(found, ids=ids, columns=columns, tallies=tallies)
