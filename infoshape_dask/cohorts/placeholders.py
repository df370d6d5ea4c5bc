"""Numbers that people and programs write where a landmark is missing, such as -1 -1 or 0 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.naming import few
from infoshape_dask.io.formats.base import MISSING_CODES, missing_codes
from infoshape_dask.io.scratch import Array, slabs

# These can be real positions, so the cohort's other specimens decide.
_DOUBTFUL = (-1, 0, -9, -99, 99, 999, 99999, -99999)
_FEWEST_TO_JUDGE_BY, _SAMPLE, _MOST_LANDMARKS = 5, 40, 200

Rows = NDArray[np.intp]


class Placeholders:
    """Blanks the certain ones block by block, and keeps the places of the doubtful ones until all are seen."""

    def __init__(self, told: float | None) -> None:
        self._certain = missing_codes(told)
        self._doubtful = _DOUBTFUL if told is None else (-1,)
        self._found: dict[int, list[NDArray[np.intp]]] = {}  # for each code, arrays of rows and landmarks

    def blank(self, block: NDArray[Any], start: int, landmarks: Rows, positive: Callable[[], bool]) -> None:
        """Change `block`, which holds these `landmarks` from the row `start`. `positive` is asked of its file."""
        rows, points = np.nonzero(block[..., 0] == block[..., 1])
        if not len(rows):
            return
        values = block[rows, points, -1]
        values[values != block[rows, points, 0]] = np.nan
        certain = np.isin(values, self._certain)
        if (values == -1).any() and positive():  # as tpsDig writes them
            certain |= values == -1
        block[rows[certain], points[certain]] = values[certain] = np.nan
        suspects = np.unique(rows[(values == 0) | (values == -1)])
        unplaced = suspects[is_blank(block[suspects], None)]
        block[unplaced] = values[np.isin(rows, unplaced)] = np.nan
        for code in self._doubtful:
            if (marked := values == code).any():
                self._found.setdefault(code, []).append(
                    np.stack([rows[marked] + start, landmarks[points[marked]]])
                )

    def settle(self, coordinates: Array, located: Callable[[int], str], landmarks: list[str]) -> list[str]:
        """Blank the doubtful ones that lie where their landmarks cannot, and say what was done."""
        notes = []
        for code, pieces in self._found.items():
            rows, points = np.concatenate(pieces, axis=1)
            real = np.bincount(points)[points] == len(coordinates)  # such as the origin of a registration
            if not len(rows := rows[~real]):
                continue
            points, place = points[~real], " ".join([str(code)] * coordinates.shape[2])
            own = [landmarks[point] for point in points[rows == rows[0]]]
            example = f"{located(int(rows[0]))} has landmark{'s' * (len(own) > 1)} {few(own)} there"
            count = schema.counted(len(rows), "point")
            # One point alone shows no habit of writing gaps so. If it is astray, its specimen is an outlier.
            if (astray := _out_of_place(coordinates, rows, points)) and len(rows) > 1:
                for part in slabs((len(rows), *coordinates.shape[1:])):
                    coordinates[rows[part], points[part]] = np.nan
                notes.append(f"{count} at {place} are taken as missing ({example}); see `missing_code`")
            elif astray or code == -1 or (code == 0 and (np.diff(rows) == 0).any()):
                notes.append(
                    f"points at {code} are kept, as they may be real ({count}; {example}); see `missing_code`"
                )
        return notes


def is_blank(shapes: NDArray[Any], told: float | None) -> NDArray[np.bool_]:
    """Which specimens are not digitised yet: those with nothing but zeros, -1 or missing landmarks."""
    codes = np.isin(shapes, missing_codes(told)) | np.isnan(shapes)
    return np.asarray((codes | (shapes == 0)).all(axis=(1, 2)) | (codes | (shapes == -1)).all(axis=(1, 2)))


def is_positive(coordinates: Array) -> bool:
    """Whether nothing is below zero but placeholders."""
    for rows in slabs(coordinates.shape):
        block = coordinates[rows]
        negative = block[(block < 0).any(axis=2)]
        if not ((negative == negative[:, :1]) & np.isin(negative, [-1, *MISSING_CODES])).all():
            return False
    return True


def _out_of_place(coordinates: Array, rows: Rows, points: Rows) -> bool:
    """Whether most of these points stand to their specimens' others as they do in no unmarked specimen."""
    marked = np.unique(rows)
    others = np.setdiff1d(np.arange(len(coordinates)), marked, assume_unique=True)
    clean, verdicts = coordinates[_spread(others, 5 * _SAMPLE)].astype(float), []
    for at in _spread(np.arange(len(rows)), _SAMPLE):
        shape = coordinates[int(rows[at])].astype(float)
        usable = np.flatnonzero(~np.isnan(shape).any(axis=1) & (shape != shape[points[at]]).any(axis=1))
        if len(usable := _spread(usable, _MOST_LANDMARKS)) < 2:
            continue
        with np.errstate(all="ignore"):
            own, usual = (_reach(shapes, points[at], usable) for shapes in (shape[None], clean))
        if len(usual := usual[np.isfinite(usual).all(axis=1)]) >= _FEWEST_TO_JUDGE_BY:
            misfit = np.linalg.norm(np.concatenate([own, usual]) - np.median(usual, axis=0), axis=1)
            verdicts.append(misfit[0] > 3 * np.quantile(misfit[1:], 0.9))
    return 2 * sum(verdicts) > len(verdicts)


def _reach(shapes: NDArray[Any], point: int, others: Rows) -> NDArray[Any]:
    """The distances from one landmark to some others, in units of those others' size."""
    rest = shapes[:, others]
    size = np.linalg.norm(rest - rest.mean(axis=1, keepdims=True), axis=(1, 2))
    return np.asarray(np.linalg.norm(rest - shapes[:, point, None], axis=2) / size[:, None])


def _spread(values: Rows, most: int) -> Rows:
    return values[:: max(-(-len(values) // most), 1)]
