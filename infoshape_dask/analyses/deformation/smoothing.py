"""A smooth path through time points whose means are mostly sampling error, as continuous ages leave them.

The path is a penalised spline (Eilers and Marx 1996) with straight pieces, and Mallows's Cp sets its stiffness.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.analyses.deformation.timepoints import TimePoints
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.covariance import FLOOR

_FEWEST_TIMES, _FEWEST_SPECIMENS = 6, 12  # of a group that may be smoothed
_DENSE = 12  # time points, among which neighbours differ by little but chance
_CLASS = 10  # specimens of one time, which are more than one individual's replicates
_FEWEST_SPARE = 5  # specimens beyond one for each time point, from which a variance is taken
_KNOTS = 32
_STIFFNESS = np.geomspace(1e-9, 1e3, 37)  # for each specimen, with time from 0 to 1
_GAIN = 0.5  # the share of the observed means' squared error that a smooth path must get under
_WINDOW = 1 / 6  # of the specimens: the deviation of the weights with which variances are averaged


class Course(NamedTuple):
    """The way that one group takes."""

    nodes: TimePoints  # that geodesics join: the observed ones, unless they were smoothed
    explained: float  # the share of the variance, less what chance gives; NaN if that cannot be told
    errors: Array | None = None  # (2, m) of a smooth path and of one straight line, each time point left out


def course(points: TimePoints, smooth: bool) -> Course:
    """The course through one group's time points, of which there are at least two."""
    count, noise = len(points.times), _noise(points)
    offsets = (points.means - np.average(points.means, axis=0, weights=points.counts)).reshape(count, -1)
    between = float(points.counts @ np.square(offsets).sum(axis=1))

    def explained(risk: float) -> float:
        total = between + points.squares.sum()
        return float((between + (2 - count) * noise - risk) / total) if total else 0.0

    if smooth and count >= _FEWEST_TIMES and points.counts.sum() >= _FEWEST_SPECIMENS:
        times = (points.times - points.times[0]) / np.ptp(points.times)
        spline = _Spline.of(times, points.counts)
        risks = spline.risks(offsets, noise)
        if risks.min() < _GAIN * count * noise:
            return Course(
                spline.nodes(points, int(risks.argmin())),
                explained(risks.min()),
                np.array([spline.left_out(offsets, level) for level in (int(risks.argmin()), -1)]),
            )
    return Course(points, explained(count * noise))


def _noise(points: TimePoints) -> float:
    """One specimen's variance about the path, summed over the coordinates."""
    spare = points.counts.sum() - len(points.counts)
    within = points.squares.sum() / spare if spare >= _FEWEST_SPARE else np.nan
    if len(points.counts) < (_FEWEST_TIMES if np.isnan(within) else _DENSE) or points.counts.mean() >= _CLASS:
        return float(within)
    # From how far each mean lies off the line between its neighbours (Gasser and others 1986). The specimens of one
    # time alone would not do, since they may be one individual's replicates.
    steps, means, shares = np.diff(points.times), points.means, 1 / points.counts
    last = steps[:-1] / (steps[:-1] + steps[1:])
    line = means[:-2] + last[:, None, None] * (means[2:] - means[:-2])
    scale = shares[1:-1] + (1 - last) ** 2 * shares[:-2] + last**2 * shares[2:]
    return float(np.fmax(within, (np.square(means[1:-1] - line).sum(axis=(1, 2)) / scale).mean()))


class _Spline(NamedTuple):
    """A penalised spline in Demmler and Reinsch's basis, where each stiffness only scales the coefficients."""

    knots: Array  # the time points that are knots
    counts: NDArray[np.int64]
    at_knots: Array  # (q, q) the basis functions' values
    at_times: Array  # (m, q), orthonormal under `counts`
    gains: Array  # (stiffness, q); the last row keeps a straight line alone

    @classmethod
    def of(cls, times: Array, counts: NDArray[np.int64]) -> "_Spline":
        wanted = np.append(np.linspace(0, 1, _KNOTS // 2), np.quantile(times, np.linspace(0, 1, _KNOTS // 2)))
        knots = np.unique(np.abs(times - wanted[:, None]).argmin(axis=1))
        # Knots that nearly coincide would leave the penalty to rounding.
        inner = (np.diff(times[knots], prepend=0) > 1e-4) & (times[knots] < 1 - 1e-4)
        knots = np.concatenate([[0], knots[inner], [len(times) - 1]])
        unit, steps = np.eye(len(knots)), np.diff(times[knots])[:, None]
        hats = np.column_stack([np.interp(times, times[knots], row) for row in unit])
        bends = np.diff(np.diff(unit, axis=0) / steps, axis=0) / np.sqrt((steps[1:] + steps[:-1]) / 2)
        white = np.linalg.inv(np.linalg.cholesky(hats.T @ (counts[:, None] * hats))).T
        _, roughness, vectors = np.linalg.svd(bends @ white)
        roughness = np.append(roughness**2, [0, 0])
        gains = np.vstack([1 / (1 + np.outer(_STIFFNESS * counts.sum(), roughness)), roughness == 0])
        return cls(knots, counts, white @ vectors.T, hats @ white @ vectors.T, gains)

    def _coefficients(self, values: Array) -> Array:
        return np.asarray((self.at_times.T * self.counts) @ values.reshape(len(values), -1))

    def risks(self, offsets: Array, noise: float) -> Array:
        """For each stiffness, the path's expected squared error, summed over the specimens."""
        squares = np.square(self._coefficients(offsets)).sum(axis=1)
        residual = self.counts @ np.square(offsets).sum(axis=1) - self.gains * (2 - self.gains) @ squares
        return np.asarray(residual + noise * (2 * self.gains.sum(axis=1) - len(offsets)))

    def left_out(self, offsets: Array, level: int) -> Array:
        fitted = self.at_times * self.gains[level] @ self._coefficients(offsets)
        leverage = self.counts * (np.square(self.at_times) @ self.gains[level])
        return np.asarray(np.linalg.norm(offsets - fitted, axis=1) / np.maximum(1 - leverage, 1e-9))

    def nodes(self, points: TimePoints, level: int) -> TimePoints:
        """The path at the knots, with the variances about it of the specimens nearby."""
        coefficients = self.gains[level, :, None] * self._coefficients(points.means)
        means, fitted = (
            (basis @ coefficients).reshape(-1, *points.means.shape[1:])
            for basis in (self.at_knots, self.at_times)
        )
        spread = points.sigmas**2 if points.scatter is None else points.scatter + (points.means - fitted) ** 2
        ranks = (self.counts.cumsum() - self.counts / 2) / self.counts.sum()
        weights = self.counts * np.exp(-np.square((ranks - ranks[self.knots, None]) / _WINDOW) / 2)
        spread = np.tensordot(weights / weights.sum(axis=1, keepdims=True), spread, 1)
        sigmas = np.sqrt(np.maximum(spread, FLOOR**2 * spread.mean()))
        return replace(points.take(self.knots), means=means, sigmas=sigmas)
