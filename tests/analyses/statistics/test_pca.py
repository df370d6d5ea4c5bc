import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

import infoshape_dask as isd
from infoshape_dask.analyses.base import Size
from infoshape_dask.analyses.statistics import pca
from tests import oracles


def assert_matches_scikit_learn(result, x, fitted):
    count = result.sizes["component"]
    flat = x.reshape(len(x), -1)
    expected = PCA(count, svd_solver="full").fit(flat[fitted])
    assert_allclose(result.variance, expected.explained_variance_, rtol=1e-8)
    assert_allclose(result.explained, expected.explained_variance_ratio_, rtol=1e-8)
    assert_allclose(result.loading.values.reshape(count, -1), expected.components_, atol=1e-7)
    assert_allclose(result.score, (flat - expected.mean_) @ expected.components_.T, atol=1e-7)


@pytest.mark.parametrize(
    ("n", "landmarks", "dim", "rank"), [(90, 5, 2, 10), (90, 5, 3, 15), (14, 300, 3, 12)]
)
@pytest.mark.parametrize("lazy", [False, True])
def test_components_match_scikit_learn(n, landmarks, dim, rank, lazy, monkeypatch):
    x = oracles.shapes(n, landmarks, dim, groups=3)
    x[4, 1] = np.nan
    monkeypatch.setattr(pca, "_PANEL_BYTES", 3 * x[0].nbytes)
    with dask.config.set({"infoshape.block-bytes": 4 * x[0].nbytes}):
        result = isd.pca(isd.from_array(da.from_array(x, (11, -1, -1)) if lazy else x, aligned=True))
    assert result.sizes["component"] == rank
    assert_matches_scikit_learn(result, x, np.arange(n) != 4)


def test_an_outlier_gets_scores_but_shapes_no_component():
    x = oracles.shapes(80, 6, noise=0.01)
    x[7, 0] = x[7].mean(axis=0)
    cohort = isd.align(isd.from_array(x))
    assert_array_equal(np.flatnonzero(cohort.outlier), [7])
    assert_matches_scikit_learn(isd.pca(cohort, components=4), cohort.coordinates.values, np.arange(80) != 7)


@pytest.mark.parametrize("landmarks", [6, 200])
def test_workers_give_the_same_components(workers, landmarks):
    x = oracles.shapes(40, landmarks)
    result = isd.pca(isd.from_array(da.from_array(x, (7, -1, -1)), aligned=True), components=5)
    assert_matches_scikit_learn(result, x, slice(None))


def test_cohorts_without_components_or_past_the_limit_are_refused():
    with pytest.raises(isd.InfoshapeError, match="do not vary"):
        isd.pca(isd.from_array(oracles.scattered(np.repeat(oracles.shapes(1), 20, axis=0))))
    with pytest.raises(isd.InfoshapeError, match="at most 12,000"):
        pca.Pca().cost(Size(50_000, 10_000, 3))


@pytest.mark.parametrize("name", ["apes", "rats", "digit3", "macaques", "brains"])
def test_shares_match_r(data, name):
    expected = pd.read_csv(data / "reference" / "r_shapes" / f"{name}_pca.csv").percent_residual
    result = isd.pca(isd.read_landmarks(data / "cohorts" / f"{name}.csv"))
    assert_allclose(100 * result.explained[: len(expected)], expected, atol=1e-5, rtol=0)
