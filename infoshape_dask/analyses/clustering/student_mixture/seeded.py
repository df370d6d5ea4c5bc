"""Clusters that grow from a few specimens whose groups are known."""

from collections.abc import Iterator

import numpy as np

from infoshape_dask.analyses.clustering.student_mixture.calibration import tempered
from infoshape_dask.analyses.clustering.student_mixture.consensus import Ensemble
from infoshape_dask.analyses.clustering.student_mixture.groups import StudentMixture, refine
from infoshape_dask.analyses.clustering.student_mixture.points import centres, indicators, squared_distances
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels

_STEPS = 4
_TEMPERATURE = 3.0  # about what calibration finds in real cohorts
_NEIGHBOURS, _SPREAD = 10, 0.9  # of label spreading (Zhou and others 2004)
_SPREADINGS = 60  # after which under 0.2% of a label is still on its way
_STAND_INS = 3  # specimens that stand for a cluster of which none is known


def from_known(sample: Ensemble, known: Labels, clusters: int, seed: int) -> tuple[StudentMixture, Array]:
    """The mixture, and the memberships (n, k) on average over unlike starts that all hold the `known` labels.

    Those are -1, or from 0 with none missing. Any further `clusters` follow the known groups.
    """
    if clusters > known.max() + 1:
        known = _with_stand_ins(sample, known, clusters, seed)
    held, given = (known >= 0)[:, None], indicators(known, clusters)
    fits, merits = [], []
    for view in sample.views:
        for start in _starts(view.points, given):
            memberships = np.where(held, given, indicators(start, clusters))
            for _ in range(_STEPS):
                held_out = refine(sample.scores, memberships, 1)[1]
                memberships = np.where(held, given, held_out)
            fits.append(memberships)
            merits.append(np.log(tempered(held_out, _TEMPERATURE)[given > 0] + 1e-3).sum())
    # A fit counts by the likelihood that it gives the known labels, each judged without its own specimen.
    memberships = np.average(fits, axis=0, weights=np.exp(merits - np.max(merits)))
    return StudentMixture.of(sample.scores, memberships), memberships


def _starts(points: Array, given: Array) -> Iterator[Labels]:
    """By the nearest labelled mean, and by spreading the labels along the graph of nearest neighbours."""
    from scipy.sparse import csr_array

    nearest_mean = squared_distances(points, centres(points, given)).argmin(axis=1)
    yield nearest_mean
    count = min(_NEIGHBOURS, len(points) - 1)
    squares = squared_distances(points, points)
    np.fill_diagonal(squares, np.inf)
    near = np.argpartition(squares, count - 1, axis=1)[:, :count].ravel()
    graph = csr_array((np.ones(len(near)), near, np.arange(len(points) + 1) * count), squares.shape)
    graph = graph + graph.T
    scale = graph.sum(axis=1)[:, None] ** -0.5
    spread = source = given / np.maximum(given.sum(axis=0), 1)
    for _ in range(_SPREADINGS):
        spread = source + _SPREAD * scale * (graph @ (scale * spread))
    yield np.where(spread.any(axis=1), spread.argmax(axis=1), nearest_mean)


def _with_stand_ins(sample: Ensemble, known: Labels, clusters: int, seed: int) -> Labels:
    """`known`, and the most central specimens of each unaided cluster that no known group claims."""
    from scipy.optimize import linear_sum_assignment

    groups, count = sample.consensus(clusters, seed)[0], int(known.max()) + 1
    squares = groups.squares(sample.scores)
    claims = centres(groups.memberships(squares), indicators(known, count))
    free = np.setdiff1d(np.arange(clusters), linear_sum_assignment(claims, maximize=True)[1])
    own, known = squares.argmin(axis=1), known.copy()
    for number, cluster in enumerate(free, count):
        order = np.argsort(squares[:, cluster])
        known[order[(own[order] == cluster) & (known[order] < 0)][:_STAND_INS]] = number
    return known
