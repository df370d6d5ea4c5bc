"""Allometry, disparity, asymmetry and partial least squares."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import infoshape_dask as isd
from tests.analyses.preparation.specimens import OTHER_SIDE, PAIRS, cohort, lazy, mirror, notes, small_blocks
from tests.analyses.statistics.studies import (
    EFFECTS,
    MEAN,
    NULLS,
    QUICK,
    as_given,
    noise,
    p_of,
    repeated,
    skulls,
    unbalanced,
)
from tests.report.pages import reported

LIZARD_PAIRS = [
    [13, 14],
    [2, 11],
    [15, 16],
    [27, 28],
    [3, 10],
    [17, 19],
    [4, 9],
    [20, 21],
    [22, 24],
    [5, 8],
    [6, 7],
    [25, 26],
]


def flat(values):
    return np.asarray(values).reshape(len(values), -1)


def growing(differ, n=60):
    rng, kind = np.random.default_rng(0), np.arange(n) % 2
    size = rng.uniform(0, 1, n) + kind / 2
    x = (
        MEAN
        + noise(rng, n, 0.5)
        + size[:, None, None] * (2 * EFFECTS[0] + differ * kind[:, None, None] * EFFECTS[1])
    )
    return isd.align(cohort(x * np.exp(size)[:, None, None], kind=np.array(["a", "b"])[kind]))


def test_allometry_is_least_squares():
    shapes = growing(2)
    result, y, size = (
        isd.allometry(shapes, by="kind", sizes=[100, 200]),
        flat(shapes.coordinates),
        np.log(shapes.centroid_size.values),
    )
    second = shapes.kind.values == "b"
    slope, intercept = np.polyfit(size[second], y[second], 1)
    assert_allclose(result.slope.sel(group="b").values.ravel(), slope, atol=1e-10)
    assert_allclose(
        result["shape"].sel(group="b", size=200).values.ravel(), intercept + slope * np.log(200), atol=1e-10
    )
    common = np.linalg.lstsq(np.column_stack([size, second, ~second]), y)[0][0]
    assert_allclose(result.score, (y - y.mean(axis=0)) @ common / np.linalg.norm(common), atol=1e-10)
    assert p_of(result, "log(centroid_size):kind") == 0.001
    assert p_of(isd.allometry(growing(0), by="kind"), "log(centroid_size):kind") > 0.05


def test_a_group_of_one_has_no_slope():
    shapes = growing(0)
    shapes.kind[0] = "c"
    assert isd.allometry(shapes, by="kind", **QUICK).slope_length.isnull().values.tolist() == [
        False,
        False,
        True,
    ]


def test_disparity_tells_a_varied_group_and_only_that():
    rng, kind = np.random.default_rng(0), np.repeat([0, 1, 2, 3, 4], [150, 150, 12, 12, 2])
    x = MEAN + rng.normal(size=(326, 8, 2)) * np.array([1, 1, 4, 4, 1])[kind, None, None]
    result = isd.disparity(as_given(x, kind=kind), by="kind")
    assert_allclose(result.variance, [x[kind == group].var(axis=0).sum() for group in range(5)])
    assert ((result.lower < [16, 16, 256, 256, 0]) & (result.upper > [16, 16, 256, 256, 0]))[:4].all()
    assert result.pair[result.pair_p_corrected <= 0.05].values.tolist() == ["0:2", "0:3", "1:2", "1:3"]
    assert "in no pair: 4" in notes(result)


def test_disparity_counts_replicates_once():
    assert isd.disparity(repeated(0, [3] * 12), by="diet", **QUICK).members.values.tolist() == [4, 8]
    assert isd.disparity(repeated(0, [3] * 12), by="side", **QUICK).members.values.tolist() == [12, 12]


def test_paired_structures_have_the_two_way_table():
    wings = repeated(0, [2] * 12, directional=0.5)
    result = isd.asymmetry(wings, individuals="individual", side="side")
    plain = isd.anova(wings, "factor(individual) * side", individuals=None, **QUICK)
    assert result.term.values.tolist() == ["individual", "side", "individual:side", "Residuals"]
    assert_allclose([result.ss, result.df], [plain.ss, plain.df])
    squares = (plain.ss / plain.df).values
    assert_allclose(result.f[:3], squares[:3] / squares[[2, 2, 3]])
    assert (result.p[:3] <= 0.01).all()
    gaps = np.diff(wings.coordinates.values.reshape(12, 2, 2, 16).mean(axis=2), axis=1)[:, 0]
    assert_allclose(result.fluctuating, np.linalg.norm(gaps - gaps.mean(axis=0), axis=1))
    assert_allclose(result.directional.values.ravel(), gaps.mean(axis=0))


def test_an_individual_with_one_side_is_left_out():
    result = isd.asymmetry(
        repeated(0, [1] * 12).drop_isel(specimen=5), individuals="auto", side="side", **QUICK
    )
    assert result.df.values.tolist() == [10, 1, 10, 0]
    assert "2" not in result.individual
    assert "for want of the other side: 4" in notes(result)
    assert np.isnan(p_of(result, "individual:side"))


def test_a_symmetric_object_is_aligned_with_its_mirror_image():
    given = skulls(0, fluctuation=0.02)
    x, own = given.coordinates.values, given.individual.values
    doubled = cohort(
        np.concatenate([mirror(x)[:, OTHER_SIDE], x]), individual=np.tile(own, 2), side=np.arange(60) // 30
    )
    expected = isd.asymmetry(doubled, individuals="individual", side="side", **QUICK)
    result = isd.asymmetry(given, individuals="individual", pairs=PAIRS, **QUICK)
    assert_allclose([result.ss, result.df], [expected.ss, expected.df], rtol=2e-3)
    assert p_of(result, "individual:side") == 0.01
    assert (
        p_of(isd.asymmetry(skulls(0), individuals="individual", pairs=PAIRS, **QUICK), "individual:side")
        > 0.05
    )


def test_without_sides_it_is_the_measurement_error():
    given = repeated(0, [3] * 12, sides=1)
    result = isd.asymmetry(given, individuals="individual", **QUICK)
    assert result.term.values.tolist() == ["individual", "Residuals"]
    assert result.repeatability == pytest.approx(float(isd.average(given, by="individual").repeatability))


def test_pls_is_the_singular_value_decomposition():
    given = unbalanced(0).assign(heat=("specimen", 100 * np.random.default_rng(0).normal(size=40)))
    x = given.coordinates.values
    columns = np.column_stack([given.age, given.heat])
    for options, one, other in (
        ({"landmarks": range(1, 4)}, flat(x[:, :3]), flat(x[:, 3:])),
        ({"columns": ["age", "heat"]}, flat(x), columns / columns.std(axis=0)),
    ):
        result, (one, other) = isd.pls(given, **options), (each - each.mean(axis=0) for each in (one, other))
        left, values, right = np.linalg.svd(one.T @ other / 39)
        assert_allclose(result.singular_value[:2], values[:2])
        assert_allclose(
            np.abs(result.score[..., 0]), np.abs([one @ left[:, 0], other @ right[0]]).T, atol=1e-9
        )
        assert result.correlation == pytest.approx(np.corrcoef(one @ left[:, 0], other @ right[0])[0, 1])
        assert result.p == 0.001


def test_superimposition_alone_is_no_covariation():
    assert sum(NULLS["two blocks of landmarks"](seed) <= 0.05 for seed in range(20)) <= 3
    assert np.isnan(isd.pls(growing(0), landmarks=[1, 2]).p)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (isd.allometry, {}, "cannot use size"),
        (isd.disparity, {"by": "specimen"}, "two groups of specimen need at least 3"),
        (isd.asymmetry, {"individuals": None}, "no individual was digitised twice"),
        (isd.asymmetry, {"individuals": None, "side": "kind"}, "needs two values, and has 3"),
        (isd.asymmetry, {"individuals": None, "side": "sex"}, "at least two are needed with both sides"),
        (isd.pls, {}, "give landmarks"),
        (isd.pls, {"landmarks": range(1, 9)}, "leaves none"),
        (isd.pls, {"landmarks": [9]}, "no landmark 9"),
        (isd.pls, {"columns": "kind"}, "holds categories"),
    ],
)
def test_what_cannot_be_done_is_named(function, options, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        function(unbalanced(0), **options)


def test_blocks_and_workers_change_nothing(worker_processes):
    def run(change):
        shapes, wings = change(growing(1)), change(repeated(0, [2] * 12))
        yield isd.allometry(shapes, by="kind", **QUICK)
        yield isd.disparity(shapes, by="kind", **QUICK)
        yield isd.pls(shapes, landmarks=[1, 2, 3], **QUICK)
        yield isd.pls(wings, columns="mass", **QUICK)
        yield isd.asymmetry(change(isd.align(skulls(0))), individuals="individual", pairs=PAIRS, **QUICK)

    expected = list(run(lambda given: given))
    with small_blocks(), worker_processes.get_client():
        for found, wanted in zip(run(lazy), expected, strict=True):
            xr.testing.assert_allclose(found, wanted, atol=1e-8)


def test_the_report_draws_no_finding_that_is_not_there(tmp_path):
    given = isd.simulate(60, clusters=1).assign(pen=("specimen", np.array(["a", "b"] * 30, object)))
    page = reported(
        given, tmp_path, {"anova": {"formula": "pen"}, "allometry": {}, "pls": {"landmarks": [5, 6, 7, 8]}}
    )
    assert "<h1>There is no evidence that shape differs with pen.</h1>" in page.source
    for figure in (
        "Where the shapes differ",
        "Mean shapes by",
        "Shape against size",
        "Each point is a specimen.<",
    ):
        assert figure not in page.source
    assert "Collyer, M. L." in page.source


def test_rs_values(data):
    apes, lizards = (
        isd.align(isd.read_landmarks(data / f"cohorts/{name}.csv")) for name in ("apes", "lizards")
    )
    table = pd.read_csv(data / "reference/rrpp/apes_disparity.csv")
    result = isd.disparity(apes, by="species", permutations=9999)
    assert_allclose(result.variance, table.procrustes_variance, rtol=1e-6)
    p = table.iloc[:, 2:].to_numpy()[np.triu_indices(3, 1)]
    assert (np.abs(result.pair_p - p) <= 4 * np.sqrt(2e-4 * p * (1 - p))).all()
    result = isd.pls(apes, landmarks=[1, 2, 3, 4], permutations=9999)
    assert (result.correlation, result.p) == pytest.approx((0.8969371561, 0.0001), rel=1e-6)
    shares = isd.asymmetry(lizards, individuals="individual", pairs=LIZARD_PAIRS, **QUICK).r2.values
    assert_allclose([*shares[:2], shares[2:].sum()], [0.832, 0.033, 0.135], atol=0.01)


def test_allometry_of_few_specimens_with_many_landmarks_has_the_table_of_anova():
    cohort = isd.align(isd.simulate(24, landmarks=60, separation=2))
    cohort = cohort.assign(animal=("specimen", np.arange(24) % 12))
    found = isd.allometry(cohort, by="group", individuals="animal", permutations=99)
    expected = isd.anova(cohort, "log(centroid_size) * factor(group)", individuals="animal", permutations=99)
    for name in ("f", "z", "p"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5)
