"""Numbering and comparing partitions of specimens. A negative label is no group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.integer[Any]]


def group_sizes(labels: Labels, groups: int = 0, weights: NDArray[Any] | None = None) -> NDArray[Any]:
    """The members of each of at least `groups` groups, or the sum of their `weights`."""
    return np.bincount(labels + 1, weights, minlength=groups + 1)[1:]


def adjusted_rand_index(first: Labels, second: Labels) -> float:
    """Hubert and Arabie's (1985) agreement, over the specimens that both partitions place.

    scikit-learn has it too, but importing that takes longer than a whole small job's arithmetic.
    """
    placed = (first >= 0) & (second >= 0)
    first, second = first[placed].astype(np.int64), second[placed].astype(np.int64)

    def pairs(labels: Labels) -> float:
        sizes = (
            np.bincount(labels) if labels.max(initial=0) <= len(labels) else np.unique_counts(labels).counts
        )
        return float((sizes * (sizes - 1.0)).sum() / 2)

    both, one, other = pairs(first * (second.max(initial=0) + 1) + second), pairs(first), pairs(second)
    if one == other == both:
        return 1.0
    chance = one * other / (len(first) * (len(first) - 1) / 2)
    return (both - chance) / ((one + other) / 2 - chance)
