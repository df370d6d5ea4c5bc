"""Whether `cluster` reports the groups that are there, and only those. `benchmarks.recovery` prints these tables."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from benchmarks import continua
from benchmarks.labelled import labelled, tasks
from benchmarks.timing import header, row
from infoshape_dask.analyses.clustering.labels import agreement, grouping

SEEDS = range(2)
FIRST_SEED = 700  # of the simulations: the thresholds were set on lower ones
RUNS = {30: 20, 60: 20, 120: 12, 300: 6, 1000: 2, 20_000: 1}  # of each kind of one group, by size
RECOVERABLE = 0.5  # the adjusted Rand index, when told the number, from which groups should be found unaided


def _rightness(cohort, result, truth):
    """Whether each specimen is in the cluster that stands for its label."""
    labels = result.label.values
    return agreement(labels, result.sizes["cluster"], grouping(cohort, truth, "")).matched[labels] == truth


def unaided(name, column):
    """The index when told the number and when not, and how sure the former fit is of its specimens."""
    x, y = labelled(name, column)
    cohort = isd.align(isd.from_array(x))
    told = [isd.cluster(cohort, int(y.max()) + 1, seed=seed) for seed in SEEDS]
    chosen = [isd.cluster(cohort, seed=seed) for seed in SEEDS]
    numbers = np.array([result.sizes["cluster"] for result in chosen])
    offered = [[result.label.values, *result.alternative_label.values] for result in chosen]
    scores = [[adjusted_rand_score(y, labels) for labels in each] for each in offered]
    return {
        "told": np.mean([adjusted_rand_score(y, result.label) for result in told]),
        "unaided": np.mean([each[0] for each in scores]),
        "best offered": np.mean([max(each) for each in scores]),
        "groups found": np.mean(numbers > 1),
        "seeds agree": float(np.ptp(numbers) == 0),
        "confidence": np.mean([result.probability.values.max(axis=1).mean() for result in told]),
        "right": np.mean([_rightness(cohort, result, y).mean() for result in told]),
    }


def verdict(table):
    """What the rows of `unaided` say of the cohorts whose groups can be recovered."""
    clear = table[table["told"] > RECOVERABLE]
    print(
        f"\nGroups were found in {clear['groups found'].mean():.0%} of runs on the {len(clear)} cohorts over 0.5."
    )


def _real_groups(collection):
    """The aligned shapes of each cohort's largest class, where that has 25 members."""
    for name, column in tasks(collection):
        x, y = labelled(name, column)
        if np.bincount(y).max() >= 25 and x[0].size <= 150:
            cohort = isd.align(isd.from_array(x[y == np.bincount(y).argmax()]))
            yield cohort.coordinates.values[~cohort.outlier.values]


def false_groups(collection, runs=RUNS):
    """How many simulated cohorts of one group, with that collection's covariances, are said to have more."""
    sources, found = list(_real_groups(collection)), []

    def clusters(x):
        # Drawn with the scatter of sand grains, whose starts are arbitrary, points may not seem to correspond.
        return isd.cluster(isd.align(isd.from_array(x), order="keep"))

    header(f"one group, from `{collection}`", "runs of each", *continua.KINDS)
    for n, count in runs.items():
        for at, kind in enumerate(continua.KINDS):
            for seed in range(count):
                x = continua.one_group(sources[(seed + at + n) % len(sources)], kind, n, FIRST_SEED + seed)
                found.append((n, kind, clusters(x).sizes["cluster"] > 1))
        table = pd.DataFrame(found, columns=["n", "kind", "divided"])
        row(f"{n:,}", count, *table[table.n == n].groupby("kind", sort=False).divided.sum())
    row("**all**", sum(runs.values()), *table.groupby("kind", sort=False).divided.sum())
    right = []
    for seed in range(20):
        x, apart = continua.beside_a_group(
            sources[seed % len(sources)], (60, 120, 240)[seed % 3], FIRST_SEED + seed
        )
        right.append(adjusted_rand_score(apart, clusters(x).label) > 0.9)
    print(
        f"\n{table.divided.mean():.1%} were divided. A series beside a group gave the two in {sum(right)} of 20."
    )
