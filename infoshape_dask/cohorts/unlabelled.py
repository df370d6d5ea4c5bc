"""Cohorts from outlines and point sets, whose points carry no labels until `align` matches them."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from infoshape_dask.cohorts.arrays import from_array
from infoshape_dask.cohorts.resampling import sampling_attrs
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.formats import ragged
from infoshape_dask.io.inputs import FileOptions, Origin
from infoshape_dask.io.scratch import Scratch
from infoshape_dask.schema import noted


def from_outlines(
    curves: Iterable[Any],
    *,
    points: int = 64,
    closed: bool | None = None,
    specimens: Sequence[Any] | None = None,
) -> xr.Dataset:
    """Make a cohort of outlines. Aligning it finds each one's start point, direction and mirror image.

    Parameters
    ----------
    curves
        An (m, 2) array for each specimen, of any length, with the points in sequence along the outline.
    points
        How many evenly spaced points each outline gets.
    closed
        Whether the outlines are closed. By default they are if most of them end near their start.
    specimens
        One id for each specimen. By default they are numbered from 0.

    Returns
    -------
    The cohort, with `attrs["outline"]` as "closed" or "open".

    Examples
    --------
    >>> square, triangle = [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 0], [2, 0], [1, 1]]
    >>> isd.from_outlines([square, triangle])["coordinates"].shape
    (2, 64, 2)
    """
    return _cohort("curves", curves, specimens, outlines=points, closed=closed)


def from_point_sets(
    sets: Iterable[Any], *, points: int = 256, specimens: Sequence[Any] | None = None
) -> xr.Dataset:
    """Make a cohort of unordered points. Aligning it fits a template to each specimen, whose points then correspond.

    Parameters
    ----------
    sets
        An (m, 2) or (m, 3) array for each specimen, of any length and in any order.
    points
        The most points to keep of each set, spread evenly over it.
    specimens
        One id for each specimen. By default they are numbered from 0.

    Returns
    -------
    The cohort, with `attrs["point_set"]`. A set with fewer points than the fullest repeats them, which `align` ignores.

    Examples
    --------
    >>> isd.from_point_sets(isd.simulate(3, landmarks=40)["coordinates"].values, points=32).sizes["landmark"]
    32
    """
    return _cohort("sets", sets, specimens, point_sets=points)


def _cohort(what: str, arrays: Iterable[Any], specimens: Sequence[Any] | None, **options: Any) -> xr.Dataset:
    origin, name = Origin(what, FileOptions.parse(options)), "the one at index {}".format
    listed = list(arrays) if isinstance(arrays, Iterable) else []
    if not listed or not ragged.is_asked(origin.options):
        raise InfoshapeError(f"{what} must be a list with an array for each specimen, and `points` a number")
    found = ragged.as_asked(origin, Scratch(), *ragged.joined(origin, listed, name), name)
    attrs = sampling_attrs(found.sampling)
    if found.curves:
        attrs["curves"] = [list(range(*found.curves))]
    return noted(from_array(found.coordinates, specimens=specimens).assign_attrs(attrs), *found.notes)
