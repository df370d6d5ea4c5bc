import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to
from tests import oracles
from tests.analyses.preparation.specimens import arcs, cohort, dims, gaps, lazy, mirror, notes, small_blocks

CURVE = [range(1, 16)]
criteria = pytest.mark.parametrize("criterion", ["bending-energy", "procrustes"])


def slid_once(x, mean, criterion):
    """Bookstein's (1997) generalised least squares, and then the nearest point of the two adjoining segments."""
    x, (count, dim) = oracles.rotated(oracles.unit(x), mean), x.shape
    weight = np.eye(count)
    if criterion == "bending-energy":
        r, affine = cdist(mean, mean), np.column_stack([np.ones(count), mean])
        kernel = -r if dim == 3 else r**2 * np.log(r + np.eye(count))
        weight = np.linalg.inv(np.block([[kernel, affine], [affine.T, np.zeros((dim + 1, dim + 1))]]))[
            :count, :count
        ]
    tangents = np.zeros((13, count, dim))
    for k in range(1, 14):
        tangents[k - 1, k] = x[k + 1] - x[k - 1]
    u, weight = tangents.reshape(13, -1), np.kron(weight, np.eye(dim))
    moved = x + np.tensordot(np.linalg.solve(u @ weight @ u.T, u @ weight @ (mean - x).ravel()), tangents, 1)
    for k in range(1, 14):
        sides = x[[k - 1, k + 1]] - x[k]
        points = x[k] + np.clip(sides @ (moved[k] - x[k]) / (sides**2).sum(axis=1), 0, 1)[:, None] * sides
        moved[k] = points[np.linalg.norm(points - moved[k], axis=1).argmin()]
    return moved


@dims
@criteria
def test_one_round_is_booksteins_solution(dim, criterion):
    x = oracles.scattered(arcs(12, dim, variation=0.04))
    mean = oracles.unit(sum(map(oracles.unit, isd.align(cohort(x)).coordinates.values)))
    result = isd.align(cohort(x), curves=CURVE, sliding=criterion, rounds=1)
    assert gaps(result.coordinates, [slid_once(shape, mean, criterion) for shape in x]).max() < 1e-7


@dims
@criteria
def test_sliding_removes_the_variance_of_spacing(dim, criterion):
    raw = cohort(oracles.scattered(arcs(40, dim)))
    plain, slid = isd.align(raw), isd.align(raw, curves=CURVE, sliding=criterion)
    assert slid.coordinates.var("specimen").sum() < 0.02 * plain.coordinates.var("specimen").sum()
    assert_allclose(slid.centroid_size, plain.centroid_size)


@given(
    st.integers(0, 99),
    st.sampled_from([2, 3]),
    st.sampled_from(["bending-energy", "procrustes"]),
    st.booleans(),
)
def test_pose_hand_and_blocks_do_not_matter_and_new_specimens_slide_alike(seed, dim, criterion, scale):
    x, options = (
        arcs(20, dim, variation=0.04, seed=seed),
        {"curves": CURVE, "sliding": criterion, "scale": scale},
    )
    expected = isd.align(cohort(x), **options)
    x[:4] = mirror(x[:4])
    moved = cohort(oracles.scattered(x, seed, scale))
    with small_blocks():
        assert_allclose(isd.align(lazy(moved), **options).coordinates, expected.coordinates, atol=1e-7)
    assert_allclose(
        align_to(expected, moved.isel(specimen=[0])).coordinates, expected.coordinates[:1], atol=1e-7
    )


@criteria
def test_straight_edges_coincident_points_and_gaps_are_harmless(criterion):
    x = arcs(20, variation=0.04)
    x[:, :15, 1], x[:, 15] = 0, x[:, 0]
    x[0, 3:6], x[1, 2] = x[0, 4], np.nan
    result = isd.align(cohort(x), curves=CURVE, sliding=criterion)
    assert np.flatnonzero(np.isnan(result.coordinates).any(["landmark", "axis"])).tolist() == [1]
    edges = result.coordinates.values[2:, :15]
    assert_allclose(np.linalg.svd(edges - edges[:, :1])[1][:, 1], 0, atol=1e-9)


