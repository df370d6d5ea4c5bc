"""Fisher-Rao diagonal distances beside the peers. Each row returns our seconds and the peer's, for the same pairs."""

import shutil
import tempfile
from pathlib import Path

import dask
import numpy as np
from scipy.spatial.distance import cdist

import infoshape_dask as isd
from benchmarks.cohorts import flat, worker_processes
from benchmarks.timing import race


def halves(cohort):
    middle = cohort.sizes["specimen"] // 2
    return cohort.isel(specimen=slice(middle)), cohort.isel(specimen=slice(middle, None))


def on_one_thread(first, second):
    with dask.config.set(scheduler="synchronous", num_workers=1):
        return isd.distances(first, second).values


def sigma(cohort):
    variances = np.diagonal(cohort.landmark_covariance.values, axis1=1, axis2=2)
    return np.sqrt(np.maximum(variances, 0.01 * variances.mean()))


def in_numpy(first, second):
    """The same formula in float32, in place, on blocks that stay in the cache."""
    a, b = (
        ((c.coordinates.values - first.mean_shape.values) / (8**0.5 * sigma(first))) for c in (first, second)
    )
    a, b = (np.ascontiguousarray(u.transpose(1, 2, 0), np.float32) for u in (a, b))
    out = np.zeros((a.shape[2], b.shape[2]), np.float32)
    step = max(32768 // out.shape[1], 1)
    for start in range(0, len(out), step):
        block = out[start : start + step]
        term, total = np.empty_like(block), np.empty_like(block)
        for ours, theirs in zip(a[:, :, start : start + step], b, strict=True):
            for axis, target in enumerate([total] + [term] * (len(ours) - 1)):
                np.subtract(ours[axis, :, None], theirs[axis], out=target)
                np.square(np.arcsinh(target, out=target), out=target)
                if axis:
                    total += term
            block += np.sqrt(total, out=total)
    return np.multiply(out, 8**0.5, out=out)


def check(found, first, second):
    np.testing.assert_allclose(
        found[:20], in_numpy(first.isel(specimen=slice(20)), second), rtol=1e-5, atol=1e-5
    )


def against_cdist(cohort):
    first, second = halves(cohort)
    a, b = flat(first, float), flat(second, float)  # cdist computes in float64 whatever it is given
    times, (found, _) = race(lambda: on_one_thread(first, second), lambda: cdist(a, b), rounds=5)
    check(found, first, second)
    return times


def against_numpy(cohort):
    first, second = halves(cohort)
    times, (found, expected) = race(lambda: on_one_thread(first, second), lambda: in_numpy(first, second))
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    return times


def against_geomstats(cohort, pairs=2000):
    """geomstats measures a batch of the pairs, and its time is scaled to all of them."""
    from geomstats.information_geometry.normal import NormalDistributions

    first, second = halves(cohort)
    metric = NormalDistributions(cohort.sizes["axis"], "diagonal").metric
    a, b = (c.coordinates.values[:pairs] for c in (first, second))
    a, b = (np.concatenate([x, np.broadcast_to(sigma(first) ** 2, x.shape)], axis=2) for x in (a, b))

    def batched():
        return (
            metric.dist(a.reshape(-1, a.shape[2]), b.reshape(-1, b.shape[2])).reshape(len(a), -1).sum(axis=1)
        )

    (ours, theirs), (found, expected) = race(lambda: on_one_thread(first, second), batched)
    np.testing.assert_allclose(found.diagonal()[:pairs], expected, rtol=1e-4)
    return ours, theirs * found.size / len(a)


def against_dask_ml(cohort):
    """From Zarr to a matrix in Zarr. The peer gets float32, square chunks and no compression."""
    import dask.array as da
    from dask_ml.metrics.pairwise import euclidean_distances

    with tempfile.TemporaryDirectory() as name, worker_processes():
        folder = Path(name)
        isd.save(cohort, folder / "cohort")
        da.from_array(flat(cohort), chunks=(2500, -1)).to_zarr(folder / "flat", compressors=None)
        names = (folder / f"matrix{number}" for number in range(100))

        def theirs():
            x = da.from_zarr(folder / "flat")
            euclidean_distances(x, x).to_zarr(next(names), compressors=None)

        def tidy():
            for matrix in folder.glob("matrix*"):
                shutil.rmtree(matrix)

        times, _ = race(
            lambda: isd.distances(isd.load(folder / "cohort"), store=next(names)), theirs, before=tidy
        )
        check(isd.distances(isd.load(folder / "cohort"), store=next(names))[:20].values, cohort, cohort)
    return times
