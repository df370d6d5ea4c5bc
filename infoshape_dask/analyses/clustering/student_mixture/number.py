"""Choosing the number of clusters: the one on which unlike fits agree, if it is clearer than chance.

Likelihood criteria do not serve. No real group is Gaussian, so one more cluster nearly always fits better.
"""

from functools import partial

import numpy as np

from infoshape_dask.analyses.clustering.student_mixture.consensus import Clarity, Ensemble
from infoshape_dask.engine import progress
from infoshape_dask.engine.blocks import Blocks, run
from infoshape_dask.engine.checkpoints import Checkpoint
from infoshape_dask.geometry.arrays import Array

_ALWAYS_TRIED = 10
_PATIENCE = 4  # numbers tried beyond the best so far
_LEAST_SCORE = 0.45  # that a partition needs to be preferred to one cluster
_CHANCE_COHORTS = 4
_LEAD = 0.08  # in sharpness that a partition needs over those of cohorts without groups


def candidate_scores(sample: Blocks[Ensemble], shapes: Array, most: int, seed: int) -> Array:
    """The scores of 1, 2, ... clusters, up to `most` or to where they have stopped improving."""
    checkpoint = Checkpoint("candidates")
    saved = checkpoint.load()
    found = [Clarity(*row) for row in saved["clarity"]] if saved else []
    while True:
        best = 2 + int(np.argmax([_score(clarity) for clarity in found])) if found else 0
        numbers = range(len(found) + 2, min(max(best + _PATIENCE, _ALWAYS_TRIED), most) + 1)
        if not numbers:
            break
        for clarity in sample.broadcast(numbers).map(_clarity, seed):
            found.append(clarity)
            checkpoint.offer(lambda: {"clarity": np.array(found)})
            progress.report("numbers of clusters", len(found))
    progress.report("numbers of clusters", len(found), len(found))

    scores = np.array([_LEAST_SCORE, *map(_score, found)])
    if scores.argmax():
        chance = run(partial(_by_chance, shapes, best, seed, draw) for draw in range(_CHANCE_COHORTS))
        lead = _sharpness(found[best - 2]) - np.mean([_sharpness(clarity) for clarity in chance]) - _LEAD
        scores[0] = max(scores[0], scores.max() - lead)
    return scores


def _score(clarity: Clarity) -> float:
    """Compactness settles the tie between clear groups and clear groups of those groups."""
    return clarity.agreement - clarity.entropy + 0.15 * clarity.compactness


def _sharpness(clarity: Clarity) -> float:
    """Agreement counts for less here, because all fits also agree on where to cut one long cloud."""
    return 0.3 * (clarity.agreement + clarity.compactness) - clarity.entropy


def _clarity(job: tuple[Ensemble, int], seed: int) -> Clarity:
    return job[0].consensus(job[1], seed)[1]


def _by_chance(shapes: Array, clusters: int, seed: int, draw: int) -> Clarity:
    """The clarity of a single Gaussian cloud with the mean and covariance of `shapes`."""
    count, mean = len(shapes), shapes.mean(axis=0, dtype=float)
    mixing = np.random.default_rng([seed, 0, draw]).standard_normal((count, count)) / np.sqrt(count)
    return Ensemble.of(mean + np.tensordot(mixing, shapes - mean, 1), clusters).consensus(clusters, seed)[1]
