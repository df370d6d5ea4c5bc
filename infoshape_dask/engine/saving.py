"""Writing a dataset to Zarr, each chunk from the task that computed it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import seals
from infoshape_dask.io.chunks import ChunkedArray, Index
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.store import commit_group


def save(dataset: xr.Dataset | xr.DataArray, store: Place) -> None:
    """Write a cohort or a result to a new Zarr store. Nothing is ever overwritten.

    Parameters
    ----------
    dataset
        A cohort or a result.
    store
        A path or URL that holds nothing yet.

    Returns
    -------
    Nothing.

    Examples
    --------
    >>> isd.save(isd.simulate(5), "five.zarr")
    """
    if isinstance(dataset, xr.DataArray):
        dataset = dataset.to_dataset(name=dataset.name or "values", promote_attrs=True)
    if not isinstance(dataset, xr.Dataset):
        raise InfoshapeError("save takes a cohort or a result, and then the store")
    with new_store(store) as location:
        write_group(dataset, location)


@contextmanager
def new_store(store: Place) -> Iterator[Location]:
    """The location of `store`, which must hold nothing yet, and holds nothing again if writing fails."""
    location = Location(store)
    if location.occupied():
        raise InfoshapeError(f"{location} already exists: remove it or choose another name")
    try:
        yield location
    except BaseException:
        location.delete()
        raise


def write_group(dataset: xr.Dataset, location: Location, written: tuple[str, ...] = ()) -> None:
    """Write `dataset`, keeping the chunks that an interrupted run of the same job left, and commit it last.

    `written` names further arrays of the group, which are already committed.
    """
    dataset, left = seals.for_storing(dataset), location.files()
    names = [_storable(name) for name in dataset.variables]
    for name in names:
        variable = dataset.variables[name]
        data: Any = (
            variable.data if isinstance(variable.data, da.Array) and variable.size else variable.to_numpy()
        )
        dims = [str(dim) for dim in variable.dims]
        array = ChunkedArray.planned(
            location / name, dims, data.shape, _chunks(variable, dataset), data.dtype, variable.attrs
        )
        indices = list(np.ndindex(array.grid))
        wanted = [
            position
            for position, index in enumerate(indices)
            if not (left and f"{name}/{array.key(index)}" in left and array.holds(index))
        ]
        if isinstance(data, da.Array):
            chunks = Blocks.of(data, array.chunks).zip(Blocks.holding(indices)).select(wanted)
            for _ in chunks.map(_write, array).tracked(f"writing {name}"):
                pass
        else:
            for position in wanted:
                array.write(indices[position], data[(*array.region(indices[position]), ...)])
        array.commit()
    commit_group(location, [*names, *written], dataset.attrs)


def verify(stored: xr.Dataset) -> None:
    """Read every chunk of a loaded store that is still lazy, which raises `DamagedStoreError` at a bad one."""
    for name, variable in seals.for_storing(stored).variables.items():
        if isinstance(variable.data, da.Array):
            Blocks.of(variable.data, [max(sizes) for sizes in variable.data.chunks]).map(len).fold(
                max, f"verifying {name}"
            )


def _write(chunk: tuple[NDArray[Any], Index], array: ChunkedArray) -> None:
    array.write(chunk[1], np.asarray(chunk[0]))


def _storable(name: Any) -> str:
    if not isinstance(name, str) or schema.storable(name) != name:
        raise InfoshapeError(f"a variable cannot be stored under the name {name!r}: rename it")
    return name


def _chunks(variable: xr.Variable, dataset: xr.Dataset) -> tuple[int, ...]:
    """Along the first dimension alone, in the cohort's blocks; a matrix keeps its tiles."""
    if variable.dims == ("specimen", "other") and isinstance(variable.data, da.Array):
        return tuple(map(int, variable.data.chunksize))
    if not variable.ndim:
        return ()
    rows = schema.block_rows(max(math.prod(variable.shape[1:]), 1), 1)
    if variable.dims[0] == "specimen" and schema.COORDINATES.name in dataset:
        rows = schema.block_rows(dataset.sizes["landmark"], dataset.sizes["axis"])
    return (min(rows, variable.shape[0]), *variable.shape[1:])
