"""Clusters that grow from a few known labels."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd


def few(cohort, groups):
    known = np.full(cohort.sizes["specimen"], -1)
    for group in groups:
        known[np.flatnonzero(cohort.group.values == group)[:3]] = group
    return known


def test_unlabelled_specimens_improve_on_three_labels_a_group():
    cohort = isd.align(isd.simulate(300, landmarks=20, separation=5).compute())
    known = few(cohort, range(3))
    alone, together = isd.classify(cohort, known), isd.cluster(cohort, known=known)
    assert (together.label == cohort.group).mean() > (alone.label == cohort.group).mean() + 0.04


def test_a_group_of_which_none_is_known_gets_the_spare_cluster():
    cohort = isd.simulate(120, clusters=4, landmarks=10, separation=10).compute()
    found = isd.cluster(cohort, 4, known=few(cohort, (0, 1))).label.values
    assert adjusted_rand_score(found, cohort.group) > 0.95
    assert (found == cohort.group.values)[cohort.group.values < 2].mean() > 0.95
