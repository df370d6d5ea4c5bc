"""Zarr stores that other programs wrote."""

import json
import pickle

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import infoshape_dask as isd
from tests.io.samples import check, notes

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
SHAPES = np.random.default_rng(0).uniform(1, 90, (12, 5, 2))
NUMBERS = [str(number) for number in range(12)]
FORMATS = pytest.mark.parametrize("version", [2, 3])


def tracked():
    variables = {"pose": (("time", "part", "xy"), SHAPES), "site": ("time", list("ab") * 6), "fps": 30}
    days = np.arange(12).astype("datetime64[D]").astype("datetime64[ns]")
    return xr.Dataset(variables | {"day": ("time", days)}, {"time": np.arange(12) * 5, "part": list("vwxyz")})


@FORMATS
@settings(max_examples=8)
@given(
    chunks=st.tuples(st.integers(1, 14), st.integers(2, 5), st.integers(1, 2)),
    dtype=st.sampled_from(["<f4", ">f8", "<i2"]),
)
def test_a_bare_array_in_any_chunks(tmp_path, version, chunks, dtype):
    values = SHAPES.astype(dtype)
    zarr.create_array(tmp_path / "a", data=values, chunks=chunks, zarr_format=version, overwrite=True)
    with dask.config.set({"infoshape.block-bytes": 400}):
        cohort = isd.load(tmp_path / "a")
    assert isinstance(cohort["coordinates"].data, da.Array)
    check(cohort, values.astype("float32" if dtype == "<f4" else float), NUMBERS)


def test_shards(tmp_path):
    zarr.create_array(tmp_path / "a", data=SHAPES, chunks=(2, 5, 2), shards=(6, 5, 2))
    check(cohort := isd.load(tmp_path / "a"), SHAPES)
    assert not notes(cohort)


@FORMATS
def test_a_group_gives_names_and_columns(tmp_path, version):
    packed = {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -7}
    dataset = tracked().copy(deep=True)
    dataset["pose"][3, 1] = np.nan
    dataset.to_zarr(tmp_path / "a", zarr_format=version, encoding={"pose": packed})
    cohort = isd.load(tmp_path / "a")
    np.testing.assert_allclose(cohort["coordinates"], dataset["pose"], atol=0.006)
    assert cohort["specimen"].values.tolist() == [str(5 * number) for number in range(12)]
    assert cohort["landmark"].values.tolist() == list("vwxyz")
    assert cohort["site"].values.tolist() == list("ab") * 6
    np.testing.assert_array_equal(cohort["day"], dataset["day"])


def test_several_arrays_are_asked_about(tmp_path):
    group = zarr.create_group(tmp_path / "a")
    group["left"], group["side/right"], group["side/id"] = SHAPES, SHAPES * 2, np.arange(12) + 7
    with pytest.raises(isd.InfoshapeError, match="set `array` to one of: left, side/right"):
        isd.load(tmp_path / "a")
    check(isd.load(tmp_path / "a", array="side/right"), SHAPES * 2, map(str, range(7, 19)))
    zarr.create_array(tmp_path / "b", data=SHAPES.transpose(1, 2, 0))
    with pytest.raises(isd.InfoshapeError, match=r"holds no array of .* \(5, 2, 12\)"):
        isd.load(tmp_path / "b")


def test_a_job_reads_one_on_workers(tmp_path, workers):
    zarr.create_array(tmp_path / "tracks", data=SHAPES, chunks=(5, 2, 1), zarr_format=2)
    job = {"input": str(tmp_path / "tracks"), "output": str(tmp_path / "out"), "analyses": {"pca": {}}}
    expected = isd.align(isd.from_array(SHAPES))["coordinates"]
    np.testing.assert_allclose(isd.run(job).cohort["coordinates"], expected, atol=1e-12)


