"""asinh²(√t), the core of every closed-form Fisher-Rao distance, without a root or a logarithm."""

from typing import NamedTuple

from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.simd import Lanes, anywhere, fma, rough_inverse, select, sqrt

LIMIT = 5.0  # of t in the fits: coordinates 6.3 standard deviations apart
ROUGH_GAIN, ROUGH_ERROR, ROUGH_LIMIT = 1.723476, 6.5e-4, 2.25

# A t′ up to some limit, and the L for which asinh²(√t) = L asinh²(√t′) / t′.
Reduced = tuple[Lanes, Lanes]


class Fit(NamedTuple):
    """asinh²(√t) = gain · t (S·A + a) / (S·B + b) for t ≤ LIMIT.

    S, A and B are monic polynomials in t, given by their other coefficients, highest first. Sharing S trades
    multiplications for additions, for which many processors have units to spare.
    """

    gain: float
    shared: tuple[float, ...]
    above: tuple[float, ...]
    above_rest: float
    below: tuple[float, ...]
    below_rest: float


# scripts/fit_asinh.py 5 3: relative error 5.4e-07, which the root of a distance halves
SINGLE = Fit(
    0.06376869513501439, (7.08712540982208, -10.360140507347095), (90.80163635090489,), 1694.4330217649058,
    (9.419326216110486,), 145.64901111616533,
)  # fmt: skip
# scripts/fit_asinh.py 5 8: relative error 1.4e-16
DOUBLE = Fit(
    0.015853198655711744, (0.0,), (725.8780629362444, 42681.929072674655, 776031.731557777, 6003398.525015927,
    22581808.32775697, 43117140.35627652, 39978349.32905539), 14237178.161897957, (102.17027248889758,
    2854.830406004892, 32874.28082768982, 185123.87785280118, 550993.8495919796, 879759.1752352164,
    709019.6517400556), 225704.81369732931,
)  # fmt: skip


@inline
def _monic(t: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    value = t + coefficients[0]
    for index in range(1, len(coefficients)):
        value = fma(value, t, coefficients[index])
    return value


@inline
def reduced(t: Lanes, limit: float) -> Reduced:
    """For any t ≥ 0."""
    lead = t
    # Halving the angle, asinh²(√t) = 4 asinh²(√t′) with t′ = t / (2 + 2√(1 + t)), brings any t into range.
    while anywhere(t > limit):
        divisor = fma(sqrt(t + 1.0), 2.0, 2.0)
        lead = select(t > limit, 4.0 * (lead / divisor), lead)
        t = select(t > limit, t / divisor, t)
    return t, lead


@inline
def reduced_together(
    x: Lanes, y: Lanes, z: Lanes, dim: int, limit: float
) -> tuple[Reduced, Reduced, Reduced]:
    """The t of a landmark's axes, with one test for all. In the plane, z is ignored."""
    widest = select(x > y, x, y)
    if anywhere((select(z > widest, z, widest) if dim == 3 else widest) > limit):
        return reduced(x, limit), reduced(y, limit), reduced(z, limit) if dim == 3 else (z, z)
    return (x, x), (y, y), (z, z)


@inline
def plus_rough_squared_asinh(total: Lanes, angle: Reduced) -> Lanes:
    """`total` + asinh²(√t) / ROUGH_GAIN, from a t reduced to `ROUGH_LIMIT`.

    Its root is good to `ROUGH_ERROR` and the processor's estimates.
    """
    t, lead = angle
    return fma(lead, rough_inverse(t + 2.328332) + 0.258678 / ROUGH_GAIN, total)


@inline
def squared_asinh(angle: Reduced, fit: Fit) -> tuple[Lanes, Lanes]:
    """A numerator and a denominator whose ratio is asinh²(√t) / gain, from a t reduced to `LIMIT`.

    They stay apart so that a landmark's coordinates can share one division.
    """
    t, lead = angle
    shared = _monic(t, fit.shared)
    above, below = _monic(t, fit.above), _monic(t, fit.below)
    return lead * fma(shared, above, fit.above_rest), fma(shared, below, fit.below_rest)
