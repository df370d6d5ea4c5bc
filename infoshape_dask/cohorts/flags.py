"""The specimens that have a flag or a fault, found and named without bringing a whole column to the driver."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine import columns, summaries, taking
from infoshape_dask.errors import InfoshapeError

# What can be wrong with a specimen's coordinates; 0 is nothing. Only the first leaves the cohort usable.
MISSING, INFINITE, COLLAPSED, HUGE = 1, 2, 3, 4
_CAUSES = {
    INFINITE: "a coordinate is infinite",
    COLLAPSED: "all its landmarks are in one place",
    HUGE: "its coordinates are too large to square",
}
FEW = 5  # specimens that an error or a passing note names


def named(
    cohort: xr.Dataset, column: columns.Column, most: int = 10, details: columns.Column = None
) -> tuple[str, int]:
    """The ids of the first few specimens that a `column` marks, for a message, and how many it marks."""
    rows, count = taking.marked(column, most)
    return ", ".join(captions(cohort, rows, details)) + f" and {count - most:,} more" * (count > most), count


def captions(cohort: xr.Dataset, rows: columns.Rows, details: columns.Column = None) -> list[str]:
    """The ids in `rows`, each with its text among the `details` if it has any."""
    ids = taking.take(cohort.variables["specimen"].data, rows)
    texts = [""] * len(rows) if details is None else taking.take(details, rows)
    return [f"{name} ({text})" if text else str(name) for name, text in zip(ids, texts, strict=True)]


def told(
    cohort: xr.Dataset, column: columns.Column, what: str, details: columns.Column = None, most: int = 10
) -> list[str]:
    """A sentence such as "2 specimens `what`: a, b.", if the `column` marks any."""
    ids, count = named(cohort, column, most, details)
    return [f"{schema.counted(count, 'specimen')} {what}: {ids}."] if count else []


def refuse(cohort: xr.Dataset, column: columns.Column, cause: str, most: int = FEW) -> None:
    """Raise an error such as "specimen a, b: `cause`", if the `column` marks any."""
    ids, count = named(cohort, column, most)
    if count:
        raise InfoshapeError(f"specimen {ids}: {cause}")


def flagged(cohort: xr.Dataset, flag: schema.Variable) -> xr.Dataset:
    """`cohort` with a note that names the specimens with this flag, if there are any."""
    return schema.noted(cohort, *told(cohort, cohort.variables[flag.name].data, flag.meaning))


def require_sound(cohort: xr.Dataset, faults: columns.Column) -> None:
    """Refuse the specimens whose `faults` are worse than missing landmarks."""
    for fault, cause in _CAUSES.items():
        refuse(cohort, faults == fault, cause, 10)


def fitted_flags(cohort: xr.Dataset, clusters: int = 1) -> columns.Column:
    """The specimens of an aligned cohort that shape a fit. Outliers do only if `clusters` need them."""
    incomplete, outlier = (columns.of(cohort, flag.name) for flag in (schema.INCOMPLETE, schema.OUTLIER))
    if summaries.count(usual := columns.derived(_neither, bool, incomplete, outlier)) >= clusters:
        return usual
    schema.require_specimens(summaries.count(~incomplete), clusters)
    return ~incomplete


def _neither(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return ~(first | second)
