import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import multivariate_t
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from benchmarks import recovery
from infoshape_dask.analyses.clustering.student_mixture import groups, model, starts
from infoshape_dask.analyses.clustering.student_mixture.points import indicators
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.io.location import Location
from tests import oracles

SMALL_BLOCKS = {"infoshape.block-bytes": 1 << 16}


def growing(n=180, clusters=3, landmarks=9, seed=0):
    """Groups that differ a little, each drawn out a long way along one shared axis, as growth does."""
    rng = np.random.default_rng(seed)
    group, (mean, growth) = np.arange(n) % clusters, rng.normal(size=(2, landmarks, 2))
    offsets = 0.016 * rng.normal(size=(clusters, landmarks, 2))[group]
    noise = 0.006 * rng.normal(size=(n, landmarks, 2))
    return mean + offsets + 0.04 * rng.normal(size=(n, 1, 1)) * growth + noise, group


@pytest.mark.parametrize(("clusters", "landmarks", "seed"), [(3, 9, 0), (2, 20, 2), (3, 20, 3), (2, 9, 4)])
def test_it_finds_groups_that_growth_hides_from_kmeans(clusters, landmarks, seed):
    x, group = growing(180, clusters, landmarks, seed)
    cohort = isd.align(isd.from_array(oracles.scattered(x)))
    theirs = KMeans(clusters, n_init=10, random_state=0).fit_predict(recovery.flat(cohort))
    assert adjusted_rand_score(group, theirs) < 0.4
    assert adjusted_rand_score(group, isd.cluster(cohort, clusters).label) > 0.95


def test_it_keeps_up_with_kmeans_where_noise_is_round_and_landmarks_are_many():
    rng, group = np.random.default_rng(0), np.arange(90) % 2
    angle = np.linspace(0, 2 * np.pi, 150, endpoint=False)
    outline = np.stack([1.4 * np.cos(angle), np.sin(angle)], axis=1)
    bulge = 0.007 * np.cos(2 * angle)[:, None] * outline
    x = outline + group[:, None, None] * bulge + 0.01 * rng.normal(size=(90, 150, 2))
    assert adjusted_rand_score(group, isd.cluster(isd.from_array(x), 2).label) > 0.9


@pytest.mark.parametrize("dim", [2, 3])
def test_the_result_is_consistent(dim):
    cohort = isd.align(isd.simulate(100, dim=dim, landmarks=8)).compute()
    result, x = isd.cluster(cohort, 3), cohort.coordinates.values
    labels = result.label.values
    assert oracles.same_partition(labels, cohort.group.values)
    assert (np.diff(np.bincount(labels)) <= 0).all()
    assert_allclose(result.probability.sum("cluster"), 1, rtol=1e-6)
    assert_array_equal(result.probability.argmax("cluster"), labels)
    assert_allclose(result.centre, [x[labels == g].mean(axis=0) for g in range(3)], atol=1e-12)
    assert_array_equal(result.specimen, cohort.specimen)


def test_memberships_are_those_of_scipys_student_distributions():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(40, 4)) * [3, 1, 1, 0.2]
    fit = groups.StudentMixture.of(scores, indicators(np.arange(40) % 5 % 3, 3))
    density = np.stack(
        [multivariate_t(mean, fit.covariance, df=10).pdf(scores) for mean in fit.means], axis=1
    )
    expected = density * fit.shares / (density @ fit.shares)[:, None]
    assert_allclose(fit.memberships(fit.squares(scores)), expected, rtol=1e-9)


