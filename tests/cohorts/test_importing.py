"""Large files in pieces, and stores that grow."""

import numpy as np
import pytest
import xarray as xr

import infoshape_dask as isd
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.cohorts.reading import Read
from infoshape_dask.io.location import Location
from tests.io import samples
from tests.io.samples import FLAT, IDS, SHAPES, binary, check, csv, long_table, notes, tps, wide_table
from tests.s3 import s3, s3_server  # noqa: F401

MANY = np.random.default_rng(1).uniform(1, 90, (120, 7, 2)).round(2)
NAMES = [f"wing {number}" for number in range(120)]
LONG = long_table(MANY, NAMES).assign(note=np.repeat([f"two\nlines {n}" for n in range(120)], 7))
LARGE = {
    "tps": tps(MANY, NAMES),
    "tps with CR": tps(MANY, NAMES).replace("\n", "\r"),
    "long": csv(LONG.drop(columns="note"), lineterminator="\r\n"),
    "long with line breaks in cells": csv(LONG),
    "long by landmark": csv(LONG.sort_values("landmark", kind="stable")),
    "long with each id once": csv(LONG.assign(specimen=LONG["specimen"].where(LONG["landmark"] == 1))),
    "long in UTF-16": csv(LONG).encode("utf-16"),
    "wide": "Title\n" + csv(wide_table(MANY, NAMES), sep=";", decimal=","),
    "parquet": binary(LONG.to_parquet),
}


@pytest.mark.parametrize("kind", LARGE)
def test_pieces_give_the_same_cohort(write, tmp_path, kind, request):
    path = write("large", LARGE[kind])
    whole = isd.read_landmarks(path)
    check(whole, MANY, NAMES)
    request.getfixturevalue("small_pieces")
    xr.testing.assert_identical(isd.read_landmarks(path), whole)
    xr.testing.assert_identical(import_landmarks(path, tmp_path / "cohort.zarr").compute(), whole)


def test_on_worker_processes(write, tmp_path, small_pieces, workers):
    files = [
        write("a.tps", LARGE["tps"]),
        write("b.csv", LARGE["long"]),
        write("c.xlsx", samples.ALL["long.xlsx"][0]),
    ]
    files += [write(f"{n}.tps", tps(MANY[n : n + 1], [f"s{n}"])) for n in range(20)]
    check(import_landmarks(files, tmp_path / "cohort.zarr"), np.concatenate([MANY, MANY, FLAT, MANY[:20]]))
    for number, path in enumerate(files[:2]):  # alone, a file is cut into pieces for the workers
        check(import_landmarks(path, tmp_path / f"{number}.zarr"), MANY, NAMES)
    with pytest.raises(isd.InfoshapeError, match="line 842: 'b' is not a number"):
        isd.read_landmarks(write("bad.csv", LARGE["long"] + "new,1,1,b\r\n"))


def test_decisions_span_the_pieces(read, refused, small_pieces):
    shapes = MANY.copy()
    shapes[0, 0], shapes[-1, 0, 0] = -1, -3
    check(read(tps(shapes, NAMES)), shapes)
    check(read(tps(MANY, NAMES, "SCALE=2\n").removesuffix("SCALE=2\n")), MANY)
    check(
        read(csv(long_table(MANY, NAMES[:60] * 2))), MANY, NAMES[:60] + [f"{name}#2" for name in NAMES[:60]]
    )
    shuffled = read(csv(LONG.sample(frac=1, random_state=0))).sel(specimen=NAMES)
    check(shuffled, MANY)
    assert shuffled["note"].values.tolist() == LONG["note"].tolist()[::7]
    refused(LARGE["tps"] + "LM=1\n1 2\n", r"record 121 \(line 1081\) has 1 landmarks")
    refused(LARGE["long"] + "wing 0,2,1,1\r\n", "line 842: specimen wing 0 has landmark 2 twice")


def test_import_overwrites_nothing_and_leaves_nothing_if_it_fails(write, tmp_path):
    with pytest.raises(isd.InfoshapeError, match="already exists"):
        import_landmarks(write("a.tps", tps()), write("cohort.zarr/mine.txt", "mine").parent)
    with pytest.raises(isd.InfoshapeError, match="LM=7"):
        import_landmarks(write("a.tps", tps()[:-40]), tmp_path / "new.zarr")
    assert set(Location(tmp_path).files()) == {"a.tps", "cohort.zarr/mine.txt"}


