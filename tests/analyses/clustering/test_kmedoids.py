"""K-medoids, against an exhaustive search of the swaps."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.kmedoids import partition_around_medoids
from tests import oracles


@given(seed=st.integers(0, 999), clusters=st.integers(1, 5))
def test_no_swap_lowers_the_total(seed, clusters):
    points = np.random.default_rng(seed).normal(size=(25, 2))
    matrix = cdist(points, points, "cityblock")
    medoids = partition_around_medoids(matrix, clusters)
    swapped = ([*np.delete(medoids, out), into] for out, into in product(range(clusters), range(25)))
    assert min(matrix[each].min(axis=0).sum() for each in swapped) >= matrix[medoids].min(axis=0).sum() - 1e-9


@pytest.mark.parametrize("own", [False, True])
def test_each_specimen_goes_to_its_nearest_medoid(own):
    x = oracles.shapes(60, groups=3)
    cohort = isd.align(
        isd.from_array(x, covariance=oracles.random_covariances(x.shape, 0.02) if own else None)
    )
    model = isd.kmedoids(cohort, 3)
    to_medoids = isd.distances(cohort).sel(other=model.medoid.values)
    assert_array_equal(model.label, to_medoids.argmin("other"))
    assert_allclose(model.distance, to_medoids.min("other"), rtol=1e-6)
    assert_allclose(isd.predict(model, cohort).distance, model.distance, rtol=1e-5)


def test_a_sample_finds_the_groups_of_a_large_cohort():
    cohort = isd.simulate(30_000, landmarks=8, separation=12)
    assert adjusted_rand_score(cohort.group, isd.kmedoids(cohort, 3, sample=300).label) > 0.99


def test_too_few_distinct_shapes_are_refused():
    with pytest.raises(isd.InfoshapeError, match="3"):
        isd.kmedoids(isd.from_array(oracles.shapes(2)[[0, 1] * 5]), 3)
