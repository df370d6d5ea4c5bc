"""What a submitted job may reach, and who may share a root."""

import json
import os
import pickle
import shlex
import sys
from pathlib import Path

import pytest

import infoshape_dask as isd
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.service.confinement import Confinement
from infoshape_dask.jobs.service.queue import JobRoot
from tests.jobs.service.harness import INFOSHAPE, REPOSITORY, call, needs, needs_namespaces, small_job, until

GROUP, SUBMITTER, SERVER, STRANGER = 61000, 61001, 61002, 61003


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The working directory, with `data`, which is allowed, and `data-private`, which is not."""
    monkeypatch.chdir(tmp_path)
    for folder in ("data/plain", "data/mixed/deep", "data/out", "data/days", "data-private"):
        Path(folder).mkdir(parents=True)
    for file in ("data/plain/a.tps", "data-private/b.tps"):
        Path(file).write_text("not for others")
    for link, target in {
        "data/b.tps": "data-private/b.tps",
        "data/door": "data-private",
        "data/mixed/deep/b.tps": "data-private/b.tps",
        "data/out/result.zarr": "data-private",
        "data/days/2027-01-01": "data-private",
        "data/plain/same.tps": "data/plain/a.tps",
        "data/plain/loop": "data/plain",
    }.items():
        Path(link).symlink_to(tmp_path / target)
    return tmp_path


def admit(site, **change):
    """As a server does, for a spec that was written into the root without the client's checks."""
    entry = JobRoot(Location(site / "root")).new_entry()
    entry.enqueue({**small_job(), **change})
    return Confinement((entry.root, Location(site / "data"), Location("s3://lab/open"))).admit(entry)


@pytest.mark.parametrize(
    "change",
    [
        {"input": "data-private/b.tps"},
        {"input": ["data/plain/a.tps", "data/../data-private/b.tps"]},
        {"input": "data/b.tps"},
        {"input": "data/door/b.tps"},
        {"input": "data/mixed"},
        {"input": "data/*.tps"},
        {"input": "data/mixed/**/*.tps"},
        {"input": "dat*/b.tps"},
        {"input": "~/b.tps"},
        {"input": "s3://lab/open-not/a.tps"},
        {"input": "s3://lab/open/../a.tps"},
        {"input": "s3://other/open/a.tps"},
        {"read": {"metadata": "data-private/b.tps"}},
        {"analyses": {"predict": {"model": "data-private"}}},
        {"analyses": {"distances": {"other": "data/door"}}},
        {"output": "data-private/out"},
        {"output": "data/door/out"},
        {"output": "data/out"},
        {"output": "data/days/{date}"},
        {"output": "data{date}"},
    ],
    ids=json.dumps,
)
def test_a_path_outside_those_allowed_is_refused(site, change):
    with pytest.raises(isd.InfoshapeError, match="does not allow"):
        admit(site, **change)


def test_so_is_a_file_url(site):
    with pytest.raises(isd.InfoshapeError, match="does not allow"):
        admit(site, input=(site / "data-private/b.tps").as_uri())


@pytest.mark.parametrize(
    "path", ["data/plain", "data/plain/*.tps", "root/inputs/a.tps", "s3://lab/open/a.tps"]
)
def test_a_path_inside_is_admitted(site, path):
    assert admit(site, input=path, output="data/new").sources() == [Location(path).url]


def test_a_job_can_neither_choose_its_cluster_nor_write_over_other_jobs(site):
    with pytest.raises(isd.InfoshapeError, match="execution"):
        admit(site, execution={"cluster": "local"})
    with pytest.raises(isd.InfoshapeError, match="root's own files"):
        admit(site, output="root/jobs/20270101-000000-00000000/output")


def test_a_stored_cohort_cannot_ask_to_be_unpickled(tmp_path):
    """Zarr's format 2 has a codec that unpickles its chunks. This chunk holds plain bytes."""
    isd.save(isd.simulate(8), tmp_path / "cohort.zarr")
    array = tmp_path / "cohort.zarr/group"
    format_2 = {
        "zarr_format": 2,
        "dtype": "|u1",
        "chunks": [8],
        "order": "C",
        "fill_value": 0,
        "filters": None,
    }
    stored = json.loads((array / "zarr.json").read_text())
    (array / "zarr.json").write_text(json.dumps(stored | format_2 | {"compressor": {"id": "pickle"}}))
    (array / "0").write_bytes(pickle.dumps(bytes(8)))
    with pytest.raises(isd.InfoshapeError):
        isd.load(tmp_path / "cohort.zarr").load()


