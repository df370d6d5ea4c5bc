import threading

import dask

import infoshape_dask as isd
from infoshape_dask.geometry.metrics.wasserstein import Wasserstein


def test_two_threads_measure_tiles_at_the_same_time(monkeypatch):
    tile, meeting, seen = Wasserstein.tile, threading.Barrier(2, timeout=60), set()

    def wait_for_the_other_thread(*args, **options):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            meeting.wait()
        return tile(*args, **options)

    monkeypatch.setattr(Wasserstein, "tile", wait_for_the_other_thread)
    with dask.config.set(num_workers=2):
        isd.silhouette(isd.simulate(1100, landmarks=4), "group", metric="wasserstein")
    assert len(seen) == 2
