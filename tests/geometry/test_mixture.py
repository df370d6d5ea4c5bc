"""Mixture geodesics, their tensor and their bound, against dense quadrature and published examples. σ is 1."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from infoshape_dask import InfoshapeError
from infoshape_dask.geometry.mixture import solver
from infoshape_dask.geometry.mixture.bound import angles
from infoshape_dask.geometry.mixture.solver import solve
from infoshape_dask.geometry.mixture.speed import empty_patch, squared_speeds, tensor
from infoshape_dask.geometry.mixture.width import mixture_width

SEEDS, DIMS = st.integers(0, 10_000), st.sampled_from([2, 3])


def dense(shapes, spacing=0.5):
    """Each landmark's offsets to, and mass at, the nodes of one grid around all the shapes."""
    points = shapes.reshape(-1, shapes.shape[-1])
    axes = [np.arange(x.min() - 7, x.max() + 7, spacing) for x in points.T]
    offsets = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 1, len(axes)) - shapes[..., None, :, :]
    mass = np.exp(-np.square(offsets).sum(axis=-1) / 2) + 1e-300
    return offsets, mass / mass.sum(axis=(-2, -1), keepdims=True)


def dense_tensor(shape):
    offsets, mass = dense(shape)
    slopes = (offsets * mass[..., None]).reshape(len(mass), -1)
    return slopes.T @ (slopes / mass.sum(axis=1, keepdims=True))


def strides(path):
    """The lengths of a polygonal path's steps."""
    middles, steps = (path[1:] + path[:-1]) / 2, np.diff(path, axis=0)
    return np.sqrt(squared_speeds(middles, steps, empty_patch(path))[0])


def pair(seed, dim, reach):
    random = np.random.default_rng(seed)
    a = random.normal(size=(random.integers(1, 8), dim)) * random.uniform(1, 3)
    move = random.normal(size=a.shape)
    return a, a + move * reach / np.linalg.norm(move, axis=1).max()


def turned(shape, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return shape @ np.array([[cos, sin], [-sin, cos]])


@pytest.mark.parametrize("dim", [2, 3])
def test_the_tensor_is_the_fisher_information(dim):
    shape = np.random.default_rng(dim).normal(size=(4, dim)) * 1.5
    np.testing.assert_allclose(
        tensor(shape).reshape(shape.size, -1), dense_tensor(shape), atol=1e-3 / len(shape)
    )


@pytest.mark.parametrize("dim", [2, 3])
def test_the_gradient_by_position_is_that_of_dense_quadrature(dim):
    shape, velocity, step = np.random.default_rng(1).normal(size=(3, 4, dim))
    ahead, behind = (
        velocity.ravel() @ dense_tensor(shape + h * step) @ velocity.ravel() for h in (1e-4, -1e-4)
    )
    gradient = squared_speeds(shape[None], velocity[None], empty_patch(shape))[1][0]
    assert np.vdot(gradient, step) == pytest.approx((ahead - behind) / 2e-4, rel=1e-3)


@pytest.mark.parametrize("dim", [2, 3])
def test_the_size_of_the_patch_changes_nothing(dim):
    shapes, velocities = np.random.default_rng(2).normal(size=(2, 3, 30, dim)) * 5
    small = np.zeros((2, 1 if dim == 2 else 51, 53, 55), np.float32)
    whole = squared_speeds(shapes, velocities, empty_patch(shapes))
    for ours, expected in zip(squared_speeds(shapes, velocities, small), whole, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-12)
    assert not small.any()


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("apart", [0, 1e-9, 1e-5, 0.01, 3, 400])
def test_a_lone_landmark_goes_straight(dim, apart):
    a = np.full((1, dim), 0.3)
    b = a + apart / np.sqrt(dim)
    path = solve(a, b)
    assert path.converged
    assert path.length == pytest.approx(apart, rel=1e-4, abs=0)
    expected = 4 * np.arcsin(np.sqrt(-np.expm1(-(apart**2) / 8) / 2))
    assert angles(a[None], b[None]).item() == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize("dim", [2, 3])
def test_a_tiny_sigma_needs_no_grid(dim):
    a, b = (shape * 1e6 for shape in pair(3, dim, 0.2))
    path = solve(a, b)
    assert path.converged
    assert path.length == pytest.approx(np.linalg.norm(b - a) / np.sqrt(len(a)), rel=1e-4)
    assert angles(a[None], np.stack([a, b])) == pytest.approx(np.array([[0, np.pi]]))


@given(SEEDS, DIMS, st.floats(0.01, 6))
def test_the_length_lies_between_the_bound_and_the_straight_path(seed, dim, reach):
    a, b = pair(seed, dim, reach)
    path = solve(a, b)
    assert path.converged
    assert angles(a[None], b[None]).item() * (1 - 2e-4) <= path.length
    assert path.length <= strides(np.linspace(a, b, 200)).sum() * (1 + 1e-4)


@given(SEEDS, DIMS, st.floats(0.01, 4))
def test_the_path_has_constant_speed_and_its_length(seed, dim, reach):
    a, b = pair(seed, dim, reach)
    path = solve(a, b)
    shapes = path.at(np.linspace(0, 1, 201))
    np.testing.assert_allclose(shapes[[0, -1]], [a, b], atol=1e-12)
    np.testing.assert_allclose(strides(shapes).reshape(10, -1).sum(axis=1), path.length / 10, rtol=0.01)
    assert strides(shapes).sum() == pytest.approx(path.length, rel=1e-3)


@given(SEEDS, DIMS, st.floats(0.01, 2))
def test_near_shapes_are_as_far_apart_either_way_and_after_a_rigid_motion(seed, dim, reach):
    a, b = pair(seed, dim, reach)
    turn = Rotation.random(rng=seed).as_matrix() if dim == 3 else turned(np.eye(2), seed)
    assert solve(b, a).length == pytest.approx(solve(a, b).length, rel=1e-12)
    assert solve(a @ turn + 7.3, b @ turn + 7.3).length == pytest.approx(solve(a, b).length, rel=1e-3)


@pytest.mark.parametrize("sigma", [1 / 3, 0.5, 0.75, 1, 1.5, 2])
@pytest.mark.parametrize("example", ["square", "hinge"])
def test_the_papers_examples_converge(example, sigma):
    if example == "square":
        a = np.array([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]])
        b = turned(a, -210)
    else:
        a = np.column_stack([np.arange(-10.0, 11), np.zeros(21)])
        b = np.concatenate([turned(a[:10], -20), turned(a[10:], 20)])
    a, b = a / sigma, b / sigma
    path = solve(a, b)
    assert path.converged
    assert angles(a[None], b[None]).item() < path.length < strides(np.linspace(a, b, 500)).sum()
    assert strides(path.at(np.linspace(0, 1, 1000))).sum() == pytest.approx(path.length, rel=0.005)
    pieces = len(path.controls) - 3
    doubled, nodes = solver._halving(pieces) @ path.controls, solver._nodes(2 * pieces)
    inverse = np.linalg.inv(dense_tensor((a + b) / 2) + 0.03 / len(a) * np.eye(a.size))
    again, _, _ = solver.descend(path.start, doubled, nodes, inverse, empty_patch(a), 1000)
    assert solver._strides(path.start, again, 20 * pieces, empty_patch(a)).sum() == pytest.approx(
        path.length, rel=0.005
    )


