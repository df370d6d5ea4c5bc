"""Outlines, masks, meshes and curves of unequal length, as files hold them."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

import infoshape_dask as isd
from infoshape_dask.cohorts.importing import import_landmarks
from infoshape_dask.cohorts.reading import Read
from infoshape_dask.geometry.masks import Pieces
from tests.outlines import blobs, drawn, label_image, long_table, text_rows

CURVES = [50 * curve + 100 for curve in blobs(4)]


def notes(cohort):
    return " ".join(cohort.attrs.get("notes", []))


def areas(cohort):
    x, y = np.moveaxis(cohort.coordinates.values.astype(float), 2, 0)
    return np.abs((x * (np.roll(y, 1, axis=1) - np.roll(y, -1, axis=1))).sum(axis=1)) / 2


def feature(ring, **properties):
    geometry = {"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()]]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_outlines(kind, folder):
    path = folder / kind
    if kind == "long.csv":
        long_table(CURVES).to_csv(path, index=False)
    elif kind == "shuffled.csv":
        long_table(CURVES).sort_values("landmark", ascending=False, kind="stable").to_csv(path, index=False)
    elif kind == "unnumbered.csv":
        long_table(CURVES).drop(columns="landmark").to_csv(path, index=False)
    elif kind == "outlines.tps":
        path.write_text("".join(f"LM=0\nOUTLINES=1\nPOINTS={len(c)}\n{text_rows(c)}" for c in CURVES))
    elif kind == "landmarks.tps":
        path.write_text("".join(f"LM={len(c)}\n{text_rows(c)}" for c in CURVES))
    elif kind == "padded.npy":
        np.save(path, [np.pad(c, [(0, 200 - len(c)), (0, 0)], constant_values=np.nan) for c in CURVES])
    elif kind == "cells.geojson":
        path.write_text(json.dumps({"type": "FeatureCollection", "features": list(map(feature, CURVES))}))
    elif kind == "coco.json":
        found = [
            {"id": at, "image_id": 1, "segmentation": [c.ravel().tolist()]} for at, c in enumerate(CURVES)
        ]
        path.write_text(json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": found}))
    elif kind == "RoiSet.zip":
        roifile = pytest.importorskip("roifile")
        roifile.roiwrite(
            path, [roifile.ImagejRoi.frompoints(c, name=f"r{at}") for at, c in enumerate(CURVES)]
        )
    else:
        path.mkdir()
        for at, curve in enumerate(CURVES):
            (path / f"s{at}.txt").write_text(text_rows(curve))
    return path


@pytest.mark.parametrize(
    "kind",
    [
        "long.csv",
        "shuffled.csv",
        "unnumbered.csv",
        "outlines.tps",
        "landmarks.tps",
        "padded.npy",
        "cells.geojson",
        "coco.json",
        "RoiSet.zip",
        "folder",
    ],
)
def test_every_format_gives_the_outlines_that_arrays_do(tmp_path, kind):
    cohort = isd.read_landmarks(write_outlines(kind, tmp_path), outlines=32)
    found = cohort.sortby("specimen") if kind == "shuffled.csv" else cohort
    assert cohort.attrs["outline"] == "closed"
    assert_allclose(found.coordinates, isd.from_outlines(CURVES, points=32).coordinates, atol=1e-3)


@pytest.mark.parametrize("kind", ["long.csv", "unnumbered.csv", "landmarks.tps"])
def test_outlines_read_as_landmarks_are_refused_with_the_option(tmp_path, kind):
    with pytest.raises(isd.InfoshapeError, match="set `outlines=64`"):
        isd.read_landmarks(write_outlines(kind, tmp_path))


def test_outlines_are_streamed_into_a_store_and_appended(tmp_path):
    path, options = write_outlines("long.csv", tmp_path), Read(outlines=32)
    import_landmarks(write_outlines("outlines.tps", tmp_path), tmp_path / "store", options)
    stored = import_landmarks(path, tmp_path / "store", options, append=True)
    assert stored.attrs["outline"] == "closed"
    assert_allclose(stored.coordinates[4:], isd.from_outlines(CURVES, points=32).coordinates)


def test_qupath_cells_keep_their_class_and_lose_their_parent(tmp_path):
    cell = {"objectType": "cell", "classification": {"name": "Tumor"}, "measurements": {"Area": 3.5}}
    split = feature(CURVES[1], **cell)
    split["geometry"] = {
        "type": "MultiPolygon",
        "coordinates": [[(CURVES[2] / 9).tolist()], [CURVES[1].tolist()]],
    }
    features = [feature(CURVES[3], objectType="annotation"), feature(CURVES[0], **cell) | {"id": "ab"}, split]
    (tmp_path / "slide.geojson").write_text(json.dumps(features))
    cohort = isd.read_landmarks(tmp_path)
    assert_allclose(cohort.coordinates, isd.from_outlines(CURVES[:2]).coordinates)
    assert cohort.specimen.values.tolist() == ["ab", "slide_3"]
    assert (cohort.classification.values[0], cohort.Area.values[0]) == ("Tumor", 3.5)
    assert "there are detections: 1" in notes(cohort)
    assert "largest was taken: 1" in notes(cohort)


def test_a_polygon_along_the_edges_of_pixels_loses_its_steps(tmp_path):
    quarter = np.array([[20 - (k + 1) // 2, k // 2] for k in range(40)]) @ [1, 1j]
    stairs = np.concatenate([quarter * 1j**turn for turn in range(4)])
    (tmp_path / "a.geojson").write_text(json.dumps(feature(np.column_stack([stairs.real, stairs.imag]))))
    reach = np.abs(isd.read_landmarks(tmp_path, outlines=256).coordinates.values[0]).sum(axis=1)
    assert np.subtract(*np.quantile(reach, [0.75, 0.25])) < 0.05


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 9999), st.integers(1, 12), st.integers(1, 12))
def test_pieces_and_contours_are_those_of_scipy(seed, rows, columns):
    image = np.random.default_rng(seed).integers(0, 3, (rows, columns))
    pieces, expected = Pieces.of(image), []
    for value in (1, 2):
        found, count = ndimage.label(image == value, np.ones((3, 3)))
        expected += [found == label + 1 for label in range(count)]
    expected.sort(key=np.argmax)
    assert pieces.area.tolist() == [mask.sum() for mask in expected]
    assert_allclose(pieces.centroid.ravel(), np.ravel([ndimage.center_of_mass(mask) for mask in expected]))
    for places, points, bounds in pieces.contours(np.arange(len(expected))):
        for at, contour in zip(places, np.split(points, bounds[1:-1]), strict=True):
            filled = np.pad(ndimage.binary_fill_holes(expected[at]), 1)
            across, down = np.argwhere(np.diff(filled, axis=1)), np.argwhere(np.diff(filled, axis=0))
            edges = np.concatenate([2 * across + [0, 1], 2 * down + [1, 0]]) - 2
            assert sorted(np.round(2 * contour[:, ::-1]).tolist()) == sorted(edges.tolist())


@pytest.mark.parametrize(
    "kind", ["16-bit.png", "32-bit.tif", "palette.png", "colour.png", "binary.png", "dark.png"]
)
def test_masks_as_programs_save_them_give_the_same_objects(workers, tmp_path, kind):
    masks = [drawn(curve, 16 + 8 * at) for at, curve in enumerate(CURVES)]
    labels = label_image(masks, 4)
    image = {
        "16-bit.png": lambda: Image.fromarray(labels),
        "32-bit.tif": lambda: Image.fromarray(labels.astype(np.int32) * 500_000_000),
        "palette.png": lambda: Image.fromarray(labels.astype(np.uint8)).convert("P"),
        "colour.png": lambda: Image.fromarray((255 - labels[..., None] * [10, 0, 30]).astype(np.uint8)),
        "binary.png": lambda: Image.fromarray(labels > 0),
        "dark.png": lambda: Image.fromarray(labels == 0).convert("RGB"),
    }[kind]()
    image.save(tmp_path / kind)
    Image.new("L", (9, 9)).save(tmp_path / "empty.png")
    cohort = isd.read_landmarks(tmp_path).sortby("centre_column")
    assert cohort.area.values.tolist() == [mask.sum() for mask in masks]
    assert_allclose(areas(cohort), cohort.area, rtol=0.02)
    centres = np.array(ndimage.center_of_mass(labels > 0, labels, range(1, 5)))
    assert_allclose(np.column_stack([cohort.centre_row, cohort.centre_column]), centres, atol=0.01)
    assert_allclose(cohort.coordinates.mean("landmark")[:, ::-1], centres, atol=1.5)
    assert set(cohort.image.values) == {kind}


def test_holes_are_filled_and_cut_small_and_parted_objects_are_counted(tmp_path):
    labels = np.zeros((40, 60), np.uint8)
    labels[5:25, 5:25], labels[5:25, 25:35], labels[30:, 5:15], labels[30:33, 40:43] = 7, 8, 9, 10
    labels[10:15, 10:15], labels[2, 50] = 0, 8
    Image.fromarray(labels).save(tmp_path / "well.png")
    (tmp_path / "plate.csv").write_text("image,drug\nwell.png,none\n")
    cohort = isd.read_landmarks(tmp_path, metadata=tmp_path / "plate.csv")
    assert cohort.specimen.values.tolist() == ["well_7", "well_8"]
    assert (cohort.label.values.tolist(), cohort.drug.values.tolist()) == ([7, 8], ["none", "none"])
    assert_allclose(areas(cohort), [400, 200], rtol=0.02)
    for note in ("border: 1", "(`smallest_area`): 1", "largest was taken: 1"):
        assert note in notes(cohort)
    assert isd.read_landmarks(tmp_path, outlines=16, smallest_area=9).sizes["specimen"] == 3
    with pytest.raises(isd.InfoshapeError, match=r"no object to outline.*border: 1"):
        isd.read_landmarks(tmp_path / "well.png", smallest_area=999)


@pytest.mark.parametrize(
    "kind", ["grey.png", "colour.png", "soft.png", "lossy.jpg", "classes.png", "deep.tif"]
)
def test_an_image_that_is_not_a_mask_is_refused(tmp_path, kind):
    labels, noise = label_image([drawn(curve, 30) for curve in blobs(16)], 4), np.random.default_rng(0).random
    soft = ndimage.gaussian_filter((labels > 0) * 200.0, 1)
    pixels = {
        "grey.png": ndimage.gaussian_filter(soft + 50 * noise(soft.shape), 2),
        "colour.png": soft[..., None] + 40 * noise((*soft.shape, 3)),
        "classes.png": (labels > 0) * (1 + labels % 2),
        "deep.tif": soft + noise(soft.shape),
    }.get(kind, soft)
    Image.fromarray(pixels.astype(np.float32 if kind == "deep.tif" else np.uint8)).save(tmp_path / kind)
    with pytest.raises(isd.InfoshapeError, match=f"{kind}: is not a mask"):
        isd.read_landmarks(tmp_path / kind)


@pytest.mark.parametrize("name", ["wings.tps", "wings.csv"])
def test_photographs_and_meshes_beside_landmarks_are_not_read(tmp_path, name):
    isd.export(isd.simulate(5, landmarks=8), tmp_path / name)
    for other in ("1.png", "1.ply"):
        (tmp_path / other).write_text("not to be opened")
    assert isd.read_landmarks(tmp_path).coordinates.shape == (5, 8, 2)


@pytest.mark.parametrize("suffix", ["ply", "stl", "obj"])
def test_a_mesh_is_sampled_evenly_however_it_was_meshed(tmp_path, suffix):
    trimesh = pytest.importorskip("trimesh")
    box = trimesh.creation.box([2, 2, 2])
    box.subdivide([0, 1]).subdivide(range(10, 18)).export(tmp_path / f"box.{suffix}")
    trimesh.PointCloud(box.vertices).export(tmp_path / "corners.ply")
    cohort = isd.read_landmarks(tmp_path, point_sets=120)
    points, corners = cohort.coordinates.values
    assert (cohort.specimen.values.tolist(), cohort.attrs["point_set"]) == (["box", "corners"], True)
    assert_allclose(np.abs(points).max(axis=1), 1)
    assert_allclose(np.isclose(np.hstack([points, -points]), 1).sum(axis=0), 20, atol=4)
    assert len(np.unique(corners, axis=0)) == 8


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.png", b"\x89PNG\r\n", "a.png is damaged"),
        ("a.ply", b"ply\nformat ascii 1.0\nelement", "a.ply: is damaged"),
        ("a.obj", b"# nothing\n", "a.obj: "),
        ("a.roi", b"Iout\0", "a.roi: is damaged"),
        ("a.geojson", b'{"type": "Feature"}', "a.geojson: does not follow"),
        ("a.csv", b"specimen,x,y\na,0,0\na,1,0\na,1,1\nb,1,1\nb,2,2\n", "specimen b has no outline"),
        ("a.csv", b"specimen,landmark,x,y\na,1,0,0\na,2,1,0\na,1,1,1\n", "specimen a has point 1 twice"),
        ("a.tps", b"LM3=3\n0 0 0\n1 0 0\n0 1 0\n", "outlines must be 2-D"),
        ("a.tps", b"LM=0\nCURVES=2\n" + b"POINTS=3\n0 0\n1 0\n0 1\n" * 2, "has 2 curves"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.read_landmarks(tmp_path / name, outlines=64)


def line(count, end):
    """Unevenly spaced points on a straight line from the origin."""
    return np.linspace(0, 1, count)[:, None] ** 2 * end


def stereomorph(landmarks, curves):
    def matrix(name, rows, named):
        head = f"type=matrix rownames={named} colnames=FALSE nrow={len(rows)} ncol=2 as.numeric=TRUE"
        return f"<{name} {head} >\n{''.join(rows)}</{name}>\n"

    fixed = matrix("landmarks.pixel", [f"{name}\t{x}\t{y}\n" for name, (x, y) in landmarks.items()], "TRUE")
    traced = "".join(
        matrix(name, text_rows(points).splitlines(True), "FALSE") for name, points in curves.items()
    )
    return f"<shapes type=list>\n{fixed}<curves.pixel type=list>\n{traced}</curves.pixel>\n</shapes>\n"


def test_stereomorph_curves_are_matched_by_name_and_resampled(tmp_path):
    fixed = {"a": (0, 0), "b": (8, 0), "c": (0, 4)}
    files = [
        ({"c": (0, 4), "a": (0, 0)}, {"top": line(7, [0, 4])}),
        (fixed, {"edge": line(4, [8, 0]), "top": line(3, [0, 4])}),
        (fixed, {"top": line(5, [0, 4]), "edge": line(6, [8, 0])}),
    ]
    for at, content in enumerate(files):
        (tmp_path / f"s{at}.txt").write_text(stereomorph(*content))
    cohort = isd.read_landmarks(tmp_path, curve_points=True)
    expected = np.concatenate([list(fixed.values()), np.linspace(0, [8, 0], 5), np.linspace(0, [0, 4], 5)])
    assert_allclose(cohort.coordinates[1:], [expected, expected], atol=1e-12)
    assert np.flatnonzero(np.isnan(cohort.coordinates[0, :, 0])).tolist() == [1, 3, 4, 5, 6, 7]
    assert cohort.landmark.values[[0, 3, 12]].tolist() == ["a", "edge 1", "top 5"]
    assert cohort.attrs["curves"] == [[3, 4, 5, 6, 7], [8, 9, 10, 11, 12]]
    assert "`points_per_curve` to 5,5" in notes(cohort)
    assert_allclose(isd.read_landmarks(tmp_path, points_per_curve=5).coordinates, cohort.coordinates)


def test_tps_curves_of_unequal_length_are_resampled_and_slide(tmp_path):
    path = tmp_path / "a.tps"
    path.write_text(
        "".join(
            f"LM=2\n1 9\n9 {n}\nCURVES=1\nPOINTS={n}\n{text_rows(line(n, [8, 0]))}ID=s{n}\n"
            for n in (4, 5, 9)
        )
    )
    for options, count in ({"curve_points": True}, 5), ({"points_per_curve": [7]}, 7):
        cohort = isd.read_landmarks(path, **options)
        assert_allclose(cohort.coordinates[:, 2:], [np.linspace(0, [8, 0], count)] * 3, atol=1e-12)
        assert isd.align(cohort, curves="file").sliders.shape == (count - 2, 3)
    with pytest.raises(isd.InfoshapeError, match="has 1 curve, so"):
        isd.read_landmarks(path, points_per_curve=[4, 4])
