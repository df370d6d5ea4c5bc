import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.analyses import ANALYSES
from infoshape_dask.engine import progress
from infoshape_dask.jobs.stopping import Stopped, stop_on_signals
from tests.jobs.commands import COMMAND, contents, infoshape, job_file, wings

TRIANGLE = "LM=3\n0 0\n1 0\n0 1\nID=a\n"
LONG = "specimen,landmark,x,y\na,1,0,0\na,2,1,0\na,3,0,1\nb,1,0,0\n"


def test_one_command_gives_groups_a_matrix_and_a_report(tmp_path):
    file, out = wings(tmp_path), tmp_path / "out"
    assert "3 clusters, of 20, 20 and 20" in infoshape("kmeans", file, "-k", 3, "--distances", "-o", out)
    table = pd.read_csv(out / "specimens.csv")
    assert_array_equal(table.kmeans, isd.kmeans(isd.read_landmarks(file), 3).label)
    matrix = xr.open_zarr(out / "result.zarr", group="distances", consolidated=False).distance
    assert_array_equal(matrix, isd.distances(isd.read_landmarks(file)))
    record = json.loads((out / "job.json").read_text())
    assert (record["state"], record["spec"]["analyses"]["kmeans"]["restarts"]) == ("succeeded", 10)
    assert (out / "report.html").stat().st_size
    assert "succeeded" in infoshape("info", out)


def test_flags_reach_reading_selection_alignment_and_the_analysis(tmp_path):
    file = wings(tmp_path, name="wings.csv")
    flags = "--select group=0,2 --drop-landmarks 1,5 --no-scale --metric wasserstein --dtype float64"
    infoshape("distances", file, *flags.split(), "-o", tmp_path / "out")
    cohort = isd.simulate(60).isel(specimen=np.arange(60) % 3 != 1).drop_isel(landmark=[0, 4])
    expected = isd.distances(isd.align(cohort, scale=False), metric="wasserstein", dtype="float64")
    assert_allclose(isd.load(tmp_path / "out/result.zarr/distances").distance, expected)
    infoshape("distances", file, "--no-align", "-o", tmp_path / "raw")
    assert_array_equal(
        isd.load(tmp_path / "raw/result.zarr/cohort").coordinates, isd.simulate(60).coordinates
    )


def test_import_append_info_and_export(tmp_path):
    store = tmp_path / "wings.zarr"
    infoshape("import", wings(tmp_path), "-o", store)
    assert "already exists" in infoshape("import", wings(tmp_path), "-o", store, status=1)
    infoshape("import", wings(tmp_path, 5, seed=1), "-o", store, "--append")
    assert "65 specimens of 21 landmarks in 2-D" in infoshape("info", store)
    infoshape("export", store, "--aligned", "-o", tmp_path / "aligned.tps")
    assert_array_equal(
        isd.read_landmarks(tmp_path / "aligned.tps").coordinates, isd.align(isd.load(store)).coordinates
    )
    infoshape("distances", store, "-o", tmp_path / "out")
    infoshape("export", tmp_path / "out/result.zarr/distances", "-o", tmp_path / "matrix.csv")
    assert pd.read_csv(tmp_path / "matrix.csv", index_col=0).shape == (65, 65)
    (tmp_path / "out/report.html").unlink()
    infoshape("report", tmp_path / "out")
    assert (tmp_path / "out/report.html").exists()


def test_check_needs_no_output(tmp_path):
    x = isd.simulate(40).coordinates.values
    x[7, :, 0] *= -1
    isd.export(isd.from_array(x), tmp_path / "wings.tps")
    assert "1 specimen reflected as mirror images: 7" in infoshape("check", tmp_path / "wings.tps")


