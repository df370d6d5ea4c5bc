"""What each format version stored must open in every later release. Never regenerate tests/fixtures."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from infoshape_dask.cohorts.frame import is_aligned
from tests.jobs.commands import infoshape

VERSION_1 = Path(__file__).parent / "fixtures/v1"
VERSION_2 = VERSION_1.with_name("v2")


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


@pytest.mark.parametrize("name", ["kmeans", "cluster", "classify", "hierarchical", "type2"])
def test_a_model_predicts_for_new_specimens_what_its_release_did(name):
    """The Type 2 model was fitted after estimating, sliding and adjusting."""
    stored = json.loads((VERSION_1 / "predictions.json").read_text())
    found = isd.predict(VERSION_1 / f"{name}.zarr", isd.from_array(stored["coordinates"]))
    assert found.label.values.tolist() == stored[name]["label"]
    assert found.atypical.values.tolist() == stored[name]["atypical"]
    assert_allclose(found.distance, stored[name]["distance"], rtol=1e-4)


def test_components_are_what_is_computed_today(cohort):
    assert_allclose(isd.load(VERSION_1 / "pca.zarr").score, isd.pca(cohort, components=3).score, atol=1e-9)


def test_an_adjusted_cohort_keeps_its_frame_until_it_is_edited(cohort):
    adjusted = isd.load(VERSION_1 / "adjusted.zarr")
    assert_allclose(isd.distances(adjusted, cohort), isd.distances(adjusted), atol=1e-3)
    assert not is_aligned(adjusted.isel(landmark=slice(4)))
    assert not is_aligned(adjusted.assign(coordinates=adjusted.coordinates * 2))


def test_an_output_folder_opens_predicts_and_gets_a_report(cohort, tmp_path):
    folder = shutil.copytree(VERSION_1 / "output", tmp_path / "output")
    assert_array_equal(isd.predict(folder, cohort).label, isd.load(VERSION_1 / "kmeans.zarr").label)
    infoshape("report", folder)
    assert "2 clusters" in (folder / "report.html").read_text()


def test_a_job_root_gives_its_results_and_runs_what_was_queued(tmp_path):
    root = shutil.copytree(VERSION_1 / "root", tmp_path / "root")
    finished, queued = sorted(job.name for job in (root / "jobs").iterdir())
    subprocess.run([sys.executable, "-m", "infoshape_dask", "serve", root, "--drain"], check=True)
    client = isd.Client(root)
    assert client.job(finished).result()["kmeans"].sizes["cluster"] == 2
    assert client.job(queued).result()["pca"].sizes["specimen"] == 12


def test_a_finished_output_is_still_that_of_its_job(tmp_path):
    output = shutil.copytree(VERSION_1 / "output", tmp_path / "output")
    job = {"input": VERSION_1 / "wings.csv", "output": output, "analyses": {"kmeans": {"clusters": 2}}}
    assert isd.run(job).record.finished == "2027-01-02T14:09:00+00:00"
    with pytest.raises(isd.InfoshapeError, match="other options"):
        isd.run(job | {"align": {"scale": False}})
    (tmp_path / "wings.csv").write_bytes(job["input"].read_bytes() + b"\n")
    with pytest.raises(isd.InfoshapeError, match="input has changed"):
        isd.run(job | {"input": tmp_path / "wings.csv"})


@pytest.mark.parametrize("name", ["cluster", "classify", "kmedoids", "outlines"])
def test_a_model_of_version_2_predicts_what_its_release_did(name):
    """The fourth of the new specimens has two landmarks exchanged."""
    stored = json.loads((VERSION_2 / "predictions.json").read_text())
    new = (
        isd.from_outlines(stored["curves"], points=16)
        if name == "outlines"
        else isd.from_array(stored["coordinates"])
    )
    found = isd.predict(VERSION_2 / f"{name}.zarr", new)
    assert found.label.values.tolist() == stored[name]["label"]
    assert_allclose(found.distance, stored[name]["distance"], rtol=1e-4)


def test_an_appended_cohort_of_version_2_opens_whole(tmp_path):
    with tarfile.open(VERSION_2 / "appended.tar.gz") as archive:  # its chunks are mostly padding
        archive.extractall(tmp_path, filter="data")
    cohort, added = isd.load(tmp_path / "appended.zarr"), isd.read_landmarks(VERSION_2 / "second.csv")
    assert cohort.specimen.values.tolist() == [str(number) for number in range(24)]
    assert_array_equal(cohort.coordinates[16:], added.coordinates)
