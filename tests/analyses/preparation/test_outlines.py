"""Outlines are put in correspondence by alignment, however they were traced."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to
from tests.analyses.preparation.specimens import gaps, lazy, notes, small_blocks
from tests.jobs.commands import infoshape
from tests.outlines import blobs, correlation, drawn, label_image, pair_distances, scrambled

FORMS = [(0.25, 0.05, 0, 0), (0, 0.2, 0, 0), (0.05, 0, 0, 0.15)]


def traced(n, closed, seed=0):
    return [curve if closed else curve[: len(curve) // 2] for curve in blobs(n, seed)]


def test_points_are_evenly_spaced_on_the_outline():
    angles = 2 * np.pi * np.linspace(0, 1, 900) ** 2
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    for given_points, steps in (
        (circle, np.arange(16) / 8),
        (circle[:451], np.arange(16) / 15 * angles[450] / np.pi),
    ):
        found = isd.from_outlines([given_points], points=16).coordinates.values[0]
        assert_allclose(found @ [1, 1j], np.exp(1j * np.pi * steps), atol=1e-4)


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 99), st.booleans(), st.sampled_from([33, 64]))
def test_pose_start_direction_hand_and_blocks_do_not_matter(seed, closed, points):
    curves = traced(24, closed, seed)
    expected = isd.align(isd.from_outlines(curves, points=points))
    mixed = isd.from_outlines(scrambled(curves, seed, closed, mirror=True), points=points)
    assert mixed.attrs["outline"] == ("closed" if closed else "open")
    with small_blocks():
        assert_allclose(pair_distances(isd.align(lazy(mixed)).compute()), pair_distances(expected), atol=1e-3)
    assert_allclose(align_to(expected, mixed).coordinates, expected.coordinates, atol=2e-4)


def test_the_start_is_the_best_of_a_brute_force_search():
    curves = scrambled(blobs(6))
    aligned = isd.align(isd.from_outlines(curves, points=32), reflection="never")
    template = aligned.template_shape.values @ [1, 1j]
    for curve, found in zip(curves, aligned.coordinates.values @ [1, 1j], strict=True):
        z = np.append(curve @ [1, 1j], curve[0] @ [1, 1j])
        along = np.append(0, np.cumsum(np.abs(np.diff(z))))
        places = (np.arange(32) / 32 + np.arange(2000)[:, None] / 2000) % 1
        trials = np.interp(np.concatenate([places, 1 - places]) * along[-1], along, z)
        trials -= trials.mean(axis=1, keepdims=True)
        best = (np.abs(trials @ template.conj()) / np.linalg.norm(trials, axis=1)).max()
        assert np.abs(found @ template.conj()) / np.linalg.norm(found) == pytest.approx(best, abs=2e-4)


def test_mirror_images_are_flagged_or_kept():
    curves = blobs(30, spread=0.01)
    curves[:9] = [curve * [-1, 1] for curve in curves[:9]]
    raw = isd.from_outlines(scrambled(curves))
    assert np.flatnonzero(isd.align(raw).mirrored).tolist() == list(range(9))
    kept = isd.align(raw, reflection="never")
    assert not kept.mirrored.any()
    assert isd.kmeans(kept, 2).label.values.tolist() == [1] * 9 + [0] * 21


@pytest.mark.parametrize("runs", [2, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("asymmetry", [0.0, 0.08])
def test_nearly_symmetric_shapes_are_one_cluster(runs, asymmetry):
    split = 0
    for seed in range(runs):
        amounts = np.random.default_rng(seed).normal(0, asymmetry, (60, 150, 400)[seed % 3])
        forms = [(0.25, 0.06 * (seed % 2) + 1j * amount, 0, 0) for amount in amounts]
        curves = [blobs(1, 1000 * seed + at, 0.01, form)[0] for at, form in enumerate(forms)]
        split += isd.cluster(isd.from_outlines(scrambled(curves, seed))).sizes["cluster"] > 1
    assert split <= 0.05 * runs


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("anchors", [[40], [0, 200, 90]])
def test_landmarks_on_the_outline_anchor_it(tmp_path, closed, anchors):
    """On a circle, only the anchors can tell the start; and each specimen has them at other angles."""
    generator, text, count = np.random.default_rng(0), "", 400 if closed else 260
    for _ in range(12):
        z = np.exp(2j * np.pi * (np.arange(count) / 400 + generator.random()))
        fixed = np.append(z[20 + np.array(anchors) + generator.integers(-12, 12, len(anchors))], 0.3 * z[150])
        line = np.roll(z, generator.integers(count) * closed)[:: generator.choice([1, -1])]
        rows = [[f"{point.real} {point.imag}\n" for point in part] for part in (fixed, line)]
        text += f"LM={len(fixed)}\n{''.join(rows[0])}OUTLINES=1\nPOINTS={count}\n{''.join(rows[1])}"
    (tmp_path / "rings.tps").write_text(text)
    aligned = isd.align(isd.read_landmarks(tmp_path / "rings.tps", outlines=100))
    fixed, outline = np.split(aligned.coordinates.values @ [1, 1j], [len(anchors) + 1], axis=1)
    assert np.isnan(aligned.anchor_place[: len(anchors) + 1]).values.tolist() == [False] * len(anchors) + [
        True
    ]
    gaps_from = np.abs(outline[:, None] - fixed[:, :-1, None])
    assert (np.ptp(gaps_from.argmin(axis=2), axis=0) % 98 <= 1).all()
    steps = np.abs(np.diff(outline))
    assert steps.max() < 4.1 * steps.min()  # the first anchor is 8 to 32 points from an end
    assert np.ptp(np.abs(np.angle(outline[:, 50] / fixed[:, -1]))) < 0.5


def test_a_landmark_off_the_outline_settles_a_tie(tmp_path):
    angles, text = np.linspace(0, 2 * np.pi, 80, endpoint=False), ""
    for start in range(0, 80, 10):
        rows = "".join(f"{2 * np.cos(angle)} {np.sin(angle)}\n" for angle in np.roll(angles, start))
        text += f"LM=1\n{(-1) ** (start // 10)} {0.2 * (-1) ** (start // 20)}\nOUTLINES=1\nPOINTS=80\n{rows}"
    (tmp_path / "cells.tps").write_text(text)
    assert pair_distances(isd.read_landmarks(tmp_path / "cells.tps", outlines=32)).max() < 1e-3


def test_a_named_template_and_a_kept_order():
    raw = isd.from_outlines(blobs(8, form=(0, 0, 0, 0)))
    named = isd.align(raw, template=3)
    assert gaps(named.coordinates[3:4], named.template_shape.values[None]).max() < 1e-6
    kept = isd.align(raw, order="keep", reflection="never")
    assert gaps(kept.coordinates, raw.coordinates).max() < 1e-6
    assert_allclose(align_to(kept, raw).coordinates, kept.coordinates, atol=1e-9)


def test_masks_give_the_distances_of_their_outlines(tmp_path):
    curves = scrambled(blobs(16, spread=0.02))
    Image.fromarray(label_image([drawn(curve, 100) for curve in curves], 4)).save(tmp_path / "a.png")
    assert correlation(isd.read_landmarks(tmp_path), isd.from_outlines(curves)) > 0.995


def test_from_masks_to_groups_predictions_and_corresponded_points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, folder in enumerate(["old", "new"]):
        (tmp_path / folder).mkdir()
        for at, form in enumerate(FORMS):
            masks = [drawn(curve, 30) for curve in scrambled(blobs(30 - 4 * at, 3 * seed + at, 0.015, form))]
            Image.fromarray(label_image(masks, 6)).save(f"{folder}/{at}.png")
    infoshape("cluster", "old", "-o", "out")
    model, expected = isd.load("out/result.zarr/cluster"), np.repeat([0, 1, 2], [30, 26, 22]).tolist()
    assert model.label.values.tolist() == expected
    assert "spaced evenly along each outline" in (tmp_path / "out/report.html").read_text()
    assert isd.predict(model, isd.read_landmarks("new")).label.values.tolist() == expected
    infoshape("export", "old", "-o", "points.csv")
    exported = isd.read_landmarks("points.csv")
    assert_allclose(exported.coordinates, isd.load("out/result.zarr/cohort").coordinates, atol=1e-6)


def test_outlines_slide_once_they_are_matched():
    curves = traced(20, closed=False)
    plain, mixed = (
        isd.align(isd.from_outlines(c, points=20), curves="file")
        for c in (curves, scrambled(curves, 0, False))
    )
    assert_allclose(pair_distances(mixed), pair_distances(plain), atol=1e-4)
    assert "curve points" not in notes(isd.align(isd.from_outlines(curves)))


RAW = isd.from_outlines(blobs(6))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: isd.from_outlines([]), "a list with an array for each"),
        (lambda: isd.from_outlines(np.ones((5, 2))), "index 0 is not an array of points"),
        (lambda: isd.from_outlines([np.eye(3, 2), np.eye(3)]), "index 1 is not an array of points"),
        (lambda: isd.from_outlines([np.eye(3, 2), np.ones((9, 2))]), "index 1 has no outline"),
        (lambda: isd.from_outlines([np.eye(3, 2)], points=2), "greater than or equal to 8"),
        (lambda: isd.align(RAW.isel(landmark=slice(40))), "cannot be dropped"),
        (lambda: isd.align(RAW, template="x"), "no specimen 'x'"),
        (lambda: isd.align(RAW, missing="estimate"), "neither be estimated"),
        (lambda: isd.align(isd.simulate(5), template="0"), "template is for outlines"),
        (lambda: align_to(isd.align(isd.simulate(5, landmarks=64)), RAW), "read as closed outlines"),
        (lambda: align_to(isd.align(RAW), isd.from_array(RAW.coordinates)), "read as landmarks"),
        (lambda: align_to(isd.align(isd.align(RAW)), RAW), "only once"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        call()


@pytest.mark.parametrize("name", ["bottles", "olive_stones", "molar_outlines"])
def test_real_outlines_keep_their_distances_when_scrambled(data, name):
    path = data / f"outlines/{name}.csv"
    curves = [rows[["x", "y"]].to_numpy(float) for _, rows in pd.read_csv(path).groupby("specimen")]
    mixed = isd.from_outlines(scrambled(curves, closed=name != "olive_stones"))
    before, after = (
        pair_distances(each, "fisher-rao") for each in (isd.read_landmarks(path, outlines=64), mixed)
    )
    assert np.median(np.abs(after / before - 1)) < 0.01
