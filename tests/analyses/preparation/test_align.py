import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.geometry import superimposition
from tests import oracles

dims = pytest.mark.parametrize("dim", [2, 3])


def aligned(x, **options):
    return isd.align(isd.from_array(x), **options)


def mirror(x, rows):
    x = x.copy()
    x[rows, :, 0] *= -1
    return x


@pytest.mark.parametrize(("landmarks", "dim"), [(7, 2), (7, 3), (250, 2)])
def test_each_specimen_is_the_full_procrustes_fit_to_a_stationary_mean(landmarks, dim):
    x = oracles.scattered(oracles.shapes(30, landmarks, dim))
    result = aligned(x)
    mean = result.mean_shape.values
    fits = [oracles.rotated(oracles.unit(s), mean) * np.cos(oracles.shape_distance(s, mean)) for s in x]
    assert_allclose(result.coordinates, fits, atol=1e-12)
    assert_allclose(oracles.unit(np.mean(fits, axis=0)), mean, atol=1e-10)
    assert_allclose(result.landmark_covariance[3], np.cov(np.array(fits)[:, 3].T, bias=True), atol=1e-14)
    moments = mean.T @ mean
    assert_allclose(moments, np.diag(np.sort(np.diag(moments))[::-1]), atol=1e-12)


@dims
def test_size_is_kept_on_request(dim):
    x = oracles.scattered(oracles.shapes(30, dim=dim), scale=False)
    result = aligned(x, scale=False)
    assert_allclose(np.linalg.norm(result.coordinates, axis=(1, 2)), result.centroid_size)
    assert_allclose(result.coordinates.mean("specimen"), result.mean_shape, atol=1e-9)


@given(st.integers(0, 99), st.sampled_from([2, 3]), st.integers(1, 40), st.sampled_from([500, 4000, 10**6]))
def test_pose_order_and_chunking_do_not_matter(seed, dim, chunk, block_bytes):
    x = mirror(oracles.shapes(40, dim=dim, seed=seed), slice(9))
    order = np.random.default_rng(seed).permutation(40)
    expected = aligned(x).isel(specimen=order)
    with dask.config.set({"infoshape.block-bytes": block_bytes}):
        result = aligned(da.from_array(oracles.scattered(x, seed)[order], chunks=(chunk, 3, 1))).compute()
    assert_allclose(result.coordinates, expected.coordinates, atol=1e-8)
    assert_array_equal(result.mirrored, expected.mirrored)


@pytest.mark.parametrize("figure", [[[1, 0], [0, 1], [-1, 0], [0, -1]], np.vstack([np.eye(3), -np.eye(3)])])
def test_a_regular_figure_has_a_fixed_frame(figure):
    x = np.array([figure] * 5, float)
    assert_allclose(
        aligned(oracles.scattered(x, 1)).mean_shape, aligned(oracles.scattered(x, 2)).mean_shape, atol=1e-9
    )


@dims
@pytest.mark.parametrize("count", [0, 7, 33])
def test_the_minority_hand_is_reflected(dim, count):
    x = oracles.scattered(mirror(oracles.shapes(40, dim=dim), slice(count)))
    flipped = np.arange(40) < count
    assert_array_equal(aligned(x).mirrored, flipped if count < 20 else ~flipped)
    assert not aligned(x, reflection="never").mirrored.any()


@dims
def test_exactly_half_mirrored_gives_one_answer_in_any_order(dim):
    x = oracles.shapes(20, dim=dim)
    x = oracles.scattered(np.concatenate([x, mirror(x, slice(None))]))
    result = aligned(x)
    assert result.mirrored.values.reshape(2, 20).mean(axis=1).tolist() in ([0, 1], [1, 0])
    assert_allclose(result.coordinates[:20], result.coordinates[20:], atol=1e-9)
    assert_allclose(aligned(x[::-1]).coordinates[::-1], result.coordinates, atol=1e-8)


def domes(heights):
    """A wide base, and a last landmark that stands so high above it."""
    base = np.array([[1, 0.1, 0], [-0.2, 1, 0], [-1, 0, 0], [0.3, -0.9, 0], [0.1, 0.2, 0]])
    x = base + np.random.default_rng(0).normal(0, 0.07, (len(heights), 5, 3))
    x[:, -1, -1] += heights
    return oracles.scattered(x)


def test_a_nearly_flat_shape_is_not_reflected_where_its_mirror_image_is_ordinary():
    inverted = np.arange(24) < 6
    shallow, deep = (domes(np.where(inverted, -height, height)) for height in (0.28, 1.0))
    result = aligned(shallow)
    assert not result.mirrored.any()
    assert "nearly flat" in " ".join(result.attrs["notes"])
    assert not align_to(result, isd.from_array(shallow[:6])).mirrored.any()
    assert aligned(shallow, reflection="always").mirrored[:6].any()
    assert_array_equal(aligned(deep).mirrored, inverted)


def test_a_bend_to_either_side_is_not_folded_over():
    rng, along = np.random.default_rng(0), np.linspace(-1, 1, 9)
    x = np.stack([np.tile(along, (200, 1)), rng.normal(0, 0.15, (200, 1)) * along**2], axis=2)
    assert not aligned(x + rng.normal(0, 0.005, x.shape)).mirrored.any()


def test_inverted_optic_nerves_are_left_alone(data):
    x = isd.read_landmarks(data / "cohorts/optic_nerves.csv").coordinates.values.copy()
    x[:6, :, 2] *= -1
    assert not aligned(x).mirrored.any()


