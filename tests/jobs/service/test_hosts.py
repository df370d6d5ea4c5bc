"""A scheduler and two workers on hosts of their own, which are network namespaces."""

import json
import os
from contextlib import ExitStack

import pytest

from tests.jobs.service.harness import (
    INFOSHAPE,
    PROGRAMS,
    REPOSITORY,
    assert_as_undisturbed,
    call,
    family,
    has_aligned,
    long_job,
    needs,
    needs_namespaces,
    until,
)

ADDRESSES = {"head": "10.77.0.1", "one": "10.77.0.2", "two": "10.77.0.3"}
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def hosts():
    """Each host's command prefix. They meet at a bridge in `head`, and have no route to anything else."""
    needs("ip", "openssl")
    needs_namespaces("net", "mount")
    spaces = {host: f"infoshape-{os.getpid()}-{host}" for host in ADDRESSES}
    with ExitStack() as cleanup:
        for host, space in spaces.items():
            call("ip", "netns", "add", space)
            cleanup.callback(call, "ip", "netns", "delete", space)
            if host == "head":
                call("ip", "-n", space, "link", "add", "eth0", "type", "bridge")
            else:
                cable = ["link", "add", host, "type", "veth", "peer", "name", "eth0", "netns", space]
                call("ip", "-n", spaces["head"], *cable)
                call("ip", "-n", spaces["head"], "link", "set", host, "master", "eth0", "up")
            call("ip", "-n", space, "address", "add", f"{ADDRESSES[host]}/24", "dev", "eth0")
            for link in ("lo", "eth0"):
                call("ip", "-n", space, "link", "set", link, "up")
        yield {host: ["ip", "netns", "exec", space] for host, space in spaces.items()}


def tls_environment(folder):
    """The Kubernetes manifests' settings, with a key made as the manual says."""
    key = ["-newkey", "rsa:3072", "-nodes", "-keyout", "tls.key", "-out", "tls.crt"]
    call("openssl", "req", "-x509", *key, "-days", "365", "-subj", "/CN=infoshape", cwd=folder)
    text = (REPOSITORY / "deploy/kubernetes/dask.env").read_text().replace("/etc/infoshape-tls", str(folder))
    return dict(line.split("=") for line in text.splitlines() if not line.startswith("#"))


@pytest.mark.parametrize("timeouts", ["12s", pytest.param("30s", marks=pytest.mark.slow, id="default")])
@pytest.mark.site
def test_a_job_completes_over_tls_while_a_workers_link_is_cut(hosts, processes, tmp_path, timeouts):
    env = os.environ | tls_environment(tmp_path)
    env |= {f"DASK_DISTRIBUTED__COMM__TIMEOUTS__{kind}": timeouts for kind in ("TCP", "CONNECT")}
    address = f"tls://{ADDRESSES['head']}:8786"

    def start(host, *command):
        return processes.start(*hosts[host], *command, env=env, cwd=tmp_path)

    scheduler = start("head", PROGRAMS / "dask", "scheduler", f"--host={address}", *NO_DASHBOARD)
    until(lambda: "Scheduler at" in scheduler.log())
    workers = {
        host: start(host, PROGRAMS / "dask", "worker", address, "--nthreads=1", *NO_DASHBOARD)
        for host in ("one", "two")
    }
    until(lambda: all("Registered to" in worker.log() for worker in workers.values()))

    def busy_seconds():
        return sum(member.cpu_times().user for member in family(workers["two"].pid))

    job = {**long_job(50_000), "output": "output", "execution": {"cluster": address}}
    (tmp_path / "job.json").write_text(json.dumps(job))
    driver = start("head", INFOSHAPE, "run", "job.json")
    until(lambda: has_aligned(tmp_path / "output"))
    before = busy_seconds()
    until(lambda: busy_seconds() > before + 0.5)
    call(*hosts["head"], "ip", "link", "set", "two", "down")

    assert driver.wait() == 0
    assert f"Remove worker addr: tls://{ADDRESSES['two']}" in scheduler.log()
    assert_as_undisturbed(tmp_path / "output", job, tmp_path)
