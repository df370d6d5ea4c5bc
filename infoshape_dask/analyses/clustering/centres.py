"""The mean shapes of groups, and their members' distances to them."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of, shape_blocks
from infoshape_dask.engine.tiles import tile_side
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Metric, Shapes
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.group_means import GroupMeans, without_outliers


def mean_shapes(cohort: xr.Dataset, labels: Labels, groups: int) -> Shapes:
    """Each group's mean, with its members' own covariances averaged. Outliers count only in a group of no others."""
    means = GroupMeans.of(cohort, without_outliers(cohort, labels, groups), groups, scatter=False)
    return Shapes(means.coordinates, means.covariance)


def distances_to(
    centres: Shapes, cohort: xr.Dataset, labels: Labels, metric: Metric[Any]
) -> tuple[NDArray[np.float32], int]:
    """Each specimen's distance to its own group's centre, and the number of these that the metric flagged."""
    most = tile_side(type(metric), cohort.sizes["landmark"], cohort.sizes["axis"], 1 << 16) ** 2 // 16
    rows = min(rows_of(cohort), max(most, 1))
    blocks = shape_blocks(cohort, rows).zip(Blocks.of(labels, rows)).map(_distances, centres, metric)
    distances, flagged = zip(*blocks.tracked("distances to the centres"), strict=True)
    return np.concatenate(distances), sum(flagged)


def _distances(block: tuple[Shapes, Labels], centres: Shapes, metric: Metric[Any]) -> tuple[Array, int]:
    shapes, labels = block
    distances, flagged = np.full(len(labels), np.nan, np.float32), 0
    for group in np.unique(labels[labels >= 0]):
        members = np.flatnonzero(labels == group)
        centre = metric.features(centres.take(slice(group, group + 1)))
        found, flags = metric.tile(centre, metric.features(shapes.take(members)))
        distances[members] = found[0]
        flagged += 0 if flags is None else int(flags.sum())
    return distances, flagged


def landmark_shares(centres: Shapes, metric: Metric[Any]) -> Array:
    """Each landmark's share (groups, K) of the distances from a centre to the others. NaN if these are all 0.

    Where the metric is no sum over landmarks, it is the share of the squared displacement.
    """
    means, setting = centres.coordinates, metric.setting
    if metric.gaussian:
        carried, unfloored = setting.model.carried(setting.scatter), replace(setting.model, floor=0.0)
        parts = np.empty(means.shape[:2])
        for k in range(means.shape[1]):
            alone = replace(
                setting, mean_shape=setting.mean_shape[[k]], scatter=carried[[k]], model=unfloored
            )
            one = type(metric)(alone)
            own = None if centres.covariance is None else centres.covariance[:, [k]]
            features = one.features(Shapes(means[:, [k]], own))
            parts[:, k] = one.tile(features, features)[0].sum(axis=1)
    else:
        squares = np.square(means - means.mean(axis=0)).sum(axis=2)
        parts = squares + squares.mean(axis=0)
    total = parts.sum(axis=1, keepdims=True)
    return np.asarray(parts / np.where(total > 0, total, np.nan))