def test_the_saddle_of_a_half_turn_is_left(monkeypatch):
    square = np.array([[1.0, 1], [-1, 1], [-1, -1], [1, -1]])
    length = solve(square, -square).length
    monkeypatch.setattr(solver, "_NUDGE", 0)
    assert length < 0.9 * solve(square, -square).length


def test_a_descent_that_is_cut_short_is_not_called_converged(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_STEPS", 0)
    assert not solve(*pair(5, 2, 2)).converged


@pytest.mark.parametrize("dim", [2, 3])
def test_the_bound_is_that_of_dense_quadrature(dim):
    shapes = np.random.default_rng(4).normal(size=(4, 5, dim)) * 2
    roots = np.sqrt(dense(shapes, 0.4)[1].sum(axis=-1))
    np.testing.assert_allclose(
        angles(shapes[:1], shapes[1:])[0], 2 * np.arccos(roots[1:] @ roots[0]), rtol=1e-4
    )


@given(SEEDS, DIMS)
def test_the_bound_is_a_metric_on_densities_whatever_the_tile(seed, dim):
    shapes = np.random.default_rng(seed).normal(size=(6, 4, dim)) * 3
    bounds = angles(shapes, shapes)
    assert np.array_equal(bounds, bounds.T)
    assert not bounds.diagonal().any()
    assert (bounds[:, None] <= bounds[..., None] + bounds + 1e-9).all()
    assert np.array_equal(angles(shapes[1:3], shapes[4:]), bounds[1:3, 4:])
    assert angles(shapes[:1], shapes[:1, ::-1]).item() < 1e-12


def test_the_default_width_is_half_the_median_spacing_of_distinct_landmarks():
    shape = np.array([[0.0, 0], [0, 0], [0, 0], [1, 0], [3, 0], [7, 0], [15, 0]])
    assert mixture_width(shape, None) == 1
    with pytest.raises(InfoshapeError, match="give sigma"):
        mixture_width(shape[:3], None)
    with pytest.raises(InfoshapeError, match="out of all proportion"):
        mixture_width(shape, 1e-30)


def test_lengths_and_bounds_match_shooting(data):
    for case in json.loads((data / "reference/landmark_distances.json").read_text())["mixture"]:
        a, b = (np.array(case[end]) / case["sigma"] for end in "ab")
        assert solve(a, b).length == pytest.approx(case["distance"], rel=1e-3)
        assert angles(a[None], b[None]).item() == pytest.approx(case["lower_bound"], rel=1e-3)
