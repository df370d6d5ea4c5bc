import re
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import infoshape_dask as isd
from infoshape_dask.engine import progress, tiles
from infoshape_dask.io.seals import sealed
from tests import oracles
from tests.interruption import first_step, resumed

LINKAGES = ["ward", "average", "complete", "single"]
linkages = pytest.mark.parametrize("linkage", LINKAGES)
paths = pytest.mark.parametrize("memory", ["1GB", 2000], ids=["in memory", "out of core"])


def scipy_tree(cohort, linkage, **options):
    distances = isd.distances(cohort, **options).values.astype(float)
    return hierarchy.linkage(squareform(distances), linkage)


@linkages
@pytest.mark.parametrize("memory", ["1GB", "200kB"])
def test_a_tree_of_several_tiles_equals_scipys(linkage, memory):
    cohort = isd.align(isd.simulate(1100, landmarks=6), outliers="keep")
    result, expected = (
        isd.hierarchical(cohort, 5, linkage=linkage, matrix_memory=memory),
        scipy_tree(cohort, linkage),
    )
    assert_allclose(result.linkage, expected, rtol=1e-10)
    assert oracles.same_partition(result.label.values, hierarchy.fcluster(expected, 5, "maxclust"))
    assert (np.diff(np.bincount(result.label)) <= 0).all()


@paths
@pytest.mark.parametrize(
    "options",
    [
        {"covariance": "round", "quantile": 0.25},
        {"covariance": "full"},
        {"metric": "wasserstein"},
        {"metric": "procrustes"},
        {"metric": "mixture-bound"},
    ],
)
def test_every_metric_gives_scipys_tree(options, memory):
    cohort = isd.align(isd.from_array(oracles.shapes(60, 5, groups=3)))
    for linkage in LINKAGES:
        result = isd.hierarchical(cohort, 3, linkage=linkage, matrix_memory=memory, **options)
        assert_allclose(result.linkage, scipy_tree(cohort, linkage, **options), rtol=1e-5)


@linkages
def test_clusters_larger_than_a_tile_and_specimens_with_their_own_sigma(monkeypatch, linkage):
    sigma = np.random.default_rng(0).uniform(0.03, 0.06, (200, 4, 3))
    cohort = isd.from_array(oracles.shapes(200, 4, 3, groups=2), sigma=sigma, aligned=True)
    expected = scipy_tree(cohort, linkage)
    monkeypatch.setattr(tiles, "_STRIP_VALUES", 12 * 16)
    assert_allclose(
        isd.hierarchical(cohort, 2, linkage=linkage, matrix_memory=1000).linkage, expected, rtol=1e-10
    )


def height(distances, a, b, linkage):
    """From the definitions, with no updating formula."""
    if linkage != "ward":
        return {"single": np.min, "complete": np.max, "average": np.mean}[linkage](distances[np.ix_(a, b)])
    signed = np.repeat([1 / len(a), -1 / len(b)], [len(a), len(b)])
    squares = distances[np.ix_(a + b, a + b)] ** 2
    return np.sqrt(max(-len(a) * len(b) / (len(a) + len(b)) * (signed @ squares @ signed), 0))


@linkages
@given(st.integers(2, 30), st.integers(1, 4), st.sampled_from([1000, 10**6]), st.integers(0, 999))
def test_where_distances_tie_every_merge_joins_a_closest_pair(linkage, n, levels, memory, seed):
    x = np.random.default_rng(seed).integers(0, levels, (n, 1, 2)).astype(float)
    cohort = isd.from_array(x, aligned=True)
    distances = isd.distances(cohort, metric="wasserstein").values.astype(float)
    tree = isd.hierarchical(
        cohort, 1, metric="wasserstein", linkage=linkage, matrix_memory=memory
    ).linkage.values
    members = {leaf: [leaf] for leaf in range(n)}
    for node, (left, right, reported, size) in enumerate(tree, n):
        least = min(height(distances, a, b, linkage) for a, b in combinations(members.values(), 2))
        a, b = members.pop(left), members.pop(right)
        assert_allclose([reported, height(distances, a, b, linkage)], least, atol=1e-6)
        members[node] = a + b
        assert size == len(a + b)


@pytest.mark.parametrize("kind", ["copies", "chain"])
def test_cohorts_with_few_mutual_neighbours_take_few_rounds(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 40, 2)) * np.exp(rng.normal(size=(600, 1, 1)))
    cohort, events = isd.from_array(x[np.arange(600) % 3] if kind == "copies" else x, aligned=True), []
    with progress.listening(events.append):
        result = isd.hierarchical(cohort, 2, linkage="average", matrix_memory=8 * 100**2)
    assert_allclose(result.linkage[:, 2], scipy_tree(cohort, "average")[:, 2], rtol=1e-10)
    assert 3 < len({event.stage for event in events if re.fullmatch(r"linkage round \d+", event.stage)}) < 12


