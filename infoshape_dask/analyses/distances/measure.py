"""The options that choose a metric, and the record of that choice which a model keeps."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from operator import and_
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from pydantic import Field, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Size
from infoshape_dask.engine import taking
from infoshape_dask.engine.shape_blocks import shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import CovarianceModel, Form, variances
from infoshape_dask.geometry.metrics import METRICS, metric_class, metrics_where
from infoshape_dask.geometry.metrics.base import WIDEST_RATIO, Metric, Setting, Shapes
from infoshape_dask.io.migration import migrated

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[tuple(METRICS)]


@dataclass(frozen=True)
class MetricRecord:
    """A metric and its settings. A model stores these fields, so their names are part of the stored format."""

    metric: str
    form: Form
    sigma: float | None
    quantile: float
    parameters: Mapping[str, float]  # the metric's own
    cluster_variances: bool = False  # each cluster has its own, as in Type 2

    @classmethod
    def of(cls, model: xr.Dataset) -> Self:
        stored = cls(**migrated(model).attrs[schema.MEASURE])
        if stored.metric not in METRICS:
            raise InfoshapeError(
                f"this model has the unknown metric {stored.metric!r}: upgrade infoshape-dask"
            )
        return stored

    def metric_for(self, *cohorts: xr.Dataset, dtype: DTypeLike = np.float32) -> Metric[Any]:
        """The metric for aligned `cohorts`, which are all in the first one's frame."""
        mean, scatter = (
            cohorts[0][item.name].values for item in (schema.MEAN_SHAPE, schema.LANDMARK_COVARIANCE)
        )
        own = [schema.COVARIANCE.name in cohort for cohort in cohorts]
        model = CovarianceModel(self.form, self.sigma, self.quantile)
        setting = Setting(mean, scatter, model, np.dtype(dtype), any(own), self.parameters)
        # Copies of one shape have no spread, but whatever they are compared with is of their size.
        spread = math.sqrt(variances(scatter).mean()) or float(np.std(mean))
        if self.sigma:
            _require_usable(self.sigma, spread, "sigma", setting)
        if all(own):
            first = taking.take(cohorts[0].variables[schema.COVARIANCE.name].data, [0])[0]
            _require_usable(math.sqrt(variances(first).mean()), spread, "the first specimen's own σ", setting)
            setting = replace(setting, scatter=first, model=replace(model, floor=0.0))
            if self.form == "full":  # which Fisher-Rao can measure only if all specimens share it
                shared = all(shape_blocks(cohort).map(_all_carry, first).fold(and_) for cohort in cohorts)
                setting = replace(setting, unequal=not shared)
        metric = metric_class(self.metric)(setting)
        metric.require_range(spread)
        return metric


_WIDEST_SIGMA = 1e14  # of the spread: the squares of smaller offsets underflow float32


def _require_usable(sigma: float, spread: float, name: str, setting: Setting) -> None:
    least, most = setting.reach(1 / WIDEST_RATIO), setting.reach(_WIDEST_SIGMA)
    if spread and not least <= sigma / spread <= most:
        raise InfoshapeError(
            f"{name} is {sigma:g}, and the aligned coordinates vary by about {spread:.2g}: it must be from "
            f"{least:g} to {most:g} times that"
        )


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
    alpha: float = Field(default=0.0, gt=-1, lt=1)
    """The α of the α-divergence. At 0 it gives the Hellinger distance, and near ±1 the Kullback-Leibler divergence."""

    @model_validator(mode="after")
    def _used(self) -> Self:
        for name in ("sigma", "quantile", "alpha"):
            heeded = self.covariance == "round" and name in _OF_ROUND
            if getattr(self, name) != MetricOptions.model_fields[name].default and not heeded:
                require_option(self.metric, name, "covariance='round'" * (name in _OF_ROUND))
        return self

    @property
    def metric_kind(self) -> type[Metric[Any]]:
        return metric_class(self.metric)

    def pair_seconds(self, size: Size) -> float:
        """Roughly what one distance costs, for the plan."""
        kind = self.metric_kind
        unequal = size.own_sigma or self.record().cluster_variances
        return kind.pair_seconds(size.landmarks, size.dim) * (kind.unequal_cost if unequal else 1)

    def record(self) -> MetricRecord:
        own = {name: getattr(self, name) for name in sorted(self.metric_kind.options - _OF_ROUND)}
        return MetricRecord(self.metric, self.covariance, self.sigma, self.quantile, own)

    def stored(self) -> dict[str, Any]:
        """A model's attributes: the options, for people to read, and the record from which it predicts."""
        return {"options": self.model_dump(mode="json"), schema.MEASURE: asdict(self.record())}

    def measure(self, *cohorts: xr.Dataset, dtype: DTypeLike = np.float32) -> Metric[Any]:
        """The metric for aligned `cohorts`, which are all in the first one's frame."""
        return self.record().metric_for(*cohorts, dtype=dtype)


_OF_ROUND = frozenset({"sigma", "quantile"})


def require_option(metric: str | None, name: str, also: str = "") -> None:
    """For a validator: refuse the option `name` unless `metric` heeds it. It `also` applies elsewhere."""
    if metric is None or name not in metric_class(metric).options:
        heeding = metrics_where(lambda kind: name in kind.options)
        raise ValueError(f"{name} applies to {' and to '.join(filter(None, [also, heeding]))}")


def variants() -> Iterator[tuple[str, dict[str, Any], type[Metric[Any]]]]:
    """Each form of each metric that is worth comparing: its name, its options and its class."""
    for name in METRICS:
        kind = metric_class(name)
        for form, options in kind.variants.items():
            yield f"{name} {form}".strip(), {"metric": name, **options}, kind


def _all_carry(shapes: Shapes, covariance: Array) -> bool:
    assert shapes.covariance is not None
    scale = np.abs(covariance).max(axis=(1, 2), keepdims=True)
    return bool((np.abs(shapes.covariance - covariance) <= 1e-12 * scale).all())
