"""Covariates as the columns of a regression."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array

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

    @classmethod
    def named(cls, cohort: xr.Dataset, name: str) -> Self:
        """`name` is a column's, or is like log(column) or factor(column). It is not yet centred."""
        written = None if name in cohort else _WRITTEN.fullmatch(name)
        form, column = (written[1], written[2] or written[3]) if written else (None, name)
        values = schema.column(cohort, column)
        if form == "log" or (form is None and values.dtype.kind in "iuf"):
            return cls(name, column, form == "log", None, [0.0])
        levels = _levels(values[~schema.column(cohort, schema.INCOMPLETE.name)])[1]
        if len(levels) > MAX_LEVELS:
            raise InfoshapeError(
                f"the covariate {name} has {len(levels):,} categories; the limit is {MAX_LEVELS}"
            )
        return cls(name, column, False, levels, [0.0] * len(levels))

    def values(self, cohort: xr.Dataset) -> Array:
        """For each specimen its number, or the index of its level. A specimen that is left out needs none."""
        if self.column == schema.CENTROID_SIZE.name and cohort.attrs.get("size_usable") is False:
            raise InfoshapeError("cannot adjust for size: the specimens do not all have a scale in one unit")
        given = schema.column(cohort, self.column)
        if self.levels is not None:
            codes, found = _levels(given)
            known = {level: index for index, level in enumerate(self.levels)}
            values = np.array([*(known.get(level, np.nan) for level in found), np.nan], float)[codes]
            rule = f"one of {', '.join(self.levels[:10])}{', ...' * (len(self.levels) > 10)}"
        elif given.dtype.kind in "iuf":
            with np.errstate(all="ignore"):
                values = np.log(given, dtype=float) if self.log else given.astype(float)
            rule = "a positive number" if self.log else "a number"
        else:
            raise InfoshapeError(f"the covariate {self.name} needs numbers, and {self.column} holds none")
        lacking = np.flatnonzero(~np.isfinite(values) & ~schema.column(cohort, schema.INCOMPLETE.name))
        if len(lacking):
            raise InfoshapeError(
                f"specimen {schema.named(cohort, lacking)}: cannot be adjusted, since its {self.column} is not {rule}"
            )
        return np.where(np.isfinite(values), values, 0.0)

    def means(self, values: Array, groups: NDArray[np.int32]) -> Array:
        """The terms' means (groups, terms) over the specimens whose group is not negative."""
        values, groups = values[groups >= 0], groups[groups >= 0].astype(np.intp)
        counts, width = np.bincount(groups), len(self.centre)
        if self.levels is None:
            sums = np.bincount(groups, values)
        else:
            sums = np.bincount(groups * width + values.astype(np.intp), minlength=len(counts) * width)
        return np.asarray(sums.reshape(-1, width) / np.maximum(counts, 1)[:, None] - self.centre)

    def centred(self, cohort: xr.Dataset, fitted: NDArray[np.bool_]) -> Self:
        return replace(self, centre=self.means(self.values(cohort), fitted.astype(np.int32) - 1)[0].tolist())

    def terms(self, values: Array) -> Array:
        """The centred columns (n, terms) of the design."""
        terms = values[:, None] if self.levels is None else values[:, None] == np.arange(len(self.levels))
        return np.asarray(terms - np.array(self.centre))


def as_text(value: Any) -> str:
    """Whole numbers are floats in a column that has a blank, and must read the same as in one that has none."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _levels(values: NDArray[Any]) -> tuple[NDArray[np.int32], list[str]]:
    """Numbers become text first, so that -1 is a level like any other."""
    if values.dtype.kind in "iufb":
        numbers, places = np.unique(values, return_inverse=True)
        words = ["" if number != number else as_text(number) for number in numbers.tolist()]
        values = np.array(words, object)[places]
    codes, names = schema.codes(values)
    return codes, [str(name) for name in names]


def value_blocks(cohort: xr.Dataset, covariates: list[Covariate]) -> Blocks[Array]:
    """The `values` (n, covariates), from which each task makes its own rows of the design."""
    return Blocks.of(np.column_stack([item.values(cohort) for item in covariates]), rows_of(cohort))


def design(values: Array, covariates: list[Covariate]) -> Array:
    return np.hstack([item.terms(column) for item, column in zip(covariates, values.T, strict=True)])