@pytest.mark.parametrize(
    ("name", "text", "clusters", "parts"),
    [
        ("a.tps", TRIANGLE + "LM=3\n0 0\n1 0\nID=b\n", 1, ["a.tps", "line"]),
        ("a.csv", LONG + "b,2,1,0\nb,2,1,1\nb,3,0,1\n", 1, ["a.csv", "landmark", "b"]),
        ("a.tps", TRIANGLE + "LM=3\n0 0\n1 abc\n0 1\nID=b\n", 1, ["a.tps", "line 8", "abc"]),
        ("a.csv", LONG + "b,2,inf,0\nb,3,0,1\n", 1, ["a.csv", "inf"]),
        ("a.tps", TRIANGLE + "LM=3\n2 2\n2 2\n2 2\nID=b\n", 1, ["specimen b", "one place"]),
        ("a.tps", TRIANGLE, 2, ["2 clusters of 1"]),
        ("a.tps", "", 1, ["a.tps"]),
    ],
)
def test_bad_input_is_named_and_does_not_block_the_corrected_run(tmp_path, name, text, clusters, parts):
    (tmp_path / name).write_text(text)
    message = infoshape("kmeans", tmp_path / name, "-k", clusters, "-o", tmp_path / "out", status=1)
    assert all(part in message for part in parts), message
    infoshape("kmeans", wings(tmp_path), "-k", 2, "-o", tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ouput": "x"}, "unknown key 'ouput'; did you mean 'output'"),
        ({"analyses": {"kmeans": {"cluster": 3}}}, "analyses.kmeans: unknown key 'cluster'"),
        ({"analyses": {"kmeans": {}}}, "analyses.kmeans.clusters: is required"),
        ({"analyses": {"kmean": {}}}, "unknown analysis 'kmean'"),
        ({"align": {"scale": "perhaps"}}, "align.scale"),
        ({"execution": {"cluster": "cloud"}}, "execution.cluster"),
        ({"input": "nowhere.tps"}, "nowhere.tps"),
        ({"input": "nowhere.zarr"}, "nowhere.zarr"),
        ({"input": "s3://key:secret@bucket/x.tps"}, "environment"),
    ],
)
def test_a_bad_job_is_named_and_writes_nothing(tmp_path, change, cause):
    job = {"input": {"simulate": {"n": 9}}, "output": str(tmp_path / "out"), **change}
    message = infoshape("run", job_file(tmp_path, job), status=1)
    assert cause in message
    assert "secret" not in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, flags):
    file = wings(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/specimens.csv").write_text("my own table")
    assert "holds something other" in infoshape(
        "kmeans", file, "-k", 2, "-o", tmp_path / "out", *flags, status=1
    )
    assert contents(tmp_path / "out") == {"specimens.csv": b"my own table"}


def test_the_plan_writes_nothing_and_a_job_that_cannot_fit_is_refused(tmp_path):
    job = {"input": {"simulate": {"n": 5000}}, "output": str(tmp_path / "out"), "analyses": {"distances": {}}}
    plan = infoshape("run", job_file(tmp_path, job), "--dry-run")
    assert all(part in plan for part in ("distances", "1,024 x 1,024", "100 MB", "worker memory", "about"))
    message = infoshape("run", tmp_path / "job.yaml", "--set", "input.simulate.n=10000000", status=1)
    assert all(part in message for part in ("does not fit", "400 TB", "neighbors"))
    assert not (tmp_path / "out").exists()


FLAGS = {
    "cluster": "--distances",
    "kmeans": "-k 3 --seed 2",
    "hierarchical": "-k 3 --metric procrustes --distances",
    "kmedoids": "-k 3 --metric alpha-divergence --alpha 0.5",
    "classify": "--labels group",
    "neighbors": "--count 2",
    "silhouette": "--labels group",
    "validate": "--clustering group --resamples 2",
    "compare": "--labels group",
    "anova": "--formula log(centroid_size)*factor(group) --pairwise group --individuals none",
    "allometry": "--by group --sizes 200,300",
    "disparity": "--by group",
    "asymmetry": "--individuals group",
    "pls": "--landmarks 1,2,3",
    "average": "--by group",
    "adjust": "--covariates log(centroid_size)",
    "geodesic": "--start 0 --end 1",
    "evolve": "--time group --at 0.5,3",
    "warp": "--start 0 --end 1 --metric wasserstein",
}


@pytest.mark.parametrize("name", [name for name in ANALYSES if name != "predict"])
def test_every_analysis_is_a_command(name, tmp_path):
    assert "INPUT" in infoshape(name, "--help")
    file = wings(tmp_path, 30, "wings.csv", landmarks=6)
    printed = infoshape(name, file, *FLAGS.get(name, "").split(), "-o", tmp_path / "out")
    assert f"\n{name}:\n  " in f"\n{printed}"
    assert "could not be" not in printed
    assert len(pd.read_csv(tmp_path / "out/specimens.csv")) == 30


def test_compare_needs_no_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = wings(tmp_path, 30, "wings.csv", landmarks=6)
    assert "wasserstein" in infoshape("compare", file, "--labels", "group").lower()
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_ends_the_command_with_its_status_and_frees_the_output(tmp_path, number):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    command = "distances", wings(tmp_path), "-o", tmp_path / "out"
    with progress.listening(lambda event: event.stage == "distances" and signal.raise_signal(number)):
        assert "Run the same command" in infoshape(*command, status=128 + number)
    assert "state is stopped" in infoshape("info", tmp_path / "out")
    printed = infoshape(*command)
    assert "Continuing" in printed
    assert "waiting" not in printed


def test_a_stop_that_is_swallowed_comes_again():
    with pytest.raises(Stopped), stop_on_signals():  # noqa: PT012
        with suppress(Stopped):
            signal.raise_signal(signal.SIGTERM)
        for _ in range(300):
            time.sleep(0.1)


def test_an_id_cannot_command_the_terminal(tmp_path):
    (tmp_path / "a.tps").write_text(TRIANGLE.replace("ID=a", "ID=a\x1b]0;title\x07b"))
    assert "a\\x1b]0;title" in infoshape("info", tmp_path / "a.tps")


def test_a_missing_bucket_or_object_is_named(s3, tmp_path):
    assert f"{s3}/a.tps" in infoshape("distances", f"{s3}/a.tps", "-o", tmp_path / "out", status=1)
    message = infoshape("distances", wings(tmp_path), "-o", f"{s3}-not/out", status=1)
    assert f"{s3}-not/out" in message
    assert "NoSuchBucket" in message


def test_help_imports_no_numerical_library():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "dask", "pandas", "numba", "xarray", "scipy"}
    assert isd.__version__ in infoshape("--version")


