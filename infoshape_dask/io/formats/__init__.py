"""Landmark file formats. Each is a module with a `FORMAT`, named in `_MODULES`."""

from importlib import import_module

from infoshape_dask.io.formats.base import Format, Specimens, require_extent
from infoshape_dask.io.inputs import InputFile

# The first that recognises a file reads it; any other file is tried as a table.
_MODULES = (
    "npy",
    "tps",
    "nts",
    "morphologika",
    "stereomorph",
    "slicer_fcsv",
    "slicer_json",
    "meshlab",
    "dlib",
    "ibug",
    "idav",
    "table",
)
FORMATS: list[Format] = [import_module(f"{__name__}.{name}").FORMAT for name in _MODULES]
SUFFIXES = tuple(suffix for item in FORMATS for suffix in item.suffixes)


def read_file(file: InputFile) -> Specimens:
    """The specimens in a file of any format."""
    specimens = next(item for item in FORMATS if item.recognises(file)).read(file)
    count, landmarks, dim = specimens.coordinates.shape
    if not count or not landmarks:
        raise file.fault("holds no landmarks")
    require_extent(file.origin, count, landmarks)
    if dim not in (2, 3):
        raise file.fault(f"is {dim}-D, but landmarks must be 2-D or 3-D")
    if file.options.dim not in (None, dim):
        raise file.fault(f"is {dim}-D, but `dim` is {file.options.dim}")
    return specimens
