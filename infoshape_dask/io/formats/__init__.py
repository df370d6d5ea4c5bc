"""Landmark file formats. Each is a module with a `FORMAT`, and an entry in `FORMATS`."""

from infoshape_dask.io.formats import table, tps
from infoshape_dask.io.formats.base import Specimens, require_extent
from infoshape_dask.io.inputs import InputFile

# The first that recognises a file reads it; any other file is tried as a table.
FORMATS = (
    tps.FORMAT,
    table.FORMAT,
)
SUFFIXES = tuple(suffix for item in FORMATS for suffix in item.suffixes)


def read_file(file: InputFile) -> Specimens:
    """The specimens in a file of any format."""
    specimens = next(item for item in FORMATS if item.recognises(file)).read(file)
    count, landmarks, dim = specimens.coordinates.shape
    if not count or not landmarks:
        raise file.fault("holds no landmarks")
    require_extent(file.origin, count, landmarks)
    if file.options.dim not in (None, dim):
        raise file.fault(f"is {dim}-D, but `dim` is {file.options.dim}")
    return specimens
