"""Jobs under a real Slurm: one node, on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import time

import dask
import pytest
from distributed import get_client

import infoshape_dask as isd
from infoshape_dask.jobs.clusters import Execution, connected, started
from infoshape_dask.jobs.slurm import _in_seconds
from tests.jobs.service.harness import (
    PROGRAMS,
    REPOSITORY,
    Processes,
    assert_as_undisturbed,
    call,
    has_aligned,
    listening,
    long_job,
    needs,
    needs_namespaces,
    small_job,
    until,
)
from tests.s3 import free_port

SCRIPT = REPOSITORY / "deploy/slurm/infoshape.sbatch"
ON_SLURM = {"cluster": "slurm", "workers": 2, "threads": 1, "memory": "1500MB", "wait": 120}


@pytest.fixture(scope="module")
def daemons(open_folder):
    needs("munged", "slurmctld", "slurmd", "sbatch")
    needs_namespaces("uts")
    folder = open_folder
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    settings = {
        "ClusterName": "tests",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",  # a requeued job waits this out
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder,
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",  # so the node may claim more than this machine has
        "MailProg": shutil.which("true"),
        "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=32000",
        "PartitionName": "main Nodes=localhost Default=YES",
    }
    (folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    # The daemons listen where the host name leads, and so does a driver's scheduler.
    as_localhost = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]
    with pytest.MonkeyPatch.context() as patch, Processes(folder) as processes:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", f"{PROGRAMS}:{os.environ['PATH']}")
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        processes.start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        until((folder / "munge.socket").exists)
        running = [processes.start(*as_localhost, daemon, "-D") for daemon in ("slurmctld", "slurmd")]
        until(lambda: all(listening(daemon.pid) for daemon in running))
        assert {address.ip for daemon in running for address in listening(daemon.pid)} == {"127.0.0.1"}
        until(lambda: call("sinfo", "--noheader", "--format=%t").strip() == "idle")
        yield


@pytest.fixture
def slurm(daemons):
    yield
    call("scancel", "--partition=main")
    until(lambda: not queued())


def queued(*filters):
    return call("squeue", "--noheader", "--format=%i", *filters).split()


def running_workers():
    return queued("--name=infoshape-worker", "--states=RUNNING")


def state(job_id):
    return call("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job_id}").strip()


class Batch:
    """A job under the project's batch script, with folders of its own for all that it might leave behind."""

    def __init__(self, folder, job, **environment):
        self.folder, self.output = folder / "batch", folder / "output"
        self.folder.mkdir()
        (self.folder / "job.json").write_text(json.dumps({**job, "output": str(self.output)}))
        env = {**os.environ, "TMPDIR": str(self.folder), "HOME": str(self.folder), **environment}
        command = [SCRIPT, "--parsable", "--output=log", "job.json"]
        self.id = call(*command, cwd=self.folder, env=env).strip()

    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def has_aligned(self):
        assert state(self.id) != "FAILED", self.log()
        return has_aligned(self.output)

    def finish(self):
        until(lambda: not queued(), seconds=500)
        assert state(self.id) == "COMPLETED", self.log()
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        assert not [path for path in files if b"PRIVATE KEY" in path.read_bytes()]
        assert "Traceback" not in self.log()


@pytest.mark.site
def test_a_lost_worker_is_replaced(slurm):
    execution = Execution.parse({**ON_SLURM, "workers": 1, "slurm": {"interface": "lo"}})
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"}), connected(execution):
        client, (first,) = get_client(), running_workers()
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
        assert "KEY" not in call("scontrol", "write", "batch_script", first, "-")
        assert client.submit(os.getenv, "OPENBLAS_NUM_THREADS").result() == "1"
        assert {address.ip for address in listening(client.submit(os.getppid).result())} == {"127.0.0.1"}
        call("scancel", first)
        until(lambda: first not in queued())
        assert client.submit(os.getenv, "SLURM_JOB_ID").result() != first
    until(lambda: not queued(), seconds=40)


