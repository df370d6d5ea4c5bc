"""Plain float64 NumPy versions of the papers' formulas, sharing no code with the package."""

import numpy as np
from scipy.linalg import sqrtm
from scipy.stats import special_ortho_group


def scattered(x, seed=0, scale=True):
    """The specimens moved, turned and scaled at random."""
    rng = np.random.default_rng(seed)
    n, _, d = x.shape
    turned = x @ special_ortho_group.rvs(d, size=n, random_state=rng).reshape(n, d, d)
    return turned * (rng.uniform(0.2, 30, (n, 1, 1)) if scale else 1) + rng.normal(0, 50, (n, 1, d))


def shapes(n, landmarks=7, dim=2, noise=0.05, seed=0, groups=1):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(landmarks, dim)) + 2 * noise * rng.normal(size=(groups, landmarks, dim))
    spread = noise * rng.uniform(0.5, 1.5, (landmarks, dim))
    return means[np.arange(n) % groups] + spread * rng.normal(size=(n, landmarks, dim))


def unit(x):
    x = x - x.mean(axis=0)
    return x / np.linalg.norm(x)


def rotated(x, target):
    u, _, vt = np.linalg.svd(x.T @ target)
    u[:, -1] *= np.sign(np.linalg.det(u @ vt))
    return x @ u @ vt


def shape_distance(a, b):
    return 2 * np.arcsin(np.linalg.norm(rotated(unit(a), unit(b)) - unit(b)) / 2)


def fisher_rao_1d(mean_a, sigma_a, mean_b, sigma_b):
    """Equation (1) of De Sanctis and Gattone for one axis, as printed. The last axis of a mean is its vector."""
    gap = np.square(mean_a - mean_b).sum(axis=-1) / 2
    far, near = np.sqrt(gap + (sigma_a + sigma_b) ** 2), np.sqrt(gap + (sigma_a - sigma_b) ** 2)
    return np.sqrt(2) * np.log((far + near) / (far - near))


def distance(metric, form, a, cov_a, b, cov_b):
    """Between shapes (K, d) whose landmarks have covariances (K, d, d)."""
    d = a.shape[1]
    if metric == "procrustes":
        return shape_distance(a, b)
    if form != "full":
        variances = [np.diagonal(c, axis1=1, axis2=2) for c in (cov_a, cov_b)]
        if form == "round":
            variances = [np.repeat(v.mean(axis=1, keepdims=True), d, axis=1) for v in variances]
        sa, sb = np.sqrt(variances)
        if metric == "wasserstein":
            return np.sqrt(((a - b) ** 2 + (sa - sb) ** 2).sum(axis=1)).sum()
        if form == "round":
            return np.sqrt(d) * fisher_rao_1d(a / np.sqrt(d), sa[:, 0], b / np.sqrt(d), sb[:, 0]).sum()
        return np.linalg.norm(fisher_rao_1d(a[..., None], sa, b[..., None], sb), axis=1).sum()
    total = 0.0
    for gap, p, q in zip(a - b, cov_a, cov_b, strict=True):
        if metric == "fisher-rao":
            total += np.sqrt(2) * np.arccosh(1 + gap @ np.linalg.solve(p, gap) / 4)
        else:
            total += np.sqrt(gap @ gap + np.trace(p + q - 2 * sqrtm(sqrtm(p) @ q @ sqrtm(p))).real)
    return total


def scatter(x, form):
    """The floored covariance of aligned shapes at each landmark."""
    covariance = np.array([np.cov(x[:, k].T, bias=True) for k in range(x.shape[1])])
    floor = 0.01 * x.var(axis=0).mean()
    if form == "full":
        values, vectors = np.linalg.eigh(covariance)
        return np.einsum("kab,kb,kcb->kac", vectors, np.maximum(values, floor), vectors)
    variances = np.maximum(x.var(axis=0), floor)
    if form == "round":
        variances = np.full_like(variances, np.median(variances))
    return variances[..., None] * np.eye(x.shape[2])


def kmeans(x, labels, metric, form, type2=False, own=None):
    """Section 5 of De Sanctis and Gattone, until no label changes."""
    groups = range(labels.max() + 1)
    for _ in range(100):
        centres = [x[labels == g].mean(axis=0) for g in groups]
        if own is None:
            carried = [scatter(x[labels == g] if type2 else x, form) for g in groups]
        else:
            carried = [own[labels == g].mean(axis=0) for g in groups]
        table = [
            [
                distance(metric, form, shape, carried[now] if own is None else own[i], centres[g], carried[g])
                for g in groups
            ]
            for i, (shape, now) in enumerate(zip(x, labels, strict=True))
        ]
        labels, before = np.argmin(table, axis=1), labels
        if (labels == before).all():
            return labels
    raise AssertionError("the oracle did not converge")


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def random_covariances(shape, size, seed=0):
    roots = np.random.default_rng(seed).normal(size=(*shape, shape[-1]))
    return size**2 * (roots @ roots.swapaxes(-1, -2) + 0.2 * np.eye(shape[-1]))
