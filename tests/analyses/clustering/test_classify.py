import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import confusion_matrix

import infoshape_dask as isd
from benchmarks import recovery
from infoshape_dask.analyses.clustering.student_mixture.held_out import folds_of
from infoshape_dask.analyses.clustering.student_mixture.model import Model
from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.io.location import Location
from tests import oracles

SPECIES = np.array(["=alba", "nigra", "rubra"], object)


def labelled(n=90, **options):
    cohort = isd.simulate(n, **{"landmarks": 8, **options}).compute()
    return cohort.assign(species=("specimen", SPECIES[cohort.group.values]))


def test_the_result_speaks_in_the_users_names():
    cohort = labelled(separation=3)
    model = isd.classify(cohort, "species")
    expected = confusion_matrix(cohort.species, model.held_out_label, labels=SPECIES)
    assert list(model.cluster.values) == list(model.predicted.values) == list(SPECIES)
    assert_array_equal(model.confusion, expected)
    assert model.accuracy == np.trace(expected) / 90
    assert 0.5 < model.accuracy < (model.label == cohort.species).mean()
    x = isd.align(cohort).coordinates.values
    assert_allclose(model.centre, [x[cohort.group == g].mean(axis=0) for g in range(3)], atol=1e-12)


@pytest.fixture
def judged(monkeypatch):
    """The distances of every cohort that a joint model judges, in order."""
    seen, judge_all = [], Model.judge_all

    def recording(model, cohort):
        verdict = judge_all(model, cohort)
        seen.append(verdict.distances)
        return verdict

    monkeypatch.setattr(Model, "judge_all", recording)
    return seen


def assert_folds_are_separate_studies(model, judged, cohort, prepare):
    in_folds, fold = judged[:2], folds_of(cohort.group.values, np.arange(cohort.sizes["specimen"]), 2, 0)
    for number, distances in enumerate(in_folds):
        others = isd.classify(prepare(cohort.isel(specimen=fold != number)), "species", folds=2)
        answer = isd.predict(others, cohort.isel(specimen=fold == number))
        assert_array_equal(model.held_out_label[fold == number], answer.label)
        assert_allclose(distances, answer.distance, rtol=1e-4)


@pytest.mark.parametrize(
    "prepare", [lambda raw: raw, lambda raw: isd.adjust(raw, "centroid_size", within="group")]
)
def test_each_fold_is_predicted_by_a_fit_that_never_saw_it(prepare, judged):
    cohort = labelled(60, separation=2)
    assert_folds_are_separate_studies(
        isd.classify(prepare(cohort), "species", folds=2), judged, cohort, prepare
    )


def test_a_job_slides_and_adjusts_each_fold_from_its_own_specimens(tmp_path, judged):
    cohort, options = labelled(45, separation=2), {"curves": [[1, 2, 3], [3, 4, 5]]}
    isd.save(cohort, tmp_path / "in.zarr")
    analyses = {"adjust": {"covariates": "centroid_size"}, "classify": {"labels": "species", "folds": 2}}
    job = {"input": tmp_path / "in.zarr", "output": tmp_path / "out", "align": options, "analyses": analyses}
    assert_folds_are_separate_studies(
        isd.run(job)["classify"],
        judged,
        cohort,
        lambda raw: isd.adjust(isd.align(raw, **options), "centroid_size"),
    )
    table = pd.read_csv(tmp_path / "out/specimens.csv")
    assert {"classify", "classify_probability", "classify_held_out"} <= set(table)


def test_replicates_cannot_vouch_for_each_other():
    rng = np.random.default_rng(0)
    x = np.repeat(oracles.shapes(18, 40), 5, axis=0) + 0.002 * rng.normal(size=(90, 40, 2))
    cohort, animal = isd.from_array(x), np.arange(90) // 5
    assert isd.classify(cohort, animal % 2, individuals=None).accuracy > 0.85
    assert isd.classify(cohort, animal % 2, individuals=animal).accuracy < 0.7
    unaided = isd.classify(cohort, animal % 2)
    assert unaided.accuracy < 0.7
    assert unaided.p_value > 0.05
    assert "come from 18 individuals, by shapes" in unaided.attrs["individuals"]


@given(st.integers(2, 60), st.integers(1, 4), st.integers(2, 7), st.integers(0, 9))
def test_folds_keep_units_whole_and_spread_every_group(units, replicates, folds, seed):
    unit = np.random.default_rng(seed).permutation(np.arange(units * replicates) % units)
    fold = folds_of(unit % 3, unit, folds, seed)
    assert all(len(set(fold[unit == each])) == 1 for each in range(units))
    assert all(np.ptp(np.bincount(fold[unit % 3 == g], minlength=folds)) <= replicates for g in range(3))


