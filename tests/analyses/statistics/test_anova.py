import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from infoshape_dask.analyses.base import OneGroupError
from infoshape_dask.analyses.statistics.anova import Anova
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.geometry.metrics.euclidean import Euclidean
from infoshape_dask.io.location import Location
from infoshape_dask.stats.permutations import Permutations
from infoshape_dask.stats.shape_fit import ShapeFit
from tests.analyses.preparation.specimens import lazy, notes, small_blocks
from tests.analyses.statistics.studies import (
    EFFECTS,
    MEAN,
    NULLS,
    QUICK,
    as_given,
    noise,
    p_of,
    repeated,
    unbalanced,
)
from tests.interruption import resumed


def flat(cohort):
    return cohort.coordinates.values.reshape(cohort.sizes["specimen"], -1)


def hat(*columns):
    x = np.column_stack([np.ones(len(columns[0])), *columns]).astype(float)
    return x @ np.linalg.pinv(x)


def dummies(values):
    return pd.get_dummies(np.asarray(values)).to_numpy(float)


@pytest.mark.parametrize("sums", ["I", "II", "III"])
@pytest.mark.parametrize("formula", ["kind * sex + age", "kind * age"])
def test_sums_of_squares_are_those_of_statsmodels(formula, sums):
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    cohort = unbalanced(0, effect=1)
    columns, result = (
        cohort[["kind", "sex", "age"]].to_dataframe(),
        isd.anova(cohort, formula, sums=sums, **QUICK),
    )
    theirs = formula.replace("kind", "C(kind, Sum)").replace("sex", "C(sex, Sum)")
    table = sum(anova_lm(ols(f"y ~ {theirs}", columns.assign(y=y)).fit(), typ=sums) for y in flat(cohort).T)
    table.index = table.index.str.replace(r"C\((\w+), Sum\)", r"\1", regex=True).str.replace(
        "Residual", "Residuals"
    )
    # patsy puts the interactions of factors before the covariates, which changes sums of type I.
    terms = [
        term
        for term in result.term.values
        if not (sums == "I" and "sex" in formula and term in ("age", "kind:sex"))
    ]
    assert_allclose(result.ss.sel(term=terms), table.sum_sq[terms], rtol=1e-9)
    assert_array_equal(result.df.sel(term=terms), table.df[terms] / 16)


def test_p_and_the_map_are_those_of_permuting_the_residuals_one_by_one():
    cohort = unbalanced(3, effect=0.25)
    y, reduced, full = flat(cohort), hat(cohort.age), hat(cohort.age, dummies(cohort.kind))
    f, peak = [], []
    for places in [np.arange(40), *Permutations.of(np.zeros(40), 99, 0).of_rows(np.arange(40))]:
        shuffled = reduced @ y + (y - reduced @ y)[np.argsort(places)]
        effect, error = (
            np.square(part @ shuffled).reshape(40, 8, 2).sum(axis=(0, 2))
            for part in (full - reduced, np.eye(40) - full)
        )
        f.append(effect.sum() / error.sum() * 18)
        peak.append(effect / error * 18)
    result = isd.anova(cohort, "age + kind", **QUICK).sel(term="kind")
    assert result.f == pytest.approx(f[0])
    assert 0.01 < result.p == np.mean(np.array(f) >= f[0])
    assert_allclose(result.landmark_f, peak[0])
    assert_allclose(result.landmark_p, np.mean(np.max(peak, axis=1)[:, None] >= peak[0], axis=0))


def test_the_map_finds_the_landmark_that_moved():
    x, kind = MEAN + noise(np.random.default_rng(0), 60), np.arange(60) % 2
    x[:, 5, 0] += 2 * kind
    result = isd.anova(as_given(x, kind=kind), "factor(kind)")
    assert result.landmark[result.landmark_p[0] <= 0.05].values.tolist() == ["6"]


def test_adjusted_means_and_pairs_are_those_of_least_squares():
    cohort = unbalanced(1, effect=1.5)
    result = isd.anova(cohort, "age + sex + kind", pairwise="kind")
    x = np.column_stack([dummies(cohort.kind), cohort.age - cohort.age.mean(), (cohort.sex == "f") - 0.5])
    means = np.linalg.lstsq(x, flat(cohort))[0][:3]
    assert_allclose(result.group_mean.sel(group=["a", "b", "c"]).values.reshape(3, -1), means, atol=1e-9)
    assert result.pair_distance.sel(pair="a:c") == pytest.approx(np.linalg.norm(means[0] - means[2]))
    assert (result.pair_p_corrected <= 0.05).values.tolist() == [True, False, True]
    assert (result.pair_p_corrected >= result.pair_p).all()


