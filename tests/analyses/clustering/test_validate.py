from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.analyses.clustering import stability
from infoshape_dask.analyses.clustering.base import clusterings
from infoshape_dask.geometry.metrics import mixture
from tests import oracles
from tests.interruption import resumed


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_agreement_with_known_labels(clusters, classes, seed):
    rng = np.random.default_rng(seed)
    found, known = (
        rng.permutation(40) % clusters,
        np.array(list("abcd"), object)[rng.permutation(40) % classes],
    )
    known[0] = ""
    result = isd.validate(isd.from_array(oracles.shapes(40), aligned=True), found, labels=known)
    table = pd.crosstab(found[1:], known[1:])
    assert_array_equal(result.confusion, table)
    assert_array_equal(result.known, table.columns)
    assert_allclose(result.adjusted_rand_index, adjusted_rand_score(found[1:], known[1:]), atol=1e-12)
    square = np.pad(table.values, [(0, 4 - clusters), (0, 4 - classes)])
    best = max(np.trace(square[list(order)]) for order in permutations(range(4)))
    assert result.misclassified == 39 - best
    assert sum(table.loc[cluster, name] for cluster, name in enumerate(result.matched.values) if name) == best


@pytest.mark.parametrize(
    ("metric", "form"),
    [
        ("fisher-rao", "diagonal"),
        ("fisher-rao", "round"),
        ("fisher-rao", "full"),
        ("wasserstein", "diagonal"),
    ],
)
def test_centres_typical_specimens_and_landmark_shares(metric, form):
    x, labels = oracles.shapes(45, 5, groups=3), np.arange(45) % 3
    result = isd.validate(isd.from_array(x, aligned=True), labels, metric=metric, covariance=form)
    centres, spread = [x[labels == g].mean(axis=0) for g in range(3)], oracles.scatter(x, form)

    def distance(a, b, k=slice(None)):
        return oracles.distance(metric, form, a[k], spread[k], b[k], spread[k])

    assert_allclose(result.centre, centres)
    assert_array_equal(result["size"], 15)
    for g, centre in enumerate(centres):
        assert result.typical[g] == str(
            min(np.flatnonzero(labels == g), key=lambda i, c=centre: distance(x[i], c))
        )
        parts = [
            sum(distance(centre, other, [k]) for other in centres if other is not centre) for k in range(5)
        ]
        assert_allclose(result.landmark_share[g], parts / np.sum(parts), rtol=1e-4)


def test_a_clustering_is_described_under_its_own_metric():
    cohort = isd.align(isd.simulate(60))
    result = isd.validate(cohort, isd.kmeans(cohort, 3, metric="procrustes"), resamples=0)
    centres = result.centre.values
    squares = np.square(centres[:, None] - centres).sum(axis=(1, 3))
    assert_allclose(result.landmark_share, squares / squares.sum(axis=1, keepdims=True))


def test_centres_average_the_specimens_own_variances():
    sigma = np.repeat([[[0.1], [0.1]], [[0.1], [0.4]]], 10, axis=0)
    cohort = isd.from_array(np.ones((20, 2, 2)), sigma=sigma, aligned=True)
    assert_allclose(isd.validate(cohort, np.arange(20) // 10).landmark_share, [[0, 1], [0, 1]], atol=1e-6)


@pytest.mark.parametrize("method", clusterings())
def test_real_groups_are_stable_and_arbitrary_ones_are_not(method):
    real, arbitrary = (
        isd.validate(
            isd.simulate(120, separation=separation), method, clusters=3, labels="group", resamples=10
        )
        for separation in (15, 0)
    )
    assert_array_equal([*real.stability, *real.resampled_rand_index, real.adjusted_rand_index], 1)
    assert real.misclassified == 0
    assert arbitrary.stability.mean() < 0.75
    assert arbitrary.resampled_rand_index.mean() < 0.6


def test_a_large_cohort_is_resampled_in_part(workers, monkeypatch):
    monkeypatch.setattr(stability, "LARGEST_SAMPLE", 50)
    monkeypatch.setattr(stability, "_POOL", 120)
    cohort = isd.align(isd.simulate(400))
    assert_array_equal(isd.validate(cohort, isd.kmeans(cohort, 3), resamples=2).stability, 1)


def test_finished_resamples_are_not_fitted_again(tmp_path):
    cohort = isd.align(isd.simulate(90, separation=3).compute())
    tree = isd.hierarchical(cohort, 3)
    result, events = resumed(lambda: isd.validate(cohort, tree, resamples=5), tmp_path, "resampling", 3)
    assert sum(event.stage == "distances" and event.done == 0 for event in events) == 2
    assert result.identical(isd.validate(cohort, tree, resamples=5))


def test_options_that_contradict_each_other_are_refused():
    cohort = isd.simulate(20)
    with pytest.raises(isd.InfoshapeError, match="kmeans needs clusters"):
        isd.validate(cohort, "kmeans")
    with pytest.raises(isd.InfoshapeError, match="clusters applies only"):
        isd.validate(cohort, "group", clusters=2)


@pytest.mark.parametrize(
    ("analysis", "pairs"),
    [
        (lambda cohort, **options: isd.neighbors(cohort, 19, **options), 190),
        (lambda cohort, **options: isd.silhouette(cohort, np.arange(20) % 2, **options), 190),
        (lambda cohort, **options: isd.hierarchical(cohort, 2, **options), 190 + 20),
        (lambda cohort, **options: isd.hierarchical(cohort, 2, matrix_memory=1000, **options), 190 + 20),
        (lambda cohort, **options: isd.validate(cohort, np.arange(20) % 2, **options), 20),
    ],
)
def test_unconverged_geodesics_are_counted_and_reported(monkeypatch, analysis, pairs):
    class Doubtful:
        converged = False

        def __init__(self, start, end):
            self.length = np.linalg.norm(start - end)

    monkeypatch.setattr(mixture, "solve", Doubtful)
    result = analysis(isd.from_array(oracles.shapes(20, 3), aligned=True), metric="mixture")
    assert result.attrs["unconverged_pairs"] == pairs
    assert f"{pairs} unconverged distances" in result.attrs["notes"][0]


def test_a_job_validates_its_latest_clustering_and_writes_its_tree(tmp_path):
    analyses = {
        "kmeans": {"clusters": 2},
        "tree": {"analysis": "hierarchical", "clusters": 3, "metric": "wasserstein", "matrix_memory": "2kB"},
        "validate": {"labels": "group", "resamples": 2},
        "silhouette": {"labels": "tree"},
        "neighbors": {"count": 2},
        "pca": {"components": 2},
    }
    results = isd.run(
        {"input": {"simulate": {"n": 60}}, "output": str(tmp_path / "out"), "analyses": analyses}
    )
    assert results["validate"].adjusted_rand_index == 1
    assert results["validate"].options["metric"] == "wasserstein"
    assert (tmp_path / "out" / "tree.nwk").read_text() == isd.newick(results["tree"])
    table = pd.read_csv(tmp_path / "out" / "specimens.csv")
    assert_allclose(table.silhouette, isd.silhouette(isd.simulate(60), table.tree.values), atol=1e-6)
    assert_array_equal(table.neighbors_nearest, results["neighbors"]["index"][:, 0])
    assert_allclose(table.pca_2, results["pca"].score.sel(component=2))
