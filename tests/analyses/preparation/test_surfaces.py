"""Semilandmarks slide over a paraboloid, whose rim is fixed or slides as a curve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.analyses.preparation.steps.sliding import Sliding
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.geometry.spline import bending_energies, bending_matrix
from tests import oracles
from tests.analyses.preparation.specimens import lazy, small_blocks

GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2, indexing="ij"), axis=2).reshape(-1, 2)
INSIDE = np.flatnonzero(np.abs(GRID).max(axis=1) < 1)
criteria = pytest.mark.parametrize("criterion", ["bending-energy", "procrustes"])


def height(plane):
    return 0.4 * plane[..., 0] ** 2 + 0.25 * plane[..., 1] ** 2


def domes(n, jitter=0.04, moved=INSIDE):
    plane = np.tile(GRID, (n, 1, 1))
    plane[:, moved] += np.random.default_rng(0).normal(0, jitter, (n, len(moved), 2))
    return np.dstack([plane, height(plane)])


@criteria
def test_sliding_removes_tangential_jitter(criterion):
    raw = isd.from_array(oracles.scattered(domes(20)))
    plain, slid = isd.align(raw), isd.align(raw, surfaces=INSIDE + 1, sliding=criterion)
    assert slid.coordinates.var("specimen").sum() < 0.01 * plain.coordinates.var("specimen").sum()


def test_each_round_lowers_the_energy_and_points_stay_on_the_surface():
    x = domes(12)
    x[:, :, 0] *= (stretch := np.linspace(0.9, 1.1, 12)[:, None])
    means = isd.align(isd.from_array(x), surfaces=INSIDE + 1).sliding_mean.values
    before = x
    for rounds, mean in enumerate(means, 1):
        after = Sliding(False, "bending-energy", means[:rounds], surface_sliders=INSIDE).apply(Shapes(x), {})
        energies = [bending_energies(bending_matrix(mean), each) for each in (before, after.coordinates)]
        assert (energies[1] <= energies[0]).all()
        assert energies[1].sum() < energies[0].sum()
        before = after.coordinates
    assert np.abs(before - x).max() > 0.1
    before[:, :, 0] /= stretch
    off = np.abs(before[..., 2] - height(before))[:, INSIDE]
    assert off.max() < 0.01 * 0.25  # of the spacing
    assert off.mean() < 4e-4


@criteria
def test_with_curves_and_symmetry_in_blocks_and_through_a_stored_model(tmp_path, criterion):
    x = domes(16)
    x[:, 1:8, 1] += np.random.default_rng(1).normal(0, 0.04, (16, 7))
    x[..., 2], x[3, 20] = height(x), np.nan
    (tmp_path / "surface.csv").write_text("x\n" + "\n".join(map(str, INSIDE + 1)))
    pairs = [[9 * row + column + 1, 9 * row + 9 - column] for row in range(9) for column in range(4)]
    options = {
        "surfaces": tmp_path / "surface.csv",
        "curves": [range(1, 10)],
        "pairs": pairs,
        "sliding": criterion,
    }
    with small_blocks():
        result = isd.align(lazy(isd.from_array(oracles.scattered(x))), **options)
        isd.save(isd.kmeans(result, 2), tmp_path / "model")
    assert np.flatnonzero(result.incomplete).tolist() == [3]
    assert result.asymmetry.max() < 0.1 * isd.align(isd.from_array(x), pairs=pairs).asymmetry.min()
    assert_allclose(
        align_to(isd.load(tmp_path / "model"), isd.from_array(x)).coordinates, result.coordinates, atol=1e-6
    )


@pytest.mark.parametrize(
    ("dim", "options", "cause"),
    [
        (2, {"surfaces": [11]}, "in 3-D"),
        (3, {"surfaces": [99]}, "surfaces: there is no landmark 99"),
        (3, {"surfaces": []}, "lists no landmarks"),
        (3, {"surfaces": [range(2, 4)], "curves": [[1, 2, 3]]}, "landmark 2 also slides on a curve"),
    ],
)
def test_bad_surfaces_are_named(dim, options, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.align(isd.from_array(domes(4)[..., :dim]), **options)
