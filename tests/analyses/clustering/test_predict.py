import json
import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infoshape_dask as isd
from benchmarks import recovery
from infoshape_dask.analyses.clustering.predict import Predict
from infoshape_dask.analyses.clustering.student_mixture.held_out import atypical_cut
from infoshape_dask.engine import checkpoints
from infoshape_dask.io.location import Location
from tests import oracles

FITS = {
    "classify": lambda cohort: isd.classify(cohort, np.array(["a", "b", "c"])[cohort.group.values]),
    "cluster": lambda cohort: isd.cluster(cohort, 3),
    "type1": lambda cohort: isd.kmeans(cohort, 3),
    "type2": lambda cohort: isd.kmeans(cohort, 3, algorithm="type2"),
    "hierarchical": lambda cohort: isd.hierarchical(cohort, 3),
}
kinds = pytest.mark.parametrize("kind", FITS)


def split(n=150, landmarks=9, **options):
    """A training cohort of three groups, new specimens of those, and new ones of a fourth."""
    cohort = isd.simulate(1600, clusters=4, landmarks=landmarks, **options).compute()
    known = cohort.isel(specimen=cohort.group.values < 3)
    unknown = cohort.isel(specimen=cohort.group.values == 3)
    return known.isel(specimen=slice(n)), known.isel(specimen=slice(n, None)), unknown


@kinds
@pytest.mark.parametrize("dim", [2, 3])
def test_training_specimens_get_their_labels_in_any_pose_and_alone(kind, dim):
    cohort = split(90, dim=dim, separation=12 if kind == "type2" else 4)[0]
    model, x = FITS[kind](cohort), oracles.scattered(cohort.coordinates.values)
    x[::2, :, 0] *= -1
    found = isd.predict(model, isd.from_array(x))
    assert_array_equal(found.label, model.label)
    assert_allclose(found.distance, model.distance, rtol=1e-4)
    assert ("probability" in found) == (kind in ("classify", "cluster"))
    for row in range(4):
        alone = isd.predict(model, isd.from_array(x[[row]]))
        assert alone.label.item() == found.label[row]
        assert alone.distance.item() == pytest.approx(found.distance[row].item(), rel=1e-5)


