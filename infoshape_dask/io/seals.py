"""Check values that tie an aligned cohort to its frame, so that any edit of either is noticed.

The frame's is a digest of its mean shape. A specimen's is its offset from that mean along one fixed direction: it
stops matching when the coordinates change, and when the specimen is put beside another frame. Stores have checksums
of their own, so `load` makes the specimens' values anew, lazily.
"""

import weakref
import zlib
from collections import OrderedDict
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema

DIGEST = "frame_digest"

_TOLERANCE = 1e-6  # of the coordinates' size, which lets them be rounded to float32
_SPOT_CHECKS = 1024
_REMEMBERED = 256

# Pairs of coordinates and check values that were found to agree. A lazy pair cannot change.
_lazy_pairs: OrderedDict[tuple[str, str, int], None] = OrderedDict()
_held_pairs: weakref.WeakValueDictionary[tuple[int, int], NDArray[Any]] = weakref.WeakValueDictionary()


def digest_of(source: xr.Dataset) -> int:
    """The check value of the mean shape of an aligned cohort or a model."""
    return zlib.crc32(np.ascontiguousarray(_mean(source), "<f8").data)


def sealed(cohort: xr.Dataset) -> xr.Dataset:
    """An aligned `cohort` with the check values of its frame and its coordinates as they are now."""
    digest, coordinates = digest_of(cohort), _coordinates(cohort)
    checks = _projections(coordinates, _mean(cohort))
    _remember(coordinates, checks, digest)
    return cohort.assign(schema.FRAME_CHECK(checks)).assign_attrs({DIGEST: digest})


def frame_is_intact(source: xr.Dataset) -> bool:
    """Whether the mean shape is the one that was learnt: not cut, reordered, scaled or stacked with others."""
    mean = source.variables.get(schema.MEAN_SHAPE.name)
    if mean is None or set(mean.dims) != set(schema.MEAN_SHAPE.dims):
        return False
    return DIGEST not in source.attrs or source.attrs[DIGEST] == digest_of(source)


def specimens_are_intact(cohort: xr.Dataset) -> bool:
    """Whether the coordinates are still those that were sealed in the cohort's intact frame."""
    if schema.FRAME_CHECK.name not in cohort or schema.COORDINATES.name not in cohort:
        return True
    if set(cohort.variables[schema.COORDINATES.name].dims) != set(schema.COORDINATES.dims):
        return False
    digest, coordinates = digest_of(cohort), _coordinates(cohort)
    checks = cohort.variables[schema.FRAME_CHECK.name].data
    rows = slice(None)
    if isinstance(coordinates, da.Array):
        if (coordinates.name, getattr(checks, "name", ""), digest) in _lazy_pairs:
            return True
    elif _held_pairs.get((id(checks), digest)) is coordinates:  # only an edit in place can have come since
        rows = slice(None, None, max(len(checks) // _SPOT_CHECKS, 1))
    size = np.linalg.norm(_mean(cohort))
    found = _projections(coordinates[rows], _mean(cohort))
    if not np.isclose(found, checks[rows], _TOLERANCE, _TOLERANCE * size, equal_nan=True).all():
        return False
    _remember(coordinates, checks, digest)
    return True


def for_storing(dataset: xr.Dataset) -> xr.Dataset:
    """`dataset` without the specimens' check values, unless they show an edit that `load` must still notice."""
    if schema.FRAME_CHECK.name in dataset and frame_is_intact(dataset) and specimens_are_intact(dataset):
        return dataset.drop_vars(schema.FRAME_CHECK.name)
    return dataset


def as_loaded(dataset: xr.Dataset) -> xr.Dataset:
    """A stored `dataset`, sealed again if it is an aligned cohort."""
    is_cohort = dataset.attrs.get("kind") == "cohort" and schema.COORDINATES.name in dataset
    unsealed = is_cohort and dataset.attrs.get("aligned") and schema.FRAME_CHECK.name not in dataset
    return sealed(dataset) if unsealed and frame_is_intact(dataset) else dataset


def _mean(source: xr.Dataset) -> NDArray[Any]:
    return source.variables[schema.MEAN_SHAPE.name].transpose(*schema.MEAN_SHAPE.dims).values


def _coordinates(cohort: xr.Dataset) -> Any:
    variable = cohort.variables[schema.COORDINATES.name]
    in_order = variable.dims == schema.COORDINATES.dims
    return (variable if in_order else variable.transpose(*schema.COORDINATES.dims)).data


def _projections(coordinates: Any, mean: NDArray[Any]) -> Any:
    if isinstance(coordinates, da.Array):
        whole = coordinates.rechunk({1: -1, 2: -1})
        return whole.map_blocks(partial(_projections, mean=mean), drop_axis=(1, 2), meta=np.empty(0))
    # The legacy generator, because NumPy promises never to change its stream.
    direction = np.random.RandomState(0).standard_normal(coordinates.shape[1:])
    return np.einsum("nkd,kd->n", coordinates, direction) - np.vdot(mean, direction)


def _remember(coordinates: Any, checks: Any, digest: int) -> None:
    if isinstance(coordinates, da.Array) and isinstance(checks, da.Array):
        _lazy_pairs[coordinates.name, checks.name, digest] = None
        if len(_lazy_pairs) > _REMEMBERED:
            _lazy_pairs.popitem(last=False)
    elif isinstance(coordinates, np.ndarray):
        _held_pairs[id(checks), digest] = coordinates
