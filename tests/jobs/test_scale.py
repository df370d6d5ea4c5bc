"""A large job keeps its specimens with the workers, and its plan does not promise what they cannot give."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import infoshape_dask as isd
from infoshape_dask.cohorts.selection import select
from infoshape_dask.engine import scheduling
from infoshape_dask.jobs.output import Output
from infoshape_dask.jobs.run import make_plan
from infoshape_dask.jobs.spec import Job
from tests.jobs.commands import results_in


def plan(folder, analyses, workers=2, **simulation):
    execution = {"cluster": "local", "workers": workers, "threads": 1, "memory": "2GB"}
    job = {
        "input": {"simulate": simulation},
        "analyses": analyses,
        "output": str(folder),
        "execution": execution,
    }
    return make_plan(Output(Job.load(job)))


def test_workers_write_the_results_and_the_table_that_the_driver_would(tmp_path, workers, monkeypatch):
    monkeypatch.setattr("infoshape_dask.jobs.table._ROWS", 128)
    job = {
        "input": {"simulate": {"n": 300, "landmarks": 5}},
        "analyses": {"kmeans": {"clusters": 3}, "pca": {}},
    }
    isd.run(job | {"output": str(tmp_path / "held")})
    monkeypatch.setattr("infoshape_dask.jobs.stages._HELD_BYTES", 0)
    with dask.config.set({"infoshape.held-specimens": 0}):
        isd.run(job | {"output": str(tmp_path / "lazy")})
    assert results_in(tmp_path / "lazy") == results_in(tmp_path / "held")
    held, lazy = ((tmp_path / name / "specimens.csv").read_bytes() for name in ("held", "lazy"))
    assert lazy == held
    table = pd.read_csv(tmp_path / "lazy/specimens.csv")
    assert table.specimen.tolist() == list(range(300))
    assert "frame_check" not in table


LINEAR = {
    "classify": {"labels": "site", "size": True, "folds": 2},
    "cluster": {"known": "few", "size": True},
    "kmeans": {"clusters": 3},
    "pca": {},
    "anova": {"formula": "scale(age) + log(centroid_size) * site", "permutations": 19, "pairwise": "site"},
    "allometry": {"by": "site", "permutations": 19},
    "disparity": {"by": "site", "permutations": 19},
    "pls": {"columns": ["age"], "permutations": 19},
    "evolve": {"time": "age", "by": "site"},
    "bending_energy": {},
    "adjust": {"covariates": ["log(centroid_size)", "sex"], "within": "site"},
    "average": {"by": ["site", "sex"]},
}


def study(folder, count):
    """A job with every linear analysis, on a store with blanks, missing landmarks and specimens to leave out."""
    cohort, rng = isd.simulate(count, landmarks=5).compute(), np.random.default_rng(0)
    cohort.coordinates[50::97, 1] = np.nan
    site = np.array(["Łódź", "b", "a"], object)[cohort.group]
    columns = {
        "site": np.where(rng.random(count) < 0.02, "", site),
        "few": np.where(np.arange(count) < 30, site, ""),
        "sex": rng.choice(np.array(["f", "m", "unknown"], object), count, p=[0.45, 0.45, 0.1]),
        "age": np.where(rng.random(count) < 0.02, np.nan, rng.integers(1, 6, count)),
    }
    isd.save(cohort.assign({name: ("specimen", values) for name, values in columns.items()}), folder / "in")
    isd.save(isd.kmeans(cohort.isel(specimen=slice(None, 40, -1)), 3), folder / "earlier")
    analyses = LINEAR | {"kmeans": {"clusters": 3, "like": str(folder / "earlier")}}
    return {"input": str(folder / "in"), "select": {"sex": ["f", "m"]}, "analyses": analyses}


def test_every_linear_analysis_gives_the_same_from_lazy_columns(tmp_path, monkeypatch, caplog):
    job = study(tmp_path, 300)
    held = isd.run(job | {"output": str(tmp_path / "held")})
    monkeypatch.setattr("infoshape_dask.jobs.stages._HELD_BYTES", 0)
    with dask.config.set({"infoshape.held-specimens": 0}):
        lazy = isd.run(job | {"output": str(tmp_path / "lazy")})
    assert "could not" not in caplog.text
    assert lazy.record.summary == held.record.summary
    assert results_in(tmp_path / "lazy") == results_in(tmp_path / "held")
    assert (tmp_path / "lazy/specimens.csv").read_bytes() == (tmp_path / "held/specimens.csv").read_bytes()


FEW = {"permutations": 19}
REPLICATED = {
    "classify": {"labels": "site", "folds": 2},
    "anova": {"formula": "site * side + age", **FEW},
    "paired": {"analysis": "anova", "formula": "side", "within": "wing", "individuals": None, **FEW},
    "allometry": {"by": "site", **FEW},
    "disparity": {"by": "side", **FEW},
    "pls": {"columns": ["age"], **FEW},
    "asymmetry": {"individuals": "wing", "side": "side", **FEW},
    "object": {"analysis": "asymmetry", "individuals": "auto", "pairs": [[1, 2], [3, 4]], **FEW},
    "adjust": {"covariates": ["age"], "within": "wing"},
    "average": {"by": ["fly", "side"], "pattern": "(?P<fly>.+)_[LR]", "variances": True},
    "kmeans": {"clusters": 2},
}


def replicated_study(folder, count):
    """Individuals with two sides, of which some are missing and most were digitised twice, in no order."""
    rng = np.random.default_rng(0)
    owner, side, repeat = np.unravel_index(rng.permutation(count + count // 5)[:count], (count, 2, 2))
    mean = np.array([[-1, 0], [1, 0], [-2, 2], [2, 2], [0, 3]])
    x = mean + rng.normal(0, 0.05, (count, 5, 2))[owner] + rng.normal(0, 0.02, (count, 5, 2))
    x[7], x[50::97, 1] = x[7] + rng.normal(0, 0.6, (5, 2)), np.nan
    names = np.array([f"fly{number}" for number in owner], object)
    sides = np.array(["L", "R"], object)[side]
    columns = {
        "wing": np.where(rng.random(count) < 0.02, "", names),
        "side": sides,
        "site": np.array(["Łódź", "b", "a"], object)[owner % 3],
        "age": rng.normal(size=count),
    }
    cohort = isd.from_array(x, specimens=names + "_" + sides + np.array(["_rep1", "_rep2"], object)[repeat])
    isd.save(cohort.assign({name: ("specimen", values) for name, values in columns.items()}), folder / "in")
    return {"input": str(folder / "in"), "analyses": REPLICATED}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_many_individuals_give_the_same_when_workers_keep_them(tmp_path, monkeypatch, caplog):
    job = replicated_study(tmp_path, 200)
    held = isd.run(job | {"output": str(tmp_path / "held")})
    monkeypatch.setattr("infoshape_dask.jobs.stages._HELD_BYTES", 0)
    with dask.config.set({"infoshape.held-specimens": 0, "infoshape.shared-groups": 16}):
        lazy = isd.run(job | {"output": str(tmp_path / "lazy")})
    assert "could not" not in caplog.text
    assert lazy.record.summary == held.record.summary
    for name in REPLICATED:
        xr.testing.assert_allclose(lazy[name], held[name], atol=1e-9)
    for table in ("specimens.csv", "asymmetry.individuals.csv"):
        pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / name / table) for name in ("held", "lazy")))


@pytest.mark.slow
@pytest.mark.parametrize(("make", "count"), [(study, 260_000), (replicated_study, 900_000)])
def test_no_column_of_a_large_job_comes_to_the_driver(tmp_path, workers, monkeypatch, caplog, make, count):
    job, lengths, compute = make(tmp_path, count), [], dask.array.Array.compute

    def watched(array, **options):
        lengths.append(max(array.shape, default=0))
        return compute(array, **options)

    monkeypatch.setattr(dask.array.Array, "compute", watched)
    monkeypatch.setattr("infoshape_dask.jobs.stages._HELD_BYTES", 1 << 20)
    isd.run(job | {"output": str(tmp_path / "out")})
    assert 0 < max(lengths) < 100_000
    assert "could not" not in caplog.text


def test_a_sample_that_might_kill_a_worker_stays_on_the_driver(workers):
    with scheduling.working_on(1 << 20):
        assert scheduling.active_client() is workers
    with scheduling.working_on(1 << 50):
        assert scheduling.active_client() is None


def test_serial_time_is_not_divided_among_workers(tmp_path):
    few, many = (plan(tmp_path, {"kmeans": {"clusters": 3}}, count, n=10**8) for count in (2, 1000))
    serial = sum(stage.cost.serial_seconds for stage in many.stages)
    assert 10 < serial < many.seconds < few.seconds
    assert all(heading in str(many) for heading in ("driver memory", "files", "serial time"))


def test_the_files_of_a_matrix_do_not_grow_with_the_landmarks(tmp_path):
    stages = plan(tmp_path, {"distances": {}}, n=100_000, landmarks=20_000).stages
    assert 98**2 <= stages[1].cost.files < 10_000


def test_the_plan_knows_that_the_alpha_divergence_is_slow_under_type_2(tmp_path):
    options = {"analysis": "kmeans", "clusters": 3, "metric": "alpha-divergence"}
    _, first, second, *_ = plan(
        tmp_path, {"a": options, "b": options | {"algorithm": "type2"}}, n=10**5
    ).stages
    assert second.cost.seconds > 20 * first.cost.seconds


def test_values_are_selected_by_any_of_their_spellings():
    cohort = isd.simulate(5).assign(
        text=("specimen", np.array(["Yes", "1", "", "off", "2.5"], object)),
        number=("specimen", [1.0, 2.5, np.nan, 0.0, 7.0]),
    )
    for where, rows in [
        ({"text": [True, 1, 2.5]}, "014"),
        ({"text": True}, "0"),
        ({"text": [None, False]}, "23"),
        ({"number": [1, "2.5", None]}, "012"),
        ({"specimen": [4, "0"]}, "04"),
    ]:
        assert "".join(select(cohort, where).specimen.values) == rows
    with pytest.raises(isd.InfoshapeError, match="no specimen has number"):
        select(cohort, {"number": [[1]]})
