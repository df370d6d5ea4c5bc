"""Unordered points: thinning them evenly, and finding how a set lies against a template."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel, read_only

MOST_POINTS = 1 << 11  # an index must fit in the last bits of a float32

_PER_POINT = 32  # points drawn on a mesh for each that is kept
_NUDGES = (0.2, -0.2, 0.4, -0.4)  # radians
# Each stage of the search: the poses of each hand that it tries, its points of set and template, and its rounds.
_STAGES = ((None, 32, 96, 2), (10, 64, 256, 4), (2, 256, 512, 4))


class Pose(NamedTuple):
    """A set, turned onto the template."""

    points: Array
    rotation: Array  # applied on the right; improper for a mirror image
    shift: Array  # added after that
    error: float  # root-mean-square distance to the nearest point, both ways


def thinned(points: Array, count: int) -> Array:
    """At most `count` distinct points, each the farthest from those before it, so that any first few are spread out."""
    points = points[np.lexsort(points.T)]  # so that their order cannot settle a tie
    return points[_farthest(np.ascontiguousarray((points - points.mean(axis=0)).T, np.float64), count)]


def on_mesh(vertices: Array, faces: NDArray[np.integer], count: int) -> Array:
    """`count` points spread evenly over a surface of triangles, however finely each part of it was meshed."""
    first, second, third = (vertices[corner] for corner in faces.T)
    areas = np.cumsum(np.linalg.norm(np.cross(second - first, third - first), axis=1))
    drawn = _PER_POINT * count
    chosen = np.searchsorted(areas, (np.arange(drawn) + 0.5) / drawn * areas[-1])
    weights = np.random.default_rng(0).dirichlet(np.ones(3), drawn)
    return thinned(np.einsum("nc,ncd->nd", weights, vertices[faces[chosen]]), count)


def distinct(points: Array) -> Array:
    """A set less the repeats that pad it to its cohort's length."""
    again = np.flatnonzero((points[1:] == points[0]).all(axis=1))
    return points[: again[0] + 1] if len(again) else points


def standard(points: Array) -> tuple[Array, Array, float]:
    """A set centred and at unit root-mean-square radius; its centroid; and its radius."""
    centroid = points.mean(axis=0)
    radius = float(np.linalg.norm(points - centroid) / np.sqrt(len(points)))
    return (points - centroid) / radius, centroid, radius


def poses(points: Array, template: Array, reflect: bool) -> list[Pose]:
    """The best pose of a standard set on a standard template; and, if `reflect`, that of its mirror image.

    Many turns between their principal axes are improved by iterating closest points, fewer at each stage.
    """
    ours, theirs, dim = _axes(points), _axes(template), points.shape[1]
    return [
        _searched(points, template, (ours * ([1] * (dim - 1) + [hand])) @ _turns(dim) @ theirs.T, hand < 0)
        for hand in (1, -1)[: 1 + reflect]
    ]


def nudged(pose: Pose) -> Iterator[Pose]:
    """The pose turned a little each way in its principal planes, from the widest, where it is least sure."""
    axes = _axes(pose.points)[:, ::-1]
    for plane, angle in product(combinations(range(len(axes)), 2), _NUDGES):
        turn = axes @ _turn(len(axes), plane, angle) @ axes.T
        yield Pose(pose.points @ turn, pose.rotation @ turn, pose.shift @ turn, pose.error)


def nearest(sets: Array, template: Array) -> tuple[NDArray[np.int32], Array]:
    """For `sets` (n, m, d): each point's nearest in the template, and each set's error, as in a `Pose`."""
    found, errors = np.empty(sets.shape[:2], np.int32), np.empty(len(sets))
    _nearest(read_only(sets, np.float32), read_only(template.T, np.float32), found, errors)
    return found, errors


def _searched(points: Array, template: Array, rotations: Array, mirrored: bool) -> Pose:
    shifts = np.zeros(rotations.shape[:2])
    errors: Array = np.zeros(len(rotations))
    for tried, ours, theirs, rounds in _STAGES:
        kept, few, targets = np.argsort(errors)[:tried], points[:ours], template[:theirs]
        rotations, shifts, middle = rotations[kept], shifts[kept], few.mean(axis=0)
        for _ in range(rounds):
            found, errors = nearest(few @ rotations + shifts[:, None], targets)
            fit = superimposition.fit(targets[found], few - middle, np.full(len(found), mirrored))
            # Where all points have one nearest, no rotation is better than another.
            rotations = np.where(fit.size[:, None, None] > 1e-6, fit.rotation.swapaxes(1, 2), rotations)
            shifts = fit.centroid - middle @ rotations
    best = int(errors.argmin())
    return Pose(points @ rotations[best] + shifts[best], rotations[best], shifts[best], float(errors[best]))


def _axes(points: Array) -> Array:
    axes = np.linalg.eigh(points.T @ points)[1]
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    return np.asarray(axes)


@cache
def _turns(dim: int) -> Array:
    """Twelve in the plane. In space, a cube's 24, also after an eighth of a turn about the first or the last axis."""
    if dim == 2:
        return np.array([_turn(2, (0, 1), step * np.pi / 6) for step in range(12)])
    signs = np.array(list(product((1, -1), repeat=3)))[:, None]
    signed = np.concatenate([np.eye(3)[list(order)] * signs for order in permutations(range(3))])
    eighths = [np.eye(3), _turn(3, (0, 1), np.pi / 4), _turn(3, (1, 2), np.pi / 4)]
    return np.asarray((signed[np.linalg.det(signed) > 0][:, None] @ eighths).reshape(-1, 3, 3))


def _turn(dim: int, plane: tuple[int, int], angle: float) -> Array:
    turn = np.eye(dim)
    turn[np.ix_(plane, plane)] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return turn


@kernel
def _farthest(axes: Array, count: int) -> NDArray[np.intp]:
    x, y, z, depth = axes[0], axes[1], axes[-1], len(axes) - 2
    gaps, chosen = np.full(len(x), np.inf), np.empty(count, np.intp)
    at = int(np.argmax(x * x + y * y + depth * z * z))
    for k in range(count):
        if gaps[at] == 0:
            return chosen[:k]
        chosen[k], a, b, c = at, x[at], y[at], z[at]
        for j in range(len(x)):
            gaps[j] = min(gaps[j], (x[j] - a) ** 2 + (y[j] - b) ** 2 + depth * (z[j] - c) ** 2)
        at = int(np.argmax(gaps))
    return chosen


@kernel
def _nearest(sets: Array, axes: Array, found: NDArray[np.int32], errors: Array) -> None:
    """Positive floats order as their bits do. With the index in the last bits, a vectorised minimum finds it too."""
    x, y, z, depth = axes[0], axes[1], axes[-1], np.float32(len(axes) - 2)
    forth = np.empty(sets.shape[1], np.int32)
    back = np.empty(len(x), np.int32)
    index = np.int32(MOST_POINTS - 1)
    for n in range(len(sets)):
        back[:] = far = np.int32(0x7F000000)
        for i in range(sets.shape[1]):
            a, b, c, least = sets[n, i, 0], sets[n, i, 1], sets[n, i, -1], far
            for j in range(len(x)):
                square = (x[j] - a) * (x[j] - a) + (y[j] - b) * (y[j] - b) + depth * (z[j] - c) * (z[j] - c)
                bits = np.float32(square).view(np.int32)
                back[j], least = min(back[j], bits), min(least, np.int32(bits & ~index | j))
            forth[i], found[n, i] = least & ~index, least & index
        errors[n] = np.sqrt((forth.view(np.float32).mean() + back.view(np.float32).mean()) / 2)
