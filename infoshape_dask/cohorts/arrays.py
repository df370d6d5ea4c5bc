"""Cohorts from arrays."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.moments import take_as_aligned
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.errors import InfoshapeError


def from_array(
    x: Any,
    *,
    specimens: Sequence[Any] | None = None,
    sigma: Any = None,
    covariance: Any = None,
    aligned: bool = False,
) -> xr.Dataset:
    """Make a cohort of an array.

    Parameters
    ----------
    x
        An (n, K, d) NumPy or Dask array, with NaN for missing landmarks.
    specimens
        One id for each specimen. By default they are numbered from 0.
    sigma
        Each coordinate's own standard deviation, broadcast to (n, K, d).
    covariance
        Or each landmark's own covariance, broadcast to (n, K, d, d).
    aligned
        Take the coordinates as they are: they are already registered, or not geometric.

    Returns
    -------
    The cohort, which is lazy if `x` is.

    Examples
    --------
    >>> isd.from_array([[[0, 0], [1, 0], [0, 1]]], specimens=["a"]).sizes["landmark"]
    3
    """
    coordinates = _numbers(x, "x")
    if coordinates.ndim != 3 or coordinates.shape[2] not in (2, 3) or not coordinates.size:
        raise InfoshapeError(f"x must have the shape (specimens, landmarks, 2 or 3), not {coordinates.shape}")
    count, landmarks, dim = coordinates.shape
    if landmarks > schema.MAX_LANDMARKS or count > schema.MAX_SPECIMENS:
        raise InfoshapeError(
            f"x has the shape {coordinates.shape}; the limits are {schema.MAX_SPECIMENS:,} specimens "
            f"and {schema.MAX_LANDMARKS:,} landmarks"
        )
    rows = schema.block_rows(landmarks, dim)
    own = _own_covariance(sigma, covariance, coordinates.shape, rows)
    ids = numbered(count, rows) if specimens is None else _ids(specimens, count)
    cohort = schema.cohort(coordinates, ids, None if own is None else schema.COVARIANCE(own))
    return take_as_aligned(cohort) if aligned else cohort


def numbered(count: int, rows: int) -> Any:
    """The ids "0", "1" and so on; lazy for a large cohort."""
    if count <= schema.INDEXED_SPECIMENS:
        return _numbers_as_text(range(count))
    return Blocks.ranges(count, rows).map(_numbers_as_text).to_dask(rows, (count,), object)


def _numbers_as_text(numbers: range) -> NDArray[np.object_]:
    return np.array(list(map(str, numbers)), object)


def _ids(specimens: Sequence[Any], count: int) -> NDArray[np.object_]:
    ids = [str(item) for item in np.asarray(specimens, object).ravel()]
    if len(ids) != count:
        raise InfoshapeError(f"specimens has {len(ids):,} ids for {count:,} specimens")
    if len(set(ids)) < count:
        raise InfoshapeError(f"specimens repeats the id {Counter(ids).most_common(1)[0][0]!r}")
    return np.array(ids, object)


def _numbers(value: Any, name: str) -> Any:
    array = value.data if isinstance(value, xr.DataArray) else value
    try:
        if np.ma.isMaskedArray(array):
            array = np.ma.filled(array.astype(float), np.nan)
        array = array if isinstance(array, da.Array) else np.asarray(array)
        if array.dtype.kind not in "cmM" and not np.isnan(array.shape).any():
            return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    except (TypeError, ValueError):
        pass
    raise InfoshapeError(f"{name} must be an array of real numbers, of a known and regular shape")


def _own_covariance(sigma: Any, covariance: Any, shape: tuple[int, ...], rows: int) -> Any:
    if sigma is None and covariance is None:
        return None
    if sigma is not None and covariance is not None:
        raise InfoshapeError("give sigma or covariance, not both")
    name, target = ("sigma", shape) if covariance is None else ("covariance", (*shape, shape[2]))
    given = _numbers(sigma if covariance is None else covariance, name)
    try:
        whole = np.broadcast_to(given, target)
    except ValueError:
        raise InfoshapeError(
            f"{name} has the shape {given.shape}, which does not broadcast to {target}"
        ) from None
    # What all specimens share is checked and squared once, not once for each.
    distinct = whole if given.ndim == len(target) and len(given) > 1 else whole[:1]
    valid = np.concatenate(
        list(Blocks.of(distinct, rows).map(_positive if covariance is None else _definite))
    )
    if not valid.all():
        rule = "positive and finite" if covariance is None else "symmetric and positive definite"
        raise InfoshapeError(f"{name} must be {rule}, and is not for the specimen at index {valid.argmin()}")
    if covariance is None:
        distinct = distinct.astype(float)[..., None] ** 2 * np.eye(shape[2])
    return np.broadcast_to(distinct.astype(float), (*shape, shape[2]))


def _positive(sigma: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((np.isfinite(sigma) & (sigma > 0)).all(axis=(1, 2)))


def _definite(matrices: NDArray[Any]) -> NDArray[np.bool_]:
    matrices = np.where(np.isfinite(matrices), matrices, 0.0)
    eigenvalues = np.linalg.eigvalsh(matrices)
    skew = np.abs(matrices - matrices.swapaxes(2, 3)).max(axis=(2, 3))
    return np.asarray(((eigenvalues[..., 0] > 0) & (skew <= 1e-6 * eigenvalues[..., -1])).all(axis=1))
