"""Where Type 2 differs from Type 1 outside the iteration: its geometry, its start, and its new specimens."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.kmeans.assignment import Geometry, Members, Rule, unassigned
from infoshape_dask.analyses.clustering.kmeans.nearest import Assignment
from infoshape_dask.analyses.distances.measure import MetricRecord
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.metrics.panels import PanelMetric

_MOST_TYPE2_MOVES = 20


def geometry_of(record: MetricRecord, clusters: int, cohort: xr.Dataset) -> Geometry:
    """How an aligned cohort's shapes are compared with centres."""
    metric = record.metric_for(cohort)
    assert isinstance(metric, PanelMetric)
    if not record.cluster_variances:
        return Geometry(clusters, metric.about_centres())
    if schema.COVARIANCE.name in cohort:
        raise InfoshapeError("Type 2 would replace the specimens' own sigma with their cluster's: use type1")
    return Geometry(clusters, metric, type(metric)(replace(metric.setting, unequal=True)))


def settle(shapes: Shapes, geometry: Geometry, centres: Shapes) -> Assignment:
    """Under Type 2 a new specimen starts in the nearest cluster, and then follows the rule until it stays."""
    members = geometry.members((shapes, np.ones(len(shapes), bool), range(len(shapes))))
    now = geometry.nearest(centres)(members, unassigned(members))
    if geometry.type2 is None:
        return now
    rule = geometry.rule(centres)
    for _ in range(_MOST_TYPE2_MOVES):
        before, now = now, rule(members, now)
        if np.array_equal(before.labels, now.labels):
            break
    return now


def resume_type2(
    rule: Rule,
    sample: NDArray[np.intp],
    labels: NDArray[np.int32],
    members: Members,
    before: Assignment,
) -> Assignment:
    """The sample keeps its labels, on which its variances depend; the others take one step from their nearest."""
    after = rule(members, before)
    here = (sample >= members.start) & (sample < members.start + len(after.labels))
    after.labels[sample[here] - members.start] = labels[here]
    return after
