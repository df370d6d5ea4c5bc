"""The columns of a cohort as the predictors of a linear model: numbers, or the levels of a factor."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns, summaries
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import in_order, ranks, recoded
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.circular import found_in_shapes
from infoshape_dask.stats.sizes import MEASURED, usable_sizes
from infoshape_dask.stats.units import Units


@dataclass(frozen=True)
class Predictor:
    """A covariate, or a factor if it has `levels`."""

    name: str  # as in a formula, such as log(centroid_size)
    values: Column  # numbers, or indices into `levels`; NaN for a blank
    levels: tuple[str, ...] | None = None
    column: str = ""  # of which it is the plain values or the levels
    circular: bool = False  # it was itself found in the shapes
    inputs: tuple[str, ...] = ()  # the columns that it was worked out from, if it is none itself
    notes: tuple[str, ...] = ()  # on where the values came from

    @classmethod
    def of(cls, cohort: xr.Dataset, column: str, factor: bool = False) -> Self:
        """Text and a clustering's labels are always a `factor`. `centroid_size` is the size that may be used."""
        if column == MEASURED:
            sizes = usable_sizes(cohort, "use size")
            return cls(column, sizes.values, None, column, notes=tuple(sizes.notes))
        values, circular = columns.named(cohort, column), found_in_shapes(cohort, column)
        if values.dtype.kind in "iuf" and not (factor or circular):
            return cls(column, values.astype(float), None, column)
        codes, levels = recoded(schema.codes, values) if circular else recoded(levels_of, values)
        return cls(column, np.where(codes < 0, np.nan, codes), tuple(map(str, levels)), column, circular)

    @classmethod
    def factor(cls, name: str, codes: Column) -> Self:
        """A factor whose levels are some numbers."""
        values, levels = recoded(levels_of, codes)
        return cls(name, values.astype(float), tuple(levels))

    @classmethod
    def blocks(cls, cohort: xr.Dataset, column: str) -> Self:
        """A factor that is no term, and may have so many levels that they are given no names."""
        values = columns.named(cohort, column)
        plain = values.dtype.kind in "iuf" and not found_in_shapes(cohort, column)
        codes = ranks(values)[0] if plain else in_order(values)[0]
        return cls(column, np.where(codes < 0, np.nan, codes), (), column)

    @property
    def columns(self) -> tuple[str, ...]:
        """All those that it reads."""
        return self.inputs or (self.column,)

    @property
    def codes(self) -> Column:
        """A factor's levels by number, with -1 for a blank."""
        return np.where(np.isnan(self.values), schema.LEFT_OUT, self.values).astype(np.int32)

    @cached_property
    def mean(self) -> float:
        return summaries.mean(self.values)[0]

    def on(self, units: Units) -> Self:
        """Its mean in each of the `units`, in which a factor is constant. Levels that none has are dropped."""
        means = units.means(self.values)
        if self.levels is None:
            return replace(self, values=means)
        codes, present = recoded(partial(pd.factorize, sort=True), means)
        return replace(self, values=codes.astype(float), levels=tuple(self.levels[int(at)] for at in present))


def as_text(value: Any) -> str:
    """Whole numbers are floats in a column that has a blank, and must read the same as in one that has none."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def levels_of(values: NDArray[Any]) -> tuple[Labels, list[str]]:
    """A column's values as numbers from 0, or -1 if blank, and their names. Here -1 is a level like any other."""
    if values.dtype.kind in "iufb":
        places, numbers = pd.factorize(values, sort=True)
        return places.astype(np.int32), [as_text(number) for number in numbers.tolist()]
    codes, names = schema.codes(values)
    return codes, [str(name) for name in names]
