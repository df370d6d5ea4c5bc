"""A warp of the plane as users meet it: applied to points, a grid or an image."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import map_coordinates

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.flow import Flow

_SAMPLES_PER_CELL = 16  # of the flow, for an image: between them the map is linear to a small part of a pixel
_STRIP_PIXELS = 1 << 20


@dataclass(frozen=True, repr=False)
class PlaneMap:
    """An invertible map of the plane that carries the landmarks `source` towards `target`."""

    flow: Flow
    source: Array
    target: Array
    backward: bool = False

    def __call__(self, points: ArrayLike) -> Array:
        """Where (..., 2) points go."""
        given = _points(points)
        return self.flow.carry(given.reshape(-1, 2), self.backward).reshape(given.shape)

    def __repr__(self) -> str:
        return f"<map of the plane that misses its {len(self.source)} landmarks' targets by {self.miss:.2%}>"

    @property
    def inverse(self) -> "PlaneMap":
        """The map back."""
        return replace(self, source=self.target, target=self.source, backward=not self.backward)

    @property
    def miss(self) -> float:
        """How far the landmarks land from their targets, as a share of their displacement (root mean squares)."""
        displacement = max(float(np.linalg.norm(self.target - self.source)), 1e-6 * self.flow.spacing)
        return float(np.linalg.norm(self(self.source) - self.target)) / displacement

    def jacobian(self, points: ArrayLike) -> Array:
        """The factor by which area grows at (..., 2) points."""
        given, step = _points(points), 1e-4 * self.flow.spacing
        slopes = [(self(given + move) - self(given - move)) / (2 * step) for move in step * np.eye(2)]
        return np.asarray(slopes[0][..., 0] * slopes[1][..., 1] - slopes[0][..., 1] * slopes[1][..., 0])

    def grid(self, lines: int = 41) -> Array:
        """The nodes (columns, rows, 2) of a square grid around the path, with `lines` along its longer side."""
        low, high = self.flow.box
        step = (high - low).max() / max(lines - 1, 1)
        counts = np.ceil((high - low) / step - 1e-9).astype(int)
        return np.asarray((low + high) / 2 + step * (np.moveaxis(np.indices(counts + 1), 0, -1) - counts / 2))

    def image(
        self, pixels: ArrayLike, pixel_size: float = 1.0, origin: Literal["upper", "lower"] = "upper"
    ) -> NDArray[Any]:
        """A warped copy of a (rows, columns) or (rows, columns, channels) image of `source`.

        A pixel's x is its column and its y its row, counted from the `origin` edge, times `pixel_size`.
        """
        given = np.asarray(pixels)
        if given.ndim not in (2, 3) or given.dtype.kind not in "buif" or origin not in ("upper", "lower"):
            raise InfoshapeError(
                "an image is numbers over rows, columns and channels, with origin 'upper' or 'lower'"
            )
        height, width = given.shape[:2]
        outside = (self.source < -pixel_size) | (self.source > pixel_size * np.array([width, height]))
        if outside.any():
            raise InfoshapeError(
                f"landmark {outside.any(axis=1).argmax() + 1} lies outside the image of {width} × {height} pixels: "
                "the map must be in the specimen's digitised coordinates, and pixel_size in their unit"
            )
        flip = slice(None, None, 1 if origin == "upper" else -1)
        return self._resampled(np.atleast_3d(given)[flip], pixel_size)[flip].reshape(given.shape)

    def _resampled(self, channels: NDArray[Any], pixel_size: float) -> NDArray[Any]:
        height, width, count = channels.shape
        step = max(int(self.flow.spacing / pixel_size / _SAMPLES_PER_CELL), 1)
        warped = np.empty(channels.shape, channels.dtype)
        planes = [np.ascontiguousarray(channels[..., channel]) for channel in range(count)]
        rows = max(_STRIP_PIXELS // width // step, 1) * step
        for top in range(0, height, rows):
            strip = warped[top : top + rows]
            samples = np.meshgrid(
                np.arange(0, width + step, step), np.arange(top, top + len(strip) + step, step)
            )
            origins = self.inverse(np.stack(samples, axis=-1) * pixel_size) / pixel_size
            between = np.indices(strip.shape[:2]) / step
            places = np.stack([map_coordinates(origins[..., axis], between, order=1) for axis in (1, 0)])
            for channel, plane in enumerate(planes):
                # A mask of truth values cannot be blended.
                strip[..., channel] = map_coordinates(
                    plane, places, order=0 if plane.dtype == bool else 1, mode="nearest"
                )
        return warped


def _points(points: ArrayLike) -> Array:
    try:
        given = np.asarray(points, np.float64)
    except (TypeError, ValueError):
        raise InfoshapeError("points must be an (m, 2) array of numbers") from None
    if given.shape[-1:] != (2,):
        raise InfoshapeError(f"points must have the shape (m, 2), not {given.shape}")
    return given
