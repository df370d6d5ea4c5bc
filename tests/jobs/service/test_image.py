"""The Containerfile, built without a container engine or a registry of images."""

import json
import os
import shutil

import pytest

from tests.jobs.service.harness import REPOSITORY, call, needs, needs_namespaces

# The image's files, read-only, with an empty /tmp and one writable volume.
SANDBOX = """
    files=$1 volume=$2; shift 2
    mount --bind "$files" "$files" && mount -o remount,bind,ro "$files"
    mount -t tmpfs tmpfs "$files/tmp" && mount --rbind /dev "$files/dev" && mount -t proc proc "$files/proc"
    mount --bind "$volume" "$files/mnt"
    exec "$@"
"""


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_image_runs_the_demo_as_non_root_on_a_read_only_file_system(tmp_path, request):
    needs("buildah", "debootstrap")
    needs_namespaces("mount")
    request.addfinalizer(lambda: shutil.rmtree(tmp_path))  # gigabytes
    storage = ["--storage-driver=vfs", f"--root={tmp_path}/images", f"--runroot={tmp_path}/run"]

    def buildah(*words):
        return call("buildah", *storage, *words).strip()

    base = buildah("from", "scratch")
    files = buildah("mount", base)
    call(
        "debootstrap",
        "--variant=minbase",
        "--include=python3,python3-venv,ca-certificates",
        "bookworm",
        files,
    )
    if certificates := os.environ.get("PIP_CERT"):  # a site that reaches its packages through a proxy
        buildah("copy", base, certificates, "/etc/pip.crt")
        buildah("config", "--env=PIP_CERT=/etc/pip.crt", base)
    buildah("commit", "--rm", base, "base")
    recipe = ["--build-arg=BASE=localhost/base", f"--file={REPOSITORY}/deploy/Containerfile"]
    buildah("build", "--isolation=chroot", "--pull-never", *recipe, "--tag=infoshape", REPOSITORY)

    config = json.loads(buildah("inspect", "--type=image", "infoshape"))["OCIv1"]["config"]
    assert config["User"] == "10001:10001"
    files, volume = buildah("mount", buildah("from", "--pull-never", "infoshape")), tmp_path / "volume"
    volume.mkdir()
    os.chown(volume, 10001, 10001)
    contained = ["unshare", "--mount", "sh", "-ec", SANDBOX, "sh", files, volume]
    contained += ["chroot", f"--userspec={config['User']}", files, "env", "-i", "-C", config["WorkingDir"]]
    infoshape = [*contained, *config["Env"], *config["Entrypoint"]]

    demo = "/opt/infoshape/configs/demo.yaml"
    for cluster in ("threads", "local"):
        call(*infoshape, "run", demo, f"--set=output=/mnt/{cluster}", f"--set=execution.cluster={cluster}")
        assert json.loads((volume / cluster / "job.json").read_text())["state"] == "succeeded"
        assert (volume / cluster / "report.html").stat().st_uid == 10001
    id = call(*infoshape, "submit", "/mnt/root", demo, "--set=output=/mnt/root/demo").strip()
    call(*infoshape, "serve", "/mnt/root", "--drain")
    assert call(*infoshape, "result", "/mnt/root", id).strip() == "/mnt/root/demo"
