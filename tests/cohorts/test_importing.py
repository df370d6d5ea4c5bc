"""Large files in pieces, and stores that grow."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from zarr.storage import StorePath

import infoshape_dask as isd
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.cohorts.reading import Read
from infoshape_dask.io.location import Location
from tests.io import samples
from tests.io.samples import FLAT, IDS, SHAPES, binary, check, csv, long_table, notes, tps, wide_table
from tests.jobs.commands import started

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


@pytest.fixture(params=["disk", pytest.param("bucket", marks=pytest.mark.site)])
def store(request, write, tmp_path):
    root = Location(tmp_path / "stores" if request.param == "disk" else request.getfixturevalue("s3"))
    import_landmarks(
        write("first.csv", csv(wide_table().assign(age=[1, 2, 3], plot=[4, 5, 6]))), root / "cohort.zarr"
    )
    return root / "cohort.zarr"


def content(store):
    """What a reader finds there."""
    return isd.load(store).compute()


def as_xarray_reads(store):
    return xr.open_zarr(StorePath(*store.zarr_store()), consolidated=False).compute()


def test_append(store, write):
    table = write("sites.csv", "id,age,plot,site\n007,1.5,A,north\nb,2,B,south\nc,3,C,east\n")
    added = write("second.tps", tps(FLAT + 1, ["007", "b", "c"]))
    cohort = import_landmarks(added, store, Read(metadata=str(table)), append=True)
    check(cohort, np.concatenate([FLAT, FLAT + 1]), [*IDS, "007#2", "b", "c"])
    assert cohort["age"].values.tolist() == [1, 2, 3, 1.5, 2, 3]
    assert cohort["plot"].values.tolist() == list("456ABC")
    assert cohort["site"].values.tolist() == ["", "", "", "north", "south", "east"]
    assert cohort["source_file"].values.tolist() == ["first.csv"] * 3 + ["second.tps"] * 3
    cohort = import_landmarks(write("second.tps", tps(FLAT + 2, ["007", "b", "c"])), store, append=True)
    assert cohort["specimen"].values.tolist()[3:] == ["007#2", "b", "c", "007#3", "b#2", "c#2"]
    assert cohort["original_id"].values.tolist() == [*IDS, *["007", "b", "c"] * 2]
    for name, variable in as_xarray_reads(store).variables.items():
        np.testing.assert_equal(variable.values.tolist(), cohort[name].values.tolist())


def test_content_that_is_already_there_is_skipped(store, write, caplog):
    import_landmarks(write("in/second.tps", tps(FLAT + 1, "def")), store, append=True)
    write("in/copy.tps", tps(FLAT + 1, "def"))
    folder = write("in/sites.csv", "id,site\nd,north\n").parent
    assert import_landmarks(folder, store, append=True).sizes["specimen"] == 6
    assert "already has their content: copy.tps, second.tps" in caplog.text
    write("in/third.tps", tps(FLAT + 2, "ghi"))
    assert import_landmarks([folder.parent / "first.csv", folder], store, append=True).sizes["specimen"] == 9


def test_open_readers_keep_their_cohort_while_columns_change_type(store, write):
    readers = [(isd.load(store), content(store))]
    for number, age in enumerate([7, 7.5, "old"]):
        table = wide_table(FLAT + number + 1, [f"{number}{name}" for name in "abc"]).assign(age=age)
        readers.append((import_landmarks(write("more.csv", csv(table)), store, append=True), content(store)))
    assert [reader["age"].dtype.kind for reader, _ in readers] == list("iifO")
    for reader, expected in readers[1:]:
        xr.testing.assert_identical(reader.compute(), expected)
    xr.testing.assert_identical(readers[0][0].coordinates.compute(), readers[0][1].coordinates)


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_appends_is_one_import_and_rewrites_no_full_chunk(write, tmp_path, seed):
    cuts = np.unique([0, *np.random.default_rng(seed).integers(1, 120, 4), 120])
    files = [write(f"{a}.tps", tps(MANY[a:b], NAMES[a:b])) for a, b in pairwise(cuts)]
    store, chunks = tmp_path / "cohort.zarr", Location(tmp_path / "cohort.zarr/coordinates")
    with dask.config.set({"infoshape.block-bytes": 16 * 7 * 2 * 8}):
        for file in files:
            before = chunks.files()
            cohort = import_landmarks(file, store, append=file != files[0])
            assert len(before.items() - chunks.files().items()) <= 2  # the last chunk, and the metadata
    xr.testing.assert_equal(cohort.compute(), isd.read_landmarks(files))


def test_a_cohort_of_format_version_1_can_be_appended_to(write, tmp_path):
    store = shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/cohort.zarr", tmp_path / "cohort.zarr")
    old = isd.load(store)
    cohort = import_landmarks(write("new.tps", tps(MANY[:4, :6], NAMES[:4])), store, append=True)
    xr.testing.assert_equal(
        cohort.isel(specimen=slice(30))[["coordinates", "site"]], old[["coordinates", "site"]]
    )
    np.testing.assert_array_equal(cohort.coordinates[30:], MANY[:4, :6])
    assert json.loads((store / "zarr.json").read_text())["attributes"]["format_version"] == 2


def test_appends_at_once_lose_nothing(store, write):
    files = [write(f"{n}.tps", tps(MANY[n : n + 40, :7], NAMES[n : n + 40])) for n in (0, 40, 80)]
    for process in [started("import", file, "-o", store, "--append") for file in [*files, files[0]]]:
        assert process.wait() == 0, process.stdout.read()
    check(isd.load(store).isel(specimen=slice(3, None)).sel(specimen=NAMES), MANY, NAMES)
    assert isd.load(store).sizes["specimen"] == 123


KILLED_AT_A_WRITE = """
import os, signal, sys
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.io.location import Location