def test_a_distance_gives_scikit_bios_f_and_gowers_sums():
    from skbio import DistanceMatrix
    from skbio.stats.distance import permanova

    cohort = unbalanced(2, n=600, effect=0.1)
    matrix = isd.distances(cohort)
    matrix = np.asarray(getattr(matrix, "distance", matrix), float)
    result = isd.anova(cohort, "sex", metric="fisher-rao")
    theirs = permanova(DistanceMatrix(matrix), cohort.sex.values, permutations=499, seed=0)
    assert result.f[0] == pytest.approx(theirs["test statistic"], rel=1e-5)
    assert result.p[0] == pytest.approx(theirs["p-value"], abs=0.08)
    effect = hat(cohort.age, dummies(cohort.kind)) - hat(cohort.age)
    result = isd.anova(cohort, "age + kind", metric="fisher-rao", **QUICK)
    assert result.ss[1] == pytest.approx(np.sum(effect * -np.square(matrix) / 2), rel=1e-5)


def test_a_covariate_that_a_distance_bends_is_not_taken_for_the_groups():
    cohort = unbalanced(0, n=200)
    cohort = as_given(
        cohort.coordinates.values + 3 * cohort.age.values[:, None, None] * EFFECTS[0],
        age=cohort.age,
        old=cohort.age > 2,
    )
    assert p_of(isd.anova(cohort, "age + old", metric="fisher-rao", **QUICK), "old") > 0.05


@pytest.mark.parametrize(
    ("cohort", "formula", "pairwise"),
    [
        (unbalanced(4, n=530), "age * sex + kind", "kind"),
        (repeated(0, [1, 2, 3] * 5), "diet * side + mass", "side"),
    ],
)
def test_a_euclidean_distance_gives_the_test_of_the_coordinates(cohort, formula, pairwise, monkeypatch):
    plain = isd.anova(cohort, formula, pairwise=pairwise, **QUICK)
    measure = Anova.measure
    monkeypatch.setattr(Anova, "measure", lambda *given, **more: Euclidean(measure(*given, **more).setting))
    measured = isd.anova(cohort, formula, pairwise=pairwise, metric="procrustes", **QUICK)
    for name in ("df", "r2", "f", "p", "z", "pair_p_corrected"):
        assert_allclose(measured[name], plain[name], rtol=1e-4, err_msg=name)


def test_terms_are_tested_where_they_vary_and_replicates_count_once():
    cohort = repeated(0, [3] * 12, directional=0.5)
    result = isd.anova(cohort, "diet + side", **QUICK)
    assert result.term.values.tolist() == ["diet", "side", "Individuals", "Residuals"]
    assert result.df.values.tolist() == [1, 1, 10, 11]
    cells = flat(cohort).reshape(12, 2, 3, 8, 2).mean(axis=2)
    animals = isd.anova(as_given(cells.mean(axis=1), diet=cohort.diet.values[::6]), "diet", **QUICK)
    gaps = cells[:, 1] - cells[:, 0]
    assert_allclose(
        result.f[:2], [animals.f[0], 12 * np.square(gaps.mean(axis=0)).sum() / gaps.var(axis=0, ddof=1).sum()]
    )
    assert result.p[0] == animals.p[0]
    assert result.r2.sum() == pytest.approx(1)
    assert "between 12 individuals" in notes(result)
    nested = isd.anova(cohort, "diet / individual", **QUICK)
    assert_allclose([nested.f[0], *nested.error_df[:2]], [animals.f[0], 10, 60])
    assert isd.anova(cohort, "diet", individuals=None, **QUICK).df[-1] == 70


def test_what_is_constant_within_blocks_is_tested_between_them():
    cohort = repeated(0, [1] * 12).rename_vars(individual="litter")
    result = isd.anova(cohort, "diet + side", within="litter", individuals=None, **QUICK)
    assert result.error_df[:2].values.tolist() == [10, 11]


