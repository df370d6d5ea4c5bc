"""Log centroid size as one more score of the joint model."""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.flags import FEW, named
from infoshape_dask.engine import columns, summaries
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.stats.sizes import MEASURED, Sizes, comparable_sizes, own_column


class SizeAxis(NamedTuple):
    """How a size becomes a score."""

    least: float  # of the sizes that were fitted, by which another unit is noticed
    greatest: float
    from_column: bool  # the sizes were the file's own, since the coordinates did not give them
    centre: float = 0.0  # of the logarithms
    weight: float = 1.0

    @classmethod
    def of(cls, sizes: Sizes) -> Self:
        """For a cohort's usable sizes, before it is scaled."""
        return cls(*summaries.extent(sizes.values), sizes.column != MEASURED)

    def scaled(self, sizes: Array, deviation: float, offsets: Array | None = None) -> Self:
        """Centred on `sizes`, with this `deviation` of their scores, or of these `offsets` of their logarithms."""
        logs = np.log(sizes)
        spread = float(np.std(logs if offsets is None else offsets))
        return self._replace(centre=float(logs.mean()), weight=deviation / max(spread, 1e-3))

    def scores(self, sizes: Array) -> Array:
        return np.asarray(self.weight * (np.log(sizes) - self.centre))

    def sizes(self, cohort: xr.Dataset) -> columns.Column:
        """Those of an aligned cohort, fitted or new, or an error if they do not compare with the fitted ones."""
        if self.from_column and own_column(cohort):
            cohort = cohort.drop_vars(MEASURED, errors="ignore")
        sizes = comparable_sizes(cohort, self.least, self.greatest, "use size")
        ids, count = named(cohort, np.isnan(sizes) & ~columns.named(cohort, schema.INCOMPLETE.name), FEW)
        if count:
            raise InfoshapeError(f"cannot use size: specimen {ids} has none")
        return sizes
