"""Made-up outlines, masks and point sets."""

import numpy as np
from matplotlib.path import Path
from scipy.spatial.transform import Rotation

import infoshape_dask as isd


def blobs(n, seed=0, spread=0.04, form=(0.25, 0.12, 0.08j, 0.0), lengths=(90, 200)):
    """Closed outlines with unevenly spaced points. `form` holds the radius's harmonics, from the second."""
    generator, found = np.random.default_rng(seed), []
    for _ in range(n):
        steps = generator.uniform(0.3, 1, generator.integers(*lengths))
        angles = 2 * np.pi * np.cumsum(steps) / steps.sum()
        terms = form + np.multiply(spread, generator.normal(size=(len(form), 2)) @ [1, 1j])
        radii = 1 + (np.exp(1j * np.outer(angles, np.arange(len(form)) + 2)) @ terms).real
        found.append(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    return found


def scrambled(curves, seed=0, closed=True, mirror=False):
    """Turned, scaled, moved, reversed and, if closed, restarted at random."""
    generator, found = np.random.default_rng(seed), []
    for curve in curves:
        z = np.roll(curve @ [1, 1j], generator.integers(len(curve)) * closed)[:: generator.choice([1, -1])]
        z = z.conj() if mirror and generator.random() < 0.4 else z
        z = z * np.exp(generator.normal(0, 0.5) + 7j * generator.random()) + generator.normal(0, 5)
        found.append(np.column_stack([z.real, z.imag]))
    return found


def shuffled(shapes, seed=0, share=1.0):
    """A `share` of each 3-D shape's points, in a random order and pose."""
    generator = np.random.default_rng(seed)
    return [
        generator.permutation(shape)[: round(share * len(shape))] @ Rotation.random(rng=generator).as_matrix()
        for shape in shapes
    ]


def drawn(curve, across):
    """A mask of the pixels whose centres lie inside `curve`, with a margin."""
    curve = (curve - curve.min(axis=0)) * across / np.ptp(curve, axis=0).max() + 2
    rows, columns = np.indices(np.ceil(curve.max(axis=0)[::-1] + 3).astype(int))
    return Path(curve).contains_points(np.column_stack([columns.ravel(), rows.ravel()])).reshape(rows.shape)


def label_image(masks, columns):
    """`masks` on a grid, labelled from 1."""
    side = max(max(mask.shape) for mask in masks)
    image = np.zeros((-(-len(masks) // columns) * side, columns * side), np.uint16)
    for at, mask in enumerate(masks):
        image[at // columns * side :, at % columns * side :][: len(mask), : mask.shape[1]][mask] = at + 1
    return image


def pair_distances(cohort, metric="procrustes"):
    matrix = np.asarray(isd.distances(cohort, metric=metric))
    return matrix[np.triu_indices(len(matrix), 1)]


def correlation(first, second):
    return np.corrcoef(pair_distances(first), pair_distances(second))[0, 1]
