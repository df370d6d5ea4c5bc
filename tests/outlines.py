"""Made-up outlines, masks and point sets."""

from pathlib import Path

import matplotlib.path
import numpy as np
import pandas as pd
from PIL import Image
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
    centres = np.column_stack([columns.ravel(), rows.ravel()])
    return matplotlib.path.Path(curve).contains_points(centres).reshape(rows.shape)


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


def text_rows(points):
    return "".join(f"{x!r} {y!r}\n" for x, y in np.asarray(points, float).tolist())


def long_table(shapes):
    return pd.concat(
        pd.DataFrame(shape, columns=list("xyz")[: shape.shape[1]]).assign(
            specimen=f"s{at}", landmark=range(1, len(shape) + 1)
        )
        for at, shape in enumerate(shapes)
    )


def write_unlabelled():
    """The files that the manual's page on outlines reads."""
    curves, generator = blobs(12, lengths=(30, 40)), np.random.default_rng(0)
    Path("masks").mkdir()
    Image.fromarray(label_image([drawn(curve, 20) for curve in curves], 4)).save("masks/well.png")
    long_table(curves).to_csv("leaves.csv", index=False)
    Path("jaws.tps").write_text(
        "".join(f"LM=1\n0 0.1\nCURVES=1\nPOINTS={len(c)}\n{text_rows(c)}" for c in curves)
    )
    plane = generator.uniform(-1, 1, (40, 2)) + generator.normal(0, 0.02, (6, 40, 2))
    vaults = np.dstack([plane, np.square(plane) @ [0.4, 0.2]])
    long_table(vaults).to_csv("vaults.csv", index=False)
    long_table(shuffled(vaults)).to_csv("bones.csv", index=False)
