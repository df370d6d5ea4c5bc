import io
import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import infoshape_dask as isd
from infoshape_dask.engine import progress
from infoshape_dask.io.location import Location
from infoshape_dask.jobs import inputs
from infoshape_dask.jobs.spec import Job
from infoshape_dask.jobs.table import table_pieces
from tests.jobs.commands import contents, infoshape, results_in, wings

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
def test_the_example_jobs_run(example, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    results = isd.run(example)
    assert list(results) == list(Job.load(example).analyses)
    assert all(results.record.summary[name] for name in results)
    assert (results.output / "report.html").size()
    assert "could not" not in caplog.text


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
    assert len(list((tmp_path / "runs").glob("2*"))) == 3


def test_a_failing_report_loses_no_result(job, monkeypatch, caplog):
    monkeypatch.setattr("infoshape_dask.report.page.write_report", lambda _: 1 / 0)
    assert isd.run(job)["kmeans"].label.size == 60
    assert "report could not be made" in caplog.text


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 4
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink])
@pytest.mark.parametrize(
    "chunk", ["distances/distance/c/0/0", "cohort/coordinates/c/0/0/0", "kmeans/label/c/0"]
)
def test_damage_is_reported_on_reading_and_repaired_by_running_the_job_again(job, damage, chunk):
    results = isd.run(job)
    expected = results_in(job["output"])
    assert "No damage" in infoshape("info", job["output"], "--verify")
    damage(job["output"] / "result.zarr" / chunk)
    with pytest.raises(isd.InfoshapeError, match="damaged"):
        [dataset.load() for dataset in (results.cohort, *results.values())]
    assert chunk.partition("/c/")[0] in infoshape("info", job["output"], "--verify", status=1)
    isd.run(job)
    assert results_in(job["output"]) == expected


def test_an_unfinished_run_of_another_version_is_refused_and_a_finished_one_is_kept(job):
    isd.run(job)
    file = job["output"] / "job.json"
    record = json.loads(file.read_text()) | {"versions": {"infoshape-dask": "0.0.1"}}
    file.write_text(json.dumps(record))
    assert list(isd.run(job)) == list(ANALYSES)
    file.write_text(json.dumps(record | {"state": "stopped"}))
    with pytest.raises(isd.InfoshapeError, match=r"version 0\.0\.1"):
        isd.run(job)


def test_a_job_is_the_same_from_another_directory_and_from_its_record(job, tmp_path, monkeypatch):
    record = isd.run(job).record
    monkeypatch.chdir(tmp_path)
    for same in (record.job, job | {"input": "wings.tps", "output": "out", "seed": 0}):
        assert isd.run(same).record == record


def test_a_changed_zarr_input_is_refused(job, tmp_path):
    infoshape("import", job["input"], "-o", tmp_path / "c.zarr")
    isd.run(job | {"input": tmp_path / "c.zarr"})
    infoshape("import", wings(tmp_path, 5, "more.tps"), "-o", tmp_path / "c.zarr", "--append")
    with pytest.raises(isd.InfoshapeError, match="input has changed"):
        isd.run(job | {"input": tmp_path / "c.zarr"})


def test_input_that_changes_while_it_is_read_leaves_no_result(job, tmp_path):
    def change(event):
        if (event.stage, event.done) == ("reading", 1):
            wings(tmp_path, 30)

    with progress.listening(change), pytest.raises(isd.InfoshapeError, match="changed while"):
        isd.run(job)
    assert isd.run(job)["kmeans"].label.size == 30


def test_a_job_never_overwrites_what_it_reads(job):
    isd.run(job)
    before = contents(job["output"])
    for change in ({"input": job["output"]}, {"read": {"metadata": job["output"] / "specimens.csv"}}):
        with pytest.raises(isd.InfoshapeError, match="lies in its output"):
            isd.run(job | change, overwrite=True)
    assert contents(job["output"]) == before


def test_the_table_has_every_input_specimen_after_averaging(tmp_path):
    cohort = isd.simulate(24).load().assign(animal=("specimen", 11 - np.arange(24) % 12))
    cohort.coordinates[[5, 17], 0] = np.nan
    isd.save(cohort, tmp_path / "c.zarr")
    analyses = {"average": {"by": "animal"}, "kmeans": {"clusters": 3}, "silhouette": {"labels": "kmeans"}}
    results = isd.run({"input": tmp_path / "c.zarr", "output": tmp_path / "out", "analyses": analyses})
    table = pd.read_csv(tmp_path / "out/specimens.csv")
    by_animal = results["kmeans"].label.to_series()
    assert list(table.columns[:3]) == ["specimen", "group", "animal"]
    assert table.kmeans.tolist() == [by_animal.get(str(animal), -1) for animal in table.animal]
    assert table.silhouette.isna().tolist() == table.incomplete.tolist()


