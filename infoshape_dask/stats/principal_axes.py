"""Principal axes, from the smaller of a table's two cross-product matrices."""

from collections.abc import Callable

import numpy as np

from infoshape_dask.geometry.arrays import Array

_NEGLIGIBLE = 1e-10


def axes_from(
    products: Array,
    combine: Callable[[Array], Array] | None,
    most: int | None,
    negligible: float,
    floor: float = 0.0,
) -> tuple[Array, Array]:
    """The sums of squares along the axes, greatest first, and the axes as orthonormal rows.

    `products` are between a centred table's columns; or between its rows, and then `combine` gives weighted sums of
    those. An axis is dropped if it has a `negligible` share of the greatest sum, or of `floor`.
    """
    values, vectors = np.linalg.eigh(products)
    kept = np.flatnonzero(values > negligible * max(values[-1], floor))[::-1][:most]
    axes = vectors[:, kept].T
    return values[kept], combine(axes / np.sqrt(values[kept, None])) if combine and len(kept) else axes


def principal_axes(centred: Array, most: int) -> Array:
    """Orthonormal rows along which `centred` (n, D) varies, the widest first. There is always one."""
    if centred.shape[1] > len(centred):
        axes = axes_from(centred @ centred.T, lambda weights: weights @ centred, most, _NEGLIGIBLE)[1]
    else:
        axes = axes_from(centred.T @ centred, None, most, _NEGLIGIBLE)[1]
    return axes if len(axes) else np.eye(1, centred.shape[1])
