"""How clusters go with size and with the user's columns."""

from dataclasses import dataclass

import numpy as np

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.labels import cross_table
from infoshape_dask.engine.taking import at
from infoshape_dask.geometry.partitions import adjusted_rand_index
from infoshape_dask.report.drawing.marks import Array, Panel, shortened
from infoshape_dask.report.figures.charts import by_group, confusion
from infoshape_dask.report.figures.sample import Groups, Sample
from infoshape_dask.stats.sizes import Sizes

SIZE = schema.CENTROID_SIZE.name
_MOST_COLUMNS = 30
_MOST_NUMBERED_GROUPS = 12  # a numeric column with more values may be a measurement
_CLEARLY_STRONGER = 0.2
_MOST_CELLS = 4_000_000


@dataclass
class Relation:
    """Its `strength` is Cramér's V for categories and η for a measurement, both corrected for chance."""

    column: str
    values: Groups | Array
    clusters: Groups
    strength: float

    @property
    def name(self) -> str:
        return "centroid size" if self.column == SIZE else f"“{shortened(self.column)}”"

    @property
    def rand_index(self) -> float:
        """NaN for a measurement."""
        if not isinstance(self.values, Groups):
            return np.nan
        return adjusted_rand_index(self.clusters.codes, self.values.codes)

    def panel(self) -> Panel:
        label = "Centroid size" if self.column == SIZE else shortened(self.column)
        if not isinstance(self.values, Groups):
            return by_group(self.values, label, self.clusters)
        numbers = [name.removeprefix("Cluster ") for name in self.clusters.names]
        return confusion(_crossed(self.values, self.clusters), self.values.names, numbers, label, "Cluster")


def relations(sample: Sample, clusters: Groups) -> list[Relation]:
    """The relation to each column that can have one, strongest first."""
    sizes = Sizes.of(at(sample.cohort, sample.rows).assign(schema.COORDINATES(sample.shapes)))
    names = schema.user_columns(sample.cohort)
    columns = {} if sizes.fault else {SIZE: np.asarray(sizes.values)}
    columns |= {
        name: sample.take(name) for name in names[:_MOST_COLUMNS] if sizes.fault or name != sizes.column
    }
    found = (relation(column, values, clusters) for column, values in columns.items())
    return sorted(filter(None, found), key=lambda each: -each.strength)


def relation(column: str, values: Array, clusters: Groups) -> Relation | None:
    """None for a column that is constant, or that names the specimens instead of grouping them."""
    groups, readings = Groups.of(values), []
    if 2 <= len(groups.names) <= min(len(values) / 2, _MOST_CELLS / len(clusters.names)):
        readings.append(Relation(column, groups, clusters, _cramers_v(_crossed(groups, clusters))))
    if values.dtype.kind in "iuf" and len(groups.names) > _MOST_NUMBERED_GROUPS:
        known = np.isfinite(values) & (clusters.codes >= 0)
        if np.ptp(values[known]):
            strength = _correlation_ratio(values[known].astype(float), clusters.codes[known])
            readings.append(Relation(column, values.astype(float), clusters, strength))
    if len(readings) == 2:  # many whole numbers may be the codes of groups, in no order
        return readings[readings[0].strength < readings[1].strength + _CLEARLY_STRONGER]
    return readings[0] if readings else None


def _crossed(rows: Groups, columns: Groups) -> Array:
    return cross_table(rows.codes, columns.codes, (len(rows.names), len(columns.names)))


def _correlation_ratio(values: Array, codes: Array) -> float:
    sizes = np.bincount(codes)
    residuals = values - (np.bincount(codes, values) / np.maximum(sizes, 1))[codes]
    freedom = len(values) - np.count_nonzero(sizes)
    return (
        float(np.sqrt(max(1 - residuals @ residuals / freedom / values.var(ddof=1), 0))) if freedom else 0.0
    )


def _cramers_v(counts: Array) -> float:
    """With Bergsma's (2013) correction, without which any column of many values would look related."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    total, (rows, columns) = counts.sum(), counts.shape
    if min(rows, columns) < 2 or total <= max(rows, columns):
        return 0.0
    phi = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
    excess = max(phi - (rows - 1) * (columns - 1) / (total - 1), 0)
    return float(np.sqrt(excess / min(side - 1 - (side - 1) ** 2 / (total - 1) for side in (rows, columns))))
