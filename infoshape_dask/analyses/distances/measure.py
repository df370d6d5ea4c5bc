"""The options that choose a metric, shared by every analysis that measures distances."""

from dataclasses import replace
from operator import and_
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from pydantic import Field, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Size
from infoshape_dask.engine.shape_blocks import shape_blocks
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import CovarianceModel, Form
from infoshape_dask.geometry.metrics import METRICS, metric_class
from infoshape_dask.geometry.metrics.base import Metric, Setting, Shapes

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]


class MetricOptions(Analysis):
    """An analysis that measures distances between shapes."""

    metric: MetricName = "fisher-rao"
    """The distance between shapes."""
    covariance: Form = "diagonal"
    """Each landmark's covariance: a variance for each axis, one for all landmarks (round), or a full matrix."""
    sigma: float | None = Field(default=None, gt=0)
    """The one σ of a round covariance, or the width of a mixture's components. By default it comes from the cohort."""
    quantile: float = Field(default=0.5, ge=0, le=1)
    """Which quantile of the coordinates' variances a round covariance takes."""

    @model_validator(mode="after")
    def _used(self) -> Self:
        if self.covariance != "round":
            if self.sigma is not None and not self.metric.startswith("mixture"):
                raise ValueError("sigma applies to covariance='round' and to the mixture metrics")
            if self.quantile != 0.5:
                raise ValueError("quantile applies to covariance='round'")
        return self

    def pair_seconds(self, size: Size) -> float:
        """Roughly what one distance costs, for the plan."""
        return metric_class(self.metric).pair_seconds(size.landmarks, size.dim)

    def setting(self, frame: xr.Dataset, dtype: DTypeLike = np.float32) -> Setting:
        """The mean and variances of an aligned cohort or a model, under these options."""
        model = CovarianceModel(self.covariance, self.sigma, self.quantile)
        mean, scatter = (frame[item.name].values for item in (schema.MEAN_SHAPE, schema.LANDMARK_COVARIANCE))
        return Setting(mean, scatter, model, np.dtype(dtype))

    def measure(self, *cohorts: xr.Dataset, dtype: DTypeLike = np.float32) -> Metric[Any]:
        """The metric for aligned `cohorts`, which are all in the first one's frame."""
        kind, setting = metric_class(self.metric), self.setting(cohorts[0], dtype)
        own = [schema.COVARIANCE.name in cohort for cohort in cohorts]
        setting = replace(setting, unequal=any(own))
        if all(own):
            first = cohorts[0][schema.COVARIANCE.name].variable[0].values
            setting = replace(setting, scatter=first, model=replace(setting.model, floor=0.0))
            if self.covariance == "full":  # which Fisher-Rao can measure only if all specimens share it
                shared = all(shape_blocks(cohort).map(_all_carry, first).fold(and_) for cohort in cohorts)
                setting = replace(setting, unequal=not shared)
        return kind(setting)


def _all_carry(shapes: Shapes, covariance: Array) -> bool:
    assert shapes.covariance is not None
    scale = np.abs(covariance).max(axis=(1, 2), keepdims=True)
    return bool((np.abs(shapes.covariance - covariance) <= 1e-12 * scale).all())
