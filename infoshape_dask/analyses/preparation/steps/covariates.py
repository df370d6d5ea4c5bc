"""Covariates as the columns of a regression."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import xarray as xr
from pydantic import BeforeValidator, Field

from infoshape_dask import schema
from infoshape_dask.cohorts.flags import refuse
from infoshape_dask.engine import columns, grouped, summaries
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import recoded
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.stats.predictors import Predictor, levels_of
from infoshape_dask.stats.sizes import MEASURED, comparable_sizes, usable_sizes

# An option that names columns. One name stands for a list of one.
Columns = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]

MAX_LEVELS = 256
_WRITTEN = re.compile(r"(log|factor)(?:\((.+)\)|_(.+))")


@dataclass(frozen=True)
class Covariate:
    """One term for a number, or one for each of a category's `levels`."""

    name: str
    column: str
    log: bool
    levels: list[str] | None
    centre: list[float]  # each term's mean in the cohort that was fitted
    source: str = ""  # for size: the column that gave it,
    span: list[float] | None = None  # and the least and the greatest that were fitted

    @classmethod
    def named(cls, cohort: xr.Dataset, name: str) -> Self:
        """`name` is a column's, or is like log(column) or factor(column). It is not yet centred."""
        written = None if name in cohort else _WRITTEN.fullmatch(name)
        form, column = (written[1], written[2] or written[3]) if written else (None, name)
        if column == MEASURED and form != "factor":
            sizes = usable_sizes(cohort, "adjust for size")
            span = list(summaries.extent(sizes.values))
            return cls(name, column, form == "log", None, [0.0], sizes.column, span)
        values = columns.named(cohort, column)
        if form == "log" or (form is None and values.dtype.kind in "iuf"):
            return cls(name, column, form == "log", None, [0.0])
        complete = Subset(~columns.named(cohort, schema.INCOMPLETE.name))
        levels = recoded(levels_of, complete.of(values))[1]
        if len(levels) > MAX_LEVELS:
            raise InfoshapeError(
                f"the covariate {name} has {len(levels):,} categories; the limit is {MAX_LEVELS}"
            )
        return cls(name, column, False, levels, [0.0] * len(levels))

    def values(self, cohort: xr.Dataset) -> Column:
        """For each specimen its number, or the index of its level. A specimen that is left out needs none."""
        if self.column == MEASURED:
            least, greatest = self.span or (np.nan, np.nan)
            given = comparable_sizes(cohort, least, greatest, "adjust for size", self.source or MEASURED)
        else:
            given = columns.named(cohort, self.column)
        if self.levels is not None:
            codes, found = recoded(levels_of, given)
            known = {level: index for index, level in enumerate(self.levels)}
            values = grouped.by_label(
                np.array([*(known.get(level, np.nan) for level in found), np.nan]), codes
            )
            rule = f"one of {', '.join(self.levels[:10])}{', ...' * (len(self.levels) > 10)}"
        elif given.dtype.kind in "iuf":
            values = given.astype(float)
            values = np.log(np.where(values > 0, values, np.nan)) if self.log else values
            rule = "a positive number" if self.log else "a number"
        else:
            raise InfoshapeError(f"the covariate {self.name} needs numbers, and {self.column} holds none")
        lacking = ~np.isfinite(values) & ~columns.named(cohort, schema.INCOMPLETE.name)
        refuse(cohort, lacking, f"cannot be adjusted, since its {self.column} is not {rule}")
        return np.where(np.isfinite(values), values, 0.0)

    def predictor(self, cohort: xr.Dataset) -> Predictor:
        """Its `values`, for a linear model."""
        return Predictor(
            self.name, self.values(cohort), None if self.levels is None else tuple(self.levels), self.column
        )

    def centred(self, values: Column) -> Self:
        """With the centre that the `values` of the fitted specimens have."""
        if self.levels is None:
            return replace(self, centre=[summaries.mean(values)[0]])
        counts = grouped.sizes(values.astype(np.intp), len(self.levels))
        return replace(self, centre=(counts / len(values)).tolist())

    def terms(self, values: Array) -> Array:
        """The centred columns (n, terms) of the design."""
        terms = values[:, None] if self.levels is None else values[:, None] == np.arange(len(self.levels))
        return np.asarray(terms - np.array(self.centre))


def value_blocks(cohort: xr.Dataset, covariates: list[Covariate]) -> Blocks[Array]:
    """The `values` (n, covariates), from which each task makes its own rows of the design."""
    return Blocks.of(
        columns.side_by_side(float, *(item.values(cohort) for item in covariates)), rows_of(cohort)
    )


def design(values: Array, covariates: list[Covariate]) -> Array:
    return np.hstack([item.terms(column) for item, column in zip(covariates, values.T, strict=True)])
