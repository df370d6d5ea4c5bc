"""Windows's Python and wheels, under Wine. `.ci/system-packages all` installs what this needs."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import infoshape_dask as isd

ROOT = Path(__file__).parents[1]
PROGRAMS = ("wine", "micromamba", "x86_64-w64-mingw32-ld", "x86_64-w64-mingw32-as")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason=f"needs {', '.join(PROGRAMS)}"),
]


def windows(path):
    return "Z:" + str(path).replace("/", "\\")


def install(home):
    def call(*command):
        subprocess.run(command, check=True, cwd=home, input=b"")

    call(
        "micromamba",
        "create",
        "-qy",
        "-p",
        home / "python",
        "--platform",
        "win-64",
        "-c",
        "conda-forge",
        "python=3.11",
    )
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    target = "--python-platform", "x86_64-pc-windows-msvc", "--python-version", "3.11", "--target", "site"
    call(sys.executable, "-m", "uv", "pip", "install", "-q", "--only-binary", ":all:", *target, *needed)
    # Wheels written in Rust want one function of a library that this Wine lacks.
    (home / "forward.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    call("x86_64-w64-mingw32-as", "-o", "empty.o")
    call(
        "x86_64-w64-mingw32-ld",
        "-shared",
        "-e",
        "0",
        "empty.o",
        "forward.def",
        "-o",
        "python/bcryptprimitives.dll",
    )


@pytest.fixture(scope="module")
def infoshape(request):
    """Runs the command under Windows's Python, with its output redirected. The installation is kept between runs."""
    home = request.config.cache.mkdir("windows")
    if not (home / "python/bcryptprimitives.dll").exists():
        install(home)
    environment = os.environ | {
        "WINEPREFIX": str(home / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;ucrtbase=n,b",
        "WINEPATH": f"{windows(home / 'python')};{windows(home / 'python/Library/bin')}",
        "PYTHONPATH": f"{windows(ROOT)};{windows(home / 'site')}",
        "NUMBA_CACHE_DIR": windows(home / "numba"),
    }

    def run(*arguments, status=0):
        command = ["wine", home / "python/python.exe", "-m", "infoshape_dask", *arguments]
        done = subprocess.run(command, env=environment, input=b"", capture_output=True)
        printed = (done.stdout + done.stderr).decode()
        assert done.returncode == status, printed
        assert "could not be" not in printed
        return printed

    return run


@pytest.fixture
def wings(tmp_path):
    """A folder with a file for each specimen, and their table."""
    cohort, names = (
        isd.simulate(30, separation=12).compute(),
        ["Łódź", *(f"wing{row}" for row in range(1, 30))],
    )
    (tmp_path / "wings [2024]").mkdir()
    for name, shape in zip(names, cohort.coordinates.values, strict=True):
        rows = "".join(f"{x} {y}\n" for x, y in shape)
        (tmp_path / f"wings [2024]/{name}.tps").write_text(f"LM={len(shape)}\n{rows}")
    pd.DataFrame({"id": names, "site": cohort.group}).to_csv(tmp_path / "sites.csv", index=False)
    return dict(zip(names, cohort.group.values.tolist(), strict=True))


def test_the_main_job(infoshape, tmp_path):
    isd.export(isd.simulate(60, separation=12), tmp_path / "wings.tps")
    assert "3 clusters" in infoshape(
        "cluster", windows(tmp_path / "wings.tps"), "-k", "3", "--distances", "-o", windows(tmp_path / "out")
    )
    assert isd.load(tmp_path / "out/result.zarr/distances").distance.shape == (60, 60)
    assert "lies in its output" in infoshape(
        "pca", windows(tmp_path / "wings.tps"), "-o", windows(tmp_path), status=1
    )


def test_a_folder_with_metadata(infoshape, wings, tmp_path):
    flags = "--metadata", windows(tmp_path / "sites.csv"), "-o", windows(tmp_path / "out")
    infoshape("kmeans", windows(tmp_path / "wings [2024]"), "-k", "3", *flags)
    assert pd.read_csv(tmp_path / "out/specimens.csv", index_col=0).site.to_dict() == wings


def test_a_dated_job_resumes_from_a_moved_input(infoshape, wings, tmp_path):
    def run(folder):
        job = {"input": windows(folder / "*.tps"), "output": windows(tmp_path / "nights/{date}")}
        (tmp_path / "job.yaml").write_text(json.dumps(job | {"analyses": {"kmeans": {"clusters": 3}}}))
        return infoshape("run", windows(tmp_path / "job.yaml"))

    run(tmp_path / "wings [2024]")
    (night,) = (tmp_path / "nights").glob("2*")
    # As a kill during K-means leaves it.
    shutil.rmtree(night / "result.zarr/kmeans")
    (night / "job.json").write_text((night / "job.json").read_text().replace('"succeeded"', '"running"'))
    assert "Continuing" in run((tmp_path / "wings [2024]").rename(tmp_path / "moved"))
    assert list((tmp_path / "nights").glob("2*")) == [night]
    assert isd.load(night / "result.zarr/kmeans").sizes["cluster"] == 3