def test_a_large_cohort_is_on_its_mean_and_in_its_majoritys_hand():
    x = oracles.shapes(9001, noise=0.1)
    for flipped in (np.arange(9001) > 0) & (
        np.arange(9001) % 2 == [[0], [1]]
    ):  # one of them misleads the sample
        result = aligned(mirror(x, flipped), outliers="keep")
        assert_array_equal(result.mirrored, flipped)
        fits = result.coordinates.values
        assert_allclose(oracles.unit(fits.mean(axis=0)), result.mean_shape, atol=1e-8)
        assert_allclose(result.landmark_covariance[3], np.cov(fits[:, 3].T, bias=True), atol=1e-9)


@pytest.mark.parametrize("extent", [[1, 1, 0], [1, 0, 0], [1, 1e-5, 1e-5]])
def test_flat_and_needle_shapes_get_proper_rotations(extent):
    x = oracles.scattered(oracles.shapes(30, dim=3) * extent)
    target = oracles.unit(x[0])
    fit = superimposition.fit(x, target)
    assert_allclose(
        fit.rotation @ fit.rotation.swapaxes(1, 2), np.broadcast_to(np.eye(3), (30, 3, 3)), atol=1e-10
    )
    assert_allclose(np.linalg.det(fit.rotation), 1)
    assert_allclose(fit.cosine, [np.cos(oracles.shape_distance(s, target)) for s in x])
    assert np.isfinite(aligned(x).coordinates).all()


@dims
@pytest.mark.parametrize("n", [30, 5000])
def test_an_outlier_is_flagged_and_spoils_nothing(dim, n):
    x = oracles.shapes(n, dim=dim, noise=0.01)
    clean = aligned(x[1:])
    x[0, 0] += 2
    result = aligned(x)
    assert np.flatnonzero(result.outlier).tolist() == [0]
    assert_allclose(result.landmark_covariance, clean.landmark_covariance, atol=1e-12)
    assert np.isfinite(result.coordinates[0]).all()
    assert not aligned(x, outliers="keep").outlier.any()


def test_small_groups_diffuse_groups_and_duplicates_are_not_outliers():
    x = oracles.shapes(100, noise=0.01)
    small, diffuse = x.copy(), x.copy()
    small[:5, 0] += 1
    diffuse[:30] += np.random.default_rng(1).normal(0, 0.08, (30, 7, 2))
    duplicated = oracles.scattered(np.concatenate([x[:10], *[x[10:]] * 5]))
    for cohort in (small, diffuse, duplicated):
        assert not aligned(cohort).outlier.any()


def test_an_incomplete_specimen_keeps_its_row_and_is_reported():
    x = oracles.shapes(12)
    x[4, 2, 1] = np.nan
    result = isd.align(isd.from_array(x, specimens=list("abcdefghijkl")))
    assert np.flatnonzero(result.incomplete).tolist() == [4]
    assert np.isnan(result.coordinates[4]).all()
    assert "missing landmarks: e" in " ".join(result.attrs["notes"])
    assert_allclose(result.mean_shape, aligned(np.delete(x, 4, 0)).mean_shape, atol=1e-12)


@pytest.mark.parametrize(
    ("value", "cause"), [(np.inf, "infinite"), (0.1, "in one place"), (None, "too large")]
)
def test_a_specimen_that_cannot_be_aligned_is_named(value, cause):
    x = oracles.shapes(5)
    x[3] = x[3] * 1e200 if value is None else value
    with pytest.raises(isd.InfoshapeError, match=f"specimen d: .*{cause}"):
        isd.align(isd.from_array(x, specimens=list("abcde")))


@dims
def test_own_covariances_turn_and_scale_with_their_specimens(dim):
    x = oracles.scattered(mirror(oracles.shapes(10, dim=dim), slice(2)))
    covariance = oracles.random_covariances(x.shape, 0.3)
    result = isd.align(isd.from_array(x, covariance=covariance))
    linear = np.linalg.lstsq(x[1] - x[1].mean(axis=0), result.coordinates[1].values)[0]
    assert_allclose(result.covariance[1], linear.T @ covariance[1] @ linear, atol=1e-14)


@dims
@pytest.mark.parametrize("scale", [True, False])
def test_training_specimens_return_to_their_coordinates(dim, scale):
    x = mirror(oracles.shapes(20, dim=dim), slice(3))
    trained = aligned(x, scale=scale)
    for rows in (slice(None), [0]):
        again = align_to(trained, isd.from_array(oracles.scattered(x, scale=scale)[rows]))
        assert_allclose(again.coordinates, trained.coordinates[rows], atol=1e-8)


def test_a_users_column_is_never_overwritten():
    cohort = isd.from_array(oracles.shapes(5)).assign(centroid_size=("specimen", np.arange(5.0)))
    once = isd.align(cohort)
    assert_array_equal(once.centroid_size_input, np.arange(5.0))
    assert_array_equal(isd.align(once).centroid_size, once.centroid_size)


@pytest.mark.parametrize("name", ["apes", "rats", "digit3", "macaques", "brains"])
def test_sizes_and_means_match_r(data, name):
    result = isd.align(isd.read_landmarks(data / f"cohorts/{name}.csv"))
    specimens = pd.read_csv(data / f"reference/r_shapes/{name}_specimens.csv")
    mean = pd.read_csv(data / f"reference/r_shapes/{name}_gpa_mean.csv", index_col=0).to_numpy()
    assert_allclose(result.centroid_size, specimens.centroid_size, rtol=1e-7)
    assert oracles.shape_distance(result.mean_shape.values, mean) < 1e-7
    assert_allclose(
        np.arccos(np.linalg.norm(result.coordinates, axis=(1, 2))), specimens.rho_to_mean, atol=1e-7
    )


def test_the_crickets_have_260_mirror_images(data):
    assert isd.align(isd.read_landmarks(data / "cohorts/cricket_wings_LR.csv")).mirrored.sum() == 260
