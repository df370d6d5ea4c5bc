"""Only groups that the data support are reported."""

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from benchmarks import continua
from infoshape_dask.analyses.clustering.base import clusterings
from infoshape_dask.analyses.clustering.separation import CLEAR, Evidence
from infoshape_dask.engine import checkpoints
from infoshape_dask.io.location import Location
from infoshape_dask.stats.principal_curve import principal_curve
from infoshape_dask.stats.valleys import valley_depth
from tests import oracles
from tests.report.pages import Page

RNG = np.random.default_rng(0)
MEAN = RNG.normal(size=(8, 2))
POPULATION = MEAN + 0.01 * RNG.normal(size=(60, 8, 2)) * RNG.uniform(0.3, 2, (8, 2))


def grouped(sizes, apart=0.06, seed=0):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    offsets = apart * rng.normal(size=(len(sizes), 8, 2))
    return MEAN + offsets[group] + 0.01 * rng.normal(size=(len(group), 8, 2)), group


def chosen(x, **options):
    return isd.cluster(isd.from_array(x), max_clusters=5, **options)


def summary(name, result):
    return " ".join(clusterings()[name].restored(result.attrs["options"]).summary(result))


def test_an_empty_valley_is_as_deep_as_its_lower_peak_is_high():
    assert valley_depth(np.repeat([0.0, 1.0], [12, 50])) == pytest.approx(np.sqrt(24.75) - np.sqrt(0.75))


def test_a_shallow_dip_is_no_gap_however_many_show_it():
    rng = np.random.default_rng(0)
    dipped, parted = (np.arange(10**5) % 2 + rng.normal(size=10**5) / apart for apart in (2.6, 4))
    assert valley_depth(dipped) < CLEAR < valley_depth(parted)


@pytest.mark.parametrize("seed", range(5))
def test_a_thin_horseshoe_is_parted_only_by_an_empty_stretch(seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(-2.2, 2.2, 100))
    points = np.column_stack([np.cos(angles), np.sin(angles), np.zeros((100, 4))]) + 0.03 * rng.normal(
        size=(100, 6)
    )
    curve = principal_curve(points)
    assert abs(np.corrcoef(curve.places, angles)[0, 1]) > 0.99
    assert curve.width < 0.12

    def groups(kept, cut):
        labels = (angles[kept] > cut).astype(int)
        return Evidence(points[kept], np.arange(len(labels))).gaps(labels, 2).group.max() + 1

    widest = angles[10 + np.diff(angles[10:-10]).argmax()]
    assert groups(slice(None), widest) == 1
    assert groups(abs(angles) > 0.6, 0) == 2


@pytest.mark.parametrize("landmarks", [3, 4, 6])
def test_round_groups_of_few_landmarks_are_no_series(landmarks):
    for seed in range(20):
        rng, labels = np.random.default_rng(seed), np.arange(40) % 2
        points = rng.normal(size=(40, 2 * landmarks - 4))
        points[:, 0] += 10 * labels
        assert Evidence(points, np.arange(40)).gaps(labels, 2).group.max() == 1


def test_a_bend_is_no_gap():
    rng = np.random.default_rng(0)
    angle = rng.uniform(-1.8, 1.8, 3000)
    scores = np.column_stack([np.sin(angle), np.cos(angle)]) + 0.02 * rng.normal(size=(3000, 2))
    assert valley_depth(0.5 + scores[:, 0] / 1.57) > 3
    assert not Evidence(scores, np.arange(3000)).gaps((angle > 0) * 1, 2).group.any()


@pytest.mark.parametrize("seed", range(3))
def test_gaps_do_not_depend_on_units_axes_or_numbers(seed):
    rng = np.random.default_rng(seed)
    labels, order = np.arange(90) % 3, rng.permutation(3)
    scores = rng.normal(size=(90, 5)) + 3 * rng.normal(size=(3, 5))[labels]
    moved = 1e3 * scores @ np.linalg.qr(rng.normal(size=(5, 5))).Q + 7
    first = Evidence(scores, np.arange(90)).gaps(labels, 3)
    assert_allclose(Evidence(moved, np.arange(90)).gaps(order[labels], 3).gap[order], first.gap)


@pytest.mark.parametrize("kind", continua.KINDS)
def test_one_population_is_one_group(kind):
    result = chosen(continua.one_group(POPULATION, kind, 100, 0))
    assert result.sizes["cluster"] == 1
    assert np.isnan(result.gap).all()