@linkages
def test_outliers_stay_in_the_tree_but_take_no_cluster(linkage):
    simulated = isd.simulate(90, clusters=2, separation=20).compute()
    x = simulated.coordinates.values
    x[4, [0, 10]], x[9, 3] = x[4, [10, 0]], np.nan
    cohort = isd.align(isd.from_array(x), order="keep")
    assert_array_equal(np.flatnonzero(cohort.outlier), [4])
    result = isd.hierarchical(cohort, 2, linkage=linkage)
    complete = np.delete(np.arange(90), 9)
    assert_array_equal(result.leaf_index, complete)
    assert_allclose(result.linkage, scipy_tree(cohort.isel(specimen=complete), linkage), rtol=1e-10)
    usual, labels = np.delete(np.arange(90), [4, 9]), result.label.values
    assert oracles.same_partition(labels[usual], simulated.group.values[usual])
    assert labels[9] == -1
    assert labels[4] >= 0
    shapes = cohort.coordinates.values
    centres = np.array([shapes[usual][labels[usual] == label].mean(axis=0) for label in range(2)])
    assert_allclose(result.centre, centres)
    to_centres = isd.distances(
        cohort, sealed(cohort.isel(specimen=[0, 1]).assign(coordinates=(cohort.coordinates.dims, centres)))
    )
    assert_allclose(result.distance[complete], to_centres.values[complete, labels[complete]], rtol=1e-5)


@pytest.mark.parametrize("clusters", [1, 7])
def test_the_extreme_cuts(clusters):
    assert len(set(isd.hierarchical(isd.simulate(7), clusters).label.values)) == clusters
    with pytest.raises(isd.InfoshapeError, match="cannot make 8 clusters"):
        isd.hierarchical(isd.simulate(7), 8)


def test_a_stored_tree_labels_its_own_specimens(tmp_path):
    x = oracles.shapes(50, groups=3)
    x[3, 0] = np.nan
    isd.save(isd.hierarchical(isd.from_array(x), 3), tmp_path / "tree.zarr")
    model = isd.load(tmp_path / "tree.zarr")
    found = isd.predict(model, isd.from_array(oracles.scattered(x)))
    assert_array_equal(found.label, model.label)
    assert_allclose(found.distance, model.distance, rtol=1e-4)


def test_newick_has_the_heights_and_quotes_awkward_ids():
    x = np.array([0, 1, np.nan, 4, 10])[:, None, None] * [[1, 0]]
    cohort = isd.from_array(x, specimens=["a", "b_1", "gone", "it's (c);", "d\ne"], aligned=True)
    result = isd.hierarchical(cohort, 1, metric="wasserstein", linkage="single")
    assert isd.newick(result) == "('d e':6,('it''s (c);':3,(a:1,'b_1':1):2):3);\n"


def test_newick_of_a_chain_deeper_than_the_stack():
    x = np.arange(3000.0)[:, None, None] ** 1.5 * [[1, 0]]
    text = isd.newick(
        isd.hierarchical(isd.from_array(x, aligned=True), 1, metric="wasserstein", linkage="single")
    )
    assert sorted(map(int, re.findall(r"[(,](\d+):", text))) == list(range(3000))


@pytest.mark.parametrize(("linkage", "memory"), [("ward", "1GB"), ("ward", "500kB"), ("single", "500kB")])
def test_workers_give_the_same_tree(workers, linkage, memory):
    cohort = isd.align(isd.simulate(700, landmarks=6))
    result = isd.hierarchical(cohort, 3, linkage=linkage, matrix_memory=memory)
    assert_allclose(result.linkage, scipy_tree(cohort, linkage), rtol=1e-10)


@pytest.mark.parametrize("linkage", ["average", "single"])
def test_an_interrupted_linkage_resumes_in_its_round(tmp_path, linkage):
    cohort = isd.align(isd.simulate(1100, landmarks=6).compute())

    def work():
        return isd.hierarchical(cohort, 3, linkage=linkage, matrix_memory="200kB")

    result, events = resumed(work, tmp_path, "linkage round 2", 2)
    assert (events[0].stage, events[0].done) == ("linkage round 2", 2)
    assert result.identical(work())


def test_a_matrix_of_geodesics_is_resumed_and_gives_scipys_tree(tmp_path, monkeypatch):
    cohort = isd.from_array(oracles.shapes(10, 3, noise=0.1), aligned=True)
    monkeypatch.setattr(tiles, "_STRIP_VALUES", 6 * 4)
    result, events = resumed(lambda: isd.hierarchical(cohort, 2, metric="mixture"), tmp_path, "distances", 3)
    assert first_step(events, "distances") == 3
    assert_allclose(result.linkage, scipy_tree(cohort, "ward", metric="mixture"), rtol=1e-6)


@pytest.mark.slow
@linkages
def test_a_real_cohort_gives_scipys_heights_on_both_paths(data, linkage):
    cohort = isd.align(
        isd.read_landmarks(data / "cohorts" / "grapevine_leaves.csv").isel(specimen=slice(4000))
    )
    expected = scipy_tree(cohort, linkage)
    for memory in ("1GB", "3MB"):
        tree = isd.hierarchical(cohort, 2, linkage=linkage, matrix_memory=memory).linkage.values
        assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(expected), rtol=1e-10)