def test_a_terminal_gets_bars_and_a_pipe_gets_plain_lines(tmp_path):
    command = [*COMMAND, "kmeans", wings(tmp_path), "-k", "3", "-o"]
    piped = subprocess.run([*command, tmp_path / "piped"], capture_output=True, check=True)
    assert b"kmeans: done" in piped.stderr
    assert b"\x1b" not in piped.stderr
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [*command, tmp_path / "shown"], stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        with suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert "━".encode() in shown


def test_the_grapevine_cultivars_are_separated(data, tmp_path):
    printed = infoshape("kmeans", data / "cohorts/grapevine_2cultivars.csv", "-k", 2, "-o", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/specimens.csv")
    assert adjusted_rand_score(table.scion, table.kmeans) > 0.9
    left_out = table.specimen[table.kmeans == -1]
    assert len(left_out) == 2
    assert all(name in printed for name in left_out)


def test_the_matrix_of_all_grapevine_leaves_opens_in_plain_xarray(data, tmp_path):
    infoshape("distances", data / "cohorts/grapevine_leaves.csv", "-o", tmp_path / "out")
    stored = xr.open_zarr(tmp_path / "out/result.zarr/distances", consolidated=False)
    ids = pd.read_csv(data / "cohorts/grapevine_leaves.csv", usecols=["specimen"]).specimen.unique().tolist()
    assert stored.specimen.values.tolist() == stored.other.values.tolist() == ids
    matrix = stored.distance.values
    assert (matrix == matrix.T).all()
    assert not matrix.diagonal().any()


@pytest.mark.parametrize("analysis", ["kmeans", "cluster"])
def test_every_real_cohort_clusters_with_no_option_but_k(data, tmp_path, analysis):
    files = sorted((data / "cohorts").glob("*.csv"))
    assert len(files) == 28
    for file in files:
        assert "could not be made" not in infoshape(analysis, file, "-k", 2, "-o", tmp_path / file.stem)
        assert {0, 1} <= set(pd.read_csv(tmp_path / file.stem / "specimens.csv")[analysis]), file.name
