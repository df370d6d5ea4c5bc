import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import Align
from infoshape_dask.analyses.preparation.check import Check
from infoshape_dask.analyses.preparation.mistakes import with_mistakes
from infoshape_dask.engine import checkpoints
from infoshape_dask.io.location import Location
from tests import oracles
from tests.analyses.preparation.specimens import cohort, dims, integrated, lazy, mirror, notes, small_blocks


def found(flags):
    return {row: value for row, value in enumerate(flags.values.tolist()) if value}


def faulty(dim=2):
    x = integrated(100, dim=dim)
    x[:, 4] = x[:, 3] + 0.05 + 0.2 * (x[:, 4] - x[:, 4].mean(axis=0))  # too close to make an outlier
    x[10, [3, 4]], x[11, [0, 8]] = x[10, [4, 3]], x[11, [8, 0]]
    x[12, [1, 2]] = x[12, [2, 1]]
    x[[12, 20]] = mirror(x[[12, 20]])
    x[30] += np.random.default_rng(0).normal(0, 0.3, x[30].shape)
    x = oracles.scattered(x)
    x[40, 2] = np.nan
    x[[50, 90]], x[91], x[[60, 61]] = x[5], x[40], np.nan
    return cohort(x)


@dims
def test_each_kind_of_mistake_is_named(dim):
    result = isd.check(faulty(dim))
    assert found(result.swapped) == {10: "4 and 5", 11: "1 and 9", 12: "2 and 3"}
    assert found(result.duplicate_of) == {50: "5", 90: "5", 91: "40"}
    assert {20} <= found(result.mirrored).keys() <= {12, 20}
    assert result.outlier[30]
    assert not result.outlier[10]
    summary = " ".join(Check().summary(result))
    assert "11 (1 and 9), 12 (2 and 3)" in summary.partition("out of order")[2]
    assert "50 (5)" in summary


def test_workers_and_blocks_give_the_same_flags(workers):
    with small_blocks():
        result = isd.check(lazy(faulty()))
    with workers.as_current():
        xr.testing.assert_equal(result, isd.check(faulty()))


def test_a_swap_is_named_and_left_where_the_order_is_kept():
    raw = faulty()
    plain = isd.align(raw, order="keep")
    flagged = with_mistakes(plain, raw)
    xr.testing.assert_identical(flagged.coordinates, plain.coordinates)
    assert "3 specimens with two landmarks probably swapped: 10 (4 and 5), 11 (1 and 9)" in notes(flagged)


@given(st.integers(0, 999), st.integers(1, 80), st.integers(3, 40), st.sampled_from([2, 3]))
def test_a_clean_cohort_has_no_swaps_or_duplicates(seed, n, landmarks, dim):
    result = isd.check(cohort(oracles.scattered(oracles.shapes(n, landmarks, dim, 0.01, seed, groups=2))))
    assert not found(result.swapped)
    assert not found(result.duplicate_of)


@given(st.integers(0, 999), st.integers(5, 12), st.sampled_from([2, 3]))
def test_even_a_swap_that_turns_the_specimen_over_is_named(seed, landmarks, dim):
    x = oracles.shapes(60, landmarks, dim, 0.005, seed)
    pair = np.sort(np.argsort(np.linalg.norm(x[0] - x[0].mean(axis=0), axis=1))[-2:])
    x[7, pair] = x[7, pair[::-1]]
    assert found(isd.check(cohort(x)).swapped) == {7: f"{pair[0] + 1} and {pair[1] + 1}"}


def test_copies_that_differ_in_sign_order_or_the_last_digit_are_not_duplicates():
    x = np.array([[0.0, 1], [2, 3], [5, 1], [4, 9]])
    copies = [x, -x, x[::-1], mirror(x), np.nextafter(x, 9), np.where(x == 0, -0.0, x)]
    assert found(isd.check(cohort(np.stack(copies))).duplicate_of) == {5: "0"}


