import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from infoshape_dask.stats import group_means
from tests import oracles
from tests.analyses.preparation.specimens import cohort, dims, lazy, notes, small_blocks


def replicated(individual, dim=2, error=0.02, seed=0, **columns):
    x = oracles.shapes(max(individual) + 1, dim=dim, seed=seed)[individual]
    x = oracles.scattered(x + np.random.default_rng(seed).normal(0, error, x.shape))
    return cohort(x, individual=individual, **columns)


def anova(aligned, labels):
    """The groups' means and the intraclass correlation, by pandas."""
    kept = ~(aligned.incomplete | aligned.outlier).values
    table = pd.DataFrame(aligned.coordinates.values.reshape(len(kept), -1))[kept]
    groups = table.groupby(np.asarray(labels).astype(str)[kept])
    fitted, sizes = groups.transform("mean"), groups.size()
    within = ((table - fitted) ** 2).to_numpy().sum() / (len(table) - len(sizes))
    among = ((fitted - table.mean()) ** 2).to_numpy().sum() / (len(sizes) - 1)
    usual = (sizes.sum() - (sizes**2).sum() / sizes.sum()) / (len(sizes) - 1)
    return groups.mean(), (among - within) / (among + (usual - 1) * within)


def assert_matches_pandas(result, aligned, labels):
    means, repeatability = anova(aligned, labels)
    found = result.coordinates.sel(specimen=list(means.index)).values
    assert_allclose(found.reshape(means.shape), means, atol=1e-12)
    assert_allclose(result.repeatability, repeatability)


@given(st.integers(0, 99), st.sampled_from([2, 3]), st.integers(3, 25))
def test_means_and_repeatability_in_any_order_and_blocks(seed, dim, groups):
    individual = np.random.default_rng(seed).integers(groups, size=60)
    raw = replicated(individual, dim, seed=seed)
    with small_blocks():
        aligned = isd.align(lazy(raw))
        result = isd.average(aligned, by="individual")
    assert_matches_pandas(result, aligned, individual)
    assert_array_equal(result.individual, pd.unique(individual))
    assert_array_equal(result.individual[result.member_of], individual)


def test_averages_too_large_for_memory_go_through_a_file_from_workers(workers, monkeypatch, tmp_path):
    raw = replicated(np.arange(60) % 6)
    expected = isd.average(raw, by="individual", variances=True)
    monkeypatch.setattr(group_means, "_MOST_BYTES_HELD", 0)
    with small_blocks():
        isd.save(isd.average(lazy(raw), by="individual", variances=True), tmp_path / "means")
    xr.testing.assert_allclose(isd.load(tmp_path / "means").compute(), expected)


