"""What is written for other programs, and that it reads back the same."""

import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import infoshape_dask as isd
from tests.io.samples import FLAT, IDS, SHAPES, check, csv, picked, tps, wide_table
from tests.jobs.commands import infoshape

KINDS = [
    ("a.tps", None),
    ("a.csv", "wide"),
    ("a.csv", "long"),
    ("a.tsv", "wide"),
    ("a.tsv", "long"),
    ("a.txt", None),
]
NAMES = st.text(
    st.characters(exclude_categories=["C", "Zl", "Zp"]) | st.sampled_from("\"',;=+-@#0 1."),
    min_size=1,
    max_size=8,
)


@st.composite
def cohorts(draw):
    ids = draw(st.lists(NAMES.map(str.strip).filter(bool), min_size=1, max_size=4, unique=True))
    shape = (len(ids), draw(st.integers(3, 6)), draw(st.sampled_from([2, 3])))
    values = st.floats(-1e30, 1e30).filter(lambda value: value not in (-1, 9999, -9999, -999))
    coordinates = draw(arrays(float, shape, elements=values))
    coordinates[draw(arrays(bool, shape[:2]))] = np.nan
    coordinates[~np.nan_to_num(coordinates).any(axis=(1, 2))] = np.nan  # all zeros mean not digitised
    return isd.from_array(coordinates, specimens=ids)


@pytest.mark.parametrize(("name", "layout"), KINDS)
@given(cohort=cohorts())
def test_export_then_read_is_the_identity(tmp_path, name, layout, cohort):
    isd.export(cohort, tmp_path / name, layout=layout, overwrite=True)
    check(isd.read_landmarks(tmp_path / name), cohort["coordinates"].values, cohort["specimen"].values)


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_tables_keep_columns_and_landmark_names(read, tmp_path, layout):
    cohort = read(picked()).assign(age=("specimen", [3]), note=("specimen", ["=A1"]), x=("specimen", [0.5]))
    isd.export(cohort, tmp_path / "a.csv", layout=layout)
    assert ",'=A1," in (tmp_path / "a.csv").read_text()
    again = isd.read_landmarks(tmp_path / "a.csv").drop_vars("source_file")
    assert again.rename({"x_input": "x"} if layout == "long" else {}).equals(cohort.drop_vars("source_file"))


def test_forms_that_other_programs_read(tmp_path):
    shapes = np.array([[[1.5, 2], [np.nan, np.nan], [-3, 4]]])
    expected = {
        "a.tps": "LM=3\n1.5 2\nNA NA\n-3 4\nID=w 1\n",
        "a.csv": "specimen,x1,y1,x2,y2,x3,y3,sex\nw 1,1.5,2,,,-3,4,f\n",
        "a.txt": "specimen\tx1\ty1\tx2\ty2\tx3\ty3\nw 1\t1.5\t2\t9999\t9999\t-3\t4\n",
    }
    for name, text in expected.items():
        isd.export(isd.from_array(shapes, specimens=["w 1"]).assign(sex=("specimen", ["f"])), tmp_path / name)
        assert (tmp_path / name).read_text() == text


def test_ktch_reads_our_tps(tmp_path):
    read_tps = pytest.importorskip("ktch.io").read_tps
    isd.export(isd.from_array(SHAPES, specimens=list("abc")), tmp_path / "a.tps")
    np.testing.assert_array_equal(read_tps(tmp_path / "a.tps"), SHAPES)


@pytest.mark.parametrize(("name", "layout"), KINDS)
def test_aligned_cohort_of_several_blocks(tmp_path, name, layout):
    import dask

    with dask.config.set({"infoshape.block-bytes": 4096}):
        aligned = isd.align(isd.simulate(70, landmarks=5))
        isd.export(aligned, tmp_path / name, layout=layout)
    check(isd.read_landmarks(tmp_path / name), aligned["coordinates"].values, aligned["specimen"].values)


def test_distance_matrix(read, tmp_path):
    matrix = isd.distances(read(tps()), store=tmp_path / "matrix.zarr")
    for number, source in enumerate([matrix, isd.load(tmp_path / "matrix.zarr"), isd.distances(read(tps()))]):
        isd.export(source, tmp_path / f"{number}.csv")
        table = pd.read_csv(tmp_path / f"{number}.csv", index_col=0)
        assert list(table.index) == list(table.columns) == IDS
        np.testing.assert_array_equal(table.to_numpy("float32"), matrix)


def test_refusals_leave_the_file_alone(read, write):
    cohort, path = read(csv(wide_table(FLAT))), write("mine.csv", "mine")
    for data, target, cause in [
        (cohort, path, "already exists"),
        (cohort, path.with_suffix(".doc"), "must end in"),
        (isd.distances(cohort), path.with_suffix(".tps"), "must end in"),
        (FLAT, path.with_suffix(".tps"), "not a cohort"),
    ]:
        with pytest.raises(isd.InfoshapeError, match=cause):
            isd.export(data, target)
    assert path.read_text() == "mine"


@pytest.fixture(scope="module")
def with_outlier():
    generator = np.random.default_rng(0)
    shapes = (FLAT[0] + generator.normal(0, 0.3, (40, 7, 2))) * generator.uniform(1, 2, (40, 1, 1))
    shapes[5] = FLAT[1]
    return isd.align(isd.from_array(shapes))


def test_what_tps_cannot_hold_is_beside_it(with_outlier, tmp_path, caplog):
    isd.export(with_outlier, tmp_path / "a.tps")
    beside = pd.read_csv(tmp_path / "a.tps.csv")
    np.testing.assert_allclose(beside["centroid_size"], with_outlier["centroid_size"])
    assert np.flatnonzero(beside["outlier"]).tolist() == [5]
    assert "they are in a.tps.csv" in caplog.text
    assert "holds 1 outlier (5)" in caplog.text
    (tmp_path / "a.tps").unlink()
    with pytest.raises(isd.InfoshapeError, match=r"a\.tps\.csv already exists"):
        isd.export(with_outlier, tmp_path / "a.tps")


def test_tps_with_sizes_and_without_outliers(with_outlier, tmp_path):
    isd.export(with_outlier, tmp_path / "a.tps", sizes=True, outliers="omit")
    again = isd.align(isd.read_landmarks(tmp_path / "a.tps"))
    np.testing.assert_allclose(again["centroid_size"], with_outlier["centroid_size"].drop_sel(specimen="5"))
    assert len(pd.read_csv(tmp_path / "a.tps.csv")) == 39


def test_curves_are_written_or_their_loss_is_told(read, tmp_path, caplog):
    text = "LM=2\n1 2\n3 4\nCURVES=2\nPOINTS=3\n5 6\n7 8\n9 1\nPOINTS=2\n2 3\n4 5\nID=a\n"
    isd.export(read(text, curve_points=True), tmp_path / "a.tps")
    assert (tmp_path / "a.tps").read_text() == text
    isd.export(read(text), tmp_path / "b.tps")
    assert "b.tps lacks the input's 5 curve points" in caplog.text


def test_a_job_of_distances_offers_its_matrix(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    isd.run({"input": str(write("a.tps", tps())), "output": "out", "analyses": {"distances": {}}})
    offered = infoshape("export", "out", "-o", "aligned.csv").partition("For its matrix: infoshape ")[2]
    infoshape(*shlex.split(offered.splitlines()[0]))
    assert pd.read_csv("distances.csv", index_col=0).shape == (3, 3)
