import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to, aligned
from infoshape_dask.geometry.reordering import best_moves, orders
from tests import oracles
from tests.analyses.preparation.specimens import cohort, dims, integrated, lazy, mirror, notes, small_blocks

FAULTS = {
    "3 and 4": [0, 1, 3, 2, 4, 5, 6, 7, 8, 9],
    "1 to 10 reversed": [9, 8, 7, 6, 5, 4, 3, 2, 1, 0],
    "3 to 8 reversed": [0, 1, 7, 6, 5, 4, 3, 2, 8, 9],
    "1 to 10 started at 4": [3, 4, 5, 6, 7, 8, 9, 0, 1, 2],
    "1 to 10 reversed from 4": [3, 2, 1, 0, 9, 8, 7, 6, 5, 4],
}


def planted(x, rows, order):
    x = x.copy()
    x[rows] = x[rows][:, order]
    return x


def outlines(n, points=80, seed=0):
    """Smooth closed curves that vary by more than the spacing of their points."""
    rng, angle = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, points, endpoint=False)
    angle = angle + rng.normal(0, 0.06, (n, 1))
    radius = (
        1
        + 0.35 * np.cos(2 * angle)
        + 0.2 * np.sin(3 * angle + 1)
        + rng.normal(0, 0.02, (n, 1)) * np.cos(angle)
    )
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=2)


@given(st.integers(0, 999), st.integers(4, 8), st.sampled_from([2, 3]))
def test_the_search_finds_the_two_best_of_all_moves(seed, k, dim):
    shape, template = map(oracles.unit, np.random.default_rng(seed).normal(size=(2, k, dim)))
    every, places = set(), np.arange(k)
    for i in range(k):
        every |= {tuple(np.roll(places, i)), tuple(np.roll(places[::-1], i))}
        for j in range(i):
            every.add((*places[:j], *places[j : i + 1][::-1], *places[i + 1 :]))
            every.add((*places[:j], i, *places[j + 1 : i], j, *places[i + 1 :]))

    def cosine(order):
        return np.linalg.norm(shape[list(order)].T @ template, "nuc")

    found = orders(best_moves(shape[None], template, np.array([[0, k - 1]]))[:, 0], k)
    expected = np.maximum(sorted(map(cosine, every))[:-3:-1], cosine(places))
    assert_allclose([cosine(order) for order in found], expected, atol=1e-9)


@dims
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("rows", [slice(7, 8), slice(0, 18), slice(1, None, 2)], ids=["one", "first", "half"])
def test_the_order_is_restored_and_named(dim, fault, rows):
    x = integrated(60, dim=dim)
    x[5:12] = mirror(x[5:12])
    raw = cohort(oracles.scattered(planted(x, rows, FAULTS[fault])))
    result, wrong = isd.align(raw), np.isin(np.arange(60), np.arange(60)[rows])
    assert_array_equal(result.relabelled, wrong)
    assert_allclose(result.coordinates, isd.align(cohort(x)).coordinates, atol=1e-8)
    assert "put back in order" in notes(result)
    assert_array_equal(isd.check(raw).swapped, np.where(wrong, fault, ""))
    assert not isd.align(raw, order="keep").relabelled.any()


def test_a_curve_of_the_input_may_start_elsewhere():
    x = planted(integrated(40, 12), [3], [0, 1, 2, 3, 7, 8, 9, 10, 11, 4, 5, 6])
    result = isd.check(cohort(x).assign_attrs(curves=[list(range(4, 12))]))
    assert result.swapped.values[result.relabelled].tolist() == ["5 to 12 started at 8"]


@given(st.integers(0, 999), st.integers(10, 80), st.integers(6, 30), st.sampled_from([0.01, 0.1, 0.4]))
def test_real_variation_is_never_relabelled(seed, n, landmarks, noise):
    assert not isd.align(cohort(oracles.shapes(n, landmarks, 2, noise, seed, groups=3))).relabelled.any()


def test_two_landmarks_that_pass_each_other_by_degrees_are_left():
    x = integrated(100)
    x[:, 2], x[:, 3] = (x[:, 2] + np.linspace(-0.3, 0.7, 100)[:, None] * side for side in (1, -1))
    assert not isd.align(cohort(x)).relabelled.any()


def test_a_stored_model_restores_new_specimens_one_at_a_time(tmp_path):
    x = oracles.shapes(60, 10, noise=0.01, groups=2)
    isd.save(isd.kmeans(cohort(x), 2), tmp_path / "model")
    model = isd.load(tmp_path / "model")
    for row, order in enumerate(FAULTS.values()):
        new = cohort(x[[row]][:, order])
        assert align_to(model, new).relabelled.item()
        assert_allclose(isd.predict(model, new).distance, model.distance[[row]], rtol=1e-4)


