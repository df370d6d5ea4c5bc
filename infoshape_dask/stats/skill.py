"""How far cross-validated labels can be believed.

The folds are no independent trials. Each pair of specimens counts twice, once with either as the teacher, which
at most doubles the variance of a linear rule's score when the labels mean nothing. A binomial test ignores that,
and ignores replicates. Here the variance is summed over individuals, and then doubled.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.partitions import Labels

_INFLATION = 2
_Z = 1.959964  # for an interval of 95%


class Skill(NamedTuple):
    """Of held-out predictions."""

    accuracy: float = math.nan
    low: float = math.nan  # the ends of its interval
    high: float = math.nan
    baseline: float = math.nan  # the largest group's share
    p_value: float = math.nan  # against labels that have nothing to do with the shapes

    @classmethod
    def of(cls, known: Labels, given: Labels, individuals: Labels) -> Self:
        """From each tested specimen's own group, the one that it was given, and its individual."""
        if not len(known):
            return cls()
        right, units = known == given, np.unique_inverse(individuals).inverse_indices
        baseline = float(np.bincount(known).max() / len(known))
        return cls(float(right.mean()), *_interval(right, units), baseline, _p_value(known, given, units))


def _interval(right: NDArray[np.bool_], units: Labels) -> tuple[float, float]:
    """Wilson's, for the number of independent trials that would leave the same doubt."""
    share, sizes = right.mean(), np.bincount(units)
    squares = np.square(np.bincount(units, right - share)).sum()
    # Without any error, nothing shows that an individual's replicates are more than one trial.
    trials = len(right) ** 2 * (share * (1 - share) / squares if squares else 1 / np.square(sizes).sum())
    pull = _Z**2 * _INFLATION / min(trials, len(right))
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-half, half])) / (1 + pull), 0, 1)
    return float(min(low, share)), float(max(high, share))


def _p_value(known: Labels, given: Labels, units: Labels) -> float:
    """One-sided, on the excess of right answers over those that the two sets of group sizes alone would give."""
    from scipy.special import stdtr

    groups = max(known.max(), given.max()) + 1
    known_share, given_share = (
        np.bincount(labels, minlength=groups) / len(known) for labels in (known, given)
    )
    excess = (known == given) - given_share[known] - known_share[given] + known_share @ given_share
    sums = np.bincount(units, excess)
    if (variance := _INFLATION * np.square(sums).sum()) < 1e-12 or len(sums) < 2:
        return 1.0
    return float(stdtr(len(sums) - 1, -sums.sum() / math.sqrt(variance)))


def area_under_curve(positive: NDArray[np.bool_], scores: Array) -> float:
    """The chance that a `positive` specimen scores above another one. Ties count half."""
    others, ours = np.sort(scores[~positive]), scores[positive]
    if not (len(others) and len(ours)):
        return math.nan
    return float(
        (others.searchsorted(ours, "left") + others.searchsorted(ours, "right")).mean() / (2 * len(others))
    )
