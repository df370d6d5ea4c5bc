"""Alignment with our defaults, mirror and outlier checks included, beside ktch's."""

import numpy as np

import infoshape_dask as isd
from benchmarks.cohorts import flat
from benchmarks.timing import race


def against_ktch(raw):
    from ktch.landmark import GeneralizedProcrustesAnalysis

    peer, x = GeneralizedProcrustesAnalysis(n_dim=raw.sizes["axis"]), flat(raw, float)
    peer.fit_transform(x[:100])
    (theirs,), (expected,) = race(lambda: peer.fit_transform(x), rounds=1, warm=False)
    (ours,), (found,) = race(lambda: isd.align(raw), rounds=5)
    if not found.mirrored.any():  # which ktch would leave as they are
        mean = np.asarray(expected).mean(axis=0).reshape(found.mean_shape.shape)
        shapes = [
            found.mean_shape.values,
            mean,
            mean[:, [1, 0, 2][: mean.shape[1]]],
        ]  # ktch's may be mirrored
        assert isd.distances(isd.from_array(shapes, aligned=True), metric="procrustes")[0, 1:].min() < 1e-3
    return ours, theirs
