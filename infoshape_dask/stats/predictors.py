"""The columns of a cohort as the predictors of a linear model: numbers, or the levels of a factor."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.circular import found_in_shapes
from infoshape_dask.stats.sizes import MEASURED, usable_sizes


@dataclass(frozen=True)
class Predictor:
    """A covariate, or a factor if it has `levels`."""

    name: str  # as in a formula, such as log(centroid_size)
    values: Array  # numbers, or indices into `levels`; NaN for a blank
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
        values, circular = schema.column(cohort, column), found_in_shapes(cohort, column)
        if values.dtype.kind in "iuf" and not (factor or circular):
            return cls(column, values.astype(float), None, column)
        codes, levels = schema.codes(values) if circular else levels_of(values)
        return cls(column, np.where(codes < 0, np.nan, codes), tuple(map(str, levels)), column, circular)

    @classmethod
    def factor(cls, name: str, codes: NDArray[Any]) -> Self:
        """A factor whose levels are some numbers."""
        numbers, values = np.unique(codes, return_inverse=True)
        return cls(name, values.astype(float), tuple(map(str, numbers)))

    @property
    def columns(self) -> tuple[str, ...]:
        """All those that it reads."""
        return self.inputs or (self.column,)

    @property
    def codes(self) -> Labels:
        """A factor's levels by number, with -1 for a blank."""
        return np.nan_to_num(self.values, nan=schema.LEFT_OUT).astype(np.int32)

    def on(self, units: Labels) -> Self:
        """Its mean in each of the `units`, in which a factor is constant. Levels that none has are dropped."""
        kept = units >= 0
        means = np.bincount(units[kept], self.values[kept]) / np.bincount(units[kept])
        if self.levels is None:
            return replace(self, values=means)
        codes, present = pd.factorize(means, sort=True)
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


def combined(kept: NDArray[np.bool_], *columns: NDArray[Any]) -> Labels:
    """The combinations of `columns` in the `kept` rows, numbered from 0 in sorted order; -1 in the other rows."""
    codes = np.zeros(np.count_nonzero(kept), np.int64)
    for column in columns:
        own, values = pd.factorize(column[kept], sort=True)
        codes = pd.factorize(codes * len(values) + own, sort=True)[0]
    numbered = np.full(len(kept), schema.LEFT_OUT, np.int32)
    numbered[kept] = codes
    return numbered


def one_each(kept: NDArray[np.bool_]) -> Labels:
    """The `kept` rows numbered from 0, and the others -1."""
    return np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, np.int32(schema.LEFT_OUT))


def members(groups: Labels) -> NDArray[np.intp]:
    """One row of each of the `groups`, of which none is empty."""
    rows, found = np.flatnonzero(groups >= 0), np.empty(groups.max() + 1, np.intp)
    found[groups[rows]] = rows
    return found


def is_constant(values: NDArray[Any], groups: Labels) -> bool:
    """Whether no group has two different `values`."""
    kept = groups >= 0
    return bool(np.array_equal(values[kept], values[members(groups)][groups[kept]]))
