"""Which specimens come from one individual, and so are no independent evidence."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from pydantic import BeforeValidator

from infoshape_dask import schema
from infoshape_dask.engine import columns, taking
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import in_order
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.geometry.partitions import Labels
from infoshape_dask.stats import twins

AUTO = "auto"


def _off(value: Any) -> Any:
    """A flag cannot say None, and YAML reads `off` and `no` as False."""
    return None if value is False or str(value).lower() in ("none", "null") else value


Individuals = Annotated[str | None, BeforeValidator(_off)]
"""The option `individuals`: "auto", a column's name, or None."""

_COLUMN = re.compile(r"(individual|indiv|ind|animal|subject)s?([ _.-]?(id|no|number|name))?", re.IGNORECASE)
_SIDE = r"(?:(?<=.)[ _.-]|(?<=\d))(?:{})(?![^\W_])"
_REPEAT = r"(?:[ _.-]|(?<=\d))(?:rep|replicate|repeat|dig|digiti[sz]ation)[ _.-]?\d+"
_MARKS = re.compile(f"{_SIDE.format('l|r|left|right')}|{_REPEAT}", re.IGNORECASE)
_ANY_LETTER = re.compile(f"{_SIDE.format('[a-z]|left|right')}|{_REPEAT}", re.IGNORECASE)
_COUNTER = re.compile(r"(?:[ _.-]?\(?[a-z]?\d+\)?|(?:[ _.-]|(?<=\d))[a-z])(?:\.[a-z]{3,4})?$", re.IGNORECASE)
_GLANCE = 10_000  # ids at each end of a cohort, which say whether the rest are worth reading


@dataclass(frozen=True)
class Replicates:
    """The individuals of a cohort."""

    codes: Column  # each specimen's individual, from 0 in order of appearance; never -1
    count: int
    how: str = ""  # a sentence for the summary; blank if every specimen is an individual of its own
    inferred: bool = False  # from the shapes, in which a few specimens of each of many species can look alike
    column: str | None = None  # the one that names them, if one does


def recorded(individuals: Any) -> str | None:
    """What an analysis's options say of an argument, which may be an array."""
    return individuals if isinstance(individuals, str | None) else "individuals"


def find_replicates(cohort: xr.Dataset, individuals: Any = AUTO) -> Replicates:
    """The individuals of an aligned cohort. `individuals` is "auto", a column's name, an array or None.

    "auto" takes a column called individual. Without one it joins specimens whose ids differ only by a side or by an
    ending such as `_rep2`, and those that the shapes show to be twins. A blank is an individual of its own.
    """
    count = cohort.sizes["specimen"]
    alone = Replicates(columns.row_numbers(count, lazy=bool(columns.room(count))), count)
    if not isinstance(individuals, str | bool | None):
        schema.require_each(cohort, individuals, "individuals", "a column's name, None, or one value")
        return _described(columns.given(individuals), "as they were given")
    if (individuals := _off(individuals)) is None:
        return alone
    if individuals != AUTO:
        return _from_column(cohort, individuals)
    for name in filter(_COLUMN.fullmatch, schema.user_columns(cohort)):
        # One value throughout names what was studied, and says nothing of how it was sampled.
        if (found := _from_column(cohort, name)).how and found.count > 1:
            return found
    marked, alike = _by_marks(cohort), _by_shapes(cohort)
    evidence = [item for item in (marked, alike) if item]
    if not evidence:
        return alone
    divisions, reasons = zip(*evidence, strict=True)
    return replace(_described(_joined(divisions), " and ".join(reasons)), inferred=alike is not None)


def _from_column(cohort: xr.Dataset, name: str) -> Replicates:
    found = _described(columns.named(cohort, name), f"by the column {name}")
    return replace(found, column=name)


def _described(labels: Column, reason: str) -> Replicates:
    codes, heads = in_order(labels, blanks=True)
    sentence = (
        f"The {len(codes):,} specimens come from {schema.counted(heads.count, 'individual')}, {reason}."
    )
    return Replicates(codes, heads.count, sentence if heads.count < len(codes) else "")


def _without(ending: re.Pattern[str], ids: NDArray[Any]) -> NDArray[np.object_]:
    """With a space in front, so that no stem is blank."""
    return np.array([" " + ending.sub("", str(item)) for item in ids], object)


def _stems(cohort: xr.Dataset, ending: re.Pattern[str]) -> tuple[Column, Subset]:
    return in_order(columns.derived(partial(_without, ending), object, columns.named(cohort, "specimen")))


def _by_marks(cohort: xr.Dataset) -> tuple[Column, str] | None:
    ids, count = cohort.variables["specimen"].data, cohort.sizes["specimen"]
    ends = taking.take(ids, np.r_[: min(_GLANCE, count), max(count - _GLANCE, _GLANCE) : count])
    if not any(_MARKS.search(str(item)) for item in ends):
        return None
    stems, heads = _stems(cohort, _MARKS)
    # Among plots A to T, L and R are no sides.
    if (
        not 1 < heads.count < count
        or heads.count - _stems(cohort, _ANY_LETTER)[1].count > count - heads.count
    ):
        return None
    (stem,) = taking.take(stems, taking.marked(~heads.flags, 1)[0])
    first, second = taking.take(ids, taking.marked(stems == stem, 2)[0])
    return stems, f"by ids such as {first} and {second}"


def _by_shapes(cohort: xr.Dataset) -> tuple[Labels, str] | None:
    if (shapes := twins.Search.of(cohort)) is None:
        return None
    guesses = {"by ids that differ only in their endings": np.asarray(_stems(cohort, _COUNTER)[0])}
    if schema.ORIGINAL_ID.name in cohort:
        guesses["by ids that repeat"] = pd.factorize(schema.column(cohort, schema.ORIGINAL_ID.name))[0]
    for reason, stems in guesses.items():
        if shapes.confirms(stems):
            return stems, f"{reason}, which the shapes confirm"
    found = shapes.twins()
    return (
        None if found is None else (found, "by shapes that are as close as repeated digitising leaves them")
    )


def _joined(divisions: tuple[Column, ...]) -> Column:
    """Specimens are together if any of the divisions has them so."""
    if len(divisions) == 1:
        return divisions[0]
    firsts = [np.unique(np.asarray(labels), return_index=True, return_inverse=True) for labels in divisions]
    return twins.linked(np.column_stack([first[inverse] for _, first, inverse in firsts]))
