"""Listing the digitising mistakes: those that alignment undid, and those that are left."""

from typing import ClassVar

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.preparation.mistakes import findings, unusable, with_mistakes
from infoshape_dask.cohorts.flags import told
from infoshape_dask.cohorts.frame import is_aligned, superimposition_of
from infoshape_dask.stats.sizes import Sizes

_OF_ALIGNMENT = (
    schema.INCOMPLETE,
    schema.ESTIMATED,
    schema.BAD_FIT,
    schema.MIRRORED,
    schema.OUTLIER,
    schema.RELABELLED,
)
_MISTAKES = (schema.DUPLICATE_OF, schema.SWAPPED, schema.OTHER_UNIT)
SIZE_FAULT = "size_fault"  # the attribute that says why size cannot be used; empty if it can


class Check(Analysis):
    """List the mirror images, isolated outliers, exact duplicates, landmarks out of order and mixed units."""

    printed: ClassVar[bool] = True

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return check(cohort)

    def cost(self, size: Size) -> Cost:
        return Cost(size.specimens * 2e-7, disk=size.specimens * 16)  # a job has looked already, in aligning

    def summary(self, result: xr.Dataset) -> list[str]:
        flags = [flag for flag in _OF_ALIGNMENT if flag.name in result]
        found = [
            line for flag in flags for line in told(result, result.variables[flag.name].data, flag.meaning)
        ]
        found += findings(result)
        sizes = [unusable(fault)] if (fault := result.attrs.get(SIZE_FAULT)) else []
        return (found or ["No mirror images, outliers, duplicates or swapped landmarks were found."]) + sizes


def check(cohort: xr.Dataset) -> xr.Dataset:
    """Look for digitising mistakes.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.

    Returns
    -------
    Each specimen's quality flags. `relabelled`, `mirrored`, `outlier` and `incomplete` are those of `align`.
    `duplicate_of` is the id of the first specimen with exactly the same coordinates. `swapped` names the landmarks
    that were out of order, as in "3 and 7"; they still are, unless the specimen is `relabelled`. Both are otherwise
    empty. `other_unit` is there if some sizes seem to be in one.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> int(isd.check(cohort)["mirrored"].sum())
    0
    """
    cohort = schema.require_cohort(cohort)
    flagged = aligned(cohort)
    if not (is_aligned(cohort) and schema.SWAPPED.name in cohort):
        flagged = with_mistakes(flagged, cohort)
    names = [flag.name for flag in (*_OF_ALIGNMENT, *_MISTAKES) if flag.name in flagged]
    variables = {name: flagged.variables[name] for name in names}
    fault = Sizes.of(flagged).fault if superimposition_of(flagged) else ""
    return schema.dataset(
        "check", variables, flagged, notes=flagged.attrs.get("notes", []), **{SIZE_FAULT: fault}
    )
