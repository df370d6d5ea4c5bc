import json

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from infoshape_dask.geometry.metrics.fisher_rao import FisherRao
from tests import oracles

FORMS = ["diagonal", "round", "full"]
METRICS = [(metric, form) for metric in ("fisher-rao", "wasserstein") for form in FORMS] + [
    ("procrustes", "diagonal")
]
every_metric = pytest.mark.parametrize(("metric", "form"), METRICS)
precisions = pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-5), ("float64", 1e-7)])


@every_metric
@precisions
@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("own", [False, True])
def test_distances_follow_the_printed_formulas(metric, form, dtype, rtol, dim, own):
    x = oracles.shapes(37, dim=dim)
    x[:, 2, 0] = 1.0  # no variance, so the floor applies
    covariance = oracles.random_covariances(x.shape, 0.02) if own else None
    cohort = isd.from_array(x, covariance=covariance, aligned=True)
    if own and (metric, form) == ("fisher-rao", "full"):
        with pytest.raises(isd.InfoshapeError, match="no closed form"):
            isd.distances(cohort, metric=metric, covariance=form)
        return
    found = isd.distances(cohort, metric=metric, covariance=form, dtype=dtype)
    carried = covariance if own else [oracles.scatter(x, form)] * len(x)
    expected = [oracles.distance(metric, form, x[0], carried[0], x[j], carried[j]) for j in range(1, 37)]
    assert found.dtype == dtype
    assert_allclose(found[0, 1:], expected, rtol=rtol)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-6), ("float64", 1e-14)])
def test_the_kernel_is_accurate_over_the_whole_range(dtype, rtol):
    gaps = np.concatenate([np.geomspace(1e-12, 1e12, 1500), np.linspace(7, 9, 500)])
    x = np.zeros((len(gaps), 1, 2))
    x[:, 0, 0] = gaps
    origin = isd.from_array(np.zeros((1, 1, 2)), sigma=1, aligned=True)
    found = isd.distances(origin, isd.from_array(x, sigma=1), dtype=dtype)
    assert_allclose(found[0], 8**0.5 * np.arcsinh(gaps / 8**0.5), rtol=rtol)


@every_metric
@given(
    seed=st.integers(0, 999),
    dim=st.sampled_from([2, 3]),
    noise=st.sampled_from([1e-4, 0.05, 2.0]),
    own=st.booleans(),
)
def test_the_metric_laws_hold(metric, form, seed, dim, noise, own):
    x = oracles.shapes(35, dim=dim, noise=noise, seed=seed)
    covariance = oracles.random_covariances(x.shape, noise / 5, seed)
    x[34], covariance[34] = x[0], covariance[0]
    own = own and (metric, form) != ("fisher-rao", "full")
    cohort = isd.from_array(x, covariance=covariance if own else None, aligned=True)
    # Between two cohorts every entry is computed, so symmetry is the formula's and not a copy's.
    found = isd.distances(cohort, cohort, metric=metric, covariance=form).values
    assert_array_equal(found, found.T)
    assert_array_equal(found == 0, (x[:, None] == x).all(axis=(2, 3)))
    assert (found[:, None] <= (found[:, :, None] + found) * (1 + 1e-5)).all()


@every_metric
@pytest.mark.parametrize("dim", [2, 3])
def test_pose_and_order_do_not_matter(metric, form, dim):
    x = oracles.shapes(30, dim=dim)
    order = np.random.default_rng(0).permutation(30)
    first, second = (
        isd.distances(isd.from_array(each), metric=metric, covariance=form, dtype="float64").values
        for each in (x, oracles.scattered(x)[order])
    )
    assert_allclose(second, first[np.ix_(order, order)], rtol=1e-7)


@every_metric
def test_a_pair_has_the_same_bits_in_any_tile_and_lane(metric, form):
    x = oracles.shapes(1100, dim=3)
    x[::90, 0] += 3  # beyond the fitted range
    cohort = isd.from_array(x, aligned=True)
    rows = np.random.default_rng(0).permutation(1100)[:200]
    whole, part = (
        isd.distances(c, metric=metric, covariance=form).values for c in (cohort, cohort.isel(specimen=rows))
    )
    assert_array_equal(part, whole[np.ix_(rows, rows)])


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("gap", [1e-3, 1e-9])
def test_near_identical_shapes_keep_their_procrustes_distance(dim, gap):
    x = oracles.shapes(8, dim=dim, noise=0.3)
    x[1] = x[0] + gap * x[2]
    found = isd.distances(isd.from_array(oracles.scattered(x, scale=False)), metric="procrustes")
    assert float(found[0, 1]) == pytest.approx(oracles.shape_distance(x[0], x[1]), rel=1e-4)


