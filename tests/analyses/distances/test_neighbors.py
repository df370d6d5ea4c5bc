import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import NearestNeighbors

import infoshape_dask as isd
from infoshape_dask.analyses.distances import nearest
from infoshape_dask.analyses.distances.distances import Distances
from infoshape_dask.engine import tiles
from infoshape_dask.geometry.metrics import mixture
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.metrics.sieve import Side, sift
from tests import oracles
from tests.interruption import first_step, resumed


def by_sorting(matrix, count, within=True):
    matrix = np.where(np.eye(*matrix.shape, dtype=bool) & within, np.nan, matrix)
    index = np.argsort(matrix, kind="stable")[:, :count]
    distance = np.take_along_axis(matrix, index, 1)
    return np.where(np.isnan(distance), -1, index), distance


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariance": "round"},
        {"covariance": "full"},
        {"metric": "wasserstein"},
        {"metric": "procrustes"},
    ],
)
def test_neighbours_match_scikit_learn(options):
    cohort = isd.align(isd.simulate(1100, landmarks=6))
    search = NearestNeighbors(n_neighbors=7, metric="precomputed").fit(
        isd.distances(cohort, **options).values
    )
    distance, index = search.kneighbors()
    result = isd.neighbors(cohort, 7, **options)
    assert_array_equal(result.distance, distance)
    assert_array_equal(result["index"], index)
    assert_array_equal(result.nearest, cohort.specimen[index[:, 0]])


@given(st.integers(4, 150), st.integers(1, 40), st.integers(0, 99))
def test_ties_go_to_the_lower_index_and_incomplete_specimens_are_left_out(n, count, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 3, (n, 2, 2)).astype(float)
    x[rng.integers(n), 0] = np.nan
    cohort, count = isd.from_array(x, aligned=True), min(count, n - 2)
    index, distance = by_sorting(isd.distances(cohort, metric="wasserstein").values, count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "_STRIP_VALUES", 4 * 32)
        result = isd.neighbors(cohort, count, metric="wasserstein")
    assert_array_equal(result["index"], index)
    assert_array_equal(result.distance, distance)


def test_new_specimens_are_put_into_the_frame_of_the_reference(workers):
    x = oracles.shapes(700, groups=3)
    reference, new = isd.align(isd.from_array(x[:600])), isd.from_array(oracles.scattered(x[590:]))
    index, distance = by_sorting(isd.distances(reference, new).values.T, 4, within=False)
    result = isd.neighbors(new, 4, reference=reference)
    assert_array_equal(result["index"], index)
    assert_allclose(result.distance, distance, atol=1e-5)
    assert_array_equal(result.nearest[:10], reference.specimen[590:])


@pytest.mark.parametrize("against", [False, True])
def test_the_lower_bound_skips_most_geodesics_and_no_neighbour(monkeypatch, against):
    cohort = isd.from_array(oracles.shapes(24, 3, noise=0.12, groups=4), aligned=True)
    reference = cohort.isel(specimen=slice(8, None)) if against else None
    asking = cohort.isel(specimen=slice(8)) if against else cohort
    matrix = isd.distances(asking, reference, metric="mixture").values
    solve, solved = mixture.solve, []
    monkeypatch.setattr(
        mixture, "solve", lambda a, b: solved.append(a.tobytes() + b.tobytes()) or solve(a, b)
    )
    monkeypatch.setattr(tiles, "_STRIP_VALUES", 6 * 8)
    result = isd.neighbors(asking, 2, reference=reference, metric="mixture")
    index, distance = by_sorting(matrix, 2, within=not against)
    assert_array_equal(result["index"], index)
    assert_allclose(result.distance, distance, rtol=1e-6)
    assert len(set(solved)) == len(solved) < matrix.size / 2 / (1 if against else 2)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"covariance": "round"}, {"covariance": "full"}, {"metric": "wasserstein"}]
)
def test_the_sieve_passes_every_pair_that_is_just_near_enough(dim, options):
    steps, rng = np.append(0, np.geomspace(1e-6, 1e3, 3000)), np.random.default_rng(0)
    directions = np.where(
        rng.random((len(steps), 1, 1)) < 0.7, np.eye(dim)[0], rng.random((len(steps), 1, dim))
    )
    x = steps[:, None, None] * directions * np.ones((5, 1))
    corners = np.concatenate([np.eye(dim), -np.eye(dim)])[:, None] * np.ones((5, 1))
    metric = Distances(**options).measure(isd.from_array(corners, aligned=True))
    features = metric.features(Shapes(x))
    origin = features.take(slice(1))
    exact = metric.tile(features, origin)[0]
    heaps = np.nextafter(exact, np.inf), np.full(exact.shape, -1)
    sift(metric, Side(0, features, np.arange(len(x)), heaps), Side(0, origin, np.array([-1]), None))
    assert_array_equal(heaps[0], exact)


@pytest.mark.parametrize(("landmarks", "dim"), [(60, 2), (7, 3)])
@pytest.mark.parametrize("against", [False, True])
def test_a_sifted_search_is_exact_with_outliers_copies_and_gaps(monkeypatch, against, landmarks, dim):
    x = oracles.shapes(700, landmarks, dim, groups=3)
    x[:5] += np.random.default_rng(0).normal(0, 1, x[:5].shape)
    x[40:700:30], x[71, 0] = x[40], np.nan
    cohort, sifted = isd.from_array(x, aligned=True), []
    reference = cohort.isel(specimen=slice(20, 620)) if against else None
    monkeypatch.setattr(nearest, "_SIFTED_SIDE", 64)
    monkeypatch.setattr(nearest, "sift", lambda *args: sifted.append(sift(*args)))
    result = isd.neighbors(cohort, 4, reference=reference)
    index, distance = by_sorting(isd.distances(cohort, reference).values, 4, within=not against)
    assert_array_equal(result["index"], index)
    assert_array_equal(result.distance, distance)
    assert len(sifted) == (110 if against else 66)


def test_geodesics_are_not_solved_again_after_an_interruption(tmp_path, monkeypatch):
    cohort = isd.from_array(oracles.shapes(16, 3, noise=0.1), aligned=True)
    monkeypatch.setattr(tiles, "_STRIP_VALUES", 6 * 4)
    expected = isd.neighbors(cohort, 1, metric="mixture")
    result, events = resumed(
        lambda: isd.neighbors(cohort, 1, metric="mixture"), tmp_path, "neighbours (4)", 3
    )
    assert result.identical(expected)
    assert next(event.total for event in events if event.stage == "neighbours (4)") <= 10 - 3


def test_an_interrupted_search_resumes(tmp_path):
    cohort = isd.align(isd.simulate(1100, landmarks=5).compute())
    result, events = resumed(lambda: isd.neighbors(cohort, 3), tmp_path, "neighbours", 2)
    assert first_step(events, "neighbours") == 2
    assert result.identical(isd.neighbors(cohort, 3))


def test_more_neighbours_than_specimens_are_refused():
    with pytest.raises(isd.InfoshapeError, match="10 neighbours among 9 other"):
        isd.neighbors(isd.simulate(10), 10)