def test_leaving_a_specimen_out_by_formula_equals_fitting_without_it():
    rng = np.random.default_rng(1)
    scores, labels, weights = (
        rng.normal(size=(15, 6)) * 3.0 ** np.arange(6),
        np.arange(15) % 3,
        rng.random(15) + 1,
    )
    memberships = indicators(labels, 3)
    sums = groups.Sums.of(scores, memberships, weights)
    fit = groups.StudentMixture.fit(sums)
    found = groups.squares_without_self(fit, sums, scores, memberships, weights)
    for left in range(15):
        weight = np.where(np.arange(15) == left, 0, weights)
        means = np.array([np.average(scores, axis=0, weights=weight * (labels == g)) for g in range(3)])
        residual, apart = scores - means[labels], scores[left] - means
        covariance = fit.trust * (residual.T * weight) @ residual + fit.ridge * np.eye(6)
        assert_allclose(found[left], np.diag(apart @ np.linalg.solve(covariance, apart.T)), rtol=1e-3)


def test_merging_single_specimens_is_wards_clustering():
    points = np.random.default_rng(0).normal(size=(30, 3))
    expected = fcluster(linkage(points, "ward"), 4, "maxclust")
    assert oracles.same_partition(starts._merged(points, np.arange(30), 4), expected)


def test_pose_and_handedness_do_not_matter():
    x, _ = growing(90)
    moved = oracles.scattered(x)
    moved[::4, :, 0] *= -1
    first, second = (isd.cluster(isd.from_array(each), 3) for each in (x, moved))
    assert_array_equal(first.label, second.label)
    assert_allclose(first.distance, second.distance, rtol=1e-4)


def test_an_outlier_takes_no_cluster_and_an_incomplete_specimen_no_label():
    x, group = growing(120)
    x[5], x[9, 2] = x[5, ::-1], np.nan
    result = isd.cluster(isd.align(isd.from_array(x), order="keep"), 3)
    usual = ~np.isin(np.arange(120), [5, 9])
    assert adjusted_rand_score(group[usual], result.label[usual]) > 0.95
    assert result.label[5] >= 0
    assert result.distance[5] > result.atypical_distance
    assert result.label[9] == -1
    assert np.isnan(result.probability[9]).all()


@pytest.mark.parametrize("count", range(1, 9))
def test_the_number_of_clear_groups_is_found(count):
    cohort = isd.simulate(30 + 15 * count, clusters=count, landmarks=12, seed=count)
    result = isd.cluster(cohort)
    assert oracles.same_partition(result.label.values, cohort.group.values)
    assert_array_equal(result.label, isd.cluster(cohort, count).label)


def test_one_long_cloud_is_one_cluster():
    assert isd.cluster(isd.from_array(growing(150, clusters=1)[0])).sizes["cluster"] == 1


def test_the_search_goes_on_while_the_score_rises_but_not_past_its_limit():
    cohort = isd.align(isd.simulate(195, clusters=13, landmarks=10, separation=20))
    assert isd.cluster(cohort).sizes["cluster"] == 13
    assert_array_equal(isd.cluster(cohort, max_clusters=3).candidate, [1, 2, 3])


def test_groups_that_are_not_there_are_reported():
    assert "no 4 clear groups" in isd.cluster(isd.simulate(200, clusters=1), 4).attrs["notes"][-1]
    assert "notes" not in isd.cluster(isd.simulate(200, clusters=4), 4).attrs


@given(st.integers(1, 14), st.integers(1, 14), st.integers(1, 5), st.integers(1, 3), st.integers(0, 99))
def test_every_cluster_has_a_member_however_few_the_specimens(n, clusters, landmarks, copies, seed):
    x = np.tile(oracles.shapes(n, landmarks, seed=seed), (copies, 1, 1))
    cohort = isd.from_array(x, aligned=landmarks < 3)
    assert isd.cluster(cohort).label.min() == 0
    if clusters > n:
        with pytest.raises(isd.InfoshapeError, match=r"too few distinct|cannot make"):
            isd.cluster(cohort, clusters)
    else:
        result = isd.cluster(cohort, clusters)
        assert set(result.label.values) == set(range(clusters))
        assert np.isfinite(result.distance).all()
        assert_array_equal(isd.predict(result, cohort).label, result.label)


