"""`geodesic`, `metric_tensor`, `bending_energy`, and the mixture metrics in the sweep."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import infoshape_dask as isd
from infoshape_dask.geometry.mixture import solver
from infoshape_dask.io.seals import sealed

SEEDS, DIMS = st.integers(0, 10_000), st.sampled_from([2, 3])


def ends(cohort, first=0, second=1):
    return cohort.isel(specimen=[first]), cohort.isel(specimen=[second])


def gaussians(seed, dim):
    random = np.random.default_rng(seed)
    means, sigmas = random.normal(size=(2, 3, dim)), random.lognormal(size=(2, 3, dim))
    return isd.from_array(means, sigma=sigmas, aligned=True)


@pytest.fixture(scope="module")
def cohort():
    return isd.align(isd.simulate(12, landmarks=6, seed=1)).compute()


@given(SEEDS, DIMS, st.sampled_from(["fisher-rao", "wasserstein"]), st.sampled_from(["diagonal", "round"]))
def test_a_geodesic_has_constant_speed_and_the_length_that_distances_gives(seed, dim, metric, covariance):
    pair, options = gaussians(seed, dim), {"metric": metric, "covariance": covariance}
    times = np.array([0, 0.1, 0.5, 1] + [-0.7, 2.5] * (metric == "fisher-rao"))
    path = isd.geodesic(*ends(pair), times=times, **options)
    length = isd.distances(pair, dtype="float64", **options).values[0, 1]
    assert float(path["length"]) == pytest.approx(length, rel=1e-12)
    np.testing.assert_allclose(path["coordinates"][[0, 3]], pair["coordinates"], atol=1e-12)
    stops = isd.from_array(path["coordinates"], sigma=path["sigma"], aligned=True)
    between = isd.distances(stops, dtype="float64", **options)
    np.testing.assert_allclose(between, length * np.abs(times[:, None] - times), rtol=1e-8)


def test_the_fisher_rao_path_solves_the_geodesic_equation():
    def acceleration(_, state):
        _, sigma, slide, growth = state
        return slide, growth, 2 * slide * growth / sigma, (growth**2 - slide**2 / 2) / sigma

    times = [0, 0.3, 1, 2]
    means, sigmas = solve_ivp(
        acceleration, (0, 2), [1, 0.5, 0.9, 0.4], t_eval=times, rtol=1e-11, atol=1e-12
    ).y[:2]
    pair = isd.from_array(np.tile(means[:, None, None], 2), sigma=sigmas[:, None, None], aligned=True)
    path = isd.geodesic(*ends(pair, 0, 2), times=times).isel(landmark=0, axis=0)
    np.testing.assert_allclose([path["coordinates"], path["sigma"]], [means, sigmas], rtol=1e-8)


def test_far_past_its_ends_a_path_stays_finite_and_exact():
    pair = isd.from_array([[[0, 0]], [[0, 1]]], sigma=[[[1, 1]], [[2, 0.5]]], aligned=True)
    path = isd.geodesic(*ends(pair), times=[60, 1e9, -1e9])
    assert path["sigma"][0, 0, 0] == pytest.approx(2.0**60)
    assert np.isfinite(path["coordinates"]).all()
    assert (path["sigma"] > 0).all()


def test_a_predicted_wasserstein_sigma_stops_at_the_floor():
    pair = isd.from_array([[[0, 0]], [[1, 1]]], sigma=[[[2]], [[1]]], aligned=True)
    path = isd.geodesic(*ends(pair), metric="wasserstein", times=[1.5, 5]).isel(landmark=0, axis=0)
    np.testing.assert_allclose([path["coordinates"], path["sigma"]], [[1.5, 5], [0.5, 0.1]])


@pytest.mark.parametrize("metric", ["fisher-rao", "wasserstein", "mixture"])
def test_specimens_of_a_cohort_are_joined_under_its_variances(cohort, metric, tmp_path):
    path = isd.geodesic(*ends(cohort, 2, 7), metric=metric)
    expected = isd.distances(cohort, metric=metric, dtype="float64").values[2, 7]
    assert float(path["length"]) == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(path["coordinates"][[0, -1]], cohort["coordinates"][[2, 7]], atol=1e-12)
    isd.save(path, tmp_path / "path.zarr")
    assert isd.load(tmp_path / "path.zarr").identical(path)

    still = isd.geodesic(*ends(cohort, 3, 3), metric=metric)
    assert still["length"] == 0
    np.testing.assert_allclose(still["coordinates"], cohort["coordinates"][[3] * 21], atol=1e-15)


@pytest.mark.parametrize("metric", ["fisher-rao", "wasserstein", "mixture"])
def test_unaligned_ends_are_superimposed_together(cohort, metric):
    shapes = cohort["coordinates"].values[:2]
    moved = np.stack([shapes[0] * 30 + 4, shapes[1] @ [[0, 1], [-1, 0]] - 9])
    lengths = [isd.geodesic(*ends(isd.from_array(x)), metric=metric)["length"] for x in (shapes, moved)]
    assert float(lengths[1]) == pytest.approx(float(lengths[0]), rel=1e-4)
    together = isd.distances(isd.from_array(moved), metric=metric).values[0, 1]
    assert float(lengths[1]) == pytest.approx(together, rel=1e-4)


def test_a_raw_end_joins_the_frame_of_an_aligned_one(cohort):
    raw, end = isd.from_array(cohort["coordinates"].values[1:2] * 5 + 1), cohort.isel(specimen=[0])
    expected = float(isd.geodesic(*ends(cohort))["length"])
    assert [float(isd.geodesic(*pair)["length"]) for pair in ((raw, end), (end, raw))] == pytest.approx(
        [expected] * 2
    )


def test_sigma_serves_every_metric():
    a, b = (isd.from_array([[[x, 0]]], aligned=True) for x in (0, 3))
    assert float(isd.geodesic(a, b, sigma=1)["length"]) == pytest.approx(8**0.5 * np.arcsinh(3 / 8**0.5))
    assert float(isd.geodesic(a, b, metric="wasserstein", sigma=1)["length"]) == pytest.approx(3)
    path = isd.geodesic(a, b, metric="mixture", sigma=0.5)
    assert [float(path[name]) for name in ("length", "energy", "sigma", "converged")] == pytest.approx(
        [6, 36, 0.5, 1], rel=1e-4
    )
    np.testing.assert_allclose(isd.metric_tensor(a, sigma=0.5)[0, :, 0], 4 * np.eye(2), atol=1e-3)
    with pytest.raises(isd.InfoshapeError, match="give sigma"):
        isd.geodesic(a, b)


def test_the_tensor_gives_the_length_of_a_small_move(cohort):
    a = cohort.isel(specimen=[0])
    move = 1e-5 * np.random.default_rng(0).normal(size=(6, 2))
    length = isd.geodesic(a, sealed(a.assign(coordinates=a["coordinates"] + move)), metric="mixture")[
        "length"
    ]
    square = np.einsum("ai,aibj,bj", move, isd.metric_tensor(a), move)
    assert float(length) == pytest.approx(np.sqrt(square), rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "procrustes"}, "use 'mixture' or 'fisher-rao' or 'wasserstein'"),
        ({"metric": "mixture-bound"}, "use 'mixture'"),
        ({"metric": "mixture", "times": [0, 1.5]}, "to go beyond, use 'fisher-rao'"),
        ({"covariance": "full"}, "'diagonal' or 'round'"),
        ({"times": [np.nan]}, "finite"),
        ({"times": []}, "at least 1"),
        ({"sigma": 0}, "greater than 0"),
    ],
)
def test_options_that_make_no_sense_are_explained(cohort, options, message):
    with pytest.raises(isd.InfoshapeError, match=message):
        isd.geodesic(*ends(cohort), **options)


@pytest.mark.parametrize("function", ["geodesic", "bending_energy"])
def test_bad_ends_are_refused(cohort, function):
    a, shape = cohort.isel(specimen=[0]), cohort["coordinates"].values[:1]
    for b, message in [
        (cohort, "b must be one specimen"),
        (shape, "b is not a cohort"),
        (isd.from_array(shape[:, :4]), "6 landmarks in 2-D and 4 landmarks"),
        (isd.from_array(shape * [1, np.nan], specimens=["torn"]), "torn has missing"),
        (isd.from_array(shape * 0, specimens=["dot"]), "dot: all its landmarks are in one place"),
    ]:
        with pytest.raises(isd.InfoshapeError, match=message):
            getattr(isd, function)(a, b)


def test_bending_energy_ignores_position_size_and_turn(cohort):
    shapes = cohort["coordinates"].values[:2]
    moved = isd.from_array(np.stack([shapes[0] * 30 + 4, shapes[1] @ [[0, 2], [-2, 0]] - 9]))
    assert isd.bending_energy(*ends(moved)) == pytest.approx(isd.bending_energy(*ends(cohort)))
    assert isd.bending_energy(*ends(cohort)) > 1e-4


@pytest.mark.parametrize("name", ["apes", "rats", "digit3", "macaques", "brains"])
def test_bending_energies_are_rs(data, name):
    cohort = isd.read_landmarks(data / "cohorts" / f"{name}.csv")
    expected = pd.read_csv(data / "reference/r_shapes" / f"{name}_bending_energy.csv")["energy"]
    ours = [isd.bending_energy(*ends(cohort, 0, row)) for row in range(len(expected))]
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("metric", ["mixture", "mixture-bound"])
def test_the_matrix_is_the_same_on_workers_and_against_one_shape(cohort, metric, workers, tmp_path):
    shapes = cohort["coordinates"].values.copy()
    shapes[4, 0] = np.nan
    gappy = isd.from_array(shapes, aligned=True)
    matrix = isd.distances(gappy, metric=metric, store=tmp_path / "matrix.zarr").values
    assert np.array_equal(np.isnan(matrix), np.logical_or.outer(*[np.arange(12) == 4] * 2))
    assert not np.nan_to_num(matrix).diagonal().any()
    column = isd.distances(gappy, gappy.isel(specimen=[5]), metric=metric).compute(scheduler="sync")
    np.testing.assert_array_equal(column[:, 0], matrix[:, 5])


def test_pairs_that_do_not_converge_are_flagged(cohort, monkeypatch):
    few = cohort.isel(specimen=[0, 1, 2])
    assert not isd.distances(few, metric="mixture")["unconverged"].any()
    monkeypatch.setattr(solver, "AGREEMENT", 0)
    monkeypatch.setattr(solver, "_MOST_PIECES", 2)
    assert np.array_equal(isd.distances(few, metric="mixture")["unconverged"], ~np.eye(3, dtype=bool))
    assert "did not converge" in isd.geodesic(*ends(few), metric="mixture").attrs["notes"][0]
