"""Removing the effect of covariates, such as size (allometry), sex or site."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.analyses.preparation.steps.covariates import Columns
from infoshape_dask.cohorts.moments import fitted_moments, with_own
from infoshape_dask.options import takes
from infoshape_dask.stats.sizes import source_noted

VARIANCE_REMOVED = schema.Variable(
    "variance_removed",
    (),
    "the share of the shape variance that was removed: within the groups, if there are any",
)
TOTAL_REMOVED = schema.Variable("total_variance_removed", (), "the share of the whole cohort's variance")


class Adjust(Analysis):
    """Replace each shape by the mean plus its residual from a linear regression on covariates."""

    replaces_cohort: ClassVar[bool] = True

    covariates: Columns
    """Columns to regress on. Text is a category and a number a slope; `log(centroid_size)` takes the logarithm,
    and `factor(site)` takes numbers as categories."""
    within: str | None = None
    """A column of groups. The slopes are pooled within them, so that their differences are not taken for one."""

    def apply(self, cohort: xr.Dataset) -> xr.Dataset:
        """The adjusted cohort."""
        cohort = aligned(cohort)
        result, share = adjustment.adjusted(cohort, self.covariates, self.within)
        before = np.einsum("kaa", fitted_moments(cohort).covariance).sum()
        after = np.einsum("kaa", result[schema.LANDMARK_COVARIANCE.name].values).sum()
        result = result.drop_vars(schema.MEMBER_OF.name) if "replicate" in result.dims else result
        result = with_own(
            result, VARIANCE_REMOVED(share) | TOTAL_REMOVED(1 - after / before if before else 0.0)
        )
        sources = (each.source for each in adjustment.of(result)[-1].covariates if each.source)
        return schema.noted(result, *(note for column in sources for note in source_noted(column)))

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.apply(cohort)

    def cost(self, size: Size) -> Cost:
        return Cost(
            size.values * 3e-8,
            disk=size.values * 8,
            worker_memory=96 << 20,
            driver_memory=(size.specimens if self.within else size.held) * (64 + 48 * len(self.covariates)),
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        share = float(result[VARIANCE_REMOVED.name])
        where = f" within each {self.within}" if self.within else ""
        return [
            f"Adjusting for {', '.join(self.covariates)} removed {share:.0%} of the shape variance{where}."
        ]


@takes(Adjust)
def adjust(cohort: xr.Dataset, covariates: str | Sequence[str], *, within: str | None = None) -> xr.Dataset:
    """Remove the effect of covariates on shape.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    covariates
        Columns to regress on. Text is a category and a number a slope; `log(centroid_size)` takes the logarithm,
        and `factor(site)` takes numbers as categories.
    within
        A column of groups. The slopes are pooled within them, so that their differences are not taken for one.

    Returns
    -------
    The aligned cohort less that effect. `variance_removed` is the share of the variance that went, within the
    groups if there are any, and `total_variance_removed` that of the whole cohort's. The slopes are kept as
    `covariate_effect`, and a model fitted to the result removes them from new specimens.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> float(isd.adjust(cohort, "factor(group)")["variance_removed"]) > 0.5
    True
    """
    return Adjust.given(locals()).apply(cohort)
