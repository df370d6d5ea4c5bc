"""What the page says, and that it survives any cohort."""

import html
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.analyses import ANALYSES
from infoshape_dask.analyses.clustering.base import clusterings
from infoshape_dask.io.location import Location
from infoshape_dask.report import sections
from infoshape_dask.report.page import write_report
from tests.report.pages import HOSTILE, Page, reported


def test_every_analysis_has_a_section(page, everything):
    assert {*sections.SECTIONS, *clusterings()} == set(ANALYSES)
    assert {f"of-{name}" for name in everything} <= set(page.sections)
    targets = {attributes["href"] for tag, attributes in page.tags if tag == "a"}
    assert targets <= {f"#{name}" for name in page.sections}


def test_the_finding_comes_first(tmp_path):
    cohort = isd.simulate(91)
    page = reported(cohort, tmp_path, {"distances": {}, "kmeans": {"clusters": 3}})
    assert (
        "<h1>As asked, the cohort was divided into 3 clusters of 31, 30 and 30 specimens.</h1>" in page.source
    )
    assert "They match your column “group” (adjusted Rand index 1.00" in page.sections["header"]
    assert "separated by gaps" in page.sections["trust"]
    assert 'class="caution"' not in page.source


def test_a_cut_continuum_is_doubted(tmp_path):
    cohort = isd.simulate(200, separation=0)
    page = reported(cohort, tmp_path, {"kmeans": {"clusters": 2, "max_iter": 1}})
    assert "<h1>One continuum was cut in two" in page.source
    assert "None of your columns" in page.sections["header"]
    for doubt in ("No clear gap", "depend on the start", "stopped before it converged"):
        assert doubt in page.sections["trust"]
    labels = isd.load(tmp_path / "out/result.zarr/kmeans")["label"]
    index = adjusted_rand_score(cohort["group"], labels)
    shown = re.search(r"group\s*weak\s*[\d.]+?(−?\d\.\d\d)\s", page.sections["of-kmeans"])[1]
    assert float(shown.replace("−", "-")) == pytest.approx(index, abs=0.0051)


def test_one_group_is_a_finding(tmp_path):
    page = reported(isd.simulate(80, clusters=1), tmp_path, {"cluster": {"max_clusters": 3}})
    assert "The cohort is one group" in page.sections["header"]
    assert [text for text in page.drawn if text.startswith("PC2 (")]


def test_flagged_specimens_are_named_with_the_reason(page):
    text = page.sections["of-cohort"]
    for what, name in zip(("Left out", "Reflected", "Flagged as outliers"), HOSTILE, strict=False):
        assert re.search(rf"{what}1[^\n]*{re.escape(name)}", text)
    assert re.search(r"Found to be duplicates1[^\n]*s71 \(s68\)", text)
    assert page.sections["trust"].lower().count("reflected") == 1


def test_users_text_stays_text(page):
    tags = {tag for tag, _ in page.tags}
    assert not tags & {"script", "i", "iframe", "object"}
    assert not [name for _, attributes in page.tags for name in attributes if name.startswith("on")]
    assert set(HOSTILE) <= set(page.drawn)
    assert "<i>cohort.zarr" in page.sections["header"]
    assert "<b>kind" in page.drawn


def test_methods_cite_what_they_list(page):
    paragraph, _, references = page.source.partition("<blockquote>")[2].partition("</blockquote>")
    listed = re.findall(r"<li>([\w ]+),.*?\((\d{4})\)", references)
    assert {year for _, year in listed} == set(re.findall(r"\b(?:19|20)\d\d\b", paragraph))
    assert all(author in paragraph for author, _ in listed)


def test_the_printed_job_reproduces_the_result(tmp_path):
    cohort = isd.align(isd.simulate(60, separation=3), scale=False)
    page = reported(cohort, tmp_path, {"kmeans": {"clusters": 4, "restarts": 1}}, seed=5)
    job = yaml.safe_load(html.unescape(re.search(r"<pre>(.*)</pre>", page.source, re.DOTALL)[1]))
    again = isd.run(job | {"output": tmp_path / "again"})["kmeans"]
    assert again["centre"].equals(isd.load(tmp_path / "out/result.zarr/kmeans")["centre"])


@pytest.fixture
def copied(everything, tmp_path):
    return shutil.copytree(everything.output.path, tmp_path / "moved")


def test_a_moved_folder_gives_the_same_page(copied, page):
    (copied / "report.html").unlink()
    write_report(Location(copied))
    assert Page(copied).source == page.source


