"""Fixtures for the tests of the batch service."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.jobs.service.harness import INFOSHAPE, Processes


@pytest.fixture
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("logs")) as started:
        yield started


@pytest.fixture
def serve(processes):
    """Starts a server."""
    return lambda root, *flags: processes.start(INFOSHAPE, "serve", root, *flags)


@pytest.fixture(scope="module")
def open_folder():
    """A folder that other accounts can reach, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="infoshape-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)
