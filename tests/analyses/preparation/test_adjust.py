import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import infoshape_dask as isd
from infoshape_dask.analyses.preparation.align import align_to, realign
from tests import oracles
from tests.analyses.preparation.specimens import cohort, gaps, lazy, notes, small_blocks

SIZE = "log(centroid_size)"


def growing(n=60, dim=2, seed=0):
    """Two species of different size and shape, with one allometry."""
    rng = np.random.default_rng(seed)
    species, sex = np.arange(n) % 2, rng.permutation(np.arange(n) % 2)
    size = species + rng.uniform(0, 1, n)
    effects = np.tensordot(np.column_stack([size, species, sex]), rng.normal(0, 0.05, (3, 7, dim)), 1)
    x = np.array(
        [oracles.unit(shape) for shape in oracles.shapes(n, dim=dim, noise=0.02, seed=seed) + effects]
    )
    return cohort(
        oracles.scattered(x * np.exp(size)[:, None, None], seed, scale=False),
        species=species,
        sex=np.array(["f", "m"], object)[sex],
        site=np.arange(n) % 3 - 1,
        tiny=1e-9 * rng.normal(size=n) + 1e-5,
        individual=np.arange(n) % (n // 2),
    )


def regressed(aligned, covariates, nuisance=()):
    """By one least-squares fit of everything, with the groups as dummy variables."""
    y, kept = aligned.coordinates.values, ~(aligned.outlier | aligned.incomplete).values
    x = np.column_stack(covariates).astype(float)
    x -= x[kept].mean(axis=0)
    slopes = np.linalg.lstsq(
        np.column_stack([x, np.ones(len(x)), *nuisance])[kept], y[kept].reshape(kept.sum(), -1)
    )[0]
    left = y - (x @ slopes[: x.shape[1]]).reshape(y.shape)
    return left, 1 - left[kept].var(axis=0).sum() / y[kept].var(axis=0).sum()


@given(st.integers(0, 99), st.sampled_from([2, 3]), st.booleans())
def test_it_is_least_squares_in_any_blocks(seed, dim, pooled):
    raw = growing(dim=dim, seed=seed)
    with small_blocks():
        aligned = isd.align(lazy(raw))
        result = isd.adjust(
            aligned, [SIZE, "sex", "factor(site)", "tiny"], within="species" if pooled else None
        )
    columns = [np.log(aligned.centroid_size), raw.sex == "m", raw.site == 0, raw.site == 1, raw.tiny * 1e9]
    expected, share = regressed(aligned, columns, [raw.species] * pooled)
    assert_allclose(result.coordinates, expected, atol=1e-9)
    assert_allclose(result.total_variance_removed, share, atol=1e-8)
    kept = ~aligned.outlier.values
    groups = (raw.species.values * pooled)[kept]
    before, after = (
        pd.DataFrame(each[kept].reshape(kept.sum(), -1)) for each in (aligned.coordinates.values, expected)
    )
    before, after = (
        np.square(each - each.groupby(groups).transform("mean")).sum().sum() for each in (before, after)
    )
    assert_allclose(result.variance_removed, 1 - after / before, atol=1e-8)
    assert_allclose(
        result.landmark_covariance[2], np.cov(expected[~aligned.outlier.values, 2].T, bias=True), atol=1e-10
    )


def test_outliers_and_incomplete_specimens_do_not_shape_the_slopes():
    raw = growing()
    raw.coordinates[0, [0, 1]] = raw.coordinates.values[0, [1, 0]]
    raw.coordinates[1, 0], raw.sex[1] = np.nan, ""
    aligned = isd.align(raw, order="keep")
    assert aligned.outlier[0]
    expected, _ = regressed(aligned, [np.log(aligned.centroid_size), raw.sex == "m"])
    assert_allclose(isd.adjust(aligned, ["log_centroid_size", "sex"]).coordinates, expected, atol=1e-12)


def test_collinear_covariates_remove_what_one_does():
    raw = growing()
    assert_allclose(
        isd.adjust(raw, ["species", "factor(species)"]).coordinates,
        isd.adjust(raw, "species").coordinates,
        atol=1e-12,
    )


def test_a_stored_model_repeats_each_adjustment_exactly_once(workers, tmp_path):
    raw = growing()
    aligned = isd.align(raw)
    once = isd.adjust(aligned, SIZE, within="species")
    twice = isd.adjust(once, "sex")
    isd.save(isd.kmeans(twice, 2), tmp_path / "model")
    model = isd.load(tmp_path / "model")
    for given_as in (
        raw.drop_vars("species"),
        aligned,
        once,
        twice,
        isd.adjust(raw.isel(specimen=range(20)), "site"),
    ):
        assert_allclose(
            align_to(model, given_as.isel(specimen=[3])).coordinates, twice.coordinates[[3]], atol=1e-9
        )
    assert_allclose(align_to(aligned, twice).coordinates, aligned.coordinates, atol=1e-12)
    with pytest.raises(isd.InfoshapeError, match=r"specimen 0.*its sex is not one of f, m"):
        align_to(model, raw.assign(sex=("specimen", ["juvenile"] * 60)))


def test_part_of_a_cohort_is_realigned_without_the_rest():
    raw, part, rest = growing(), {"specimen": range(40)}, {"specimen": range(40, 60)}
    whole = isd.adjust(raw, SIZE)
    again, expected = realign(whole.isel(part)), isd.adjust(raw.isel(part), SIZE)
    assert_allclose(again.coordinates, expected.coordinates, atol=1e-9)
    assert_allclose(
        align_to(again, whole.isel(rest)).coordinates,
        align_to(expected, raw.isel(rest)).coordinates,
        atol=1e-9,
    )


def test_averages_of_adjusted_specimens_are_not_adjusted_again():
    raw = growing()
    adjusted = isd.adjust(raw, [SIZE, "sex"])
    means = isd.average(adjusted, by="individual")
    assert_allclose(align_to(means, raw).coordinates, adjusted.coordinates, atol=1e-9)
    fold = realign(means.isel(specimen=range(20)))
    assert gaps(align_to(fold, means).coordinates, means.coordinates).max() < 1e-7
    with pytest.raises(isd.InfoshapeError, match="adjusted and averaged"):
        align_to(isd.align(raw), means)


@pytest.mark.parametrize(
    ("covariates", "within", "cause"),
    [
        ("age", None, "no column 'age'"),
        ([], None, "at least 1"),
        ("log(sex)", None, "needs numbers"),
        ("log(site)", None, "specimen 0, 1, 3.*not a positive number"),
        ("holes", None, "specimen 2: cannot be adjusted"),
        ("constant", None, "constant does not vary"),
        ("species", "species", "does not vary within any species"),
        ("specimen", None, "fit every specimen exactly"),
    ],
)
def test_bad_covariates_are_named(covariates, within, cause):
    raw = growing().assign(
        holes=("specimen", np.where(np.arange(60) == 2, np.nan, 1.0)), constant=("specimen", np.full(60, 0.1))
    )
    with pytest.raises(isd.InfoshapeError, match=cause):
        isd.adjust(raw, covariates, within=within)


def test_sizes_that_cannot_be_compared_are_refused():
    with pytest.raises(isd.InfoshapeError, match="cannot adjust for size"):
        isd.adjust(growing().assign_attrs(size_usable=False), SIZE)


def test_aligned_coordinates_are_adjusted_by_the_files_own_sizes_or_not_at_all():
    aligned = isd.align(growing())
    exported = cohort(aligned.coordinates.values * np.linspace(0.99, 1, 60)[:, None, None])
    with pytest.raises(isd.InfoshapeError, match="cannot adjust for size: the coordinates were scaled"):
        isd.adjust(exported, SIZE)
    exported["Centroid Size"] = "specimen", aligned.centroid_size.values
    result = isd.adjust(exported, SIZE)
    assert_allclose(result.variance_removed, isd.adjust(aligned, SIZE).variance_removed, atol=1e-6)
    assert "from the column Centroid Size" in notes(result)
    for one in (exported.isel(specimen=[3]), growing().isel(specimen=[3])):
        assert_allclose(align_to(result, one).coordinates, result.coordinates[[3]], atol=1e-6)


def test_specimens_in_another_unit_are_refused_by_name():
    raw = growing()
    result = isd.adjust(raw, SIZE)
    raw.coordinates[::3] *= 100
    with pytest.raises(isd.InfoshapeError, match=r"20 specimens may be in another unit.*: 0, 3, 6"):
        isd.adjust(raw, SIZE)
    with pytest.raises(isd.InfoshapeError, match="specimen 3 has a size"):
        align_to(result, raw.isel(specimen=[3]))


def test_real_sizes_and_groups(data):
    rats = isd.align(isd.read_landmarks(data / "cohorts/rats.csv"))
    exported = cohort(rats.coordinates.values, centroid_size_input=rats.centroid_size.values)
    assert float(isd.adjust(exported, SIZE).variance_removed) == pytest.approx(0.75, abs=0.005)
    skulls = isd.adjust(isd.read_landmarks(data / "cohorts/ape_skulls_3d.csv"), SIZE, within="genus")
    assert float(skulls.variance_removed) == pytest.approx(0.14, abs=0.005)


@pytest.mark.parametrize(("name", "share"), [("rats", 0.75), ("ape_skulls_3d", 0.16)])
def test_real_allometry(data, name, share):
    aligned = isd.align(isd.read_landmarks(data / f"cohorts/{name}.csv"))
    result, size = isd.adjust(aligned, SIZE), np.log(aligned.centroid_size)
    assert_allclose(result.coordinates, regressed(aligned, [size])[0], atol=1e-12)
    assert float(result.variance_removed) == pytest.approx(share, abs=0.005)
    group = "rat" if name == "rats" else "genus"
    dummies = pd.get_dummies(aligned[group].values).to_numpy().T
    assert_allclose(
        isd.adjust(aligned, SIZE, within=group).coordinates,
        regressed(aligned, [size], dummies)[0],
        atol=1e-12,
    )
