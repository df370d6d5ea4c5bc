"""What every registered clustering inherits, under every metric that it accepts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.base import clusterings
from infoshape_dask.engine.scheduling import on_driver
from infoshape_dask.geometry.metrics import METRICS

CLUSTERINGS = clusterings()


def accepted():
    for name, kind in CLUSTERINGS.items():
        for options in [{"metric": metric} for metric in METRICS] if "metric" in kind.model_fields else [{}]:
            try:
                kind.parse({"clusters": 2, **options})
            except isd.InfoshapeError:
                continue
            yield pytest.param(name, options, id=" ".join([name, *options.values()]))


@pytest.fixture(scope="module")
def cohort():
    made = isd.simulate(20, landmarks=4, clusters=2, separation=10).compute()
    made["coordinates"].values[3, 1] = np.nan
    return made


@pytest.mark.parametrize(("name", "options"), list(accepted()))
def test_a_stored_model_finds_plain_groups_and_predicts_whatever_its_options_are_called(
    cohort, name, options, tmp_path
):
    model = getattr(isd, name)(cohort, 2, **options)
    assert model.label[3] == -1
    assert adjusted_rand_score(np.delete(cohort.group, 3), np.delete(model.label, 3)) == 1
    renamed = {
        attribute: {f"former_{key}": value for key, value in model.attrs[attribute].items()}
        for attribute in ("options", "alignment")
    }
    isd.save(model.assign_attrs(renamed), tmp_path / "model.zarr")
    found = isd.predict(tmp_path / "model.zarr", cohort)
    assert_array_equal(found.label, model.label)
    assert_allclose(found.distance, model.distance, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_a_job_validates_and_reports_its_own_clustering(name, tmp_path):
    analyses = {name: {"clusters": 4}, "validate": {"resamples": 2}}
    results = isd.run({"input": {"simulate": {"n": 60}}, "output": tmp_path, "analyses": analyses})
    assert_array_equal(results["validate"]["size"], np.bincount(results[name].label))
    assert results["validate"].sizes["resample"] == 2
    assert "The clusters and their mean shapes" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_workers_and_chunking_change_nothing(name, workers):
    cohort = isd.align(isd.simulate(150, separation=2).compute())
    spread = getattr(isd, name)(cohort.chunk(specimen=37), 3)
    with on_driver():
        assert_array_equal(getattr(isd, name)(cohort, 3).label, spread.label)
