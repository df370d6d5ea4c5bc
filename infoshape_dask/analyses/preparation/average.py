"""One mean shape for each individual or group."""

from collections.abc import Sequence
from dataclasses import replace
from operator import add
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.analyses.preparation.steps.covariates import Columns
from infoshape_dask.cohorts.flags import FEW, told
from infoshape_dask.cohorts.moments import fitted_moments, with_own
from infoshape_dask.cohorts.patterns import with_id_columns
from infoshape_dask.engine import columns, grouped, summaries, taking
from infoshape_dask.engine.columns import Column, blank_of
from infoshape_dask.engine.levels import in_order
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.io.seals import sealed
from infoshape_dask.options import takes
from infoshape_dask.stats.group_means import FEWEST_FOR_VARIANCES, GroupMeans, without_outliers
from infoshape_dask.stats.predictors import as_text

REPEATABILITY = schema.Variable(
    "repeatability",
    (),
    "the intraclass correlation of a Procrustes analysis of variance; NaN without replicates",
)


class Average(Analysis):
    """Average aligned specimens, such as the digitisations of one wing or the leaves of one vine."""

    replaces_cohort: ClassVar[bool] = True

    by: Columns
    """The column, or the columns, that the specimens of one average share."""
    pattern: str | None = None
    """A regular expression that takes columns from the ids: `(?P<individual>.+)_(?P<side>[LR])`."""
    variances: bool = False
    """Give each mean its group's covariances, for the Fisher-Rao and Wasserstein distances to use."""

    def apply(self, cohort: xr.Dataset) -> xr.Dataset:
        """The averaged cohort, in the order in which its groups first appear."""
        cohort = schema.require_cohort(cohort)
        if self.pattern is not None:
            cohort = with_id_columns(cohort, self.pattern, self.by[0])
        cohort = aligned(cohort)
        groups, heads, ids = self._groups(cohort)
        member_of = np.where(columns.named(cohort, schema.INCOMPLETE.name), np.int32(schema.LEFT_OUT), groups)
        if not summaries.count(member_of >= 0):
            raise InfoshapeError(f"no complete specimen has a value of {' and '.join(self.by)}")
        members = without_outliers(cohort, member_of, len(ids))
        has_usual = grouped.sizes(members, len(ids), ~columns.named(cohort, schema.OUTLIER.name)) > 0
        means = GroupMeans.of(cohort, members, len(ids), self.variances)
        covariance = means.floored_scatter() if self.variances else means.covariance
        variables = (
            schema.frame_variables(cohort)
            | _columns(cohort, self.by, groups, members, heads)
            | schema.COORDINATES(means.coordinates)
            | ({} if covariance is None else schema.COVARIANCE(covariance))
            | schema.REPLICATES(means.counts)
            | schema.INCOMPLETE(means.counts == 0)
            | schema.OUTLIER(~has_usual & (means.counts > 0))
        )
        along = schema.labels(specimen=ids, landmark=cohort["landmark"].values, axis=cohort["axis"].values)
        result = sealed(schema.dataset("cohort", variables, along).assign_attrs(cohort.attrs))
        result = with_own(result, schema.MEMBER_OF(member_of) | REPEATABILITY(means.repeatability(has_usual)))
        result = adjustment.recorded(result, [replace(item, settled=True) for item in adjustment.of(cohort)])
        result = result.assign(schema.LANDMARK_COVARIANCE(fitted_moments(result).covariance))
        return schema.noted(result, *self._notes(cohort, groups, means.counts))

    def _groups(self, cohort: xr.Dataset) -> tuple[Column, Subset, Column]:
        """Each specimen's group, and each group's first row and id."""
        given = [columns.named(cohort, name) for name in self.by]
        groups, heads = in_order(*given)
        ids = columns.given(columns.derived(_id_of, object, *map(heads.of, given)))
        if heads.count and len(twice := taking.marked(~in_order(ids)[1].flags, 1)[0]):
            raise InfoshapeError(f"two groups would have the id {taking.take(ids, twice)[0]}: rename one")
        return groups, heads, ids

    def _notes(self, cohort: xr.Dataset, groups: Column, counts: Column) -> list[str]:
        notes = told(cohort, groups < 0, f"with no {' or '.join(self.by)} left out of the averages", most=FEW)
        if self.variances and (small := summaries.count((counts > 0) & (counts < FEWEST_FOR_VARIANCES))):
            notes.append(
                f"{schema.counted(small, 'group')} of under {FEWEST_FOR_VARIANCES} specimens given the "
                "variances pooled within all groups."
            )
        return notes

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.apply(cohort)

    def cost(self, size: Size) -> Cost:
        return Cost(
            size.values * 2e-8 + size.specimens * 2e-6,
            disk=size.values * 8 * (1 + self.variances * size.dim),
            worker_memory=64 << 20,
            driver_memory=size.held * 160,
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        counts = result.variables[schema.REPLICATES.name].data
        specimens = schema.counted(int(summaries.folded(np.sum, add, counts)), "specimen")
        lines = [f"Averaged {specimens} into {summaries.count(counts):,}, by {' and '.join(self.by)}."]
        if np.isfinite(share := float(result[REPEATABILITY.name])):
            lines.append(
                f"Repeatability is {share:.2f}: that share of the shape variance lies between the averages."
            )
        return lines

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return {"replicates": result[schema.REPLICATES.name]}


def _columns(
    cohort: xr.Dataset, by: Sequence[str], groups: Column, members: Column, heads: Subset
) -> dict[str, xr.Variable]:
    """Columns that no group disagrees on are kept. Otherwise measurements are averaged, and the rest are dropped."""
    ours = [item.name for item in (schema.CENTROID_SIZE, schema.ASYMMETRY, schema.SOURCE_FILE)]
    found, count = {}, heads.count
    for name in (*schema.user_columns(cohort), *(name for name in ours if name in cohort)):
        values = columns.named(cohort, name)
        shared = columns.given(heads.of(values))
        if name not in by and not _agree(values, shared, groups):
            if values.dtype.kind != "f":
                continue
            known = np.where(np.isnan(values), schema.LEFT_OUT, members)
            sizes = grouped.sizes(known, count)
            shared = grouped.sizes(known, count, values) / np.where(sizes > 0, sizes, np.nan)
        taken = [*cohort.variables, *schema.MEMBER_OF.dims]
        kept = schema.input_name(name, taken) if name == "replicate" else name
        found[kept] = xr.Variable("specimen", shared, cohort[name].attrs)
    for flag in (schema.RELABELLED, schema.MIRRORED, schema.ESTIMATED):
        if flag.name in cohort:
            found |= flag(grouped.sizes(members, count, columns.named(cohort, flag.name)) > 0)
    return found


def _id_of(*values: NDArray[Any]) -> NDArray[np.object_]:
    parts = (map(as_text, each.tolist()) for each in values)
    return np.array(["_".join(part) for part in zip(*parts, strict=True)], object)


def _agree(values: Column, shared: Column, groups: Column) -> bool:
    """Whether every specimen has its group's `shared` value."""
    return not summaries.folded(
        _differing, add, values, grouped.spread(shared, groups, blank_of(shared)), groups
    )


def _differing(ours: NDArray[Any], theirs: NDArray[Any], groups: Labels) -> int:
    return int(np.count_nonzero((ours != theirs) & ~(pd.isna(ours) & pd.isna(theirs)) & (groups >= 0)))


@takes(Average)
def average(
    cohort: xr.Dataset, *, by: str | Sequence[str], pattern: str | None = None, variances: bool = False
) -> xr.Dataset:
    """Average the aligned specimens of each individual or group.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    by
        The column, or the columns, that the specimens of one average share.
    pattern
        A regular expression that takes columns from the ids: `(?P<individual>.+)_(?P<side>[LR])`.
    variances
        Give each mean its group's covariances, for the Fisher-Rao and Wasserstein distances to use.

    Returns
    -------
    An aligned cohort with one specimen for each value of `by`. It has `replicates` (how many went into each
    mean), their `repeatability`, and `member_of` (each earlier specimen's row, or -1). It keeps the columns that
    agree within every group.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.average(cohort, by="group").sizes["specimen"]
    3
    """
    return Average.given(locals()).apply(cohort)