@pytest.mark.parametrize("dim", [2, 3])
def test_procrustes_is_right_between_unrelated_shapes(dim):
    x = np.random.default_rng(0).normal(size=(40, 4, dim))
    found = isd.distances(isd.from_array(x, aligned=True), metric="procrustes", dtype="float64")
    assert_allclose(found, [[oracles.shape_distance(a, b) for b in x] for a in x], atol=1e-9)


@pytest.mark.parametrize(("metric", "form"), [("fisher-rao", "diagonal"), ("wasserstein", "full")])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_length_does_not_overflow_float32(metric, form, unit):
    x = oracles.shapes(5, dim=3)
    own = oracles.random_covariances(x.shape, 0.05)
    plain, scaled = (
        isd.distances(
            isd.from_array(x * u, covariance=own * u**2, aligned=True), metric=metric, covariance=form
        )
        for u in (1, unit)
    )
    assert_allclose(scaled, plain * (unit if metric == "wasserstein" else 1), rtol=1e-5)


def test_round_takes_a_number_or_a_quantile():
    x = oracles.shapes(20)
    cohort, sigma = isd.from_array(x, aligned=True), np.sqrt(np.quantile(x.var(axis=0), 0.25))
    carried = np.broadcast_to(sigma**2 * np.eye(2), (7, 2, 2))
    expected = oracles.distance("fisher-rao", "round", x[0], carried, x[1], carried)
    for option in ({"sigma": sigma}, {"quantile": 0.25}):
        assert float(isd.distances(cohort, covariance="round", **option)[0, 1]) == pytest.approx(
            expected, rel=1e-5
        )


def test_another_cohort_takes_the_first_ones_frame_and_variances():
    x = oracles.shapes(20)
    moved = oracles.scattered(x[:3] * [-1, 1])
    between = isd.distances(
        isd.from_array(x), isd.from_array(moved, specimens=["a", "b", "c"]), dtype="float64"
    )
    assert between.other.values.tolist() == ["a", "b", "c"]
    assert_allclose(between, isd.distances(isd.from_array(x), dtype="float64")[:, :3], atol=1e-9)
    with pytest.raises(isd.InfoshapeError, match="6 landmarks"):
        isd.distances(isd.from_array(x), isd.from_array(x[:, 1:]))


@pytest.mark.parametrize("others", [None, 1300])
def test_the_stored_matrix_is_the_lazy_one_on_threads_and_workers(tmp_path, worker_processes, others):
    x = oracles.shapes(2300)
    x[5, 0] = np.nan
    cohorts = [isd.align(isd.from_array(x)), others and isd.from_array(x[:others])]
    lazy = isd.distances(*cohorts).values
    with worker_processes.get_client():
        isd.distances(*cohorts, store=tmp_path / "d")
        assert_array_equal(isd.distances(*cohorts), lazy)
    plain = xr.open_zarr(tmp_path / "d", consolidated=False)
    assert_array_equal(plain.distance, lazy)
    assert_array_equal(isd.load(tmp_path / "d").distance, lazy)
    assert plain.specimen.values.tolist() == cohorts[0].specimen.values.tolist()
    assert np.isnan(lazy[5]).all()
    assert np.isnan(lazy).sum() == sum(lazy.shape) - 1


@pytest.mark.parametrize("stored", [False, True])
def test_each_pair_is_computed_once(tmp_path, monkeypatch, stored):
    tiles, tile = [], FisherRao.tile

    def counted(self, rows, columns, upper=False):
        tiles.append(len(rows) * len(columns) / (2 if upper else 1))
        return tile(self, rows, columns, upper)

    monkeypatch.setattr(FisherRao, "tile", counted)
    with dask.config.set(scheduler="threads"):
        isd.distances(isd.simulate(2500), store=tmp_path / "d" if stored else None).compute()
    assert sum(tiles) == 2500**2 / 2


