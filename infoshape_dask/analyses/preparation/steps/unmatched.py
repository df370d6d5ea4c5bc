"""Recognising outlines and point sets that were read as landmarks, whose groups would be those of their order."""

import numpy as np

from infoshape_dask.analyses.preparation.steps.conventions import core
from infoshape_dask.analyses.preparation.steps.ordering import distances
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.reordering import best_moves, orders, reordered
from infoshape_dask.geometry.superimposition import unit

_FEWEST_SPECIMENS, _SPECIMENS = 8, 48
_FEWEST_POINTS, _POINTS = 12, 64
_PATH = 0.45  # the median step between successive points of a curve is under this, in radii
_BY_CHANCE = 1.0  # shuffled points lie over 1.15 from any template, and the most varied real landmarks 0.37
# Round outlines, such as sand grains, fit somewhat better from another start and lose little by it. So a refusal
# takes a share that gain much, or gain and were far off; or else a majority that gain.
_GAIN, _GREAT_GAIN, _FAR, _SHARE, _MAJORITY = 2.0, 3.0, 0.25, 0.22, 0.6
_SLIGHT_GAIN, _SLIGHT_SHARE = 1.5, 0.15
_ROUNDING = 1e-3
_AS_OUTLINES = "read them with `outlines=64`, or give arrays to `from_outlines`"
_OVERRIDE = 'If they are landmarks all the same, set `order` to "keep"'


def require_corresponding(sample: Array) -> list[str]:
    """Refuse a `sample` whose points plainly do not correspond, or else give a note if they may not."""
    count, points, _ = sample.shape
    if count < _FEWEST_SPECIMENS or points < _FEWEST_POINTS:
        return []
    sample = sample[np.random.default_rng(0).permutation(count)[:_SPECIMENS]]
    shapes = unit(sample[:, np.linspace(0, points, min(points, _POINTS), endpoint=False).astype(np.intp)])
    template = core(shapes, shapes)
    given = distances(shapes, template)
    if np.median(np.linalg.norm(np.diff(shapes, axis=1), axis=2)) * np.sqrt(len(template)) < _PATH:
        return _require_one_start(shapes, template, given)
    if np.median(given) > _BY_CHANCE and _have_form(unit(sample)):
        raise InfoshapeError(
            "these points do not correspond: the specimens are alike in form, but list their points in unrelated "
            f"orders. Read them with `point_sets=256`, or give arrays to `from_point_sets`. {_OVERRIDE}"
        )
    return []


def _require_one_start(shapes: Array, template: Array, given: Array) -> list[str]:
    if np.quantile(given, 1 - _SLIGHT_SHARE) < _SLIGHT_GAIN * given.min():
        return []
    moves = best_moves(shapes, template, np.array([[0, len(template) - 1]]), within=False)[0]
    best = distances(reordered(shapes, orders(moves, len(template))), template)
    astray = given > _GAIN * best + _ROUNDING
    if np.mean(astray & (given > np.minimum(_FAR, _GREAT_GAIN * best))) > _SHARE or astray.mean() > _MAJORITY:
        raise InfoshapeError(
            f"these points do not correspond: they lie along outlines, of which about {astray.mean():.0%} start "
            f"elsewhere or run the other way, too smoothly to be put in order point for point; {_AS_OUTLINES}. "
            f"{_OVERRIDE}"
        )
    if np.mean(given > _SLIGHT_GAIN * best + _ROUNDING) > _SLIGHT_SHARE:
        return [
            f"Many of these outlines would fit better from another start. If that is arbitrary, {_AS_OUTLINES}."
        ]
    return []


def _have_form(shapes: Array) -> bool:
    """Whether the clouds differ from noise with the same numbers, or are more alike, in what no order changes."""
    noise = unit(np.random.default_rng(0).permutation(shapes.ravel()).reshape(shapes.shape))
    found, expected = _profiles(shapes), _profiles(noise)
    by_chance = _spread(expected, expected)
    return _spread(found, expected) > 2.5 * by_chance or _spread(found, found) < by_chance / 2.5


def _profiles(shapes: Array) -> Array:
    """Each cloud's extent along its principal axes, and the quantiles of its points' distances from the centroid."""
    extents = np.sqrt(np.abs(np.linalg.eigvalsh(shapes.swapaxes(1, 2) @ shapes)))
    radii = np.quantile(np.linalg.norm(shapes, axis=2), [0.1, 0.3, 0.5, 0.7, 0.9], axis=1).T
    return np.hstack([extents, radii * np.sqrt(shapes.shape[1]) / 2])


def _spread(profiles: Array, around: Array) -> float:
    return float(np.median(np.linalg.norm(profiles - np.median(around, axis=0), axis=1)))
