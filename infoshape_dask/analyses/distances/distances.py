"""The matrix of shape distances, within a cohort or between two."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from pydantic import field_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.distances.measure import MetricOptions
from infoshape_dask.analyses.preparation.align import align_to, aligned
from infoshape_dask.engine.matrix import DIMS, lazy_matrix, write_matrix
from infoshape_dask.engine.saving import new_store, write_group
from infoshape_dask.engine.tiles import affordable_side, strips
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.geometry.metrics import metric_class
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.store import load
from infoshape_dask.options import Source, takes

DISTANCE = "distance"
_LARGE_SIDE = 2048


def _largest_side(specimens: int) -> int:
    """Small tiles stay in the cache and share out well; large ones keep a large matrix to fewer files."""
    return 1024 if specimens <= 1 << 15 else _LARGE_SIDE


class Distances(MetricOptions):
    """The distance between every two specimens."""

    other: Annotated[str, Source] | None = None
    """A second cohort, which takes the first one's frame and variances. By default the cohort meets itself."""
    dtype: Literal["float32", "float64"] = "float32"
    """The precision of the arithmetic and of the matrix."""

    @field_validator("dtype", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        return next(
            (name for name in ("float32", "float64") if value in (np.dtype(name), getattr(np, name))), value
        )

    def matrix(self, cohort: xr.Dataset, other: xr.Dataset | None, store: Location | None) -> xr.Dataset:
        """The result: lazy, or written to `store`, where the tiles of an interrupted run are kept."""
        cohorts = [aligned(cohort)]
        if other is not None:
            cohorts.append(align_to(cohorts[0], other))
        metric = self.measure(*cohorts, dtype=self.dtype)
        side = _largest_side(max(each.sizes["specimen"] for each in cohorts)) if store else _LARGE_SIDE
        rows = strips(cohorts[0], metric, side)
        columns = None if other is None else strips(cohorts[1], metric, side)
        lazy = {} if store else lazy_matrix(rows, columns, metric)
        ids = schema.labels(specimen=cohorts[0]["specimen"].data, other=cohorts[-1]["specimen"].data)
        variables = {name: (DIMS, data) for name, data in lazy.items()}
        result = schema.dataset("distances", variables, ids, options=self.model_dump(mode="json"))
        if store is None:
            return result
        chunk = affordable_side(type(metric), cohorts[0].sizes["landmark"], cohorts[0].sizes["axis"], side)
        write_group(result, store, write_matrix(rows, columns, metric, chunk, store))
        return load(store)

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.matrix(cohort, job.cohort(self.other) if self.other else None, job.store)

    def cost(self, size: Size) -> Cost:
        side = affordable_side(self.metric_kind, size.landmarks, size.dim, _largest_side(size.specimens))
        others = size.count(self.other) if self.other else size.specimens
        entries, loads = size.specimens * others, math.ceil(others / side)
        width = np.dtype(self.dtype).itemsize
        return Cost(
            seconds=entries * (self.pair_seconds(size) * width / (4 if self.other else 8) + 5e-10 * width)
            + loads * size.values * 4e-9,
            files=math.ceil(size.specimens / side) * loads + 4,
            disk=entries * width,
            worker_memory=4 * min(side**2, entries) * width + (96 << 20),
            tile=side,
            instead="kmeans, cluster, hierarchical and neighbors need no matrix; or select fewer specimens",
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        rows, columns = result[DISTANCE].shape
        lines = [f"Measured the {rows:,} × {columns:,} matrix of {self.metric} distances."]
        flag = metric_class(self.metric).flag
        if flag and (count := int(result[flag].sum()) // (1 if self.other else 2)):
            lines.append(f"{count:,} pairs are {flag}; the array `{flag}` marks them.")
        return lines


@takes(Distances)
def distances(
    cohort: xr.Dataset,
    other: xr.Dataset | None = None,
    *,
    store: Place | None = None,
    metric: str = "fisher-rao",
    covariance: Form = "diagonal",
    sigma: float | None = None,
    quantile: float = 0.5,
    alpha: float = 0.0,
    dtype: DTypeLike = "float32",
) -> xr.DataArray:
    """Compute the matrix of shape distances.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    other
        A second cohort, which takes the first one's frame and variances. By default the cohort meets itself.
    store
        A new Zarr store, to which the matrix is written tile by tile. Without one, the matrix is lazy.
    metric
        The distance between shapes.
    covariance
        Each landmark's covariance: a variance for each axis, one for all landmarks (round), or a full matrix.
    sigma
        The one σ of a round covariance, or the width of a mixture's components. By default it comes from the
        cohort.
    quantile
        Which quantile of the coordinates' variances a round covariance takes.
    alpha
        The α of the α-divergence. At 0 it gives the Hellinger distance, and near ±1 the Kullback-Leibler
        divergence.
    dtype
        The precision of the arithmetic and of the matrix.

    Returns
    -------
    The distances over (`specimen`, `other`). A specimen with missing landmarks has NaN. Under the `mixture`
    metric, the coordinate `unconverged` marks doubtful pairs.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.distances(cohort, metric="wasserstein").shape
    (60, 60)
    """
    analysis = Distances.given(locals(), other=None)
    if store is None:
        result = analysis.matrix(cohort, other, None)
    else:
        with new_store(store) as location:
            result = analysis.matrix(cohort, other, location)
    return result.set_coords(list(set(result.data_vars) - {DISTANCE}))[DISTANCE].assign_attrs(result.attrs)