def test_a_cohort_without_variance_is_refused_under_fisher_rao_only():
    cohort = isd.from_array(oracles.scattered(np.repeat(oracles.shapes(1), 6, axis=0)))
    with pytest.raises(isd.InfoshapeError, match="do not vary"):
        isd.distances(cohort)
    assert float(isd.distances(cohort, metric="wasserstein").max()) < 1e-12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "cosine"}, "fisher-rao"),
        ({"dtype": "int8"}, "float32"),
        ({"sigma": 1}, "round"),
        ({"metrik": 1}, "did you mean"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.distances(isd.simulate(5), **options)


def test_landmark_distances_match_the_reference(data):
    reference = json.loads((data / "reference/landmark_distances.json").read_text())
    for form, key, rtol in (("diagonal", "sigma", 1e-12), ("full", "covariance", 1e-7)):
        for case in reference[form]:
            spread = np.array([[case[f"{key}_a"]], [case[f"{key}_b"]]])
            cohort = isd.from_array([[case["mean_a"]], [case["mean_b"]]], aligned=True, **{key: spread})
            for metric in ("fisher-rao", "wasserstein"):
                options = {"metric": metric, "covariance": form, "dtype": np.float64}
                if (metric, form) == ("fisher-rao", "full") and (spread[0] != spread[1]).any():
                    with pytest.raises(isd.InfoshapeError):
                        isd.distances(cohort, **options)
                else:
                    assert_allclose(
                        isd.distances(cohort, **options)[0, 1], case[metric.replace("-", "_")], rtol=rtol
                    )


@precisions
@pytest.mark.parametrize("name", ["apes", "macaques"])
@pytest.mark.parametrize(("metric", "form"), METRICS[:4])
def test_shape_distances_match_the_reference(data, name, metric, form, dtype, rtol):
    file = f"{name}_{metric}_{form}.csv" if metric == "fisher-rao" else f"{name}_{metric}.csv"
    found = isd.distances(
        isd.read_landmarks(data / f"cohorts/{name}.csv"), metric=metric, covariance=form, dtype=dtype
    )
    assert_allclose(found[:10, :10], np.loadtxt(data / "reference" / file, delimiter=","), rtol=rtol)


@pytest.mark.parametrize("name", ["apes", "rats", "digit3", "macaques", "brains"])
def test_procrustes_distances_match_r(data, name):
    found = isd.distances(
        isd.read_landmarks(data / f"cohorts/{name}.csv"), metric="procrustes", dtype="float64"
    )
    expected = pd.read_csv(data / f"reference/r_shapes/{name}_riemdist.csv", index_col=0)
    assert_allclose(found[:20, :20], expected, atol=1e-7)


@pytest.mark.parametrize("sigma", [1e-300, 1e-30, 1e30])
@pytest.mark.parametrize("metric", ["fisher-rao", "alpha-divergence", "mixture-bound"])
def test_a_sigma_beyond_the_arithmetic_is_refused(metric, sigma):
    with pytest.raises(isd.InfoshapeError, match=r"sigma is 1e.*vary by about"):
        isd.distances(isd.simulate(5), metric=metric, covariance="round", sigma=sigma)


def test_other_extreme_scales_are_measured_rightly_or_refused():
    x = oracles.shapes(6)
    cohort, sigma = isd.from_array(x, aligned=True), np.full(x.shape, 0.1)
    for value in (1e-8, 1e6, 1e12):
        single = isd.distances(cohort, covariance="round", sigma=value)
        double = isd.distances(cohort, covariance="round", sigma=value, dtype="float64")
        assert_allclose(single, double, rtol=1e-5)
    for rows in (slice(None), 3):
        own = sigma.copy()
        own[rows] = 1e-30
        with pytest.raises(isd.InfoshapeError, match="own σ"):
            isd.distances(isd.from_array(x, sigma=own, aligned=True)).compute()
    for unit in (1e-25, 1e25):
        with pytest.raises(isd.InfoshapeError, match="another unit"):
            isd.distances(isd.from_array(x * unit, aligned=True), metric="wasserstein")


@pytest.mark.parametrize("against", [False, True])
def test_a_stored_matrix_is_not_cut_as_its_tiles_are(tmp_path, monkeypatch, against):
    cohort = isd.align(isd.from_array(oracles.shapes(75)))
    other = cohort.isel(specimen=slice(50)) if against else None
    expected = isd.distances(cohort, other).values
    monkeypatch.setattr("infoshape_dask.engine.tiles._STRIP_VALUES", 4 * cohort.mean_shape.size)
    monkeypatch.setattr("infoshape_dask.analyses.distances.distances._largest_side", lambda _: 32)
    found = isd.distances(cohort, other, store=tmp_path / "d")
    assert found.data.chunksize == (32, 32)
    assert (found.values == expected).all()
