"""DeepLabCut, SLEAP and COCO."""

import json

import numpy as np
import pandas as pd
import pytest

import infoshape_dask as isd
from infoshape_dask.cohorts.importing import import_landmarks
from tests.io.samples import FLAT, IDS, POINTS, binary, check, coco, csv, deeplabcut, notes, sleap

FRAMES = np.random.default_rng(1).uniform(1, 600, (40, 7, 2)).round(2)


def test_unlikely_points_are_missing_and_lost_ones_are_dropped(read):
    scores = np.full((40, 7), 0.6)
    scores[:21, 3] = scores[30:34, 0] = 0.59
    text = csv(deeplabcut(FRAMES, scores), index=True)
    cohort = read(text)
    check(cohort, np.delete(np.where(scores[..., None] < 0.6, np.nan, FRAMES), 3, axis=1))
    assert cohort["landmark"].values.tolist() == [name for name in POINTS if name != "neck"]
    assert cohort["frame"].values.tolist() == list(range(40))
    assert notes(cohort).startswith("10.0% of the frames (4 of 40)")
    assert notes(cohort).endswith("most frames: neck")
    check(read(text, min_likelihood=0.5), FRAMES)


def test_an_absent_animal_costs_no_landmark(read):
    shapes = FRAMES.copy()
    shapes[np.arange(40) % 4 > 0] = np.nan
    cohort = read(csv(deeplabcut(shapes, animals="abcd"), index=True))
    check(cohort, shapes)
    assert cohort["individual"].values.tolist() == list("abcd") * 10


def test_labelled_images_and_points_of_the_arena(read):
    index = pd.MultiIndex.from_product([["labeled-data"], ["v1", "v2"], ["img0.png"]])
    table = deeplabcut(FRAMES[:4], animals="ab", index=index).drop(columns="likelihood", level="coords")
    table["net", "single", "corner", "x"] = table["net", "single", "corner", "y"] = 5.0
    cohort = read(csv(table, index=True))
    check(cohort, FRAMES[:4], ["v1_img0.png_a", "v1_img0.png_b", "v2_img0.png_a", "v2_img0.png_b"])
    assert "no animal's points: corner" in notes(cohort)


def test_deeplabcut_saved_again(read):
    check(read(csv(deeplabcut(), index=True, sep=";", decimal=",")), FLAT, "012")
    check(read(binary(deeplabcut().to_excel)), FLAT, "012")


def test_videos_are_pooled_before_points_are_dropped(write, tmp_path, small_pieces):
    scores = np.ones((40, 7))
    scores[:15, 3] = 0.1
    for name, rows in ("day1", slice(15)), ("day2", slice(15, 40)):
        folder = write(f"videos/{name}.csv", csv(deeplabcut(FRAMES[rows], scores[rows]), index=True)).parent
    ids = [f"day1_{n}" for n in range(15)] + [f"day2_{n}" for n in range(25)]
    for cohort in isd.read_landmarks(folder), import_landmarks(folder, tmp_path / "frames.zarr"):
        check(cohort, np.where(scores[..., None] < 1, np.nan, FRAMES), ids)


def test_sleap(read):
    scores = np.where(np.arange(21).reshape(3, 7) == 9, 0.25, 0.5)
    cohort = read(
        csv(sleap(scores=scores).sort_index(axis=1, key=lambda names: ~names.str.endswith("score")))
    )
    check(cohort.sel(landmark=POINTS), FLAT)
    assert cohort["track"].values.tolist() == list("aba")
    cut = read(csv(sleap(scores=scores, tracks="", frames=[4, 5, 6])), min_likelihood=0.3)
    check(cut, np.where(scores[..., None] < 0.3, np.nan, FLAT), "456")


def test_sleap_with_a_row_for_each_frame(read):
    animals = [sleap(FLAT * n).iloc[:, 3:].add_prefix(f"inst{n}.") for n in (1, 2)]
    cohort = read(csv(pd.concat(animals, axis=1).assign(frame_idx=[0, 1, 2])))
    check(cohort, np.stack([FLAT, FLAT * 2], axis=1).reshape(6, 7, 2))


def test_coco(read, refused):
    visible = np.where(np.arange(21).reshape(3, 7) == 9, 0, 1)
    cohort = read(json.dumps(coco(visible=visible, images=[0, 0, 2])))
    check(cohort, np.where(visible[..., None], FLAT, np.nan), ["007:1", "007:2", "wing,3"])
    assert cohort.attrs["links"] == [["nose", "eye"], ["eye", "tail base"]]
    mixed = json.dumps(coco(kinds=[1, 2, 1]))
    refused(mixed, "set `array` to one of: mouse, fly")
    check(read(mixed, array="mouse"), FLAT[::2], IDS[::2])
    check(read(json.dumps(coco(visible=0.4)["annotations"])), FLAT, "012")


@pytest.mark.parametrize(
    ("points", "cause"), [([1, 2, 2], "annotation 1 has 3 numbers"), (["x"] * 21, "COCO's format")]
)
def test_coco_faults(refused, points, cause):
    document = coco()
    document["annotations"][1]["keypoints"] = points
    refused(json.dumps(document), cause)


def test_appended_videos_keep_the_cohorts_points(write, tmp_path):
    for day in 0, 1:
        scores = np.where(np.arange(7) == 3 + day, 0.1, 1)
        video = write(f"{day}.csv", csv(deeplabcut(FRAMES + day, scores), index=True))
        cohort = import_landmarks(video, tmp_path / "frames.zarr", append=bool(day))
    expected = np.concatenate([FRAMES, FRAMES + 1])
    expected[40:, 4] = np.nan
    check(cohort, np.delete(expected, 3, axis=1))