@pytest.mark.site
def test_the_sites_variables_yield_to_the_job_file(slurm, monkeypatch):
    for name, value in {"ACCOUNT": "site", "PARTITION": "absent", "TIMELIMIT": "7", "EXPORT": "NONE"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    options = {"interface": "lo", "account": "ours", "partition": "main"}
    with connected(Execution.parse({**ON_SLURM, "workers": 1, "slurm": options})):
        assert call("squeue", "--noheader", "--format=%a %l").split() == ["ours", "1:00:00"]
        assert get_client().submit(dask.config.get, "distributed.worker.memory.pause").result() is False


@pytest.mark.site
def test_the_script_runs_where_no_environment_is_exported_and_requeues_only_to_try_again(slurm, tmp_path):
    job = {**small_job(), "execution": {"cluster": f"tcp://127.0.0.1:{free_port()}", "wait": 1}}
    batch = Batch(tmp_path, job, SBATCH_EXPORT="NONE", INFOSHAPE_RETRY_SECONDS="0")
    until(lambda: "goes back into the queue" in batch.log())
    (batch.folder / "job.json").write_text(json.dumps({"input": "absent.tps", "output": "output"}))
    until(lambda: state(batch.id) == "FAILED")
    assert "absent.tps: no such file" in batch.log()


@pytest.mark.parametrize(
    ("walltime", "seconds"),
    [("90", 5400), ("1:30", 120), ("04:00:00", 14400), ("1-2", 93600), ("1-0:30", 88200), ("UNLIMITED", 0)],
)
def test_wall_times_are_read_as_slurm_reads_them(walltime, seconds):
    assert _in_seconds(walltime) == seconds


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_job_outlives_three_generations_of_six_workers(slurm, tmp_path):
    options = {"interface": "lo", "walltime": "1", "logs": str(tmp_path)}
    with connected(Execution.parse({**ON_SLURM, "workers": 6, "slurm": options})):
        client = get_client()
        served = set()
        while len(served) <= 18:
            tasks = client.map(lambda _: time.sleep(2) or os.getenv("SLURM_JOB_ID"), range(24), pure=False)
            served |= set(client.gather(tasks))
    logs = [log.read_text() for log in tmp_path.glob("worker-*.log")]
    assert sum("worker-lifetime-reached" in log for log in logs) >= 13
    assert not [log for log in logs if "DUE TO TIME LIMIT" in log.partition("worker-lifetime-reached")[0]]


@pytest.mark.slow
def test_a_server_gives_idle_workers_back_and_gets_new_ones(slurm, tmp_path, serve):
    server = serve(
        tmp_path, "--cluster=slurm", "--workers=1", "--threads=1", "--interface=lo", "--release=2s"
    )
    until(lambda: "Releasing" in server.log() and not queued())
    assert isd.Client(tmp_path).submit(small_job()).wait(300).state == "succeeded"
    until(lambda: server.log().count("Releasing") == 2 and not queued())


@pytest.mark.site
def test_so_is_one_that_is_cancelled_in_the_queue(slurm, caplog):
    held = Execution.parse({**ON_SLURM, "workers": 1, "slurm": {"interface": "lo", "flags": ["--hold"]}})
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.5s"}), started(held):
        (first,) = until(queued)
        call("scancel", first)
        until(lambda: set(queued()) - {first}, seconds=60)
    assert f"job {first} ended before its worker connected" in caplog.text
    assert not queued()


@pytest.mark.site
def test_a_job_survives_a_cancelled_worker_and_a_requeued_driver(slurm, tmp_path):
    job = long_job()
    batch = Batch(tmp_path, {**job, "execution": ON_SLURM})
    until(batch.has_aligned)
    call("scancel", running_workers()[0])
    time.sleep(1)
    call("scontrol", "requeue", batch.id)
    batch.finish()
    assert "Restarts=1" in call("scontrol", "show", "job", batch.id)
    assert_as_undisturbed(batch.output, job, tmp_path)


@pytest.mark.site
def test_the_script_requeues_itself_on_the_warning_signal(slurm, tmp_path):
    batch = Batch(tmp_path, long_job())
    until(batch.has_aligned)
    call("scancel", "--batch", "--signal=USR1", batch.id)
    batch.finish()
    assert batch.log().count("Out of time") == 1
    assert_as_undisturbed(batch.output, long_job(), tmp_path)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_script_requeues_itself_at_the_wall_time(slurm, tmp_path):
    batch = Batch(tmp_path, {**long_job(), "execution": {**ON_SLURM, "workers": 1}})
    until(batch.has_aligned)
    call("scontrol", "suspend", *running_workers())  # so that no machine is fast enough to finish in time
    elapsed = call("squeue", "--noheader", "--format=%M", f"--jobs={batch.id}")
    call("scontrol", "update", f"JobId={batch.id}", f"TimeLimit={int(elapsed.split(':')[0]) + 3}")
    until(lambda: "Out of time" in batch.log())
    call("scontrol", "update", f"JobId={batch.id}", "TimeLimit=60")
    batch.finish()
    assert_as_undisturbed(batch.output, long_job(), tmp_path)


@pytest.mark.slow
def test_a_killed_driver_leaves_no_worker_and_no_key(slurm, tmp_path, processes):
    job = {**long_job(), "output": "output", "execution": {**ON_SLURM, "slurm": {"interface": "lo"}}}
    (tmp_path / "job.json").write_text(json.dumps(job))
    env = {**os.environ, "TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    driver = processes.start("infoshape", "run", "job.json", cwd=tmp_path, env=env)
    until(lambda: has_aligned(tmp_path / "output"))
    assert running_workers()
    driver.kill()
    until(lambda: not queued())
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()
    ]


@pytest.mark.slow
def test_a_server_runs_its_jobs_on_slurm(slurm, tmp_path, serve):
    job = isd.Client(tmp_path).submit(small_job())
    flags = ["--cluster=slurm", "--workers=1", "--threads=1", "--interface=lo", f"--logs={tmp_path}/my logs"]
    assert serve(tmp_path, "--drain", *flags).wait() == 0
    assert job.result(0)["kmeans"].sizes["specimen"] == 60
    assert "Registered to" in next((tmp_path / "my logs").iterdir()).read_text()
    until(lambda: not queued(), seconds=40)


@pytest.mark.parametrize("request_", [{"slurm": {"partition": "absent"}}, {"memory": "1TB"}])
@pytest.mark.site
def test_a_request_that_slurm_refuses_fails_at_once(slurm, request_):
    slurm_options = {"interface": "lo", **request_.get("slurm", {})}
    execution = Execution.parse({**ON_SLURM, **request_, "slurm": slurm_options})
    with pytest.raises(isd.InfoshapeError, match="Slurm refuses"), connected(execution):
        pass
    assert not queued()


@pytest.mark.site
def test_workers_that_stay_in_the_queue_fail_the_run_and_are_cancelled(slurm):
    execution = Execution.parse({**ON_SLURM, "wait": 3, "slurm": {"interface": "lo", "flags": ["--hold"]}})
    with pytest.raises(isd.InfoshapeError, match="no worker for 3 s"), connected(execution):
        pass
    assert not queued()


def test_the_script_refuses_overwrite():
    done = subprocess.run([SCRIPT, "job.yaml", "--overwrite"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "discard" in done.stderr


@pytest.mark.parametrize(
    "options", [{"partition": "a\nrm x"}, {"account": "a --uid=0"}, {"flags": ["x.sh"]}, {"walltime": "1\n"}]
)
def test_text_cannot_add_lines_to_a_job_script(options):
    with pytest.raises(isd.InfoshapeError, match="pattern"):
        Execution.parse({"cluster": "slurm", "slurm": options})