@FORMATS
def test_copies_that_xarray_made_are_whole(tmp_path, version):
    isd.save(isd.align(isd.from_array(SHAPES)), tmp_path / "ours")
    ours, opened = isd.load(tmp_path / "ours"), xr.open_zarr(tmp_path / "ours", consolidated=False)
    opened = opened if version == 3 else opened.drop_encoding()
    opened.to_zarr(tmp_path / "same", zarr_format=version)
    xr.testing.assert_identical(isd.load(tmp_path / "same"), ours)
    site = {"site": ("specimen", list("abc") * 4)}
    opened.assign(site).drop_vars("mirrored").to_zarr(tmp_path / "changed", zarr_format=version)
    xr.testing.assert_identical(isd.load(tmp_path / "changed"), ours.assign(site).drop_vars("mirrored"))


def test_a_column_added_in_place(tmp_path):
    isd.save(isd.from_array(SHAPES), tmp_path / "a")
    zarr.create_array(tmp_path / "a/age", data=np.arange(12), dimension_names=["specimen"])
    assert isd.load(tmp_path / "a")["age"].values.tolist() == list(range(12))
    (tmp_path / "a/coordinates/c/0/0/0").unlink()
    with pytest.raises(isd.InfoshapeError, match="damaged: chunk c/0/0/0 is absent"):
        isd.load(tmp_path / "a")


@pytest.mark.parametrize("fill", [0, np.nan])
def test_absent_chunks_are_named(tmp_path, fill):
    zarr.create_array(tmp_path / "a", data=SHAPES, chunks=(4, 5, 2), fill_value=fill)
    (tmp_path / "a/c/1/0/0").unlink()
    cohort = isd.load(tmp_path / "a")
    check(cohort, np.where((np.arange(12) // 4 == 1)[:, None, None], np.nan, SHAPES))
    assert "1 of the 3 chunks of a are absent (the first is c/1/0/0)" in notes(cohort)


def test_chunks_that_cannot_be_trusted(tmp_path):
    zarr.create_array(tmp_path / "a", data=SHAPES, chunks=(12, 5, 1))
    (tmp_path / "a/c/0/0/1").write_bytes(b"rubbish")
    with pytest.raises(isd.InfoshapeError, match="a chunk cannot be read"):
        isd.load(tmp_path / "a").compute()
    (tmp_path / "a/c/0/0/1").unlink()
    with pytest.raises(isd.InfoshapeError, match="absent chunks, which would read as coordinates of 0"):
        isd.load(tmp_path / "a")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"compressor": {"id": "pickle"}}, "codec pickle"),
        ({"compressor": None, "filters": [{"id": "pickle"}]}, "codec pickle"),
        ({"chunks": [10**9, 5, 2]}, "chunks are larger"),
        ({"shape": [10**9, 5, 2], "chunks": [1, 1, 1]}, "over 10,000,000 chunks"),
        ({"chunks": [0, 5, 2]}, "cannot be read"),
        ({"filters": 7}, "cannot be read"),
    ],
)
def test_metadata_that_is_refused(tmp_path, change, cause):
    """Unpickled, this chunk would give the right bytes."""
    zarr.create_array(tmp_path / "a", data=SHAPES, zarr_format=2)
    metadata = tmp_path / "a/.zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    (tmp_path / "a/0.0.0").write_bytes(pickle.dumps(SHAPES.tobytes()))
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.load(tmp_path / "a").compute()


@FORMATS
def test_damaged_metadata_gives_a_cohort_or_a_message(tmp_path, version):
    tracked().to_zarr(tmp_path / "a", zarr_format=version, consolidated=False)
    file = tmp_path / "a/pose" / (".zarray" if version == 2 else "zarr.json")
    document = json.loads(file.read_text())
    for key in document:
        for value in None, "x", [], {"name": 3}, [[1], -1, 2]:
            file.write_text(json.dumps(document | {key: value}))
            try:
                assert isd.load(tmp_path / "a")["coordinates"].values.shape == SHAPES.shape
            except isd.InfoshapeError as error:
                assert str(tmp_path / "a") in str(error)  # noqa: PT017
