import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to
from tests import oracles
from tests.analyses.preparation.specimens import (
    OTHER_SIDE,
    PAIRS,
    bilateral,
    cohort,
    dims,
    gaps,
    lazy,
    mirror,
    small_blocks,
)


@dims
def test_it_is_the_mean_of_a_specimen_and_its_relabelled_mirror_image(dim):
    x = oracles.scattered(bilateral(20, dim))
    result = isd.align(cohort(x), pairs=PAIRS)
    own = np.array([oracles.unit(shape) for shape in x])
    expected = np.array([(shape + oracles.rotated(mirror(shape)[OTHER_SIDE], shape)) / 2 for shape in own])
    assert gaps(result.coordinates, expected).max() < 1e-9
    assert_allclose(result.asymmetry, np.linalg.norm(own - expected, axis=(1, 2)))
    assert_allclose(result.centroid_size, isd.align(cohort(x)).centroid_size)
    across = np.abs(result.mean_shape.values[6:]).sum(axis=0).argmin()
    assert_allclose(result.coordinates[:, 6:, across], 0, atol=1e-9)


@given(st.integers(0, 99), st.sampled_from([2, 3]), st.booleans())
def test_a_mirrored_and_relabelled_specimen_has_the_same_symmetric_component(seed, dim, scale):
    x = bilateral(15, dim, seed=seed)
    both = cohort(oracles.scattered(np.concatenate([x, mirror(x)[:, OTHER_SIDE]]), seed, scale))
    with small_blocks():
        result = isd.align(lazy(both), pairs=PAIRS, scale=scale).compute()
    assert_allclose(result.coordinates[:15], result.coordinates[15:], atol=1e-9)
    assert_allclose(result.asymmetry[:15], result.asymmetry[15:])
    new = align_to(result, cohort(x[:1]))
    assert_allclose(new.coordinates, result.coordinates[:1], atol=1e-9)
    assert_allclose(new.asymmetry, result.asymmetry[:1])


def test_a_symmetric_cohort_has_no_asymmetry_and_finite_distances():
    x = bilateral(12, asymmetry=0)
    x[0, 1] = np.nan
    result = isd.align(cohort(x), pairs=PAIRS)
    assert np.flatnonzero(result.incomplete).tolist() == [0]
    assert_allclose(result.asymmetry[1:], 0, atol=1e-12)
    assert np.isfinite(isd.distances(result)[1:, 1:]).all()


def test_own_covariances_become_symmetric_too():
    x = bilateral(8)
    covariance = oracles.random_covariances(x.shape, 0.1)
    result = isd.align(isd.from_array(x, covariance=covariance), pairs=PAIRS)
    assert_allclose(*(np.diagonal(result.covariance[:, k], axis1=1, axis2=2) for k in (0, 1)))


@pytest.mark.parametrize(
    "text", ["1,2\n3,4\n5,6\n", "left\tright\n1\t2\n3\t4\n5\t6\n", "a,b\nlm1,lm2\nlm3,lm4\nlm5,lm6\n"]
)
def test_pairs_come_from_a_table_by_number_or_name(tmp_path, text):
    raw = cohort(bilateral(8)).assign_coords(landmark=[f"lm{k}" for k in range(1, 10)])
    (tmp_path / "pairs.txt").write_text(text)
    assert_allclose(
        isd.align(raw, pairs=tmp_path / "pairs.txt").coordinates,
        isd.align(raw, pairs=np.array(PAIRS)).coordinates,
    )


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (np.array(PAIRS) - 1, "pairs: there is no landmark 0"),
        ([[1, 2], [2, 3]], "landmark 2 is listed twice"),
        ([[1, 2, 3]], "a left and a right"),
        ([], "lists no landmarks"),
        ([1, 2], "give rows of landmarks"),
        (PAIRS[:2], "landmark [56] is in no pair"),
        ([[1, 4], [3, 2], [5, 6]], "far from the mirror image"),
    ],
)
def test_bad_pairs_are_named(pairs, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.align(cohort(bilateral(8)), pairs=pairs)
