"""A job's results come from the input that its identity describes, whatever happens to that meanwhile."""

import os
import signal

import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import infoshape_dask as isd
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.engine import progress
from infoshape_dask.errors import TryAgainError
from infoshape_dask.jobs.identity import Identity
from infoshape_dask.jobs.record import Record
from infoshape_dask.jobs.spec import Job
from infoshape_dask.jobs.stages import Stages
from tests.jobs.commands import completed, infoshape, job_file, results_in, victim, wings
from tests.s3 import free_port


def after_aligning(monkeypatch, action):
    result, done = Stages._result, []

    def hooked(*arguments):
        done.append(done or action())
        return result(*arguments)

    monkeypatch.setattr(Stages, "_result", hooked)


def put(store, seed):
    cohort = isd.simulate(60, seed=seed)
    store.delete()
    isd.save(isd.kmeans(cohort, 3) if store.name == "model" else cohort, store)


@pytest.fixture
def job(base):
    """It reads three stores."""
    for name in ("input", "other", "model"):
        put(base / name, 0)
    analyses = {"predict": {"model": f"{base}/model"}, "distances": {"other": f"{base}/other"}}
    return {"input": f"{base}/input", "output": f"{base}/out", "analyses": analyses}


@pytest.mark.parametrize("replaced", ["input", "other", "model"])
def test_a_store_that_is_replaced_after_aligning_leaves_no_result(base, job, monkeypatch, replaced):
    after_aligning(monkeypatch, lambda: put(base / replaced, 1))
    with pytest.raises(TryAgainError, match=f"{replaced} changed while"):
        isd.run(job)
    assert Record.read(base / "out").state == "void"
    with pytest.raises(isd.InfoshapeError, match="did not finish"):
        isd.load(base / "out/result.zarr/predict")
    expected = isd.predict(base / "model", isd.load(base / "input"))
    assert_array_equal(isd.run(job)["predict"].label, expected.label)


def assert_as_a_fresh_run(base, job):
    fresh = isd.run(job | {"output": f"{base}/fresh"})
    assert results_in(base / "out") == results_in(fresh.output)


@pytest.mark.slow
@pytest.mark.parametrize("replaced", ["input", "other", "model"])
def test_a_process_whose_store_is_replaced_leaves_no_result(base, job, tmp_path, replaced):
    file = job_file(tmp_path, job)
    with victim(file, "SIGSTOP", "distances") as frozen:
        try:
            assert os.WIFSTOPPED(os.waitpid(frozen.pid, os.WUNTRACED)[1])
            put(base / replaced, 1)
        finally:
            frozen.send_signal(signal.SIGCONT)
        assert frozen.wait() == 1
    record = Record.read(base / "out")
    assert (record.state, f"{replaced} changed while" in record.error) == ("void", True)
    with pytest.raises(isd.InfoshapeError, match="did not finish"):
        isd.load(base / "out/result.zarr/distances")
    completed("run", file)
    assert_as_a_fresh_run(base, job)


@pytest.mark.slow
@pytest.mark.parametrize("replaced", ["input", "other", "model"])
def test_a_killed_process_is_not_continued_on_a_replaced_store(base, job, tmp_path, replaced):
    file = job_file(tmp_path, job)
    assert victim(file, stage="distances").wait() == -signal.SIGKILL
    put(base / replaced, 1)
    assert "input has changed" in infoshape("run", file, status=1)
    completed("run", file, "--overwrite")
    assert_as_a_fresh_run(base, job)


def test_a_job_finishes_on_the_cohort_that_it_started_with(base, tmp_path, monkeypatch):
    store = base / "cohort.zarr"
    first = import_landmarks(wings(tmp_path), store).compute()
    isd.save(model := isd.kmeans(first, 3), base / "model.zarr")
    job = {
        "input": store.url,
        "output": f"{base}/out",
        "analyses": {"predict": {"model": f"{base}/model.zarr"}},
    }
    assert victim(job_file(tmp_path, job), stage="writing").wait() == -signal.SIGKILL
    import_landmarks(wings(tmp_path, 7, seed=1), store, append=True)
    after_aligning(monkeypatch, lambda: import_landmarks(wings(tmp_path, 9, seed=2), store, append=True))
    xr.testing.assert_equal(isd.run(job)["predict"].label, isd.predict(model, first).label)
    assert isd.load(store).sizes["specimen"] == 76


def test_files_that_arrive_or_change_after_reading_do_not_fail_the_job(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    wings(tmp_path / "in")

    after_aligning(monkeypatch, lambda: wings(tmp_path / "in", 5))
    job = {"input": tmp_path / "in", "output": tmp_path / "out", "analyses": {"kmeans": {"clusters": 3}}}
    with progress.listening(lambda event: event.stage == "reading" and wings(tmp_path / "in", 5, "late.tps")):
        assert isd.run(job)["kmeans"].sizes["specimen"] == 60


@pytest.mark.parametrize("prepared", [lambda cohort: cohort, isd.align])
def test_stray_files_in_a_store_do_not_count(tmp_path, prepared):
    isd.save(prepared(isd.simulate(20)), tmp_path / "c.zarr")
    job = Job.load({"input": tmp_path / "c.zarr"})
    before = Identity.of(job, {}).digest
    for name in (".DS_Store", "coordinates/c/._0", "Thumbs.db"):
        (tmp_path / "c.zarr" / name).write_text("x")
    assert Identity.of(job, {}).digest == before


def test_options_that_were_not_set_do_not_count():
    """These digests must stay as they are, whatever options are added."""
    job = {"input": {"simulate": {"n": 60}}, "analyses": {"kmeans": {"clusters": 3}}}
    for same in (job, job | {"seed": 0, "read": {"curve_points": False}, "align": {}, "max_stored": "1GB"}):
        assert Identity.of(Job.load(same), {}).digest[:16] == "38340a92bc3778dc"


def test_the_exit_status_tells_wrong_input_from_bad_luck(tmp_path):
    command = ["kmeans", "-k", 2, "-o", tmp_path / "out"]
    infoshape(*command, tmp_path / "absent.tps", status=1)
    infoshape(
        *command, wings(tmp_path), "--cluster", f"tcp://127.0.0.1:{free_port()}", "--wait=0.2", status=75
    )
