"""Writing a dataset to Zarr, each chunk from the task that computed it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import stored_text
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io import seals
from infoshape_dask.io.chunks import ChunkedArray, Index
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.store import commit_group

_MOST_BLOCKS_A_CHUNK = 32
_MATRIX = ("specimen", "other")
_MATRIX_SIDE = 1024  # of a chunk, at least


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
    arrays, lazy = [], []
    for name in names:
        variable = dataset.variables[name]
        is_lazy = isinstance(variable.data, da.Array) and variable.size and variable.ndim
        data: Any = variable.data if is_lazy else variable.to_numpy()
        dims = [str(dim) for dim in variable.dims]
        array = ChunkedArray.planned(
            location / name, dims, data.shape, chunks_of(variable), data.dtype, variable.attrs
        )
        arrays.append(array)
        # Only a chunk that is there can have been written by an earlier run.
        target = _Target(array, any(file.startswith(f"{name}/") for file in left))
        if not is_lazy:
            for index in np.ndindex(array.grid):
                target.write(index, data[(*array.region(index), ...)])
        elif source := stored_text(data, array.chunks[0]):
            Blocks.numbers(array.grid[0]).map(target.copy, source).perform(f"writing {name}")
        elif variable.dims == _MATRIX or math.prod(array.grid[1:]) > 1:
            tiles = Blocks.of(data, array.chunks)
            indices = list(np.ndindex(array.grid))
            tiles.zip(Blocks.holding(indices)).map(_write_tile, target).perform(f"writing {name}")
        else:
            lazy.append((target, data))
    for together in _passes(lazy):
        _write_rows(together)
    for array in arrays:
        array.commit()
    commit_group(location, [*names, *written], dataset.attrs)


class _Target(NamedTuple):
    array: ChunkedArray
    resuming: bool

    def holds(self, index: Index) -> bool:
        return self.resuming and self.array.holds(index)

    def write(self, index: Index, values: NDArray[Any]) -> None:
        if not self.holds(index):
            self.array.write(index, np.asarray(values))

    def copy(self, number: int, source: ChunkedArray) -> None:
        if not self.holds((number,)):
            self.array.copy_from(source, number)

    def chunk_at(self, row: int) -> Index:
        """The chunk that has this row."""
        return row // self.array.chunks[0], *[0] * (len(self.array.chunks) - 1)


Pending = tuple[_Target, da.Array]


def _passes(pending: list[Pending]) -> list[list[Pending]]:
    """Arrays that are written in one pass, so that what they are made from is read once.

    A task owns whole chunks of them all, so a column is left for another pass if its chunk spans too many blocks.
    """
    passes: list[list[Pending]] = []
    for item in sorted(pending, key=lambda item: (len(item[1]), _rows(item))):
        first = passes[-1][0] if passes else None
        if first and len(first[1]) == len(item[1]) and _rows(item) <= _MOST_BLOCKS_A_CHUNK * _rows(first):
            passes[-1].append(item)
        else:
            passes.append([item])
    return passes


def _rows(item: Pending) -> int:
    """Those of a chunk; for an array of one chunk, the power of two that it was cut down from."""
    return 1 << (item[0].array.chunks[0] - 1).bit_length()


def _write_rows(pending: list[Pending]) -> None:
    targets, count = [target for target, _ in pending], len(pending[0][1])
    step, unit = _rows(pending[0]), _rows(pending[-1])
    # In the blocks in which the arrays are made, if those are smaller: that is where they share their work.
    made_in = (int(data.chunksize[0]) for _, data in pending)
    step = min(
        [step, *(rows for rows in made_in if step % rows == 0 and rows * _MOST_BLOCKS_A_CHUNK >= unit)]
    )
    blocks = Blocks.ranges(count, step).zip(*(Blocks.of(data, step) for _, data in pending))
    units = blocks.regrouped(count, step, unit, partial(_write_unit, targets))
    if any(target.resuming for target in targets):
        held = Blocks.ranges(count, unit).map(_are_held, targets).tracked("verifying")
        units = units.select(number for number, done in enumerate(held) if not done)
    units.perform(f"writing {targets[0].array.location.name}")


def _are_held(rows: range, targets: list[_Target]) -> bool:
    return all(
        target.holds(target.chunk_at(row)) for target in targets for row in rows[:: target.array.chunks[0]]
    )


def _write_unit(targets: list[_Target], _: slice, blocks: Iterable[tuple[Any, ...]]) -> None:
    waiting: list[list[NDArray[Any]]] = [[] for _ in targets]
    for rows, *parts in blocks:
        for target, pieces in zip(targets, waiting, strict=True):
            pieces.append(parts.pop(0))
            if rows.stop % target.array.chunks[0] == 0 or rows.stop == target.array.shape[0]:
                target.write(
                    target.chunk_at(rows.start), pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
                )
                pieces.clear()


def _write_tile(tile: tuple[Any, ...], target: _Target) -> None:
    target.write(tile[1], tile[0])


def verify(stored: xr.Dataset) -> None:
    """Read every chunk of a loaded store that is still lazy, which raises `DamagedStoreError` at a bad one."""
    for name, variable in seals.for_storing(stored).variables.items():
        if isinstance(variable.data, da.Array):
            Blocks.of(variable.data, [max(sizes) for sizes in variable.data.chunks]).map(len).fold(
                max, f"verifying {name}"
            )


def _storable(name: Any) -> str:
    if not isinstance(name, str) or schema.storable(name) != name:
        raise InfoshapeError(f"a variable cannot be stored under the name {name!r}: rename it")
    return name


def chunks_of(variable: xr.Variable) -> tuple[int, ...]:
    """Along the specimens, or else the first dimension, by the array's own size. A matrix is cut into squares."""
    if variable.dims == _MATRIX and isinstance(variable.data, da.Array):
        sides = (max(side, _MATRIX_SIDE // side * side) for side in map(int, variable.data.chunksize))
        return tuple(map(min, sides, variable.shape))
    if not variable.ndim:
        return ()
    cut, shape = variable.dims.index("specimen") if "specimen" in variable.dims else 0, list(variable.shape)
    rows = schema.block_rows(max(math.prod(shape[:cut] + shape[cut + 1 :]), 1), 1)
    return *shape[:cut], min(rows, shape[cut]), *shape[cut + 1 :]
