"""The clusters that a job starts or joins."""

import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from distributed import Client, LocalCluster, Security, get_client

from infoshape_dask import InfoshapeError
from infoshape_dask.engine.scheduling import active_client, threads
from infoshape_dask.jobs.clusters import Execution, connected
from tests.jobs.service.harness import INFOSHAPE, listening, long_job, until


@pytest.fixture
def scheduler():
    """A scheduler that someone else runs, as yet without workers."""
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, threads_per_worker=1, **on_loopback) as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cluster": "pbs"}, "not threads, local, slurm"),
        ({"cluster": "tls://user:secret@head:1"}, "not threads, local, slurm"),
        ({"workers": 2}, "workers has no effect on cluster threads; it is for local or slurm"),
        ({"cluster": "local", "slurm": {}}, "slurm has no effect"),
        ({"cluster": "tls://head:8786", "memory": "1GB"}, "memory has no effect"),
        ({"cluster": "local", "memory": "lots"}, "memory: "),
        ({"cluster": "local", "memory": 4}, "memory: "),
    ],
)
def test_options_that_cannot_work_are_refused(options, complaint):
    with pytest.raises(InfoshapeError, match=complaint):
        Execution.parse(options)


def test_threads_are_limited_and_need_no_distributed():
    with connected(Execution(threads=3)):
        assert threads() == 3
    code = """if True:
        import sys, dask.array
        from infoshape_dask.jobs.clusters import Execution, connected
        with connected(Execution()):
            dask.array.ones(4, chunks=2).sum().compute()
        sys.exit("distributed" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_local_workers_are_as_asked(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    with connected(Execution.parse({"cluster": "local", "workers": 1, "threads": 3, "memory": "1GB"})):
        (worker,) = get_client().scheduler_info()["workers"].values()
        assert (worker["nthreads"], worker["memory_limit"]) == (3, 10**9)
        assert get_client().submit(os.getenv, "OPENBLAS_NUM_THREADS").result() == "1"
    assert active_client() is None


def test_a_script_needs_no_main_guard(tmp_path):
    job = {"input": {"simulate": {"n": 9}}, "output": "out", "execution": {"cluster": "local", "workers": 1}}
    (tmp_path / "script.py").write_text(f"import infoshape_dask as isd\nprint('once')\nisd.run({job})\n")
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, timeout=120) == b"once\n"


def test_a_run_without_workers_fails_after_its_wait(scheduler):
    execution = Execution(cluster=scheduler.scheduler_address, wait=1)
    with pytest.raises(InfoshapeError, match="no worker for 1 s"), connected(execution):
        pass


def test_so_does_a_run_whose_workers_are_all_paused(scheduler):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9

    def wait_on_a_paused_worker():
        get_client().run(pause)
        until(
            lambda: (
                {worker["status"] for worker in get_client().scheduler_info()["workers"].values()}
                == {"paused"}
            )
        )
        get_client().submit(abs, -2).result(timeout=60)

    scheduler.scale(1)
    scheduler.wait_for_workers(1)
    execution = Execution(cluster=scheduler.scheduler_address, wait=1)
    with pytest.raises(InfoshapeError, match="paused for lack of memory"), connected(execution):
        wait_on_a_paused_worker()


def test_so_does_a_run_that_loses_all_its_workers(scheduler):
    def lose_the_worker():
        assert get_client().submit(abs, -1).result() == 1
        scheduler.scale(0)
        until(lambda: not get_client().nthreads())
        get_client().submit(abs, -2).result(timeout=60)

    scheduler.scale(1)
    execution = Execution(cluster=scheduler.scheduler_address, wait=3)
    with pytest.raises(InfoshapeError, match="no worker for 3 s"), connected(execution):
        lose_the_worker()


def test_a_scheduler_that_does_not_answer_is_named():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        execution = Execution(cluster=address, wait=1)
        with pytest.raises(InfoshapeError, match=f"scheduler at {address}"), connected(execution):
            pass


def protocol(port):
    """What answers on a port: HTTP, which must have none of Dask's pages, or else TLS."""
    with suppress(ConnectionError):
        for path in ("", "status", "health", "metrics", "json/identity.json", "info/main/workers.html"):
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("GET", f"/{path}")
                assert connection.getresponse().status == 404
        return "http without pages"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port), timeout=60)):
        return "tls"


def test_a_running_job_listens_on_loopback_and_admits_no_stranger(tmp_path, processes):
    execution = {"cluster": "local", "workers": 1, "threads": 1}
    job = {**long_job(1_000_000), "output": "output", "execution": execution}
    (tmp_path / "job.json").write_text(json.dumps(job))
    driver = processes.start(INFOSHAPE, "run", "job.json", cwd=tmp_path)
    until((tmp_path / "output/result.zarr").exists)
    until(lambda: len(listening(driver.pid)) >= 5)

    sockets = listening(driver.pid)
    assert {address.ip for address in sockets} == {"127.0.0.1"}
    answers = {address.port: protocol(address.port) for address in sockets}
    # The scheduler, the nanny and the worker; then the HTTP ports of the first and the last.
    assert sorted(answers.values()) == ["http without pages"] * 2 + ["tls"] * 3

    # This stranger does not check the scheduler's certificate, so only the scheduler's check can stop it.
    class Trusting(Security):
        def get_connection_args(self, role):
            arguments = super().get_connection_args(role)
            arguments["ssl_context"].verify_mode = ssl.CERT_NONE
            return arguments

    for port in (port for port, answer in answers.items() if answer == "tls"):
        for scheme, keys in (("tcp", None), ("tls", Trusting.temporary())):
            with pytest.raises(OSError, match=r"Timed out|closed"):
                Client(f"{scheme}://127.0.0.1:{port}", security=keys, timeout=1, set_as_default=False)
    assert driver.poll() is None
