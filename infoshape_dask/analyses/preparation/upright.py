"""The way up in which most specimens were digitised, for figures. The frame itself lies on its principal axes."""

from itertools import permutations, product

import numpy as np

from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array

_LOOKED_AT = 256
_ALIKE = np.radians(45)
_MOST = 0.4  # of the specimens; with fewer lying alike, there is no usual way up


def upright_turn(sample: Array, mean: Array) -> Array:
    """The rotation (d, d) that, from the right, lays the `mean` as most of the `sample` (m, K, d) lie.

    A solid is turned only by right angles, so that its views stay along its own axes.
    """
    sample, dim = sample[:: -(-len(sample) // _LOOKED_AT)], mean.shape[1]
    turns = np.nan_to_num(superimposition.fit(sample, superimposition.unit(mean)).rotation.swapaxes(1, 2))
    # The trace of one rotation against another is d − 2 + 2 cos(the angle between them).
    alike = np.einsum("aij,bij->ab", turns, turns) > dim - 2 + 2 * np.cos(_ALIKE)
    most = alike[alike.sum(axis=1).argmax()]
    if most.mean() < _MOST:
        return np.eye(dim)
    usual = turns[most].mean(axis=0)
    if dim == 2:
        return np.asarray(usual / np.linalg.norm(usual[0]))
    signs = list(product((1, -1), repeat=3))
    square = [np.eye(3)[list(order)] * sign for order in permutations(range(3)) for sign in signs]
    proper = np.array([turn for turn in square if np.linalg.det(turn) > 0])
    return np.asarray(proper[np.einsum("tij,ij->t", proper, usual).argmax()])
