"""Runs the examples of the README and the manual, each page in order, in a folder of simulated files."""

import json
import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import infoshape_dask as isd
from tests.jobs.commands import infoshape
from tests.outlines import write_unlabelled

ROOT = Path(__file__).parents[1]
# Their examples need servers, and are run by tests/jobs/service.
SERVED = {"cloud", "slurm", "submitting", "resuming"}
FENCE = re.compile(r"^```(python|sh|bash|console|yaml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if page.stem not in SERVED and FENCE.search(page.read_text())
]


def animals(n=72):
    """Symmetric, with two pairs of landmarks, and within a picture of 160 pixels."""
    rows = np.arange(n)
    generator = np.random.default_rng(0)
    body = np.array([[-40, -10], [40, -10], [-30, 25], [30, 25], *([0, y] for y in range(-60, 70, 10))])
    x = (
        80
        + body
        + generator.normal(0, 1, (3, *body.shape))[rows % 3]
        + generator.normal(0, 0.3, (n, *body.shape))
    )
    cohort = isd.from_array(x, specimens=[f"{row + 1:03}" for row in rows])
    columns = {
        "species": np.array(["alba", "nigra", "rubra"], object)[rows % 3],
        "family": np.array(["A", "B", "C"], object)[rows % 3],
        "sex": np.array(["f", "m"], object)[rows // 6 % 2],
        "site": np.array(["north", "east"], object)[rows // 12 % 2],
        "individual": rows // 6 * 3 + rows % 3,
        "rat": rows // 3,
        "age_days": np.array([7, 30, 90])[rows % 3],
    }
    return cohort.assign({name: ("specimen", values) for name, values in columns.items()})


@pytest.fixture
def laboratory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    cohort = animals()
    for name in [
        "wings.tps",
        "more.tps",
        "skulls.tps",
        "outlines.tps",
        "unknown.tps",
        "wings/a.tps",
        "incoming/a.tps",
    ]:
        isd.export(cohort, name)
    for name in ("wings.csv", "rats.csv", "fish.csv"):
        isd.export(cohort, name)
    isd.save(cohort, "collection.zarr")
    cohort[["sex", "site"]].to_pandas().to_csv("sites.csv")
    pd.DataFrame({"before": [9, 10], "slide": [10, 11], "after": [11, 12]}).to_csv("sliders.csv", index=False)
    pd.DataFrame(cohort.coordinates.values[0, :3] * 0.9, columns=["x", "y"]).to_csv(
        "vessels.csv", index=False
    )
    Image.new("L", (160, 160)).save("001.png")
    Path("scans").mkdir()
    for index, shape in enumerate(isd.simulate(3, dim=3).coordinates.values.tolist()):
        markup = {
            "type": "Fiducial",
            "coordinateSystem": "LPS",
            "controlPoints": [{"position": p} for p in shape],
        }
        Path(f"scans/{index}.mrk.json").write_text(json.dumps({"markups": [markup]}))
    write_unlabelled()
    return cohort.assign_coords(specimen=[f"A{row // 2}_{'LR'[row % 2]}" for row in range(72)])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, laboratory):
    names, ran = {"isd": isd, "cohort": laboratory}, 0
    for language, code in FENCE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language != "yaml":
            for line in re.findall("^infoshape (.*)", code, re.MULTILINE):
                assert infoshape(*shlex.split(line, comments=True))
        elif page.stem != "studies":  # whose jobs test_studies.py runs
            if "results/reference" in code:
                infoshape("classify", "wings.csv", "--labels", "species", "-o", "results/reference")
            Path("job.yaml").write_text(code)
            assert list(isd.run("job.yaml")) == list(yaml.safe_load(code)["analyses"])
        ran += 1
    assert ran
