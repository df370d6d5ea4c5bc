"""Submitting jobs and following them, in Python and on the command line."""

import json
import subprocess

import numpy as np
import pytest

import infoshape_dask as isd
from tests.jobs.service.harness import INFOSHAPE, Processes, call, long_job, small_job, until


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A root with a server, which also allows the folder `data` beside it."""
    folder = tmp_path_factory.mktemp("service")
    (folder / "data").mkdir()
    with Processes(folder) as processes:
        processes.start(INFOSHAPE, "serve", folder / "root", "--allow", folder / "data", "--jobs=2")
        yield folder / "root"


def test_a_job_waits_for_a_server(tmp_path):
    client = isd.Client(tmp_path / "new/root")
    jobs = [client.submit(small_job(seed)) for seed in range(3)]
    assert [job.id for job in isd.Client(tmp_path / "new/root").jobs()] == [job.id for job in jobs]
    assert (jobs[0].status().state, jobs[0].logs()) == ("queued", "")
    with pytest.raises(TimeoutError, match="still queued"):
        jobs[0].wait(0.1)
    assert jobs[0].cancel()
    assert not jobs[0].cancel()
    with pytest.raises(isd.InfoshapeError, match="is cancelled"):
        jobs[0].result()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"execution": {"cluster": "local"}}, "remove its `execution`"), ({"sead": 1}, "did you mean 'seed'")],
)
def test_a_bad_job_is_refused_before_anything_is_stored(tmp_path, change, complaint):
    with pytest.raises(isd.InfoshapeError, match=complaint):
        isd.Client(tmp_path).submit({**small_job(), "input": isd.simulate(20), **change})
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize("id", ["20270101-000000-00000000", "../jobs", ""])
def test_an_unknown_id_is_refused(tmp_path, id):
    with pytest.raises(isd.InfoshapeError, match="there is no job"):
        isd.Client(tmp_path).job(id)


def test_a_cohort_in_memory_gives_the_result_of_a_direct_call(root):
    cohort = isd.from_array(
        np.random.default_rng(0).normal(size=(40, 6, 2)) + np.arange(12).reshape(6, 2) ** 2
    )
    job = isd.Client(root).submit({"input": cohort, "analyses": {"distances": {}}})
    result = isd.Client(root).job(job.id).result(300)
    np.testing.assert_array_equal(result["distances"]["distance"], isd.distances(cohort))
    assert job.status().output == str(root / "jobs" / job.id / "output")
    assert job.logs().endswith("succeeded\n")
    assert not job.cancel()
    assert job.status().state == "succeeded"


def test_paths_are_relative_to_the_submitter(root, monkeypatch):
    monkeypatch.chdir(root.parent / "data")
    isd.save(isd.simulate(30), "cohort.zarr")
    job = isd.Client(root).submit({**small_job(), "input": "cohort.zarr", "output": "runs/{date}"})
    assert job.result(300)["kmeans"].sizes["specimen"] == 30
    assert job.status().output == str(next((root.parent / "data/runs").glob("2*")))


def test_bad_input_fails_the_job_once_with_its_cause(root):
    missing = root.parent / "data/<absent>.tps"
    job = isd.Client(root).submit({**small_job(), "input": missing})
    status = job.wait(300)
    assert (status.state, status.attempts) == ("failed", 1)
    assert "<absent>.tps" in job.logs()
    assert "Traceback" not in job.logs()
    assert "&lt;absent&gt;.tps" in job._repr_html_()
    with pytest.raises(isd.InfoshapeError, match=r"<absent>\.tps"):
        job.result()


def test_a_running_job_shows_progress_lets_others_pass_and_stops_when_cancelled(root):
    client = isd.Client(root)
    job = client.submit(long_job(1_000_000))
    until(lambda: job.status().done)
    assert job.status().state == "running"
    until(lambda: "<progress" in job._repr_html_())
    assert client.submit(small_job()).wait(300).state == "succeeded"
    assert "cancelled" in call(INFOSHAPE, "cancel", root, job.id)
    until(lambda: job.logs().endswith("stopped\n"))
    assert job.status().state == "cancelled"


def test_the_commands(root, tmp_path):
    (tmp_path / "job.yaml").write_text(json.dumps(small_job()))
    id = call(INFOSHAPE, "submit", root, tmp_path / "job.yaml", "--set", "analyses.kmeans.clusters=2").strip()
    assert call(INFOSHAPE, "logs", root, id, "--follow").endswith("succeeded\n")
    assert f"{id}  succeeded" in call(INFOSHAPE, "wait", root, id)
    assert f"{id}  succeeded" in call(INFOSHAPE, "status", root)
    assert json.loads(call(INFOSHAPE, "status", root, id, "--json"))["attempts"] == 1
    output = call(INFOSHAPE, "result", root, id).strip()
    assert set(isd.load(f"{output}/result.zarr/kmeans")["label"].values) == {0, 1}


def test_the_commands_fail_plainly(tmp_path):
    job = isd.Client(tmp_path).submit(small_job())
    for words, complaint in [
        (["status", tmp_path / "typo"], "not a job root"),
        (["wait", tmp_path, job.id, "--timeout=0"], "still queued"),
        (["serve", tmp_path, "--allow="], "needs a folder"),
    ]:
        done = subprocess.run([INFOSHAPE, *words], capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert complaint in done.stderr
    assert not (tmp_path / "typo").exists()