def test_stored_models_work_in_a_new_process(tmp_path):
    cohort = split(60)[0]
    np.save(tmp_path / "x.npy", oracles.scattered(cohort.coordinates.values))
    models = {kind: fit(cohort) for kind, fit in FITS.items()}
    for kind, model in models.items():
        isd.save(model, tmp_path / kind)
    code = (
        "import json, sys, numpy, infoshape_dask as isd; new = isd.from_array(numpy.load('x.npy'));"
        "print(json.dumps([isd.predict(isd.load(kind), new).label.values.tolist() for kind in sys.argv[1:]]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, *FITS], cwd=tmp_path)
    assert json.loads(printed) == [model.label.values.tolist() for model in models.values()]


@kinds
def test_an_unknown_kind_is_atypical_and_known_kinds_are_not(kind):
    training, ordinary, unknown = split(separation=15)
    model = FITS[kind](training)
    assert isd.predict(model, ordinary).atypical.mean() < 0.05
    assert isd.predict(model, unknown).atypical.mean() > 0.95


@pytest.mark.parametrize("kind", ["classify", "cluster"])
def test_atypical_stays_calibrated_with_more_landmarks_than_specimens(kind):
    training, ordinary, unknown = split(90, landmarks=120, separation=25)
    model = FITS[kind](training)
    assert isd.predict(model, ordinary).atypical.mean() < 0.05
    assert isd.predict(model, unknown).atypical.mean() > 0.95


def test_a_change_that_no_training_specimen_showed_is_atypical():
    x = oracles.shapes(61, groups=2)
    x[:, 0] = 0
    model = isd.cluster(isd.from_array(x[:60], aligned=True), 2)
    assert not isd.predict(model, isd.from_array(x[60:])).atypical
    x[60, 0] = 0.5
    assert isd.predict(model, isd.from_array(x[60:])).atypical


def test_the_cut_is_the_conformal_quantile():
    assert atypical_cut(np.append(np.arange(1.0, 200), np.nan)) == 196
    assert atypical_cut(np.arange(1.0, 6)) == 5
    assert atypical_cut(np.empty(0)) == np.inf


@kinds
def test_an_incomplete_specimen_is_left_out(kind):
    training, new, _ = split(60)
    new = new.isel(specimen=[0, 1]).copy(deep=True)
    new.coordinates[0, 3] = np.nan
    for cohort in (new, new.isel(specimen=[0])):
        found = isd.predict(FITS[kind](training), cohort).isel(specimen=0)
        assert found.label == ("" if kind == "classify" else -1)
        assert np.isnan(found.distance)
        assert not found.atypical


@kinds
def test_workers_give_the_same_answers(kind, worker_processes):
    model, new = FITS[kind](split(60)[0]), isd.simulate(300, clusters=4, landmarks=9)
    expected = isd.predict(model, new)
    with worker_processes.get_client():
        found = isd.predict(model, new)
    assert_array_equal(found.label, expected.label)
    assert_array_equal(found.atypical, expected.atypical)


def test_what_is_no_model_or_does_not_fit_it_is_refused(tmp_path):
    cohort = split(60)[0]
    model = isd.cluster(cohort, 3)
    isd.save(cohort, tmp_path / "cohort.zarr")
    for first, second, message in (
        (cohort, model, "the cohort comes second"),
        (None, cohort, "must be a result of classify"),
        (tmp_path / "cohort.zarr", cohort, "holds no finished result"),
        (tmp_path / "nothing", cohort, "does not exist"),
        (model, isd.simulate(5, landmarks=4), "have 4 landmarks"),
    ):
        with pytest.raises(isd.InfoshapeError, match=message):
            isd.predict(first, second)


def test_a_job_labels_the_days_specimens_with_another_jobs_model(tmp_path):
    training, ordinary, unknown = split(90, separation=15)
    names = np.array(["a", "b", "c"], object)
    isd.save(training.assign(species=("specimen", names[training.group.values])), tmp_path / "known.zarr")
    x = np.concatenate([ordinary.coordinates[:3], unknown.coordinates[:1]])
    isd.save(isd.from_array(x), tmp_path / "today.zarr")

    def job(source, output, **analyses):
        return isd.run({"input": tmp_path / source, "output": tmp_path / output, "analyses": analyses})

    job("known.zarr", "model", classify={"labels": "species"}, pca={})
    job("today.zarr", "today", predict={"model": tmp_path / "model"})
    table = pd.read_csv(tmp_path / "today/specimens.csv")
    assert list(table.predict[:3]) == ["a", "b", "c"]
    assert list(table.predict_atypical) == [False, False, False, True]
    assert (table.predict_probability[:3] > 0.95).all()

    job("known.zarr", "two", cluster={}, kmeans={"clusters": 3})
    with pytest.raises(isd.InfoshapeError, match=r"several models.*result\.zarr/kmeans"):
        job("today.zarr", "unclear", predict={"model": tmp_path / "two"})
    found = job("today.zarr", "clear", predict={"model": tmp_path / "two/result.zarr/cluster"})["predict"]
    assert_array_equal(found.label[:3], [0, 1, 2])


@pytest.mark.slow
def test_few_ordinary_real_specimens_are_atypical(data):
    assert (pd.DataFrame([recovery.false_alarms(*task) for task in recovery.tasks()]).mean() < 0.05).all()


def batch(*cohorts):
    return isd.from_array(np.concatenate([cohort.coordinates.values for cohort in cohorts]))


@pytest.mark.parametrize("kind", ["classify", "type1"])
def test_several_specimens_of_a_near_kind_are_novel_more_often_than_atypical(kind):
    training, ordinary, unknown = split(300, separation=5)
    model = FITS[kind](training)
    found = isd.predict(model, batch(unknown.isel(specimen=slice(10)), ordinary.isel(specimen=slice(60))))
    assert found.novel[:10].mean() >= max(0.6, found.atypical[:10].mean() + 0.1)
    assert found.novel[10:].mean() < 0.05
    assert not isd.predict(model, unknown.isel(specimen=[0])).novel


def test_a_large_batch_one_group_or_replicates_are_not_novel():
    training, ordinary, _ = split(300)
    model, few = FITS["classify"](training), ordinary.coordinates.values[:30]
    twice = np.repeat(few, 4, axis=0) + 1e-4 * few.std() * np.random.default_rng(0).normal(size=(120, 9, 2))
    for new in (ordinary, ordinary.isel(specimen=ordinary.group.values == 1), isd.from_array(twice)):
        assert isd.predict(model, new).novel.mean() < 0.07


def test_a_large_job_predicts_the_same_from_lazy_columns(tmp_path):
    training, ordinary, unknown = split(90, separation=15)
    model, new = (
        FITS["classify"](training),
        batch(ordinary.isel(specimen=slice(50)), unknown[{"specimen": slice(9)}]),
    )
    expected = isd.predict(model, new)
    with dask.config.set({"infoshape.held-specimens": 0}), checkpoints.kept_in(Location(tmp_path)):
        found = isd.predict(model, new)
        assert found.label.chunks
        assert found.novel.chunks
        assert Predict(model="m").summary(found) == Predict(model="m").summary(expected)
        assert found.compute().equals(expected)


def test_copies_of_the_models_own_specimens_are_not_novel():
    copies = isd.from_array(np.repeat(oracles.shapes(2), 10, axis=0))
    assert not isd.predict(isd.classify(copies, np.arange(20) // 10), copies).novel.any()
