"""Several files as one cohort; ids, metadata and selection."""

import numpy as np
import pytest

import infoshape_dask as isd
from infoshape_dask.cohorts.reading import Read, with_metadata
from infoshape_dask.cohorts.selection import select
from infoshape_dask.io.listing import listed_files
from tests.io import samples
from tests.io.samples import FLAT, IDS, SHAPES, check, csv, lines, long_table, notes, tps, wide_table


@pytest.fixture
def folder(write):
    write("skulls/README.txt", "1 2\n3 4\n")
    write("skulls/._s1.fcsv", b"\0\5\26")
    write("skulls/settings.json", '{"a": 1,\n"b": 2}')
    write("skulls/s1.ply", "ply")
    write("skulls/protocol.txt", "Place the first point at the tip.\n")
    write("skulls/s10.mrk.json", samples.markups(SHAPES[2]))
    write("skulls/s2.PP", samples.picked(SHAPES[1]))
    return write("skulls/s1.fcsv", samples.fcsv(SHAPES[0])).parent


def test_a_folder_is_one_cohort(folder):
    cohort = isd.read_landmarks(folder)
    check(cohort, SHAPES, ["s1", "s2", "s10"])
    assert cohort["source_file"].values.tolist() == ["s1.fcsv", "s2.PP", "s10.mrk.json"]
    assert "hold no landmarks: protocol.txt" in notes(cohort)


def test_a_broken_landmark_file_in_a_folder_is_not_passed_over(folder, write):
    write("skulls/s3.mrk.json", "")
    with pytest.raises(isd.InfoshapeError, match=r"s3\.mrk\.json: is empty"):
        isd.read_landmarks(folder)


def test_globs_and_lists(folder, write):
    check(isd.read_landmarks(f"{folder.parent}/**/s[12]*[nvP]"), SHAPES)
    check(isd.read_landmarks([folder / "s10.mrk.json", str(folder / "s1.fcsv")]), SHAPES[[2, 0]])
    check(isd.read_landmarks(write("wings [old].tps", tps())), FLAT)


