"""numba's cache, shared by nodes that compile at the same moment."""

import numpy as np

from infoshape_dask.geometry.compiling import kernel


def total(values):
    return values.sum()


def test_two_writers_never_take_each_others_file(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    first, second = (kernel(total)._cache._cache_file for _ in range(2))
    second.__dict__ |= first.__dict__
    tmp_path.joinpath(first._cache_path).mkdir(parents=True, exist_ok=True)
    first.save(("float64", "skylake"), "code for skylake")
    # The second had read the index before the first wrote it, and the first's index lands last.
    index = first._load_index()
    first.flush()
    second.save(("float64", "znver3"), "code for znver3")
    first._save_index(index)
    assert first.load(("float64", "skylake")) == "code for skylake"


def test_a_kernel_is_loaded_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    compiled = kernel(total)
    assert compiled(np.ones(3)) == 3
    assert (
        compiled._cache.load_overload(compiled.signatures[0], compiled.targetctx).entry_point(np.ones(4)) == 4
    )
