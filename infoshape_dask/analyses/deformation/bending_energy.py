"""The bending energy of the thin-plate spline from one shape to others."""

from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.deformation.ends import SpecimenId, pick, shape_of, shapes_of
from infoshape_dask.analyses.distances.distances import DISTANCE, Distances
from infoshape_dask.analyses.distances.measure import MetricName, require_option
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import gathered
from infoshape_dask.engine.shape_blocks import rows_of, sample_rows
from infoshape_dask.engine.summaries import extent
from infoshape_dask.engine.taking import marked, take
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.mixture.width import check_landmarks
from infoshape_dask.geometry.spline import bending_energies, bending_matrix
from infoshape_dask.geometry.superimposition import unit

BENDING = schema.Variable("bending_energy", ("specimen",), "of the spline from the reference, at unit size")
SQUARED = schema.Variable("energy", ("specimen",), "the square of the geodesic's length")


class BendingEnergy(Analysis):
    """The bending energy from one specimen to every other, as in Peter and Rangarajan's (2006) Table I."""

    printed: ClassVar[bool] = True

    reference: SpecimenId | None = None
    """The id of the specimen that is bent into the others. By default, the first."""
    metric: MetricName | None = None
    """Also give each specimen's distance from the reference under this metric."""
    sigma: float | None = Field(default=None, gt=0)
    """The width of a mixture's components. By default, half the usual spacing of the landmarks."""

    @model_validator(mode="after")
    def _used(self) -> Self:
        if self.sigma:
            require_option(self.metric, "sigma")
        return self

    def _distances(self) -> Distances:
        return Distances.parse({"metric": self.metric, "sigma": self.sigma})

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        source = cohort.isel(specimen=[0]) if self.reference is None else pick(cohort, self.reference)
        bending = _bending(shape_of(source, "reference"), source)
        blocks = Blocks.of(cohort[schema.COORDINATES.name].data, rows_of(cohort)).map(_energies, bending)
        variables = BENDING(gathered(blocks, rows_of(cohort), cohort.sizes["specimen"], "bending"))
        if self.metric:
            matrix = self._distances().matrix(cohort, source, job.store / "distances").isel(other=0)
            variables |= {str(name): matrix.variables[name] for name in matrix.data_vars}
            if self._distances().metric_kind.paths == "solved":
                variables |= SQUARED(variables[DISTANCE].data ** 2)
        options, reference = self.model_dump(mode="json"), schema.named(source, [0])
        return schema.dataset("bending_energy", variables, cohort, reference=reference, options=options)

    def cost(self, size: Size) -> Cost:
        check_landmarks(size.landmarks, "bending_energy")
        measuring = self._distances().pair_seconds(size) if self.metric else 0.0
        seconds = size.specimens * measuring + size.values * (2e-8 + 1e-10 * size.landmarks)
        return Cost(seconds, disk=16 * size.specimens)

    def summary(self, result: xr.Dataset) -> list[str]:
        energies = result[BENDING.name].data
        median = np.median(take(energies, sample_rows(~np.isnan(energies), schema.INDEXED_SPECIMENS)))
        most = extent(energies)[1]
        lines = [
            f"Bending {result.attrs['reference']} into the others takes a median energy of "
            f"{median:.4g}, and at most {most:.4g} ({schema.named(result, marked(energies == most, 1)[0])})."
        ]
        if "unconverged" in result and (count := int(result["unconverged"].sum())):
            lines.append(f"{schema.counted(count, 'geodesic')} did not converge; `unconverged` marks them.")
        return lines

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        named = {
            "": BENDING.name,
            "distance": DISTANCE,
            "geodesic_energy": SQUARED.name,
            "unconverged": "unconverged",
        }
        return {suffix: result[name] for suffix, name in named.items() if name in result}


def _bending(shape: Array, cohort: xr.Dataset) -> Array:
    check_landmarks(len(shape), "bending_energy")
    return bending_matrix(_unit(shape, cohort))


def _unit(shape: Array, cohort: xr.Dataset) -> Array:
    if (shape == shape[0]).all():
        raise InfoshapeError(f"specimen {schema.named(cohort, [0])}: all its landmarks are in one place")
    return unit(shape)


def _energies(shapes: Any, bending: Array) -> Array:
    return bending_energies(bending, unit(shapes.astype(np.float64)))


def bending_energy(a: xr.Dataset, b: xr.Dataset) -> float:
    """Measure the energy of the thin-plate spline that bends one specimen into another, each at unit size.

    It follows R's `shapes`: the kernel is r² log r² in 2-D and -r in 3-D. It is not symmetric.

    Parameters
    ----------
    a
        The shape that is bent: a cohort of one specimen.
    b
        The shape into which it is bent.

    Returns
    -------
    The energy.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> a, b = (isd.align(cohort).isel(specimen=[row]) for row in (0, 1))
    >>> isd.bending_energy(a, b) > 0
    True
    """
    source, target = shapes_of(a, b)
    return float(bending_energies(_bending(source, a), _unit(target, b)))