def test_object_store(folder, s3, small_pieces):
    from infoshape_dask.io.location import Location

    for file in folder.iterdir():
        Location(f"{s3}/skulls/{file.name}").write(file.read_bytes())
    check(isd.read_landmarks(f"{s3}/skulls"), SHAPES, ["s1", "s2", "s10"])
    check(isd.read_landmarks(f"{s3}/**/s1*.[fj]*"), SHAPES[[0, 2]])
    for name, (content, coordinates, ids) in samples.BINARY.items():
        Location(f"{s3}/{name}").write(content)
        check(isd.read_landmarks(f"{s3}/{name}"), coordinates, ids)
    Location(f"{s3}/many.tps").write(tps().encode() * 20)
    check(isd.read_landmarks(f"{s3}/many.tps"), np.tile(FLAT, (20, 1, 1)))
    with pytest.raises(isd.InfoshapeError, match=r"absent\.tps: no such file"):
        isd.read_landmarks(f"{s3}/absent.tps")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent.tps", "no such file"), ("*.nts", "no file matches"), ("", "holds no landmark files")],
)
def test_inputs_that_hold_nothing(tmp_path, name, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.read_landmarks(tmp_path / name)


def test_a_store_stands_for_itself(read, tmp_path):
    isd.save(read(tps()), tmp_path / "cohort.zarr")
    assert [file.name for file in listed_files(tmp_path / "cohort.zarr")] == ["cohort.zarr"]
    with pytest.raises(isd.InfoshapeError, match="is a Zarr store"):
        isd.read_landmarks(tmp_path / "cohort.zarr")


def test_the_odd_file_is_named(folder, write):
    write("skulls/s0.pp", samples.picked(SHAPES[0, :6], "abcdef"))
    with pytest.raises(isd.InfoshapeError, match=r"s0\.pp has 6 landmarks in 3-D, but 3 of 4 have 7"):
        isd.read_landmarks(folder)


def test_named_landmarks_are_matched_across_files(write):
    files = [write("a.pp", samples.picked()), write("b.pp", samples.picked(SHAPES[1, ::-1], "gfedcba"))]
    check(isd.read_landmarks(files), SHAPES[:2])
    kept = [[0, 1, 2, 3, 4, 6], [1, 2, 3, 4, 5]]
    cohort = isd.read_landmarks([write(f"{n}.txt", samples.stereomorph(FLAT[n], kept[n])) for n in (0, 1)])
    expected = FLAT[:2].copy()
    expected[0, 5] = expected[1, [0, 6]] = np.nan
    check(cohort, expected)


def test_other_names_are_matched_by_order_with_a_note(write):
    files = [
        write("a.csv", csv(long_table())),
        write("b.csv", csv(wide_table(ids=list("def"), heading="P{number}{axis}"))),
    ]
    cohort = isd.read_landmarks(files)
    check(cohort, np.concatenate([FLAT, FLAT]))
    assert "matched by their order" in notes(cohort)


def test_units_never_mix_across_files(write):
    cohort = isd.read_landmarks([write("a.tps", tps(extra="SCALE=2\n")), write("b.tps", tps(ids="def"))])
    check(cohort, np.concatenate([FLAT, FLAT]))
    assert cohort.attrs["size_usable"] is False
    cohort = isd.read_landmarks([write(f"{unit}.json", samples.markups(unit=unit)) for unit in ("mm", "um")])
    assert cohort.attrs["size_usable"] is False


def test_files_of_one_specimen_that_all_count_from_zero(write):
    files = [write(f"wing{n}.tps", f"LM=7\n{lines(shape)}ID=0\n") for n, shape in enumerate(FLAT)]
    check(isd.read_landmarks(files), FLAT, ["wing0", "wing1", "wing2"])


@pytest.mark.parametrize(
    "text",
    [lambda ids: tps(ids=ids), lambda ids: csv(long_table(ids=ids)), lambda ids: csv(wide_table(ids=ids))],
)
@pytest.mark.parametrize(
    ("ids", "unique"), [(["a", "a", "a"], ["a", "a#2", "a#3"]), (["a", "a#2", "a"], ["a", "a#2", "a#3"])]
)
def test_repeated_ids_are_kept_and_joined_on(read, write, text, ids, unique):
    cohort = read(text(ids), metadata=write("sites.csv", "id,site\na,north\na#2,north\n"))
    check(cohort, FLAT, unique)
    assert cohort["original_id"].values.tolist() == ids
    assert cohort["site"].values.tolist() == ["north"] * 3
    assert "ids that repeat" in notes(cohort)


def test_repeats_in_a_long_table_keep_their_own_columns(read):
    cohort = read(csv(long_table(ids=["a", "a", "b"]).assign(side=np.repeat(list("LRL"), 7))))
    assert cohort["side"].values.tolist() == list("LRL")


def test_metadata_joins_by_text_and_reports_what_matches_nothing(read, write):
    table = write(
        "sites.csv",
        "Field sheet\nsite;Specimen;mass\nnorth;7;1,5\nsouth;wing,3;2,5\neast;Mu\u0308ller\xa02;3\n",
    )
    cohort = read(tps(), metadata=table)
    assert cohort["site"].values.tolist() == ["", "east", "south"]
    np.testing.assert_array_equal(cohort["mass"], [np.nan, 3, 2.5])
    assert "specimens with no row (1): 007" in notes(cohort)
    assert "ids that match no specimen (1): 7" in notes(cohort)
    assert with_metadata(read(tps()), Read(metadata=str(table))).equals(cohort)


def test_metadata_may_name_images_without_their_endings(read, write):
    text = "".join(f"LM=7\n{lines(shape)}IMAGE=w{n}.JPG\nID={n}\n" for n, shape in enumerate(FLAT))
    cohort = read(text, metadata=write("sites.csv", ",photo,image\n1,w2,c\n2,w0,a\n3,w1,b\n"))
    assert "column_1" not in cohort
    assert cohort["image_input"].values.tolist() == list("abc")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,site\nx,north\n", "none of its ids under id .*set `metadata_id`"),
        ("id,site\n007,north\n007,south\n", "specimen 007 has several rows, which differ in site"),
    ],
)
def test_metadata_that_cannot_be_joined(read, write, table, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        read(tps(), metadata=write("sites.csv", table))


def test_columns_from_the_ids(read):
    text, pattern = tps(ids=["AC01_L", "AC01_L", "AC02_R"]), "(?P<individual>.+)_(?P<side>[LR])$"
    cohort = read(text, id_pattern=pattern)
    assert cohort["individual"].values.tolist() == ["AC01", "AC01", "AC02"]
    assert cohort["side"].values.tolist() == list("LLR")
    assert with_metadata(read(text), Read(id_pattern=pattern)).equals(cohort)
    with pytest.raises(isd.InfoshapeError, match="specimen 007: the id does not match"):
        read(tps(), id_pattern=pattern)


def test_metadata_in_the_folder_is_not_landmarks(write):
    table = write("wings/sites.csv", "id,x,y\n007,51.2,0.3\n")
    check(isd.read_landmarks(write("wings/a.tps", tps()).parent, metadata=table), FLAT, IDS)


@pytest.fixture
def labelled(read):
    return read(csv(wide_table().assign(sex=["f", "m", "f"], age=[3, 4, 5], wild=["yes", "no", ""])))


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"sex": "f"}, [0, 2]),
        ({"sex": "f", "age": [4, "5"]}, [2]),
        ({"wild": True}, [0]),
        ({"wild": None}, [2]),
        ({"specimen": "007"}, [0]),
    ],
)
def test_select_specimens(labelled, where, rows):
    check(select(labelled, where), FLAT[rows])


