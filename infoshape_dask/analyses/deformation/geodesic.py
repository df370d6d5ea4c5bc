"""The shortest path between two shapes."""

from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field, field_validator, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.deformation.ends import SpecimenId, pick, shape_of, shapes_of, superimposed
from infoshape_dask.analyses.deformation.series import (
    COORDINATES,
    DEFAULT_TIMES,
    SIGMA,
    Times,
    require_paths,
    require_room,
    series_csv,
)
from infoshape_dask.analyses.distances.measure import MetricName
from infoshape_dask.cohorts.frame import is_aligned
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import CovarianceModel, variances
from infoshape_dask.geometry.metrics import metric_class
from infoshape_dask.geometry.metrics.base import Setting, Shapes
from infoshape_dask.geometry.mixture.width import check_landmarks, mixture_width
from infoshape_dask.options import Options, takes

LENGTH = schema.Variable("length", (), "the distance between the two ends")
ENERGY = schema.Variable("energy", (), "the square of the length")
CONVERGED = schema.Variable("converged", (), "whether finer steps in time left the length unchanged")
WIDTH = schema.Variable(SIGMA.name, (), "the width of the mixture's components")
TRACK = schema.Variable(
    "track", ("step", "landmark", "axis"), "even steps from end to end, which a warp follows"
)

_STEPS = np.linspace(0, 1, 17)


class Width(Options):
    """The σ of all landmarks."""

    sigma: float | None = Field(default=None, gt=0)
    """One σ for every landmark, in aligned units. By default the variances are the cohort's, and the width of a
    mixture is half the usual spacing of its landmarks."""


class Route(Width):
    """Which geodesic joins two shapes."""

    metric: MetricName = "fisher-rao"
    """The geometry in which the path is shortest."""
    covariance: Literal["diagonal", "round"] = "diagonal"
    """Each landmark's covariance: a variance for each axis, or one for all."""

    @field_validator("metric", mode="before")
    @classmethod
    def _has_paths(cls, metric: Any) -> Any:
        return require_paths(metric, "solved", "closed-form")

    @property
    def is_solved(self) -> bool:
        """Whether the path is one of mixtures, which a solver finds between its two ends only."""
        return metric_class(self.metric).paths == "solved"

    def path(self, a: xr.Dataset, b: xr.Dataset, times: Array = _STEPS) -> xr.Dataset:
        """The geodesic from one specimen to another, at `times`."""
        a, b = superimposed(a, b)
        ends, mean = shapes_of(a, b), a[schema.MEAN_SHAPE.name].values
        require_room(len(times), mean.size)
        sampled = np.concatenate([times, _STEPS])
        if self.is_solved:
            shapes, variables = self._mixture(ends, mean, sampled)
        else:
            shapes, sigmas, length = self._gaussian(ends, a, b, sampled)
            variables = SIGMA(sigmas[: len(times)]) | LENGTH(length)
        variables |= COORDINATES(shapes[: len(times)]) | TRACK(shapes[len(times) :]) | schema.MEAN_SHAPE(mean)
        ids = [schema.named(end, [0]) for end in (a, b)]
        result = schema.dataset("geodesic", variables, a, ends=ids, options=self.model_dump(mode="json"))
        if not result.get(CONVERGED.name, True):
            result = schema.noted(
                result, f"The path from {ids[0]} to {ids[1]} did not converge: try another sigma."
            )
        return result.assign_coords(time=times)

    def _mixture(self, ends: Array, mean: Array, times: Array) -> tuple[Array, dict[str, xr.Variable]]:
        from infoshape_dask.geometry.mixture.solver import solve

        check_landmarks(len(mean), "metric='mixture'")
        width = mixture_width(mean, self.sigma)
        path = solve(*ends / width)
        found = LENGTH(path.length) | ENERGY(path.length**2) | CONVERGED(path.converged) | WIDTH(width)
        return path.at(times) * width, found

    def _gaussian(
        self, ends: Array, a: xr.Dataset, b: xr.Dataset, times: Array
    ) -> tuple[Array, Array, float]:
        model = CovarianceModel("round", self.sigma) if self.sigma else CovarianceModel(self.covariance)
        shared = model.carried(a[schema.LANDMARK_COVARIANCE.name].values)
        own = schema.COVARIANCE.name
        covariances = np.stack([end[own].values[0] if own in end else shared for end in (a, b)])
        unfloored = CovarianceModel(self.covariance, floor=0.0)
        metric = metric_class(self.metric)(Setting(ends[0], covariances[0], unfloored, np.dtype(float), True))
        features = metric.features(Shapes(ends, covariances))
        length = float(metric.tile(features, features)[0][0, 1])
        variance, isotropic = variances(covariances), self.covariance == "round"
        sigmas = np.sqrt(variance.mean(axis=-1, keepdims=True) if isotropic else variance)
        return *metric.path(ends, sigmas * np.ones_like(ends), times, isotropic), length


