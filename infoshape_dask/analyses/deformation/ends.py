"""The specimens at the ends of a path."""

from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import BeforeValidator

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.align import align_to, aligned
from infoshape_dask.cohorts.frame import is_aligned
from infoshape_dask.engine import taking
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array


def _as_text(value: Any) -> Any:
    if isinstance(value, int | float):  # YAML reads 007 as 7, which may be another specimen
        raise ValueError("a specimen's id is text: put it in quotes")
    return value


SpecimenId = Annotated[str, BeforeValidator(_as_text)]


def pick(cohort: xr.Dataset, specimen: str) -> xr.Dataset:
    """The cohort of the one specimen with this id."""
    rows = taking.marked(cohort["specimen"].data == specimen, 1)[0]
    if not len(rows):
        known = schema.named(cohort, range(cohort.sizes["specimen"]))
        raise InfoshapeError(f"there is no specimen {specimen!r}; there are: {known}")
    return cohort.isel(specimen=rows[:1])


def shape_of(cohort: Any, what: str) -> Array:
    """The coordinates (K, d) of a cohort of one complete specimen."""
    cohort = schema.require_cohort(cohort, what)
    if cohort.sizes["specimen"] != 1:
        raise InfoshapeError(
            f"{what} must be one specimen, such as cohort.isel(specimen=[0]), not {cohort.sizes['specimen']:,}"
        )
    shape = cohort[schema.COORDINATES.name].values[0].astype(np.float64)
    if not np.isfinite(shape).all():
        raise InfoshapeError(f"specimen {schema.named(cohort, [0])} has missing or infinite coordinates")
    return np.asarray(shape)


def shapes_of(a: Any, b: Any) -> Array:
    """The coordinates (2, K, d) of two one-specimen cohorts."""
    shapes = shape_of(a, "a"), shape_of(b, "b")
    if shapes[0].shape != shapes[1].shape:
        sizes = (f"{len(shape)} landmarks in {shape.shape[1]}-D" for shape in shapes)
        raise InfoshapeError(f"the two shapes must correspond, but have {' and '.join(sizes)}")
    return np.stack(shapes)


def superimposed(a: xr.Dataset, b: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Two specimens in one frame: that of the first that has one, or else their own."""
    shapes, a, b = shapes_of(a, b), schema.require_cohort(a), schema.require_cohort(b)
    if is_aligned(a):
        return a, align_to(a, b)
    if is_aligned(b):
        return align_to(b, a), b
    ids = [schema.named(end, [0]) for end in (a, b)]
    frame = aligned(schema.cohort(shapes, ids))
    return align_to(frame, a), align_to(frame, b)
