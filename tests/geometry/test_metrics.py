"""The laws that every registered metric inherits, and the α-divergence against numerical integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.kmeans import assignment
from infoshape_dask.geometry.metrics import METRICS, metric_class
from tests import oracles

ALPHA = {"metric": "alpha-divergence"}


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("own", [False, True])
def test_a_metric_is_what_it_declares(name, own):
    x, kind = oracles.shapes(7, landmarks=4), metric_class(name)
    covariance = oracles.random_covariances(x.shape, 0.02)
    x[6], covariance[6], x[5, 0] = x[0], covariance[0], np.nan
    cohort = isd.from_array(x, covariance=covariance if own else None, aligned=True)
    whole = isd.distances(cohort, cohort, metric=name).values
    assert np.isnan([whole[5], whole[:, 5]]).all()
    found, x, slack = np.delete(np.delete(whole, 5, 0), 5, 1), np.delete(x, 5, 0), 5e-3 if kind.flag else 1e-5
    assert_allclose(found, found.T, rtol=slack)
    assert_array_equal(found == 0, (x[:, None] == x).all(axis=(2, 3)))
    assert not kind.triangle or (found[:, None] <= (found[:, :, None] + found) * (1 + slack)).all()
    assert kind.title
    assert kind.source


def integrated(means, covariances, alpha):
    dim, share = means.shape[1], (1 - alpha) / 2
    line = np.linspace(-12, 12, 201 if dim == 2 else 81)
    grid = np.stack(np.meshgrid(*[line] * dim), axis=-1)
    p, q = (multivariate_normal(*each).pdf(grid) for each in zip(means, covariances, strict=True))
    overlap = (
        (p**share * q ** (1 - share) + q**share * p ** (1 - share)).sum() * (line[1] - line[0]) ** dim / 2
    )
    return np.sqrt(4 / (1 - alpha**2) * (1 - overlap))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("alpha", [0, 0.6, -0.9])
@pytest.mark.parametrize("shared", [False, True])
def test_the_alpha_divergence_is_its_integral(dim, alpha, shared):
    generator = np.random.default_rng(dim)
    x, roots = generator.normal(size=(2, 2, dim)), generator.normal(0, 0.4, (2, 2, dim, dim))
    covariance = roots @ roots.swapaxes(2, 3) + 0.5 * np.eye(dim)
    covariance = covariance[[0, 0]] if shared else covariance
    cohort = isd.from_array(x, covariance=covariance, aligned=True)
    expected = sum(integrated(x[:, k], covariance[:, k], alpha) for k in range(2))
    for dtype, rtol in (("float64", 1e-9), ("float32", 1e-5)):
        found = isd.distances(cohort, **ALPHA, alpha=alpha, covariance="full", dtype=dtype)
        assert_allclose(found[0, 1], expected, rtol=rtol)


def test_the_alpha_divergence_is_accurate_from_the_nearest_shapes_to_the_farthest():
    gaps = np.geomspace(1e-9, 1e3, 200)
    x = np.stack([gaps, 0 * gaps], axis=-1)[:, None]
    origin = isd.from_array(np.zeros((1, 1, 2)), sigma=1, aligned=True)
    for form in ("full", "diagonal", "round"):
        found = isd.distances(origin, isd.from_array(x, sigma=1), **ALPHA, covariance=form, dtype="float64")
        assert_allclose(found[0], 2 * np.sqrt(-np.expm1(-(gaps**2) / 8)), rtol=1e-13)


@pytest.mark.parametrize("dim", [2, 3])
def test_type_2_with_full_covariances_works_under_the_alpha_divergence(dim):
    cohort = isd.align(isd.simulate(90, landmarks=6, dim=dim, separation=8).compute())
    model = isd.kmeans(cohort, 3, **ALPHA, alpha=0.5, algorithm="type2", covariance="full")
    carried = model.centre_covariance.values
    members = isd.from_array(cohort.coordinates.values, covariance=carried[model.label], aligned=True)
    centres = isd.from_array(model.centre.values, covariance=carried)
    expected = isd.distances(members, centres, **ALPHA, alpha=0.5, covariance="full")
    assert_array_equal(model.label, expected.argmin("other"))
    assert_allclose(model.distance, expected.min("other"), rtol=1e-4)
    assert_array_equal(isd.predict(model, cohort).label, model.label)


def test_nothing_prunes_by_a_triangle_inequality_that_is_not_declared(monkeypatch):
    cohort, pruned, lost_leads = isd.simulate(3000, separation=1), [], assignment.lost_leads
    monkeypatch.setattr(
        assignment, "lost_leads", lambda *given: pruned.append(given[0]) or lost_leads(*given)
    )
    for metric in ("alpha-divergence", "wasserstein"):
        isd.kmeans(cohort, 8, metric=metric, restarts=1)
    assert {type(metric) for metric in pruned} == {metric_class("wasserstein")}


def test_an_option_of_another_metric_is_refused():
    with pytest.raises(isd.InfoshapeError, match="alpha applies to 'alpha-divergence'"):
        isd.distances(isd.simulate(5), alpha=0.5)
