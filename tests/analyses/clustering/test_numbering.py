"""Cluster numbers that last from one result to the next."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.numbering import changes, numbered_like

BASE = np.random.default_rng(0).uniform(0, 1, (8, 2))
OFFSETS = np.random.default_rng(1).normal(0, 0.06, (5, 8, 2))
OFFSETS[4] = OFFSETS[0] + 0.4 * OFFSETS[4]  # e is a close relative of a


def cohort(prefix="", turn=0.0, **sizes):
    """Species a to e. A specimen's shape depends on its id alone."""
    ids = [(name, number) for name, size in sizes.items() for number in range(size)]
    noise = [
        np.random.default_rng([ord(name), number, len(prefix)]).normal(0, 0.002, (8, 2))
        for name, number in ids
    ]
    shapes = np.array([BASE + OFFSETS[ord(name) - ord("a")] for name, _ in ids]) + noise
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    names = np.array([f"{prefix}{name}-{number}" for name, number in ids], object)
    return isd.from_array(shapes @ rotation).assign_coords(specimen=names)


def clustered(specimens, clusters, like=None):
    return numbered_like(isd.hierarchical(specimens, clusters, metric="procrustes"), like)


def number_of(result):
    pairs = {(name.split("-")[0][-1], int(label)) for name, label in result.label.to_series().items()}
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


@pytest.fixture(scope="module")
def first():
    result = clustered(cohort(a=22, b=21, c=20), 3)
    assert number_of(result) == {"a": 0, "b": 1, "c": 2}
    return result


def test_groups_keep_their_numbers_when_their_sizes_change_order(first):
    grown = clustered(cohort(a=22, b=24, c=30), 3, first)
    assert number_of(grown) == number_of(first)
    assert grown.cluster.values.tolist() == [2, 1, 0]
    assert (grown.previous_label == -1).sum() == 13
    assert changes(grown)[-1] == "Of the 63 specimens that both results label, none moved."


def test_a_number_is_never_used_again_but_for_its_own_group(first, tmp_path):
    isd.save(second := clustered(cohort(a=22, c=20), 2, first), tmp_path / "second.zarr")
    assert changes(second)[0] == "Cluster 1 has vanished."
    third = clustered(cohort(a=22, c=20, d=40), 3, tmp_path / "second.zarr")
    assert number_of(third) == {"a": 0, "c": 2, "d": 3}
    assert changes(third)[0] == "Cluster 3 (40 specimens) has appeared."
    # Other individuals, photographed at another angle.
    fourth = clustered(cohort("new ", turn=2.0, a=9, b=30, c=10), 3, third)
    assert number_of(fourth) == number_of(first)
    assert changes(fourth)[:2] == ["Cluster 1 (30 specimens) has returned.", "Cluster 3 has vanished."]
    assert number_of(clustered(cohort(a=9, b=9, c=9, e=9), 4, fourth))["e"] == 4


def test_merges_and_splits_are_named():
    apart = clustered(cohort(a=30, b=25, e=12), 3)
    merged = clustered(cohort(a=30, b=25, e=12), 2, apart)
    assert changes(merged)[0] == "Cluster 2 has merged into cluster 0."
    assert "12 moved: e-0 (2 to 0)" in changes(merged)[1]
    larger = clustered(cohort(a=30, b=25, e=40), 2, merged)
    split = clustered(cohort(a=30, b=25, e=40), 3, larger)
    assert number_of(split) == number_of(apart)
    assert changes(split)[0] == "Cluster 2 (40 specimens) has returned: it split from cluster 0."


def test_ids_that_only_count_do_not_mislead(first):
    def counted(specimens):
        return isd.from_array(specimens.coordinates.values)

    result = clustered(counted(cohort(c=25, a=20, b=18)), 3, clustered(counted(cohort(a=22, b=21, c=20)), 3))
    assert_array_equal(result.label, np.repeat([2, 0, 1], [25, 20, 18]))


def test_ids_serve_where_the_landmarks_differ(first):
    fewer = cohort(a=22, b=24, c=30).isel(landmark=slice(7))
    assert number_of(clustered(fewer, 3, first)) == number_of(first)


def test_what_is_no_clustering_is_refused(first):
    with pytest.raises(isd.InfoshapeError, match="result of a clustering"):
        numbered_like(first, cohort(a=3))
