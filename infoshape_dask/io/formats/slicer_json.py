"""3D Slicer's markups in JSON: point lists and curves."""

from dataclasses import replace
from typing import Any

from infoshape_dask.io.formats.base import Format, Specimens, has
from infoshape_dask.io.formats.markup import json_root
from infoshape_dask.io.formats.single import UNPLACED, Point, specimen
from infoshape_dask.io.inputs import InputFile

_CURVES = ("Curve", "ClosedCurve")
_NOT_PLACED = ("undefined", "preview", "missing")


def read(file: InputFile) -> Specimens:
    """One specimen, from all the file's point lists. Lines, angles, planes and regions are not landmarks."""
    document = json_root(file)
    try:
        markups = [
            item for item in document["markups"] if item.get("type", "Fiducial") in ("Fiducial", *_CURVES)
        ]
        frames = {item.get("coordinateSystem", "LPS").upper() for item in markups}
        units = [_unit(item["coordinateUnits"]) for item in markups if item.get("coordinateUnits")]
        fixed = [point for item in markups if item.get("type") not in _CURVES for point in _points(item)]
        curves = [_points(item) for item in markups if item.get("type") in _CURVES]
    except (AttributeError, KeyError, TypeError) as error:
        raise file.fault(f"does not follow Slicer's schema for markups ({error!r})") from None
    if not markups:
        raise file.fault("holds no point lists or curves")
    found = specimen(file.origin, fixed, curves)
    if frames not in ({"LPS"}, {"RAS"}) or found.coordinates.shape[2] == 2:
        raise file.fault("its markups must be 3-D, and all in LPS or all in RAS")
    return replace(found, frame=frames.pop(), unit=next(iter(units), None))


def _unit(stated: Any) -> str:
    """A unit is its code, alone or with its scheme and meaning."""
    return str(stated[0] if isinstance(stated, list) else stated)


def _points(markup: dict[str, Any]) -> list[Point]:
    points = []
    for point in markup.get("controlPoints", ()):
        placed = point.get("position") and str(point.get("positionStatus")).lower() not in _NOT_PLACED
        cells = list(map(str, point["position"])) if placed else UNPLACED
        points.append(Point(cells, str(point.get("label", ""))))
    return points


FORMAT = Format((".json",), has(r'"markups"\s*:|"@schema"[^,]*markups-schema'), read)
