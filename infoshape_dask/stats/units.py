"""What a linear model counts as one observation: a specimen, or the mean of several."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from infoshape_dask.engine import columns, grouped, summaries
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.subsets import Subset


@dataclass(frozen=True)
class Units:
    """A cohort's units. In a large job, the values of very many are lazy like those of the specimens."""

    labels: Column  # each specimen's unit from 0, or -1
    count: int
    single: Subset | None = None  # where they are single specimens in their own order

    @classmethod
    def of(cls, labels: Column) -> Self:
        """From `labels` that leave no unit empty."""
        return cls(labels, int(summaries.extent(labels)[1]) + 1)

    @classmethod
    def each(cls, kept: Column) -> Self:
        """One for each of the `kept` specimens."""
        single = Subset(kept)
        return cls(single.numbers(), single.count, single)

    @classmethod
    def rows_of(cls, values: Column) -> Self:
        """One for each row of some `values`."""
        return cls.each(columns.row_numbers(len(values), columns.is_lazy(values)) >= 0)

    @cached_property
    def specimens(self) -> int:
        """How many are in the units."""
        return self.count if self.single else summaries.count(self.labels >= 0)

    @property
    def are_means(self) -> bool:
        """Whether any has several specimens."""
        return self.specimens > self.count

    @cached_property
    def sizes(self) -> Column:
        """Each unit's specimens."""
        return grouped.sizes(self.labels, self.count)

    def weights(self) -> Column:
        """Each specimen's in the mean of its unit."""
        return self.spread(1 / self.sizes) if self.are_means else np.ones_like(self.labels, float)

    def means(self, values: Column) -> Column:
        """Each unit's mean of its specimens' numbers, or rows of them."""
        if self.single:
            return self.single.of(values)
        sums = grouped.reduced(np.add, self.labels, self.count, values.astype(float))
        return sums / (self.sizes[:, None] if values.ndim > 1 else self.sizes)

    def shared(self, values: Column) -> Column:
        """Each unit's value, of numbers or codes in which its specimens agree."""
        return (
            self.single.of(values)
            if self.single
            else grouped.reduced(np.fmax, self.labels, self.count, values)
        )

    def mixed(self, values: Column) -> Column:
        """Whether each unit has two different numbers among its `values`."""
        ends = self.shared(columns.side_by_side(float, values, -values))
        return ends[:, 0] != -ends[:, 1]

    def agree_in(self, values: Column) -> bool:
        """Whether no unit is `mixed`."""
        return not summaries.count(self.mixed(values))

    def spread(self, values: Column) -> Column:
        """Each specimen's value, from its unit's; -1 if it has no unit."""
        return self.single.spread(values) if self.single else grouped.spread(values, self.labels)
