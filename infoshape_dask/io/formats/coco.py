"""COCO's JSON: annotations with an x, a y and a visibility for each keypoint, or a detector's list of results."""

import re
from collections import Counter
from typing import Any

import numpy as np

from infoshape_dask.io.formats.base import Format, Specimens
from infoshape_dask.io.formats.coco_polygons import read_polygons
from infoshape_dask.io.formats.markup import json_root
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.tables import distinct


def recognises(file: InputFile) -> bool:
    """Whether this is JSON with a key of COCO's. In a large file, the images can fill all that has been read."""
    is_json = file.head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"["))
    keys = rb'"(image_id|file_name)"\s*:'
    return is_json and bool(re.search(keys, file.head.replace(b"\0", b"")))


def read(file: InputFile) -> Specimens:
    """A specimen for each annotation that has keypoints, or else a polygon."""
    document = json_root(file)
    if isinstance(document, list):
        document = {"annotations": document}
    if "annotations" not in document:
        raise file.origin.foreign("is JSON, but not of a landmark format that can be read")
    try:
        if file.options.outlines or not any(item.get("keypoints") for item in document["annotations"]):
            return read_polygons(file, document)
        return _keypoints(file, document)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise file.fault(f"does not follow COCO's format ({error!r:.120})") from None


def _keypoints(file: InputFile, document: dict[str, Any]) -> Specimens:
    found = [item for item in document["annotations"] if item.get("keypoints") and not item.get("iscrowd")]
    if not found:
        raise file.origin.foreign("has keypoints only for crowds")
    listed = {item["id"]: item for item in document.get("categories", ())}
    kinds = {key: listed.get(key, {}) for key in dict.fromkeys(item.get("category_id") for item in found)}
    names = {key: str(kind.get("name", key)) for key, kind in kinds.items()}
    if file.options.array or len({tuple(kind.get("keypoints", ())) for kind in kinds.values()}) > 1:
        chosen = file.origin.chosen_array(list(names.values()))
        found = [item for item in found if names[item.get("category_id")] == chosen]
    kind = kinds[found[0].get("category_id")]
    landmarks = distinct([str(name) for name in kind.get("keypoints", ())])
    count = len(landmarks) or len(found[0]["keypoints"]) // 3
    if odd := next((item for item in found if len(item["keypoints"]) != 3 * count), None):
        raise file.fault(
            f"annotation {odd.get('id')} has {len(odd['keypoints'])} numbers for {count} keypoints"
        )

    values = np.array([item["keypoints"] for item in found], float).reshape(len(found), count, 3)
    # 0 is unlabelled, 1 hidden and 2 visible; detectors put their score there.
    values[(values[..., 2] <= 0) | (values[..., 2] < (file.options.min_likelihood or 0))] = np.nan
    files = {item["id"]: str(item["file_name"]) for item in document.get("images", ())}
    images = [files.get(item["image_id"], str(item["image_id"])) for item in found]
    pairs = [[int(end) for end in pair] for pair in kind.get("skeleton") or ()]
    # The format counts from 1, but not all its writers do.
    first = 0 if any(0 in pair for pair in pairs) else 1
    links = [[end - first for end in pair] for pair in pairs if len(pair) == 2]
    return Specimens(
        np.ascontiguousarray(values[..., :2]),
        ids=_numbered(images),
        images=images,
        columns={"category": [names[item.get("category_id")] for item in found]} if len(kinds) > 1 else {},
        landmarks=landmarks or None,
        links=[pair for pair in links if min(pair) >= 0 and max(pair) < count],
        detected=True,
    )


def _numbered(images: list[str]) -> list[str]:
    """The image's name, and a number where it shows several animals."""
    totals, seen, ids = Counter(images), Counter[str](), []
    for image in images:
        seen[image] += 1
        ids.append(f"{image}:{seen[image]}" if totals[image] > 1 else image)
    return ids


FORMAT = Format((".json",), recognises, read)
