"""A job's analyses that need two groups, when its clustering has found one. That is a finding, and no failure."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, OneGroupError

_KIND = "skipped"
REASON = schema.Variable("reason", (), "why the analysis was skipped")


def result_of(analysis: Analysis, cohort: xr.Dataset, job: Context) -> xr.Dataset:
    """What `analysis` finds, or a result that holds only the reason for which it was skipped."""
    named = [value for _, value in analysis if isinstance(value, str) and value in job.results]
    if missing := [name for name in named if why_skipped(job.results[name])]:
        return _skipped(f"it needs the result of {missing[0]}")
    try:
        return analysis.run(cohort, job)
    except OneGroupError as error:
        undivided = [name for name, result in job.results.items() if _is_one_cluster(result)]
        if not undivided:
            raise
        return _skipped(f"{undivided[-1]} found one group: {error}")


def why_skipped(result: xr.Dataset) -> list[str]:
    """The summary of a result that was skipped, and nothing for any other."""
    return [str(result[REASON.name].values)] if result.attrs.get("kind") == _KIND else []


def _is_one_cluster(result: xr.Dataset) -> bool:
    return schema.LABEL.name in result and result.sizes.get("cluster") == 1


def _skipped(reason: str) -> xr.Dataset:
    return schema.dataset(_KIND, REASON(np.array(f"Skipped, because {reason}.", object)))