@pytest.mark.parametrize(
    ("where", "dropped", "cause"),
    [
        ({"sex": "F"}, (), "no specimen has sex = 'F'; its values are: f, m"),
        ({"specimen": 7}, (), "no specimen has"),
        ({"site": "a"}, (), "no column 'site'"),
        ({"sex": "m", "age": 3}, (), "at once"),
        ({}, (8,), "no landmark 8"),
        ({}, (1, 2, 3, 4, 5), "at least 3"),
    ],
)
def test_selections_that_cannot_work(labelled, where, dropped, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        select(labelled, where, dropped)


def test_drop_landmarks_by_name_or_number(read):
    cohort = read(samples.picked()).assign_attrs(curves=[[3, 4, 5, 6]], aligned=True)
    smaller = select(cohort, drop_landmarks=[1, "e"])
    check(smaller, SHAPES[:1, [1, 2, 3, 5, 6]])
    assert smaller.attrs["curves"] == [[2, 3, 4]]
    assert "aligned" not in smaller.attrs


def test_flipped_y_is_found_as_mirror_images(read):
    shapes = FLAT[0] + np.random.default_rng(0).normal(0, 0.5, (20, 7, 2))
    shapes[:6, :, 1] = 100 - shapes[:6, :, 1]
    assert isd.align(read(tps(shapes, range(20))))["mirrored"].values.tolist() == [True] * 6 + [False] * 14


@pytest.mark.parametrize("scale", [True, False])
def test_training_specimens_align_again_to_a_stored_frame(read, tmp_path, scale):
    from infoshape_dask.analyses.preparation.align import align_to

    text = tps(FLAT[0] + np.random.default_rng(0).normal(0, 2, (20, 7, 2)), range(20), "SCALE=0.3\n")
    aligned = isd.align(read(text), scale=scale)
    isd.save(isd.kmeans(aligned, 2), tmp_path / "model.zarr")
    again = align_to(isd.load(tmp_path / "model.zarr"), read(text))
    np.testing.assert_allclose(again["coordinates"], aligned["coordinates"], atol=1e-9)