def test_a_series_beside_a_group_gives_two():
    x, apart = continua.beside_a_group(POPULATION, 120, 1)
    assert oracles.same_partition(chosen(x).label.values, apart)


def test_the_offered_divisions_are_those_of_their_numbers():
    x = continua.one_group(POPULATION, "straight", 80, 0)
    x[4, 0] = np.nan
    result = chosen(x)
    assert_array_equal(result.alternative, result.score[1:].sortby(-result.score[1:]).candidate[:3])
    for number in result.alternative.values:
        assert_array_equal(result.alternative_label.sel(alternative=number), chosen(x, clusters=number).label)


@pytest.mark.parametrize("name", clusterings())
def test_every_clustering_says_whether_it_found_or_cut(name):
    series = isd.from_array(continua.one_group(POPULATION, "straight", 120, 0))
    cut, found = (getattr(isd, name)(each, 3) for each in (series, isd.from_array(grouped([30] * 3)[0])))
    assert cut.gap.max() < CLEAR < found.gap.min()
    assert "cut one continuum in three" in summary(name, cut)
    assert "found 3 clusters" in summary(name, found)


def test_halves_of_two_groups_are_two_groups():
    x, group = grouped([60, 60])
    result = isd.kmeans(isd.from_array(x), 4)
    assert oracles.same_partition(result.distinct_group.values[result.label], group)
    assert "only 2 groups" in summary("kmeans", result)


