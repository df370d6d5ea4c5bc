"""How well known labels are used. Each measure takes raw coordinates and their labels, and `recovery` tabulates it."""

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split

import infoshape_dask as isd

_MOST = 600  # specimens drawn from a larger cohort


def _some(x, y, most=_MOST):
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:most])
    return x[rows], np.unique_inverse(y[rows]).inverse_indices


def calibration(x, y):
    """Five-fold, through `predict`, with and without the model's temperature."""
    x, y = _some(x, y)
    found = {"": np.zeros((len(y), y.max() + 1)), ", uncalibrated": np.zeros((len(y), y.max() + 1))}
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
        model = isd.classify(isd.from_array(x[train]), y[train])
        for table, each in zip(
            found.values(), (model, model.drop_vars("temperature", errors="ignore")), strict=True
        ):
            table[np.ix_(test, model.cluster.values)] = isd.predict(each, isd.from_array(x[test])).probability
    figures = {"accuracy": np.mean(found[""].argmax(axis=1) == y)}
    for kind, table in found.items():
        figures[f"log loss{kind}"] = -np.log(table[np.arange(len(y)), y].clip(1e-15)).mean()
        figures[f"wrong at p > 0.95{kind}"] = np.mean(
            (table.argmax(axis=1) != y) & (table.max(axis=1) > 0.95)
        )
    return figures


def shuffled(x, y, runs=5):
    """The share of runs with p ≤ 0.05 on shuffled labels: as digitised, and with each specimen digitised twice."""
    x, y = _some(x, y, 100)
    x = isd.align(isd.from_array(x)).coordinates.values
    error, found = 0.1 * x.std(axis=0).mean(), []
    for seed in range(runs):
        generator = np.random.default_rng([seed, len(y), x.shape[1]])
        labels, twice = generator.permutation(y), np.repeat(x, 2, axis=0)
        twice = twice + error * generator.standard_normal(twice.shape)
        cases = (x, labels), (twice, np.repeat(labels, 2))
        found.append([isd.classify(isd.from_array(shapes), known).p_value <= 0.05 for shapes, known in cases])
    return dict(zip(("p ≤ 0.05", "with replicates"), np.mean(found, axis=0), strict=True))


def few_known(x, y, runs=5):
    """Accuracy on the rest, when three specimens of each group are labelled."""
    x, y = _some(x, y)
    cohort, found = isd.align(isd.from_array(x)), []
    for seed in range(runs):
        generator, known = np.random.default_rng(seed), np.full(len(y), -1)
        for group in range(y.max() + 1):
            known[generator.permutation(np.flatnonzero(y == group))[:3]] = group
        alone = isd.predict(isd.classify(isd.from_array(x[known >= 0]), y[known >= 0]), isd.from_array(x))
        together = isd.cluster(cohort.assign(known=("specimen", known)), y.max() + 1, known="known")
        found.append([(result.label.values == y)[known < 0].mean() for result in (alone, together)])
    return dict(zip(("`classify`", "`cluster(known=)`"), np.mean(found, axis=0), strict=True))


def new_kind(x, y):
    """Ten specimens of a group that the model lacks, among a held-out third of the others; and that third alone."""
    x, y = _some(x, y)
    found = []
    for absent in np.flatnonzero(np.bincount(y) >= 10)[:4] if y.max() > 1 else ():
        train, test = train_test_split(np.flatnonzero(y != absent), test_size=1 / 3, random_state=absent)
        model = isd.classify(isd.from_array(x[train]), y[train])
        unknown = np.random.default_rng(0).permutation(np.flatnonzero(y == absent))[:10]
        mixed, plain = (
            isd.predict(model, isd.from_array(x[rows])) for rows in (np.append(unknown, test), test)
        )
        found.append(
            [mixed.novel[:10].mean(), mixed.atypical[:10].mean(), mixed.novel[10:].mean(), plain.novel.mean()]
        )
    names = "`novel` catches", "`atypical` catches", "false alarms beside them", "false alarms without them"
    return dict(zip(names, np.mean(found, axis=0) if found else [np.nan] * 4, strict=True))


TABLES = {"calibration": calibration, "shuffled": shuffled, "known": few_known, "novel": new_kind}
