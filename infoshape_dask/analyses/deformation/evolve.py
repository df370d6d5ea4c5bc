"""Mean shapes in time, along geodesics between the observed ones (De Sanctis and Gattone 2020, section 3)."""

from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from pydantic import field_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.deformation.series import (
    COORDINATES,
    DEFAULT_TIMES,
    SIGMA,
    Times,
    require_paths,
    require_room,
    series_csv,
    table_csv,
)
from infoshape_dask.analyses.deformation.smoothing import Course, course
from infoshape_dask.analyses.deformation.timepoints import TimePoints, time_points, times_of
from infoshape_dask.analyses.distances.measure import MetricName
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cohorts.flags import FEW, fitted_flags, told
from infoshape_dask.engine import columns
from infoshape_dask.engine.levels import recoded
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.geodesics import straight
from infoshape_dask.geometry.metrics import metric_class
from infoshape_dask.options import takes

OBSERVED_GROUP = schema.Variable("observed_group", ("observed",), "the group of each time point")
OBSERVED_TIME = schema.Variable("observed_time", ("observed",), "the time of each time point")
COUNT = schema.Variable("observed_count", ("observed",), "the specimens at each time point")
OBSERVED = schema.Variable("observed_shape", ("observed", "landmark", "axis"), "their mean shape")
ERROR = schema.Variable(
    "error", ("observed", "task"), "how far off the geodesic is when that time is left out"
)
STRAIGHT_ERROR = schema.Variable("straight_error", ("observed", "task"), "the same for a straight line")
SMOOTHED = schema.Variable("smoothed", ("group",), "whether the path passes among the observed means")
R2 = schema.Variable("r2", ("group",), "the path's share of the variance, less what chance gives")

# The two time points from which one is estimated, relative to it.
_TASKS = {"interpolate": (-1, 1), "predict": (-2, -1)}

Indices = NDArray[np.intp]


