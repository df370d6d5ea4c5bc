import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.kmeans import assignment
from infoshape_dask.analyses.distances.distances import Distances
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.geometry.compiling import inline
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.metrics.contest import Contest
from infoshape_dask.geometry.partitions import adjusted_rand_index
from infoshape_dask.io.location import Location
from tests import oracles

algorithms = pytest.mark.parametrize("algorithm", ["type1", "type2"])


def random_start(n, clusters, seed=0):
    return np.random.default_rng(seed).permutation(n) % clusters


@algorithms
@pytest.mark.parametrize("metric", ["fisher-rao", "wasserstein"])
@pytest.mark.parametrize("form", ["diagonal", "round", "full"])
@pytest.mark.parametrize("dim", [2, 3])
def test_labels_follow_the_printed_algorithm(algorithm, metric, form, dim):
    x, start = oracles.shapes(45, 4, dim, groups=3), random_start(45, 3)
    cohort = isd.from_array(x, aligned=True)
    options = {"metric": metric, "covariance": form, "algorithm": algorithm, "init": start}
    if (algorithm, metric, form) == ("type2", "fisher-rao", "full"):
        with pytest.raises(isd.InfoshapeError, match="no closed form"):
            isd.kmeans(cohort, 3, **options)
        return
    result = isd.kmeans(cohort, 3, **options)
    labels = result.label.values
    assert oracles.same_partition(labels, oracles.kmeans(x, start, metric, form, algorithm == "type2"))
    assert_allclose(result.centre, [x[labels == g].mean(axis=0) for g in range(3)], atol=1e-12)
    assert (np.diff(np.bincount(labels)) <= 0).all()
    shared = oracles.scatter(x, form)
    apart = [
        oracles.distance(metric, form, s, shared, result.centre.values[g], shared)
        for s, g in zip(x, labels, strict=True)
    ]
    assert float(result.objective) == pytest.approx(sum(apart), rel=1e-5)


@pytest.mark.parametrize(("metric", "form"), [("fisher-rao", "diagonal"), ("wasserstein", "full")])
def test_a_centre_averages_its_members_own_covariances(metric, form):
    x, start = oracles.shapes(40, 4, groups=2), random_start(40, 2)
    own = oracles.random_covariances(x.shape, 0.05)
    result = isd.kmeans(
        isd.from_array(x, covariance=own, aligned=True), 2, metric=metric, covariance=form, init=start
    )
    assert oracles.same_partition(result.label.values, oracles.kmeans(x, start, metric, form, own=own))
    assert_allclose(result.centre_covariance[0], own[result.label == 0].mean(axis=0))


def test_procrustes_is_scikit_learns_kmeans():
    cohort, start = isd.align(isd.simulate(500, separation=3)), random_start(500, 4)
    flat = cohort.coordinates.values.reshape(500, -1)
    peer = KMeans(4, init=np.array([flat[start == g].mean(axis=0) for g in range(4)]), tol=0).fit(flat)
    result = isd.kmeans(cohort, 4, metric="procrustes", init=start)
    assert oracles.same_partition(result.label.values, peer.labels_)
    assert float(result.objective) == pytest.approx(peer.inertia_, rel=1e-5)


@algorithms
@pytest.mark.parametrize(("n", "init"), [(300, "k-means++"), (300, "random"), (25_000, "k-means++")])
def test_simulated_groups_are_found(algorithm, n, init):
    cohort = isd.simulate(n, clusters=4)
    result = isd.kmeans(cohort, 4, algorithm=algorithm, init=init)
    assert adjusted_rand_score(cohort.group, result.label) > 0.99
    assert result.attrs["stopped"] == "converged"
    assert 0.5 < result.agreement <= 1


@given(
    st.integers(0, 99), st.sampled_from(["type1", "type2"]), st.integers(1, 90), st.sampled_from([900, 4000])
)
def test_labels_do_not_depend_on_chunking(seed, algorithm, chunk, block_bytes):
    x = oracles.shapes(90, groups=3, seed=seed)
    expected = isd.kmeans(isd.from_array(x), 4, algorithm=algorithm, restarts=2)
    with dask.config.set({"infoshape.block-bytes": block_bytes}):
        found = isd.kmeans(
            isd.from_array(da.from_array(x, (chunk, -1, -1))), 4, algorithm=algorithm, restarts=2
        )
    assert_array_equal(found.label, expected.label)


@algorithms
@pytest.mark.parametrize("metric", ["fisher-rao", "wasserstein"])
def test_pose_and_order_do_not_matter(algorithm, metric):
    x, start, order = oracles.shapes(200, groups=3), random_start(200, 3), random_start(200, 200, 1)
    first = isd.kmeans(isd.from_array(x), 3, metric=metric, algorithm=algorithm, init=start)
    moved = isd.from_array(oracles.scattered(x)[order])
    second = isd.kmeans(moved, 3, metric=metric, algorithm=algorithm, init=start[order])
    assert oracles.same_partition(first.label.values[order], second.label.values)


@algorithms
def test_worker_processes_give_the_threads_result(tmp_path, worker_processes, algorithm):
    isd.save(isd.simulate(40_000, separation=4), tmp_path / "c")
    expected = isd.kmeans(isd.load(tmp_path / "c"), 3, algorithm=algorithm, restarts=2)
    with worker_processes.get_client():
        found = isd.kmeans(isd.load(tmp_path / "c"), 3, algorithm=algorithm, restarts=2)
    assert found.iterations > 1
    assert found.identical(expected)


