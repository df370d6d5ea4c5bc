"""How well known groups are recovered in real cohorts: `python -m benchmarks.recovery [TABLE ...]`.

The tables are the keys of `TABLES`. INFOSHAPE_DATA names the data's folder.
"""

import logging
import sys
from functools import partial

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold

import infoshape_dask as isd
from benchmarks import labels, order, support
from benchmarks.labelled import COLLECTIONS, labelled, tasks
from benchmarks.timing import header, row
from infoshape_dask.analyses.preparation.align import align_to

SEEDS = range(5)
# Further columns of known groups, as a check on the sixteen of recovery.csv.
OTHERS = [
    ("apes", "species"),
    ("bombus_wings", "caste"),
    ("coral_reef_fish", "genus"),
    ("cricket_wings_LR", "population"),
    ("grapevine_leaves", "species"),
    ("north_sea_fish", "family"),
    ("rats21_missing", "age_days"),
    ("tyrannus_tails", "species"),
    ("wild_bee_wings", "family"),
    ("wild_bee_wings", "species"),
]


def flat(cohort):
    return cohort.coordinates.values.reshape(cohort.sizes["specimen"], -1)


def recovered(name, column, methods=None):
    """Each method's adjusted Rand index, as the mean over the seeds."""
    x, y = labelled(name, column)
    cohort, k = isd.from_array(x), int(y.max()) + 1
    plain, fixed = (flat(isd.align(cohort, reflection=mode, outliers="keep")) for mode in ("never", "auto"))
    scaled, aligned = fixed / fixed.std(axis=0).mean(), isd.align(cohort)  # or reg_covar would swamp the data
    runs = {
        "K-means": lambda seed: KMeans(k, n_init=10, random_state=seed).fit_predict(plain),
        "K-means, mirrors fixed": lambda seed: KMeans(k, n_init=10, random_state=seed).fit_predict(fixed),
        "Gaussian mixture": lambda seed: GaussianMixture(k, n_init=3, random_state=seed).fit_predict(scaled),
        "Gaussian mixture, tied": lambda seed: GaussianMixture(
            k, covariance_type="tied", n_init=3, random_state=seed
        ).fit_predict(scaled),
        "Type 1": lambda seed: isd.kmeans(aligned, k, seed=seed).label,
        "Type 2": lambda seed: isd.kmeans(aligned, k, algorithm="type2", seed=seed).label,
        "`cluster`": lambda seed: isd.cluster(aligned, k, seed=seed).label,
    }
    return {
        method: np.mean([adjusted_rand_score(y, runs[method](seed)) for seed in SEEDS])
        for method in methods or runs
    }


def folds(name, column):
    x, y = labelled(name, column)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
        yield isd.from_array(x[train]), y[train], isd.from_array(x[test]), y[test]


def classified(name, column):
    """Five-fold accuracy. The discriminant analysis gets our alignment, learnt on the same training folds."""
    theirs, ours = [], []
    for train, known, test, truth in folds(name, column):
        aligned = isd.align(train)
        peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(flat(aligned), known)
        theirs.extend(peer.predict(flat(align_to(aligned, test))) == truth)
        ours.extend(isd.predict(isd.classify(train, known), test).label.values == truth)
    return {"shrinkage discriminant analysis": np.mean(theirs), "`classify`": np.mean(ours)}


def false_alarms(name, column):
    """The share of ordinary held-out specimens that each kind of model calls atypical."""
    alarms = {}
    for train, known, test, _ in folds(name, column):
        k, aligned = int(known.max()) + 1, isd.align(train)
        models = {
            "`classify`": isd.classify(train, known),
            "`cluster`": isd.cluster(aligned, k),
            "Type 1": isd.kmeans(aligned, k),
            "Type 2": isd.kmeans(aligned, k, algorithm="type2"),
            "`hierarchical`": isd.hierarchical(aligned, k),
        }
        for kind, model in models.items():
            alarms.setdefault(kind, []).extend(isd.predict(model, test).atypical.values)
    return {kind: np.mean(flags) for kind, flags in alarms.items()}


def alarms(name, column):
    """False alarms, and the mean share that `classify` catches of each class left out of its training."""
    x, y = labelled(name, column)
    caught = []
    for absent in range(y.max() + 1) if y.max() > 1 else ():
        model = isd.classify(isd.from_array(x[y != absent]), y[y != absent])
        caught.append(isd.predict(model, isd.from_array(x[y == absent])).atypical.values.mean())
    return false_alarms(name, column) | {"unknown class caught": np.mean(caught) if caught else np.nan}


def simulated_numbers(runs=10):
    header("simulated groups", "runs", "number right")
    for groups in range(1, 9):
        right = 0
        for seed in range(runs):
            options = {"landmarks": (21, 10, 40)[seed % 3], "dim": 3 if seed % 4 == 3 else 2, "seed": seed}
            cohort = isd.simulate(groups * (15, 30, 60)[seed // 3 % 3] + 30, clusters=groups, **options)
            right += isd.cluster(cohort).sizes["cluster"] == groups
        row(groups, runs, right)


def tabulate(measure, pairs):
    found = []
    for name, column in pairs:
        found.append(measure(name, column))
        if len(found) == 1:
            header("cohort", "label", "n", "groups", *found[0])
        y = labelled(name, column)[1]
        row(name, column, len(y), y.max() + 1, *(f"{value:.3f}" for value in found[-1].values()))
    row("**mean**", "", "", "", *(f"**{value:.3f}**" for value in pd.DataFrame(found).mean()))
    return pd.DataFrame(found)


def on_both(measure):
    """A table for each collection, of a measure that takes coordinates and labels."""
    for collection in COLLECTIONS:
        tabulate(lambda *task: measure(*labelled(*task)), tasks(collection))


TABLES = {
    "clustering": lambda: tabulate(recovered, tasks()),
    "others": lambda: tabulate(
        lambda *task: recovered(*task, ["K-means, mirrors fixed", "`cluster`"]), OTHERS
    ),
    "number": lambda: [support.verdict(tabulate(support.unaided, tasks(each))) for each in COLLECTIONS],
    "simulated": simulated_numbers,
    "continua": lambda: [support.false_groups(each) for each in COLLECTIONS],
    "classification": lambda: tabulate(classified, tasks()),
    "order": lambda: (order.planted(), order.untouched()),
    "atypical": lambda: tabulate(alarms, tasks()),
    **{name: partial(on_both, measure) for name, measure in labels.TABLES.items()},
}

if __name__ == "__main__":
    logging.getLogger("infoshape_dask").setLevel(logging.ERROR)
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
