"""Ranking the numbers of clusters by how well unlike fits agree. Whether any is supported is for the gaps to say.

Likelihood criteria do not serve. No real group is Gaussian, so one more cluster nearly always fits better.
"""

import numpy as np

from infoshape_dask.analyses.clustering.student_mixture.consensus import Clarity
from infoshape_dask.analyses.clustering.student_mixture.divisions import Sample
from infoshape_dask.engine import progress
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.checkpoints import Checkpoint
from infoshape_dask.geometry.arrays import Array

_ALWAYS_TRIED = 10
_PATIENCE = 4  # numbers tried beyond the best so far


def candidate_scores(sample: Blocks[Sample], most: int, seed: int) -> Array:
    """The scores of 2, 3, ... clusters, up to `most` or to where they have stopped improving."""
    checkpoint = Checkpoint("scores")
    saved = checkpoint.load()
    found = saved["scores"].tolist() if saved else []
    while True:
        best = 2 + int(np.argmax(found)) if found else 0
        numbers = range(len(found) + 2, min(max(best + _PATIENCE, _ALWAYS_TRIED), most) + 1)
        if not numbers:
            break
        for clarity in sample.broadcast(numbers).map(_clarity, seed):
            found.append(_score(clarity))
            checkpoint.offer(lambda: {"scores": np.array(found)})
            progress.report("numbers of clusters", len(found))
    progress.report("numbers of clusters", len(found), len(found))
    return np.array(found)


def _score(clarity: Clarity) -> float:
    """Compactness settles the tie between clear groups and clear groups of those groups."""
    return clarity.agreement - clarity.entropy + 0.15 * clarity.compactness


def _clarity(job: tuple[Sample, int], seed: int) -> Clarity:
    return job[0].ensemble.consensus(job[1], seed)[1]
