"""Long and wide tables, and plain ones."""

import numpy as np
import pandas as pd
import pytest

from infoshape_dask.io.spreadsheet import csv_bytes
from infoshape_dask.io.tables import read_table
from tests.io.samples import FLAT, IDS, SHAPES, binary, check, csv, lines, long_table, notes, wide_table

SAVED = {
    "semicolons": lambda table: csv(table, sep=";", decimal=","),
    "quoted decimal commas": lambda table: csv(table, decimal=","),
    "spaces": lambda table: csv(table, sep=" "),
    "bars": lambda table: csv(table, sep="|"),
    "all quoted": lambda table: csv(table, quoting=1),
    "capitals": lambda table: csv(table.rename(columns=str.upper)),
    "units": lambda table: csv(table.rename(columns=lambda name: name + " (mm)" * (name[0] in "xy"))),
    "units on a second line": lambda table: csv(table.rename(columns=lambda name: f"{name}\n(px)")),
    "row of units": lambda table: csv(table).replace(
        "\n", "\n,," + ",".join(["mm"] * (table.shape[1] - 2)) + "\n", 1
    ),
    "columns reversed": lambda table: csv(table.iloc[:, ::-1]),
    "title": lambda table: "Wings, June 2020\n\n" + csv(table),
    "padded title": lambda table: "Wings" + ";" * (table.shape[1] - 1) + "\n" + csv(table, sep=";"),
    "separator line": lambda table: "sep=;\n" + csv(table, sep=";"),
    "empty cells": lambda table: csv(table).replace("\n", ",,\n") + "," * (table.shape[1] + 1) + "\n",
    "space after commas": lambda table: csv(table, sep=";").replace(";", "; "),
    "R's write.csv": lambda table: csv(table, index=True, quoting=2),
    "R's write.csv twice": lambda table: csv(table, index=True, index_label="X"),
    "R's write.table": lambda table: csv(table, index=True, index_label=False, sep=" ", quoting=2),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("table", [long_table, wide_table])
def test_saved_in_other_ways(read, table, saved):
    check(read(SAVED[saved](table())), FLAT, IDS)


@pytest.mark.parametrize(
    "heading",
    [
        "{axis}{number}",
        "{number}.{axis}",
        "X{number}.{axis}",
        "LM{number}{axis}",
        "{axis}_{number}",
        "Raw{axis}{number}",
    ],
)
@pytest.mark.parametrize("shapes", [FLAT, SHAPES])
def test_wide_columns_are_matched_by_name(read, heading, shapes):
    check(read(csv(wide_table(shapes, heading=heading).sample(frac=1, axis=1, random_state=0))), shapes, IDS)


def test_wide_headers_of_spreadsheets(read):
    rows = lines([("abc"[n], *shape.ravel()) for n, shape in enumerate(FLAT)], ",")
    merged = "," + ",".join(f"{name}," for name in "pqrstuv") + "\n"
    cohort = read(merged + rows)
    check(cohort, FLAT, "abc")
    assert cohort["landmark"].values.tolist() == list("pqrstuv")
    check(read(merged + "id" + ",x,y" * 7 + "\n" + rows), FLAT, "abc")
    check(read("id,X,Y," + ",".join(f"X.{n},Y.{n}" for n in range(1, 7)) + "\n" + rows), FLAT, "abc")


def test_morphoj_export_prefers_raw_coordinates(read):
    table = pd.DataFrame({"Id": IDS, "Centroid Size": [1.5, 2, 3]})
    for prefix, shapes in ("ProcCoord", FLAT / 100), ("RawCoord", FLAT):
        table[[f"{prefix}{n + 1}" for n in range(14)]] = shapes.reshape(3, -1)
    cohort = read(csv(table, sep="\t"))
    check(cohort, FLAT, IDS)
    assert set(cohort.data_vars) == {"coordinates", "source_file", "Centroid Size"}


def test_a_bare_matrix_needs_its_dimension(read, refused):
    flat = FLAT.reshape(3, -1)
    refused(lines(flat), "set `dim`")
    check(read(lines(flat), dim=2), FLAT, ["data_1", "data_2", "data_3"])
    check(read(csv(wide_table(), header=False, sep="\t"), dim=2), FLAT, IDS)
    check(read(csv(wide_table(ids=["12", "007", "12b"]), header=False), dim=2), FLAT, ["12", "007", "12b"])
    check(read(csv(wide_table(ids=["12", "7", "9"]), header=False), dim=2), FLAT, ["12", "7", "9"])
    check(read(csv(pd.DataFrame(flat), index=True), dim=2), FLAT, "012")
    check(read(csv(pd.DataFrame(flat, columns=[f"V{n + 1}" for n in range(14)])), dim=2), FLAT)
    with_size = read(lines(np.column_stack([flat, [155.5, 160, 170]])), dim=2)
    check(with_size, FLAT)
    refused(lines(np.column_stack([[1, 1, 1], flat])), "coordinate_columns", dim=2)
    refused(
        lines([(4 * n + 3, *row, 150.5) for n, row in enumerate([*flat, *flat])]), "coordinate_columns", dim=2
    )
    sparse = read("a,1.5,2.5" + "," * 12 + "\n" + csv(wide_table(), header=False), dim=2)
    assert sparse["specimen"].values.tolist() == ["a", *IDS]
    assert with_size["column_15"].values.tolist() == [155.5, 160, 170]


@pytest.mark.parametrize(
    "text",
    [
        lines(SHAPES[0]),
        lines([(n + 1, *point) for n, point in enumerate(SHAPES[0])], "\t"),
        lines([(name, *point) for name, point in zip("abcdefg", SHAPES[0], strict=True)], ","),
        "label,l,p,s,defined\n" + lines([(f"F-{n}", *point, 1) for n, point in enumerate(SHAPES[0])], ","),
        " ,Label,X,Y,Z\n" + lines([(n + 1, "skull", *point) for n, point in enumerate(SHAPES[0])], ","),
    ],
)
def test_one_specimen_as_a_list_of_points(read, text):
    check(read(text, "skull.csv"), SHAPES[:1], ["skull"])


def test_unknown_headings_are_asked_for(read, refused):
    table = long_table().sample(frac=1, random_state=1).sort_values("specimen", kind="stable")
    table.columns = ["Tier", "Punkt", "rechts", "hoch"]
    refused(csv(table), "coordinate_columns")
    refused(csv(table), "set `id_column`", coordinate_columns=["rechts:hoch"])
    refused(csv(table), "set `landmark_column`", coordinate_columns=["3", "4"], id_column="tier")
    told = {"coordinate_columns": ["rechts", "hoch"], "id_column": "Tier", "landmark_column": "Punkt"}
    check(read(csv(table), **told), FLAT, IDS)
    refused(csv(table), "has no column 'Art'", **told | {"id_column": "Art"})


def test_doubtful_wide_columns_are_asked_for(read, refused):
    text = csv(wide_table(heading="LM{number}_{axis}").assign(centroid_x=1.0, centroid_y=2.0))
    refused(text, "centroid_x, centroid_y may or may not be coordinates")
    check(read(text, coordinate_columns=["LM1_x:LM7_y"]), FLAT, IDS)
    refused(csv(wide_table().drop(columns="y7")), "landmark 7 has the columns x, not x, y")
    refused("id,x1,y1,x2,y2\na,1,2,3,4\n", "coordinate_columns")
    refused("id,length,width\na,1,2\nb,3,4\n", "no columns are headed as coordinates")


def test_long_rows_come_in_any_order(read):
    cohort = read(csv(long_table().sample(frac=1, random_state=0)))
    check(cohort.sel(specimen=IDS), FLAT)
    check(read(csv(long_table().sort_values("landmark", kind="stable"))), FLAT, IDS)


def test_long_without_a_column_of_landmarks(read, refused):
    table = long_table().drop(columns="landmark")
    check(read(csv(table)), FLAT, IDS)
    refused(csv(table.drop(index=8)), "specimen Müller 2 has 6 rows, but 2 of 3 have 7")
    refused(csv(table.sample(frac=1, random_state=0)), "not together")


def test_long_ids_and_labels_on_the_first_row_only(read):
    table = long_table().assign(sex=np.repeat(["f", "m", "f"], 7))
    table.loc[table["landmark"] > 1, ["specimen", "sex"]] = ""
    cohort = read(csv(table))
    check(cohort, FLAT, IDS)
    assert cohort["sex"].values.tolist() == ["f", "m", "f"]


def test_missing_values(read):
    table, expected = long_table().astype(object), FLAT.copy()
    table.loc[:3, ["x", "y"]] = [["NA", "NA"], ["", "#N/A"], [9999, 9999], [-5, -5]]
    expected[0, :4] = expected[1, 1] = np.nan
    cohort = read(csv(table.drop(index=8)), missing_code=-5)
    check(cohort, expected, IDS)
    assert "Müller 2 has no row for landmark 2" in notes(cohort)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("007,3,1.5,2.5", "line 23: specimen 007 has landmark 3 twice"),
        ("new,1,1.5,tall", "line 23: 'tall' is not a number"),
        ("new,1,-Inf,2", "line 23: '-Inf' is infinite"),
        ("new,1,1.5", "line 23: has 3 cells"),
        ("new,1,1,5,2,5", "line 23: has 6 cells"),
        ("Total,84,700,800", "line 23: this row of totals"),
        ("new,1b,1,2", "only specimen new has a landmark '1b'"),
        ("new,,1,2", "line 23: the landmark's name is empty"),
    ],
)
def test_long_faults_name_the_line(refused, row, cause):
    refused(csv(long_table()) + row, cause)