def test_a_server_refuses_them_and_goes_on(site, serve):
    client = isd.Client("root")
    outside = client.submit({**small_job(), "input": "data/b.tps"})
    linked, damaged, moved, good = (client.submit(small_job()) for _ in range(4))
    Path("root/jobs", linked.id, "attempts").symlink_to(site / "data-private")
    Path("root/jobs", damaged.id, "spec.json").write_text("[")
    Path("root/jobs", moved.id).rename("data-private/job")
    Path("root/jobs", moved.id).symlink_to(site / "data-private/job")
    Path("root/queue/notes.txt").touch()
    before = sorted(Path("data-private").rglob("*"))

    assert serve("root", "--drain", "--allow=data").wait() == 0
    assert "does not allow" in outside.status().error
    assert "does not allow" in linked.status().error
    assert "damaged" in damaged.status().error
    assert good.status().state == "succeeded"
    assert sorted(Path("data-private").rglob("*")) == before


def as_account(account, groups, home):
    """A command's prefix to run it under another account, with a umask that shares nothing.

    Python may be installed in a closed home folder. Then the account gets a mount namespace in which
    that folder holds the installation alone.
    """
    wanted = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, REPOSITORY)}
    closed = {parent for path in wanted for parent in path.parents if not parent.stat().st_mode & 0o001}
    hidden = sorted(path for path in wanted if closed & set(path.parents))
    steps = [["mkdir", "-p", home / "spare"], ["chown", account, home]]
    for path in hidden:
        spare = home / "spare" / path.relative_to("/")
        steps.append(["mount", "--mkdir", "--bind", path, spare])
    for folder in sorted(folder for folder in closed if not closed & set(folder.parents)):
        steps.append(["mount", "--rbind", home / "spare" / folder.relative_to("/"), folder])
    script = " && ".join(
        ["umask 022", *(shlex.join(map(str, step)) for step in steps), 'umask 077; exec "$@"']
    )
    identity = [f"--reuid={account}", f"--regid={account}", f"--groups={groups}"]
    return ["unshare", "--mount", "sh", "-c", script, "sh", "setpriv", *identity, "env", f"HOME={home}"]


@pytest.mark.parametrize("first", ["submitter", pytest.param("server", marks=pytest.mark.slow)])
@pytest.mark.site
def test_two_accounts_of_one_group_share_a_root(open_folder, first, processes):
    needs("setpriv")
    needs_namespaces("mount")
    root = open_folder / f"root-{first}"
    root.mkdir()
    os.chown(root, 0, GROUP)
    root.chmod(0o770)
    submitter, server = (as_account(id, GROUP, open_folder / str(id)) for id in (SUBMITTER, SERVER))
    stranger = as_account(STRANGER, STRANGER, open_folder / str(STRANGER))
    if first == "server":
        call(*server, INFOSHAPE, "serve", root, "--drain", cwd="/")

    script = f"""if True:
        import infoshape_dask as isd
        job = isd.Client("{root}").submit({{"input": isd.simulate(50), "analyses": {{"kmeans": {{"clusters": 3}}}}}})
        print(job.result(400)["kmeans"]["label"].values.max(), job.logs().split()[-1])"""
    waiting = processes.start(*submitter, sys.executable, "-c", script, cwd="/")
    until(lambda: list(root.glob("queue/2*")) or waiting.poll() is not None)
    call(*server, INFOSHAPE, "serve", root, "--drain", cwd="/")
    assert waiting.wait() == 0
    assert waiting.log().endswith("2 succeeded\n")

    made = [path.stat() for path in root.rglob("*")]
    assert {status.st_uid for status in made} == {SUBMITTER, SERVER}
    assert {(status.st_gid, status.st_mode & 0o667) for status in made} == {(GROUP, 0o660)}
    outsider = processes.start(*stranger, INFOSHAPE, "status", root, cwd="/")
    assert outsider.wait() == 1
    assert "Permission denied" in outsider.log()
