"""Real processes are killed, disks fill and stores go away; the results must be an undisturbed run's."""

import json
import os
import random
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest

import infoshape_dask as isd
from infoshape_dask.engine import progress
from infoshape_dask.errors import TryAgainError
from infoshape_dask.io.lease import Lease
from infoshape_dask.io.location import Location
from tests.jobs import commands
from tests.jobs.commands import job_file, results_in, wings
from tests.s3 import free_port

BLOCK_BYTES = 1 << 17
ANALYSES = {
    "distances": {},
    "type1": {"analysis": "kmeans", "clusters": 5, "init": "group"},
    "type2": {"analysis": "kmeans", "clusters": 5, "init": "group", "algorithm": "type2"},
    "restarted": {"analysis": "kmeans", "clusters": 3, "restarts": 3},
}
ITERATIONS = "K-means iterations"
PHASES = ["import", "alignment", "tiles", "type1", "type2"]


victim = partial(commands.victim, DASK_INFOSHAPE__BLOCK_BYTES=str(BLOCK_BYTES))


def events_of(process, status=0):
    lines = process.communicate()[0].splitlines()
    assert process.returncode == status
    return [(stage, int(done)) for stage, done in (line.split("\t") for line in lines)]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    job = {"input": str(wings(folder, 4200, "wings.csv", landmarks=8, separation=3)), "analyses": ANALYSES}
    events = events_of(victim(job_file(folder, job | {"output": str(folder / "out")})))
    return SimpleNamespace(job=job, events=events, results=results_in(folder / "out"))


@pytest.fixture
def job(undisturbed, tmp_path):
    with dask.config.set({"infoshape.block-bytes": BLOCK_BYTES}):
        yield undisturbed.job | {"output": str(tmp_path / "out")}


def phases(events):
    """The positions of the events in each phase of the job."""
    stages = [stage for stage, _ in events]
    aligning, tiles = stages.index("measuring specimens"), stages.index("distances")
    type1, type2, *_ = [at for at, event in enumerate(events) if event == (ITERATIONS, 0)]
    edges = [0, aligning, tiles, type1, type2, stages.index("K-means restarts")]
    return {name: range(*edges[index : index + 2]) for index, name in enumerate(PHASES)}


def stamps(output):
    chunks = (
        path for path in output.glob("result.zarr/*/*/c/**/*") if path.is_file() and path.suffix != ".partial"
    )
    return {path: path.stat().st_mtime_ns for path in chunks}


@pytest.mark.parametrize("moment", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 5)) for n in range(20)])
def test_a_killed_run_resumes_to_the_same_bytes_and_repeats_only_work_in_flight(
    undisturbed, job, tmp_path, moment
):
    phase, output, file = PHASES[moment % 5], tmp_path / "out", job_file(tmp_path, job)
    at = random.Random(moment).choice(phases(undisturbed.events)[phase])
    before = events_of(victim(file, stage="", count=at + 1), -signal.SIGKILL)
    written = stamps(output)
    if phase in ("type1", "type2"):
        with pytest.raises(isd.InfoshapeError):
            isd.load(output / "result.zarr" / phase)
    after = events_of(victim(file))
    assert results_in(output) == undisturbed.results
    assert written.items() <= stamps(output).items()
    steps = [
        sum(stage == ITERATIONS for stage, _ in events) for events in (before, after, undisturbed.events)
    ]
    assert steps[0] + steps[1] <= steps[2] + 2
    assert phase == "import" or "reading" not in dict(after)
    assert not list(output.rglob("*.partial"))


def test_sigterm_stops_cleanly(undisturbed, job, tmp_path):
    events_of(victim(job_file(tmp_path, job), "SIGTERM", "distances", 3), 128 + signal.SIGTERM)
    assert json.loads((tmp_path / "out/job.json").read_text())["state"] == "stopped"
    with pytest.raises(isd.InfoshapeError, match="did not finish"):
        isd.load(tmp_path / "out/result.zarr/distances")
    isd.run(job)
    assert results_in(tmp_path / "out") == undisturbed.results


