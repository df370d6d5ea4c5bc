"""Simulated cohorts that are one group, with the mean and covariance of a real one."""

import numpy as np

KINDS = ("Gaussian", "skewed", "straight", "curved", "replicated")


def one_group(real, kind, n, seed):
    """`n` shapes that vary as the aligned shapes `real` do, which must be of one group."""
    rng = np.random.default_rng([seed, n, KINDS.index(kind)])
    mean = real.mean(axis=0)
    _, spread, axes = np.linalg.svd((real - mean).reshape(len(real), -1), full_matrices=False)
    spread /= np.sqrt(len(real))
    scores = rng.standard_normal((n, len(spread)))
    error = 0.1
    if kind == "skewed":
        skew = rng.uniform(0.3, 0.7)
        scores[:, :3] = (np.exp(skew * scores[:, :3]) - 1) / skew
    if kind == "replicated":
        scores, error = scores[np.arange(n) // rng.choice([2, 3, 4])], rng.uniform(0.1, 0.25)
    x = (scores * spread) @ axes
    x += error * np.sqrt(np.square(spread).sum() / mean.size) * rng.standard_normal(x.shape)
    if kind in ("straight", "curved"):
        x += (
            spread[0]
            * rng.uniform(6, 24)
            * _series(rng, n, kind == "curved")
            @ _directions(rng, spread, axes)
        )
    return mean + x.reshape(n, *mean.shape)


def beside_a_group(real, n, seed):
    """A growth series, and a fifth as many specimens of a distinct group; and who is of that group."""
    x, apart = one_group(real, ("straight", "curved")[seed % 2], n, seed), np.arange(n) < n // 6
    x[apart] = one_group(real, "Gaussian", apart.sum(), seed)
    step = np.random.default_rng(seed).standard_normal(x.shape[1:])
    x[apart] += 4 * np.sqrt(real.var(axis=0).sum()) * step / np.linalg.norm(step)
    return x, apart


def _series(rng, n, curved):
    """Evenly likely points along a path of about unit length: a line, a parabola, or up to half a circle."""
    age = rng.uniform(-0.5, 0.5, n)
    if not curved:
        return np.column_stack([age, 0 * age])
    if rng.random() < 0.5:
        return np.column_stack([age, rng.uniform(0.5, 2) * age**2])
    turn = rng.uniform(0.5, 1) * np.pi
    return np.column_stack([np.sin(turn * age), np.cos(turn * age) - 1]) / turn


def _directions(rng, spread, axes):
    """Two orthonormal changes of shape, each of the kind that the group shows."""
    return np.linalg.qr(((rng.standard_normal((2, len(spread))) * np.sqrt(spread)) @ axes).T).Q.T
