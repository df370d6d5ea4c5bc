"""Point sets get landmarks from a template, and surface semilandmarks slide."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.geometry import point_sets
from tests.analyses.preparation.specimens import gaps, lazy, notes, small_blocks
from tests.outlines import correlation, pair_distances, scrambled, shuffled


def bent(n, dim=3, points=60, seed=0):
    """One irregular cloud, bent smoothly in a way of its own for each specimen."""
    generator = np.random.default_rng(0)
    mean = generator.uniform(-1, 1, (points, dim)) * [1.5, 1, 0.6][:dim]
    waves = np.sin(mean @ generator.normal(size=(dim, 4)))
    return mean + waves @ np.random.default_rng(seed).normal(0, 0.03, (n, 4, dim))


def mixed(shapes, seed=0):
    if shapes.shape[2] == 3:
        return shuffled(shapes, seed)
    return scrambled([np.random.default_rng(seed).permutation(shape) for shape in shapes], seed)


@pytest.mark.parametrize("dim", [2, 3])
def test_nearest_points_are_those_of_cdist(dim):
    generator = np.random.default_rng(dim)
    sets, template = generator.normal(size=(3, 37, dim)), generator.normal(size=(300, dim))
    for points, found, error in zip(sets, *point_sets.nearest(sets, template), strict=True):
        squares = cdist(points, template, "sqeuclidean")
        assert found.tolist() == squares.argmin(axis=1).tolist()
        assert error**2 == pytest.approx(
            (squares.min(axis=0).mean() + squares.min(axis=1).mean()) / 2, rel=1e-3
        )


@pytest.mark.parametrize("dim", [2, 3])
def test_order_pose_and_hand_do_not_matter_and_true_distances_return(dim):
    true = bent(14, dim)
    flipped = np.concatenate([true[:4, :, ::-1], true[4:]])
    found, again = (isd.align(isd.from_point_sets(mixed(x, seed))) for seed, x in enumerate([true, flipped]))
    assert_allclose(pair_distances(found), pair_distances(isd.from_array(true)), atol=2e-3)
    assert_allclose(pair_distances(again), pair_distances(found), atol=1e-3)
    assert (np.flatnonzero(again.mirrored).tolist(), int(again.bad_fit.sum())) == ([0, 1, 2, 3], 0)


def test_sigma_is_the_noise_and_a_stranger_is_flagged():
    generator, true = np.random.default_rng(0), bent(20, points=120)
    radius = np.sqrt(np.square(true - true.mean(axis=1, keepdims=True)).sum(axis=2).mean())
    true += generator.normal(0, 0.02 * radius, true.shape)
    true[5] = generator.uniform(-1, 1, (120, 3)) * [1.5, 1, 0.6]
    found = isd.align(isd.from_point_sets(mixed(true)))
    assert np.flatnonzero(found.bad_fit).tolist() == [5]
    assert "1 specimen that the template fits badly" in notes(found)
    assert float(found.fit_sigma.median()) == pytest.approx(0.02, rel=0.25)
    assert found.fit_residual[5] > 3 * found.fit_residual.median()


def test_tables_workers_stored_models_and_sets_of_other_sizes(workers, tmp_path):
    true = bent(12)
    true[6:] *= [1, 1.25, 1]
    sets = [points[at % 3 :] for at, points in enumerate(mixed(true))]
    rows = pd.concat(
        pd.DataFrame(points, columns=list("xyz")).assign(id=f"s{at}") for at, points in enumerate(sets)
    )
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "sets.csv", index=False)
    raw = isd.read_landmarks(tmp_path / "sets.csv", point_sets=256).sel(
        specimen=[f"s{at}" for at in range(12)]
    )
    assert_allclose(raw.coordinates, isd.from_point_sets(sets).coordinates)
    with small_blocks():
        aligned = isd.align(lazy(raw))
        isd.save(isd.kmeans(aligned, 2), tmp_path / "model")
    model = isd.load(tmp_path / "model")
    assert_allclose(align_to(model, raw).coordinates, aligned.coordinates, atol=1e-6)
    labels = isd.predict(model, isd.from_point_sets(shuffled(true, 1, 0.9))).label.values.tolist()
    assert labels == model.label.values.tolist() == [labels[0]] * 6 + [1 - labels[0]] * 6


def test_a_named_template_keeps_its_own_points():
    raw = isd.from_point_sets(mixed(bent(5)))
    assert gaps(isd.align(raw, template="2").coordinates[2:3], raw.coordinates[2:3]).max() < 1e-4


def test_the_mixture_metric_does_not_depend_on_the_order_of_points():
    true = bent(5, dim=2, points=16)
    matrix = isd.distances(isd.from_point_sets([*true, true[0, ::-1]]), metric="mixture-bound").values
    assert matrix[0, 5] < 1e-3 * matrix[0, 1:5].min()


def test_a_set_without_a_shape_is_named():
    with pytest.raises(isd.InfoshapeError, match="index 1 has no shape"):
        isd.from_point_sets([bent(1)[0], np.ones((9, 3))])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["crocodile_crania", "steinmanella_shells"])
def test_real_landmarks_are_recovered(data, name):
    true = isd.align(isd.read_landmarks(data / f"more_cohorts/{name}.csv"), order="keep")
    found = isd.align(isd.from_point_sets(shuffled(true.coordinates.values)))
    assert correlation(found, true) > 0.95
    assert found.bad_fit.mean() < 0.05
