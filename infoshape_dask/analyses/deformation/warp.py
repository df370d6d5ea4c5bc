"""The map of the plane that a geodesic drives (Peter and Rangarajan 2006, section III)."""

from typing import Annotated, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.deformation.ends import pick, shape_of
from infoshape_dask.analyses.deformation.geodesic import TRACK, Between, Route
from infoshape_dask.analyses.deformation.series import table_csv
from infoshape_dask.analyses.distances.measure import MetricName
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.flow import fit_flow
from infoshape_dask.geometry.mixture.width import check_landmarks, mixture_width
from infoshape_dask.geometry.plane_map import PlaneMap
from infoshape_dask.geometry.superimposition import fit
from infoshape_dask.io.location import Location
from infoshape_dask.options import Options, Source, takes

SOURCE = schema.Variable("source", ("landmark", "axis"), "the landmarks at the start")
TARGET = schema.Variable("target", ("landmark", "axis"), "the landmarks at the end")
MISS = schema.Variable(
    "miss", (), "how far landmarks land from their targets, as a share of their displacement"
)
GRID = schema.Variable("grid", ("column", "row", "axis"), "the nodes of a square grid")
WARPED_GRID = schema.Variable("warped_grid", GRID.dims, "where they go")
JACOBIAN = schema.Variable("jacobian", ("column", "row"), "the factor by which area grows there")
POINTS = schema.Variable("points", ("point", "axis"), "the points given")
WARPED_POINTS = schema.Variable("warped_points", POINTS.dims, "where they go")
IMAGE = schema.Variable("image", ("pixel_row", "pixel_column", "channel"), "the warped image")

_DELIVERED = 0.02  # the most that landmarks may miss by without the user being told


class Flowing(Options):
    """How the plane follows a path."""

    smoothness: float = Field(default=100.0, ge=1e-3, le=1e9)
    """The weight λ of the flow's smoothness against keeping the density, with lengths in units of σ."""
    landmark_weight: float = Field(default=1e6, ge=0, le=1e9)
    """How firmly the flow is tied to the landmarks. 0 is the method as published, which does not deliver them."""

    def follow(self, path: xr.Dataset, digitised: Array | None) -> PlaneMap:
        """The map in the path's coordinates, or in those of its first shape as `digitised`."""
        track = path[TRACK.name].values
        _require_plane(*track.shape[1:])
        width = mixture_width(path[schema.MEAN_SHAPE.name].values, path.attrs["options"]["sigma"])
        if digitised is not None:
            track, scale = _moved_onto(track, digitised)
            width *= scale
        return PlaneMap(fit_flow(track, width, self.smoothness, self.landmark_weight), track[0], track[-1])

    def notes(self, warp: PlaneMap) -> list[str]:
        if not self.landmark_weight or warp.miss <= _DELIVERED:
            return []
        return [
            f"The warp misses the landmarks' targets by {warp.miss:.0%} of their displacement. A smooth map cannot "
            "part or swap landmarks that meet; if only their path does, lower sigma or use metric='wasserstein'."
        ]


def _require_plane(landmarks: int, dim: int) -> None:
    if dim != 2:
        raise InfoshapeError(
            "warp maps the plane, and these shapes are in 3-D: use geodesic or bending_energy"
        )
    check_landmarks(landmarks, "warp")


def _moved_onto(track: Array, shape: Array) -> tuple[Array, float]:
    """`track` under the similarity that best lays its start on `shape`'s known landmarks; and its scale."""
    if shape.shape != track.shape[1:]:
        raise InfoshapeError(
            f"the path has {track.shape[1]} landmarks in 2-D, and the digitised specimen has not"
        )
    known = np.isfinite(shape).all(axis=1)
    if np.array_equal(shape[known], track[0, known]):
        return track, 1.0
    centre = shape[known].mean(axis=0)
    fits = fit(track[[0, 0]][:, known], shape[known] - centre, np.array([False, True]))
    # Mirrored only if that fits better: a line fits both ways.
    hand = int(fits.cosine[1] > fits.cosine[0] + 1e-9)
    scale = float(fits.cosine[hand] * np.linalg.norm(shape[known] - centre) / fits.size[hand])
    if not scale > 0:
        raise InfoshapeError("the digitised specimen is not the shape at the start of the path")
    return (track - fits.centroid[hand]) @ fits.rotation[hand] * scale + centre, scale


