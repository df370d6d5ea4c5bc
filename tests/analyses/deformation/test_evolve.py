"""`evolve`: mean shapes in time."""

import dask
import numpy as np
import pandas as pd
import pytest

import infoshape_dask as isd

AGES = [1.0, 2, 4, 7]


def growing(dim=2, sigma=None):
    """Five individuals at four ages, in no order."""
    random = np.random.default_rng(0)
    age, who = (column.ravel() for column in np.meshgrid(AGES, list("abcde")))
    shapes = np.sqrt(age)[:, None, None] * random.normal(size=(4, dim)) + random.normal(size=(20, 4, dim))
    cohort = isd.from_array(shapes, sigma=sigma, aligned=True).assign(
        age=("specimen", age), who=("specimen", who)
    )
    return cohort.isel(specimen=random.permutation(20))


def at_age(cohort, age):
    shapes = cohort["coordinates"].values[cohort["age"] == age]
    return isd.from_array(shapes.mean(axis=0)[None], sigma=shapes.std(axis=0), aligned=True)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("metric", ["fisher-rao", "wasserstein"])
def test_each_time_lies_on_the_geodesic_between_the_nearest_ages(dim, metric):
    cohort = growing(dim)
    result = isd.evolve(cohort, time="age", at=[10, 0, 2, 3], metric=metric)
    for time, first, last in [(10, 4, 7), (0, 1, 2), (2, 2, 4), (3, 2, 4)]:
        fraction = (time - first) / (last - first)
        path = isd.geodesic(at_age(cohort, first), at_age(cohort, last), metric=metric, times=fraction)
        for name in ("coordinates", "sigma"):
            np.testing.assert_allclose(result[name].sel(time=time), path[name][0], rtol=1e-9)


def test_errors_are_those_of_leaving_each_age_out():
    cohort = growing()
    result = isd.evolve(cohort, time="age")
    assert np.isfinite(result["error"]).values.tolist() == [[0, 0], [1, 0], [1, 1], [0, 1]]
    for task, kept in [("interpolate", cohort["age"] != 4), ("predict", cohort["age"] < 4)]:
        for name, metric in [("error", "fisher-rao"), ("straight_error", "wasserstein")]:
            guess = isd.evolve(cohort.isel(specimen=kept.values), time="age", at=4, metric=metric)
            error = np.linalg.norm(guess["coordinates"].values - at_age(cohort, 4)["coordinates"].values)
            assert float(result[name].sel(task=task)[2]) == pytest.approx(error)


def test_individuals_evolve_by_themselves_with_the_cohorts_variances():
    cohort = growing()
    cohort = cohort.isel(specimen=((cohort["who"] != "b") | (cohort["age"] == 2)).values)
    result = isd.evolve(cohort, time="age", by="who", at=[2, 5])
    own = cohort.isel(specimen=(cohort["who"] == "c").values).sortby("age")
    path = isd.geodesic(own.isel(specimen=[2]), own.isel(specimen=[3]), times=1 / 3)
    np.testing.assert_allclose(result["coordinates"].sel(group="c", time=5), path["coordinates"][0])
    assert result["coordinates"].sel(group="b").isnull().all()
    assert result.attrs["notes"] == ["1 group seen at fewer than two times, and so left as NaN."]
    assert int(result["error"].count()) == 4 * 4


def test_a_time_point_averages_its_specimens_own_variances():
    cohort = growing(sigma=np.arange(1.0, 21)[:, None, None])
    expected = np.sqrt(np.mean(np.arange(2.0, 21, 4) ** 2))
    np.testing.assert_allclose(isd.evolve(cohort, time="age", at=2)["sigma"], expected)


def test_blocks_and_workers_change_nothing(workers):
    expected = isd.evolve(growing(), time="age", by="who")
    with dask.config.set({"infoshape.block-bytes": 256}):
        result = isd.evolve(growing().chunk(specimen=7), time="age", by="who")
    np.testing.assert_allclose(result["coordinates"], expected["coordinates"], rtol=1e-12)


