"""Cohorts with known structure, for the tests of the optional steps."""

import dask
import dask.array as da
import numpy as np
import pytest

import infoshape_dask as isd
from tests import oracles

dims = pytest.mark.parametrize("dim", [2, 3])
PAIRS = [[1, 2], [3, 4], [5, 6]]  # landmarks 7 to 9 lie on the midline
OTHER_SIDE = [1, 0, 3, 2, 5, 4, 6, 7, 8]


def cohort(x, **columns):
    return isd.from_array(x).assign(
        {name: ("specimen", np.asarray(values)) for name, values in columns.items()}
    )


def lazy(dataset):
    return dataset.assign(
        coordinates=(dataset.coordinates.dims, da.from_array(dataset.coordinates.values, 7))
    )


def small_blocks():
    return dask.config.set({"infoshape.block-bytes": 3000})


def notes(dataset):
    return " ".join(dataset.attrs.get("notes", []))


def gaps(first, second):
    """The shape distance between the two versions of each specimen."""
    return np.array(
        [oracles.shape_distance(a, b) for a, b in zip(np.asarray(first), np.asarray(second), strict=True)]
    )


def integrated(n, landmarks=10, dim=2, seed=0):
    """Shapes that vary together along three directions, and a little apart."""
    rng = np.random.default_rng(seed)
    mean, modes = rng.normal(size=(landmarks, dim)), rng.normal(size=(3, landmarks, dim))
    return (
        mean
        + np.tensordot(rng.uniform(-0.05, 0.05, (n, 3)), modes, 1)
        + rng.normal(0, 0.004, (n, landmarks, dim))
    )


def bilateral(n, dim=3, asymmetry=0.02, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(9, dim)) + 0.05 * rng.normal(size=(n, 9, dim))
    x[:, 0:6:2, 0] += 3
    return (x + mirror(x)[:, OTHER_SIDE]) / 2 + asymmetry * rng.normal(size=x.shape)


def mirror(x):
    return x * [-1, 1, 1][: x.shape[-1]]


def arcs(n, dim=2, jitter=0.3, variation=0.0, seed=0):
    """Landmarks 1 to 15 lie along an arc, unevenly but for its ends; 16 and 17 lie off it."""
    rng = np.random.default_rng(seed)
    angle = (np.arange(15) + np.pad(rng.uniform(-jitter, jitter, (n, 13)), [(0, 0), (1, 1)])) * 0.2
    radius = 1 + rng.uniform(-variation, variation, (n, 3)) @ np.cos(
        np.arange(1, 4)[:, None] * np.arange(15) * 0.2
    )
    arc = np.stack([radius * np.cos(angle), radius * np.sin(angle), 0.3 * angle], axis=2)
    fixed = np.broadcast_to([[0.3, -0.6, 1.0], [-0.4, 0.2, -0.5]], (n, 2, 3))
    return np.concatenate([arc, fixed], axis=1)[..., :dim]