def test_copies_in_different_poses_are_one_shape():
    cohort = isd.from_array(oracles.scattered(np.tile(oracles.shapes(1), (20, 1, 1))))
    assert isd.cluster(cohort).sizes["cluster"] == 1
    with pytest.raises(isd.InfoshapeError, match="too few distinct"):
        isd.cluster(cohort, 2)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    x, _ = growing(90)
    first, second = (isd.cluster(isd.from_array(each, aligned=True), 3) for each in (x, x * scale))
    assert_array_equal(first.label, second.label)


def test_a_rare_group_of_a_large_cohort_is_found():
    cohort = isd.simulate(60_000, clusters=3, landmarks=8, separation=40).compute()
    cohort = cohort.isel(specimen=(cohort.group.values < 2) | (np.arange(60_000) < 180))
    assert oracles.same_partition(isd.cluster(cohort, 3).label.values, cohort.group.values)


@pytest.fixture(scope="module")
def large():
    """More specimens than the sample takes, in groups that overlap, so that the passes matter."""
    with dask.config.set(SMALL_BLOCKS):
        x = isd.simulate(2500, landmarks=6, separation=5).coordinates.values
        return x, isd.cluster(isd.from_array(x), 3)


def test_the_passes_reach_a_fixed_point_of_the_whole_cohort(large):
    x, result = large
    fit, cohort = model.Model.restored(result), isd.align(isd.from_array(x))
    scores = fit.space.project(cohort.coordinates.values[~cohort.outlier.values])[0]
    share = fit.groups.memberships(fit.groups.squares(scores))
    share *= (share / (10 + fit.groups.squares(scores))).sum(axis=1, keepdims=True)
    moved = (share.T @ scores / share.sum(axis=0)[:, None] - fit.groups.means) @ fit.groups.whitener
    assert result.iterations > 1
    assert np.linalg.norm(moved, axis=1).max() < 0.02


@pytest.mark.parametrize("chunk", [97, 2500])
def test_chunks_and_workers_do_not_change_the_result(large, workers, chunk):
    x, expected = large
    with dask.config.set(SMALL_BLOCKS):
        result = isd.cluster(isd.from_array(da.from_array(x, (chunk, -1, -1))), 3)
    assert_array_equal(result.label, expected.label)
    assert_allclose(result.probability, expected.probability, atol=1e-6)


def test_the_number_is_chosen_on_workers_too(workers):
    assert isd.cluster(isd.simulate(80, clusters=2, landmarks=6)).sizes["cluster"] == 2


def test_a_large_table_of_probabilities_stays_lazy(large, monkeypatch):
    monkeypatch.setattr(model, "_MOST_HELD", 100)
    with dask.config.set(SMALL_BLOCKS):
        result = isd.cluster(isd.from_array(large[0]), 3)
    assert result.probability.chunks
    assert result.compute().identical(large[1])


@pytest.mark.parametrize(("stage", "clusters"), [("passes", 3), ("numbers of clusters", None)])
def test_an_interrupted_run_resumes_to_the_same_result(large, tmp_path, monkeypatch, stage, clusters):
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    cohort, seen = isd.align(isd.from_array(large[0] if clusters else large[0][:150])), []
    expected = isd.cluster(cohort, clusters)

    def interrupt(event):
        if (event.stage, event.done) == (stage, 2):
            raise KeyboardInterrupt

    with checkpoints.kept_in(Location(tmp_path)):
        with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
            isd.cluster(cohort, clusters)
        with progress.listening(seen.append):
            assert isd.cluster(cohort, clusters).identical(expected)
    assert min(event.done for event in seen if event.stage == stage) >= 2


def test_a_small_job_does_not_import_scikit_learn():
    code = (
        "import sys, infoshape_dask as isd; isd.cluster(isd.simulate(40), 2); print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.slow
def test_real_groups_are_recovered_better_than_by_kmeans(data):
    methods = ["K-means, mirrors fixed", "`cluster`"]
    theirs, ours = np.array(
        [list(recovery.recovered(*task, methods).values()) for task in recovery.tasks()]
    ).T
    assert ours.mean() >= 0.66
    assert (ours >= theirs - 0.1).all()
