"""A finished job loses something, and a real process puts it back, on a disk and in a bucket."""

import signal

import pytest

import infoshape_dask as isd
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.record import Record
from tests.jobs.commands import completed, infoshape, job_file, results_in, victim, wings

pytestmark = pytest.mark.slow
TILE = "result.zarr/distances/distance/c/0/0"


@pytest.fixture
def output(base):
    return base / "out"


@pytest.fixture
def finished(output, tmp_path):
    """The file of a job that has succeeded."""
    analyses = {"distances": {}, "kmeans": {"clusters": 3}}
    file = job_file(tmp_path, {"input": str(wings(tmp_path)), "output": output.url, "analyses": analyses})
    isd.run(file)
    return file


def flip_a_bit(file):
    content = bytearray(file.read())
    content[len(content) // 2] ^= 4
    file.write(bytes(content))


@pytest.mark.parametrize(
    ("damage", "name"),
    [
        (flip_a_bit, TILE),
        (flip_a_bit, "result.zarr/cohort/coordinates/c/0/0/0"),
        (Location.delete, "result.zarr/kmeans/label/c/0"),
        (Location.delete, "result.zarr/kmeans"),
        (Location.delete, "result.zarr"),
        (Location.delete, "specimens.csv"),
        (Location.delete, "report.html"),
    ],
)
def test_running_the_job_again_repairs_it(finished, output, damage, name):
    expected = results_in(output)
    damage(output / name)
    assert name.partition("/c/")[0] in completed("run", finished)
    assert results_in(output) == expected
    assert (output / name).exists()
    assert "No damage" in infoshape("info", output, "--verify")


def test_a_killed_repair_is_no_success_and_is_continued(finished, output):
    expected, kept = results_in(output), (output / "result.zarr/kmeans").files()
    flip_a_bit(output / TILE)
    assert victim(finished, stage="distances").wait() == -signal.SIGKILL
    assert Record.read(output).state == "running"
    with pytest.raises(isd.InfoshapeError, match="did not finish"):
        isd.load(output / "result.zarr/distances")
    completed("run", finished)
    assert results_in(output) == expected
    assert (output / "result.zarr/kmeans").files() == kept
    assert Record.read(output).attempts == 3
