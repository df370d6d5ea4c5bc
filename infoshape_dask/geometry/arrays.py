"""The type of an array of real numbers."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]


class Weighed:
    """A holder of arrays that tells their size. Dask would otherwise think it free to move between workers."""

    def __sizeof__(self) -> int:
        return sum(getattr(each, "nbytes", 0) or sys.getsizeof(each) for each in vars(self).values())