@algorithms
def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, monkeypatch, algorithm):
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    cohort = isd.align(isd.simulate(600, separation=2)).compute()
    options, seen = {"algorithm": algorithm, "init": random_start(600, 5)}, []
    expected = isd.kmeans(cohort, 5, **options)

    def interrupt(event):
        if event.done == 2:
            raise KeyboardInterrupt

    with (
        checkpoints.kept_in(Location(tmp_path)),
        progress.listening(interrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        isd.kmeans(cohort, 5, **options)
    with checkpoints.kept_in(Location(tmp_path)), progress.listening(seen.append):
        assert isd.kmeans(cohort, 5, **options).identical(expected)
    assert seen[0].done == 2


@algorithms
def test_empty_clusters_are_reseeded(algorithm):
    result = isd.kmeans(isd.simulate(60), 3, algorithm=algorithm, init=np.zeros(60, int))
    assert set(result.label.values) == {0, 1, 2}


@pytest.mark.parametrize("metric", ["fisher-rao", "wasserstein", "procrustes"])
@pytest.mark.parametrize("clusters", [2, 7])
def test_skipping_saves_distances_and_changes_nothing(monkeypatch, metric, clusters):
    x = isd.simulate(6000, landmarks=6, separation=2).coordinates.values
    x[7, 0] = np.nan
    cohort, measured, standing = isd.align(isd.from_array(x)), [], Contest.standing

    def watched(contest, shapes, before):
        after = standing(contest, shapes, before)
        measured.append(np.count_nonzero(after[1] != before[1]) if before else len(shapes))
        return after

    monkeypatch.setattr(Contest, "standing", watched)
    options = {"metric": metric, "init": random_start(6000, clusters), "tolerance": 0}
    skipping = isd.kmeans(cohort, clusters, **options)
    assert any(1 < count < 600 for count in measured[:-1])
    monkeypatch.setattr(assignment.Geometry, "prunes", False)
    assert skipping.identical(isd.kmeans(cohort, clusters, **options))


@algorithms
def test_a_large_job_keeps_its_labels_with_the_workers(tmp_path, algorithm):
    with dask.config.set({"infoshape.block-bytes": 1 << 14}):
        cohort = isd.align(isd.simulate(300, landmarks=5, separation=3))
        expected = isd.kmeans(cohort, 3, algorithm=algorithm, restarts=2)
        with dask.config.set({"infoshape.held-specimens": 0}), checkpoints.kept_in(Location(tmp_path)):
            found = isd.kmeans(cohort, 3, algorithm=algorithm, restarts=2)
    assert found.label.chunks
    assert found.distance.chunks
    assert found.identical(expected)


def test_a_run_cut_short_says_so_and_its_centres_give_its_labels():
    cohort = isd.align(isd.simulate(400, separation=2))
    result = isd.kmeans(cohort, 5, max_iter=2)
    assert (result.attrs["stopped"], int(result.iterations)) == ("max_iter", 2)
    assert_array_equal(isd.predict(result, cohort).label, result.label)


def test_incomplete_specimens_are_left_out_and_outliers_only_labelled():
    x = isd.simulate(90).coordinates.values
    x[3, 0] = np.nan
    x[4, :3] = x[4].mean(axis=0)
    cohort = isd.align(isd.from_array(x))
    result = isd.kmeans(cohort, 3)
    assert np.flatnonzero(result.label < 0).tolist() == [3]
    members = (result.label == result.label[4]).values & (np.arange(90) != 4)
    assert_allclose(
        result.centre[int(result.label[4])], cohort.coordinates[members].mean("specimen"), atol=1e-12
    )


def test_one_cluster_and_one_for_each_specimen():
    cohort = isd.simulate(6)
    assert isd.kmeans(cohort, 1).label.values.tolist() == [0] * 6
    assert isd.kmeans(cohort, 6, algorithm="type2").label.values.tolist() == list(range(6))


@pytest.mark.parametrize(
    ("clusters", "options", "cause"),
    [
        (13, {}, "13 clusters of 12"),
        (4, {}, "too few distinct shapes"),
        (4, {"init": "random"}, "too few distinct shapes"),
        (0, {}, "clusters"),
        (2, {"init": [0, 1]}, "one label for each"),
        (2, {"init": np.arange(12)}, "12 different labels"),
        (2, {"init": "kmeans++"}, "k-means\\+\\+"),
        (2, {"metric": "mixture"}, "hierarchical"),
        (2, {"metric": "procrustes", "algorithm": "type2"}, "no variances"),
    ],
)
def test_impossible_requests_are_named(clusters, options, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.kmeans(isd.from_array(np.repeat(oracles.shapes(3), 4, axis=0)), clusters, **options)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 30)), min_size=1, max_size=40))
def test_the_rand_index_is_scikit_learns(pairs):
    first, second = np.array(pairs).T
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second), abs=1e-12)


@algorithms
def test_the_apes_match_the_reference(data, algorithm):
    reference = pd.read_csv(data / "reference/apes_kmeans.csv")
    cohort = isd.read_landmarks(data / "cohorts/apes.csv")
    result = isd.kmeans(cohort, reference.start.nunique(), algorithm=algorithm, init=reference.start)
    assert oracles.same_partition(result.label.values, reference[algorithm])


def test_the_estimate_keeps_to_its_stated_error(monkeypatch):
    x = np.append(0, np.geomspace(1e-6, 1e3, 3000))[:, None, None] * np.array([[1.0, 0.0]])
    metric = Distances().measure(isd.from_array([[[-1, -1]], [[1, 1]]], aligned=True))
    features, estimate = metric.features(Shapes(x)), metric.estimate()
    exact = metric.tile(features.take(slice(1)), features)[0]
    formula = estimate.formula

    @inline
    def of_one_landmark(pair, dim, _width):
        return formula(pair, dim, 1)

    monkeypatch.setattr(metric, "formula", lambda: (of_one_landmark, estimate.factor))
    assert_allclose(metric.tile(features.take(slice(1)), features)[0], exact, estimate.error, 1e-14)