def test_the_halves_of_many_groups_are_joined():
    rng, labels = np.random.default_rng(0), np.arange(1600) % 40
    scores = rng.normal(size=(1600, 4)) + 40 * rng.normal(size=(20, 4))[labels // 2]
    assert_array_equal(Evidence(scores, np.arange(1600)).gaps(labels, 40).group, np.arange(40) // 2)


def test_replicates_alone_make_no_group():
    rng, animal = np.random.default_rng(0), np.arange(72) // 12
    cohort = isd.from_array(POPULATION[animal] + 0.001 * rng.normal(size=(72, 8, 2)))
    named = cohort.assign(individual=("specimen", animal))
    for result in (
        isd.cluster(named, max_clusters=6),
        isd.cluster(cohort, max_clusters=6, individuals=animal),
    ):
        assert result.sizes["cluster"] == 1
        assert "6 individuals" in summary("cluster", result)
    assert isd.cluster(named, max_clusters=6, individuals=None).sizes["cluster"] == 6
    assert "Nothing shows that they are groups" in summary("kmeans", isd.kmeans(named, 6))


def test_groups_survive_replicates():
    x, group = grouped([12, 12])
    x = x.repeat(4, axis=0) + 0.001 * np.random.default_rng(0).normal(size=(96, 8, 2))
    assert oracles.same_partition(chosen(x).label.values, group.repeat(4))


def test_one_animals_poses_are_groups():
    x, pose = grouped([15] * 3)
    assert oracles.same_partition(chosen(x, individuals=np.zeros(45, int)).label.values, pose)


@pytest.mark.parametrize("clusters", [2, None])
def test_three_of_a_far_kind_are_a_group(clusters):
    x, group = grouped([94, 3], apart=0.1)
    assert isd.align(isd.from_array(x)).outlier[94:].all()
    assert_array_equal(chosen(x, clusters=clusters).label, group)


def test_three_unrelated_outliers_are_none():
    assert chosen(grouped([94, 1, 1, 1], apart=0.1)[0]).sizes["cluster"] == 1


def test_many_landmarks_hide_no_groups():
    cohort = isd.simulate(200, landmarks=2000, dim=3).compute()
    assert oracles.same_partition(isd.cluster(cohort, max_clusters=4).label.values, cohort.group.values)


def test_probabilities_are_low_where_starts_disagree():
    clear, none = (isd.cluster(isd.simulate(90, separation=apart), 3) for apart in (12, 0))
    assert none.probability.max("cluster").mean() < 0.75
    assert clear.probability.max("cluster").mean() > 0.95


def test_size_parts_groups_of_one_shape_and_predicts():
    rng, group = np.random.default_rng(0), np.arange(80) % 2
    x = grouped([80])[0] * ((1 + group / 2) * np.exp(0.03 * rng.normal(size=80)))[:, None, None]
    result = chosen(x, size=True)
    assert oracles.same_partition(result.label.values, group)
    assert_array_equal(isd.predict(result, isd.from_array(x[:5])).label, result.label[:5])
    assert chosen(x).sizes["cluster"] == 1


def test_known_labels_name_the_clusters_and_are_kept():
    x, group = grouped([20] * 3)
    known = np.full(60, "", object)
    known[[0, 1, 2, 20, 21, 22, 23]] = [*"aaabbba"]  # the last is wrong
    cohort = isd.from_array(x).assign(seen=("specimen", known))
    result, expected = isd.cluster(cohort, 3, known="seen"), np.array(["a", "b", "new 1"])[group]
    assert_array_equal(isd.predict(result, cohort).label, expected)
    expected[23] = "a"
    assert_array_equal(result.label, expected)
    assert_array_equal(result.probability.idxmax("cluster"), expected)
    with pytest.raises(isd.InfoshapeError, match="at least 2"):
        isd.cluster(cohort, 1, known="seen")


@pytest.mark.parametrize("name", clusterings())
def test_every_clustering_keeps_earlier_numbers(name):
    x, method = grouped([20, 15, 30])[0], getattr(isd, name)
    before = method(isd.from_array(x[:35]), 2)
    after = method(isd.from_array(x), 3, like=before)
    assert_array_equal(after.label, [*before.label.values, *[2] * 30])
    assert_array_equal(isd.predict(after, isd.from_array(x)).label, after.label)


def test_a_large_jobs_columns_stay_with_the_workers(tmp_path):
    cohort = isd.align(isd.simulate(1100, clusters=2, landmarks=4).compute())
    with dask.config.set({"infoshape.held-specimens": 0}), checkpoints.kept_in(Location(tmp_path)):
        result = isd.cluster(cohort, max_clusters=3)
    assert result.label.chunks
    assert result.alternative_label.chunks
    isd.save(result, tmp_path / "model.zarr")
    assert isd.load(tmp_path / "model.zarr").equals(isd.cluster(cohort, max_clusters=3))


def test_a_job_that_finds_one_group_skips_what_needs_two(tmp_path):
    analyses = {
        "cluster": {"max_clusters": 4},
        "classify": {"labels": "cluster"},
        "silhouette": {"labels": "classify"},
        "validate": {},
    }
    results = isd.run(
        {"input": {"simulate": {"n": 50, "clusters": 1}}, "output": tmp_path, "analyses": analyses}
    )
    said, page = results.record.summary, Page(tmp_path)
    assert said["classify"][0].startswith("Skipped, because cluster found one group")
    assert "needs the result of classify" in said["silhouette"][0]
    assert "nothing to validate" in said["validate"][0]
    assert "stability" not in results["validate"]
    assert said["classify"][0] in page.text
    offered = results["cluster"].alternative_label.sel(alternative=3)
    assert_array_equal(pd.read_csv(tmp_path / "specimens.csv")["cluster_k3"], offered)


def test_a_column_with_one_value_still_fails_a_job(tmp_path):
    job = {"input": {"simulate": {"n": 20, "clusters": 1}}, "analyses": {"silhouette": {"labels": "group"}}}
    with pytest.raises(isd.InfoshapeError, match="at least 2 groups"):
        isd.run(job | {"output": tmp_path})


def test_a_job_reports_and_validates_named_clusters(tmp_path):
    x, group = grouped([20] * 2)
    known = np.where(np.arange(40) % 20 < 3, np.array(["alba", "nigra"], object)[group], "")
    isd.save(isd.from_array(x).assign(seen=("specimen", known)), tmp_path / "in.zarr")
    analyses = {"cluster": {"known": "seen"}, "validate": {"resamples": 2}, "distances": {}}
    results = isd.run({"input": tmp_path / "in.zarr", "output": tmp_path / "out", "analyses": analyses})
    assert_array_equal(results["validate"].stability, 1)
    assert "Cluster nigra (20)" in Page(tmp_path / "out").source


def test_real_bees(data):
    bees = isd.read_landmarks(data / "cohorts/wild_bee_wings.csv")
    genus, species = bees.genus.values, bees.species.values
    rows = np.append(np.flatnonzero(genus == "Apis"), np.flatnonzero(genus == "Bombus")[:3])
    assert_array_equal(isd.cluster(bees.isel(specimen=rows), 2).label, genus[rows] == "Bombus")
    common = [name for name in np.unique(species) if (species == name).sum() >= 8]
    rows = np.concatenate([np.flatnonzero(species == name)[:4] for name in common])
    offered = isd.cluster(bees.isel(specimen=rows)).alternative_label.sel(alternative=19)
    assert adjusted_rand_score(species[rows], offered) > 0.95