def test_too_few_individuals_are_said_to_be():
    with pytest.raises(isd.InfoshapeError, match="too few individuals to test diet: 2 leave"):
        isd.anova(repeated(0, [9] * 2), "diet")
    result = isd.anova(repeated(0, [9] * 4), "diet")
    assert result.p[0] > 0.25
    assert "Too few individuals can be exchanged to test diet" in notes(result)


def test_cluster_labels_get_an_effect_size_and_no_p(tmp_path):
    analyses = {
        "kmeans": {"clusters": 2},
        "anova": {"formula": "kmeans", "pairwise": "kmeans"},
        "disparity": {"by": "kmeans"},
    }
    results = isd.run(
        {"input": {"simulate": {"n": 60, "clusters": 1}}, "output": tmp_path, "analyses": analyses}
    )
    result = results["anova"]
    assert result.r2[0] > 0.02
    for values in (
        result.p,
        result.z,
        result.landmark_p,
        result.pair_p_corrected,
        results["disparity"].pair_p,
    ):
        assert values.isnull().all()
    assert "circular" in notes(result)
    assert pd.read_csv(tmp_path / "anova.csv").term.tolist() == ["kmeans", "Residuals"]


def test_what_was_adjusted_for_keeps_its_degrees_of_freedom():
    cohort = unbalanced(0)
    adjusted = isd.adjust(cohort, ["age", "kind"])
    found, expected = isd.anova(adjusted, "sex", **QUICK), isd.anova(cohort, "age + kind + sex", **QUICK)
    assert_allclose(
        found[["df", "ss", "f", "p"]].to_array(), expected[["df", "ss", "f", "p"]].to_array()[:, 2:]
    )
    assert isd.anova(adjusted, "age", **QUICK).ss[0] == pytest.approx(0, abs=1e-9)


def test_blanks_and_empty_cells_are_stated():
    cohort = unbalanced(0)
    cohort.age[4], cohort.sex[cohort.kind == "c"] = np.nan, "f"
    result = isd.anova(cohort, "age + kind * sex", sums="III", **QUICK)
    assert result.df.values.tolist() == [1, 2, 1, 1, 33]
    assert "1 specimen left out for a blank in age: 4." in notes(result)
    assert "kind:sex has 1 empty of its 6 cells" in notes(result)
    assert_allclose(
        result.ss, isd.anova(cohort.drop_isel(specimen=4), "age + kind * sex", sums="III", **QUICK).ss
    )


@pytest.mark.parametrize(
    ("formula", "options", "error", "cause"),
    [
        ("age + one", {}, OneGroupError, "one has only one level, x"),
        ("flat", {}, isd.InfoshapeError, "flat does not vary"),
        ("age + kind + genus", {}, isd.InfoshapeError, "genus is confounded with kind"),
        ("specimen", {}, isd.InfoshapeError, "too few specimens to test specimen.*no residual"),
        ("age + kind", {"pairwise": "age"}, isd.InfoshapeError, "only factors: kind"),
        ("kind", {"within": "site"}, isd.InfoshapeError, "no column 'site'"),
        ("centroid_size", {}, isd.InfoshapeError, "cannot use size"),
    ],
)
def test_what_cannot_be_tested_is_named(formula, options, error, cause):
    cohort = unbalanced(0)
    cohort = cohort.assign(one=("specimen", ["x"] * 40), flat=0 * cohort.age + 0.1, genus=cohort.kind == "a")
    with pytest.raises(error, match=cause):
        isd.anova(cohort, formula, **options)


@pytest.mark.parametrize("metric", [None, "fisher-rao"])
def test_p_is_the_same_in_any_blocks_and_on_workers(metric, worker_processes):
    def run(cohort):
        return isd.anova(cohort, "diet * side", metric=metric, seed=5, **QUICK)

    cohort = repeated(1, [1, 2] * 10)
    expected = run(cohort)
    with small_blocks(), worker_processes.get_client():
        found = run(lazy(cohort))
    assert_array_equal(found.p, expected.p)
    xr.testing.assert_allclose(found, expected)


def test_it_resumes(tmp_path, monkeypatch):
    cohort, done, real = unbalanced(0), [], ShapeFit.permuted_squares

    def counted(self, hypotheses, permutations):
        done.append(len(permutations))
        if len(done) == 2:
            raise KeyboardInterrupt
        return real(self, hypotheses, permutations)

    expected = isd.anova(cohort, "age + kind")
    monkeypatch.setattr(ShapeFit, "permuted_squares", counted)
    with checkpoints.kept_in(Location(tmp_path)):
        with pytest.raises(KeyboardInterrupt):
            isd.anova(cohort, "age + kind")
        xr.testing.assert_identical(isd.anova(cohort, "age + kind"), expected)
    assert sum(done[2:]) == 999 - done[0]


