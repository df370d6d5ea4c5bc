"""The specimens that figures show, and the groups that colour them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.statistics.pca import Pca
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.engine import columns, summaries, taking
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.partitions import group_sizes
from infoshape_dask.report.drawing.colours import FAINT, PALETTE
from infoshape_dask.report.drawing.marks import Array, Key, Mark, Marker, Points, shortened
from infoshape_dask.report.figures.views import Views

_MOST_SPECIMENS, _FEWEST_SPECIMENS, _MOST_VALUES = 20_000, 50, 1_000_000
MOST_POINTS = 2_500  # in one scatter
_MOST_NAMED = 2_000
_MOST_STYLES = 20  # further groups are grey
_MOST_LEVELS = 5  # of fractional numbers, such as doses
_COMPONENTS = 30


def thinned(count: int, most: int) -> Array:
    """All of the numbers below `count`, or `most` of them at random, in order."""
    return sample_rows(np.ones(count, bool), most)


def taken(values: Any, rows: Array, count: int) -> Array:
    """These `rows` of an array, lazy or not, that must have one value for each of `count` specimens."""
    values = values.data if isinstance(values, xr.DataArray | xr.Variable) else values
    values = values if columns.is_lazy(values) else np.asarray(values)
    if values.shape[:1] != (count,):
        raise InfoshapeError(f"give one value for each of the {count:,} specimens")
    return taking.take(values, rows)


def is_measurement(values: Array) -> bool:
    """Whether a column holds numbers on a scale, and not the codes of a few groups."""
    if values.dtype.kind not in "iuf":
        return False
    distinct = np.unique(values[np.isfinite(values)])
    return len(distinct) > (_MOST_STYLES if (distinct == distinct.round()).all() else _MOST_LEVELS)


def caveat(shown: int, count: int) -> str:
    """For a caption: a sentence that says so, if a figure leaves some of `count` specimens out."""
    return f" Drawn from a random {shown:,} of {count:,} specimens." if shown < count else ""


class Sample:
    """An aligned cohort's complete, ordinary specimens: all of them, or a random sample of a large cohort."""

    def __init__(self, cohort: xr.Dataset) -> None:
        self.cohort = cohort
        self.mean: Array = cohort[schema.MEAN_SHAPE.name].values
        self.views = Views(self.mean, cohort)
        fitted = fitted_flags(cohort)
        self.population = summaries.count(fitted)
        most = np.clip(_MOST_VALUES // self.mean.size, _FEWEST_SPECIMENS, _MOST_SPECIMENS)
        self.rows = sample_rows(fitted, most)

    def shapes_at(self, rows: Array) -> Array:
        """The coordinates (m, K, d) at any ascending rows of the cohort."""
        held, found = np.isin(rows, self.rows), np.empty((len(rows), *self.mean.shape))
        found[held] = self.shapes[self.rows.searchsorted(rows[held])]
        if not held.all():
            found[~held] = self._read(rows[~held])
        return found

    @cached_property
    def shapes(self) -> Array:
        return self._read(self.rows)

    def _read(self, rows: Array) -> Array:
        return gather(shape_blocks(self.cohort), rows_of(self.cohort), rows).coordinates.astype(float)

    def take(self, values: Any) -> Array:
        """The sample's part of a column, given by name or with one value for each of the cohort's specimens."""
        if isinstance(values, str):
            if values not in self.cohort.variables:
                schema.column(self.cohort, values)  # names those that there are
            values = self.cohort.variables[values]
        return taken(values, self.rows, self.cohort.sizes["specimen"])

    @cached_property
    def ids(self) -> Array | None:
        """To show under the pointer, unless points would be too crowded to tell apart."""
        return self.take("specimen") if len(self.rows) <= _MOST_NAMED else None

    @cached_property
    def components(self) -> xr.Dataset | None:
        """The sample's own `pca`, unless its shapes do not vary."""
        variables = {**schema.frame_variables(self.cohort), **schema.COORDINATES(self.shapes)}
        for flag in (schema.INCOMPLETE, schema.OUTLIER):
            variables |= flag(np.zeros(len(self.rows), bool))
        held = schema.model("cohort", variables, schema.frame(self.cohort))
        try:
            return Pca(components=_COMPONENTS).fit(held)
        except InfoshapeError:
            return None

    def caveat(self, most: int = MOST_POINTS) -> str:
        """The `caveat` of a figure that shows up to `most` specimens."""
        return caveat(min(most, len(self.rows)), self.population)


def style(group: int) -> tuple[str, Marker]:
    """A group's colour and marker. Both differ, so that neither has to be told apart alone."""
    markers = get_args(Marker)
    if not 0 <= group < _MOST_STYLES:
        return FAINT, "circle"
    return PALETTE[group % len(PALETTE)], markers[group % len(markers)]


@dataclass
class Groups:
    """Each specimen's group, numbered from 0, or `LEFT_OUT`."""

    codes: Array
    names: list[str]

    @classmethod
    def of(cls, values: Array) -> Self:
        """The groups of a column of any type."""
        codes, names = schema.codes(values)
        return cls(
            codes, [f"{name:.12g}" if isinstance(name, float) else str(name) for name in names.tolist()]
        )

    @classmethod
    def clusters(cls, labels: Array, count: int = 0) -> Self:
        """Clusters under their own numbers, even if some of the `count` have no specimen here."""
        return cls(labels, [f"Cluster {number}" for number in range(max(count, labels.max(initial=-1) + 1))])

    @classmethod
    def one(cls, count: int) -> Self:
        return cls(np.zeros(count, int), [""])

    @cached_property
    def sizes(self) -> Array:
        return group_sizes(self.codes, len(self.names))

    @cached_property
    def styles(self) -> Array:
        """The codes, with all the groups that are grey as one."""
        return np.where(self.codes < _MOST_STYLES, self.codes, schema.LEFT_OUT)

    def legend(self) -> list[Key]:
        keys = [Key(shortened(name), *style(group)) for group, name in enumerate(self.names[:_MOST_STYLES])]
        rest = (self.styles < 0).any()
        return (keys + [Key("other or none", FAINT)] * bool(rest)) if any(self.names) else []

    def points(
        self, xy: Array, ids: Array | None = None, size: float | None = None, most: int = MOST_POINTS
    ) -> Iterator[Mark]:
        """A scatter of the specimens, thinned to `most`, with the small groups on top."""
        shown = thinned(len(xy), most)
        styles = self.styles[shown]
        size = size or float(np.interp(len(shown), (50, 300, MOST_POINTS, 50_000), (8, 6, 3.5, 1.5)))
        drawn, counts = np.unique(styles, return_counts=True)
        for group in drawn[np.lexsort((-counts, drawn >= 0))]:
            rows, (colour, marker) = shown[styles == group], style(group)
            names = [] if ids is None else [shortened(name) for name in ids[rows]]
            yield Points(xy[rows], colour, size, marker, 0.75, names)