def test_specimens_without_a_time_are_left_out_and_named():
    cohort = growing()
    ages = ["", *map(str, cohort["age"].values[1:])]
    result = isd.evolve(cohort.assign(age=("specimen", np.array(ages, object))), time="age")
    assert result["coordinates"].equals(
        isd.evolve(cohort.isel(specimen=slice(1, None)), time="age")["coordinates"]
    )
    assert result.attrs["notes"] == [f"1 specimen left out for no age: {cohort['specimen'].values[0]}."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "days"}, "no column 'days'; it has"),
        ({"time": "who"}, "its who, '.', is not a number"),
        ({"time": "age", "by": "age"}, "two values of age within one age"),
        ({"time": "blank"}, "two values of blank"),
        ({"time": "age", "metric": "mixture"}, "use 'fisher-rao' or 'wasserstein'"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(isd.InfoshapeError, match=message):
        isd.evolve(growing().assign(blank=("specimen", np.full(20, np.nan))), **options)


def test_the_rats_errors_match_the_reference(data):
    result = isd.evolve(isd.read_landmarks(data / "cohorts/rats.csv"), time="age_days", at=200)
    errors = result.swap_dims(observed="observed_time")
    for row in pd.read_csv(data / "reference/rats_evolution.csv").itertuples():
        ours = errors.sel(observed_time=row.day, task=row.task)
        assert [float(ours["error"]), float(ours["straight_error"])] == pytest.approx(
            [row.fisher_rao_error, row.straight_line_error], rel=1e-6
        )


def true_path(age):
    return np.sin(np.asarray(age)[:, None, None] / 3) * np.arange(8.0).reshape(4, 2) / 4


def sampled_at(age, change=1.0, replicates=1):
    shapes = change * true_path(age) + np.random.default_rng(0).normal(size=(len(age), 4, 2))
    shapes, age = (np.repeat(values, replicates, axis=0) for values in (shapes, age))
    return isd.from_array(shapes, aligned=True).assign(age=("specimen", age))


@pytest.mark.parametrize(
    ("count", "digits", "replicates"), [(300, 9, 1), (300, 1, 1), (300, 9, 2), (3000, 9, 1)]
)
def test_continuous_ages_give_a_smooth_path_near_the_true_one(count, digits, replicates):
    cohort = sampled_at(np.random.default_rng(1).uniform(0, 12, count).round(digits), replicates=replicates)
    at = np.linspace(0, 12.5, 251)
    result = isd.evolve(cohort, time="age", at=at)
    assert result["smoothed"]
    assert result["observed_count"].sum() == count * replicates
    assert result.sizes["observed"] <= 1000
    assert np.sqrt(np.square(result["coordinates"] - true_path(at)).mean()) < 3 / np.sqrt(count)
    assert np.abs(result["coordinates"].diff("time")).max() < 0.1
    np.testing.assert_allclose(result["sigma"].mean(), 1, atol=0.1)
    assert result["error"].mean() < result["straight_error"].mean()


def test_a_smooth_paths_straight_error_is_that_of_a_line_fitted_without_the_time_point():
    cohort = sampled_at(np.arange(40.0) / 4)
    shapes, age = cohort["coordinates"].values.reshape(40, -1), cohort["age"].values
    line = np.array([age[0], 1]) @ np.polyfit(age[1:], shapes[1:], 1)
    error = isd.evolve(cohort, time="age")["straight_error"].sel(task="interpolate")[0]
    assert float(error) == pytest.approx(np.linalg.norm(line - shapes[0]))


def test_smoothing_can_be_turned_off_and_each_group_decides_for_itself():
    cohort = sampled_at(np.append(np.linspace(0, 12, 100), np.repeat(AGES, 5)))
    cohort["study"] = "specimen", np.arange(120) // 100
    assert isd.evolve(cohort, time="age", by="study")["smoothed"].values.tolist() == [True, False]
    rough = isd.evolve(cohort, time="age", at=12, smooth="never")
    np.testing.assert_allclose(rough["coordinates"][0], cohort["coordinates"][99])


@pytest.mark.parametrize("age", [np.linspace(0, 12, 200), np.repeat(AGES, 50)])
def test_no_change_is_claimed_where_there_is_none(age, tmp_path):
    for change in (0, 1):
        isd.save(sampled_at(age, change), tmp_path / f"{change}.zarr")
        job = {"input": tmp_path / f"{change}.zarr", "output": tmp_path / str(change)}
        result = isd.run(job | {"analyses": {"evolve": {"time": "age"}}})["evolve"]
        assert (result["r2"] > 0) == change
        assert ("changes most at" in (tmp_path / f"{change}/report.html").read_text()) == change


def test_the_childrens_path_moves_less_in_days_than_in_years(data):
    cohort = isd.read_landmarks(data / "cohorts/corpus_callosum_adhd200.csv")
    shapes = isd.evolve(cohort, time="age", at=[12, 12.05, 8, 16])["coordinates"].values
    assert np.linalg.norm(shapes[1] - shapes[0]) < 0.02 * np.linalg.norm(shapes[3] - shapes[2])