def test_commas_that_could_mark_thousands(read, refused):
    text = "x\ty\n1,250\t987\n2,500\t12\n3\t4\n"
    refused(text, "line 2: the comma in '1,250' may mark decimals or thousands; set `decimal`")
    assert read(text, decimal=".")["coordinates"][0, 0, 0] == 1250
    assert read(text, decimal=",")["coordinates"][0, 0, 0] == 1.25
    assert read(text.replace("987", "9.87"))["coordinates"][0, 0, 0] == 1250
    assert read("x;y\n1.250,5;9,87\n1;2\n3;4\n")["coordinates"][0, 0, 0] == 1250.5
    refused("x;y\n1.250;9,87\n1;2\n3;4\n", "line 2: '1.250' is not a number")


def test_points_that_could_mark_thousands(read, refused):
    pixels = FLAT * 100 // 1
    text = csv(long_table(pixels), sep=";", float_format=lambda value: f"{value:,.0f}".replace(",", "."))
    refused(text, "may mark decimals or thousands; set `decimal`")
    check(read(text, decimal=","), pixels)


def test_user_columns_keep_their_types(read):
    columns = {
        "age": [3, 4, 5],
        "mass": ["1,5", "NA", "2"],
        "plot": ["01", "02", "10"],
        "centroid_size": [1, 2, 3],
    }
    table = long_table().assign(kind=list("abcdefg") * 3, **{k: np.repeat(v, 7) for k, v in columns.items()})
    cohort = read(csv(table))
    assert cohort["age"].dtype == np.int64
    np.testing.assert_array_equal(cohort["mass"], [1.5, np.nan, 2])
    assert cohort["plot"].values.tolist() == ["01", "02", "10"]
    assert cohort["centroid_size_input"].values.tolist() == [1, 2, 3]
    assert "vary within a specimen are left out: kind" in notes(cohort)


