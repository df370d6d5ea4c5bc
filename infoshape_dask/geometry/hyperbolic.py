"""asinh²(√t), the core of every closed-form Fisher-Rao distance, without a root or a logarithm."""

from typing import NamedTuple

from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.lanes import Lanes, anywhere, fma, select, sqrt

LIMIT = 8.0  # of t in the fits: coordinates 8 standard deviations apart


class Fit(NamedTuple):
    """asinh²(√t) = gain · t P(t) / Q(t) for t ≤ LIMIT. P and Q are monic; the other coefficients, highest first."""

    gain: float
    numerator: tuple[float, ...]
    denominator: tuple[float, ...]


# scripts/fit_asinh.py 8 3 4: relative error 2.7e-7
SINGLE = Fit(
    11.504421580080983,
    (27.98063709594958, 131.75473985295002, 136.89093719302315),
    (68.85630073318679, 722.341429424624, 2040.6904466053231, 1574.8514757339467),
)
# scripts/fit_asinh.py 8 8 9: relative error 5.1e-16
DOUBLE = Fit(
    17.24404760258503,
    (178.8025187959382, 7442.763282864129, 116894.35256912689, 843720.7848382511, 3068873.543344167,
     5768107.495046141, 5313243.45493637, 1888827.516051332),
    (333.1436117102966, 21462.95110814714, 495238.23546136887, 5195893.9115360975, 27899585.739533555,
     81035321.03740378, 127834725.80195889, 102478833.5943288, 32571031.599861633),
)  # fmt: skip


@inline
def _monic(t: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    value = t + coefficients[0]
    for coefficient in coefficients[1:]:
        value = fma(value, t, coefficient)
    return value


@inline
def squared_asinh(t: Lanes, fit: Fit) -> tuple[Lanes, Lanes]:
    """A numerator and a denominator whose ratio is asinh²(√t) / gain, for any t ≥ 0.

    They stay apart so that a landmark's coordinates can share one division.
    """
    lead = t
    # Halving the angle, asinh²(√t) = 4 asinh²(√t′) with t′ = t / (2 + 2√(1 + t)), brings any t into range.
    while anywhere(t > LIMIT):
        divisor = fma(sqrt(t + 1.0), 2.0, 2.0)
        lead = select(t > LIMIT, 4.0 * (lead / divisor), lead)
        t = select(t > LIMIT, t / divisor, t)
    return lead * _monic(t, fit.numerator), _monic(t, fit.denominator)
