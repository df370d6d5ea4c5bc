"""Paths as Windows writes them, disks without hard links, and names with brackets."""

import errno
import ntpath
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

import infoshape_dask as isd
from infoshape_dask.io import disk
from infoshape_dask.io.listing import listed_files
from infoshape_dask.io.location import Location


@pytest.mark.parametrize(
    ("given", "url", "name", "parent"),
    [
        (r"C:\Users\Ann\wings\a 1.tps", "C:/Users/Ann/wings/a 1.tps", "a 1.tps", "C:/Users/Ann/wings"),
        (r"C:\data/mixed\..\out\{date}" + "\\", "C:/data/out/{date}", "{date}", "C:/data/out"),
        (r"D:\wings", "D:/wings", "wings", "D:"),
        (r"\\server\share\lab\*.tps", "//server/share/lab/*.tps", "*.tps", "//server/share/lab"),
        ("file:///C:/my%20wings/a.tps", "C:/my wings/a.tps", "a.tps", "C:/my wings"),
    ],
)
def test_windows_paths_are_cut_up_like_any_other(monkeypatch, given, url, name, parent):
    monkeypatch.setattr(disk, "absolute", partial(disk.absolute, system=ntpath))
    place = Location(given)
    assert (place.url, place.name, place.parent.url) == (url, name, parent)
    assert place.parent / name == place


def test_a_folder_holds_what_lies_below_it_through_links(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "out")
    out = Location(tmp_path / "out")
    assert Location(tmp_path / "link/a.csv").is_within(out)
    assert not Location(tmp_path / "out2/a.csv").is_within(out)


@pytest.fixture
def no_links(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse)


def test_without_hard_links_one_of_many_creates_a_file(tmp_path, no_links):
    for name in map(str, range(20)):
        place = Location(tmp_path / name)
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(place.create, [bytes([number]) for number in range(8)]))
        assert (sum(won), place.read()) == (1, bytes([won.index(True)]))


def test_a_job_runs_without_hard_links(tmp_path, no_links):
    job = {"input": {"simulate": {"n": 30}}, "output": tmp_path, "analyses": {"kmeans": {"clusters": 3}}}
    assert isd.run(job)["kmeans"].sizes["cluster"] == 3


def test_a_file_that_excel_holds_is_named_with_the_cure(tmp_path, monkeypatch):
    def refuse(*_):
        error = PermissionError(errno.EACCES, "Access is denied")
        error.winerror = 5
        raise error

    (tmp_path / "table.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(isd.InfoshapeError, match=r"table\.csv: Access is denied.*Excel, close it"):
        Location(tmp_path / "table.csv").write(b"new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("where", ["tmp_path", "s3"])
def test_brackets_in_real_names_are_no_pattern(where, request):
    root = Location(request.getfixturevalue(where))
    for name in ("lab [2024]/a1.tps", "lab [2024]/a2.tps", "lab [2024]/b [x].tps", "lab 2/a1.tps"):
        (root / name).write(b"LM=0")
    expected = {
        "lab [2024]": ["lab [2024]/a1.tps", "lab [2024]/a2.tps", "lab [2024]/b [x].tps"],
        "lab [2024]/a*.tps": ["lab [2024]/a1.tps", "lab [2024]/a2.tps"],
        "lab [2024]/a[23].tps": ["lab [2024]/a2.tps"],
        "lab [2024]/b [x].tps": ["lab [2024]/b [x].tps"],
        "**/* [x].tps": ["lab [2024]/b [x].tps"],
        "lab [0-9]/*.tps": ["lab 2/a1.tps"],
    }
    for pattern, names in expected.items():
        assert list(listed_files(root / pattern)) == [root / name for name in names]


@pytest.mark.parametrize("where", ["tmp_path", "s3"])
def test_a_pattern_means_the_same_files_on_a_disk_and_in_a_bucket(where, request):
    root = Location(request.getfixturevalue(where)) / "in"
    for name in ("a.tps", "._a.tps", ".trash/b.tps", "deep/er/c.tps", "deep/.c.tps"):
        (root / name).write(b"LM=0")
    expected = {
        "*.tps": ["a.tps"],
        "**/*.tps": ["a.tps", "deep/er/c.tps"],
        "**": ["a.tps", "deep/er/c.tps"],
        "._*": ["._a.tps"],
        ".t*/*": [".trash/b.tps"],
    }
    for pattern, names in expected.items():
        assert list(listed_files(root / pattern)) == [root / name for name in names], pattern


def test_redirected_output_takes_any_letter():
    command = [sys.executable, "-m", "infoshape_dask", "distances", "--help"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True
    )
    assert "σ" in done.stdout.decode()
