"""A large job keeps its specimens with the workers, and its plan does not promise what they cannot give."""

import dask
import numpy as np
import pandas as pd
import pytest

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
