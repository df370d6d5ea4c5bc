import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.compare import Compare
from tests import oracles
from tests.interruption import resumed


@pytest.fixture(scope="module")
def cohort():
    return isd.align(isd.simulate(90, landmarks=8, separation=3).compute())


@pytest.fixture(scope="module")
def tables(cohort):
    return isd.compare(cohort, "group", linkage="complete", seed=3)


def test_each_row_scores_the_clustering_that_it_names(cohort, tables):
    assert tables.sizes["trial"] == 28
    clusterings = {
        "hierarchical, fisher-rao round Q1": isd.hierarchical(
            cohort, 3, covariance="round", quantile=0.25, linkage="complete"
        ),
        "hierarchical, procrustes": isd.hierarchical(cohort, 3, metric="procrustes", linkage="complete"),
        "kmeans type1, fisher-rao diagonal": isd.kmeans(cohort, 3, seed=3),
        "kmeans type2, wasserstein": isd.kmeans(cohort, 3, metric="wasserstein", algorithm="type2", seed=3),
        "kmedoids, alpha-divergence": isd.kmedoids(cohort, 3, metric="alpha-divergence", seed=3),
        "cluster, joint": isd.cluster(cohort, 3, seed=3),
    }
    for name, clustering in clusterings.items():
        row = tables.sel(trial=name)
        assert_allclose(row.adjusted_rand_index, adjusted_rand_score(cohort.group, clustering.label))
        expected = pd.crosstab(clustering.label.values, cohort.group.values).values
        assert sorted(row.confusion.values.tolist()) == sorted(expected.tolist())
        assert row.misclassified == 90 - np.trace(row.confusion)


def test_the_tables_are_written_as_csv(tables):
    files = Compare(labels="group").files(tables)
    scores, confusion = (pd.read_csv(io.BytesIO(files[ending])) for ending in (".csv", ".confusion.csv"))
    assert_array_equal(scores.misclassified, tables.misclassified)
    assert_array_equal(confusion.filter(like="group=").values.reshape(28, 3, 3), tables.confusion)


def test_an_interrupted_comparison_keeps_its_finished_rows(cohort, tables, tmp_path):
    result, events = resumed(
        lambda: isd.compare(cohort, "group", linkage="complete", seed=3), tmp_path, "comparing", 7
    )
    assert result.identical(tables)
    assert "distances" not in {event.stage for event in events}


def test_specimens_with_their_own_sigma_are_compared_without_type_2():
    result = isd.compare(isd.from_array(oracles.shapes(30, groups=2), sigma=0.05), np.arange(30) % 2)
    assert set(result.method.values) == {"hierarchical", "kmeans type1", "kmedoids", "cluster"}


def test_a_single_label_is_refused(cohort):
    with pytest.raises(isd.InfoshapeError, match="only 1 value"):
        isd.compare(cohort, np.zeros(90))
