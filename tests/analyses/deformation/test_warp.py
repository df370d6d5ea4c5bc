"""`warp`: the map of the plane along a geodesic."""

import numpy as np
import pytest

import infoshape_dask as isd

ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
OVAL = np.column_stack([50 + 30 * np.cos(ANGLES), 40 + 18 * np.sin(ANGLES)])
BENT = OVAL + 4 * np.column_stack([np.sin(2 * ANGLES), np.cos(3 * ANGLES)])


def path_between(a, b, metric="mixture", **options):
    pair = isd.from_array([a, b], aligned=True)
    return isd.geodesic(pair.isel(specimen=[0]), pair.isel(specimen=[1]), metric=metric, **options)


def cell_areas(nodes):
    one, other = nodes[1:, 1:] - nodes[:-1, :-1], nodes[:-1, 1:] - nodes[1:, :-1]
    return (one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]) / 2


@pytest.mark.parametrize("metric", ["mixture", "fisher-rao", "wasserstein"])
def test_the_warp_delivers_landmarks_without_folding_and_can_be_undone(metric):
    warp = isd.warp(path_between(OVAL, BENT, metric, times=0.5))
    miss = np.linalg.norm(warp(OVAL) - BENT) / np.linalg.norm(BENT - OVAL)
    assert warp.miss == pytest.approx(miss, rel=1e-6)
    assert miss < 0.002
    grid = warp.grid(121)
    growth = cell_areas(warp(grid)) / cell_areas(grid)
    assert growth.min() > 0
    centres, inner = (grid[1:, 1:] + grid[:-1, :-1]) / 2, np.s_[15:-15, 15:-15]
    np.testing.assert_allclose(warp.jacobian(centres[inner]), growth[inner], rtol=0.02)
    np.testing.assert_allclose(warp.inverse(warp(grid * 3)), grid * 3, atol=1e-4)


@pytest.mark.parametrize("weight", [0, 1e6])
@pytest.mark.parametrize(
    ("shape", "sigma"), [(OVAL, None), (OVAL, 1e-3), (OVAL[:1], 2), (OVAL[[0, 6]], None)]
)
def test_shifting_all_landmarks_along_straight_lines_shifts_the_whole_plane(shape, sigma, weight):
    shift = np.array([7.0, -3])
    warp = isd.warp(path_between(shape, shape + shift, "wasserstein", sigma=sigma), landmark_weight=weight)
    points = np.random.default_rng(0).normal(size=(200, 2)) * 100
    np.testing.assert_allclose(warp(points), points + shift, atol=1e-3)


def test_the_published_flow_keeps_the_density_but_does_not_deliver_landmarks():
    def log_density(points, shape):
        return np.log(np.exp(np.square(points[:, None] - shape).sum(axis=2) / -2 / 8**2).sum(axis=1))

    warp = isd.warp(path_between(OVAL, BENT, "wasserstein", sigma=8), landmark_weight=0, smoothness=0.01)
    points = np.repeat(OVAL, 20, axis=0) + np.random.default_rng(0).normal(size=(240, 2)) * 8
    left, unwarped = (
        log_density(moved, BENT) - log_density(points, OVAL) for moved in (warp(points), points)
    )
    assert np.linalg.norm(left) < np.linalg.norm(unwarped) / 3
    assert warp.miss > 0.2


def test_landmarks_that_coincide_and_then_part_are_reported_and_fold_nothing(caplog):
    start = np.vstack([OVAL, OVAL[0]])
    warp = isd.warp(path_between(start, np.vstack([BENT, BENT[0] + 6]), "wasserstein"))
    assert "cannot part or swap landmarks" in caplog.text
    assert cell_areas(warp(warp.grid())).min() > 0
    np.testing.assert_allclose(warp(OVAL[2:-1]), BENT[2:-1], atol=0.1)


@pytest.mark.parametrize("hand", [1, -1])
def test_the_map_can_work_in_a_specimens_digitised_coordinates(hand):
    linear = np.array([[0.6, 0.8], [-0.8 * hand, 0.6 * hand]]) * 40
    warp = isd.warp(path_between(OVAL, BENT), digitised=isd.from_array([OVAL @ linear + 500]))
    np.testing.assert_allclose(warp(OVAL @ linear + 500), BENT @ linear + 500, atol=0.5)


@pytest.mark.parametrize(("origin", "pixel_size"), [("upper", 1.0), ("lower", 0.07)])
def test_each_pixel_goes_where_its_point_goes(origin, pixel_size):
    warp = isd.warp(path_between(OVAL, BENT))
    rows, columns = np.indices((int(80 / pixel_size), int(100 / pixel_size))) * pixel_size
    positions = np.stack([columns, rows if origin == "upper" else rows[::-1]], axis=-1)
    inner = np.s_[len(rows) // 6 : -len(rows) // 6 : 5, len(rows) // 6 : -len(rows) // 6 : 5]
    warped = warp.image(positions, pixel_size, origin)
    np.testing.assert_allclose(warp(warped[inner]), positions[inner], atol=0.1 * pixel_size)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_an_image_keeps_its_type(dtype):
    image = np.random.default_rng(0).integers(0, 200, (80, 100)).astype(dtype)
    warped = isd.warp(path_between(OVAL, OVAL + 2, "wasserstein")).image(image)
    assert warped.dtype == dtype
    np.testing.assert_allclose(warped[2:, 2:], image[:-2, :-2], atol=1e-3)


def test_bad_input_is_explained():
    warp = isd.warp(path_between(OVAL, BENT))
    assert np.isnan(warp([[np.nan, 1]])[0, 0])
    assert warp(np.empty((0, 2))).shape == (0, 2)
    for call, message in [
        (lambda: warp(np.zeros((4, 3))), r"shape \(m, 2\)"),
        (lambda: warp("here"), "array of numbers"),
        (lambda: warp.image(np.zeros((20, 20))), "landmark 1 lies outside the image"),
        (lambda: isd.warp(isd.from_array([OVAL])), "the path that geodesic returns"),
        (lambda: isd.warp(path_between(np.eye(3), np.eye(3) * 2)), "in 3-D"),
    ]:
        with pytest.raises(isd.InfoshapeError, match=message):
            call()


@pytest.mark.slow
def test_corpus_callosum_geodesics_converge_and_their_warps_deliver(data):
    cohort = isd.align(isd.read_landmarks(data / "cohorts/corpus_callosum_adhd200.csv")).compute()
    for rows in np.random.default_rng(0).choice(cohort.sizes["specimen"], (100, 2), replace=False):
        path = isd.geodesic(*(cohort.isel(specimen=[row]) for row in rows), metric="mixture")
        assert path["converged"]
        warp, (a, b) = isd.warp(path), cohort["coordinates"].values[rows]
        assert np.linalg.norm(warp(a) - b) < 0.02 * np.linalg.norm(b - a)
        assert cell_areas(warp(warp.grid(101))).min() > 0
        assert warp.jacobian(warp.grid()).min() > 0