def test_a_table_of_many_blocks_keeps_lazy_ids_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("infoshape_dask.schema.INDEXED_SPECIMENS", 10)
    monkeypatch.setattr("infoshape_dask.jobs.table._ROWS", 16)
    cohort = isd.simulate(200)
    assert cohort.specimen.chunks
    written = pd.read_csv(io.BytesIO(b"".join(table_pieces(cohort, {}))), dtype={"specimen": str})
    assert_array_equal(written.specimen, cohort.specimen)
    assert_array_equal(written.group, cohort.group)


@pytest.mark.parametrize("count", [1, 9])
def test_a_job_labels_new_specimens_with_an_earlier_jobs_model(job, tmp_path, count):
    labels = isd.run(job)["kmeans"].label
    isd.export(isd.read_landmarks(job["input"]).isel(specimen=slice(count)), tmp_path / "new.tps")
    model = job["output"] / "result.zarr/kmeans"
    infoshape("predict", tmp_path / "new.tps", "--model", model, "-o", tmp_path / "new")
    assert_array_equal(pd.read_csv(tmp_path / "new/specimens.csv").predict, labels[:count])


def test_a_lone_torn_and_mirrored_specimen_is_judged_by_the_model(job, tmp_path, caplog):
    labels = isd.run(job | {"align": {"missing": "estimate"}, "analyses": {"kmeans": {"clusters": 3}}})[
        "kmeans"
    ].label
    torn = isd.read_landmarks(job["input"]).coordinates.values[:1] * [-1, 1]
    torn[0, 4] = np.nan
    isd.export(isd.from_array(torn), tmp_path / "new.csv")
    isd.run(
        {
            "input": tmp_path / "new.csv",
            "output": tmp_path / "new",
            "analyses": {"predict": {"model": job["output"]}},
        }
    )
    (row,) = pd.read_csv(tmp_path / "new/specimens.csv").itertuples()
    assert (row.predict, row.estimated, row.mirrored, row.incomplete) == (labels[0], True, True, False)
    assert "could not" not in caplog.text


def test_results_show_their_findings(job):
    results = isd.run(job)
    assert "3 clusters" in repr(results)
    assert "<dt>type2</dt>" in results._repr_html_()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"max_stored": "1MB"}, "max_stored is 1 MB"),
        ({"execution": {"cluster": "local", "threads": 8, "memory": "400MB"}}, "Raise execution.memory"),
    ],
)
def test_a_job_over_its_limits_is_refused_before_any_work(job, change, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.run(job | {"input": {"simulate": {"n": 5000}}} | change)
    assert not job["output"].exists()


def test_the_plan_counts_a_second_cohort(job, tmp_path):
    isd.save(isd.simulate(20_000, landmarks=3), tmp_path / "many.zarr")
    analyses = {"distances": {"other": tmp_path / "many.zarr"}}
    with pytest.raises(isd.InfoshapeError, match=r"would store 5\.8 MB"):
        isd.run(job | {"analyses": analyses, "max_stored": "1MB"})


def test_a_cohort_in_memory_is_refused_with_advice(job):
    with pytest.raises(isd.InfoshapeError, match="save"):
        isd.run(job | {"input": isd.simulate(9)})


@pytest.mark.parametrize("lost", ["result.zarr", "result.zarr/kmeans", "specimens.csv", "report.html"])
def test_what_was_removed_from_a_finished_job_is_made_again(job, lost):
    isd.run(job)
    expected = results_in(job["output"])
    (Location(job["output"]) / lost).delete()
    isd.run(job)
    assert results_in(job["output"]) == expected
    assert (job["output"] / lost).exists()


def test_a_large_result_is_verified_once_a_file_has_changed(job, monkeypatch):
    monkeypatch.setattr("infoshape_dask.jobs.output._ALWAYS_VERIFIED_BYTES", 0)
    isd.run(job)
    expected = results_in(job["output"])
    flip_a_bit(job["output"] / "result.zarr/distances/distance/c/0/0")
    assert isd.run(job).record.attempts == 2
    assert results_in(job["output"]) == expected


def test_plans_findings_and_errors_as_json(job, tmp_path):
    command = ["kmeans", job["input"], "-k", 3, "-o", job["output"], "--json"]
    plan = json.loads(infoshape(*command, "--dry-run"))
    assert (plan["specimens"], plan["standing"]) == (60, "new")
    assert [stage["name"] for stage in plan["stages"]][:2] == ["align", "kmeans"]
    lines = map(json.loads, infoshape(*command).splitlines())
    *log, found = sorted(lines, key=lambda line: "summary" in line)
    assert any(line["message"].startswith("kmeans: done") for line in log)
    assert "3 clusters" in found["summary"]["kmeans"][0]
    error = json.loads(infoshape(*command, "--seed=1", status=1))
    assert (error["level"], "other options" in error["message"]) == ("error", True)
