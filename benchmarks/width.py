"""Every metric, K-means type and analysis, to find the worst gap. Usage: python -m benchmarks.width [PART ...]"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import dask
import numpy as np
import yaml

import infoshape_dask as isd
from benchmarks.cohorts import Case
from benchmarks.distances import halves
from benchmarks.kmeans import same_start
from benchmarks.timing import header, race, row
from infoshape_dask.analyses.clustering.kmeans import lloyd
from infoshape_dask.analyses.distances.distances import Distances
from infoshape_dask.cohorts.selection import select
from infoshape_dask.engine.shape_blocks import shape_blocks

FORMS = ("diagonal", "round", "full")
METRICS = [*product(("fisher-rao", "wasserstein"), FORMS), ("procrustes", "diagonal")]


def pair_rate(cohort, **options):
    """Million pairs a second, on one thread."""
    first, second = halves(cohort)
    with dask.config.set(scheduler="synchronous", num_workers=1):
        (seconds,), (found,) = race(lambda: isd.distances(first, second, **options).values, rounds=2)
    assert np.isfinite(found).all()
    return found.size / seconds / 1e6


def with_own_covariances(cohort):
    x = cohort.coordinates.values
    roots = np.random.default_rng(0).normal(size=(*x.shape, x.shape[2])) * x.std(axis=0).mean() / 2
    return isd.from_array(
        x, covariance=roots @ roots.swapaxes(2, 3) + x.var(axis=0).mean() * np.eye(x.shape[2]), aligned=True
    )


def metrics():
    header(
        "million pairs a second, 21 landmarks",
        "2-D",
        "2-D, float64",
        "2-D, own σ",
        "3-D",
        "3-D, float64",
        "3-D, own σ",
    )
    cohorts = [Case(8000, 21, dim).aligned() for dim in (2, 3)]
    owning = [with_own_covariances(cohort) for cohort in cohorts]
    for metric, form in METRICS:
        options, rates = {"metric": metric, "covariance": form}, []
        for cohort, own in zip(cohorts, owning, strict=True):
            rates += [pair_rate(cohort, **options), pair_rate(cohort, dtype="float64", **options)]
            usable = metric != "procrustes" and (metric, form) != ("fisher-rao", "full")
            rates.append(pair_rate(own, **options) if usable else "")
        row(metric if metric == "procrustes" else f"{metric}, {form}", *rates)


def kernel_rate():
    cohort = Case(1024).aligned()
    metric = Distances().measure(cohort)
    features = metric.features(next(iter(shape_blocks(cohort))))
    return 1024**2 / race(lambda: metric.tile(features, features), rounds=50)[0][0] / 1e6


def peak_rate():
    """Billion float32 multiply-adds a second that one core reaches on independent chains."""
    from infoshape_dask.geometry.compiling import kernel
    from infoshape_dask.geometry.simd import WIDTH, fma, load, store

    @kernel
    def chains(values, rounds):
        a, b, c, d, e, f = (
            load(values, 0),
            load(values, 1),
            load(values, 2),
            load(values, 3),
            load(values, 4),
            load(values, 5),
        )
        for _ in range(rounds):
            a, b, c = fma(a, 0.5, 1.0), fma(b, 0.5, 1.0), fma(c, 0.5, 1.0)
            d, e, f = fma(d, 0.5, 1.0), fma(e, 0.5, 1.0), fma(f, 0.5, 1.0)
        store(values, 0, a + b + c + d + e + f, 32)

    values, rounds = np.ones(2 * WIDTH, np.float32), 10**7
    return 6 * WIDTH * rounds / race(lambda: chains(values, rounds))[0][0] / 1e9


def kernel():
    header("Fisher-Rao diagonal kernel, 21 landmarks, 2-D", "value")
    rate, peak = kernel_rate(), peak_rate()
    row("million pairs a second", rate)
    # For a landmark: 13 multiplications or multiply-adds, 9 additions, 2 comparisons, a division and a root.
    row(
        "share of the core's peak of multiply-adds: multiplying operations, %",
        100 * 13 * 21 * rate / 1e3 / peak,
    )
    row("the same, counting all 26 operations, %", 100 * 26 * 21 * rate / 1e3 / peak)
    avx2 = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    code = "from benchmarks.width import kernel_rate; print(kernel_rate())"
    row(
        "million pairs a second, compiled for AVX2",
        float(subprocess.check_output([sys.executable, "-c", code], env=avx2)),
    )


@mock.patch.multiple(lloyd, _FULL_STEPS=np.inf, _UNSETTLED=np.inf)  # Type 1 skips no distances
def types():
    header("ms for an iteration, 500,000 specimens", "Type 1", "Type 2", "ratio")
    cohort = Case(500_000).aligned()
    labels = same_start(cohort.coordinates.values)[0]
    for (metric, form), clusters in product([METRICS[0], METRICS[3], METRICS[5]], (3, 8)):

        def iteration(algorithm, metric=metric, form=form, clusters=clusters):
            options = {"metric": metric, "covariance": form, "algorithm": algorithm, "tolerance": 0}
            runs = [
                lambda n=n: isd.kmeans(cohort, clusters, init=labels % clusters, max_iter=n, **options)
                for n in (1, 11)
            ]
            (one, many), (_, result) = race(*runs, rounds=2)
            return 1e3 * (many - one) / (int(result.iterations) - 1)

        first, second = iteration("type1"), iteration("type2")
        row(f"{metric}, {form}, {clusters} clusters", first, second, second / first)


ANALYSES = {
    "distances": {},
    "kmeans": {"clusters": 3},
    "type2": {"analysis": "kmeans", "clusters": 3, "algorithm": "type2"},
    "cluster": {"clusters": 3},
    "hierarchical": {"clusters": 3},
    "classify": {"labels": "group"},
    "neighbors": {"count": 10},
    "silhouette": {"labels": "group"},
    "validate": {"clustering": "kmeans", "clusters": 3},
    "compare": {"labels": "group"},
    "pca": {},
    "check": {},
    "average": {"by": "group"},
    "adjust": {"covariates": "group"},
    "kmedoids": {"clusters": 3},
    "anova": {"formula": "factor(group)"},
    "allometry": {"by": "group"},
    "asymmetry": {"individuals": "group"},
    "disparity": {"by": "group"},
    "pls": {"landmarks": [1, 2, 3, 4]},
    "evolve": {"time": "group"},
}
PAIRWISE = {"distances", "hierarchical", "neighbors", "silhouette", "validate", "compare"}
EXTENTS = [Case(200, 8), Case(200, 20_000, 3), Case(20_000), Case(1_000_000, 8)]


def call(name, cohort):
    options = dict(ANALYSES[name])
    return getattr(isd, options.pop("analysis", name))(cohort, **options).compute()


def works(case):
    """By name, all that can be done with a cohort of this size."""
    raw = case.raw()
    cohort, ids = isd.align(raw), raw.specimen.values[::2].tolist()
    model, ends = isd.kmeans(cohort, 3), [cohort.isel(specimen=[at]) for at in (0, 1)]
    found = {
        "select": lambda: select(raw, {"specimen": ids}),
        "align": lambda: isd.align(raw),
        "predict": lambda: isd.predict(model, raw),
        "geodesic": lambda: isd.geodesic(*ends),
    }
    if case.dim == 2:
        found["warp"] = lambda: isd.warp(isd.geodesic(*ends, metric="mixture"))(ends[0].coordinates.values[0])
        found["bending_energy"] = lambda: isd.bending_energy(*ends)
    fitting = (name for name in ANALYSES if name not in PAIRWISE or case.specimens <= 20_000)
    return found | {name: partial(call, name, cohort) for name in fitting}


def growth(extents=EXTENTS):
    """Processor seconds in Python, from a cohort in memory."""
    seconds = {}
    for case in (Case(1200, 8), Case(1200, 8, 3), *extents):  # the first two only compile the kernels
        for name, work in works(case).items():
            start = time.process_time()
            work()
            seconds.setdefault(name, {})[case] = time.process_time() - start
    header("processor seconds", *extents)
    for name, found in seconds.items():
        row(name, *(found.get(case, "") for case in extents))


def timed(command):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "infoshape_dask", *map(str, command)], check=True, capture_output=True
    )
    return time.perf_counter() - start


def interfaces():
    """From a CSV file. The command and the submitted job also store everything and draw the report."""
    sizes = (200, 20_000)
    header("seconds", *(f"{way}, {size:,}" for size in sizes for way in ("Python", "command", "submitted")))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in sizes:
            isd.export(isd.simulate(size), folder / f"{size}.csv")
        serve = [sys.executable, "-m", "infoshape_dask", "serve", folder / "root", "--allow", folder]
        client = isd.Client(folder / "root")
        with subprocess.Popen(serve, stderr=subprocess.DEVNULL) as server:
            try:
                for analysis, options in ANALYSES.items():
                    row(
                        analysis,
                        *(t for size in sizes for t in three_ways(folder, client, size, analysis, options)),
                    )
            finally:
                server.terminate()


def three_ways(folder, client, size, analysis, options):
    file = folder / f"{size}.csv"
    (python,), _ = race(lambda: call(analysis, isd.read_landmarks(file)), rounds=1)
    job = {"input": str(file), "analyses": {analysis: options}}
    (folder / "job.yaml").write_text(yaml.safe_dump(job | {"output": str(folder / f"{analysis}{size}")}))
    command = timed(["run", folder / "job.yaml"])
    (submitted,), _ = race(lambda: client.submit(job).result(), rounds=1, warm=False)
    return python, command, submitted


if __name__ == "__main__":
    parts = {part.__name__: part for part in (metrics, kernel, types, growth, interfaces)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
