"""No edit leaves a cohort with a stale frame, and a frame finds its landmarks in other cohorts."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from infoshape_dask.cohorts.correspondence import positions
from infoshape_dask.cohorts.frame import is_aligned
from infoshape_dask.cohorts.selection import select
from tests import oracles

NAMES = ["snout", "eye", "nape", "dorsal", "tail", "anal", "pelvic", "jaw"]


@pytest.fixture
def raw():
    return isd.from_array(oracles.scattered(oracles.shapes(40, landmarks=8, groups=2)))


def in_place(cohort):
    cohort = cohort.compute().copy(deep=True)
    assert is_aligned(cohort)
    cohort["coordinates"].values[3, 0] += 0.1
    return cohort


def joined(cohort, other, **options):
    other = other.assign_coords(specimen=[f"new {row}" for row in range(other.sizes["specimen"])])
    return xr.concat([cohort, other], "specimen", **options)


FIRST = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
OTHER = isd.from_array(oracles.shapes(12, landmarks=8, seed=5))
EDITS = {
    "isel": lambda c: c.isel(landmark=slice(6)),
    "sel": lambda c: c.sel(landmark=["8", "2", "3", "5"]),
    "sortby": lambda c: c.sortby("landmark", ascending=False),
    "axes": lambda c: c.isel(axis=[1, 0]),
    "scaled": lambda c: c.assign(coordinates=c.coordinates * 2),
    "shifted": lambda c: c.assign(coordinates=c.coordinates + 1),
    "masked": lambda c: c.assign(coordinates=c.coordinates.where(c.specimen != "7")),
    "in place": in_place,
    "concat": lambda c: joined(c, isd.align(OTHER), data_vars="all"),
    "concat under the first frame": lambda c: joined(c, isd.align(OTHER), **FIRST),
    "concat with raw specimens": lambda c: joined(c, OTHER, data_vars="all"),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("stored", ["never", "before", "after"])
def test_an_edited_cohort_is_aligned_again(raw, edit, stored, tmp_path):
    def through_a_store(cohort):
        isd.save(cohort, tmp_path / "cohort.zarr")
        return isd.load(tmp_path / "cohort.zarr")

    cohort = isd.align(raw)
    cohort = EDITS[edit](through_a_store(cohort) if stored == "before" else cohort)
    cohort = through_a_store(cohort) if stored == "after" else cohort
    assert not is_aligned(cohort)
    assert_allclose(
        isd.distances(cohort), isd.distances(isd.from_array(cohort.coordinates.values)), rtol=1e-4
    )


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    "prepare",
    [
        lambda c: isd.align(c, curves=[[1, 2, 3]]),
        lambda c: isd.adjust(c.assign(age=("specimen", np.arange(40))), "age"),
    ],
)
def test_an_edit_after_steps_that_cannot_be_redone_is_refused(raw, edit, prepare):
    with pytest.raises(isd.InfoshapeError, match="no longer fits its frame, since its"):
        isd.pca(EDITS[edit](prepare(raw)))


@pytest.mark.parametrize(
    "harmless",
    [
        lambda c: c.isel(specimen=[5, 1, 30]),
        lambda c: c.sortby("centroid_size"),
        lambda c: c.assign(site=("specimen", np.arange(40))),
        lambda c: c.assign_coords(landmark=NAMES),
        lambda c: c.transpose("axis", "landmark", ...),
        lambda c: c.chunk(specimen=7, landmark=3),
        lambda c: c.assign(coordinates=c.coordinates.astype(np.float32)),
        lambda c: xr.concat([c.isel(specimen=[9, 4]), c.isel(specimen=[2])], "specimen", **FIRST),
    ],
)
def test_other_operations_keep_the_frame(raw, harmless):
    cohort = isd.align(raw)
    changed = harmless(cohort)
    whole = isd.distances(cohort).sel(specimen=changed.specimen.values, other=changed.specimen.values)
    assert is_aligned(changed)
    assert_allclose(isd.distances(changed), whole, rtol=1e-4)


def test_selecting_landmarks_equals_dropping_them(raw):
    selected, dropped = isd.align(raw).isel(landmark=slice(6)), select(raw, None, [7, 8])
    assert_allclose(isd.distances(selected), isd.distances(dropped), rtol=1e-4)


def test_coordinates_that_were_taken_as_they_are_stay_so(raw):
    x = raw.coordinates.values
    edited = isd.from_array(x, aligned=True).isel(landmark=[0])
    assert_allclose(isd.distances(edited), isd.distances(isd.from_array(x[:, :1], aligned=True)))


def test_an_edited_model_is_refused(raw):
    with pytest.raises(isd.InfoshapeError, match="before fitting"):
        isd.predict(isd.kmeans(raw, 2).isel(landmark=slice(6)), raw.isel(landmark=slice(6)))


@pytest.mark.parametrize(
    ("kept", "curve"), [([7, 6, 5, 4, 3, 2, 1, 0], [5, 6, 7, 8]), ([1, 2, 3, 4, 6, 7], [5, 7, 8])]
)
def test_curves_follow_their_landmarks(raw, read, kept, curve):
    def rows(points):
        return "".join(f"{x} {y}\n" for x, y in points)

    text = "".join(f"LM=4\n{rows(x[:4])}CURVES=1\nPOINTS=4\n{rows(x[4:])}" for x in raw.coordinates.values)
    cohort = read(text, "curves.tps", curve_points=True).isel(landmark=kept)
    assert_array_equal(
        isd.align(cohort, curves="file").coordinates, isd.align(cohort, curves=[curve]).coordinates
    )
    with pytest.raises(isd.InfoshapeError, match="renamed and rearranged"):
        isd.align(
            cohort.isel(landmark=slice(1, None)).assign_coords(landmark=NAMES[1 : len(kept)]), curves="file"
        )


@pytest.mark.parametrize("names", [NAMES, list("12345678")])
def test_a_model_matches_landmarks_by_name_and_drops_what_it_dropped(raw, names):
    named = raw.assign_coords(landmark=names)
    smaller = select(named, None, [names[2]])
    model = isd.kmeans(smaller, 2)
    unnamed = [isd.from_array(each.coordinates.values) for each in (named, smaller)]
    for cohort in (named, smaller, named.sortby("landmark", ascending=False), *unnamed):
        assert_allclose(isd.predict(model, cohort).distance, model.distance, rtol=1e-4)


def test_other_landmarks_are_refused_by_name(raw):
    model = isd.kmeans(raw.assign_coords(landmark=NAMES), 2)
    with pytest.raises(isd.InfoshapeError, match=r"lack the landmarks jaw .* chin instead"):
        isd.predict(model, raw.assign_coords(landmark=[*NAMES[:-1], "chin"]))


@pytest.mark.parametrize(
    ("wanted", "given", "expected"),
    [
        ("1 2 10", "1 10 2", [0, 2, 1]),
        ("LM1 LM2 LM3", "3 1 2", [1, 2, 0]),
        ("1 2 3", "0 1 2", [0, 1, 2]),
        ("2 1 3", "eye fin tail", [1, 0, 2]),
        ("Left_eye fin", "FIN left-eye", [1, 0]),
        ("1 2 4", "1 2 3 4", [0, 1, 3]),
        ("1 2 3", "1 2 3 4", None),
        ("1 2 4", "1 2 5", None),
        ("eye fin tail", "1 2 3 4", None),
    ],
)
def test_counters_are_not_names(wanted, given, expected):
    assert positions(wanted.split(), given.split(), wanted.split()) == expected


def test_apes_with_their_rows_sorted_by_landmark_name_are_still_recognised(data, tmp_path):
    table = pd.read_csv(data / "cohorts/apes.csv")
    table["landmark"] = np.array(NAMES)[table.landmark - 1]
    table.to_csv(tmp_path / "apes.csv", index=False)
    table.sort_values("landmark", kind="stable").to_csv(tmp_path / "sorted.csv", index=False)
    model = isd.classify(isd.read_landmarks(tmp_path / "apes.csv"), table.columns[4])
    assert_array_equal(isd.predict(model, isd.read_landmarks(tmp_path / "sorted.csv")).label, model.label)