def test_workers_and_later_steps_see_the_restored_order(workers):
    x = integrated(60)
    x[4, 6] = np.nan
    covariance = oracles.random_covariances(x.shape, 0.01)
    expected = isd.align(isd.from_array(x, covariance=covariance), missing="estimate")
    x, covariance = (planted(values, slice(20, 35), FAULTS["3 to 8 reversed"]) for values in (x, covariance))
    with small_blocks():
        result = isd.align(lazy(isd.from_array(x, covariance=covariance)), missing="estimate").compute()
    assert_allclose(result.coordinates, expected.coordinates, atol=1e-8)
    assert_allclose(result.covariance, expected.covariance, atol=1e-10)


def test_a_specimen_with_gaps_follows_a_convention_before_they_are_estimated():
    x = integrated(60)
    x[[3, 40], 1] = np.nan
    result = isd.align(cohort(planted(x, slice(20), FAULTS["1 to 10 started at 4"])), missing="estimate")
    assert_array_equal(result.relabelled, np.arange(60) < 20)
    assert_allclose(result.coordinates, isd.align(cohort(x), missing="estimate").coordinates, atol=1e-8)


def test_a_job_lists_and_draws_what_it_put_back(tmp_path):
    x = planted(integrated(40), slice(12), FAULTS["3 and 4"]) * np.linspace(5, 8, 40)[:, None, None]
    x[30:] *= 25.4
    isd.save(cohort(x), tmp_path / "cohort.zarr")
    isd.run(
        {"input": str(tmp_path / "cohort.zarr"), "output": str(tmp_path / "out"), "analyses": {"check": {}}}
    )
    table, page = pd.read_csv(tmp_path / "out/specimens.csv"), (tmp_path / "out/report.html").read_text()
    assert table.swapped[table.relabelled].tolist() == ["3 and 4"] * 12
    assert table.other_unit.tolist() == [False] * 30 + [True] * 10
    assert "Put back in order: 12 of 40 specimens" in page
    assert "The first 6 of 12 relabelled specimens" in page
    assert "Suspected of another unit: 10 of 40" in page
    assert "Suspected of a swap" not in page


def test_the_flag_survives_an_edit_and_an_average():
    result = isd.align(cohort(planted(integrated(30), [4], FAULTS["3 and 4"]), animal=np.arange(30) // 2))
    assert np.flatnonzero(aligned(result.isel(landmark=slice(1, None))).relabelled).tolist() == [4]
    assert np.flatnonzero(isd.average(result, by="animal").relabelled).tolist() == [2]


def test_one_dense_outline_is_not_given_a_start_that_may_be_a_place_out():
    x = outlines(60)
    x[7] = np.roll(x[7], 20, axis=0)
    result = isd.align(cohort(x))
    assert not result.relabelled.any()
    assert result.outlier[7]


def test_many_smooth_outlines_that_were_traced_backwards_are_restored():
    backwards = np.arange(300) % 3 == 1
    result = isd.check(cohort(planted(outlines(300), backwards, np.arange(80)[::-1])))
    assert result.relabelled[backwards].mean() > 0.9
    assert not result.relabelled[~backwards].any()
    assert set(result.swapped.values[result.relabelled]) == {"1 to 80 reversed"}


def test_outlines_with_arbitrary_starts_are_refused():
    x = np.stack([np.roll(outline, 7 * row, axis=0) for row, outline in enumerate(outlines(40))])
    with pytest.raises(isd.InfoshapeError, match="outlines=64"):
        isd.align(cohort(x))
    assert isd.align(cohort(x), order="keep").sizes["specimen"] == 40


@dims
def test_shuffled_points_are_refused_and_noise_is_not(dim):
    rng = np.random.default_rng(0)
    shuffled = oracles.scattered(np.stack([rng.permutation(shape) for shape in integrated(30, 40, dim)]))
    with pytest.raises(isd.InfoshapeError, match="point_sets=256"):
        isd.align(cohort(shuffled))
    for noise in (rng.normal, rng.uniform):
        assert not isd.align(cohort(noise(size=(30, 40, dim)))).relabelled.any()


@pytest.mark.parametrize(
    ("name", "rows", "order"),
    [
        ("drosophila_2species", np.arange(263) % 10 < 3, [0, 1, 3, 2, 4, 5, 6, 7, 8]),
        ("corpus_callosum_adhd200", np.arange(647) % 3 == 0, np.arange(50)[::-1]),
    ],
)
def test_a_convention_in_a_real_cohort_is_undone(data, name, rows, order):
    x = isd.read_landmarks(data / f"cohorts/{name}.csv").coordinates.values
    result = isd.align(cohort(planted(x, rows, order)))
    assert_array_equal(result.relabelled, rows)
    assert_allclose(result.coordinates, isd.align(cohort(x)).coordinates, atol=1e-8)


@pytest.mark.slow
def test_untouched_cohorts_are_accepted_and_only_their_real_exchanges_undone(data):
    counts = {
        path.stem: int(isd.align(isd.read_landmarks(path)).relabelled.sum())
        for path in data.glob("*cohorts/*.csv")
    }
    assert {name: count for name, count in counts.items() if count} == {
        "coral_reef_fish": 3,
        "crocodile_crania": 14,
        "false_killer_vertebrae": 1,
        "jadera_bugs": 1,
        "stickleback_skeletons": 6,
    }