@criteria
def test_all_steps_together_on_workers_and_through_a_stored_model(workers, tmp_path, criterion):
    x = arcs(30, variation=0.02)
    x = np.concatenate([x, mirror(arcs(30, variation=0.02, seed=1))], axis=1) + np.repeat(
        [[2, 0], [-2, 0]], 17, axis=0
    )
    x[3, 20] = np.nan
    other_way = mirror(x)[:, np.roll(np.arange(34), 17)]
    with small_blocks():
        result = isd.align(
            lazy(cohort(oracles.scattered(x))),
            missing="estimate",
            curves=[range(1, 16), range(18, 33)],
            sliding=criterion,
            pairs=[[k, k + 17] for k in range(1, 18)],
        )
        isd.save(isd.kmeans(result, 2), tmp_path / "model")
    model = isd.load(tmp_path / "model")
    assert_allclose(align_to(model, cohort(x)).coordinates, result.coordinates, atol=1e-7)
    assert_allclose(align_to(model, cohort(other_way[4:])).coordinates, result.coordinates[4:], atol=1e-7)


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("before,slide,after\n", "{0},{1},{2}\n"),
        ("", "{0} {1} {2}\n"),
        ('"","before","slide","after"\n', '"{0}",{0},{1},{2}\n'),
        ("slide,before,after\n", "{1},{0},{2}\n"),
    ],
)
def test_a_sliders_table_is_read_as_geomorph_takes_it(tmp_path, head, line):
    (tmp_path / "sliders.csv").write_text(head + "".join(line.format(k - 1, k, k + 1) for k in range(2, 15)))
    raw = cohort(arcs(8, variation=0.04))
    assert_allclose(
        isd.align(raw, curves=tmp_path / "sliders.csv").coordinates, isd.align(raw, curves=CURVE).coordinates
    )


def test_curves_come_from_the_file_and_unslid_ones_are_reported(tmp_path):
    x, path = arcs(8, variation=0.04)[:, [15, 16, 0, *range(15)]] + 2, tmp_path / "arcs.tps"
    points = [[f"{a!r} {b!r}\n" for a, b in shape] for shape in x.tolist()]
    path.write_text("".join(f"LM=3\n{''.join(p[:3])}CURVES=1\nPOINTS=15\n{''.join(p[3:])}" for p in points))
    fixed, whole = isd.read_landmarks(path), isd.read_landmarks(path, curve_points=True)
    assert "15 curve points were ignored" in notes(isd.align(fixed))
    assert "15 curve points were used without sliding" in notes(isd.align(whole))
    result = isd.align(whole, curves="file")
    assert "curve points" not in notes(result)
    assert_allclose(result.coordinates, isd.align(cohort(x), curves=[range(4, 19)]).coordinates)
    with pytest.raises(isd.InfoshapeError, match="read it with `curve_points`"):
        isd.align(fixed, curves=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"curves": [[1, 2]]}, "at least 3 points"),
        ({"curves": [[1, 2, 3], [4, 2, 5]]}, "landmark 2 slides on two curves"),
        ({"curves": [[1, 2, 1]]}, "two other landmarks"),
        ({"curves": [[16, 17, 18]]}, "curves: there is no landmark 18"),
        ({"curves": "file"}, "no curves were read"),
        ({"curves": "nowhere.csv"}, "nowhere.csv"),
        ({"rounds": 2}, "only with curves"),
    ],
)
def test_bad_curves_are_named(options, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.align(cohort(arcs(5)), **options)


@criteria
@pytest.mark.parametrize("rounds", [1, 5])
@pytest.mark.filterwarnings("ignore:GPA did not converge")
def test_mouse_vertebrae_slide_as_in_ktch(data, criterion, rounds):
    ktch = pytest.importorskip("ktch.landmark")
    raw = isd.read_landmarks(data / "cohorts/mice_outlines.csv")
    sliders = np.array([[k - 1, k, (k + 1) % 60] for k in range(60) if k % 10])
    # ktch begins from the mean of the specimens as they lie, and knows no outliers.
    x = isd.align(raw, outliers="keep").coordinates.values
    name = {"bending-energy": "bending_energy", "procrustes": "procrustes_distance"}[criterion]
    peer = ktch.GeneralizedProcrustesAnalysis(tol=-1, max_iter=rounds, curves=sliders, sliding_criterion=name)
    theirs = peer.fit_transform(x.reshape(76, -1)).reshape(x.shape)
    ours = isd.align(raw, curves=sliders + 1, sliding=criterion, rounds=rounds, outliers="keep").coordinates
    assert gaps(ours, theirs).max() < 1e-9
    assert gaps(ours, x).min() > 0.005


def test_too_many_landmarks_are_refused():
    with pytest.raises(isd.InfoshapeError, match="at most 5,000 landmarks"):
        isd.align(cohort(oracles.shapes(2, 5001)), curves=CURVE)
