"""Fixtures that write and read small files."""

import pytest

import infoshape_dask as isd


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes under a name, and returns the path."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read(write):
    """The cohort in a file with this content."""
    return lambda content, name="data.txt", **options: isd.read_landmarks(write(name, content), **options)


@pytest.fixture
def refused(read):
    """Checks that reading this content fails with a message that names the file and matches `cause`."""

    def check(content, cause, name="data.txt", **options):
        with pytest.raises(isd.InfoshapeError, match=f"{name}.*{cause}"):
            read(content, name, **options)

    return check


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes files of a few kilobytes count as large."""
    monkeypatch.setattr("infoshape_dask.io.inputs.PIECE_BYTES", 1500)
    monkeypatch.setattr("infoshape_dask.io.formats.table.long_pieces._FEW_IDS", 10)
    monkeypatch.setattr("infoshape_dask.io.scratch.SLAB_VALUES", 200)
