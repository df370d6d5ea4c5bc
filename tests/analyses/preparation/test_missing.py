import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RBFInterpolator

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.analyses.preparation.steps.estimation import filled
from infoshape_dask.cohorts.selection import select
from tests import oracles
from tests.analyses.preparation.specimens import (
    cohort,
    dims,
    gaps,
    integrated,
    lazy,
    mirror,
    notes,
    small_blocks,
)


def gapped(x, rows, seed=0, count=2):
    rng, x = np.random.default_rng(seed), x.copy()
    for row in rows:
        x[row, rng.choice(x.shape[1], count, replace=False)] = np.nan
    return x


@pytest.mark.parametrize("taken_as_aligned", [False, True])
def test_the_note_names_the_landmarks_whose_removal_keeps_the_specimens(taken_as_aligned):
    x = integrated(40)
    x[:6, 3] = x[30, [3, 7]] = x[31, 7, 0] = x[39] = np.nan
    with small_blocks():
        result = isd.from_array(x, aligned=True) if taken_as_aligned else isd.align(cohort(x))
    assert "Dropping landmark 4 (`drop_landmarks`) would keep 6 of the 9 specimens" in notes(result)
    assert "Dropping landmarks 4, 8 (`drop_landmarks`) would keep 8 of the 9 specimens" in notes(result)
    assert isd.align(select(cohort(x), drop_landmarks=[4, 8])).incomplete.sum() == 1


def test_a_landmark_that_no_specimen_has_is_named():
    x = integrated(20)
    x[:, 4] = np.nan
    with pytest.raises(isd.InfoshapeError, match=r"Dropping landmark 5 .* would keep 20"):
        isd.align(cohort(x))
    with pytest.raises(isd.InfoshapeError, match="landmark 5 cannot be estimated"):
        isd.align(cohort(x), missing="estimate")


@dims
def test_estimates_are_near_the_truth_in_either_hand_and_are_flagged(dim):
    x = integrated(120, dim=dim)
    x[:8] = mirror(x[:8])
    x = oracles.scattered(x)
    truth, result = isd.align(cohort(x)), isd.align(cohort(gapped(x, range(20))), missing="estimate")
    assert_array_equal(result.estimated, np.arange(120) < 20)
    assert_array_equal(result.mirrored, np.arange(120) < 8)
    assert not result.incomplete.any()
    assert "20 specimens whose missing landmarks were estimated" in notes(result)
    assert_allclose(result.centroid_size, truth.centroid_size, rtol=0.01)
    assert gaps(result.coordinates[20:], truth.coordinates[20:]).max() < 1e-7
    spread = np.linalg.norm(truth.coordinates - truth.mean_shape, axis=(1, 2)).mean()
    assert gaps(result.coordinates[:20], truth.coordinates[:20]).mean() < 0.15 * spread


@dims
def test_an_estimate_is_the_gaussian_conditional_mean(dim):
    trained = isd.align(cohort(integrated(300, dim=dim)), missing="estimate", outliers="keep")
    flat, mean = trained.coordinates.values.reshape(300, -1), trained.mean_shape.values
    turns = [mean @ np.subtract(m, m.T) for m in np.eye(dim * dim).reshape(-1, dim, dim)]
    poses = np.reshape([mean, *turns, *(np.ones_like(mean) * axis for axis in np.eye(dim))], (-1, mean.size))
    covariance = np.cov(flat.T, bias=True)
    covariance += 0.05 * np.diag(covariance).mean() * np.eye(mean.size) + 100 * poses.T @ poses
    gap = np.arange(mean.size) // dim == 2
    expected = mean.ravel()[gap] + covariance[gap][:, ~gap] @ np.linalg.solve(
        covariance[~gap][:, ~gap], (flat[0] - mean.ravel())[~gap]
    )
    learnt = {name: trained[name].values for name in ("complete_mean", "shape_modes")}
    found = filled(np.where(gap, np.nan, flat[0]).reshape(1, -1, dim), learnt, True)
    assert_allclose(found[0, 2], expected, atol=1e-4)


def test_few_specimens_give_the_thin_plate_spline():
    x = integrated(7)
    trained = isd.align(cohort(x[1:]), missing="estimate")
    mean, new = trained.mean_shape.values, x[:1].copy()
    new[0, 0] = RBFInterpolator(mean[1:], x[0, 1:], kernel="thin_plate_spline")(mean[:1])
    x[0, 0] = np.nan
    assert gaps(align_to(trained, cohort(x[:1])).coordinates, new) < 1e-7


@dims
def test_no_specimen_need_be_complete(dim):
    x = oracles.scattered(integrated(60, dim=dim))
    truth, result = isd.align(cohort(x)), isd.align(cohort(gapped(x, range(60))), missing="estimate")
    assert result.estimated.all()
    spread = np.linalg.norm(truth.coordinates - truth.mean_shape, axis=(1, 2)).mean()
    assert gaps(result.coordinates, x).mean() < 0.3 * spread


def test_a_specimen_with_too_few_landmarks_is_still_left_out():
    x = integrated(30)
    x[0], x[1, 2:], x[2, :5], x[2, 5:], x[3, 0, 1] = np.nan, np.nan, np.nan, 1.0, np.nan
    result = isd.align(cohort(x), missing="estimate")
    assert np.flatnonzero(result.incomplete).tolist() == [0, 1, 2]
    assert np.flatnonzero(result.estimated).tolist() == [3]
    assert np.isnan(result.coordinates[:3]).all()


@given(st.integers(0, 99), st.sampled_from([2, 3]), st.booleans())
def test_pose_and_blocks_do_not_matter_and_new_specimens_get_the_same_estimates(seed, dim, scale):
    x = gapped(integrated(40, dim=dim, seed=seed), range(0, 40, 5), seed)
    expected = isd.align(cohort(x), missing="estimate", scale=scale)
    moved = cohort(oracles.scattered(x, seed, scale))
    with small_blocks():
        result = isd.align(lazy(moved), missing="estimate", scale=scale)
        assert_allclose(result.coordinates, expected.coordinates, atol=1e-7)
    again = align_to(expected, moved.isel(specimen=[5]))
    assert again.estimated.item()
    assert_allclose(again.coordinates, expected.coordinates[[5]], atol=1e-7)


@pytest.mark.parametrize(
    ("name", "count"), [("cricket_wings_LR", 80), ("rats21_missing", 4), ("trilobite_cephala", 15)]
)
def test_real_gaps_are_filled(data, name, count):
    result = isd.align(isd.read_landmarks(data / f"cohorts/{name}.csv"), missing="estimate")
    assert result.estimated.sum() == count
    assert np.isfinite(result.coordinates).all()
    assert (result.estimated & result.outlier).sum() <= 1
