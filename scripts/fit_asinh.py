"""Fit the coefficients in `infoshape_dask/geometry/hyperbolic.py`.

asinh²(√t) / t is analytic except on the cut t ≤ -1, so a rational function converges fast on [0, limit].
Interpolating at Chebyshev nodes in log(1 + t), moved until the error is level, comes close to the best one.
Needs mpmath. Usage: python scripts/fit_asinh.py LIMIT DEGREE
"""

import sys
from itertools import accumulate, pairwise

import mpmath as mp

mp.mp.dps = 60


def target(t):
    return mp.asinh(mp.sqrt(t)) ** 2 / t if t else mp.mpf(1)


def interpolate(nodes, degree):
    """Coefficients, highest first, of P and of the monic Q with P / Q equal to the target at the nodes."""
    rows = [[t**i for i in range(degree + 1)] + [-target(t) * t**i for i in range(degree)] for t in nodes]
    solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix([target(t) * t**degree for t in nodes])))
    return solution[degree::-1], [mp.mpf(1), *solution[:degree:-1]]


def fit(limit, degree):
    count, reach = 2 * degree + 1, mp.log1p(limit)
    edges = [0, *((1 - mp.cos(mp.pi * (i + 0.5) / count)) / 2 for i in range(count)), 1]
    for _ in range(60):
        p, q = interpolate([mp.expm1(reach * edge) for edge in edges[1:-1]], degree)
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


def factored(p, q):
    """Monic P and Q as S·A + a and S·B + b. Two cubics can share a quadratic S; otherwise S = t is Horner's rule."""
    if len(p) != 4:
        return [0], p[1:-1], p[-1], q[1:-1], q[-1]
    linear = (p[2] - q[2]) / (p[1] - q[1])
    constant = q[2] - linear * (q[1] - linear)
    above, below = p[1] - linear, q[1] - linear
    return [linear, constant], [above], p[3] - constant * above, [below], q[3] - constant * below


if __name__ == "__main__":
    numerator, denominator, error = fit(*map(int, sys.argv[1:]))
    parts = numerator[0], *factored([c / numerator[0] for c in numerator], denominator)
    print(tuple(tuple(map(float, part)) if isinstance(part, list) else float(part) for part in parts))
    print(f"relative error {float(error):.1e}")
