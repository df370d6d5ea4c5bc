"""Files as laboratories saved them, against their indexes."""

import csv
import re

import numpy as np
import pytest

import infoshape_dask as isd

# Rows of these could be 2-D or 3-D landmarks.
NEED_DIM = {"nts_mosquito_B_labels.nts", "morphoj_style_wings.txt", "wide_turtles_trailing_size.txt"}
REASONS = {
    "tps_bees_one_short.TPS": "record 246 .* has 8 landmarks.* 443 of 444 have 9",
    "nts_mosquito_fixed_width.nts": "25400 numbers, but the file holds 25320; row 127",
    "nts_centroid_sizes.NTS": "214 x 1 matrix",
    "morphoj_export_sizes_only.txt": "no columns are headed as coordinates",
    "xlsx_linear_measurements.xlsx": "no columns are headed as coordinates",
}


def index(folder):
    with (folder / "INDEX.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def missing(coordinates):
    return np.isnan(coordinates).any(axis=2).sum()


@pytest.mark.parametrize("number", range(33))
def test_files(data, number):
    row = index(data / "files")[number]
    path = data / "files" / row["file"]
    if row["expect"] == "refuse" or path.name in NEED_DIM:
        with pytest.raises(isd.InfoshapeError, match=f"{path.name}.*{REASONS.get(path.name, 'set `dim`')}"):
            isd.read_landmarks(path)
    if row["expect"] == "refuse":
        return
    cohort = isd.read_landmarks(path, dim=int(row["dim"]) if path.name in NEED_DIM else None)
    values = cohort["coordinates"].values
    assert values.shape == (int(row["n"]), int(row["K"]), int(row["dim"]))
    assert missing(values) == int(row["n_missing"])
    np.testing.assert_allclose(values[0, 0], np.array(row["first_landmark"].split(), float), rtol=1e-9)
    sums = [float(row["sum_finite"]), float(row["sum_abs"])]
    np.testing.assert_allclose([np.nansum(values), np.nansum(abs(values))], sums, rtol=1e-9, atol=1e-9)
    if row["first_id"]:
        assert cohort.get("tps_id", cohort["specimen"]).values[0] == row["first_id"]
    if found := re.search(r"appended: K=(\d+), sum=([\d.]+), missing=(\d+)", row["notes"]):
        values = isd.read_landmarks(path, curve_points=True)["coordinates"].values
        assert (values.shape[1], np.nansum(values), missing(values)) == pytest.approx(
            list(map(float, found.groups()))
        )


@pytest.mark.parametrize("number", range(28))
def test_cohorts(data, number):
    row = index(data / "cohorts")[number]
    cohort = isd.read_landmarks(data / "cohorts" / f"{row['cohort']}.csv")
    assert cohort["coordinates"].shape == (int(row["n"]), int(row["K"]), int(row["dim"]))
    assert missing(cohort["coordinates"].values) == int(row["missing_landmarks"])
    for name in re.findall(r"(\w+)\(", row["label_columns(levels)"]):
        assert name in cohort or f"{name}_input" in cohort
    assert set(isd.kmeans(cohort, 2)["label"].values) >= {0, 1}
