import runpy
from pathlib import Path

import infoshape_dask as isd
from infoshape_dask.analyses import ANALYSES

HOOK = runpy.run_path(str(Path(__file__).parents[2] / "docs/hooks/reference.py"))


def test_the_job_reference_lists_every_section_with_its_defaults():
    page = "\n".join(HOOK["job_reference"]())
    for section in (
        "read",
        "align",
        "input.simulate",
        "execution.slurm",
        *(f"analyses.{n}" for n in ANALYSES),
    ):
        assert f"## `{section}`" in page
    assert "| `restarts` | integer | `10` |" in page
    assert '| `algorithm` | `type1`, `type2` | `"type1"` |' in page


def test_the_python_reference_lists_every_public_name():
    page = "\n".join(HOOK["python_reference"]())
    for name in (*isd.__all__, "Client.submit", "plot.dendrogram"):
        assert f"# `{name}`" in page
    assert "- `restarts`:" in page