def test_nothing_found_is_said():
    sized = integrated(30) * np.linspace(5, 8, 30)[:, None, None]
    assert Check().summary(isd.check(cohort(sized))) == [
        "No mirror images, outliers, duplicates or swapped landmarks were found."
    ]


def test_sizes_in_another_unit_or_scaled_away_are_named():
    x = integrated(30) * np.linspace(5, 8, 30)[:, None, None]
    assert (
        "were scaled before"
        in Check().summary(isd.check(cohort(isd.align(cohort(x)).coordinates.values)))[-1]
    )
    x[::3] *= 10
    result = isd.check(cohort(x))
    assert list(found(result.other_unit)) == list(range(0, 30, 3))
    assert "10 specimens may be in another unit" in Check().summary(result)[-1]
    assert "another unit" in notes(result)


def test_a_large_jobs_columns_stay_with_the_workers(workers, tmp_path):
    expected = isd.check(faulty())
    with (
        small_blocks(),
        dask.config.set({"infoshape.held-specimens": 0}),
        checkpoints.kept_in(Location(tmp_path)),
    ):
        raw = lazy(faulty())
        result = with_mistakes(Align().apply(raw, "alignment"), raw)
        assert all(column.chunks for column in result.data_vars.values() if "specimen" in column.dims)
        xr.testing.assert_equal(result[list(expected)].compute(), expected)


@pytest.mark.parametrize("name", ["wild_bee_wings", "jadera_bugs"])
@pytest.mark.parametrize("kind", ["random", "neighbours", "mirror"])
def test_mistakes_planted_in_real_cohorts_are_found(data, name, kind):
    raw = isd.read_landmarks(data / f"cohorts/{name}.csv")
    raw = raw.isel(specimen=raw.specimen != "KL15_01LWF_SMG")
    mean, n = isd.align(raw).mean_shape.values, raw.sizes["specimen"]
    nearest = np.linalg.norm(mean[:, None] - mean, axis=2).argsort()[:, 1]
    hits, false = [], []
    for seed in range(10):
        rng, x = np.random.default_rng(seed), raw.coordinates.values.copy()
        rows, names = rng.choice(n, round(0.02 * n), replace=False), []
        for row in rows:
            a, b = rng.choice(len(mean), 2, replace=False)
            b = nearest[a] if kind == "neighbours" else b
            if kind == "mirror":
                x[row] = mirror(x[row])
            else:
                x[row, [a, b]] = x[row, [b, a]]
            names.append(f"{min(a, b) + 1} and {max(a, b) + 1}")
        result = isd.check(cohort(x))
        hits += list(
            result.mirrored.values[rows] if kind == "mirror" else result.swapped.values[rows] == names
        )
        false += list(np.delete(result.swapped.values, rows) != "")
    assert np.mean(hits) >= 0.9
    assert np.mean(false) < 0.01


def test_the_real_mistakes_are_found(data):
    bugs = isd.check(isd.read_landmarks(data / "cohorts/jadera_bugs.csv"))
    assert bugs.specimen[bugs.swapped != ""].values.tolist() == ["KL15_01LWF_SMG"]
    leaves = isd.read_landmarks(data / "cohorts/grapevine_leaves.csv")
    repeats = len(leaves.specimen) - len(np.unique(leaves.coordinates.values, axis=0))
    assert (isd.check(leaves).duplicate_of != "").sum() == repeats == 74


@pytest.mark.parametrize("method", ["kmeans", "cluster"])
def test_one_bad_wing_takes_no_cluster_and_a_small_group_keeps_its_own(data, method):
    wings = isd.align(isd.read_landmarks(data / "cohorts/bombus_wings.csv"))
    labels = getattr(isd, method)(wings, 2).label
    assert wings.outlier.sel(specimen="FJ190828-002")
    assert np.bincount(labels).min() > 1
    tails = isd.align(isd.read_landmarks(data / "cohorts/tyrannus_tails.csv"))
    small = (tails.type == "DF").values
    assert tails.outlier[small].mean() < 0.1
    assert oracles.same_partition(getattr(isd, method)(tails, 2).label.values, small)
