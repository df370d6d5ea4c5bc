"""Real cohorts with known groups, from the folder that INFOSHAPE_DATA names."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

COLLECTIONS = ("cohorts", "more_cohorts")  # defaults were chosen on the first, and only tried on the second
LEAST_CLASS = 8


def folder():
    return Path(os.environ["INFOSHAPE_DATA"])


def tasks(collection="cohorts"):
    """A collection's cohorts that have two classes, each with its column of known groups."""
    if collection == "cohorts":
        return list(
            pd.read_csv(folder() / "reference/recovery.csv")[["cohort", "label"]].itertuples(index=False)
        )
    names = pd.read_csv(folder() / collection / "INDEX.tsv", sep="\t")["name"]
    return [(name, "label") for name in names if labelled(name, "label")[1].max() > 0]


@cache
def labelled(name, column):
    """The raw coordinates and labels of a cohort's complete specimens, in classes of eight or more."""
    path = next(filter(Path.exists, (folder() / each / f"{name}.csv" for each in COLLECTIONS)))
    table = pd.read_csv(path, dtype={"specimen": str})
    labels = table.groupby("specimen", sort=False)[column].first()
    axes = [axis for axis in "xyz" if axis in table]
    x = table[axes].to_numpy().reshape(len(labels), -1, len(axes))
    labels = labels.where(~np.isnan(x).any(axis=(1, 2)))
    kept = (labels.map(labels.value_counts()) >= LEAST_CLASS).to_numpy()
    return x[kept], pd.factorize(labels[kept])[0]
