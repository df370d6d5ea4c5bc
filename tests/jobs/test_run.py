import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import infoshape_dask as isd
from infoshape_dask.jobs import inputs, stages
from infoshape_dask.jobs.spec import Job
from tests.jobs.commands import contents, results_in, wings

CONFIGS = Path(__file__).parents[2] / "configs"
ANALYSES = {
    "distances": {},
    "kmeans": {"clusters": 3},
    "type2": {"analysis": "kmeans", "clusters": 3, "algorithm": "type2"},
}


@pytest.fixture
def job(tmp_path):
    return {"input": wings(tmp_path, separation=4), "output": tmp_path / "out", "analyses": ANALYSES}


@pytest.mark.parametrize("example", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_example_jobs_run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = isd.run(example)
    assert list(results) == list(Job.load(example).analyses)
    assert all(results.record.summary[name] for name in results)
    assert "could not" not in (results.output.path / "report.html").read_text()


def test_threads_local_workers_and_a_scheduler_store_the_same_bytes(job, tmp_path, worker_processes):
    clusters = {"threads": "threads", "local": "local", "address": worker_processes.scheduler_address}
    for name, cluster in clusters.items():
        isd.run(job | {"output": tmp_path / name, "execution": {"cluster": cluster}})
    assert (
        results_in(tmp_path / "threads") == results_in(tmp_path / "local") == results_in(tmp_path / "address")
    )


def test_large_files_are_streamed_to_the_same_result(job, tmp_path, monkeypatch):
    isd.run(job)
    monkeypatch.setattr(inputs, "_IN_MEMORY_BYTES", 0)
    isd.run(job | {"output": tmp_path / "streamed"})
    assert results_in(tmp_path / "streamed") == results_in(tmp_path / "out")
    assert not (tmp_path / "streamed/.infoshape/imports").exists()


def test_the_jobs_seed_reaches_the_simulation_and_the_analyses(tmp_path):
    job = {
        "input": {"simulate": {"n": 50}},
        "output": tmp_path / "out",
        "seed": 7,
        "analyses": {"kmeans": {"clusters": 6}},
    }
    assert_array_equal(isd.run(job)["kmeans"].label, isd.kmeans(isd.simulate(50, seed=7), 6, seed=7).label)


def test_a_users_column_named_like_a_clustering_is_kept(tmp_path):
    cohort = isd.simulate(9).assign(kmeans=("specimen", np.array(["=1+1"] * 9, object)))
    isd.save(cohort, tmp_path / "c.zarr")
    isd.run(
        {"input": tmp_path / "c.zarr", "output": tmp_path / "out", "analyses": {"kmeans": {"clusters": 3}}}
    )
    table = pd.read_csv(tmp_path / "out/specimens.csv")
    assert (set(table.kmeans), set(table.kmeans_input)) == ({0, 1, 2}, {"'=1+1"})


def test_a_finished_job_is_not_run_again_wherever_it_would_run(job):
    isd.run(job)
    before = contents(job["output"])
    assert set(isd.run(job | {"execution": {"cluster": "tcp://127.0.0.1:1"}})) == set(ANALYSES)
    assert contents(job["output"]) == before


def test_another_spec_or_input_is_refused_unless_it_may_overwrite(job, tmp_path):
    isd.run(job)
    (job["output"] / "notes.txt").write_text("mine")
    before, smaller = contents(job["output"]), job | {"analyses": {"kmeans": {"clusters": 2}}}
    with pytest.raises(isd.InfoshapeError, match="other options"):
        isd.run(smaller)
    wings(tmp_path, seed=1)
    with pytest.raises(isd.InfoshapeError, match="input has changed"):
        isd.run(job)
    job["input"].write_text("LM=3\n1 2\n")
    with pytest.raises(isd.InfoshapeError, match=r"wings\.tps"):
        isd.run(job, overwrite=True)
    assert contents(job["output"]) == before
    wings(tmp_path)
    assert list(isd.run(smaller, overwrite=True)) == ["kmeans"]
    assert not (job["output"] / "result.zarr/distances").exists()
    assert (job["output"] / "notes.txt").read_text() == "mine"


def test_a_dated_job_runs_only_when_its_input_has_changed(job, tmp_path):
    job |= {"output": tmp_path / "runs/{date}", "analyses": {}}
    first = isd.run(job).output.path
    assert first.name == datetime.now(UTC).date().isoformat()
    first.rename(first.with_name("2001-01-01"))
    assert isd.run(job).output.name == "2001-01-01"
    wings(tmp_path, seed=1)
    assert isd.run(job).output.name != "2001-01-01"
    wings(tmp_path, seed=2)
    isd.run(job)
    assert len(list((tmp_path / "runs").iterdir())) == 3


def test_a_failing_report_loses_no_result(job, monkeypatch, caplog):
    monkeypatch.setattr(stages, "write_report", lambda _: 1 / 0)
    assert isd.run(job)["kmeans"].label.size == 60
    assert "report could not be made" in caplog.text


def test_a_damaged_stage_of_an_unfinished_job_is_reported_and_then_repaired(job):
    isd.run(job)
    expected, record = results_in(job["output"]), job["output"] / "job.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"state": "running"}))
    (job["output"] / "result.zarr/distances/distance/c/0/0").unlink()
    with pytest.raises(isd.InfoshapeError, match="damaged"):
        isd.run(job)
    isd.run(job)
    assert results_in(job["output"]) == expected


def test_a_job_survives_its_round_trip_and_shows_text_as_text(job):
    spec = Job.load(job | {"select": {"site": "<b>"}, "align": False})
    assert Job.load(json.loads(json.dumps(spec.document()))) == spec
    assert "&lt;b&gt;" in spec._repr_html_()