def test_a_second_run_is_refused_while_the_first_is_alive(job, tmp_path):
    with (
        Lease(Location(tmp_path / "out/.infoshape/claims")),
        pytest.raises(isd.InfoshapeError, match=f"being written by process {os.getpid()}"),
    ):
        isd.run(job)
    assert not (tmp_path / "out/result.zarr").exists()


def test_a_frozen_run_is_taken_over_and_cannot_write_when_it_wakes(job, tmp_path):
    frozen = victim(job_file(tmp_path, job), "SIGSTOP", "distances", 1)
    try:
        os.waitpid(frozen.pid, os.WUNTRACED)
        with dask.config.set({"infoshape.lease-seconds": 1}):
            isd.run(job | {"analyses": {"distances": {"metric": "wasserstein"}}}, overwrite=True)
        expected = results_in(tmp_path / "out")
    finally:
        frozen.send_signal(signal.SIGCONT)
    events_of(frozen, status=1)
    assert results_in(tmp_path / "out") == expected
    assert json.loads((tmp_path / "out/job.json").read_text())["state"] == "succeeded"


def test_killed_workers_change_nothing(undisturbed, job, tmp_path):
    from distributed import get_client

    moments = {("measuring specimens", 1), ("distances", 2), (ITERATIONS, 3)}

    def kill_one(event):
        if (event.stage, event.done) in moments:
            moments.remove((event.stage, event.done))
            os.kill(min(get_client().run(os.getpid).values()), signal.SIGKILL)

    with progress.listening(kill_one):
        isd.run(job | {"execution": {"cluster": "local", "workers": 2}})
    assert not moments
    assert results_in(tmp_path / "out") == undisturbed.results


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=150m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("moment", [("distances", 0), (ITERATIONS, 0)])
def test_a_full_disk_stops_the_job_and_it_resumes_once_freed(undisturbed, job, small_disk, moment):
    def fill(event):
        if (event.stage, event.done) == moment:
            with suppress(OSError):
                (small_disk / "filler").write_bytes(bytes(150 << 20))

    with progress.listening(fill), pytest.raises(TryAgainError, match="No space left"):
        isd.run(job)
    record = json.loads((small_disk / "out/job.json").read_text())
    assert (record["state"], "No space left" in record["error"]) == ("failed", True)
    (small_disk / "filler").unlink()
    isd.run(job)
    assert results_in(small_disk / "out") == undisturbed.results


@contextmanager
def relay(port, target):
    """Passes connections on to the S3 server. Ending it is that server going away, with its data kept."""
    listener, sockets = socket.create_server(("127.0.0.1", port)), []

    def copy(source, sink):
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", target))
                sockets.extend(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        for each in (listener, *sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@pytest.mark.site
def test_a_job_runs_from_s3_to_s3_on_workers_while_the_server_is_away_for_ten_seconds(
    undisturbed,
    job,
    s3,
    s3_server,
    monkeypatch,
):
    port, leave = free_port(), threading.Event()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    up, finished = threading.Event(), threading.Event()

    def serve():
        with relay(port, s3_server):
            up.set()
            leave.wait()
        time.sleep(10)
        with relay(port, s3_server):
            finished.wait()

    threading.Thread(target=serve, daemon=True).start()
    up.wait()
    try:
        (Location(s3) / "wings.csv").write(Path(job["input"]).read_bytes())
        job |= {
            "input": f"{s3}/wings.csv",
            "output": f"{s3}/out",
            "execution": {"cluster": "local", "workers": 2},
        }
        with progress.listening(lambda event: (event.stage, event.done) == ("distances", 1) and leave.set()):
            output = isd.run(job).output
        assert leave.is_set()
        assert results_in(output) == undisturbed.results
        assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in (output / "job.json").read()
        (output / "result.zarr/distances/distance/c/1/1").delete()
        with pytest.raises(isd.InfoshapeError, match="c/1/1 is missing"):
            isd.load(output / "result.zarr/distances")
    finally:
        finished.set()
