"""Starting, watching and ending the processes of these tests."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import infoshape_dask as isd

REPOSITORY = Path(__file__).parents[3]
PROGRAMS = Path(sys.executable).parent
INFOSHAPE = PROGRAMS / "infoshape"


def small_job(seed=0):
    return {"input": {"simulate": {"n": 60}}, "seed": seed, "analyses": {"kmeans": {"clusters": 3}}}


def long_job(n=30_000):
    """A sweep of many tiles, which stores little."""
    return {"input": {"simulate": {"n": n}}, "analyses": {"neighbors": {"count": 3}}}


def has_aligned(output):
    """Whether a job has stored its cohort, and so has begun its first analysis."""
    return (output / "result.zarr/cohort/zarr.json").exists()


def assert_as_undisturbed(output, job, scratch):
    """The results in `output` are those of a plain run of `job` on threads, bit for bit."""
    expected = isd.run({**job, "output": scratch / "undisturbed", "execution": {}})
    assert len(expected) >= len(job["analyses"])
    for name in job["analyses"]:
        assert isd.load(f"{output}/result.zarr/{name}").equals(expected[name])


def needs(*programs, root=False, path=None):
    """Skip the test unless it can run `programs`."""
    if root and os.geteuid():
        pytest.skip("needs root")
    if missing := [name for name in programs if not shutil.which(name, path=path)]:
        pytest.skip(f"needs {', '.join(missing)}; see .ci/system-packages")


def needs_namespaces(*kinds):
    needs("unshare", root=True)
    if subprocess.run(["unshare", *(f"--{kind}" for kind in kinds), "true"], capture_output=True).returncode:
        pytest.skip(f"needs the right to make namespaces: {', '.join(kinds)}")


def call(*command, **settings):
    """The output of a command that must succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def until(condition, seconds=180):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening(pid):
    """The addresses that a process and its descendants listen on."""
    found = set()
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            found |= {item.laddr for item in process.net_connections() if item.status == "LISTEN"}
    return found


class Processes:
    """Starts processes, each with a log in `folder`, and ends those and their descendants."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *command, **settings):
        log = self.folder / f"process-{len(self.started)}.log"
        with log.open("w") as stream:
            process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                **settings,
            )
        process.log = log.read_text
        self.started.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.started):
            for member in family(process.pid) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()
            print(f"--- {' '.join(process.args)}\n{process.log()[-4000:]}")  # shown if the test has failed
