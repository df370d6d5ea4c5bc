"""The thin-plate spline, against SciPy's and R's."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import RBFInterpolator

from infoshape_dask.geometry.spline import bending_energies, bending_matrix, thin_plate_spline


def shapes(dim, landmarks=9, seed=0):
    random = np.random.default_rng(seed)
    source = random.normal(size=(landmarks, dim))
    return source, source + 0.2 * random.normal(size=source.shape), random.normal(size=(30, dim))


@pytest.mark.parametrize(("dim", "kernel"), [(2, "thin_plate_spline"), (3, "linear")])
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_the_spline_is_scipys_in_any_unit(dim, kernel, scale):
    source, target, points = shapes(dim)
    expected = RBFInterpolator(source, target, kernel=kernel, degree=1)(points)
    moved = thin_plate_spline((source + 50) * scale, target * scale, (points + 50) * scale)
    np.testing.assert_allclose(moved / scale, expected, atol=1e-9)


def test_many_targets_share_one_source():
    source, target, points = shapes(2)
    moved = thin_plate_spline(source, np.stack([target, source]), points)
    np.testing.assert_allclose(moved, [thin_plate_spline(source, target, points), points], atol=1e-12)


def test_the_energy_of_a_square_with_one_diagonal_slid():
    square = np.array([[0.0, 1], [-1, 0], [0, -1], [1, 0]])
    slid = square + np.outer([1, -1, 1, -1], [0, 0.25])
    # The one bending mode has the eigenvalue U(2) - 2 U(√2) = 4 log 2, and the move a squared length of 1/4.
    assert bending_energies(bending_matrix(square), slid) == pytest.approx(0.25 / (4 * np.log(2)))


@pytest.mark.parametrize("dim", [2, 3])
def test_affine_maps_take_no_energy(dim):
    source, _, points = shapes(dim)
    assert bending_energies(bending_matrix(source), source @ points[:dim] + 3) < 1e-12


@pytest.mark.parametrize("dim", [2, 3])
def test_coincident_landmarks_go_to_the_mean_of_their_targets(dim):
    source, target, points = shapes(dim)
    doubled, split = np.vstack([source, source[0]]), np.vstack([target, target[0] + 0.1])
    split[0] -= 0.1
    np.testing.assert_allclose(
        thin_plate_spline(doubled, split, points), thin_plate_spline(source, target, points), atol=1e-9
    )
    assert bending_energies(bending_matrix(doubled), split) == pytest.approx(
        bending_energies(bending_matrix(source), target)
    )


@pytest.mark.parametrize("source", [[[0, 0], [1, 1], [2, 2], [4, 4]], [[1, 2]], [[1, 2]] * 5])
def test_a_source_that_spans_no_plane_still_carries_a_shift(source):
    source, points = np.array(source, float), shapes(2)[2]
    np.testing.assert_allclose(thin_plate_spline(source, source + 3, points), points + 3, atol=1e-12)


@pytest.mark.parametrize("name", ["apes", "rats", "digit3", "macaques", "brains"])
def test_the_bending_matrix_is_rs(data, name):
    table = pd.read_csv(data / "cohorts" / f"{name}.csv")
    first = table[table.specimen == table.specimen[0]].filter(["x", "y", "z"]).to_numpy(float)
    expected = pd.read_csv(data / "reference/r_shapes" / f"{name}_bending_matrix.csv", index_col=0)
    size = np.linalg.norm(first - first.mean(axis=0))
    np.testing.assert_allclose(bending_matrix(first / size), expected, rtol=1e-7)
