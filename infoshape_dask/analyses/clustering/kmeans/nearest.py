"""Finding each shape's nearest centre, and skipping the shapes for which it cannot have changed."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine.tiles import tiles_along
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.schema import LEFT_OUT

_ROUNDING = np.float32(1e-4)  # of a distance, with room to spare, so that skipping never changes a label
GATHERING = 12  # picking out one shape costs about as much as this many distances
_CENTRES_AT_ONCE = 256


class Assignment(NamedTuple):
    """A block's state, which stays with it."""

    labels: Labels
    distances: NDArray[np.float32]  # to the specimen's centre, when it was last measured
    leads: NDArray[np.float32] | None = None  # every other centre is at least this much farther

    def bare(self) -> "Assignment":
        return Assignment(self.labels, self.distances)


def unmeasured(labels: NDArray[Any]) -> Assignment:
    """Labels that did not come from distances."""
    return Assignment(np.ascontiguousarray(labels, np.int32), np.zeros(len(labels), np.float32))


def joined(parts: Iterable[Assignment]) -> Assignment:
    labels, distances, _ = zip(*parts, strict=True)
    return Assignment(np.concatenate(labels), np.concatenate(distances))


def nearest(metric: Metric[Any], centres: Any, features: Any) -> Assignment:
    labels, (distances, leads) = np.empty(len(features), np.int32), np.empty((2, len(features)), np.float32)
    for tile in tiles_along(metric, centres, features):
        part = tile.columns.specimens
        _least(tile.distances, labels[part], distances[part], leads[part])
    return Assignment(labels, distances, leads)


def lost_leads(metric: Metric[Any], centres: Any, earlier: Any) -> NDArray[np.float32]:
    """By the triangle inequality, the most of its lead that each centre can have lost since the `earlier` ones."""
    parts = (slice(start, start + _CENTRES_AT_ONCE) for start in range(0, len(centres), _CENTRES_AT_ONCE))
    moves = np.concatenate(
        [metric.tile(centres.take(part), earlier.take(part))[0].diagonal() for part in parts]
    )
    second, first = np.sort(np.append(moves, 0))[-2:]
    return np.asarray((moves + np.where(moves == first, second, first)) * (1 + _ROUNDING), np.float32)


def nearest_again(
    metric: Metric[Any],
    centres: Any,
    losses: NDArray[np.float32],
    features: Any,
    before: Assignment,
) -> Assignment:
    """The same labels as `nearest`, measuring only the shapes whose lead is used up (Hamerly 2010)."""
    if before.leads is None:
        return nearest(metric, centres, features)
    leads = before.leads - losses.take(before.labels)
    doubtful = np.flatnonzero(leads <= 0)
    if len(doubtful) * (len(centres) + GATHERING) > len(leads) * len(centres):
        return nearest(metric, centres, features)
    labels, distances = before.labels.copy(), before.distances.copy()
    labels[doubtful], distances[doubtful], leads[doubtful] = nearest(metric, centres, features.take(doubtful))
    return Assignment(labels, distances, leads)


@kernel
def _least(distances: Array, labels: Labels, least: Array, leads: Array) -> None:
    """The least of each column, its row, and its lead over the next. An incomplete specimen's NaN leaves it out."""
    for column in range(len(least)):
        least[column], leads[column], labels[column] = np.inf, np.inf, LEFT_OUT
    for row in range(len(distances)):
        for column in range(len(least)):
            distance, best, second = distances[row, column], least[column], leads[column]
            # Arithmetic, not a branch: the outcome is unpredictable, and this form vectorises.
            labels[column] += np.int32(distance < best) * np.int32(row - labels[column])
            least[column] = best if distance > best else distance
            loser = distance if distance > best else best
            leads[column] = loser if loser < second else second
    for column in range(len(least)):
        leads[column] = leads[column] * (np.float32(1) - _ROUNDING) - least[column]
