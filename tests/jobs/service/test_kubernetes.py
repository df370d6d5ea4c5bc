"""The manifests, against a real API server on loopback."""

import os
import secrets
import subprocess
from pathlib import Path

import pytest
import yaml

from infoshape_dask.cli import main
from infoshape_dask.jobs.spec import Job
from tests.jobs.service.harness import REPOSITORY, Processes, call, needs, until
from tests.s3 import free_port

INSTALLED = Path("/opt/infoshape-kubernetes")  # by .ci/system-packages
MANIFESTS = REPOSITORY / "deploy/kubernetes"
DRY_RUN = ["--namespace=restricted", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs kubectl on an API server that knows the Dask operator's resources."""
    folder = tmp_path_factory.mktemp("kubernetes")
    env = {"PATH": f"{os.environ['PATH']}:{INSTALLED}/bin", "HOME": str(folder)}
    needs("etcd", "kube-apiserver", "kubectl", "openssl", path=env["PATH"])
    definitions = next(INSTALLED.glob("operator/**/crds/daskcluster.yaml"), None)
    if definitions is None:
        pytest.skip("needs the Dask operator's definitions; see .ci/system-packages")

    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    token = secrets.token_hex()
    (folder / "tokens").write_text(f"{token},tester,tester,system:masters\n")
    call("openssl", "genrsa", "-out", folder / "accounts.key")
    etcd = {
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
    }
    api = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "127.2.0.0/24",
        "cert-dir": ".",
        "token-auth-file": "tokens",
        "service-account-issuer": "tests",
        "service-account-key-file": "accounts.key",
        "service-account-signing-key-file": "accounts.key",
        "disable-admission-plugins": "ServiceAccount",  # no controller runs to make the default account
    }
    login = [
        f"--server=https://127.0.0.1:{port}",
        "--certificate-authority=apiserver.crt",
        f"--token={token}",
    ]

    def kubectl(*words, text=None):
        command = ["kubectl", *login, *map(str, words)]
        return subprocess.run(command, input=text, capture_output=True, text=True, env=env, cwd=folder)

    with Processes(folder) as processes:
        for program, flags in (("etcd", etcd), ("kube-apiserver", api)):
            processes.start(
                program, *(f"--{key}={value}" for key, value in flags.items()), env=env, cwd=folder
            )
        until(lambda: kubectl("get", "--raw=/readyz").returncode == 0)
        policy = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        for words in (
            ["create", "namespace", "restricted"],
            ["label", "namespace", "restricted", *policy],
            ["create", "-f", definitions],
        ):
            kubectl(*words).check_returncode()
        until(lambda: kubectl("get", "daskclusters").returncode == 0)
        yield kubectl


@pytest.fixture(scope="module")
def rendered(kubectl):
    return {item["kind"]: item for item in yaml.safe_load_all(kubectl("kustomize", MANIFESTS).stdout)}


@pytest.mark.site
def test_the_manifests_pass_under_the_restricted_policy(kubectl):
    done = kubectl(*DRY_RUN, "-k", MANIFESTS)
    assert done.returncode == 0, done.stderr
    kinds = {line.split("/")[0] for line in done.stdout.splitlines()}
    assert kinds == {"configmap", "cronjob.batch", "deployment.apps", "daskcluster.kubernetes.dask.org"}


@pytest.mark.parametrize("role", ["scheduler", "worker"])
@pytest.mark.site
def test_the_pods_that_the_operator_would_make_pass_too(kubectl, rendered, role):
    """The policy does not look inside a custom resource."""
    spec = rendered["DaskCluster"]["spec"][role]["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": role}, "spec": spec}
    done = kubectl(*DRY_RUN, "-f", "-", text=yaml.safe_dump(pod))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("kind", "right", "wrong", "complaint"),
    [
        ("CronJob", "runAsNonRoot: true", "runAsNonRoot: false", "restricted"),
        ("Deployment", "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", "restricted"),
        ("DaskCluster", "replicas:", "replica:", "unknown field"),
    ],
)
@pytest.mark.site
def test_the_dry_run_catches_a_planted_fault(kubectl, rendered, kind, right, wrong, complaint):
    done = kubectl(*DRY_RUN, "-f", "-", text=yaml.safe_dump(rendered[kind]).replace(right, wrong))
    assert done.returncode != 0
    assert complaint in done.stderr


def test_the_manifests_use_the_command_as_it_is():
    server = yaml.safe_load((MANIFESTS / "server.yaml").read_text())
    name, *arguments = server["spec"]["template"]["spec"]["containers"][0]["args"]
    assert main.get_command(None, name).make_context(name, arguments).params["jobs"] == 2
    assert Job.load(MANIFESTS / "nightly.yaml").output.endswith("{date}")
