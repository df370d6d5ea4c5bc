"""Fisher-Rao K-means beside the Euclidean K-means of the peers. Each row returns our seconds and the peer's."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans

import infoshape_dask as isd
from benchmarks.cohorts import flat, worker_processes
from benchmarks.timing import race
from infoshape_dask.analyses.clustering.kmeans.kmeans import KMeans as Ours

CLUSTERS, ITERATIONS = 8, 20


def same_start(x):
    """A random partition, from which 20 iterations are too few to settle, and its centres."""
    labels = np.random.default_rng(0).integers(CLUSTERS, size=len(x))
    return labels, np.array(
        [x[labels == cluster].mean(axis=0, dtype=float) for cluster in range(CLUSTERS)], x.dtype
    )


def fixed_iterations(cohort, labels):
    """The iterations alone: `isd.kmeans` also tests the gaps between the clusters, which no peer does."""
    return Ours(clusters=CLUSTERS, max_iter=ITERATIONS, tolerance=0).fit(cohort, labels)


def against_scikit_learn(cohort):
    x = flat(cohort)
    labels, centres = same_start(x)
    peer = KMeans(CLUSTERS, init=centres, n_init=1, max_iter=ITERATIONS, tol=0, copy_x=False)
    times, (found, fitted) = race(lambda: fixed_iterations(cohort, labels), lambda: peer.fit(x))
    assert found.iterations == fitted.n_iter_ == ITERATIONS
    return times


def against_dask_ml(cohort):
    """Both start from Zarr. The peer keeps its float32 data in the workers' memory, as its manual advises."""
    import dask.array as da
    from dask_ml.cluster import KMeans as DaskKMeans

    x = flat(cohort)
    labels, centres = same_start(x)
    with tempfile.TemporaryDirectory() as name, worker_processes():
        folder = Path(name)
        isd.save(cohort, folder / "cohort")
        da.from_array(x, chunks=(-(-len(x) // 4), -1)).to_zarr(folder / "flat", compressors=None)
        peer = DaskKMeans(CLUSTERS, init=centres, max_iter=ITERATIONS, tol=0)
        times, (found, fitted) = race(
            lambda: fixed_iterations(isd.load(folder / "cohort"), labels),
            lambda: peer.fit(da.from_zarr(folder / "flat").persist()),
            rounds=2,
        )
        assert found.iterations == fitted.n_iter_ == ITERATIONS
    return times


def against_ten_restarts(cohort):
    x = flat(cohort)
    peer = KMeans(CLUSTERS, n_init=10, random_state=0)
    isd.kmeans(cohort, CLUSTERS)  # our warm-up; the peer takes too long to need one
    (theirs,), _ = race(lambda: peer.fit(x), rounds=1, warm=False)
    (ours,), (found,) = race(lambda: isd.kmeans(cohort, CLUSTERS), warm=False)
    # Each restart is seeded on a sample of its own and then runs on the whole cohort.
    best = min(isd.kmeans(cohort, CLUSTERS, restarts=1, seed=seed).objective for seed in range(1, 11))
    assert found.objective <= 1.001 * best, (
        f"the objective is {float(found.objective / best):.4f} of the best"
    )
    return ours, theirs