def test_canonical_variates_match_scikit_learns():
    cohort = isd.align(labelled(900, landmarks=6, separation=5))
    model = isd.classify(cohort, "group")
    # Alignment leaves four directions with next to no variance, which the reference cannot bear.
    scores = isd.pca(cohort).score.values[:, :8]
    reference = LinearDiscriminantAnalysis().fit(scores, cohort.group)
    expected = reference.transform(scores)
    assert all(abs(np.corrcoef(model.variates[:, v], expected[:, v])[0, 1]) > 0.99 for v in range(2))
    assert_allclose(model.variate_share, reference.explained_variance_ratio_, atol=0.02)
    places = model.variates.groupby(cohort.group).mean().values
    rebuilt = model.centre.mean("cluster").values + np.tensordot(places, model.variate_effect.values, 1)
    assert_allclose(rebuilt, model.centre, atol=0.03 * np.ptp(model.centre.values, axis=0).max())


def test_unlabelled_specimens_are_named_but_not_used():
    cohort = labelled()
    cohort.coordinates[7, 0] = np.nan
    model = isd.classify(cohort, np.where(np.arange(90) < 6, "", cohort.species))
    assert_array_equal(model.label[:6], cohort.species[:6])
    assert model.label[7] == model.held_out_label[0] == ""
    assert model.confusion.sum() == 83


@pytest.mark.parametrize(
    ("names", "left_out"), [([7, 30, 140], -1), ([0.5, 1.5, 2.5], np.nan), ([True, False, True], -1)]
)
def test_numbers_stay_numbers_through_a_store(tmp_path, names, left_out):
    cohort = labelled(45, separation=30)
    labels = np.array(names)[cohort.group.values]
    isd.save(isd.classify(cohort, labels), tmp_path / "model.zarr")
    cohort.coordinates[0, 0] = np.nan
    assert_array_equal(isd.predict(tmp_path / "model.zarr", cohort).label, [left_out, *labels[1:]])


def test_a_group_of_one_isolated_specimen_is_learnt_and_does_not_blunt_atypical():
    x = oracles.shapes(61, groups=2, noise=0.01)
    x[60] += 0.2 * np.random.default_rng(0).normal(size=x[60].shape)
    model = isd.classify(isd.from_array(x), np.append(np.arange(60) % 2, 2))
    assert model.label[60] == 2
    assert model.atypical_distance < 10


def test_the_folds_repeat_no_notes(caplog):
    cohort = labelled()
    cohort.coordinates[:10, :, 0] *= -1
    with caplog.at_level(logging.WARNING):
        isd.classify(cohort, "species")
    assert caplog.text.count("mirror images") == 1


def test_a_fold_that_cannot_be_fitted_is_reported():
    cohort = labelled(60).assign(site=("specimen", ["far"] + ["near"] * 59))
    model = isd.classify(isd.adjust(cohort, "site"), "species")
    assert "left out of the cross-validation" in model.attrs["notes"][-1]
    assert model.confusion.sum() == 48


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("genus", {}, "no column 'genus'"),
        (np.zeros(90), {}, "at least 2 groups"),
        (np.arange(90), {}, "at least 2 specimens"),
        ([0, 1], {}, "one label for each"),
        ("species", {"individuals": np.ones(90)}, "no specimen can be held out"),
        ("species", {"folds": 1}, "folds"),
    ],
)
def test_unusable_labels_are_refused(labels, options, message):
    with pytest.raises(isd.InfoshapeError, match=message):
        isd.classify(labelled(), labels, **options)


def test_workers_give_the_same_model(worker_processes):
    cohort = isd.simulate(120, landmarks=6, separation=3)
    expected = isd.classify(cohort, "group")
    with worker_processes.get_client():
        model = isd.classify(cohort, "group")
    assert_array_equal(model.held_out_label, expected.held_out_label)
    assert_allclose(model.probability, expected.probability, atol=1e-6)


def test_an_interrupted_run_keeps_its_finished_folds(tmp_path):
    cohort, first, second = labelled(separation=3), [], []

    def interrupt(event):
        if (event.stage, event.done) == ("cross-validating", 3):
            raise KeyboardInterrupt

    with progress.listening(first.append):
        expected = isd.classify(cohort, "species")
    with checkpoints.kept_in(Location(tmp_path)):
        with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
            isd.classify(cohort, "species")
        with progress.listening(second.append):
            assert isd.classify(cohort, "species").identical(expected)
    assert len(second) < 0.7 * len(first)


@pytest.mark.slow
def test_real_groups_are_told_apart_as_well_as_by_shrinkage_discriminant_analysis(data):
    theirs, ours = np.mean([list(recovery.classified(*task).values()) for task in recovery.tasks()], axis=0)
    assert ours >= theirs
