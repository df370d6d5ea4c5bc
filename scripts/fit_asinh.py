"""Fit the coefficients in `infoshape_dask/geometry/hyperbolic.py`.

asinh²(√t) / t is analytic except on the cut t ≤ -1, so a rational function converges fast on [0, limit].
Interpolating at Chebyshev nodes in log(1 + t), moved until the error is level, comes close to the best one.
Needs mpmath. Usage: python scripts/fit_asinh.py LIMIT NUMERATOR_DEGREE DENOMINATOR_DEGREE
"""

import sys
from itertools import accumulate, pairwise

import mpmath as mp

mp.mp.dps = 60


def target(t):
    return mp.asinh(mp.sqrt(t)) ** 2 / t if t else mp.mpf(1)


def interpolate(nodes, above, below):
    """Coefficients, highest first, of P and of the monic Q with P / Q equal to the target at the nodes."""
    rows = [[t**i for i in range(above + 1)] + [-target(t) * t**i for i in range(below)] for t in nodes]
    solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix([target(t) * t**below for t in nodes])))
    return solution[above::-1], [mp.mpf(1), *solution[:above:-1]]


def fit(limit, above, below):
    count, reach = above + below + 1, mp.log1p(limit)
    edges = [0, *((1 - mp.cos(mp.pi * (i + 0.5) / count)) / 2 for i in range(count)), 1]
    for _ in range(60):
        p, q = interpolate([mp.expm1(reach * edge) for edge in edges[1:-1]], above, below)
        errors = [
            max(
                abs(mp.polyval(p, t) / mp.polyval(q, t) / target(t) - 1)
                for t in (mp.expm1(reach * x) for x in mp.linspace(low, high, 21))
            )
            for low, high in pairwise(edges)
        ]
        widths = [
            (high - low) / error**0.1 for (low, high), error in zip(pairwise(edges), errors, strict=True)
        ]
        edges = [0, *(total / sum(widths) for total in accumulate(widths))]
    return p, q, max(errors)


if __name__ == "__main__":
    numerator, denominator, error = fit(*map(int, sys.argv[1:]))
    print("gain", float(numerator[0]))
    print("numerator", tuple(float(c / numerator[0]) for c in numerator[1:]))
    print("denominator", tuple(map(float, denominator[1:])))
    print(f"relative error {float(error):.1e}")
