"""What each format version stored must open in every later release. Never regenerate tests/fixtures."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd

VERSION_1 = Path(__file__).parent / "fixtures/v1"


@pytest.fixture
def cohort():
    """30 simulated specimens in two groups; the fifth lacks a landmark, and the sixth is mirrored."""
    return isd.load(VERSION_1 / "cohort.zarr")


def test_a_cohort_opens_whole(cohort):
    assert cohort.attrs["format_version"] == 1
    assert cohort.coordinates.shape == (30, 6, 2)
    assert cohort.specimen.values.tolist() == [str(number) for number in range(30)]
    assert cohort.site.values.tolist() == ["north", "Süd", "007"] * 10
    aligned = isd.align(cohort)
    assert (np.flatnonzero(aligned.incomplete).tolist(), np.flatnonzero(aligned.mirrored).tolist()) == (
        [4],
        [5],
    )


@pytest.mark.parametrize("name", ["kmeans", "cluster"])
def test_a_model_still_gives_its_labels(cohort, name):
    model = isd.load(VERSION_1 / f"{name}.zarr")
    assert_array_equal(model.label, np.where(np.arange(30) == 4, -1, 1 - cohort.group))
    assert_array_equal(isd.predict(model, cohort).label, model.label)


def test_a_matrix_is_what_is_computed_today(cohort):
    assert_allclose(isd.load(VERSION_1 / "distances.zarr").distance, isd.distances(cohort), rtol=1e-5)
