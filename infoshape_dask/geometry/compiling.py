"""The one place that sets numba's options."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import IndexDataCacheFile
from numba.extending import register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: reordered sums would make a pair's value depend on its tile.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# numba's cache watches only a kernel's own file, so after an upgrade it would keep a formula inlined from another.
_EDITION = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


class _CacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """numba numbers a kernel's files as they come. Two processes that share the folder can take the same number, and
    one then loads code for the other's types or processor. A file that is named after these cannot be mistaken.
    """

    def save(self, key: Any, data: Any) -> None:
        name = f"{self._index_name.removesuffix('.nbi')}.{zlib.crc32(repr(key).encode()):08x}.nbc"
        self._save_data(name, data)
        self._save_index(self._load_index() | {key: name})


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. The kernel releases the GIL and starts no threads, since Dask owns the cores."""
    # numba would give the specialisations that one factory makes the same symbol and cache file.
    for cell in function.__closure__ or ():
        function.__qualname__ += f"_{getattr(cell.cell_contents, '__name__', cell.cell_contents)}"
    function.__qualname__ += f"_{_EDITION:x}"
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # nowhere to write the cache: compile in each process
        compiled.enable_caching()
        compiled._cache._cache_file.__class__ = _CacheFile
    return cast(Function, compiled)


def summing_kernel(function: Function) -> Function:
    """A `kernel` that may add a specimen's terms in vectors. Their order then depends on their number alone."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inline(function: Function) -> Function:
    """A plain Python function that kernels may also call, at no cost for the call.

    It counts no references, which would take an atomic operation for each array, so it must not make or return one.
    """
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def allocating(function: Function) -> Function:
    """As `inline`, for a function that makes arrays."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def read_only(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """numba compiles a kernel again for each kind of array; arrays that crossed the network are read-only."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view
