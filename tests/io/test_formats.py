"""Each format, as its writers write it and as people save it again."""

import re

import numpy as np
import pytest

from tests.io import samples
from tests.io.samples import ALL, FLAT, IDS, SHAPES, TEXT, check, lines, notes, tps


@pytest.mark.parametrize("name", ALL)
def test_content_decides_the_format(read, name):
    content, coordinates, ids = ALL[name]
    check(read(content, name), coordinates, ids)
    check(read(content, "no ending"), coordinates, ids)


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows": lambda text: text.encode("cp1252"),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXT)
def test_saved_again(read, name, saved):
    content, coordinates, ids = TEXT[name]
    check(read(SAVED[saved](content), name), coordinates, ids)


@pytest.mark.parametrize(
    "name", ["flat.tps", "skulls.dta", "morphologika.txt", "idav.pts", "ibug.pts", "long.tsv"]
)
def test_decimal_commas_beside_commas_in_ids(read, name):
    content, coordinates, ids = TEXT[name]
    check(read(re.sub(r"(\d)\.(\d)", r"\1,\2", content), name), coordinates, ids)


def test_another_encoding_is_named(read):
    ids = ["Череп", "Крыло", "Лист"]
    check(read(tps(ids=ids).encode("cp1251"), encoding="cp1251"), FLAT, ids)


def test_a_dim_that_contradicts_the_file(refused):
    refused(tps(), "is 2-D, but `dim` is 3", dim=3)


def test_tps_missing_landmarks_are_masked_before_scaling(read):
    shapes = FLAT.copy()
    shapes[1, [0, 4, 5]] = -1
    expected = np.where(shapes < 0, np.nan, shapes * 0.5)
    check(read(tps(shapes, extra="SCALE=0,5\n")), expected)


def test_tps_negative_coordinates_are_kept(read):
    shapes = FLAT - 40
    shapes[0, 0] = -1
    cohort = read(tps(shapes))
    check(cohort, shapes)
    assert "points at -1 are kept" in notes(cohort)
    assert np.isnan(read(tps(shapes), missing_code=-1)["coordinates"][0, 0]).all()


def test_tps_empty_scale_is_no_scale(read):
    cohort = read(tps(extra="SCALE=\n"))
    check(cohort, FLAT)
    assert "size_usable" not in cohort.attrs
    cohort = read(tps(extra="SCALE=2\n").replace("SCALE=2", "SCALE=", 1))
    check(cohort, FLAT)
    assert cohort.attrs["size_usable"] is False
    assert "only 2 of 3 specimens have a scale" in notes(cohort)


def test_tps_ids_that_hold_keywords(read):
    ids = ["radii", "scale=2", "LM"]
    check(read(tps(ids=ids)), FLAT, ids)
    check(read(tps(ids=["LM=7", "ID=4", "#POINTS=2"])), FLAT, ["LM=7", "ID=4", "#POINTS=2"])


@pytest.mark.parametrize("key", ["CURVES", "OUTLINES"])
def test_tps_curves_are_appended_on_request(read, key):
    text = "".join(
        f"LM=2\n{lines(shape[:2])}{key}=2\nPOINTS=3\n{lines(shape[2:5])}POINTS=2\n{lines(shape[5:])}SCALE=2\n"
        for shape in FLAT
    )
    fixed, whole = read(text), read(text, curve_points=True)
    check(fixed, FLAT[:, :2] * 2)
    check(whole, FLAT * 2)
    assert fixed.attrs["ignored_curve_points"] == 5
    assert whole.attrs["curves"] == [[2, 3, 4], [5, 6]]


def test_tps_outlines_alone_are_the_shape(read):
    check(read("".join(f"LM=0\nOUTLINES=1\nPOINTS=7\n{lines(shape)}" for shape in FLAT)), FLAT)


@pytest.mark.parametrize("between", ["\t", ",", ", ", ";"])
def test_tps_habits_of_other_writers(read, between):
    text = "Skulls, 2019\n" + "".join(
        f"lm = 7\t{name}\n# traced\n{lines(shape, between)}curves=0\ncomment=broken\non the left\n"
        for shape, name in zip(SHAPES, IDS, strict=True)
    )
    cohort = read(text)
    check(cohort, SHAPES, IDS)
    assert cohort["comment"].values.tolist() == ["broken"] * 3


def test_tps_image_is_the_id_where_ids_only_count(read):
    text = "".join(f"LM=7\n{lines(shape)}IMAGE=C:\\scans\\w{n}.jpg\nID={n}\n" for n, shape in enumerate(FLAT))
    cohort = read(text)
    check(cohort, FLAT, ["w0.jpg", "w1.jpg", "w2.jpg"])
    assert cohort["tps_id"].values.tolist() == ["0", "1", "2"]
    check(read(text, id_column="ID"), FLAT, "012")
    check(read(text.replace("ID=", "ID=00")), FLAT, ["000", "001", "002"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (lines(FLAT[1, :1]), "", "line 10: LM=7 is followed by 6 lines"),
        (
            "LM=7\n" + lines(FLAT[1, :1]),
            "LM=6\n",
            r"record 2 \(line 10, Müller 2\) has 6 landmarks.* 2 of 3 have 7",
        ),
        (lines(FLAT[1, :1]), "4 five\n", "line 11: 'five' is not a number"),
        (lines(FLAT[1, :1]), "4 inf\n", "line 11: 'inf' is infinite"),
        (lines(FLAT[1, :1]), "4 1e999\n", "line 11: '1e999' is infinite"),
        (lines(FLAT[1, :1]), "4\n", "line 11: expected 2 coordinates"),
        ("LM=7\n" + lines(FLAT[1, :1]), lines(FLAT[1, :1]), "line 9: ID= has lines below it"),
        ("LM=7\n" + lines(FLAT[0, :1]), lines(FLAT[0, :1]), "line 7: coordinates come before"),
        ("ID=007\n", "ID=007\nSCALE=big\n", "line 10: 'big' is not a number"),
    ],
)
def test_tps_faults_name_the_place(refused, old, new, cause):
    refused(tps().replace(old, new), cause)


