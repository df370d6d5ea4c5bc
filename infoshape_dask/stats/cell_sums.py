"""The kernels of residual randomisation. The design's rows are permuted, and the data stay where they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import allocating, kernel, read_only
from infoshape_dask.geometry.simd import WIDTH, fma, load, store
from infoshape_dask.geometry.tallies import Labels
from infoshape_dask.stats.design import Features


def lanes_for(width: int) -> int:
    """The width to which rows are padded, so that they are whole vectors."""
    return -(-width // WIDTH) * WIDTH


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Zeros that start on a cache line: a vector that straddles two takes twice as long to store."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return np.asarray(raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape))


def add_products(values: Array, places: Labels, features: Features, sums: Array) -> None:
    """Add to `sums` (permutations, features, width) the products of padded `values` with the features at `places`."""
    _add_all(values, places, read_only(features.index), read_only(features.value), sums)


def sandwiches(values: Array, rows: Labels, columns: Labels, features: Features) -> Array:
    """For each permutation, a padded tile between the features at its `rows` and at its `columns`."""
    products = np.zeros((len(rows), features.width, features.width))
    scratch = aligned_zeros((features.width, values.shape[1]), values.dtype)
    _sandwich(values, rows, columns, read_only(features.index), read_only(features.value), scratch, products)
    return products


@allocating
def _add(values: Array, places: Labels, index: Labels, value: Array, sums: Array) -> None:
    width = values.shape[1]
    starts, weights = np.empty(len(places), np.intp), np.empty(len(places), values.dtype)
    for part in range(index.shape[1]):
        # In a loop of their own, many of these scattered reads are under way at once.
        for row in range(len(places)):
            place = np.uintp(places[row])
            starts[row], weights[row] = index[place, part] * width, value[place, part]
        for row in range(len(places)):
            start, weight = starts[row], weights[row]
            for lane in range(0, width, WIDTH):
                total = fma(load(values, row * width + lane), weight, load(sums, start + lane))
                store(sums, start + lane, total, WIDTH)


@kernel
def _add_all(values: Array, places: Labels, index: Labels, value: Array, sums: Array) -> None:
    for permutation in range(len(places)):
        _add(values, places[permutation], index, value, sums[permutation])


@kernel
def _sandwich(
    values: Array, rows: Labels, columns: Labels, index: Labels, value: Array, sums: Array, products: Array
) -> None:
    for permutation in range(len(rows)):
        sums[:] = 0
        _add(values, rows[permutation], index, value, sums)
        for column in range(columns.shape[1]):
            place = np.uintp(columns[permutation, column])
            for part in range(index.shape[1]):
                target, weight = np.uintp(index[place, part]), value[place, part]
                for feature in range(len(sums)):
                    products[permutation, target, feature] += weight * sums[feature, column]
