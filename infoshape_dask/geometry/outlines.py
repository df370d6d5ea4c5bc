"""Putting outlines in correspondence with a template: their start points, directions and mirror images.

A shape is `fixed` landmarks followed by an outline's evenly spaced points. It stays where it lies, unless it is
mirrored. The template is centred.
"""

import cmath

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry import polylines, superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel
from infoshape_dask.geometry.polylines import as_complex, as_points

Flags = NDArray[np.bool_]
Spectra = NDArray[np.complex128]

_FINER = 8
_ON_OUTLINE = 0.05  # of the outline's root-mean-square radius
_BATCH_POINTS = 1 << 14  # whose spectra stay in the cache


def restarted(shapes: Array, template: Array, fixed: int, reflect: bool) -> tuple[Array, Flags]:
    """Closed outlines, anticlockwise from the start that fits the template best; and which were mirrored.

    The size of the circular cross-correlation is the fit at each start, whatever the rotation.
    """
    target, found = as_complex(template).conj(), as_complex(shapes).copy()
    weights, mirrored = np.fft.fft(as_complex(template[fixed:])).conj(), np.zeros(len(shapes), bool)
    step = max(_BATCH_POINTS // len(template), 1)
    for start in range(0, len(found), step):
        part, flags = found[start : start + step], mirrored[start : start + step]
        spectra = np.fft.fft(part[:, fixed:], norm="forward")
        products = np.empty((1 + reflect, *spectra.shape), complex)
        _multiply(spectra, weights, products)
        if fixed:
            products[:, :, 0] += (
                np.stack([part[:, :fixed], part[:, :fixed].conj()])[: 1 + reflect] @ target[:fixed]
            )
        _restart(spectra, products, np.fft.ifft(products, norm="forward"), flags)
        part[flags, :fixed] = part[flags, :fixed].conj()
        part[:, fixed:] = np.fft.ifft(spectra, norm="forward")
    return as_points(found), mirrored


def from_tip(shape: Array, fixed: int) -> Array:
    """A shape whose closed outline runs anticlockwise from its farthest point, however it began."""
    count = len(shape) - fixed
    circle = as_points(np.exp(2j * np.pi * np.arange(count) / count))
    outline = restarted(shape[None, fixed:], circle, 0, False)[0]
    fine = as_complex(_finer(outline, 64))[0, :-1]
    tip = int(np.abs(fine - fine.mean()).argmax())
    return np.concatenate([shape[:fixed], as_points(np.roll(fine, -tip)[::64])])


def redirected(shapes: Array, template: Array, fixed: int, reflect: bool) -> tuple[Array, Flags]:
    """Open curves in the direction that fits the template better; and which were mirrored."""
    backward = np.concatenate([shapes[:, :fixed], shapes[:, fixed:][:, ::-1]], axis=1)
    return _best(np.stack([shapes, backward]), template, reflect)


def anchor_places(sample: Array, fixed: int, closed: bool) -> Array:
    """Where each fixed landmark usually lies along the outline, from 0 to 1. NaN if it lies off it."""
    places, gaps = polylines.nearest_places(_path(sample[:, fixed:], closed), sample[:, :fixed])
    radii = superimposition.centroid_sizes(sample[:, fixed:]) / np.sqrt(sample.shape[1] - fixed)
    on, usual = np.median(gaps / radii[:, None], axis=0) < _ON_OUTLINE, np.full(fixed, np.nan)
    if on.any():
        both = _both_ways(places[:, on], closed)
        way = np.abs(both - both[0, 0]).sum(axis=2).argmin(axis=0)
        usual[on] = np.median(both[way, np.arange(len(sample))], axis=0)
    return usual


def anchored(
    shapes: Array, template: Array, usual: Array, closed: bool, reflect: bool
) -> tuple[Array, Flags]:
    """Outlines spaced evenly between the landmarks on them, which have `usual` places; and which were mirrored."""
    fixed, count = len(usual), shapes.shape[1] - len(usual)
    anchors = np.argsort(usual, kind="stable")[: np.count_nonzero(~np.isnan(usual))]
    path = _path(shapes[:, fixed:], closed)
    places = polylines.nearest_places(path, shapes[:, anchors])[0]
    # Half a step on, a closed outline's first point does not repeat its first anchor.
    even = (np.arange(count) + 0.5) / count if closed else np.linspace(0, 1, count)
    weights = np.array([np.interp(even, [0, *usual[anchors], 1], unit) for unit in np.eye(len(anchors) + 2)])
    knots = np.maximum.accumulate(_both_ways(places, closed), axis=2)
    forth, back = np.clip(knots @ weights[1:-1] + weights[-1], 0, 1)
    ways = ((places[:, :1] + forth) % 1, (places[:, :1] - back) % 1) if closed else (forth, 1 - back)
    candidates = [np.concatenate([shapes[:, :fixed], polylines.at_places(path, way)], axis=1) for way in ways]
    return _best(np.stack(candidates), template, reflect)


def _both_ways(places: Array, closed: bool) -> Array:
    """`places` (n, A) as met forwards and backwards (2, n, A); around a closed outline, from the first."""
    if closed:
        return np.stack([(places - places[:, :1]) % 1, (places[:, :1] - places) % 1])
    return np.stack([places, 1 - places])


def _path(outlines: Array, closed: bool) -> Array:
    return _finer(outlines, _FINER) if closed else outlines


def _finer(outlines: Array, factor: int) -> Array:
    """Closed outlines with `factor` times the points, and then their first again."""
    count = outlines.shape[1]
    padded = np.zeros((len(outlines), factor * count), complex)
    padded[:, np.fft.fftfreq(count, 1 / count).round().astype(int)] = np.fft.fft(as_complex(outlines)) / count
    fine = as_points(np.fft.ifft(padded, norm="forward"))
    return np.concatenate([fine, fine[:, :1]], axis=1)


def _best(candidates: Array, template: Array, reflect: bool) -> tuple[Array, Flags]:
    """Of each specimen's `candidates` (ways, n, K, 2) and their mirror images, the nearest to the template."""
    cosines = np.stack([superimposition.cosines(way, template) for way in candidates], axis=1)[: 1 + reflect]
    # Rounded, so that a symmetric shape is not mirrored by chance.
    hand, way = np.divmod(cosines.round(12).reshape(-1, candidates.shape[1]).argmax(axis=0), len(candidates))
    best = candidates[way, np.arange(len(way))]
    best[hand == 1, :, 1] *= -1
    return best, hand == 1


@kernel
def _multiply(spectra: Spectra, weights: Spectra, products: Spectra) -> None:
    """Turn each outline anticlockwise. Its mirror image, run backwards, then has the conjugate spectrum."""
    count = spectra.shape[1]
    for n in range(len(spectra)):
        spectrum, area = spectra[n], 0.0
        for k in range(1, (count + 1) // 2):
            area += k * (_power(spectrum[k]) - _power(spectrum[count - k]))
        for k in range(1, (count + 1) // 2 if area < 0 else 0):
            spectrum[k], spectrum[count - k] = spectrum[count - k], spectrum[k]
        for k in range(count):
            products[0, n, k] = spectrum[k] * weights[k]
            if len(products) == 2:
                products[1, n, k] = spectrum[k].conjugate() * weights[k]


@kernel
def _restart(spectra: Spectra, products: Spectra, correlations: Spectra, mirrored: Flags) -> None:
    count = spectra.shape[1]
    for n in range(len(spectra)):
        best, best_hand, start = 0.0, 0, 0.0
        for hand in range(len(products)):
            fits = correlations[hand, n]
            before, here = _power(fits[-2]), _power(fits[-1])
            for k in range(count):
                after = _power(fits[k])
                # Peaks are compared at their parabolas' tops, so that the old start cannot decide between them.
                if here > before and here >= after:
                    shift = (after - before) / (2 * (2 * here - before - after))
                    top = (here + shift * (after - before) / 4) * (1 - 1e-9 * hand)
                    if top > best:
                        best, best_hand, start = top, hand, (k - 1 + shift) * 2 * np.pi / count
                before, here = here, after
        mirrored[n] = best_hand == 1
        spectrum, turn, phase = spectra[n], cmath.exp(1j * _refined(products[best_hand, n], start)), 1 + 0j
        for k in range(count if best_hand else 0):
            spectrum[k] = spectrum[k].conjugate()
        for k in range(1, (count + 1) // 2):
            phase *= turn
            spectrum[k] *= phase
            spectrum[count - k] *= phase.conjugate()


@inline
def _refined(product: Spectra, start: float) -> float:
    """The angle `start` after a step of Newton's method towards the top of the correlation."""
    count, turn, phase = len(product), cmath.exp(1j * start), 1 + 0j
    value, slope, bend = product[0], 0j, 0j
    for k in range(1, (count + 1) // 2):
        phase *= turn
        forth, back = product[k] * phase, product[count - k] * phase.conjugate()
        value, slope, bend = value + forth + back, slope + k * (forth - back), bend + k * k * (forth + back)
    step = (slope * value.conjugate()).imag / (_power(slope) - (bend * value.conjugate()).real)
    return start + step if abs(step) < np.pi / count else start


@inline
def _power(number: complex) -> float:
    return number.real * number.real + number.imag * number.imag
