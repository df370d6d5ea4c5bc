"""Finding each shape's nearest centre, and skipping the shapes for which it cannot have changed."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine.tiles import tiles_along
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel
from infoshape_dask.geometry.metrics.base import Metric
from infoshape_dask.geometry.metrics.contest import ROUNDING
from infoshape_dask.geometry.metrics.panels import PanelMetric, Panels
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.schema import DISTANCE, LABEL, LEFT_OUT

_CENTRES_AT_ONCE = 256


class Assignment(NamedTuple):
    """A block's state, which stays with it."""

    labels: Labels
    distances: NDArray[np.float32]  # to the specimen's centre, when it was last measured
    leads: NDArray[np.float32] | None = None  # every other centre is at least this much farther

    def columns(self) -> dict[str, NDArray[Any]]:
        return {LABEL.name: self.labels, DISTANCE.name: self.distances}


def unmeasured(labels: NDArray[Any]) -> Assignment:
    """Labels that did not come from distances."""
    return Assignment(np.ascontiguousarray(labels, np.int32), np.zeros(len(labels), np.float32))


def joined(parts: Iterable[Assignment]) -> Assignment:
    labels, distances, _ = zip(*parts, strict=True)
    return Assignment(np.concatenate(labels), np.concatenate(distances))


def nearest(metric: PanelMetric, centres: Panels, features: Panels) -> Assignment:
    """Under a metric that cannot skip any shape."""
    labels, distances = np.empty(len(features), np.int32), np.empty(len(features), np.float32)
    for tile in tiles_along(metric, centres, features):
        part = tile.columns.specimens
        _least(tile.distances, labels[part], distances[part])
    return Assignment(labels, distances)


def lost_leads(metric: Metric[Any], centres: Any, earlier: Any) -> NDArray[np.float32]:
    """By the triangle inequality, the most of its lead that each centre can have lost since the `earlier` ones."""
    parts = (slice(start, start + _CENTRES_AT_ONCE) for start in range(0, len(centres), _CENTRES_AT_ONCE))
    moves = np.concatenate(
        [metric.tile(centres.take(part), earlier.take(part))[0].diagonal() for part in parts]
    )
    second, first = np.sort(np.append(moves, 0))[-2:]
    return np.asarray((moves + np.where(moves == first, second, first)) * (1 + ROUNDING), np.float32)


@kernel
def _least(distances: Array, labels: Labels, least: Array) -> None:
    """The least of each column, and its row. An incomplete specimen's NaN leaves it out."""
    for column in range(len(least)):
        least[column], labels[column] = np.inf, LEFT_OUT
    for row in range(len(distances)):
        for column in range(len(least)):
            distance, best = distances[row, column], least[column]
            # Arithmetic, not a branch: the outcome is unpredictable, and this form vectorises.
            labels[column] += np.int32(distance < best) * np.int32(row - labels[column])
            least[column] = best if distance > best else distance
