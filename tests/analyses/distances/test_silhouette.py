import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import silhouette_samples

import infoshape_dask as isd
from tests import oracles
from tests.interruption import first_step, resumed


def by_scikit_learn(cohort, labels, **options):
    return silhouette_samples(
        isd.distances(cohort, **options).values.astype(float), labels, metric="precomputed"
    )


@pytest.mark.parametrize("options", [{}, {"metric": "wasserstein"}, {"metric": "procrustes"}])
@pytest.mark.parametrize("groups", [3, 129, 400])
def test_silhouettes_match_scikit_learn(options, groups):
    cohort = isd.align(isd.simulate(1100, landmarks=6).compute())
    labels = np.random.default_rng(0).integers(groups, size=1100)
    assert_allclose(
        isd.silhouette(cohort, labels, **options), by_scikit_learn(cohort, labels, **options), atol=1e-12
    )


@given(st.integers(4, 60), st.integers(0, 99))
def test_copies_and_lone_members_score_as_in_scikit_learn(n, seed):
    rng = np.random.default_rng(seed)
    cohort = isd.from_array(rng.integers(0, 2, (n, 1, 2)), aligned=True)
    labels = np.append(rng.integers(2, size=n - 1), 5)
    expected = by_scikit_learn(cohort, labels, metric="wasserstein")
    assert_allclose(isd.silhouette(cohort, labels, metric="wasserstein"), expected, atol=1e-12)


def test_unlabelled_and_incomplete_specimens_count_for_nothing(workers):
    x, kinds = oracles.shapes(600, groups=3), np.array(["a", "b", "c"] * 200, object)
    x[2, 0], kinds[5] = np.nan, ""
    cohort = isd.align(isd.from_array(x).assign(kind=("specimen", kinds)))
    scores, kept = isd.silhouette(cohort, "kind"), np.delete(np.arange(600), [2, 5])
    assert np.isnan(scores[[2, 5]]).all()
    assert_allclose(scores[kept], by_scikit_learn(cohort.isel(specimen=kept), kinds[kept]), atol=1e-12)


def test_an_interrupted_sweep_resumes(tmp_path):
    cohort = isd.align(isd.simulate(1100, landmarks=5).compute())
    clustering = isd.kmeans(cohort, 3)
    scores, events = resumed(lambda: isd.silhouette(cohort, clustering), tmp_path, "silhouette", 2)
    assert first_step(events, "silhouette") == 2
    assert scores.identical(isd.silhouette(cohort, clustering.label.values))


def test_labels_that_cannot_be_scored_are_refused():
    cohort = isd.simulate(12)
    faults = [
        ("kind", "no column 'kind'"),
        (np.zeros(12), "at least 2 groups"),
        (np.arange(5), "each of the 12 specimens"),
        (np.full(12, -1), "0 different values"),
        (cohort.group[::-1], "another order"),
    ]
    for labels, message in faults:
        with pytest.raises(isd.InfoshapeError, match=message):
            isd.silhouette(cohort, labels)
