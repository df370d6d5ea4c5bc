"""A specimen from its points as written, for formats that hold one to a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from infoshape_dask.io.formats.base import Specimens
from infoshape_dask.io.inputs import Origin
from infoshape_dask.io.numerals import numbers

UNPLACED = ("", "", "")
# Slicer makes these from the name of the list, so they differ from file to file and mean nothing.
_MADE_UP = re.compile(r"(.+)[-_]\d+")


@dataclass(frozen=True)
class Point:
    """A landmark as written."""

    cells: Sequence[str]
    label: str = ""
    line: int | None = None


def specimen(origin: Origin, fixed: Sequence[Point], curves: Sequence[Sequence[Point]] = ()) -> Specimens:
    """The specimen, with its curves if they are asked for or there is nothing else."""
    appended = [curve for curve in curves if curve] if origin.options.curve_points or not fixed else []
    points = [*fixed, *(point for curve in appended for point in curve)]
    if not points:
        return Specimens(np.empty((1, 0, 0)))
    dim = len(points[0].cells)
    for number, point in enumerate(points, 1):
        if len(point.cells) != dim or dim not in (2, 3):
            wanted = dim if number > 1 else "2 or 3"
            raise origin.fault(
                f"landmark {number} has {len(point.cells)} coordinates, not {wanted}", point.line
            )
    values = numbers(
        [cell for point in points for cell in point.cells], origin, lambda at: points[at // dim].line
    )
    return Specimens(
        values.reshape(1, -1, dim),
        landmarks=_names([point.label.strip() for point in points]),
        curves=[len(curve) for curve in appended],
        ignored_curve_points=0 if appended else sum(map(len, curves)),
    )


def _names(labels: list[str]) -> list[str] | None:
    made_up = all(map(_MADE_UP.fullmatch, labels))
    return labels if all(labels) and len(set(labels)) == len(labels) and not made_up else None