class TimedRoute(Route):
    """A geodesic, and the times at which it is wanted."""

    times: Times | None = None
    """When to give the shape; the ends are at 0 and 1. By default, 21 even times between them."""

    @model_validator(mode="after")
    def _within_ends(self) -> Self:
        if self.is_solved and not all(0 <= time <= 1 for time in self.times or ()):
            raise ValueError(
                "a mixture path ends at times 0 and 1: to go beyond, use 'fisher-rao' or 'wasserstein'"
            )
        return self

    def sampled(self, a: xr.Dataset, b: xr.Dataset) -> xr.Dataset:
        return self.path(a, b, np.array(self.times or np.linspace(0, 1, DEFAULT_TIMES)))


class Between(Analysis):
    """An analysis of two of a job's specimens."""

    start: SpecimenId
    """The id of the specimen at time 0."""
    end: SpecimenId
    """The id of the specimen at time 1."""

    def ends(self, cohort: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
        return pick(cohort, self.start), pick(cohort, self.end)


class Geodesic(TimedRoute, Between):
    """The shortest path between two specimens."""

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.sampled(*self.ends(cohort))

    def cost(self, size: Size) -> Cost:
        if self.is_solved:
            check_landmarks(size.landmarks, "metric='mixture'")
        return Cost(seconds=metric_class(self.metric).pair_seconds(size.landmarks, size.dim))

    def summary(self, result: xr.Dataset) -> list[str]:
        length = float(result[LENGTH.name])
        return [f"The {self.metric} geodesic from {self.start} to {self.end} has length {length:.4g}."]

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        return {".csv": series_csv(result)}


@takes(TimedRoute)
def geodesic(
    a: xr.Dataset,
    b: xr.Dataset,
    *,
    sigma: float | None = None,
    metric: str = "fisher-rao",
    covariance: Literal["diagonal", "round"] = "diagonal",
    times: ArrayLike | None = None,
) -> xr.Dataset:
    """Find the shortest path between two shapes.

    Parameters
    ----------
    a
        The shape at time 0: a cohort of one specimen, such as `aligned.isel(specimen=[0])`.
    b
        The shape at time 1. Ends that are not aligned are superimposed together.
    sigma
        One σ for every landmark, in aligned units. By default the variances are the cohort's, and the width of a
        mixture is half the usual spacing of its landmarks.
    metric
        The geometry in which the path is shortest.
    covariance
        Each landmark's covariance: a variance for each axis, or one for all.
    times
        When to give the shape; the ends are at 0 and 1. By default, 21 even times between them.

    Returns
    -------
    `coordinates` over `time`, `sigma` and `length`, and under the `mixture` metric `energy` and `converged`.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> a, b = (isd.align(cohort).isel(specimen=[row]) for row in (0, 1))
    >>> isd.geodesic(a, b, times=[0.5])["coordinates"].shape
    (1, 8, 2)
    """
    return TimedRoute.given(locals()).sampled(a, b)


@takes(Width)
def metric_tensor(shape: xr.Dataset, *, sigma: float | None = None) -> xr.DataArray:
    """Compute the Fisher information of a shape's mixture, in its coordinates as they are.

    Parameters
    ----------
    shape
        A cohort of one specimen.
    sigma
        One σ for every landmark, in aligned units. By default the variances are the cohort's, and the width of a
        mixture is half the usual spacing of its landmarks.

    Returns
    -------
    The tensor over (`landmark`, `axis`, `other_landmark`, `other_axis`).

    Examples
    --------
    >>> isd.metric_tensor(isd.simulate(1, landmarks=4)).shape
    (4, 2, 4, 2)
    """
    from infoshape_dask.geometry.mixture.speed import tensor

    points = shape_of(shape, "shape")
    check_landmarks(len(points), "metric_tensor")
    spaced = shape[schema.MEAN_SHAPE.name].values if is_aligned(shape) else points
    width = mixture_width(spaced, Width.parse({"sigma": sigma}).sigma)
    labels = {prefix + dim: shape[dim].values for prefix in ("", "other_") for dim in ("landmark", "axis")}
    return xr.DataArray(
        tensor(points / width) / width**2, labels, list(labels), "metric_tensor", {"sigma": width}
    )