def test_an_analysis_without_a_section_shows_its_summary(copied, everything, monkeypatch):
    monkeypatch.setattr(sections, "SECTIONS", sections.SECTIONS - {"neighbors"})
    write_report(Location(copied))
    assert everything.record.summary["neighbors"][0] in Page(copied).sections["of-neighbors"]


def test_a_failing_section_costs_no_other(copied, everything, page, monkeypatch, caplog):
    monkeypatch.setattr("infoshape_dask.report.sections.hierarchical.dendrogram", lambda result: 1 / 0)
    write_report(Location(copied))
    broken = Page(copied, whole=False)
    assert everything.record.summary["hierarchical"][0] in broken.sections["of-hierarchical"]
    assert "division by zero" in broken.sections["of-hierarchical"]
    assert "division by zero" in caplog.text
    assert broken.sections["of-kmeans"] == page.sections["of-kmeans"]


def test_a_folder_without_a_job_is_refused(tmp_path):
    with pytest.raises(isd.InfoshapeError, match=r"has no job\.json"):
        write_report(Location(tmp_path))


def test_the_page_needs_no_heavy_library(everything, copied):
    script = (
        "import sys; from infoshape_dask.cli import main\n"
        "try: main()\n"
        "finally: print([name for name in ('matplotlib', 'sklearn', 'distributed') if name in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "report", copied], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1] == "[]"


def test_solid_shapes_get_three_views(tmp_path):
    page = reported(isd.simulate(40, dim=3), tmp_path, {"hierarchical": {"clusters": 3}})
    counts = {page.drawn.count(view) for view in ("x across, y up", "x across, z up", "z across, y up")}
    assert len(counts) == 1
    assert counts.pop() > 6


def test_a_large_cohort_is_sampled(tmp_path, workers):
    page = reported(isd.simulate(30_000, clusters=30), tmp_path, {"kmeans": {"clusters": 30, "restarts": 1}})
    assert "a random 2,500 of 30,000" in page.text
    assert "the 12 largest of 30" in page.text
    assert len(page.static) < 2e6
    assert len(page.source) < 8e6


def test_a_dense_shape_is_thinned(tmp_path):
    page = reported(isd.simulate(12, landmarks=20_000), tmp_path, {"kmeans": {"clusters": 3, "restarts": 1}})
    assert len(page.static) < 2e6
    assert len(page.source) < 8e6


def test_predictions_have_a_section(everything, hostile_cohort, tmp_path):
    for name in ("classify", "kmeans"):
        (folder := tmp_path / name).mkdir()
        model = everything.output.path / "result.zarr" / name
        page = reported(hostile_cohort.isel(specimen=slice(9)), folder, {"predict": {"model": model}})
        assert "The model labelled 8 specimens" in page.sections["header"]
        assert HOSTILE[2] in page.sections["of-predict"]  # the outlier is atypical


@settings(max_examples=20)
@given(
    specimens=st.sampled_from([1, 2, 3, 7, 40]),
    landmarks=st.sampled_from([1, 2, 3, 8, 150]),
    dim=st.sampled_from([2, 3]),
    spread=st.sampled_from([0, 1e-7, 0.1, 10]),
    unit=st.sampled_from([1e-9, 1, 1e9]),
    align=st.booleans(),
)
def test_any_cohort_gets_a_whole_page(tmp_path_factory, specimens, landmarks, dim, spread, unit, align):
    generator = np.random.default_rng(0)
    shapes = generator.normal(size=(landmarks, dim)) + spread * generator.normal(
        size=(specimens, landmarks, dim)
    )
    cohort = isd.from_array(unit * shapes).assign(
        blank=("specimen", np.full(specimens, np.nan)),
        weight=("specimen", np.append(generator.random(specimens - 1), np.nan)),
        flag=("specimen", np.arange(specimens) % 2 == 0),
    )
    metric = {"metric": "wasserstein"}
    analyses = {"distances": metric, "hierarchical": metric | {"clusters": min(specimens, 2)}}
    page = reported(cohort, tmp_path_factory.mktemp("any"), analyses, align=align and landmarks > 1)
    assert f"{specimens} specimen" in page.sections["header"]


@pytest.mark.parametrize("name", ["jadera_bugs", "rats", "ape_skulls_3d", "trilobite_cephala", "cortical"])
def test_real_cohorts(data, tmp_path, name):
    job = {"input": data / f"cohorts/{name}.csv", "output": tmp_path, "analyses": {"kmeans": {"clusters": 3}}}
    isd.run(job)
    assert "What sets each cluster apart" in Page(tmp_path).sections["of-kmeans"]
