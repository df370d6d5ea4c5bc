"""Silhouettes, neighbours and average linkage under Fisher-Rao, beside the Euclidean tools.

Each row takes an aligned cohort in memory, checks our result, and returns (our seconds, the peer's seconds).
"""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from benchmarks.timing import race

CHECKED = 200  # specimens whose results are checked against their rows of the matrix


def _flat(cohort, dtype):
    """Centred, as a careful user would before going to float32."""
    x = cohort.coordinates.values
    return (x - cohort.mean_shape.values).reshape(len(x), -1).astype(dtype)


def _some_rows(cohort):
    rows = np.unique(np.linspace(0, cohort.sizes["specimen"] - 1, CHECKED).astype(int))
    return rows, isd.distances(cohort.isel(specimen=rows), cohort).values


def silhouette(cohort, rounds=3):
    from sklearn.metrics import silhouette_samples

    labels, flat = isd.kmeans(cohort, 3).label.values, _flat(cohort, np.float32)
    times, (ours, _) = race(
        lambda: isd.silhouette(cohort, labels), lambda: silhouette_samples(flat, labels), rounds=rounds
    )
    rows, distances = _some_rows(cohort)
    own = np.eye(3, dtype=bool)[labels]
    means = distances.astype(float) @ own / (own.sum(axis=0) - own[rows])
    inside, outside = means[own[rows]], np.where(own[rows], np.inf, means).min(axis=1)
    assert_allclose(ours[rows], (outside - inside) / np.maximum(inside, outside), atol=1e-9)
    return tuple(times)


def neighbors(cohort, rounds=3):
    from sklearn.neighbors import NearestNeighbors

    flat = _flat(cohort, np.float32)
    peer = NearestNeighbors(n_neighbors=10, algorithm="brute", n_jobs=-1)
    times, (ours, _) = race(
        lambda: isd.neighbors(cohort, 10), lambda: peer.fit(flat).kneighbors(), rounds=rounds
    )
    rows, distances = _some_rows(cohort)
    distances[np.arange(len(rows)), rows] = np.inf
    assert_array_equal(ours["index"][rows], np.argsort(distances, kind="stable")[:, :10])
    return tuple(times)


def average_linkage(cohort, rounds=2):
    import fastcluster
    from scipy.spatial.distance import pdist

    flat = _flat(cohort, np.float64)  # both compute in float64, whatever they are given
    times, (ours, _) = race(
        lambda: isd.hierarchical(cohort, 3, linkage="average"),
        lambda: fastcluster.linkage(pdist(flat), "average", preserve_input=False),
        rounds=rounds,
    )
    check_heights(cohort, ours)
    return tuple(times)


def check_heights(cohort, result, merges=12, largest=4000):
    """Some merges, from the first to the largest affordable, are at the height that their members' distances give."""
    from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage

    tree, count = result.linkage.values, result.sizes["leaf"]
    assert is_valid_linkage(tree)
    assert is_monotonic(tree)

    def leaves(node):
        pending, found = [int(node)], []
        while pending:
            node = pending.pop()
            if node < count:
                found.append(node)
            else:
                pending += map(int, tree[node - count, :2])
        return found

    small = np.flatnonzero(tree[:, 3] <= largest)
    for left, right, height, _ in tree[small[np.linspace(0, len(small) - 1, merges).astype(int)]]:
        first, second = leaves(left), leaves(right)
        a, b = len(first), len(second)
        distances = isd.distances(cohort.isel(specimen=first + second)).values.astype(float)
        expected = distances[:a, a:].mean()
        if result.options["linkage"] == "ward":
            signed = np.repeat([1 / a, -1 / b], [a, b])
            expected = np.sqrt(max(-a * b / (a + b) * (signed @ distances**2 @ signed), 0))
        assert_allclose(height, expected, rtol=1e-9)
