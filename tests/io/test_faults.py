"""Small files of kinds that are easily misread, each with its right result."""

from pathlib import Path

import numpy as np
import pytest

import infoshape_dask as isd
from tests.io.samples import notes

FAULTS = Path(__file__).parent / "faults"
FIRST = [120.5, 31.25, 5.5]


def read(name, metadata=None, **options):
    return isd.read_landmarks(f"{FAULTS}/{name}", metadata=metadata and FAULTS / metadata, **options)


@pytest.mark.parametrize(
    ("name", "options", "shape", "first", "incomplete", "said"),
    [
        ("dlc_two_animals.csv", {}, (8, 6, 2), "img0.png_m1", [], ""),
        ("dlc_predictions.csv", {"min_likelihood": 0}, (4, 6, 2), "0", [], ""),
        ("dlc_predictions.csv", {}, (4, 5, 2), "0", [], "most frames: neck"),
        ("coco.json", {}, (4, 6, 2), "s1.jpg", [], ""),
        ("wide_error_cell.csv", {}, (12, 4, 2), "s1", [], "'#DIV/0!' (specimen s3, line 4)"),
        ("imagej_roi_labels.csv", {}, (4, 6, 2), "s1.jpg", [], ""),
        ("stacked_blocks.txt", {}, (4, 6, 2), "stacked_blocks_1", [], "4 blocks"),
        ("r_array_write_csv.csv", {}, (4, 6, 2), "s1", [], "`specimens_in`"),
        ("viewbox_transposed.csv", {}, (3, 6, 3), "s1", [], ""),
        ("viewbox_transposed.csv", {"coordinate_columns": ["2:4"]}, (3, 6, 3), "s1", [], ""),
        ("undigitised_zeros.tps", {}, (8, 6, 2), "s1", ["s7", "s8"], ""),
        (
            "half_digitised_zeros.tps",
            {},
            (8, 6, 2),
            "s1",
            ["s5"],
            "s5 has landmarks 4, 5, 6 there); see `missing_code`",
        ),
        ("undigitised_lm0.tps", {}, (4, 6, 2), "s1", ["s4"], ""),
        ("stray_line.tps", {}, (4, 6, 2), "s1.jpg", [], "passed over, on line 9"),
        ("stereomorph_old.txt", {}, (1, 6, 2), "stereomorph_old", [], ""),
        ("prefixed_rawcoord.csv", {"dim": 2}, (4, 6, 2), "s1", [], ""),
        ("imp_raw_with_size.txt", {"dim": 2}, (4, 6, 2), "imp_raw_with_size_1", [], ""),
        ("folder [2024]/*.tps", {}, (2, 6, 2), "s1", [], ""),
        ("array.rds", {}, (4, 6, 2), "s1", [], ""),
        ("wings.tps.gz", {}, (4, 6, 2), "s1", [], ""),
        ("wings.zip", {}, (4, 6, 2), "s1", [], ""),
        ("amira.landmarkAscii", {}, (1, 6, 3), "amira", [], ""),
        ("checkpoint.ckpt", {}, (1, 6, 3), "checkpoint", [], ""),
        ("slicer_metadata/lm", {"metadata": "slicer_metadata/covariates.csv"}, (3, 6, 3), "s1", [], ""),
    ],
)
def test_read(name, options, shape, first, incomplete, said):
    cohort = read(name, **options)
    values = cohort["coordinates"].values
    assert (values.shape, cohort["specimen"].values[0]) == (shape, first)
    assert values[0, 0].tolist() == FIRST[: shape[2]]
    assert cohort["specimen"].values[np.isnan(values).any(axis=(1, 2))].tolist() == incomplete
    assert said in notes(cohort) if said else not notes(cohort)


@pytest.mark.parametrize(
    ("name", "metadata", "cause"),
    [
        (
            "metadata_counter/w_from1.tps",
            "metadata_counter/numbered.csv",
            r"ids \(ash.jpg.*`metadata_id` to No",
        ),
        ("array.mat", None, "is a MATLAB file"),
        ("landmarks.tnt", None, "is a TNT matrix"),
        ("two_named_points.csv", None, "base and tip alone, and a shape needs 3"),
        ("sliders_nts/sliders.NTS", None, "is a table of sliders"),
    ],
)
def test_refused(name, metadata, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        read(name, metadata)


def test_columns():
    trees = read("metadata_counter/w.tps", "metadata_counter/list.csv")
    assert trees["column_3"].values.tolist() == [f"site_{name[:-4]}" for name in trees["specimen"].values]
    assert read("slicer_metadata/lm", "slicer_metadata/covariates.csv")["sex"].values.tolist() == list("fmf")
    np.testing.assert_array_equal(read("wide_error_cell.csv")["age"][:4], [1, 2, np.nan, 4])


def test_a_blank_record_does_not_cancel_the_scale():
    cohort = read("blank_record_scale0.tps")
    np.testing.assert_allclose(cohort["coordinates"][0, 0], [12.05, 3.125])
    assert cohort.attrs.get("size_usable", True)


def test_undigitised_specimens_are_left_out():
    assert isd.align(read("undigitised_zeros.tps"))["incomplete"].values.tolist() == [False] * 6 + [True] * 2


def test_sliders_from_tpsutil():
    aligned = isd.align(read("sliders_nts"), curves=FAULTS / "sliders_nts/sliders.NTS")
    assert (aligned["sliders"].values[:, 1] + 1).tolist() == [2, 3, 4, 5]


def test_a_model_without_a_landmark_labels_whole_specimens():
    model = isd.kmeans(read("predict_dropped/train.tps").drop_sel(landmark="3"), 2)
    assert (isd.predict(model, read("predict_dropped/new.tps"))["label"].values >= 0).tolist() == [True, True]


def test_curves_of_unequal_length():
    cohort = read("stereomorph_curves", points_per_curve=10)
    assert (cohort["coordinates"].shape, cohort["specimen"].values[0]) == ((4, 14, 2), "s1")
    assert cohort["coordinates"].values[0, 0].tolist() == [10, 20]
