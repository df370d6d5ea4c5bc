"""Outlines in GeoJSON (RFC 7946), as QuPath writes it."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from infoshape_dask.io.formats import ragged
from infoshape_dask.io.formats.base import Format, Specimens
from infoshape_dask.io.formats.markup import json_root
from infoshape_dask.io.inputs import InputFile

_FEATURE = re.compile(rb'"type"\s*:\s*"Feature(Collection)?"')
_DETECTED = ("detection", "cell")


def read(file: InputFile) -> Specimens:
    """One specimen for each polygon or line. Annotations beside detections only mark where those were sought."""
    document = json_root(file)
    lines, rows, kinds, tallies = [], [], set(), Counter[str]()
    try:
        features = document if isinstance(document, list) else document.get("features", [document])
        described = [_columns(feature) for feature in features]
        detected = any(row.get("objectType") in _DETECTED for row in described)
        for number, (feature, row) in enumerate(zip(features, described, strict=True), 1):
            kind, pieces = _pieces(feature["geometry"] or {})
            if not pieces:
                tallies["features left out, as they are neither polygons nor lines"] += 1
            elif detected and row.get("objectType") not in _DETECTED:
                tallies["annotations left out, as there are detections"] += 1
            else:
                tallies[ragged.IN_PIECES] += len(pieces) > 1
                lines.append(ragged.largest([[point[:2] for point in piece] for piece in pieces]))
                rows.append(
                    row | {"id": str(feature.get("id", f"{file.location.name.split('.')[0]}_{number}"))}
                )
                kinds.add(kind)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise file.fault(f"does not follow GeoJSON's rules for features ({error!r})") from None
    if len(kinds) > 1 and file.options.closed is None:
        raise file.fault("holds both polygons and lines; to read them all alike, set `closed`")
    ids = [row.pop("id") for row in rows]
    found = ragged.polygons(file.origin, lines, lambda at: f"feature {ids[at]}", kinds == {"Polygon"} or None)
    names = dict.fromkeys(name for row in rows for name in row)
    return replace(
        found, ids=ids, columns={name: [row.get(name) for row in rows] for name in names}, tallies=tallies
    )


def _pieces(geometry: dict[str, Any]) -> tuple[str, list[Any]]:
    """The kind of a geometry, and its lines or outer rings."""
    kind = geometry.get("type", "")
    if (single := kind.removeprefix("Multi")) not in ("Polygon", "LineString"):
        return single, []
    parts = geometry["coordinates"] if kind != single else [geometry["coordinates"]]
    return single, [part[0] if single == "Polygon" else part for part in parts if part]


def _columns(feature: dict[str, Any]) -> dict[str, str]:
    properties = dict(feature.get("properties") or {})
    if isinstance(named := properties.get("classification"), dict):
        properties["classification"] = named.get("name") or ": ".join(named.get("names", ()))
    if isinstance(measured := properties.get("measurements"), dict):
        properties |= measured
    return {name: str(value) for name, value in properties.items() if isinstance(value, str | int | float)}


FORMAT = Format((".geojson",), lambda file: bool(_FEATURE.search(file.head[: 1 << 13])), read)
