"""What `classify` claims, and what it does not."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

import infoshape_dask as isd
from infoshape_dask.analyses.clustering.student_mixture.calibration import fitted_temperature, tempered
from infoshape_dask.analyses.clustering.student_mixture.classify import Classify
from infoshape_dask.stats.skill import Skill
from tests import oracles


def said(model):
    return " ".join(Classify(labels="kind").summary(model))


def test_a_real_difference_has_its_interval_p_and_area():
    cohort = isd.simulate(120, clusters=2, landmarks=8, separation=3).isel(specimen=slice(1, None))
    model = isd.classify(cohort, "group")
    assert model.baseline == np.bincount(cohort.group).max() / 119
    assert model.baseline < model.accuracy_interval[0] < model.accuracy < model.accuracy_interval[1]
    assert model.p_value < 0.001
    assert model.auc == pytest.approx(roc_auc_score(cohort.group, model.held_out_probability[:, 1]), abs=1e-3)
    assert np.corrcoef(model.held_out_variates[:, 0], model.variates[:, 0])[0, 1] > 0.9
    assert "which is better than chance" in said(model)


def test_noise_is_no_finding_in_words_figures_or_probabilities():
    x, coin = oracles.shapes(160, 60), np.arange(160) % 2
    model = isd.classify(isd.from_array(x[:60]), coin[:60])
    assert model.p_value > 0.05
    assert "no better than chance" in said(model)
    fitted, held = (
        np.corrcoef(model[name][:, 0], coin[:60])[0, 1] for name in ("variates", "held_out_variates")
    )
    assert fitted > 0.6 > 0.3 > held
    assert isd.predict(model, isd.from_array(x[60:])).probability.max() < 0.9


@pytest.mark.parametrize(("features", "replicates", "share"), [(2, 1, 0.5), (30, 1, 0.25), (10, 3, 0.5)])
def test_p_is_valid_for_another_librarys_cross_validation(features, replicates, share):
    generator, animal, found = np.random.default_rng(0), np.repeat(np.arange(40), replicates), []
    for _ in range(60):
        x = generator.normal(size=(40, features))[animal] + 0.1 * generator.normal(
            size=(len(animal), features)
        )
        y = (generator.permutation(40) < 40 * share)[animal].astype(int)
        given = cross_val_predict(LinearDiscriminantAnalysis(), x, y, groups=animal, cv=GroupKFold(4))
        found.append(Skill.of(y, given, animal).p_value)
    assert np.mean(np.array(found) <= 0.05) <= 0.07


def test_the_interval_is_wilsons_for_half_the_individuals():
    known, given = np.zeros(100, int), np.arange(100) // 80
    expected = binomtest(40, 50).proportion_ci(method="wilson")
    for times in (1, 3):
        skill = Skill.of(*(np.repeat(item, times) for item in (known, given, np.arange(100))))
        assert (skill.low, skill.high) == pytest.approx(expected)


def test_the_temperature_undoes_overconfidence():
    generator = np.random.default_rng(0)
    true = generator.dirichlet(np.ones(3), 5000)
    assert fitted_temperature(tempered(true, 0.25), generator.multinomial(1, true)) == pytest.approx(
        4, rel=0.1
    )


def test_new_specimens_probabilities_are_calibrated():
    cohort = isd.simulate(1060, clusters=2, landmarks=60, separation=4).compute()
    model, new = isd.classify(cohort.isel(specimen=slice(60)), "group"), cohort.isel(specimen=slice(60, None))
    found = isd.predict(model, new)
    raw = isd.predict(model.drop_vars("temperature"), new)
    assert (found.label == raw.label).all()
    assert log_loss(new.group, found.probability) < log_loss(new.group, raw.probability)
    assert abs(found.probability.max("cluster").mean() - (found.label == new.group).mean()) < 0.1


def test_clusters_get_no_p_however_they_are_passed(tmp_path):
    cohort = isd.align(isd.simulate(60, clusters=1, landmarks=5).compute())
    clusters = isd.kmeans(cohort, 2)
    isd.save(cohort, tmp_path / "in.zarr")
    analyses = {"kmeans": {"clusters": 2}, "classify": {"labels": "kmeans"}}
    for model in (
        isd.classify(cohort, clusters),
        isd.classify(cohort.assign(kind=clusters.label), "kind"),
        isd.run({"input": tmp_path / "in.zarr", "output": tmp_path / "out", "analyses": analyses})[
            "classify"
        ],
    ):
        assert np.isnan(model.p_value)
        assert "is no finding" in said(model)
    assert "better than chance" not in (tmp_path / "out/report.html").read_text()


def test_one_animal_of_each_kind_is_recognised_but_not_tested():
    animal = np.arange(40) % 2
    cohort = isd.from_array(oracles.shapes(40, groups=2, noise=0.01)).assign(individual=("specimen", animal))
    model = isd.classify(cohort, animal)
    assert model.accuracy > 0.9
    assert np.isnan(model.p_value)
    assert "nothing about others of their kinds" in said(model)


@pytest.mark.parametrize("prepare", [lambda raw: raw, isd.align])
def test_size_parts_groups_of_one_shape_and_another_unit_is_refused(prepare, tmp_path):
    large = np.arange(80) % 2
    sizes = np.exp(0.3 * large + 0.05 * np.random.default_rng(1).normal(size=80))
    x = oracles.shapes(80) * sizes[:, None, None]
    cohort = prepare(isd.from_array(x[:60]))
    assert isd.classify(cohort, large[:60]).accuracy < 0.7
    model = isd.classify(cohort, large[:60], size=True)
    assert model.accuracy > 0.9
    isd.save(model, tmp_path / "model.zarr")
    assert (isd.predict(tmp_path / "model.zarr", isd.from_array(x[60:])).label == large[60:]).mean() > 0.9
    with pytest.raises(isd.InfoshapeError, match=r"cannot use size.*one unit"):
        isd.predict(model, isd.from_array(25.4 * x[60:61]))


def test_outlines_that_differ_in_a_faint_smooth_way_are_told_apart():
    generator, kind, angle = np.random.default_rng(0), np.arange(50) % 2, np.linspace(0, 2 * np.pi, 65)[:-1]
    waves = generator.normal(size=(50, 5)) * [0.1, 0.05, 0.003, 0.03, 0.02] + np.outer(
        kind, [0, 0, 0.012, 0, 0]
    )
    radius = 1 + waves @ np.cos(np.outer(np.arange(2, 7), angle)) + 0.004 * generator.normal(size=(50, 64))
    x = radius[..., None] * np.column_stack([1.5 * np.cos(angle), np.sin(angle)])
    assert isd.classify(isd.from_array(x), kind).accuracy > 0.9


def test_real_cohorts_with_nothing_to_find(data):
    lizards = isd.read_landmarks(data / "cohorts/lizards.csv").compute()
    animal = np.unique_inverse(lizards["individual"].values).inverse_indices
    coins = [np.random.default_rng(seed).integers(2, size=49)[animal] for seed in range(4)]
    assert np.mean([isd.classify(lizards.drop_vars("individual"), coin).accuracy for coin in coins]) < 0.58
    assert "no better than chance" in said(
        isd.classify(isd.read_landmarks(data / "cohorts/cortical.csv"), "group")
    )
