"""Keeping some of a cohort's specimens and landmarks."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import and_, or_
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.correspondence import curves_of
from infoshape_dask.cohorts.naming import few
from infoshape_dask.engine import columns, summaries
from infoshape_dask.engine.levels import distinct
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.errors import InfoshapeError

# YAML reads these words as booleans, though a user's column holds them as text.
_BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)


def select(
    cohort: xr.Dataset, where: Mapping[str, Any] | None = None, drop_landmarks: Sequence[int | str] = ()
) -> xr.Dataset:
    """The specimens whose columns have the values in `where` (one, or any of a list), less some landmarks."""
    if where:
        kept = Subset(reduce(and_, (_matches(cohort, name, wanted) for name, wanted in where.items())))
        if not kept.count:
            raise InfoshapeError(f"select: no specimen meets the conditions on {' and '.join(where)} at once")
        cohort = _within(cohort, kept)
    return _without(cohort, drop_landmarks) if drop_landmarks else cohort


def _within(cohort: xr.Dataset, kept: Subset) -> xr.Dataset:
    if not columns.is_lazy(kept.flags):
        return cohort.isel(specimen=np.flatnonzero(kept.flags))
    picked = dict(cohort.variables)
    for name, variable in picked.items():
        if "specimen" in variable.dims:
            variable = variable.transpose("specimen", ...)
            picked[name] = xr.Variable(variable.dims, kept.of(variable.data), variable.attrs)
    along = schema.labels(**{str(dim): picked.pop(dim).data for dim in cohort.coords if dim in cohort.dims})
    return xr.Dataset(picked, along, cohort.attrs)


def _matches(cohort: xr.Dataset, name: str, wanted: Any) -> columns.Column:
    items = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
    asked: dict[Hashable, list[int]] = {}
    for number, item in enumerate(items):
        keys = [item] if item is None else [str(item), *([item] if isinstance(item, Hashable) else [])]
        for key in keys + [(bool, item)] * isinstance(item, bool):
            asked.setdefault(key, []).append(number)
    column = columns.of(cohort, name)
    if lacking := set(range(len(items))) - summaries.folded(partial(_present, asked), or_, column):
        raise InfoshapeError(
            f"select: no specimen has {name} = {items[min(lacking)]!r}; its values are: "
            f"{few(distinct(column).tolist(), 10)}"
        )
    return columns.derived(partial(_are_asked, asked), bool, column)


def _present(asked: Mapping[Hashable, list[int]], values: NDArray[Any]) -> set[int]:
    return {
        at for value in pd.unique(values).tolist() for key in _spellings(value) for at in asked.get(key, ())
    }


def _are_asked(asked: Mapping[Hashable, list[int]], values: NDArray[Any]) -> NDArray[np.bool_]:
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return np.array([any(key in asked for key in _spellings(value)) for value in found.tolist()], bool)[codes]


def _spellings(value: Any) -> Iterator[Hashable]:
    """All by which a job may ask for a value: itself, its text, None for a blank, and a boolean for its words."""
    yield value
    if not isinstance(value, str):
        yield str(value)
    elif (meaning := _BOOLEANS.get(value.lower())) is not None:
        yield bool, meaning
    if value == "" or value != value:
        yield None


def _without(cohort: xr.Dataset, landmarks: Sequence[int | str]) -> xr.Dataset:
    names = schema.landmark_names(cohort)
    dropped = {landmark_index(names, str(landmark), "drop_landmarks") for landmark in landmarks}
    kept = sorted(set(range(len(names))) - dropped)
    if len(kept) < 3:
        raise InfoshapeError(f"drop_landmarks leaves {len(kept)} landmarks, and a shape needs at least 3")
    smaller = cohort.isel(landmark=kept)
    # The superimposition rested on the landmarks that are gone, so analyses must align again.
    smaller.attrs = {key: value for key, value in cohort.attrs.items() if key != "aligned"}
    smaller.attrs.setdefault(schema.DIGITISED, names)
    if "curves" in cohort.attrs:
        smaller.attrs.setdefault(schema.CURVE_LANDMARKS, names)
        smaller.attrs |= {
            "curves": curves_of(smaller),
            schema.CURVE_LANDMARKS: schema.landmark_names(smaller),
        }
    return smaller


def landmark_index(names: list[str], landmark: str, option: str) -> int:
    """The landmark that `option` means by a name, or by a number from 1 where no names are numbers."""
    if landmark in names:
        return names.index(landmark)
    numbers = [int(name) for name in names if name.isdecimal()]
    if landmark.isdecimal():
        if int(landmark) in numbers and len(numbers) == len(names):  # 7 for 07
            return numbers.index(int(landmark))
        if not numbers and 1 <= int(landmark) <= len(names):
            return int(landmark) - 1
    raise InfoshapeError(f"{option}: there is no landmark {landmark}; there are: {few(names, 10)}")