class Evolve(Analysis):
    """Mean shapes with their variances at any time."""

    time: str
    """The column that holds each specimen's time or age, as a number."""
    at: Times | None = None
    """The times wanted, between the observed ones or beyond them. By default, 21 from the first to the last."""
    by: str | None = None
    """A column of groups or individuals, each of which evolves by itself."""
    metric: MetricName = "fisher-rao"
    """The geometry in which shapes move."""
    smooth: Literal["auto", "never"] = "auto"
    """Smooth the path where the observed means are mostly sampling error (auto), or pass through each (never)."""

    @field_validator("metric", mode="before")
    @classmethod
    def _has_paths(cls, metric: Any) -> Any:
        return require_paths(metric, "closed-form")

    def apply(self, cohort: xr.Dataset) -> xr.Dataset:
        """The shapes at the times wanted, and the errors at those observed."""
        cohort = schema.require_cohort(cohort)
        times = times_of(cohort, self.time)
        groups, names = recoded(
            schema.codes, columns.named(cohort, self.by) if self.by else np.zeros_like(times, int)
        )
        cohort, placed = aligned(cohort), np.isfinite(times) & (groups >= 0)
        used = columns.given(fitted_flags(cohort)) & placed
        points = time_points(cohort, times, groups, used, self.smooth == "auto")
        if not (np.diff(points.groups) == 0).any():
            within = f" within one {self.by}" if self.by else ""
            raise InfoshapeError(f"evolve needs complete specimens at two values of {self.time}{within}")
        at = np.array(self.at or np.linspace(points.times.min(), points.times.max(), DEFAULT_TIMES))
        require_room(len(names) * len(at), points.means[0].size)

        bounds = np.searchsorted(points.groups, np.arange(len(names) + 1))
        courses = {
            int(group): course(points.take(slice(*bounds[group : group + 2])), self.smooth == "auto")
            for group in np.flatnonzero(np.diff(bounds) > 1)
        }
        smoothed, explained = np.zeros(len(names), bool), np.full(len(names), np.nan)
        for group, found in courses.items():
            smoothed[group], explained[group] = found.errors is not None, found.explained
        variables = self._errors(points, courses) | SMOOTHED(smoothed) | R2(explained)
        variables |= OBSERVED_GROUP(names[points.groups]) | OBSERVED_TIME(points.times)
        variables |= COUNT(points.counts) | OBSERVED(points.means)
        result = schema.dataset("evolve", variables, cohort, options=self.model_dump(mode="json"))
        estimates = self._estimates(courses, (len(names), len(at), *points.means.shape[1:]), at)
        for variable, values in zip((COORDINATES, SIGMA), estimates, strict=True):
            result[variable.name] = ("group", *variable.dims), values, {"long_name": variable.meaning}
        result = result.assign_coords(group=names, time=at, task=np.array(list(_TASKS), object))

        needed = " or ".join(filter(None, [self.time, self.by]))
        notes = told(cohort, ~placed, f"left out for no {needed}", most=FEW)
        if lone := int((np.bincount(points.groups, minlength=len(names)) < 2).sum()):
            notes.append(f"{schema.counted(lone, 'group')} seen at fewer than two times, and so left as NaN.")
        result = result if self.by else result.isel(group=0, drop=True).drop_vars(OBSERVED_GROUP.name)
        return schema.noted(result, *notes)

    def _along(self, points: TimePoints, ends: Indices, at: Array) -> tuple[Array, Array, Array]:
        """The means and σ at each time `at`, from its own two time points `ends`; and the straight line's means."""
        first, last = points.times[ends]
        fractions, means = (at - first) / (last - first), points.means[ends]
        path = metric_class(self.metric).path
        return *path(means, points.sigmas[ends], fractions), straight(means, fractions)

    def _estimates(self, courses: dict[int, Course], shape: tuple[int, ...], at: Array) -> Array:
        """Means and σ (2, groups, times, K, d), from the nodes on either side or else the nearest two."""
        estimates = np.full((2, *shape), np.nan)
        for group, (nodes, *_) in courses.items():
            before = np.searchsorted(nodes.times[1:-1], at)
            estimates[:, group] = self._along(nodes, np.stack([before, before + 1]), at)[:2]
        return estimates

    def _errors(self, points: TimePoints, courses: dict[int, Course]) -> dict[str, xr.Variable]:
        count = len(points.times)
        errors = np.full((2, count, len(_TASKS)), np.nan)
        groups = np.pad(points.groups, 2, constant_values=-1)
        for task, offsets in enumerate(_TASKS.values()):
            ends = np.add.outer(offsets, np.arange(count))
            able = (groups[ends + 2] == points.groups).all(axis=0)
            curved, _, line = self._along(points, ends[:, able], points.times[able])
            errors[:, able, task] = np.linalg.norm(np.stack([curved, line]) - points.means[able], axis=(2, 3))
        for group, found in courses.items():
            if found.errors is not None:  # a smooth path is not predicted from two time points
                errors[:, points.groups == group] = np.stack([found.errors, np.nan * found.errors], axis=-1)
        return ERROR(errors[0]) | STRAIGHT_ERROR(errors[1])

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.apply(cohort)

    def cost(self, size: Size) -> Cost:
        return Cost(size.values * 1e-8, worker_memory=32 << 20, driver_memory=size.specimens * 64)

    def summary(self, result: xr.Dataset) -> list[str]:
        groups = f" in {schema.counted(result.sizes['group'], 'group')}" if self.by else ""
        lines = [
            f"Estimated the mean shape at {schema.counted(result.sizes['time'], 'value')} of {self.time}, "
            f"from {result.sizes['observed']:,} observed{groups}."
        ]
        if smoothed := int(np.sum(result.get(SMOOTHED.name, 0))):
            which = f"the path of {schema.counted(smoothed, 'group')}" if self.by else "the path"
            lines.append(f"The observed means are mostly sampling error, so {which} was smoothed.")
        if not changes(result):
            lines.append(f"Shape changes with {self.time} no more than chance would make it seem to.")
        for task, verb in zip(_TASKS, ("Interpolating", "Predicting"), strict=True):
            ours, line = (
                result[item.name].sel(task=task).to_series().mean() for item in (ERROR, STRAIGHT_ERROR)
            )
            if np.isfinite(ours):
                lines.append(
                    f"{verb} a time left out, the mean error is {ours:.3g}; a straight line's is {line:.3g}."
                )
        return lines

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        listed = (OBSERVED_GROUP, OBSERVED_TIME, COUNT, ERROR, STRAIGHT_ERROR)
        errors = result[[item.name for item in listed if item.name in result]]
        return {".csv": series_csv(result), ".errors.csv": table_csv(errors, ERROR.dims)}


def changes(result: xr.Dataset) -> bool:
    """False if the paths, on average, explain no more than chance does."""
    shares = np.atleast_1d(result.get(R2.name, np.nan))
    return bool(np.isnan(shares).all() or np.nanmean(shares) > 0)


@takes(Evolve)
def evolve(
    cohort: xr.Dataset,
    *,
    time: str,
    at: ArrayLike | None = None,
    by: str | None = None,
    metric: str = "fisher-rao",
    smooth: Literal["auto", "never"] = "auto",
) -> xr.Dataset:
    """Interpolate and predict mean shapes in time.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    time
        The column that holds each specimen's time or age, as a number.
    at
        The times wanted, between the observed ones or beyond them. By default, 21 from the first to the last.
    by
        A column of groups or individuals, each of which evolves by itself.
    metric
        The geometry in which shapes move.
    smooth
        Smooth the path where the observed means are mostly sampling error (auto), or pass through each (never).

    Returns
    -------
    The mean shape (`coordinates`) and its `sigma` over `time`, and with `by` over `group` too. `error` is the
    distance from each observed mean to its estimate when it is left out: interpolated from the times on either
    side, or predicted from the two before. `straight_error` is the same for a straight line. `smoothed` says
    whether the path was smoothed, and `r2` what share of the variance it accounts for.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.evolve(cohort, time="group", at=[0.5, 3])["coordinates"].shape
    (2, 8, 2)
    """
    return Evolve.given(locals()).apply(cohort)
