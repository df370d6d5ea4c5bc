"""NumPy's .npy arrays."""

import math
import warnings
from typing import IO, Any

import numpy as np

from infoshape_dask.io.formats.base import Format, Specimens, dimension
from infoshape_dask.io.inputs import NPY, InputFile
from infoshape_dask.io.scratch import slabs


def read(file: InputFile) -> Specimens:
    """An array of (specimens, landmarks, axes), of (landmarks, axes), or with a row for each specimen."""
    with file.open() as stream:
        shape, by_columns, dtype = _header(file, stream)
        start, size = stream.tell(), math.prod(shape) * dtype.itemsize
        if dtype.kind not in "fiu" or len(shape) not in (2, 3) or min(shape) < 1:
            raise file.fault(f"holds {dtype} of the shape {shape}, not coordinates")
        if len(shape) == 3 and shape[2] not in (2, 3):
            raise file.fault(f"has the shape {shape}; transpose it to (specimens, landmarks, 2 or 3)")
        if stream.seek(0, 2) - start < size:
            raise file.fault(f"is too short for its shape {shape}")
        stream.seek(start)
        values = file.scratch.missing(shape, np.float32 if dtype.name == "float32" else np.float64)
        for rows in [slice(0, shape[0])] if by_columns else slabs(shape):
            part = (rows.stop - rows.start, *shape[1:])
            stored = np.frombuffer(stream.read(math.prod(part) * dtype.itemsize), dtype)
            with np.errstate(all="ignore"):
                values[rows] = stored.reshape(part, order="F" if by_columns else "C")
    if len(shape) == 3:
        return Specimens(values)
    if shape[1] in (2, 3):
        return Specimens(values.reshape(1, *shape))
    return Specimens(values.reshape(shape[0], -1, dimension(file.origin, shape[1])))


def _header(file: InputFile, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            if np.lib.format.read_magic(stream) == (1, 0):
                return np.lib.format.read_array_header_1_0(stream)
            return np.lib.format.read_array_header_2_0(stream)
    except Exception:  # the header is Python source, and damage surfaces as any error of its parser
        raise file.fault("has a damaged .npy header") from None


FORMAT = Format((".npy",), lambda file: file.head.startswith(NPY), read)