class Warp(Flowing, Route, Between):
    """The warp from one specimen to another, in the coordinates in which the first was digitised."""

    metric: MetricName = "mixture"
    """The geometry of the path that the plane follows."""
    lines: int = Field(default=41, ge=2, le=1000)
    """The lines along the longer side of the warped grid."""
    points: Annotated[str, Source] | None = None
    """A table of points to warp, with the columns x and y."""
    image: Annotated[str, Source] | None = None
    """An image file of the first specimen, to warp into the second."""
    origin: Literal["upper", "lower"] | None = None
    """The edge of the image from which y was measured: lower in TPS files, upper in most others."""
    pixel_size: float = Field(default=1.0, gt=0)
    """The side of a pixel, in the landmarks' unit."""

    @model_validator(mode="after")
    def _image_placed(self) -> Self:
        if self.image and not self.origin:
            raise ValueError("an image needs origin: 'lower' if y runs upward, as in TPS files, or 'upper'")
        if not self.image and (self.origin or self.pixel_size != 1):
            raise ValueError("origin and pixel_size apply to an image")
        return self

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        path = self.path(*self.ends(cohort))
        warp = self.follow(path, self._digitised(job.raw))
        grid = warp.grid(self.lines)
        variables = SOURCE(warp.source) | TARGET(warp.target) | MISS(warp.miss)
        variables |= GRID(grid) | WARPED_GRID(warp(grid)) | JACOBIAN(warp.jacobian(grid))
        if self.points:
            points = _read_points(self.points)
            variables |= POINTS(points) | WARPED_POINTS(warp(points))
        if self.image and self.origin:
            from infoshape_dask.io.images import read_image

            variables |= IMAGE(warp.image(read_image(Location(self.image)), self.pixel_size, self.origin))
        attrs = {name: value for name, value in path.attrs.items() if name != "kind"}
        return schema.noted(schema.dataset("warp", variables, cohort, **attrs), *self.notes(warp))

    def _digitised(self, raw: xr.Dataset) -> Array | None:
        """The start as it was read; None for an average of specimens, whose warp stays in the aligned frame."""
        if self.image or self.points or np.asarray(raw["specimen"].data == self.start).any():
            return np.asarray(pick(raw, self.start)[schema.COORDINATES.name].values[0], np.float64)
        return None

    def cost(self, size: Size) -> Cost:
        _require_plane(size.landmarks, size.dim)
        return Cost(seconds=10.0 if self.image else 1.0, driver_memory=(512 if self.image else 128) << 20)

    def summary(self, result: xr.Dataset) -> list[str]:
        areas = result[JACOBIAN.name].values
        return [
            f"The warp from {self.start} to {self.end} misses the landmarks by {float(result[MISS.name]):.2%} of "
            f"their displacement, and scales areas by {areas.min():.2f} to {areas.max():.2f}."
        ]

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {".grid.csv": _moves_csv(result, GRID, WARPED_GRID)}
        if self.points:
            files[".points.csv"] = _moves_csv(result, POINTS, WARPED_POINTS)
        if self.image:
            from infoshape_dask.io.images import image_file

            files.update([image_file(result[IMAGE.name].values)])
        return files


def _read_points(path: str) -> Array:
    from infoshape_dask.io.tables import read_table

    table = {name.lower(): values for name, values in read_table(path).items()}
    for names in (("x", "y"), ("1", "2")):
        if all(name in table and table[name].dtype.kind in "if" for name in names):
            return np.column_stack([table[name] for name in names]).astype(np.float64)
    raise InfoshapeError(f"{path} needs the columns x and y, of numbers; it has: {', '.join(table)}")


def _moves_csv(result: xr.Dataset, before: schema.Variable, after: schema.Variable) -> bytes:
    columns = {
        prefix + axis: result[variable.name].sel(axis=axis, drop=True)
        for prefix, variable in (("", before), ("warped_", after))
        for axis in "xy"
    }
    return table_csv(xr.Dataset(columns), before.dims[:-1])


@takes(Flowing)
def warp(
    path: xr.Dataset,
    *,
    digitised: xr.Dataset | None = None,
    smoothness: float = 100.0,
    landmark_weight: float = 1000000.0,
) -> PlaneMap:
    """Find the map of the plane that a 2-D geodesic drives from its time 0 to its time 1.

    Parameters
    ----------
    path
        A result of `geodesic`.
    digitised
        The first specimen as it was read. The map then works in its coordinates, and otherwise in the path's.
    smoothness
        The weight λ of the flow's smoothness against keeping the density, with lengths in units of σ.
    landmark_weight
        How firmly the flow is tied to the landmarks. 0 is the method as published, which does not deliver them.

    Returns
    -------
    The map. Call it on (m, 2) points. It also has `inverse`, `grid()`, `jacobian(points)`, `image(pixels)` and
    `miss`.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> a, b = (isd.align(cohort).isel(specimen=[row]) for row in (0, 1))
    >>> isd.warp(isd.geodesic(a, b))([[0.0, 0.0]]).shape
    (1, 2)
    """
    if not isinstance(path, xr.Dataset) or TRACK.name not in path:
        raise InfoshapeError("warp takes the path that geodesic returns")
    flowing = Flowing.given(locals())
    found = flowing.follow(path, None if digitised is None else shape_of(digitised, "digitised"))
    schema.noted(path, *flowing.notes(found))
    return found