@pytest.fixture(params=["disk", "bucket"])
def store(request, write, tmp_path):
    root = Location(tmp_path / "stores" if request.param == "disk" else request.getfixturevalue("s3"))
    import_landmarks(
        write("first.csv", csv(wide_table().assign(age=[1, 2, 3], plot=[4, 5, 6]))), root / "cohort.zarr"
    )
    return root / "cohort.zarr"


def content(store):
    root = Location(store.url.rpartition("/")[0])
    return {name: (root / name).read() for name in root.files()}


def test_append(store, write):
    table = write("sites.csv", "id,age,plot,site\n007,1.5,A,north\nb,2,B,south\nc,3,C,east\n")
    added = write("second.tps", tps(FLAT + 1, ["007", "b", "c"]))
    cohort = import_landmarks(added, store, Read(metadata=str(table)), append=True)
    check(cohort, np.concatenate([FLAT, FLAT + 1]), [*IDS, "007#2", "b", "c"])
    assert cohort["age"].values.tolist() == [1, 2, 3, 1.5, 2, 3]
    assert cohort["plot"].values.tolist() == list("456ABC")
    assert cohort["site"].values.tolist() == ["", "", "", "north", "south", "east"]
    assert cohort["source_file"].values.tolist() == ["first.csv"] * 3 + ["second.tps"] * 3
    cohort = import_landmarks(added, store, append=True)
    assert cohort["specimen"].values.tolist()[3:] == ["007#2", "b", "c", "007#3", "b#2", "c#2"]
    assert cohort["original_id"].values.tolist() == [*IDS, *["007", "b", "c"] * 2]
    assert all(name.startswith("cohort.zarr/") for name in content(store))


@pytest.mark.parametrize("added", [tps()[:-40], tps(SHAPES), tps(FLAT[:, :5])])
def test_a_refused_append_changes_nothing(store, write, added):
    before = content(store)
    with pytest.raises(isd.InfoshapeError):
        import_landmarks(write("second.tps", added), store, append=True)
    assert content(store) == before


def test_an_append_that_fails_at_any_write_changes_nothing(store, write, monkeypatch):
    before, added, writing = content(store), write("second.tps", tps()), Location.writing
    countdown = []

    def failing(location):
        if countdown and not countdown.pop():
            raise isd.InfoshapeError("disk full")
        return writing(location)

    monkeypatch.setattr(Location, "writing", failing)
    for succeeding in range(0, 100, 1 if store.path else 11):
        countdown[:] = [False] + [True] * succeeding
        try:
            import_landmarks(added, store, append=True)
        except isd.InfoshapeError:
            assert content(store) == before
        else:
            break
    assert succeeding > 10
    assert isd.load(store).sizes["specimen"] == 6


def test_append_keeps_the_frame_and_never_mixes_units(write, tmp_path):
    store = tmp_path / "skulls.zarr"
    import_landmarks(write("a.fcsv", samples.fcsv(SHAPES[0], "LPS")), store)
    check(
        import_landmarks(write("b.fcsv", samples.fcsv(SHAPES[1] * [-1, -1, 1], "RAS")), store, append=True),
        SHAPES[:2],
    )
    store = tmp_path / "wings.zarr"
    import_landmarks(write("a.tps", tps(extra="SCALE=2\n")), store)
    cohort = import_landmarks(write("b.tps", tps(ids="def", extra="SCALE=4\n")), store, append=True)
    check(cohort, np.concatenate([FLAT * 2, FLAT * 4]))
    assert "size_usable" not in cohort.attrs
    cohort = import_landmarks(write("c.tps", tps(ids="ghi")), store, append=True)
    assert cohort.attrs["size_usable"] is False
    assert "sizes cannot" in notes(cohort)


def test_append_to_an_aligned_cohort_is_refused(write, tmp_path):
    path = write("a.tps", tps(MANY, NAMES))
    isd.save(isd.align(isd.read_landmarks(path)), tmp_path / "aligned.zarr")
    with pytest.raises(isd.InfoshapeError, match="append to a raw cohort"):
        import_landmarks(path, tmp_path / "aligned.zarr", append=True)
