"""Placeholders, stray cells, counters and bad files."""

import numpy as np
import pytest

import infoshape_dask as isd
from infoshape_dask.cohorts.reading import Read, with_metadata
from tests.io import samples
from tests.io.samples import FLAT, IDS, SHAPES, check, csv, lines, long_table, notes, tps, wide_table

NAMES = [f"w{n}" for n in range(30)]
WINGS = (FLAT[0] + 200 + np.random.default_rng(0).normal(0, 1, (30, 7, 2))).round(2)


@pytest.mark.parametrize("code", [-1, 0, -99, 999])
@pytest.mark.parametrize("shift", [0, -250])
@pytest.mark.parametrize("table", [wide_table, long_table])
def test_placeholders_are_missing(read, table, shift, code):
    shapes, expected = WINGS + shift, WINGS + shift
    shapes[::3, 1], expected[::3, 1] = code, np.nan
    check(read(csv(table(shapes, NAMES))), expected)


def test_real_points_at_such_places_are_kept(read):
    registered = WINGS - WINGS[:, :1]
    partly = np.concatenate([registered[:10], WINGS[10:]])
    pixels = (WINGS - WINGS[0, 0]).round()
    pixels[:3, 0] = [[0], [-1], [0]]
    for shapes in registered, partly, pixels:
        check(read(csv(wide_table(shapes, NAMES))), shapes)
    shapes = WINGS.copy()
    shapes[0, 0] = 0
    check(cohort := read(csv(wide_table(shapes, NAMES))), shapes)
    assert "has landmark 1 there" in notes(cohort)
    shapes[1, 0] = 0
    check(read(csv(wide_table(shapes, NAMES)), missing_code=9999), shapes)


def test_undigitised_records_in_any_piece(read, small_pieces):
    records = [tps(shape[None], [name], "SCALE=2\n") for shape, name in zip(WINGS, NAMES, strict=True)]
    records[:3] = ["LM=0\nID=w0\n" + "COMMENT=later\n" * 120, "LM=0\nID=w1\n", tps(WINGS[:1] * 0, ["w2"])]
    expected = WINGS * 2
    expected[:3] = np.nan
    check(cohort := read("".join(records)), expected, NAMES)
    assert not notes(cohort)


def test_undigitised_files(write, refused):
    files = [
        write("a.tps", "LM=0\nID=a\n"),
        write("b.tps", tps(SHAPES)),
        write("c.json", samples.markups([])),
    ]
    blank = np.full((1, 7, 3), np.nan)
    check(isd.read_landmarks(files), np.concatenate([blank, SHAPES, blank]), ["a", *IDS, "c"])
    refused("LM=0\nID=a\n", "holds no landmarks")


@pytest.mark.parametrize(
    "stray", ["#DIV/0!", "#WERT!", "#¡VALOR!", "Err:502", "unknown", "Inf", "ca. 4", "12?"]
)
def test_a_stray_cell_leaves_a_column_numeric(read, write, stray):
    ages = [*range(29), stray]
    table = write("ages.csv", csv(wide_table(WINGS, NAMES)[["id"]].assign(age=ages)))
    for cohort in (
        read(csv(long_table(WINGS, NAMES).assign(age=np.repeat(ages, 7)))),
        read(tps(WINGS, NAMES), metadata=table),
    ):
        np.testing.assert_array_equal(cohort["age"], [*range(29), np.nan])
        assert f"age is blank where it holds {stray!r} (specimen w29" in notes(cohort)


def test_names_among_numbers_stay_text(read):
    columns = {
        "animal": [*map(str, range(29)), "12b"],
        "dose": ["1", "2", "control"] * 10,
        "tag": ["#a1"] * 30,
    }
    cohort = read(csv(wide_table(WINGS, NAMES).assign(**columns)))
    assert {name: cohort[name].values.tolist() for name in columns} == columns
    assert notes(cohort) == "animal is kept as text, not numbers, for '12b' (specimen w29, line 31)"


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        (tps(ids="123"), "ID"),
        (tps(ids="239"), "ID"),
        (csv(wide_table(ids=list("123"))), "row"),
        (csv(wide_table(ids=list("012"))), "ID"),
    ],
    ids=["counter", "part of a counter", "row numbers", "one apart"],
)
def test_a_counter_is_a_key_only_if_it_is_named(read, write, text, heading):
    table = write("sites.csv", f"{heading},site\n1,a\n2,b\n3,c\n")
    with pytest.raises(isd.InfoshapeError, match=f"set `metadata_id` to {heading}"):
        read(text, metadata=table)
    with pytest.raises(isd.InfoshapeError, match="`metadata_id`"):
        with_metadata(read(text, "wings.tps" if "LM" in text else "wings.csv"), Read(metadata=str(table)))
    assert read(text, metadata=table, metadata_id=heading).sel(specimen="2")["site"] == "b"


def test_numbered_specimens_of_two_tables_are_joined(read, write):
    cohort = read(csv(wide_table(ids=list("312"))), metadata=write("sites.csv", "id,site\n1,a\n2,b\n3,c\n"))
    assert cohort["site"].values.tolist() == list("cab")


def test_metadata_by_the_names_of_files(write):
    files = [write(f"{name}.tps", f"LM=7\n{lines(FLAT[0])}ID=wing {name}\n") for name in "ab"]
    cohort = isd.read_landmarks(
        files, metadata=write("sites.csv", "file,site\nold/b.tps,east\nold/a.tps,west\n")
    )
    assert cohort["site"].values.tolist() == ["west", "east"]


def test_bad_files_are_named_at_once_or_skipped(write):
    bad = {"cut.tps": tps()[:60], "empty.tps": "", "short.tps": tps(FLAT[:, :6])}
    for name, text in (bad | {"a.tps": tps(), "b.tps": tps(ids="def")}).items():
        folder = write(f"wings/{name}", text).parent
    with pytest.raises(
        isd.InfoshapeError, match=r"(?s)3 files.*cut\.tps.*empty\.tps.*short\.tps.*`skip_bad_files`"
    ):
        isd.read_landmarks(folder)
    cohort = isd.read_landmarks(folder, skip_bad_files=True)
    check(cohort, np.concatenate([FLAT, FLAT]))
    assert "skipped, as they are bad: cut.tps, empty.tps, short.tps" in notes(cohort)


def test_a_pattern_that_backtracks_is_given_up(read, monkeypatch):
    monkeypatch.setattr("infoshape_dask.cohorts.patterns._SECONDS", 0.05)
    with pytest.raises(isd.InfoshapeError, match="takes too long"):
        read(tps(ids=["a" * 80 + "b", "c", "d"]), id_pattern="(?P<a>(a|aa)+)+$")
