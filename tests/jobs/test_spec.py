import json
from pathlib import Path

import click
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import infoshape_dask as isd
from infoshape_dask.analyses import analysis_class
from infoshape_dask.analyses.preparation.align import Align
from infoshape_dask.cli.flags import Flags
from infoshape_dask.cohorts.reading import Read
from infoshape_dask.jobs.clusters import Execution
from infoshape_dask.jobs.documents import parse_value
from infoshape_dask.jobs.spec import Job

JOB = {
    "input": ["a.tps", "s3://bucket/b.tps"],
    "output": "out",
    "read": {"metadata": "sites.csv"},
    "align": {"curves": "file", "pairs": "pairs.csv"},
    "analyses": {
        "kmeans": {"clusters": 3, "init": "site"},
        "second": {"analysis": "distances", "other": "c.tps"},
        "predict": {"model": "old/result.zarr/cluster"},
    },
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(codec="ascii")),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("abc"), inner),
)


def test_every_path_that_is_read_is_a_source_and_nothing_else_is():
    local = ["a.tps", "sites.csv", "pairs.csv", "c.tps", "old/result.zarr/cluster"]
    job = Job.load(JOB)
    assert set(job.sources()) == {*local, "s3://bucket/b.tps"}
    absolute = Job.load(job.absolute().document())
    assert set(absolute.sources()) == {*(str(Path.cwd() / name) for name in local), "s3://bucket/b.tps"}
    assert (absolute.output, absolute.align.curves) == (str(Path.cwd() / "out"), "file")


@pytest.mark.parametrize("change", [{}, {"align": False, "seed": 4, "max_stored": "2TB"}])
def test_a_job_survives_a_round_trip_through_json(change):
    job = Job.load(JOB | change)
    assert Job.load(json.loads(json.dumps(job.document()))) == job


def test_a_notebook_shows_a_job_with_its_text_as_text():
    assert "site: &lt;b&gt;" in Job.load(JOB | {"select": {"site": "<b>"}})._repr_html_()


def test_settings_apply_before_the_seed_is_handed_out():
    job = JOB | {"analyses": {"kmeans": {"clusters": 3}, "cluster": {"seed": 1}}}
    found = Job.load(job, ["seed=9", "analyses.kmeans.clusters=4", "execution.cluster=local"])
    assert [each.seed for each in found.analyses.values()] == [9, 1]
    assert (found.analyses["kmeans"].clusters, found.execution.cluster) == (4, "local")


def test_a_job_file_means_what_was_typed():
    typed = "{id: 007, country: no, day: 2026-01-02, time: 1:30, tolerance: 1e-4, scale: false, k: 3}"
    assert list(parse_value(typed, "job").values()) == ["007", "no", "2026-01-02", "1:30", 1e-4, False, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input: a.tps\nanalyses:\n  kmeans: {}\n  kmeans: {}\n", "line 4: the key 'kmeans' is repeated"),
        ("a: &a [1, 1]\nb: [*a, *a]\n", "line 2: aliases"),
        ("input: *.tps\n", "line 1: .*quote"),
        ("input: !!python/name:os.getcwd\n", "line 1"),
        ("input: [a\n", "line 2"),
        ("[" * 5000, "cannot be read"),
        ("LM=3\n1 2\n", "is not a job"),
    ],
    ids=lambda value: value[:12],
)
def test_a_faulty_job_file_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(isd.InfoshapeError, match=rf"job\.yaml.*{cause}"):
        Job.load(tmp_path / "job.yaml")


@pytest.mark.parametrize("names", [["../x"], ["cohort"], ["mirrored"], ["Tree", "tree"], [3]])
def test_an_analysis_needs_a_name_that_can_be_a_folder_and_a_column(names):
    with pytest.raises(isd.InfoshapeError, match="name"):
        Job.load(JOB | {"analyses": {name: {"analysis": "pca"} for name in names}})


@given(JSON)
def test_json_is_read_as_json(value):
    assert parse_value(json.dumps(value), "job") == value


@given(
    st.sampled_from([*Job.model_fields, "analyses.kmeans", "analyses.kmeans.clusters", "input.simulate"]),
    JSON,
)
def test_any_value_gives_a_job_or_a_message(key, value):
    try:
        job = Job.load(JOB, [f"{key}={json.dumps(value)}"])
    except isd.InfoshapeError:
        return
    assert Job.load(job.document()) == job


@given(st.data())
def test_a_mutated_job_file_gives_a_job_or_a_message(tmp_path_factory, data):
    text = yaml.safe_dump(JOB).encode()
    at, file = data.draw(st.integers(0, len(text))), tmp_path_factory.mktemp("mutated") / "job.yaml"
    file.write_bytes(text[:at] + data.draw(st.binary(max_size=3)) + text[at + data.draw(st.integers(0, 9)) :])
    try:
        assert Job.load(file).input
    except isd.InfoshapeError as error:
        assert str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("model", "typed", "expected"),
    [
        ("geodesic", "--start 007 --end 12 --times 0,0.5", {"start": "007", "end": "12", "times": (0, 0.5)}),
        ("geodesic", "--start 1.50 --end a#1", {"start": "1.50", "end": "a#1"}),
        ("adjust", "--covariates size,2020 --covariates sex", {"covariates": ("size", "2020", "sex")}),
        (
            "average",
            r"--by id --pattern (?P<id>[A-Z]{1,2})_.*",
            {"by": ("id",), "pattern": "(?P<id>[A-Z]{1,2})_.*"},
        ),
        ("kmeans", "-k 3 --tolerance .01", {"clusters": 3, "tolerance": 0.01, "restarts": 10}),
        (Read, "--dim 3 --decimal , --metadata a,b.csv", {"dim": 3, "decimal": ",", "metadata": "a,b.csv"}),
        (Align, "--no-scale --curves file", {"scale": False, "curves": "file"}),
        (Align, "--pairs [[1,2],[4,7]]", {"pairs": Align.parse({"pairs": [[1, 2], [4, 7]]}).pairs}),
        (Execution, "--cluster local --memory 2GB", {"memory": 2 * 10**9}),
    ],
)
def test_flags_are_read_as_their_options_type(model, typed, expected):
    model = analysis_class(model) if isinstance(model, str) else model
    flags = Flags(model)
    context = click.Command("x", params=flags.params).make_context("x", typed.split())
    options = model.parse(flags.given(context.params))
    assert {name: getattr(options, name) for name in expected} == expected