@pytest.mark.parametrize(
    "text",
    [
        '" wings\n1 3B 14 0\n'
        + "".join(f"{name}\n{lines(shape)}" for name, shape in zip("abc", FLAT, strict=True)),
        "1 3E 14 0 DIM=2\n"
        + "".join(f"{lines(shape)}{name}\n" for name, shape in zip("abc", FLAT, strict=True)),
        "1 3L 14L 0\na b c\n" + " ".join(f"v{n}" for n in range(14)) + "\n" + lines(FLAT.reshape(3, -1), ","),
    ],
)
def test_nts_labels(read, text):
    check(read(text), FLAT, "abc")


def test_nts_numbers_that_run_together(read):
    rows = "".join("".join(f"{value:6.2f}" for value in row) + "\n" for row in -10 - FLAT.reshape(3, -1) // 2)
    check(read("1 3 14 0\n" + rows, "wings.nts"), -10 - FLAT // 2)


def test_nts_of_one_specimen(read):
    check(read('"skull\n1 7 3 0 dim=3\n' + lines(SHAPES[0]), "skull.nts"), SHAPES[:1], ["skull"])


def test_nts_missing_code_is_matched_whole(read):
    shapes = SHAPES.copy()
    shapes[0, 0], shapes[0, 1] = 77, 1.77
    check(read(samples.nts(shapes).replace("9999", "77")), np.where(shapes == 77, np.nan, shapes))


def test_nts_faults(refused, read):
    text = '" no DIM\n1 3 12 0\n' + lines(FLAT[:, :6].reshape(3, -1))
    refused(text, "set `dim`")
    check(read(text, dim=2), FLAT[:, :6])
    refused(text.rsplit(" ", 1)[0], "36 numbers, but the file holds 35; row 3")
    refused('" sizes\n1 3 1 0\n1 2 3\n', "3 x 1 matrix")
    refused('" distances\n2 3 3 0\n0 1 0 2 3 0\n', "not a rectangular matrix")


def test_morphologika_columns_and_faults(read, refused):
    cohort = read(samples.morphologika())
    assert cohort["group"].values.tolist() == ["north", "south", "south"]
    assert cohort["sex"].values.tolist() == ["f", "m", "f"]
    assert cohort["age"].values.tolist() == [3, 4, 5]
    refused(samples.morphologika().replace(lines(SHAPES[1, :1]), ""), "individual 2 has 18 coordinates")


def test_slicer_frames_and_undefined_points(write):
    import infoshape_dask as isd

    ras = SHAPES * [-1, -1, 1]
    files = [
        write("a.fcsv", samples.fcsv(SHAPES[0], "1", statuses="2022223")),
        write("b.fcsv", samples.fcsv(ras[1], "0").replace(",,,2,0", ",,\r,2,0")),
        write("c.mrk.json", samples.markups(ras[2], "RAS", undefined=[3])),
    ]
    expected = SHAPES.copy()
    expected[0, [1, 6]] = expected[2, 3] = np.nan
    check(isd.read_landmarks(files), expected, "abc")


def test_slicer_curves(read):
    text = samples.markups(SHAPES[0, :4], curve=SHAPES[0, 4:])
    check(read(text), SHAPES[:1, :4])
    cohort = read(text, curve_points=True)
    check(cohort, SHAPES[:1])
    assert cohort.attrs["curves"] == [[4, 5, 6]]


def test_meshlab_inactive_point_is_missing(read):
    cohort = read(samples.picked(inactive="c"))
    assert cohort["coordinates"].isnull().all("axis").values.tolist() == [[name == "c" for name in "abcdefg"]]


def test_stereomorph_pixels_and_curves(read):
    check(read(samples.stereomorph(scaled=False)), FLAT[:1] * 4)
    check(read(samples.stereomorph(), curve_points=True), np.array([[*FLAT[0], (1, 2), (3, 4)]]))


@pytest.mark.parametrize(
    "name", ["idav.pts", "ibug.pts", "shapes.txt", "points.pp", "points.mrk.json", "array.npy"]
)
def test_a_file_that_is_cut_short_is_refused(refused, name):
    content = ALL[name][0]
    refused(content[: len(content) * 2 // 3], "", name)


def test_npy_kinds(read, refused):
    def npy(array):
        return samples.binary(lambda file: np.save(file, array))

    check(read(npy(np.asfortranarray(SHAPES).astype(">f4"))), SHAPES.astype("float32"))
    check(read(npy(FLAT[0].astype(int))), FLAT[:1] // 1)
    check(read(npy(FLAT[:, :6].reshape(3, -1)), dim=2), FLAT[:, :6])
    refused(npy(FLAT[:, :6].reshape(3, -1)), "set `dim`")
    refused(npy(np.ones((7, 2, 5))), "transpose")
    refused(npy(np.array([[{}, {}]])), "not coordinates")
    refused(npy(np.where(FLAT[1, 0, 0] == FLAT, np.inf, FLAT)), "specimen 2 has an infinite value")
