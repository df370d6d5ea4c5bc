"""Tables in which a row is not one specimen or one landmark of it; and the formats of 3-D digitisers."""

import numpy as np
import pandas as pd
import pytest

import infoshape_dask as isd
from tests.io import samples
from tests.io.samples import FLAT, IDS, POINTS, SHAPES, binary, check, csv, lines, notes, viewbox, wide_table

ALIKE = (FLAT[0] + np.random.default_rng(0).normal(0, 1, (4, 7, 2))).round(2)


def test_specimens_in_columns(read):
    table = wide_table().assign(sex=list("fmf")).set_index("id").T
    split = viewbox().assign(point=np.repeat(POINTS, 3), Name=list("xyz") * 7)[["point", "Name", *IDS]]
    cohort = read(csv(table, index=True))
    check(cohort, FLAT, IDS)
    assert cohort["sex"].values.tolist() == list("fmf")
    check(read(csv(table, index=True, index_label=False, sep=" ", quoting=2)), FLAT, IDS)
    check(read(csv(viewbox(), header=False)), SHAPES, ["data_1", "data_2", "data_3"])
    check(read("Skulls\n" + csv(viewbox(), index=True, sep=";", decimal=",")), SHAPES, IDS)
    check(read(binary(lambda file: viewbox().to_excel(file, index=False))), SHAPES, IDS)
    check(read(csv(split)), SHAPES, IDS)


def test_a_mistyped_label_loses_no_landmark(refused):
    refused(csv(viewbox()).replace("X eye", "eye"), "landmark eye has the columns y, z")
    refused(samples.TEXT["mice.csv"][0].replace("eye", "eyes", 3), "only one of the animals a and b")


def test_specimens_named_like_coordinates_stay_rows(read):
    ids, shapes = ["x1", "y1", "x2", "y2", "x3", "y3"], np.concatenate([FLAT, FLAT + 1])
    check(read(csv(wide_table(shapes, ids))), shapes, ids)


def side_by_side(shapes, heading, first=""):
    names = [
        heading.format(axis="XY"[at], number=at + 1, name=f"s{n}")
        for n in range(len(shapes))
        for at in (0, 1)
    ]
    table = pd.DataFrame(np.hstack(shapes), np.arange(shapes.shape[1]) + 1, names)
    return csv(table, index=True, index_label=first)


@pytest.mark.parametrize(
    ("heading", "first"), [("{axis}.{name}", ""), ("X{number}.{name}", ""), ("{name}_{axis}", "Landmark")]
)
def test_a_pair_of_columns_for_each_specimen(read, heading, first):
    text = side_by_side(ALIKE, heading, first)
    check(read(text), ALIKE, ["s0", "s1", "s2", "s3"])
    check(read(text, specimens_in="rows"), ALIKE.swapaxes(0, 1))


def test_rows_under_such_headings_may_be_specimens(read):
    text = side_by_side(ALIKE.swapaxes(0, 1), "{axis}.{name}")
    check(read(text), ALIKE)
    check(read(text, specimens_in="columns"), ALIKE.swapaxes(0, 1))


@pytest.mark.parametrize(
    ("label", "ids"),
    [
        ("w{n}.tif:{name}", ["w0.tif", "w1.tif", "w2.tif"]),
        ("all.tif:000{n}-001{at}-0120", ["all.tif:0000", "all.tif:0001", "all.tif:0002"]),
        ("all.tif:001{at}-0120:w{n}", ["all.tif:w0", "all.tif:w1", "all.tif:w2"]),
        ("one.tif:001{n}-0120", ["one.tif:0010-0120", "one.tif:0011-0120", "one.tif:0012-0120"]),
    ],
)
def test_imagej_labels(read, label, ids):
    rows = [
        (7 * n + at + 1, label.format(n=n, at=at, name=POINTS[at]), *FLAT[n, at])
        for n in range(3)
        for at in range(7)
    ]
    check(read(" \tLabel\tX\tY\n" + lines(rows, "\t")), FLAT, ids)


def test_slices_of_a_stack_are_not_fused(read, refused):
    text = "Label,X,Y,Slice\n" + lines([("all.tif", *at, n + 1) for n in range(3) for at in FLAT[n]], ",")
    refused(text, "column Slice may hold the specimen ids")
    check(read(text, id_column="Slice"), FLAT, "123")


def test_blocks_of_unequal_length(read, refused):
    refused(
        "\n".join(map(lines, [*FLAT, FLAT[0, :6]])),
        "block 4 between empty lines has 6 rows, but 3 of 4 have 7",
    )
    cohort = read(lines(FLAT[0, :3]) + "\n" + lines(FLAT[0, 3:]))
    check(cohort, FLAT[:1])
    assert "read as one specimen" in notes(cohort)


def test_amira_with_two_sets(read, refused):
    text = (
        samples.amira().replace("@1\n", "@1\nMarkers { float[3] Coordinates2 } @2\n", 1)
        + "@2\n"
        + lines(SHAPES[1])
    )
    refused(text, "set `array` to one of: Coordinates, Coordinates2")
    check(read(text, array="Coordinates2"), SHAPES[1:2])
    refused(samples.amira().removesuffix(lines(SHAPES[0, 6:])), "declares 7 landmarks, but holds 6")


def test_checkpoint_marks_or_deletes_missing_landmarks(write):
    rows = samples.checkpoint(SHAPES[1]).split("\n")
    files = [
        write("a.ckpt", samples.checkpoint(states="NMNNNNN")),
        write("b.ckpt", "\n".join(row for row in rows if '"jaw"' not in row)),
    ]
    expected = SHAPES[:2].copy()
    expected[0, 1] = expected[1, 4] = np.nan
    check(cohort := isd.read_landmarks(files), expected)
    assert cohort.attrs["unit"] == "mm"


def test_morphologika_wireframe(read):
    assert read(samples.morphologika() + "2 7\n[polygons]\n1 2 3\n").attrs["links"] == [
        ["1", "2"],
        ["2", "7"],
    ]
