"""Exact nearest neighbours, within a cohort or among the specimens of another."""

from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.distances.flags import with_flagged
from infoshape_dask.analyses.distances.measure import MetricOptions
from infoshape_dask.analyses.distances.nearest import nearest
from infoshape_dask.analyses.preparation.align import align_to, aligned
from infoshape_dask.engine import taking
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.covariance import Form
from infoshape_dask.options import Source, takes

_DIMS = ("specimen", "rank")
INDEX = schema.Variable("index", _DIMS, "the neighbour's row, from 0; -1 for a specimen that is left out")
DISTANCE = schema.Variable("distance", _DIMS, "the distance to the neighbour")
NEAREST = schema.Variable("nearest", ("specimen",), "the id of the nearest neighbour")

MAX_NEIGHBOURS = 10_000


class Neighbors(MetricOptions):
    """Each specimen's nearest neighbours."""

    count: int = Field(default=10, ge=1, le=MAX_NEIGHBOURS)
    """How many neighbours to find."""
    reference: Annotated[str, Source] | None = None
    """A cohort in which to find them, whose frame and variances are then used. By default, the cohort itself."""

    def find(self, cohort: xr.Dataset, reference: xr.Dataset | None = None) -> xr.Dataset:
        """The neighbours of `cohort`'s specimens among its others, or among those of `reference`."""
        among = aligned(cohort if reference is None else reference)
        cohort = among if reference is None else align_to(among, cohort)
        self._check(int((~schema.column(among, schema.INCOMPLETE.name)).sum()) - (reference is None))
        metric = self.measure(among, cohort)
        found = nearest(cohort, None if reference is None else among, metric, self.count)
        first = found.column[:, 0]
        ids = np.where(first < 0, "", taking.take(among.variables["specimen"].data, first).astype(object))
        variables = (
            INDEX(found.column) | DISTANCE(np.where(found.column < 0, np.nan, found.distance)) | NEAREST(ids)
        )
        result = schema.dataset("neighbors", variables, cohort, options=self.model_dump(mode="json"))
        return with_flagged(result, metric, found.flagged)

    def _check(self, candidates: int) -> None:
        if self.count > candidates:
            raise InfoshapeError(
                f"cannot find {schema.counted(self.count, 'neighbour')} among "
                f"{schema.counted(candidates, 'other complete specimen')}: lower count"
            )

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.find(cohort, job.cohort(self.reference) if self.reference else None)

    def cost(self, size: Size) -> Cost:
        others = size.count(self.reference) if self.reference else size.specimens
        if not self.reference:
            self._check(others - 1)
        pairs = size.specimens * others / (1 if self.reference else 2)
        kept = 12 * size.specimens * self.count
        return Cost(
            seconds=pairs * self.pair_seconds(size) / 2
            + size.specimens * self.count * 5e-7
            + size.values * 1e-8,
            serial_seconds=kept * 2e-8,
            disk=kept,
            worker_memory=(96 << 20) + min(kept, 12 * self.count << 15),
            driver_memory=4 * kept,
            instead="lower count",
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        usual = np.nanmedian(result[DISTANCE.name][:, 0].values)
        return [
            f"Found {schema.counted(self.count, 'neighbour')} of each specimen. "
            f"The median {self.metric} distance to the nearest is {usual:.4g}."
        ]

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return {"nearest": result[NEAREST.name], "distance": result[DISTANCE.name].isel(rank=0)}


@takes(Neighbors)
def neighbors(
    cohort: xr.Dataset,
    count: int = 10,
    *,
    reference: xr.Dataset | None = None,
    metric: str = "fisher-rao",
    covariance: Form = "diagonal",
    sigma: float | None = None,
    quantile: float = 0.5,
    alpha: float = 0.0,
) -> xr.Dataset:
    """Find each specimen's nearest neighbours, exactly.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    count
        How many neighbours to find.
    reference
        A cohort in which to find them, whose frame and variances are then used. By default, the cohort itself.
    metric, covariance, sigma, quantile, alpha
        The distance between shapes, as for `distances`.

    Returns
    -------
    Their `index` and `distance` (`specimen`, `rank`), nearest first and with ties going to the lower index, and
    the id of the `nearest`. A specimen with missing landmarks has -1 and NaN.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.neighbors(cohort, 5)["index"].shape
    (60, 5)
    """
    return Neighbors.given(locals(), reference=None).find(cohort, reference)
