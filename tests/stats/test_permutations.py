import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from infoshape_dask.stats.permutations import Permutations, corrected_p_values, p_values, z_scores


@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.integers(0, 99))
def test_they_are_bijections_within_runs_that_any_rows_can_work_out(sizes, seed):
    runs = np.repeat(np.arange(len(sizes)), sizes)
    permutations, rows = Permutations.of(runs, 5, seed), np.arange(len(runs))
    places = permutations.of_rows(rows)
    assert (np.sort(places) == rows).all()
    assert (runs[places] == runs).all()
    assert_array_equal(permutations[2:4].of_rows(rows[::-3]), places[2:4, ::-3])


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_every_order_of_a_few_rows_is_equally_likely_in_each_run_apart(size):
    places = Permutations.of(np.arange(2 * size) // size, 30_000, 0).of_rows(np.arange(2 * size))
    orders = np.unique(places[:, :size], axis=0, return_counts=True)[1]
    assert len(orders) == np.prod(np.arange(size) + 1)
    assert stats.chisquare(orders).pvalue > 1e-3
    assert (
        stats.chi2_contingency(stats.contingency.crosstab(places[:, 0], places[:, size]).count).pvalue > 1e-3
    )


@pytest.mark.parametrize("size", [30, 20_000])
def test_sorted_data_get_the_spread_of_true_permutations(size):
    trend = np.arange(size) - (size - 1) / 2
    r = trend[Permutations.of(np.zeros(size), 1000, 1).of_rows(np.arange(size))] @ trend / (trend @ trend)
    assert stats.kstest(r * np.sqrt(size - 1), "norm").pvalue > 1e-3


def test_p_counts_ties_and_the_correction_steps_down():
    permuted = np.array([[1.0, 9], [2, 0], [3, 0], [0, 0]])
    assert_allclose(p_values(np.array([2 + 1e-12, np.nan]), permuted), [3 / 5, np.nan])
    assert_allclose(corrected_p_values(np.array([2.5, 8]), permuted), [2 / 5, 2 / 5])
    assert_allclose(corrected_p_values(np.array([9.5, 8]), permuted), [1 / 5, 2 / 5])


def test_z_is_scipys_box_cox():
    values = np.random.default_rng(0).f(6, 40, 1000)
    values[0] = 3
    expected = stats.zscore(stats.boxcox(values, stats.boxcox_normmax(values[1:], method="mle")))[0]
    assert z_scores(values[:1], values[1:, None])[0] == pytest.approx(expected, abs=0.03)