def test_parquet_keeps_float32(read):
    shapes = FLAT.astype("float32")
    check(read(binary(long_table(shapes).to_parquet)), shapes, IDS)


def test_excel_sheets(read, refused):
    def workbook(file):
        with pd.ExcelWriter(file) as book:
            pd.DataFrame({"notes": ["digitised in June"]}).to_excel(book, sheet_name="About", index=False)
            long_table().to_excel(book, sheet_name="Left")
            wide_table(FLAT * 2).to_excel(book, sheet_name="Right")

    refused(binary(workbook), "set `sheet` to one of: Left, Right")
    check(read(binary(workbook), sheet="Right"), FLAT * 2, IDS)
    refused(b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx")


def test_plain_tables(write):
    table = read_table(write("sliders.csv", "Sliders\nbefore;slide;after\n1;2;3\n2;3;4\n"))
    assert {name: values.tolist() for name, values in table.items()} == {
        "before": [1, 2],
        "slide": [2, 3],
        "after": [3, 4],
    }
    table = read_table(write("bare.txt", "1 2 3\n2 3 4\n"))
    assert {name: values.tolist() for name, values in table.items()} == {
        "1": [1, 2],
        "2": [2, 3],
        "3": [3, 4],
    }


def test_csv_keeps_text_as_text(write):
    text = ["=1+1", "+x", "-2+3", "@SUM(A1)", "'=quoted", "a;=b", 'say "hi"\nthere', "-5", "plain"]
    content = csv_bytes({"=name": np.array(text, object), "value": np.arange(9) - 0.5})
    written = pd.read_csv(write("out.csv", content), dtype=str)
    assert written["'=name"].tolist() == ["'" + cell for cell in text[:5]] + text[5:]
    assert b'"a;=b"' in content
    table = read_table(write("out.csv", content))
    assert table["=name"].tolist() == text
    assert table["value"][0] == -0.5
