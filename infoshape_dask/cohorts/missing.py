"""Which landmarks are missing, and which of them cost the most specimens."""

from collections import Counter
from collections.abc import Iterator
from operator import add

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns, summaries, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array

Flags = NDArray[np.bool_]

_MOST_NAMED = 20


def gap_patterns(coordinates: Array) -> tuple[Flags, list[NDArray[np.intp]]]:
    """The distinct sets (m, K) of landmarks that specimens lack, and the rows that lack each."""
    missing = np.asarray(np.isnan(coordinates).any(axis=2))
    rows = np.flatnonzero(missing.any(axis=1))
    packed = np.ascontiguousarray(np.packbits(missing[rows], axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    order = np.argsort(keys, kind="stable")
    starts = np.unique(keys[order], return_index=True)[1]
    return missing[rows[order[starts]]], np.split(rows[order], starts)[1:]


def require_complete(cohort: xr.Dataset, incomplete: columns.Column) -> None:
    if summaries.count(incomplete) == len(incomplete):
        raise InfoshapeError(
            " ".join(
                [
                    "every specimen has missing landmarks: drop some, or set `missing` to estimate.",
                    *what_to_drop(cohort, incomplete),
                ]
            )
        )


def what_to_drop(cohort: xr.Dataset, incomplete: columns.Column) -> list[str]:
    """Sentences on the landmarks whose removal would keep `incomplete` specimens: the best few, and the most."""
    found = taking.marked(incomplete)[0]
    if not len(found):
        return []
    rows, landmarks = rows_of(cohort), cohort.sizes["landmark"]
    blocks = Blocks.of(cohort[schema.COORDINATES.name].data, rows)
    totals = blocks.select(np.unique(found // rows)).map(_counted).fold(add)
    patterns = np.array([np.frombuffer(pattern, bool) for pattern in totals])
    most = min(landmarks // 2, landmarks - 3, _MOST_NAMED)
    steps = list(_greedy_drops(patterns, np.array(list(totals.values())), most))
    left_out = schema.counted(len(found), "specimen")
    return [
        f"Dropping landmark{'s' * (len(dropped) > 1)} {', '.join(map(str, cohort['landmark'].values[dropped]))} "
        f"(`drop_landmarks`) would keep {kept:,} of the {left_out} left out."
        for dropped, kept in steps[:1] + steps[1:][-1:]
    ]


def _greedy_drops(
    patterns: Flags, counts: NDArray[np.intp], most: int
) -> Iterator[tuple[NDArray[np.intp], int]]:
    """Growing sets of at most `most` landmarks, and how many specimens each keeps."""
    dropped = np.zeros(patterns.shape[1], bool)
    further = patterns.sum(axis=1)
    while (possible := (further > 0) & (further <= most - dropped.sum())).any():
        dropped |= patterns[possible][(counts[possible] / further[possible]).argmax()]
        further = (patterns & ~dropped).sum(axis=1)
        yield np.flatnonzero(dropped), int(counts[further == 0].sum())


def _counted(coordinates: Array) -> Counter[bytes]:
    return Counter(
        {pattern.tobytes(): len(rows) for pattern, rows in zip(*gap_patterns(coordinates), strict=True)}
    )
