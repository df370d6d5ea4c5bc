import numpy as np
import pytest
from numpy.testing import assert_allclose

import infoshape_dask as isd
from infoshape_dask.stats.sizes import Sizes, comparable_sizes, usable_sizes
from tests import oracles
from tests.analyses.preparation.specimens import cohort

N = 60
TRUE = 200 * np.exp(np.random.default_rng(0).normal(0, 0.12, N))


def sized(sizes, shift=0.0, **columns):
    shapes = oracles.shapes(N, noise=0.02, seed=1) + shift
    return isd.align(cohort(np.array(list(map(oracles.unit, shapes))) * sizes[:, None, None], **columns))


def test_sound_sizes_are_the_measured_ones():
    sizes = Sizes.of(sized(TRUE, csize=TRUE / 2))
    assert_allclose(sizes.values, TRUE)
    assert (sizes.column, sizes.fault, sizes.notes) == ("centroid_size", "", [])


@pytest.mark.parametrize("scale", [1.0, 37.0])
@pytest.mark.parametrize(("heading", "values"), [("Centroid Size", TRUE), ("logCS", np.log(TRUE))])
def test_scaled_coordinates_take_the_files_own_sizes_or_are_refused(scale, heading, values):
    flat = scale * np.linspace(0.99, 1, N)
    sizes = usable_sizes(sized(flat, **{heading: values}), "test")
    assert_allclose(sizes.values, TRUE)
    assert heading in sizes.notes[0]
    with pytest.raises(isd.InfoshapeError, match="cannot test: the coordinates were scaled"):
        usable_sizes(sized(flat), "test")


@pytest.mark.parametrize(("factor", "step"), [(10, 3), (1 / 2.54, 3), (1000, N), (0.1, 20)])
def test_specimens_in_another_unit_are_named(factor, step):
    rows = np.arange(1, N, step)
    mixed = TRUE.copy()
    mixed[rows] *= factor
    sizes = Sizes.of(sized(mixed))
    assert sizes.other_unit == tuple(rows)
    assert "another unit" in sizes.fault
    assert np.isnan(sizes.values).all()
    assert_allclose(Sizes.of(sized(mixed, csize=TRUE)).values, TRUE)


def test_a_larger_kind_with_its_own_shape_is_not_another_unit():
    large = np.arange(N) < 20
    shift = large[:, None, None] * np.random.default_rng(2).normal(0, 0.05, (7, 2))
    assert not Sizes.of(sized(TRUE * np.where(large, 2.5, 1), shift)).fault


def test_a_large_cohort_is_judged_by_a_sample_and_its_extremes_are_no_other_unit():
    rows = np.arange(300_000)
    large = sized(TRUE).isel(specimen=rows % N)
    large["centroid_size"] = "specimen", np.exp(np.random.default_rng(0).normal(5, 0.15, len(rows)))
    large.centroid_size[:9:3] = np.exp(5 - 5.2 * 0.15)
    assert not Sizes.of(large).fault
    large.centroid_size[::1000] *= 100
    assert Sizes.of(large).other_unit == tuple(rows[::1000])


def test_new_specimens_must_be_in_the_fitted_unit():
    one = sized(np.ones(N), csize=TRUE).isel(specimen=[4])
    assert_allclose(comparable_sizes(one, 150, 260, "predict"), TRUE[[4]])
    with pytest.raises(isd.InfoshapeError, match=r"cannot predict: specimen 4 .* between 150 and 260"):
        comparable_sizes(one.drop_vars("csize"), 150, 260, "predict")
