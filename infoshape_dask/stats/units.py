"""What a linear model counts as one observation: a specimen, or the mean of several."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine import columns
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.geometry.tallies import Labels


@dataclass(frozen=True)
class Units:
    """A cohort's units. Only those that are single specimens in their own order can be lazy."""

    labels: Column  # each specimen's unit from 0, or -1
    count: int
    single: Subset | None = None

    @classmethod
    def of(cls, labels: Labels) -> Self:
        """From `labels` that leave no unit empty."""
        return cls(labels, int(labels.max()) + 1)

    @classmethod
    def each(cls, kept: Column) -> Self:
        """One for each of the `kept` specimens."""
        single = Subset(kept)
        return cls(single.numbers(), single.count, single)

    @property
    def are_means(self) -> bool:
        """Whether any has several specimens."""
        return not self.single and bool(np.count_nonzero(self.labels >= 0) > self.count)

    def weights(self) -> Column:
        """Each specimen's in the mean of its unit."""
        return np.ones_like(self.labels, float) if self.single else self.spread(1 / group_sizes(self.labels))

    def means(self, values: Column) -> Column:
        """Each unit's mean of its specimens' numbers."""
        if self.single:
            return self.single.of(values)
        return group_sizes(self.labels, weights=values) / group_sizes(self.labels)

    def shared(self, values: Column) -> Column:
        """Each unit's value, of a column in which its specimens agree."""
        return self.single.of(values) if self.single else columns.take(values, members(self.labels))

    def spread(self, values: Column) -> Column:
        """Each specimen's value, from its unit's; -1 if it has no unit."""
        if self.single:
            return self.single.spread(values)
        return np.concatenate([values, np.full_like(values[:1], -1)])[self.labels]


def members(groups: Labels) -> NDArray[np.intp]:
    """One row of each of the `groups`, of which none is empty."""
    rows, found = np.flatnonzero(groups >= 0), np.empty(groups.max() + 1, np.intp)
    found[groups[rows]] = rows
    return found


def is_constant(values: NDArray[np.generic], groups: Labels) -> bool:
    """Whether no group has two different `values`."""
    kept = groups >= 0
    return bool(np.array_equal(values[kept], values[members(groups)][groups[kept]]))
