import json

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import infoshape_dask as isd
from infoshape_dask import schema
from tests import oracles

IDS = ["007", "7", "<script>", "=1+1", 'a "b"', "翅", "x" * 300]


def annotated(dtype=float):
    x = oracles.shapes(7).astype(dtype)
    x[1, 2] = np.nan
    return isd.from_array(x, specimens=IDS, sigma=0.1).assign(
        site=("specimen", np.array(IDS, object)),
        caught=("specimen", np.arange(7).astype("datetime64[D]").astype("datetime64[ns]")),
        adult=("specimen", np.zeros(7, bool)),
        count=("specimen", np.zeros(7, int)),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_cohort_is_stored_whole_and_plain_xarray_reads_it(tmp_path, dtype):
    cohort = annotated(dtype)
    with dask.config.set({"infoshape.block-bytes": 300}):
        isd.save(cohort, tmp_path / "c")
    loaded, plain = isd.load(tmp_path / "c"), xr.open_zarr(tmp_path / "c", consolidated=False)
    assert loaded.coordinates.chunks == ((2, 2, 2, 1), (7,), (2,))
    assert loaded.coordinates.dtype == dtype
    xr.testing.assert_identical(loaded, cohort)
    for name in cohort.variables:
        assert_array_equal(plain[name].values.tolist(), cohort[name].values.tolist())


def test_a_cohort_written_by_xarray_loads(tmp_path):
    annotated().to_zarr(tmp_path / "c", consolidated=False)
    assert_array_equal(isd.load(tmp_path / "c").coordinates, annotated().coordinates)
    assert isd.load(tmp_path / "c").sel(specimen="007").site == "007"


def test_a_large_cohorts_ids_stay_lazy(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "INDEXED_SPECIMENS", 50)
    isd.save(isd.simulate(80), tmp_path / "c")
    result = isd.kmeans(isd.load(tmp_path / "c"), 3)
    assert isinstance(result.specimen.data, da.Array)
    assert result.specimen.values.tolist() == [str(number) for number in range(80)]


def test_nothing_is_overwritten_and_a_failed_save_leaves_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for taken in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(isd.InfoshapeError, match="already exists"):
            isd.save(isd.simulate(5), taken)
    failing = da.ones((4, 3, 2)).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0, 0)))
    with pytest.raises(ZeroDivisionError):
        isd.save(isd.from_array(failing), tmp_path / "c")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("coordinates/c/0/0/0", "chunk c/0/0/0 is missing"),
        ("group/zarr.json", "'group' is missing"),
        ("zarr.json", "did not finish"),
    ],
)
def test_a_lost_file_is_reported(tmp_path, file, cause):
    isd.save(isd.simulate(5), tmp_path / "c")
    (tmp_path / "c" / file).unlink()
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.load(tmp_path / "c")


def test_a_flipped_bit_is_reported(tmp_path):
    isd.save(isd.simulate(5), tmp_path / "c")
    chunk = tmp_path / "c/coordinates/c/0/0/0"
    content = bytearray(chunk.read_bytes())
    content[9] ^= 1
    chunk.write_bytes(content)
    with pytest.raises(isd.InfoshapeError, match="checksum"):
        isd.load(tmp_path / "c").compute()


def test_a_newer_format_is_refused(tmp_path):
    isd.save(isd.simulate(5), tmp_path / "c")
    document = json.loads((tmp_path / "c/zarr.json").read_text())
    document["attributes"]["format_version"] = schema.FORMAT_VERSION + 1
    (tmp_path / "c/zarr.json").write_text(json.dumps(document))
    with pytest.raises(isd.InfoshapeError, match="upgrade"):
        isd.load(tmp_path / "c")


def test_a_simulated_specimen_depends_on_the_seed_alone():
    expected = isd.simulate(3000, dim=3).compute()
    with dask.config.set({"infoshape.block-bytes": 200_000}):
        xr.testing.assert_identical(isd.simulate(2100, dim=3), expected.isel(specimen=slice(2100)))
    assert not np.allclose(isd.simulate(3, dim=3, seed=1).coordinates, expected.coordinates[:3])


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        (np.ones((3, 4)), {}, "shape"),
        (np.ones((3, 4, 5)), {}, "2 or 3"),
        (np.ones((0, 4, 2)), {}, "shape"),
        ([[["a", "b"]]], {}, "real numbers"),
        (np.ones((2, 4, 2)), {"specimens": ["a"]}, "1 ids for 2"),
        (np.ones((2, 4, 2)), {"specimens": ["a", "a"]}, "repeats the id 'a'"),
        (np.ones((2, 4, 2)), {"sigma": [[[1]], [[0]]]}, "positive.*index 1"),
        (np.ones((2, 4, 2)), {"sigma": np.ones(3)}, "broadcast"),
        (np.ones((2, 4, 2)), {"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        (np.ones((2, 4, 2)), {"covariance": np.eye(2), "sigma": 1}, "not both"),
        (np.full((2, 4, 2), np.inf), {"aligned": True}, "infinite"),
        (np.full((2, 4, 2), np.nan), {"aligned": True}, "every specimen"),
    ],
)
def test_bad_arrays_are_named(x, options, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.from_array(x, **options)