def test_a_sweep_resumes(tmp_path):
    cohort = unbalanced(0, n=1100)
    result, events = resumed(
        lambda: isd.anova(cohort, "sex", metric="fisher-rao", **QUICK), tmp_path, "permuting", 3
    )
    assert next(event.done for event in events if event.stage == "permuting") >= 2
    xr.testing.assert_identical(result, isd.anova(cohort, "sex", metric="fisher-rao", **QUICK))


@pytest.mark.slow
@pytest.mark.parametrize("name", NULLS)
def test_nothing_is_found_where_there_is_nothing(name):
    rate = np.mean([NULLS[name](seed) <= 0.05 for seed in range(1000)])
    assert (0 if name == "disparity, any pair" else 0.03) <= rate <= 0.07


def test_replicates_would_give_a_false_finding_if_they_counted():
    studies = [repeated(seed, [4] * 12) for seed in range(20)]
    found = [
        sum(p_of(isd.anova(each, "diet", individuals=way, **QUICK), "diet") <= 0.05 for each in studies)
        for way in ("auto", None)
    ]
    assert found[0] <= 3
    assert found[1] >= 12


def real(data, name):
    cohort = isd.align(isd.read_landmarks(data / f"cohorts/{name}.csv"))
    if name == "optic_nerves":
        return cohort.isel(specimen=~np.isin(cohort.monkey, cohort.monkey[cohort.incomplete]))
    return cohort


def test_rs_tables(data):
    tables = pd.read_csv(data / "reference/rrpp/anova.csv").query("term != 'Total'").fillna({"within": ""})
    for (name, formula, sums, within), table in tables.groupby(["cohort", "formula", "sums", "within"]):
        result = isd.anova(real(data, name), formula, sums=sums, within=within or None, permutations=9999)
        assert result.term.values.tolist() == table.term.tolist()
        for column in ("df", "ss", "r2", "f"):
            assert_allclose(result[column], table[column], rtol=1e-6)
        assert (np.abs(result.p.values - table.p) <= 4 * np.sqrt(2e-4 * table.p * (1 - table.p)) + 1e-9)[
            :-1
        ].all()
        assert_allclose(result.z[table.z.to_numpy() < 4], table.z[table.z < 4], atol=0.5)


def test_rs_pairs(data):
    table = pd.read_csv(data / "reference/rrpp/apes_pairwise.csv")
    result = isd.anova(real(data, "apes"), "species", pairwise="species", permutations=9999).sel(
        pair=table.pair.tolist()
    )
    assert_allclose(result.pair_distance, table.distance, rtol=1e-6)
    assert_allclose(result.pair_p, table.p)


@pytest.mark.parametrize("options", [{}, {"pairwise": "kind"}, {"within": "sex"}])
def test_strips_of_landmarks_change_no_test(monkeypatch, options):
    cohort = isd.align(unbalanced(0))
    expected = isd.anova(cohort, "age + kind", **QUICK, **options)
    monkeypatch.setattr("infoshape_dask.stats.shape_fit._STRIP_VALUES", 12)
    monkeypatch.setattr("infoshape_dask.stats.shape_fit.rows_of", lambda _: 7)
    monkeypatch.setattr(
        "infoshape_dask.stats.shape_fit.coordinate_blocks", lambda each: Blocks.of(each.coordinates.values, 7)
    )
    xr.testing.assert_allclose(isd.anova(cohort, "age + kind", **QUICK, **options), expected, rtol=1e-4)


def test_a_wide_cohort_has_the_tests_of_its_principal_components():
    rng = np.random.default_rng(0)
    x, columns = rng.normal(size=(40, 2500, 2)), {"age": ("specimen", rng.normal(size=40))}
    left, lengths, _ = np.linalg.svd(x.reshape(40, -1), full_matrices=False)
    wide, narrow = (
        isd.anova(isd.from_array(each, aligned=True).assign(columns), "age", **QUICK)[["ss", "f", "z", "p"]]
        for each in (x, (left * lengths).reshape(40, 20, 2))
    )
    xr.testing.assert_allclose(wide, narrow, rtol=1e-4)
