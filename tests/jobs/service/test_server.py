"""Servers that share a root, die, and outlive their drivers."""

import getpass
import json
import os
import re
import signal
from contextlib import suppress

import psutil
import pytest

import infoshape_dask as isd
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.service.queue import JobRoot
from infoshape_dask.jobs.service.states import Attempt, setbacks
from tests.jobs.commands import infoshape
from tests.jobs.service.harness import (
    alive,
    assert_as_undisturbed,
    family,
    has_aligned,
    long_job,
    small_job,
    until,
)


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.site)])
def root(request, tmp_path):
    return f"{request.getfixturevalue('s3')}/root" if request.param == "s3" else str(tmp_path / "root")


slow_on_s3 = pytest.mark.parametrize(
    "root", ["disk", pytest.param("s3", marks=pytest.mark.slow)], indirect=True
)


def entry_of(root, job):
    return JobRoot(Location(root)).entry(job.id)


def drivers(server):
    """They are the children of its fork server."""
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(server.pid).children()
        return [driver for child in children for driver in child.children() if alive(driver)]
    return []


def runs_on(job, server):
    return job.status().server.endswith(f":{server.pid}")


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("count", [4, pytest.param(50, marks=pytest.mark.slow)])
def test_each_job_has_one_result_though_one_of_two_servers_is_killed(root, count, serve, tmp_path):
    client = isd.Client(root)
    jobs = [client.submit(small_job(seed)) for seed in range(count)]
    doomed, survivor = serve(root, "--drain"), serve(root, "--drain")
    for job in jobs[: count // 5]:
        job.wait()

    def frozen_in_a_job():
        """Frozen first, so that it cannot finish the job between our look and its death."""
        if not drivers(doomed):
            return None
        doomed.send_signal(signal.SIGSTOP)
        if interrupted := [job for job in jobs if runs_on(job, doomed)]:
            return interrupted[0]
        return doomed.send_signal(signal.SIGCONT)

    interrupted = until(frozen_in_a_job)
    orphans = family(doomed.pid)
    doomed.kill()
    assert survivor.wait() == 0

    assert [job.status().state for job in client.jobs()] == ["succeeded"] * count
    assert interrupted.status().attempts >= 2
    assert all(job.status().attempts == 1 for job in jobs if job is not interrupted)
    assert all(job.logs().endswith("succeeded\n") for job in jobs)
    assert not (Location(root) / "queue").names()
    for seed, job in enumerate(jobs):
        assert_as_undisturbed(job.status().output, small_job(seed), tmp_path / str(seed))
    until(lambda: not any(map(alive, orphans)))


@slow_on_s3
def test_a_frozen_server_loses_its_job_as_one_on_a_dead_host_would(root, tmp_path, serve, monkeypatch):
    monkeypatch.setenv("DASK_INFOSHAPE__LEASE_SECONDS", "5")
    job = isd.Client(root).submit(long_job())
    frozen = serve(root, "--drain")
    until(lambda: has_aligned(entry_of(root, job).output))
    frozen.send_signal(signal.SIGSTOP)
    assert serve(root, "--drain").wait() == 0
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait() == 0
    assert (job.status().state, job.status().attempts) == ("succeeded", 2)
    assert_as_undisturbed(job.status().output, long_job(), tmp_path)


@slow_on_s3
def test_a_stopped_server_hands_its_job_back_and_that_is_no_crash(root, serve):
    job = isd.Client(root).submit(long_job(1_000_000))
    server = serve(root)
    until(lambda: job.status().done)
    members = family(server.pid)
    server.terminate()
    assert server.wait() == 128 + signal.SIGTERM
    assert (job.status().state, job.status().detail) == ("queued", "to be resumed")
    assert [attempt.state for attempt in entry_of(root, job).attempts()] == ["stopped"]
    assert "Traceback" not in server.log() + job.logs()
    until(lambda: not any(map(alive, members)))


@slow_on_s3
def test_a_job_that_keeps_crashing_fails_and_the_next_one_runs(root, serve):
    client = isd.Client(root)
    crashing, following = client.submit(long_job(1_000_000)), client.submit(small_job())
    server = serve(root, "--drain")
    for attempt in (1, 2, 3):
        until(lambda: crashing.status().attempts == attempt)  # noqa: B023
        os.kill(until(lambda: drivers(server))[0].pid, signal.SIGKILL)
    assert server.wait() == 0
    assert crashing.status().state == "failed"
    assert "3 crashes; the last: the driver was killed" in crashing.status().error
    assert following.status().state == "succeeded"


@pytest.mark.site
def test_jobs_from_s3_to_s3_share_the_servers_worker_processes(s3, serve, tmp_path):
    isd.save(isd.simulate(300), f"{s3}/data/cohort.zarr")
    job = {"input": f"{s3}/data/cohort.zarr", "analyses": {"distances": {}, "kmeans": {"clusters": 3}}}
    client = isd.Client(f"{s3}/root")
    allowed, refused = (client.submit({**job, "output": f"{s3}/{to}/output"}) for to in ("data", "database"))
    server = serve(f"{s3}/root", "--drain", f"--allow={s3}/data", "--cluster=local", "--workers=2")
    assert server.wait() == 0
    assert "tls://127.0.0.1" in server.log()
    assert "does not allow" in refused.status().error
    assert_as_undisturbed(allowed.result(0).output, job, tmp_path)
    secret, bucket = os.environ["AWS_SECRET_ACCESS_KEY"].encode(), Location(s3)
    assert not [name for name in bucket.files() if secret in (bucket / name).read()]


@pytest.mark.parametrize(("marks", "count"), [("abc", 1), ("aaa", 3), ("abb", 2), ("a a", 3), ("   ", 3)])
def test_crashes_count_only_since_the_job_last_stored_something(marks, count):
    assert len(setbacks([Attempt(mark=mark.strip()) for mark in marks])) == count


@pytest.mark.slow
def test_a_job_that_gets_further_each_time_survives_any_number_of_evictions(root, serve):
    analyses = {f"k{k}": {"analysis": "neighbors", "count": k} for k in range(1, 7)}
    job = isd.Client(root).submit({"input": {"simulate": {"n": 6000}}, "analyses": analyses})
    results, attempts = entry_of(root, job).output / "result.zarr", entry_of(root, job).attempts
    for attempt in (1, 2, 3):
        server, before = serve(root), len(results.names())
        until(lambda: len(results.names()) > before and len(attempts()) == attempt and attempts()[-1].mark)  # noqa: B023
        for member in family(server.pid):
            member.kill()
        server.wait()
    assert serve(root, "--drain").wait() == 0
    assert (job.status().state, job.status().attempts) == ("succeeded", 4)


def test_priorities_time_limits_retrying_and_pruning(root, serve, tmp_path):
    client = isd.Client(root)
    endless = client.submit(long_job(1_000_000), name="endless", time_limit="2s")
    cancelled, urgent = client.submit(small_job()), client.submit(small_job(), priority=1)
    cancelled.cancel()
    assert cancelled.retry()
    server = serve(root, "--drain", "--health-file", tmp_path / "alive")
    assert server.wait() == 0
    assert re.findall(r"(\S+) started on", server.log()) == [urgent.id, endless.id, cancelled.id]
    assert (cancelled.status().state, cancelled.retry()) == ("succeeded", False)
    status = endless.status()
    assert (status.state, status.name, status.owner) == ("failed", "endless", getpass.getuser())
    assert "time limit" in status.error
    assert status.submitted <= status.started < status.finished
    assert f"endless  {status.owner}  started 20" in infoshape("status", root)
    assert json.loads(infoshape("logs", root, urgent.id, "--json").splitlines()[-1])["message"] == "succeeded"

    infoshape("health", tmp_path / "alive")
    assert "silent" in infoshape("health", tmp_path / "alive", "--within=0s", status=1)

    assert "queued" in infoshape("retry", root, endless.id, "--time-limit=1h")
    reader = client.submit({**small_job(), "input": urgent.status().output})
    assert client.prune("1h") == []
    assert infoshape("prune", root, "--older-than=0s").split() == [cancelled.id]
    assert [job.id for job in client.jobs()] == [endless.id, urgent.id, reader.id]


def test_an_idle_server_looks_less_often():
    bucket = JobRoot(Location("s3://bucket/root"))
    assert [bucket.pause(seconds) for seconds in (0, 100, 86400)] == [1, 5, 20]
