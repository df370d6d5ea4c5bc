"""Landmark file formats. Each is a module with a `FORMAT`, named in `_MODULES`."""

from importlib import import_module

import numpy as np

from infoshape_dask.io import archives, packing
from infoshape_dask.io.formats.base import Format, Specimens, require_extent
from infoshape_dask.io.formats.ragged import finished
from infoshape_dask.io.inputs import CompanionError, InputFile

# The first that recognises a file reads it; any other file is tried as a table.
_MODULES = (
    "npy",
    "r_data",
    "masks",
    "meshes",
    "imagej",
    "geojson",
    "tps",
    "nts",
    "morphologika",
    "stereomorph",
    "slicer_fcsv",
    "slicer_json",
    "coco",
    "amira",
    "checkpoint",
    "meshlab",
    "dlib",
    "ibug",
    "idav",
    "table",
)
FORMATS: list[Format] = [import_module(f"{__name__}.{name}").FORMAT for name in _MODULES]
SUFFIXES = (*(suffix for item in FORMATS for suffix in item.suffixes), ".zip", ".npz", *packing.ENDINGS)
# Landmarks are often kept beside the photographs or meshes that they were placed on.
IMAGES, MESHES = (import_module(f"{__name__}.{name}").FORMAT.suffixes for name in ("masks", "meshes"))
SEGMENTED: tuple[str, ...] = IMAGES + MESHES


def is_plain_archive(file: InputFile) -> bool:
    """Whether this is a zip file of other files, and no format of its own."""
    return archives.is_archive(file) and not any(item.recognises(file) for item in FORMATS[:-1])


def read_file(file: InputFile) -> Specimens:
    """The specimens in a file of any format."""
    specimens = next(item for item in FORMATS if item.recognises(file)).read(file)
    count, landmarks, dim = specimens.coordinates.shape
    if not (count or specimens.sampling):  # a mask may well be empty
        raise file.fault("holds no landmarks")
    require_extent(file.origin, count, landmarks)
    if landmarks and dim not in (2, 3):
        raise file.fault(f"is {dim}-D, but landmarks must be 2-D or 3-D")
    if count == 1 and _is_chain(specimens.coordinates[0]):
        use = "sliders, not coordinates: give it as `curves`" if dim == 3 else "links, not coordinates"
        raise CompanionError(f"{file.origin.name}: is a table of {use}")
    if landmarks and file.options.dim not in (None, dim):
        raise file.fault(f"is {dim}-D, but `dim` is {file.options.dim}")
    return finished(file.origin, file.scratch, specimens)


def _is_chain(rows: np.ndarray) -> bool:
    """Whether these are the numbers of landmarks, with most rows going on from the one above."""
    if (
        len(rows) < 3
        or not (rows >= 1).all()
        or (rows != rows.round()).any()
        or (rows[:, 0] == rows[:, 1]).any()
    ):
        return False
    return bool(2 * np.count_nonzero((rows[1:, :-1] == rows[:-1, 1:]).all(axis=1)) >= len(rows))
