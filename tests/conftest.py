"""Fixtures that many test files share."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.io.fixtures", "tests.s3"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real cohorts, files and reference values."""
    if not os.environ.get("INFOSHAPE_DATA"):
        pytest.skip("INFOSHAPE_DATA is not set")
    return Path(os.environ["INFOSHAPE_DATA"]).resolve()


@pytest.fixture(scope="session")
def worker_processes():
    """Two worker processes on loopback, started once."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster


@pytest.fixture
def workers(worker_processes):
    """Makes the worker processes the active Dask client for one test."""
    with worker_processes.get_client() as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