def test_repeatability_estimates_the_share_of_variance_between_individuals():
    x = oracles.shapes(1, noise=0) + np.random.default_rng(0).normal(0, 0.03, (400, 7, 2))
    x = np.repeat(x, 2, axis=0) + np.random.default_rng(1).normal(0, 0.01, (800, 7, 2))
    result = isd.average(cohort(x, individual=np.arange(800) // 2), by="individual")
    assert float(result.repeatability) == pytest.approx(0.9, abs=0.01)
    assert_allclose(result.landmark_covariance[0], np.cov(result.coordinates[:, 0].T, bias=True))
    assert np.isnan(isd.average(cohort(x), by="specimen").repeatability)


def test_columns_are_kept_averaged_or_dropped():
    individual = np.arange(12) // 2
    raw = replicated(individual, sex=np.repeat(["f", "m"], 6), replicate=[1, 2] * 6, mass=np.arange(12.0))
    result = isd.average(raw, by="individual")
    assert result.sex.values.tolist() == ["f"] * 3 + ["m"] * 3
    assert_allclose(result.mass, np.arange(6) * 2 + 0.5)
    assert_allclose(result.centroid_size, isd.align(raw).centroid_size.values.reshape(6, 2).mean(axis=1))
    assert result.replicates.values.tolist() == [2] * 6
    assert "replicate" not in result.variables
    both = isd.average(raw, by=["sex", "replicate"])
    assert both.specimen.values.tolist() == ["f_1", "f_2", "m_1", "m_2"]
    assert both.replicate_input.values.tolist() == [1, 2, 1, 2]
    assert isd.average(result, by="sex").member_of.values.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("pattern", [r"(?P<animal>\d+)_(?P<side>[LR])", r"^(\d+)_", r"^\d+"])
def test_a_column_comes_from_the_ids(pattern):
    raw = isd.from_array(oracles.shapes(4), specimens=["007_L", "7_L", "007_R", "7_R"])
    result = isd.average(raw, by="animal", pattern=pattern)
    assert result.specimen.values.tolist() == ["007", "7"]
    assert result.member_of.values.tolist() == [0, 1, 0, 1]


def test_incomplete_blank_and_outlying_specimens_spoil_no_mean():
    raw = replicated(np.arange(60) // 2)
    x, names = raw.coordinates.values.copy(), raw.individual.values.astype(float)
    x[0, 0] = x[2:4, 0] = names[4] = names[7] = np.nan
    x[6, [0, 1]], x[8, [2, 5]] = x[6, [1, 0]], x[8, [5, 2]]
    aligned = isd.align(cohort(x, individual=names), order="keep")
    result = isd.average(aligned, by="individual")
    assert result.specimen.values[:3].tolist() == ["0", "1", "2"]
    assert result.member_of.values[:10].tolist() == [-1, 0, -1, -1, -1, 2, 3, -1, 4, 4]
    assert result.replicates.values[:6].tolist() == [1, 0, 1, 1, 1, 2]
    assert np.flatnonzero(result.incomplete).tolist() == [1]
    assert np.flatnonzero(result.outlier).tolist() == [3]
    assert_allclose(result.coordinates[[0, 2, 3, 4]], aligned.coordinates[[1, 5, 6, 9]])
    assert "2 specimens with no individual" in notes(result)
    assert isd.kmeans(result, 2).label[1] == -1


@dims
def test_fisher_rao_between_groups_uses_their_variances(dim):
    individual = np.repeat([0, 1, 2], [30, 20, 2])
    aligned = isd.align(replicated(individual, dim), outliers="keep")
    result = isd.average(aligned, by="individual", variances=True)
    groups = [aligned.coordinates.values[individual == g] for g in range(3)]
    first, second = ((x.mean(axis=0), oracles.scatter(x, "full")) for x in groups[:2])
    assert_allclose(
        isd.distances(result, dtype="float64")[0, 1],
        oracles.distance("fisher-rao", "diagonal", *first, *second),
    )
    residuals = np.concatenate([x - x.mean(axis=0) for x in groups])
    assert_allclose(result.covariance[2], oracles.scatter(residuals, "full") * 52 / 49, atol=1e-14)
    assert "1 group of under 5" in notes(result)


def test_own_covariances_are_averaged():
    x = oracles.shapes(6)
    raw = isd.from_array(x, covariance=oracles.random_covariances(x.shape, 0.1))
    aligned = isd.align(raw.assign(individual=("specimen", [0, 1] * 3)))
    assert_allclose(
        isd.average(aligned, by="individual").covariance[1], aligned.covariance[1::2].mean("specimen")
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "vine"}, "no column 'vine'"),
        ({"by": "blank"}, "no complete specimen has a value of blank"),
        ({"by": "a", "pattern": "("}, "not a regular expression"),
        ({"by": "a", "pattern": "[0-2]"}, "specimen 3: the id does not match"),
        ({"by": "specimen", "variances": True}, "no variances"),
        ({"by": ["left", "right"]}, "two groups would have the id a_b_c"),
    ],
)
def test_bad_options_are_named(options, cause):
    raw = cohort(oracles.shapes(4), blank=[""] * 4, left=["a", "a_b"] * 2, right=["b_c", "c"] * 2)
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.average(raw, **options)


def test_lizards_and_crickets_match_pandas(data):
    lizards = isd.align(isd.read_landmarks(data / "cohorts/lizards.csv"))
    assert_matches_pandas(isd.average(lizards, by="individual"), lizards, lizards.individual)
    crickets = isd.align(isd.read_landmarks(data / "cohorts/cricket_wings_LR.csv"))
    result = isd.average(crickets, by="individual", pattern="(?P<individual>.+)_[LR]")
    assert_matches_pandas(result, crickets, [name.rsplit("_", 1)[0] for name in crickets.specimen.values])
