"""Simulated cohorts of any size, with known groups."""

from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.cohorts.arrays import numbered
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.options import Options, takes

_NOISE = 0.012  # of the outline's radius, for a typical coordinate
# Random numbers are drawn for runs of this many specimens, so that a specimen does not depend on the blocks.
_RUN = 1024


class Simulate(Options):
    """A cohort of noisy outlines in a few groups, each specimen moved, turned and scaled at random."""

    n: int = Field(ge=1, le=schema.MAX_SPECIMENS)
    """The number of specimens."""
    clusters: int = Field(default=3, ge=1, le=10_000)
    """The number of groups."""
    landmarks: int = Field(default=21, ge=3, le=schema.MAX_LANDMARKS)
    """Landmarks on each specimen."""
    dim: Literal[2, 3] = 2
    """2 or 3 dimensions."""
    separation: float = Field(default=12.0, ge=0)
    """The typical distance between two groups' means, in standard deviations of the noise."""
    seed: int = Field(default=0, ge=0)
    """The seed of the random numbers."""

    def cohort(self) -> xr.Dataset:
        """The lazy cohort, with the true labels in `group`."""
        rows = schema.block_rows(self.landmarks, self.dim)
        blocks = Blocks.ranges(self.n, rows)
        coordinates = blocks.map(self._coordinates).to_dask(rows, (self.n, self.landmarks, self.dim), float)
        group = blocks.map(self._groups).to_dask(rows, (self.n,), np.int32)
        return schema.cohort(coordinates, numbered(self.n, rows), {"group": ("specimen", group)})

    def _generators(self, rows: range, stream: int) -> list[np.random.Generator]:
        runs = range(rows.start // _RUN, (rows.stop - 1) // _RUN + 1)
        return [np.random.default_rng([self.seed, stream, run]) for run in runs]

    def _groups(self, rows: range) -> NDArray[np.int32]:
        # Each run of `clusters` specimens holds every group, so that even a tiny cohort has them all.
        return np.arange(rows.start, rows.stop, dtype=np.int32) % np.int32(self.clusters)

    def _normal(self, rows: range, stream: int, *shape: int) -> NDArray[np.float64]:
        skip = rows.start % _RUN
        draws = [
            generator.standard_normal((min(_RUN, skip + len(rows) - index * _RUN), *shape))
            for index, generator in enumerate(self._generators(rows, stream))
        ]
        return np.concatenate(draws)[skip:]

    def _coordinates(self, rows: range) -> NDArray[np.float64]:
        shape = (self.landmarks, self.dim)
        generator = np.random.default_rng(self.seed)
        angle = np.linspace(0, 2 * np.pi, self.landmarks, endpoint=False)
        outline = np.stack([1.4 * np.cos(angle), 0.8 * np.sin(angle), 0.4 * np.cos(2 * angle + 1)], axis=1)
        outline = outline[:, : self.dim] + 0.08 * generator.standard_normal(shape)
        noise = _NOISE * generator.uniform(0.6, 1.4, shape)
        offsets = generator.standard_normal((self.clusters, *shape))
        offsets *= self.separation / np.sqrt(2) / np.linalg.norm(offsets, axis=(1, 2), keepdims=True)
        shapes = outline + noise * (offsets[self._groups(rows)] + self._normal(rows, 1, *shape))
        pose = self._normal(rows, 2, 8)
        size = 100 * np.exp(0.15 * pose[:, 7, None, None])
        return np.asarray(
            shapes @ (_rotations(pose[:, :4], self.dim) * size) + 50 * pose[:, None, 4 : 4 + self.dim]
        )


def _rotations(normal: NDArray[np.float64], dim: int) -> NDArray[np.float64]:
    """Uniformly random rotations from (n, 4) normal deviates."""
    if dim == 3:
        from scipy.spatial.transform import Rotation

        return np.asarray(Rotation.from_quat(normal).as_matrix())
    cos, sin = normal[:, :2].T / np.hypot(*normal[:, :2].T)
    return np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)


@takes(Simulate)
def simulate(
    n: int,
    *,
    clusters: int = 3,
    landmarks: int = 21,
    dim: Literal[2, 3] = 2,
    separation: float = 12.0,
    seed: int = 0,
) -> xr.Dataset:
    """Simulate a cohort with known groups.

    Parameters
    ----------
    n
        The number of specimens.
    clusters
        The number of groups.
    landmarks
        Landmarks on each specimen.
    dim
        2 or 3 dimensions.
    separation
        The typical distance between two groups' means, in standard deviations of the noise.
    seed
        The seed of the random numbers.

    Returns
    -------
    A lazy cohort, with the true labels in `group`.

    Examples
    --------
    >>> isd.simulate(1000, landmarks=8)["coordinates"].shape
    (1000, 8, 2)
    """
    return Simulate.given(locals()).cohort()