file, store, ending, append = sys.argv[1:]
write = Location.write
Location.write = lambda self, content: (
    os.kill(os.getpid(), signal.SIGKILL) if self.url.endswith(ending) else write(self, content)
)
import_landmarks(file, store, append=bool(append))
"""


@pytest.mark.parametrize(
    ("ending", "append", "visible"),
    [(".zarr/zarr.json", "", None), (".zarr/zarr.json", "yes", 3), ("specimen/zarr.json", "yes", 6)],
)
def test_a_killed_import_can_be_repeated(store, write, ending, append, visible):
    file, store = write("second.tps", tps(FLAT + 1, "def")), store if append else store.parent / "new.zarr"
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_WRITE, file, store.url, ending, append])
    assert killed.returncode == -signal.SIGKILL
    if append:
        assert content(store).sizes["specimen"] == visible
    expected = np.concatenate([FLAT, FLAT + 1]) if append else FLAT + 1
    check(import_landmarks(file, store, append=bool(append)), expected)
    np.testing.assert_allclose(as_xarray_reads(store).coordinates, expected)


@pytest.mark.parametrize("added", [tps()[:-40], tps(SHAPES), tps(FLAT[:, :5])])
def test_a_refused_append_changes_nothing(store, write, added):
    before = content(store)
    with pytest.raises(isd.InfoshapeError):
        import_landmarks(write("second.tps", added), store, append=True)
    xr.testing.assert_identical(content(store), before)


def test_an_append_that_fails_at_any_write_adds_all_or_nothing(store, write, monkeypatch):
    before, added, writing = content(store), write("second.tps", tps(ids="def")), Location.writing
    countdown = []

    def failing(location):
        if threading.current_thread().name != "lease" and countdown and not countdown.pop():
            raise isd.InfoshapeError("disk full")
        return writing(location)

    monkeypatch.setattr(Location, "writing", failing)
    monkeypatch.setitem(
        dask.config.config, "infoshape", {"lease-seconds": 3}
    )  # a failed release leaves the claim
    for succeeding in range(0, 100, 1 if store.path else 4):
        countdown[:] = [False] + [True] * succeeding
        try:
            import_landmarks(added, store, append=True)
        except isd.InfoshapeError:
            xr.testing.assert_equal(content(store).coordinates[:3], before.coordinates)
            assert content(store).identical(before) or content(store).sizes["specimen"] == 6
        else:
            break
    assert succeeding > 8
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
